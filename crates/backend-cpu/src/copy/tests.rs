//! Every path of the engine against one naive copy, in buffers with no slack for a sanitizer to miss.

use std::collections::BTreeMap;

use axten_tensor_core::{CopyAxis, CopyPlan, Layout};
use fastrand::Rng;

use super::{Method, Place, scheduled, split_run};
use crate::VectorLevel;

/// A layout for `shape` whose axes may be reordered, reversed, stepped, padded or, if `repeats`, broadcast.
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
            step *= shape[axis] as isize;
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
    let mut shape: Vec<usize> = (0..rng.usize(1..7)).map(|_| extent(rng)).collect();
    while shape.iter().fold(1usize, |count, &extent| count.saturating_mul(extent)) > most {
        let axis = rng.usize(..shape.len());
        shape[axis] = shape[axis].div_ceil(2);
    }
    shape
}

#[test]
fn every_method_agrees_with_a_naive_copy() {
    let rng = &mut Rng::with_seed(1);
    let levels = VectorLevel::available();
    let mut taken = BTreeMap::new();
    for case in 0..12_000 {
        let (width, level) = (1usize << rng.u8(..5), levels[case % levels.len()]);
        let (most, disorder, repeats) = (1 << rng.u8(10..18), rng.u8(..4) * 4, rng.u8(..3) == 0);
        let shape = shape(rng, most / width);
        let (from, to) = (layout(rng, &shape, disorder, repeats), layout(rng, &shape, disorder / 4, false));
        let axes = from.axes().zip(to.strides()).map(|((len, src), &dst)| CopyAxis { len, src, dst });
        let mut plan = CopyPlan::default();
        assert!(plan.set(from.offset(), to.offset(), axes));

        let mut src = vec![0; from.span().end * width];
        rng.fill(&mut src);
        let mut expected = vec![0xaa; to.span().end * width];
        let mut dst = expected.clone();
        for (read, write) in plan.offsets() {
            expected[write * width..][..width].copy_from_slice(&src[read * width..][..width]);
        }

        let (frozen, streams) = (rng.u8(..4) > 0, rng.u8(..4) == 0);
        let origin = Place::of(&plan, (src.as_ptr(), width), (dst.as_mut_ptr(), width));
        let (axes, run) = split_run(&plan, width);
        let cache = if streams { 0 } else { usize::MAX };
        // SAFETY: each buffer is its layout's span, and all of the source is initialised.
        let method = level.scope(|| unsafe { scheduled(axes, width, run, origin, frozen, cache) });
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
