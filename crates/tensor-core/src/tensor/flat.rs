//! Copies between host memory and a run of a tensor's elements in row-major order.

use std::ptr::NonNull;

use super::{Tensor, TensorMut, TensorRef, WriteOnly};
use crate::error::in_op;
use crate::{DType, Element, Layout, Result, ensure};

impl_for!(
    [Tensor, TensorRef<'_>, TensorMut<'_>],
    impl Each {
        /// Fills `dst` with its elements from position `start` in row-major order. `T` must be its dtype.
        pub fn read_at<T: Element>(&self, start: usize, dst: &mut [T]) -> Result<()> {
            in_op("read_at", || {
                self.dtype().check(T::DTYPE)?;
                self.read_cast_at(start, dst)
            })
        }

        /// As [`read_at`](Self::read_at), and [casts](crate::Cast) to `T`.
        pub fn read_cast_at<T: Element>(&self, start: usize, dst: &mut [T]) -> Result<()> {
            let len = dst.len();
            // SAFETY: a mutable slice is all that this asks for.
            in_op("read_cast_at", || unsafe { self.read_raw_at(start, NonNull::from(dst).cast(), len, T::DTYPE) })
        }

        /// As [`read_cast_at`](Self::read_cast_at), to `len` elements of `dtype` at a host address.
        ///
        /// # Safety
        ///
        /// Those elements can be written, and nothing else uses them during the call.
        pub unsafe fn read_raw_at(&self, start: usize, dst: NonNull<u8>, len: usize, dtype: DType) -> Result<()> {
            in_op("read_raw_at", || {
                // SAFETY: the caller lends the memory, and it is only written.
                let flat = unsafe { TensorRef::from_raw_parts(dst, dtype, Layout::contiguous(&[len])?)? };
                pair_boxes(self.inner(), start, &flat, &mut |own, flat| WriteOnly { view: flat }.assign(&own))
            })
        }
    }
);

impl_for!(
    [Tensor, TensorMut<'_>, WriteOnly<'_>],
    impl Each {
        /// Copies `src` to its elements from position `start` in row-major order. `T` must be its dtype.
        pub fn write_at<T: Element>(&mut self, start: usize, src: &[T]) -> Result<()> {
            in_op("write_at", || {
                self.dtype().check(T::DTYPE)?;
                self.write_cast_at(start, src)
            })
        }

        /// As [`write_at`](Self::write_at), and [casts](crate::Cast) from `T`.
        pub fn write_cast_at<T: Element>(&mut self, start: usize, src: &[T]) -> Result<()> {
            // SAFETY: a slice is all that this asks for.
            in_op("write_cast_at", || unsafe { self.write_raw_at(start, NonNull::from(src).cast(), src.len(), T::DTYPE) })
        }

        /// As [`write_cast_at`](Self::write_cast_at), from `len` elements of `dtype` at a host address.
        ///
        /// # Safety
        ///
        /// Those elements are valid, are not this tensor's, and are not written during the call.
        pub unsafe fn write_raw_at(&mut self, start: usize, src: NonNull<u8>, len: usize, dtype: DType) -> Result<()> {
            in_op("write_raw_at", || {
                // SAFETY: the caller lends the memory.
                let flat = unsafe { TensorRef::from_raw_parts(src, dtype, Layout::contiguous(&[len])?)? };
                pair_boxes(&self.destination()?.view, start, &flat, &mut |own, flat| WriteOnly { view: own }.assign(&flat))
            })
        }
    }
);

/// Cuts the run of `tensor` that `flat` covers into boxes, and gives each beside its part of `flat`.
fn pair_boxes(
    tensor: &TensorRef<'_>,
    start: usize,
    flat: &TensorRef<'_>,
    copy: &mut dyn FnMut(TensorRef<'_>, TensorRef<'_>) -> Result<()>,
) -> Result<()> {
    let (len, numel) = (flat.numel(), tensor.numel());
    ensure!(
        start <= numel && len <= numel - start,
        Index,
        "{len} elements from {start} are out of range for {numel} elements"
    );
    let merged = tensor.layout.reshape(&[numel as i64])?;
    let mut done = 0;
    merged.as_ref().unwrap_or(&tensor.layout).for_each_box(start, len, &mut |own| {
        let part = flat.narrow(0, done, own.numel())?.reshape_view(own.shape())?;
        done += own.numel();
        copy(tensor.relaid(own), part)
    })
}
