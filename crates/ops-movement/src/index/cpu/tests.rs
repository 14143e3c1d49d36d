//! Each method, and each way to share it, against the meaning of the loops.

use fastrand::Rng;

use super::direct::Jobs;
use super::*;

/// A table of `rows` by `extent` by `inner` runs, from which `count` are taken along the middle axis.
#[derive(Clone, Copy, Debug)]
struct Case {
    run: usize,
    rows: usize,
    extent: usize,
    inner: usize,
    count: usize,
    /// Whether all lanes have the same indices.
    is_shared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Read,
    Write,
    WriteOver,
}

const KINDS: [Kind; 3] = [Kind::Read, Kind::Write, Kind::WriteOver];

impl Case {
    fn shared(run: usize, [rows, extent, inner]: [usize; 3], count: usize) -> Self {
        Self { run, rows, extent, inner, count, is_shared: true }
    }

    fn each(run: usize, shape: [usize; 3], count: usize) -> Self {
        Self { is_shared: false, ..Self::shared(run, shape, count) }
    }

    /// Checks what `method` does with random data and indices, and that it notices an index out of range.
    fn check(self, kind: Kind, rng: &mut Rng, method: impl Fn(&Task, &[Loop]) -> bool) {
        let Self { run, rows, extent, inner, count, is_shared } = self;
        let (index_width, least) = ([4, 8][rng.usize(..2)], if rng.bool() { 0 } else { -(extent as i64) });
        let (lanes, index_strides) = if is_shared { (1, [0, 1, 0]) } else { (rows * inner, [count * inner, inner, 1]) };
        let loops =
            [(rows, extent * inner, count * inner), (count, 0, inner), (inner, 1, 1)].into_iter().zip(index_strides);
        let loops = loops.map(|((len, table, dense), index)| {
            let [table, index, dense] = [table * run, index * index_width, dense * run].map(|bytes| bytes as isize);
            Loop { len, table, index, dense }
        });
        let loops: Vec<_> = loops.filter(|each| each.len > 1).collect();
        let mut indices: Vec<_> = (0..lanes * count).map(|_| rng.i64(least..extent as i64)).collect();
        let [original, mut table, mut dense] = [extent, extent, count].map(|len| {
            let mut bytes = vec![0; rows * len * inner * run];
            rng.fill(&mut bytes);
            bytes
        });

        let mut expected = [if kind == Kind::WriteOver { original.clone() } else { table.clone() }, dense.clone()];
        for nth in 0..rows * count * inner {
            let position =
                indices[if is_shared { nth / inner % count } else { nth }].rem_euclid(extent as i64) as usize;
            let at = (nth / inner / count * extent + position) * inner + nth % inner;
            let [table, dense] = &mut expected;
            let (table, dense) = (&mut table[at * run..][..run], &mut dense[nth * run..][..run]);
            if kind == Kind::Read { dense.copy_from_slice(table) } else { table.copy_from_slice(dense) }
        }
        let call = |table: &mut [u8], dense: &mut [u8], indices: &[i64]| {
            let narrow: Vec<_> = indices.iter().map(|&index| index as i32).collect();
            let index = if index_width == 4 { narrow.as_ptr().cast() } else { indices.as_ptr().cast() };
            let task = Task {
                origin: Place { table: table.as_mut_ptr(), index, dense: dense.as_mut_ptr() },
                run,
                extent,
                stride: if extent > 1 { (inner * run) as isize } else { 0 },
                index_width,
                writes: kind != Kind::Read,
                original: (kind == Kind::WriteOver).then_some(original.as_ptr()),
                is_frozen: true,
                level: VectorLevel::current(),
            };
            method(&task, &loops)
        };
        assert!(call(&mut table, &mut dense, &indices), "{kind:?} {self:?}");
        assert!(expected[0] == table && expected[1] == dense, "{kind:?} {self:?}");

        let far = if index_width == 4 { i32::MIN.into() } else { [i64::MIN, i64::MAX, 1 << 32][rng.usize(..3)] };
        indices[rng.usize(..lanes * count)] = [extent as i64, -1 - extent as i64, far][rng.usize(..3)];
        assert!(!call(&mut table, &mut dense, &indices), "a bad index in {kind:?} {self:?}");
    }
}

fn with_threads(threads: usize, body: impl FnOnce() + Send) {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(body);
}

fn can_turn() -> bool {
    let can = turned::kernel(VectorLevel::current(), 1).is_some();
    if !can {
        eprintln!("skipped: rows are not turned on this processor");
    }
    can
}

