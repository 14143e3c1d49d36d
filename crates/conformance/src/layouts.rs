//! The layouts that cases read and write through, and their names.

use axten_tensor_core::Layout;
use fastrand::Rng;

/// Strides whose lowest element is `skipped` elements into the storage.
pub fn strided(shape: &[usize], strides: &[isize], skipped: usize) -> Layout {
    let lowest = Layout::strided(shape, strides);
    lowest.and_then(|lowest| Layout::new(shape, strides, lowest.offset() + skipped)).expect("a row's layout is valid")
}

/// Row-major, from the start of the storage.
pub fn plain(shape: &[usize]) -> Layout {
    Layout::contiguous(shape).expect("a row's shape is valid")
}

/// Row-major, at an offset that no vector is aligned to.
pub fn shifted(shape: &[usize]) -> Layout {
    strided(shape, plain(shape).strides(), 3)
}

/// Column-major with gaps, at an offset, and with every other axis reversed.
pub fn scattered(shape: &[usize]) -> Layout {
    let mut stride = 2;
    let next = |(axis, &extent): (usize, &usize)| {
        let own = if axis % 2 == 0 { -stride } else { stride };
        stride = stride * extent.max(1) as isize + isize::from(extent > 1);
        own
    };
    strided(shape, &shape.iter().enumerate().map(next).collect::<Vec<_>>(), 5)
}

/// A shape of `rank` axes with at most `most` elements, and at least one.
pub fn random_shape(rng: &mut Rng, rank: usize, most: usize) -> Vec<usize> {
    let mut room = most;
    let extent = |axes_left: usize| {
        let fair = (room as f64).powf(1.0 / axes_left as f64) as usize;
        let extent = rng.usize(1..=room.min(fair * 3 / 2 + 1));
        room /= extent;
        extent
    };
    let mut shape: Vec<_> = (1..=rank).rev().map(extent).collect();
    rng.shuffle(&mut shape);
    shape
}

/// Axes in any order and direction, some with gaps. With `repeats`, some have stride 0.
pub fn random(rng: &mut Rng, shape: &[usize], repeats: bool) -> Layout {
    let mut order: Vec<_> = (0..shape.len()).rev().collect();
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut stride) = (vec![0; shape.len()], 1);
    for axis in order {
        if repeats && rng.u8(..6) == 0 {
            continue;
        }
        stride += if rng.u8(..4) == 0 { rng.isize(1..4) } else { 0 };
        strides[axis] = if rng.u8(..4) == 0 { -stride } else { stride };
        stride *= shape[axis] as isize;
    }
    strided(shape, &strides, rng.usize(..20))
}

/// The shape, and whatever else differs from [`plain`].
pub fn describe(layout: &Layout) -> String {
    if *layout == plain(layout.shape()) {
        format!("{:?}", layout.shape())
    } else {
        format!("{:?} by {:?} at {}", layout.shape(), layout.strides(), layout.offset())
    }
}
