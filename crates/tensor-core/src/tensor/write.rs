//! Writing data.

use std::mem::MaybeUninit;

use super::{AsTensor, AsTensorMut, Tensor, TensorMut, WriteOnly};
use crate::error::in_op;
use crate::{Element, Result, Scalar, ensure};

impl_for!(
    [Tensor, TensorMut<'_>],
    impl Each {
        #[inline]
        pub(super) fn destination(&mut self) -> Result<WriteOnly<'_>> {
            Ok(self.as_tensor_mut()?.into_write_only())
        }

        /// Its elements, which must be contiguous, on the host and of type `T`.
        #[inline]
        pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
            let mut data = in_op("as_mut_slice", || self.destination()?.view.host_slice::<T>())?;
            // SAFETY: these are its own elements, initialised, and nothing else reaches them.
            Ok(unsafe { data.as_mut() })
        }
    }
);

impl WriteOnly<'_> {
    #[inline]
    pub(super) fn destination(&mut self) -> Result<WriteOnly<'_>> {
        Ok(self.reborrow())
    }

    /// Its elements, which must be contiguous, on the host and of type `T`.
    ///
    /// # Safety
    ///
    /// No element that was initialised is left uninitialised.
    pub unsafe fn as_uninit_slice<T: Element>(&mut self) -> Result<&mut [MaybeUninit<T>]> {
        let data = self.view.host_slice::<T>()?;
        // SAFETY: these are its own elements, and nothing else reaches them.
        Ok(unsafe { std::slice::from_raw_parts_mut(data.as_ptr().cast(), data.len()) })
    }
}

impl_for!(
    [Tensor, TensorMut<'_>, WriteOnly<'_>],
    impl Each {
        /// Sets every element to `value`. An integer that the dtype cannot hold is an error.
        pub fn fill(&mut self, value: impl Into<Scalar>) -> Result<()> {
            in_op("fill", || self.destination()?.set_all(value.into()))
        }

        /// Copies from `src`, which is broadcast to this shape, has this dtype and may be on any device.
        pub fn copy_from(&mut self, src: impl AsTensor) -> Result<()> {
            in_op("copy_from", || {
                let (src, dtype) = (src.as_tensor(), self.dtype());
                ensure!(src.dtype == dtype, DType, "the source is {} and the destination {dtype}; use `cast_from`", src.dtype);
                self.destination()?.assign(src)
            })
        }

        /// As [`copy_from`](Self::copy_from), and [casts](crate::Cast) from any dtype in the same pass.
        pub fn cast_from(&mut self, src: impl AsTensor) -> Result<()> {
            in_op("cast_from", || self.destination()?.assign(src.as_tensor()))
        }
    }
);
