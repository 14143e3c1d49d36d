//! Repeating each element of a list as often as its own count says.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axten_backend_cpu::{VectorLevel, parallel};
use axten_tensor_core::{DType, Device, Result, Tensor, TensorRef, WriteOnly};

use super::task::Place;
use crate::index::lookup::Loop;

/// The counts that a thread takes at a time.
const PART: usize = 1 << 10;

/// So many copies are always written, which spares short counts a branch that cannot be predicted.
const AT_ONCE: usize = 8;

/// So many counts are loaded together, since loads may have to wait for the addresses of older stores.
const GROUP: usize = 8;

/// Writes each element of `list` as often as its count says.
///
/// # Safety
///
/// Both are on the host, with one axis and one dtype of at most eight bytes. There is a count for each
/// element, and they add up to the length of `out`.
pub(crate) unsafe fn spread(list: &TensorRef<'_>, counts: &[i64], out: WriteOnly<'_>) -> Result<()> {
    let width = list.element_size();
    let write = [elements::<u8>, elements::<u16>, elements::<u32>, elements::<u64>][width.ilog2() as usize];
    // SAFETY: the caller's promises carry over.
    unsafe { share(write, list.data_ptr()?.as_ptr(), list.strides()[0].wrapping_mul(width as isize), counts, out) }
}

/// Each position of `counts` as often as its count says.
///
/// # Safety
///
/// They add up to `len`.
pub(crate) unsafe fn spread_positions(counts: &[i64], len: usize) -> Result<Tensor> {
    // SAFETY: `share` names room for the copies.
    let (dtype, write): (_, Write) = unsafe {
        match i32::try_from(counts.len()) {
            Ok(_) => (DType::I32, |_, at, each, counts| repeat(at, each, counts, |at| at.addr() as i32)),
            Err(_) => (DType::I64, |_, at, each, counts| repeat(at, each, counts, |at| at.addr() as i64)),
        }
    };
    // SAFETY: all `len` are written, and nothing is read from the list, whose addresses are its positions.
    unsafe { Tensor::build([len], dtype, &Device::cpu()?, |out| share(write, std::ptr::null_mut(), 1, counts, out)) }
}

/// Writes the copies of some elements, which are the loop's steps in the table, to its `len` places on the dense side.
type Write = unsafe fn(VectorLevel, Place, Loop, &[i64]);

unsafe fn share(write: Write, list: *mut u8, step: isize, counts: &[i64], out: WriteOnly<'_>) -> Result<()> {
    let (level, width) = (VectorLevel::current(), out.element_size());
    let origin = Place { table: list, index: std::ptr::null(), dense: out.data_ptr()?.as_ptr() };
    let each = Loop { len: out.numel(), table: step, index: 0, dense: out.strides()[0].wrapping_mul(width as isize) };
    let work = 4 * size_of_val(counts) + each.len * width;
    if !parallel::may_use_threads(work) {
        // SAFETY: the counts add up to the length of `out`.
        unsafe { write(level, origin, each, counts) };
        return Ok(());
    }
    // Both loops are shared alike, so that each thread finds its counts in its cache the second time.
    let sums: Vec<_> = counts.chunks(PART).map(|_| AtomicUsize::new(0)).collect();
    let own = |start: usize, end: usize| &counts[start * PART..counts.len().min(end * PART)];
    parallel::for_each_range(sums.len(), work, |parts| {
        parts.for_each(|part| sums[part].store(own(part, part + 1).iter().sum::<i64>() as usize, Relaxed));
    });
    let mut starts = vec![0; sums.len() + 1];
    sums.into_iter().enumerate().for_each(|(part, sum)| starts[part + 1] = starts[part] + sum.into_inner());
    parallel::for_each_range(starts.len() - 1, work, |parts| {
        let (start, end) = (starts[parts.start], starts[parts.end]);
        let at = origin.along(Loop { dense: 0, ..each }, parts.start * PART).along(Loop { table: 0, ..each }, start);
        // SAFETY: these parts are given out once, and their counts add up to the room between their starts.
        unsafe { write(level, at, Loop { len: end - start, ..each }, own(parts.start, parts.end)) };
    });
    Ok(())
}

unsafe fn elements<T: Copy>(level: VectorLevel, at: Place, each: Loop, counts: &[i64]) {
    level.vectorize(
        #[inline(always)]
        // SAFETY: there is an element for each count, and room for its copies.
        || unsafe { repeat(at, each, counts, |element| element.cast::<T>().read_unaligned()) },
    );
}

#[inline(always)]
unsafe fn repeat<T: Copy>(at: Place, each: Loop, counts: &[i64], element: impl Fn(*mut u8) -> T) {
    let (mut from, mut to) = (at.table, at.dense.cast::<T>());
    let end = if each.dense == size_of::<T>() as isize { to.wrapping_add(each.len) } else { std::ptr::null_mut() };
    let mut rest = counts;
    // SAFETY: the caller names room for the copies. A surplus lies before `end`.
    unsafe {
        while !rest.is_empty() {
            while let Some((&group, later)) = rest.split_first_chunk::<GROUP>()
                && group.iter().fold(0, |signs, count| signs | (AT_ONCE as i64 - count)) >= 0
                && to.wrapping_add(GROUP * AT_ONCE) <= end
            {
                for count in group {
                    to.cast::<[T; AT_ONCE]>().write_unaligned([element(from); _]);
                    (from, to) = (from.wrapping_offset(each.table), to.add(count as usize));
                }
                rest = later;
            }
            let group;
            (group, rest) = rest.split_at(GROUP.min(rest.len()));
            for &count in group {
                let (element, count) = (element(from), count as isize);
                if end.is_null() {
                    (0..count).for_each(|nth| to.byte_offset(nth * each.dense).write_unaligned(element));
                } else {
                    (0..count).for_each(|nth| to.offset(nth).write_unaligned(element));
                }
                (from, to) = (from.wrapping_offset(each.table), to.wrapping_byte_offset(count * each.dense));
            }
        }
    }
}
