//! Copies of inputs that do not lie in the output's order with no gaps. Rows would read them an element at a time,
//! where the copy engine moves whole vectors.

use std::mem::replace;
use std::ops::Range;

use axten_backend_cpu::{VectorLevel, copy_by_plan, parallel};
use axten_tensor_core::{CopyAxis, CopyPlan, DType, Result, SmallVec, Tensor};

use super::grid::{Grid, Input};
use super::{CACHE_LINE, CACHED};

/// How many inputs are untidy, if any are, and their bytes.
pub(super) fn measure(grid: &Grid<'_>) -> Option<(usize, usize)> {
    untidy(grid).map(|(_, bytes)| (1, bytes)).reduce(|all, one| (all.0 + one.0, all.1.saturating_add(one.1)))
}

/// Calls `body` with the untidy inputs replaced by copies. The grid is of no use afterward.
pub(super) fn with_copies<R>(grid: &mut Grid<'_>, body: impl FnOnce(&Grid<'_>) -> Option<R>) -> Result<Option<R>> {
    let (mut total, mut result) = (0, None);
    let place = |(nth, bytes): (usize, usize)| {
        let start = total;
        total += bytes.next_multiple_of(CACHE_LINE);
        (nth, start..start + bytes)
    };
    let places: Vec<_> = untidy(grid).map(place).collect();
    // SAFETY: the tensor is only scratch memory with room for each place, and is dropped unread.
    unsafe {
        Tensor::build([total], DType::U8, grid.pieces.out.device(), |scratch| {
            let scratch = scratch.data_ptr()?.as_ptr();
            copy(grid, &places, scratch, total);
            redirect(grid, &places, scratch);
            result = body(grid);
            Ok(())
        })?
    };
    Ok(result)
}

/// The loops that copy one input to memory in the output's order, innermost first, in elements.
fn loops(grid: &Grid<'_>, nth: usize) -> impl Iterator<Item = CopyAxis> {
    grid.axes.iter().rev().scan(1, move |size, axis| {
        let len = grid.extent(nth, axis);
        let dst = replace(size, *size * len as isize);
        Some(CopyAxis { len, src: grid.stride(&grid.inputs[nth], axis) >> grid.width.ilog2(), dst })
    })
}

/// The position of each untidy input, and its bytes.
fn untidy(grid: &Grid<'_>) -> impl Iterator<Item = (usize, usize)> {
    let (mut layout, mut bytes) = (usize::MAX, 0);
    grid.inputs.iter().enumerate().filter_map(move |(nth, input)| {
        if replace(&mut layout, input.layout) != input.layout {
            let is_untidy = loops(grid, nth).any(|axis| axis.len > 1 && axis.src != axis.dst);
            bytes = if is_untidy { grid.pieces.inputs[nth].numel().saturating_mul(grid.width) } else { 0 };
        }
        (bytes > 0).then_some((nth, bytes))
    })
}

/// # Safety
///
/// `scratch` has `bytes`, with room for each input at its place.
unsafe fn copy(grid: &Grid<'_>, places: &[(usize, Range<usize>)], scratch: *mut u8, bytes: usize) {
    let (level, scratch) = (VectorLevel::current(), scratch.expose_provenance());
    let copy = |places: &[(usize, Range<usize>)]| {
        let (plan, mut planned) = (&mut CopyPlan::default(), usize::MAX);
        for (nth, place) in places {
            let Input { first, end, layout } = grid.inputs[*nth];
            if replace(&mut planned, layout) != layout {
                let is_any = plan.set(0, 0, loops(grid, *nth).collect::<SmallVec<_, 8>>().iter().rev().copied());
                assert!(is_any, "an untidy input has elements");
            }
            let to = std::ptr::with_exposed_provenance_mut(scratch + place.start);
            // SAFETY: these are the input's elements, and its own part of the scratch memory.
            unsafe { copy_by_plan(plan, grid.width, first, end > 0, to) };
        }
    };
    // The engine shares each large input among the threads by itself.
    let work = if bytes <= places.len() * CACHED { 4 * bytes } else { 0 };
    parallel::for_each_range(places.len(), work, |some| level.scope(|| copy(&places[some])));
}

/// Makes the grid read the copies.
fn redirect(grid: &mut Grid<'_>, places: &[(usize, Range<usize>)], scratch: *const u8) {
    let mut done = usize::MAX;
    for (nth, place) in places {
        let layout = grid.inputs[*nth].layout;
        if replace(&mut done, layout) != layout {
            let loops: SmallVec<_, 8> = loops(grid, *nth).collect();
            for (axis, own) in grid.axes.iter().rev().zip(&loops) {
                grid.strides[layout + axis.column] = if own.len > 1 { own.dst * grid.width as isize } else { 0 };
            }
        }
        grid.inputs[*nth] = Input::new(scratch.wrapping_add(place.start), [0, place.len()], true, layout);
    }
    grid.merge();
}