#[test]
fn each_method_is_chosen_where_it_is_quickest() {
    let rng = &mut Rng::with_seed(1);
    let cases = [
        (Case::shared(1, [9000, 4, 1], 3), Method::Woven),
        (Case::shared(2, [9000, 3, 1], 2), Method::Woven),
        (Case::shared(1, [100, 700, 1], 500), Method::Turned),
        (Case::shared(2, [100, 700, 1], 500), Method::Turned),
        (Case::shared(3, [100, 300, 1], 301), Method::Turned),
        (Case::shared(8, [100, 700, 1], 500), Method::Direct),
        (Case::shared(1, [100, 7000, 1], 40), Method::Direct),
        (Case::each(1, [100, 700, 1], 500), Method::Direct),
    ];
    // The choice depends on how many threads would be idle.
    with_threads(2, || {
        for ((case, expected), kind) in
            cases.into_iter().filter(|_| can_turn()).flat_map(|case| KINDS.map(|kind| (case, kind)))
        {
            case.check(kind, rng, |task, loops| {
                // SAFETY: the loops are those of the case's buffers.
                let method = unsafe { by_best_method(task, loops) }.unwrap();
                method.inspect(|&method| assert_eq!(method, expected, "{kind:?} {case:?}")).is_some()
            });
        }
    });
}

#[test]
fn one_index_in_short_rows_is_woven_into_the_copy() {
    let case = Case::shared(1, [9000, 3, 1], 1);
    case.check(Kind::WriteOver, &mut Rng::with_seed(1), |task, loops| {
        // SAFETY: the loops are those of the case's buffers.
        unsafe { woven::run(&Rows::of(task, loops).unwrap(), usize::MAX) }
    });
}

#[test]
fn turned_rows_of_any_length_and_number() {
    let rng = &mut Rng::with_seed(2);
    for nth in (0..90).filter(|_| can_turn()) {
        let (run, inner) = ([1, 2, 3, 4, 6][nth % 5], rng.usize(1..3));
        let [extent, count] = [(); 2].map(|()| 32usize.div_ceil(run * inner) + rng.usize(..70));
        Case::shared(run, [rng.usize(2..40), extent, inner], count).check(KINDS[nth % 3], rng, |task, loops| {
            let rows = Rows::of(task, loops).unwrap();
            // SAFETY: the loops are those of the case's buffers.
            unsafe { Turning::of(&rows).unwrap().run(&rows) }.unwrap()
        });
    }
}

#[test]
fn a_few_long_rows_are_turned_in_pieces() {
    with_threads(3, || {
        for run in [1, 2, 4].into_iter().filter(|_| can_turn()) {
            Case::shared(run, [4, 500, 1], 10_001).check(Kind::Read, &mut Rng::with_seed(3), |task, loops| {
                let rows = Rows::of(task, loops).unwrap();
                let turning = Turning::of(&rows).unwrap();
                assert_eq!(turning.pieces, 3);
                // SAFETY: the loops are those of the case's buffers.
                (0..3).all(|nth| unsafe { turning.write(&rows.cut(nth..nth + 1, 3)) }.unwrap())
            });
        }
    });
}

/// Takes the jobs one by one and backward, which shows that none depends on another.
fn by_jobs(jobs: &Jobs<'_>) -> bool {
    // SAFETY: the loops are those of the case's buffers.
    (0..jobs.count()).rev().all(|nth| unsafe { jobs.run(nth..nth + 1) })
}

#[test]
fn walks_of_any_shape_at_every_level() {
    let rng = &mut Rng::with_seed(4);
    for level in VectorLevel::available() {
        for nth in 0..120 {
            let run = [1, 2, 3, 4, 7, 8, 12, 16, 24, 50, 65, 96, 333][nth % 13];
            let mut lens = [rng.usize(1..8), rng.usize(1..8), rng.usize(1..70), rng.usize(1..3 + 700 / run)];
            rng.shuffle(&mut lens);
            let [rows, extent, inner, count] = lens;
            let (case, threads) = (Case { run, rows, extent, inner, count, is_shared: rng.bool() }, rng.usize(1..6));
            level.scope(|| case.check(KINDS[nth % 3], rng, |task, loops| by_jobs(&Jobs::new(task, loops, threads))));
        }
    }
}

#[test]
fn a_large_copy_with_long_runs_is_made_whole() {
    // SAFETY: the loops are those of the case's buffers.
    let method = |task: &Task, loops: &[Loop]| unsafe { direct::run(task, loops) };
    Case::shared(1000, [2, 2 * FAR / 999, 1], 50).check(Kind::WriteOver, &mut Rng::with_seed(6), method);
}

#[test]
fn long_lists_into_large_tables() {
    let rng = &mut Rng::with_seed(5);
    for (run, extent) in [(1, 170_000), (4, FAR / 4 + 1), (12, 30_000), (16, 20_000), (100, 3000), (5000, 60)] {
        for (kind, case) in KINDS.into_iter().zip([Case::shared, Case::each, Case::shared]) {
            case(run, [1, extent, 1], extent.min(5001)).check(kind, rng, |task, loops| {
                let jobs = Jobs::new(task, loops, 3);
                assert_eq!(jobs.owners > 1, task.writes, "{run} bytes");
                by_jobs(&jobs)
            });
        }
    }
}
