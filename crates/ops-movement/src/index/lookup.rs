//! The four index ops as one nest of loops.

use std::cmp::Reverse;
use std::ptr::NonNull;

use axten_tensor_core::{Dims, Layout, Memory, Output, Result, TensorMut, TensorRef, WriteOnly};

use super::{check, cpu};

/// One loop, and how far each of the three tensors moves per step, in elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Loop {
    pub len: usize,
    /// In the tensor that is indexed, before the index is added.
    pub table: isize,
    pub index: isize,
    /// In the tensor that is walked in order: the output of a read, or the source of a write.
    pub dense: isize,
}

impl Loop {
    pub const ONCE: Self = Self { len: 1, table: 0, index: 0, dense: 0 };

    fn continues(self, inner: Self) -> bool {
        let ends = [inner.table, inner.index, inner.dense].map(|stride| stride.wrapping_mul(inner.len as isize));
        [self.table, self.index, self.dense] == ends
    }
}

/// The table or the dense tensor.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    pub memory: Memory<'a>,
    pub first: NonNull<u8>,
}

/// At each step of the loops, an element of the dense tensor meets the element of the table that is
/// `stride` times its index further on.
///
/// A table that is written does not overlap itself. So two steps can meet the same element only if
/// they differ just in loops that stand still in the table.
#[derive(Debug)]
pub(crate) struct Lookup {
    /// Outermost in the dense tensor first. None has length 1, and no two could be merged.
    pub loops: Dims<Loop>,
    /// The extent and the stride of the table's indexed axis.
    pub extent: usize,
    pub stride: isize,
}

impl Lookup {
    /// For `index_select` and `index_copy`: the axes of `indices` take the place of `axis`.
    pub fn of_slices(table: &Layout, indices: &Layout, dense: &Layout, axis: usize) -> Self {
        let own = |(len, table)| Loop { len, table, ..Loop::ONCE };
        let indexing = indices.axes().map(|(len, index)| Loop { len, index, ..Loop::ONCE });
        let loops = table.axes().take(axis).map(own).chain(indexing).chain(table.axes().skip(axis + 1).map(own));
        Self::new(loops, table, dense, axis)
    }

    /// For `gather` and `scatter`: there is an index for each element.
    pub fn of_elements(table: &Layout, indices: &Layout, dense: &Layout, axis: usize) -> Self {
        let loops = indices.axes().zip(table.strides()).enumerate();
        let loops = loops.map(|(own, ((len, index), &table))| Loop {
            len,
            table: if own == axis { 0 } else { table },
            index,
            dense: 0,
        });
        Self::new(loops, table, dense, axis)
    }

    fn new(loops: impl Iterator<Item = Loop>, table: &Layout, dense: &Layout, axis: usize) -> Self {
        let loops = loops.zip(dense.strides()).map(|(others, &dense)| Loop { dense, ..others });
        let mut sorted: Dims<_> = loops.filter(|each| each.len != 1).collect();
        // Where a source is broadcast, the other two tensors say how far a step goes.
        sorted.sort_by_key(|each| {
            let strides = [each.dense, each.index, each.table].map(isize::unsigned_abs);
            Reverse(strides.into_iter().find(|&stride| stride != 0))
        });
        let mut loops = Dims::<Loop>::new();
        for &inner in &sorted {
            match loops.last_mut() {
                Some(outer) if outer.continues(inner) => *outer = Loop { len: outer.len * inner.len, ..inner },
                _ => loops.push(inner),
            }
        }
        let extent = table.shape()[axis];
        Self { loops, extent, stride: if extent > 1 { table.strides()[axis] } else { 0 } }
    }

    /// Writes all of `out` with what `indices` name in `x`.
    ///
    /// # Safety
    ///
    /// `lookup` gives loops over these three, from the layout of `out`, which reach each of its elements once.
    pub unsafe fn read(
        x: &TensorRef<'_>,
        indices: &TensorRef<'_>,
        out: Output<'_>,
        lookup: impl FnOnce(&Layout) -> Self,
    ) -> Result<()> {
        // SAFETY: the loops write every element, unless the call fails.
        let (out, lookup) = unsafe { Self::open(indices, out, lookup)? };
        let table = Operand { memory: x.memory()?, first: x.data_ptr()? };
        let dense = Operand { memory: out.memory()?, first: out.data_ptr()? };
        // SAFETY: the caller's promise carries over, and nothing else reaches `out`.
        unsafe { lookup.run([table, dense], indices, x.element_size(), false, None) }
    }

