//! Every path of the engine against one naive copy, in buffers with no slack for a sanitizer to miss.

use std::collections::BTreeMap;

use axten_tensor_core::{CopyAxis, CopyPlan, Layout};
use fastrand::Rng;

use super::{Method, Place, scheduled, split_run};
use crate::VectorLevel;

/// A layout for `shape` whose axes may be reordered, reversed, stepped, padded or, if `repeats`, broadcast
/// or overlapping.
fn layout(rng: &mut Rng, shape: &[usize], disorder: u8, repeats: bool) -> Layout {
    let sometimes = |rng: &mut Rng| rng.u8(..24) < disorder;
    let mut order: Vec<usize> = (0..shape.len()).rev().collect();
    if sometimes(rng) || sometimes(rng) {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut step) = (vec![0; shape.len()], 1);
    for axis in order {
        if !(repeats && rng.u8(..3) == 0) {
            step = if sometimes(rng) && sometimes(rng) { step * 2 + rng.isize(0..2) } else { step };
            strides[axis] = if sometimes(rng) { -step } else { step };
            // Windows that overlap.
            step *= if repeats && rng.u8(..8) == 0 { 1 } else { shape[axis] as isize };
        }
    }
    Layout::strided(shape, &strides).unwrap()
}

fn shape(rng: &mut Rng, most: usize) -> Vec<usize> {
    let extent = |rng: &mut Rng| match rng.u8(..5) {
        0 => 1 << rng.u8(1..12),
        1 => rng.usize(1..5000),
        2 => rng.usize(1..70),
        _ => rng.usize(1..9),
    };
    let mut shape: Vec<usize> = (0..rng.usize(1..9)).map(|_| extent(rng)).collect();
    while shape.iter().fold(1usize, |count, &extent| count.saturating_mul(extent)) > most {
        let axis = rng.usize(..shape.len());
        shape[axis] = shape[axis].div_ceil(2);
    }
    shape
}

/// A copy of at most `most` elements, and how many each side spans.
pub(crate) fn random_plan(rng: &mut Rng, most: usize, disorder: u8) -> (CopyPlan, [usize; 2]) {
    let (shape, repeats) = (shape(rng, most), rng.u8(..3) == 0);
    let (from, to) = (layout(rng, &shape, disorder, repeats), layout(rng, &shape, disorder / 4, false));
    let axes = from.axes().zip(to.strides()).map(|((len, src), &dst)| CopyAxis { len, src, dst });
    let mut plan = CopyPlan::default();
    assert!(plan.set(from.offset(), to.offset(), axes));
    (plan, [from.span().end, to.span().end])
}

#[test]
fn every_method_agrees_with_a_naive_copy() {
    let rng = &mut Rng::with_seed(1);
    let levels = VectorLevel::available();
    let pools = [1, 2, 3, 16, 2].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let mut taken = BTreeMap::new();
    for case in 0..12_000 {
        let (width, level) = (1usize << rng.u8(..5), levels[case % levels.len()]);
        let (most, disorder) = (1 << rng.u8(10..18), rng.u8(..4) * 4);
        let (plan, [read, written]) = random_plan(rng, most / width, disorder);
        let mut src = vec![0; read * width];
        rng.fill(&mut src);
        let mut expected = vec![0xaa; written * width];
        let (mut dst, mut is_read) = (expected.clone(), vec![false; read]);
        for (read, write) in plan.offsets() {
            is_read[read] = true;
            expected[write * width..][..width].copy_from_slice(&src[read * width..][..width]);
        }

        let (frozen, streams) = (rng.u8(..4) > 0, rng.u8(..4) == 0);
        let origin = Place::of(&plan, (src.as_ptr(), width), (dst.as_mut_ptr(), width));
        let (axes, run) = split_run(&plan, width);
        // A cache of three halves to three times the copy is filled, but not yet written past.
        let cache = if streams { 0 } else { [usize::MAX, 2 * plan.numel() * width][rng.usize(..2)] };
        let pool = &pools[case % pools.len()];
        // SAFETY: each buffer is its layout's span, and all of the source is initialised.
        let copy = |origin: &Place| level.scope(|| unsafe { scheduled(axes, width, run, *origin, frozen, cache) });
        let method = pool.install(|| copy(&origin));
        let has_gaps = is_read.contains(&false);
        assert!(
            frozen || !has_gaps || matches!(method, Method::Bytes | Method::Moves | Method::Transpose),
            "case {case}: gaps were loaded"
        );
        assert!(dst == expected, "case {case}: {method:?} at {level:?}, width {width}, streams {streams}: {plan:?}");
        *taken.entry((method, streams)).or_insert(0) += 1;
    }
    let networks = [1, 2, 4, 8, 16].map(Method::Network);
    for method in [Method::Bytes, Method::Moves, Method::Shuffle, Method::Transpose].into_iter().chain(networks) {
        for streams in [false, true] {
            assert!(taken.get(&(method, streams)) >= Some(&10), "{method:?} is hardly tested: {taken:?}");
        }
    }
}
