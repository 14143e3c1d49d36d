//! What tile writes.

use axten_backend_cpu::VectorLevel;
use axten_ops_tile::TileExt;
use axten_tensor_core::{DType, Layout, MAX_RANK, Result, Tensor};
use fastrand::Rng;
use rayon::prelude::*;

use crate::support::Table;

fn padded<T: Copy>(items: &[T], filler: T, rank: usize) -> Vec<T> {
    [&vec![filler; rank - items.len()], items].concat()
}

/// The offset in `layout` of `c mod shape`, for each coordinate `c` of `tiled` in row-major order.
fn offsets(layout: &Layout, tiled: &[usize]) -> Vec<usize> {
    let axes = padded(&Vec::from_iter(layout.axes()), (1, 0), tiled.len());
    axes.iter().zip(tiled).fold(vec![layout.offset()], |outer, (&(extent, stride), &len)| {
        let along = |&base: &usize| (0..len).map(move |c| base.wrapping_add_signed((c % extent) as isize * stride));
        outer.iter().flat_map(along).collect()
    })
}

/// Random bits, so that NaN payloads are among them.
fn noise(rng: &mut Rng, len: usize, dtype: DType) -> Result<Tensor> {
    let mut bytes = vec![0; len * dtype.size()];
    rng.fill(&mut bytes);
    Tensor::from_bytes(&bytes, [len], dtype)
}

/// Half are contiguous. The rest have axes that are swapped, reversed, stepped or padded.
fn random_layout(rng: &mut Rng, shape: &[usize], may_repeat: bool) -> Result<Layout> {
    let (mut order, mut strides) = (Vec::from_iter((0..shape.len()).rev()), vec![0; shape.len()]);
    let (plain, mut step) = (rng.bool(), 1);
    if !plain && rng.bool() {
        rng.shuffle(&mut order);
    }
    for axis in order {
        let change = if plain || shape[axis] < 2 { u8::MAX } else { rng.u8(..8) };
        strides[axis] = match change {
            0 => -step,
            1 => step * rng.isize(2..=3),
            2 => step + 1,
            3 if may_repeat => 0,
            _ => step,
        };
        step = step.max(strides[axis].abs() * shape[axis] as isize);
    }
    Layout::new(shape, &strides, Layout::strided(shape, &strides)?.offset() + rng.usize(..5))
}

/// Whether both forms of the call agree with the reference, and `tile_into` writes nothing else.
fn agrees(rng: &mut Rng, shape: &[usize], repeats: &[usize], dtype: DType) -> Result<bool> {
    let (rank, width) = (shape.len().max(repeats.len()), dtype.size());
    let tiled = Vec::from_iter(padded(shape, 1, rank).iter().zip(padded(repeats, 1, rank)).map(|(a, b)| a * b));
    let (from, to) = (random_layout(rng, shape, true)?, random_layout(rng, &tiled, false)?);
    let (source, mut target) = (noise(rng, from.span().end, dtype)?, noise(rng, to.span().end + 64, dtype)?);
    let (given, mut dense, mut scattered) = (source.as_bytes()?, Vec::new(), target.as_bytes()?.to_vec());
    for (src, dst) in offsets(&from, &tiled).into_iter().zip(offsets(&to, &tiled)) {
        let element = &given[src * width..][..width];
        dense.extend_from_slice(element);
        scattered[dst * width..][..width].copy_from_slice(element);
    }
    let x = source.as_strided(shape, from.strides(), from.offset())?;
    let y = x.tile(repeats)?;
    x.tile_into(repeats, target.view_mut()?.as_strided(&tiled, to.strides(), to.offset())?)?;
    Ok((y.dtype(), y.shape(), y.as_bytes()?, target.as_bytes()?) == (dtype, &tiled, &dense, &scattered))
}

