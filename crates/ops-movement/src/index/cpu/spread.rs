//! Repeating each element of a list as often as its own count says.

use axten_backend_cpu::parallel;
use axten_tensor_core::{Result, TensorRef, WriteOnly};

use super::tile::Place;
use crate::index::lookup::Loop;

/// The counts that a thread takes at a time.
const PART: usize = 4 << 10;

/// So many copies are always written, which spares short counts a branch that cannot be predicted.
const AT_ONCE: usize = 8;

/// So many counts are loaded together, since loads may have to wait for the addresses of older stores.
const GROUP: usize = 4;

/// Writes each element of `list` as often as its count says.
///
/// # Safety
///
/// Both are on the host, with one axis and one dtype of at most eight bytes. There is a count for each
/// element, and they add up to the length of `out`.
pub(crate) unsafe fn spread(list: &TensorRef<'_>, counts: &[i64], out: WriteOnly<'_>) -> Result<()> {
    let width = list.element_size();
    let (table, dense) = (list.data_ptr()?, out.data_ptr()?);
    let stride = |strides: &[isize]| strides[0].wrapping_mul(width as isize);
    let from = Loop { table: stride(list.strides()), ..Loop::ONCE };
    let to = Loop { dense: stride(out.strides()), ..Loop::ONCE };
    let mut starts = vec![0];
    for part in counts.chunks(PART) {
        starts.push(starts[starts.len() - 1] + part.iter().sum::<i64>() as usize);
    }
    let origin = Place::new(table, table, dense);
    parallel::for_each_range(starts.len() - 1, 4 * size_of_val(counts) + out.numel() * width, |parts| {
        let counts = &counts[parts.start * PART..counts.len().min(parts.end * PART)];
        let at = origin.along(from, parts.start * PART).along(to, starts[parts.start]);
        let write = [write::<1>, write::<2>, write::<4>, write::<8>][width.ilog2() as usize];
        // SAFETY: these parts are given out once, and their counts add up to the room between their starts.
        unsafe { write(at, from.table, Loop { len: starts[parts.end] - starts[parts.start], ..to }, counts) };
    });
    Ok(())
}

unsafe fn write<const N: usize>(at: Place, step: isize, room: Loop, counts: &[i64]) {
    let (mut from, mut to) = (at.table.cast::<[u8; N]>(), at.dense.cast::<[u8; N]>());
    let end = if room.dense == N as isize { to.wrapping_add(room.len) } else { std::ptr::null_mut() };
    for group in counts.chunks(GROUP) {
        // SAFETY: there is an element for each count, and room for its copies. A surplus lies before `end`.
        unsafe {
            if let Ok(group) = <[i64; GROUP]>::try_from(group)
                && group.iter().all(|&count| count <= AT_ONCE as i64)
                && to.wrapping_add(GROUP * AT_ONCE) <= end
            {
                for count in group {
                    to.cast::<[_; AT_ONCE]>().write([from.read(); _]);
                    (from, to) = (from.wrapping_byte_offset(step), to.add(count as usize));
                }
                continue;
            }
            for &count in group {
                let (element, count) = (from.read(), count as isize);
                if end.is_null() {
                    (0..count).for_each(|nth| to.byte_offset(nth * room.dense).write(element));
                } else {
                    (0..count).for_each(|nth| to.offset(nth).write(element));
                }
                (from, to) = (from.wrapping_byte_offset(step), to.wrapping_byte_offset(count * room.dense));
            }
        }
    }
}