    /// Writes all of `out` with `x`, but with `source` where `indices` say. All are on the CPU.
    ///
    /// # Safety
    ///
    /// `out` has the shape of `x`, and `lookup` gives loops from its layout as [`write`](Self::write) needs them.
    pub unsafe fn write_over(
        x: &TensorRef<'_>,
        indices: &TensorRef<'_>,
        source: &TensorRef<'_>,
        out: Output<'_>,
        lookup: impl FnOnce(&Layout) -> Self,
    ) -> Result<()> {
        // SAFETY: every element is copied from `x`, here or by the loops, unless the call fails.
        let (mut out, lookup) = unsafe { Self::open(indices, out, lookup)? };
        let lanes = lookup.loops.iter().filter(|each| each.table != 0);
        let reaches_all =
            !lookup.is_empty() && lanes.map(|each| each.len).product::<usize>() * lookup.extent == x.numel();
        let original = if reaches_all && x.is_contiguous() && out.is_contiguous() {
            Some(Operand { memory: x.memory()?, first: x.data_ptr()? })
        } else {
            out.copy_from(x)?;
            None
        };
        let table = Operand { memory: out.memory()?, first: out.data_ptr()? };
        let dense = Operand { memory: source.memory()?, first: source.data_ptr()? };
        // SAFETY: the caller's promise carries over, and nothing else reaches `out`.
        unsafe { lookup.run([table, dense], indices, x.element_size(), true, original) }
    }

    /// The output and its loops. The indices are checked, unless the loops can be left to do that.
    ///
    /// # Safety
    ///
    /// As for [`Output::uninit`].
    #[inline(always)]
    unsafe fn open<'a>(
        indices: &TensorRef<'_>,
        out: Output<'a>,
        lookup: impl FnOnce(&Layout) -> Self,
    ) -> Result<(WriteOnly<'a>, Self)> {
        let (out, is_given) = match out.given() {
            Ok(given) => (given.into_write_only(), true),
            // SAFETY: the caller's promise carries over.
            Err(out) => (unsafe { out.uninit()? }, false),
        };
        let lookup = lookup(out.layout());
        // The CPU notices a bad index as it goes, and a new output is then dropped.
        if is_given || lookup.is_empty() || lookup.extent == 0 || !out.device().is_host() {
            check(indices, lookup.extent)?;
        }
        Ok((out, lookup))
    }

    /// Writes `source` to where `indices`, which have been checked, say in `out`. Of two for one
    /// element, the later stays.
    ///
    /// # Safety
    ///
    /// These are loops over those three, of which at most one stands still in `out`.
    pub unsafe fn write(&self, out: TensorMut<'_>, indices: &TensorRef<'_>, source: &TensorRef<'_>) -> Result<()> {
        let table = Operand { memory: out.memory()?, first: out.data_ptr()? };
        let dense = Operand { memory: source.memory()?, first: source.data_ptr()? };
        // SAFETY: the caller's promise carries over, and nothing else reaches `out`.
        unsafe { self.run([table, dense], indices, source.element_size(), true, None) }
    }

    /// Moves elements of `width` bytes out of the table, or into it if it `writes`. On the CPU the table can first
    /// become a copy of an `original`, if both are contiguous and the loops have all their lanes.
    ///
    /// # Safety
    ///
    /// With indices in range the loops stay within their tensors, which are on one CPU or CUDA device,
    /// and nothing else reaches what they write.
    unsafe fn run(
        &self,
        operands: [Operand<'_>; 2],
        indices: &TensorRef<'_>,
        width: usize,
        writes: bool,
        original: Option<Operand<'_>>,
    ) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        #[cfg(feature = "cuda")]
        if indices.device().name() == "cuda" {
            // SAFETY: the caller's promises carry over.
            return unsafe { super::cuda::run(self, operands, indices, width, writes) };
        }
        indices.check_host()?;
        // SAFETY: as above.
        unsafe { cpu::run(self, operands, indices, width, writes, original) }
    }

    fn is_empty(&self) -> bool {
        self.loops.iter().any(|each| each.len == 0)
    }

    /// The loops around the run of elements that one index moves and that is contiguous on both
    /// sides, and that run's length.
    pub fn around_run(&self) -> (&[Loop], usize) {
        match &self.loops[..] {
            [outer @ .., Loop { len, table: 1, index: 0, dense: 1 }] => (outer, *len),
            loops => (loops, 1),
        }
    }
}
