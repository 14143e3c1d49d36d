//! Every movement of data, in terms of a backend's methods.

use std::mem::MaybeUninit;

use super::{Tensor, TensorRef, WriteOnly};
use crate::{CopyAxis, CopyPlan, DType, Device, Layout, Loops, Result, Scalar, ensure};

impl WriteOnly<'_> {
    /// Copies from `src` by the loops that `add` gives, casting if the dtypes differ. Both are on one device, and
    /// the loops start at each side's first element.
    ///
    /// This is the copy engine itself, for an op whose loops are not the axes of one view. Tile, for
    /// one, runs each axis of its output as two loops, and the outer does not move in the source.
    ///
    /// # Safety
    ///
    /// The loops reach only elements of `src` and of `self`, and none of `self` twice. No other thread
    /// writes those elements of `self` meanwhile.
    #[inline(always)]
    pub unsafe fn copy_loops(&self, src: &TensorRef<'_>, add: impl FnOnce(&mut Loops<'_>)) -> Result<()> {
        let mut plan = CopyPlan::default();
        if !plan.set_with(src.offset(), self.offset(), add) {
            return Ok(());
        }
        let (from, to) = (src.resolve()?, self.view.resolve()?);
        let device = to.device();
        ensure!(from.device() == device, Device, "cannot copy by loops from {} to {device}", from.device());
        // SAFETY: both are on this device, and the caller keeps the plan within them. Nothing else
        // reaches the elements of `self`, so they are not among those of `src`.
        unsafe {
            if src.dtype == self.view.dtype {
                device.backend().copy(&plan, src.dtype.size(), from, to)
            } else {
                device.backend().convert(&plan, (from, src.dtype), (to, self.view.dtype))
            }
        }
    }

    /// Writes every element from `src`, which is broadcast, cast and brought from any device.
    pub(super) fn assign(self, src: &TensorRef<'_>) -> Result<()> {
        let stretched = src.layout.broadcast_to(self.shape())?;
        if src.device() != self.device() {
            return self.transfer(src);
        }
        let axes = self.layout().axes().zip(stretched.strides()).map(|((len, dst), &src)| CopyAxis { len, src, dst });
        // SAFETY: the loops are the axes of `self` and of a broadcast of `src`.
        unsafe { self.copy_loops(src, |loops| axes.for_each(|axis| loops.push(axis))) }
    }

    /// Only contiguous bytes cross between the CPU and a device. The source's side gathers them,
    /// and the destination's side broadcasts and scatters them. Casts happen on the CPU.
    fn transfer(self, src: &TensorRef<'_>) -> Result<()> {
        let cpu = Device::cpu_ref()?;
        let upward = src.device() == cpu;
        let dtype = if upward { self.dtype() } else { src.dtype };
        if self.is_empty() {
            Ok(())
        } else if !src.is_contiguous() || src.dtype != dtype {
            self.transfer(&src.copy_as(dtype, src.device())?.view)
        } else if !upward && self.device() != cpu {
            self.transfer(&src.copy_as(dtype, cpu)?.view)
        } else if !self.is_contiguous() || self.numel() != src.numel() || self.dtype() != dtype {
            let arrived = src.copy_as(dtype, self.device())?;
            self.assign(&arrived.view)
        } else if upward {
            // SAFETY: `self` is contiguous, and these are as many elements of its dtype.
            unsafe { self.upload(src.as_bytes()?) }
        } else {
            self.download(src)
        }
    }

    /// # Safety
    ///
    /// `self` is contiguous, and `bytes` are a valid value for each of its elements.
    pub(super) unsafe fn upload(self, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the bytes land on exactly the elements of `self`.
        unsafe { self.device().backend().upload(bytes, self.memory()?, self.offset() * self.element_size()) }
    }

    /// Both are contiguous and not empty, with the same dtype and number of elements.
    fn download(self, src: &TensorRef<'_>) -> Result<()> {
        let (backend, offset) = (src.device().backend(), src.offset() * src.element_size());
        let read = |into: &WriteOnly<'_>| {
            let bytes = into.view.host_bytes()?;
            // SAFETY: nothing else reaches the elements of `into`, which are as many bytes as `src`.
            unsafe {
                let bytes = std::slice::from_raw_parts_mut(bytes.as_ptr().cast::<MaybeUninit<u8>>(), bytes.len());
                backend.download(src.memory()?, offset, bytes)
            }
        };
        if src.dtype != DType::Bool {
            return read(&self);
        }
        // A device's kernels may have stored any byte, and only 0 and 1 may become a Rust `bool`.
        // SAFETY: the download writes every byte.
        let bytes = unsafe { Tensor::build(self.shape(), DType::U8, self.device(), |all| read(&all))? };
        self.assign(&bytes.view)
    }

    pub(super) fn set_all(self, value: Scalar) -> Result<()> {
        let element = value.to_bytes(self.dtype())?;
        let layout: &Layout = self.layout();
        let mut plan = CopyPlan::default();
        if !plan.set(0, layout.offset(), layout.axes().map(|(len, dst)| CopyAxis { len, src: 0, dst })) {
            return Ok(());
        }
        // SAFETY: the plan is the layout of `self`, whose elements nothing else reaches.
        unsafe { self.device().backend().fill(&plan, &element[..self.element_size()], self.memory()?) }
    }
}