/// One case with up to `bytes` of output, which is spread at random over extents and counts.
fn random_case(seed: u64, bytes: usize) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    let dtype = DType::ALL[rng.usize(..DType::ALL.len())];
    let highest = if rng.u8(..10) == 0 { MAX_RANK } else { 4 };
    let (mut shape, mut repeats) = (vec![1; rng.usize(..=highest)], vec![1; rng.usize(..=highest)]);
    let mut sizes = Vec::from_iter(shape.iter_mut().chain(&mut repeats));
    rng.shuffle(&mut sizes);
    let mut room = (bytes / dtype.size()).max(1);
    for (left, size) in sizes.into_iter().enumerate().rev() {
        let most = room.min([1, 4, 4, 17, 70, 300][rng.usize(..6)]);
        *size = if left == 0 { room } else { rng.usize(1..=most) };
        room /= *size;
    }
    let level = VectorLevel::current();
    assert!(agrees(rng, &shape, &repeats, dtype)?, "seed {seed}: {dtype} {shape:?} by {repeats:?} with {level:?}");
    Ok(())
}

#[test]
fn shapes_of_upstream_suites() -> Result<()> {
    let paddle: [(&[usize], &[usize]); _] = [
        (&[], &[]),
        (&[], &[2]),
        (&[], &[2, 3]),
        (&[100], &[2]),
        (&[120], &[2, 2]),
        (&[12, 14], &[2, 3]),
        (&[2, 10, 5], &[1, 1, 1]),
        (&[2, 10, 5], &[2, 2]),
        (&[2, 4, 15], &[2, 1, 4]),
        (&[2, 4, 5, 7], &[3, 2, 1, 2]),
        (&[4, 2, 2, 2, 6], &[2, 3, 4, 5, 7]),
        (&[2, 2, 2, 2, 2, 6], &[2, 2, 3, 4, 5, 7]),
    ];
    let shapes: [&[usize]; _] = [&[], &[0], &[2], &[3, 0], &[3, 2], &[3, 0, 1]];
    let counts: [&[usize]; _] = [&[], &[0], &[1], &[0, 2], &[1, 1], &[2, 3], &[2, 3, 2], &[0, 2, 3], &[2, 1, 1, 1]];
    let pytorch = shapes.into_iter().flat_map(|shape| counts.map(|repeats| (shape, repeats)));
    let (mut table, rng) = (Table::default(), &mut Rng::with_seed(0));
    for (shape, repeats) in paddle.into_iter().chain(pytorch) {
        for dtype in [DType::Bool, DType::F16, DType::F32, DType::I64, DType::Complex128] {
            table.check(agrees(rng, shape, repeats, dtype)?, || format!("{dtype} {shape:?} by {repeats:?}"));
        }
    }
    Ok(())
}

#[test]
fn random_cases_at_each_vector_level() -> Result<()> {
    for level in VectorLevel::available() {
        for (cases, bytes) in [(0..1000, 200), (1000..2000, 5000), (2000..2200, 40_000), (2200..2240, 600_000)] {
            level.scope(|| cases.into_iter().try_for_each(|seed| random_case(seed, bytes)))?;
        }
    }
    Ok(())
}

#[test]
fn from_many_threads_at_once() {
    std::thread::scope(|scope| {
        for thread in 0..6 {
            scope.spawn(move || (0..4).for_each(|case| random_case(thread * 4 + case, 1 << 20).unwrap()));
        }
    });
}

#[test]
fn from_inside_a_rayon_pool() -> Result<()> {
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| (100..112).into_par_iter().try_for_each(|seed| random_case(seed, 1 << 20)))?;
    }
    Ok(())
}

#[test]
#[ignore = "takes over 4 GiB of memory"]
fn more_than_2_to_the_32_elements() -> Result<()> {
    let x = noise(&mut Rng::with_seed(0), 3 * 251, DType::U8)?.reshape([3, 251])?;
    let y = x.tile([1000, 5710])?;
    assert!(y.numel() > 1 << 32);
    let rows = Vec::from_iter(x.as_bytes()?.chunks(251).map(|row| row.repeat(5710)));
    assert_eq!(y.as_bytes()?.chunks(251 * 5710).zip(rows.iter().cycle()).position(|(got, row)| got != row), None);
    Ok(())
}
