//! Checking indices.

use std::cell::Cell;

use axten_tensor_core::{DType, Device, Dims, Element, Result, Tensor, TensorRef, error};

thread_local! {
    static DEFERRED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body`, in which this thread's index ops on CUDA do not wait for the device, as a graph requires.
///
/// They still stay in bounds: for an index out of range a read gives zeros, and a write does nothing.
/// The next `synchronize` of the device is then an error that gives such an index and its row-major
/// position. Other backends check at once, as always.
///
/// ```no_run
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::{IndexSelectExt, defer_index_checks};
/// use axten_tensor_core::{DType, Device, Tensor};
///
/// let gpu: Device = "cuda:0".parse()?;
/// let table = Tensor::ones_on([100, 8], DType::F32, &gpu)?;
/// let ids = Tensor::from_vec(vec![3, 100], [2])?.to_device(&gpu)?;
/// let rows = defer_index_checks(|| table.index_select(&ids, 0))?;
/// assert!(gpu.synchronize().is_err());
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub fn defer_index_checks<R>(body: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            DEFERRED.set(self.0);
        }
    }

    let _restore = Restore(DEFERRED.replace(true));
    body()
}

/// Negative if `index` is outside `-extent..extent`. It has no branch, so a loop over it is vectorised.
#[inline(always)]
pub(super) fn margin(index: i64, extent: usize) -> i64 {
    extent as i64 - 1 - (index ^ (index >> 63))
}

/// The position that an index in range names.
#[inline(always)]
pub(super) fn position(index: i64, extent: usize) -> usize {
    (index as usize).wrapping_add(extent & (index >> 63) as usize)
}

/// An error that gives the first of `indices` that is out of range, if one is. They may be on any device.
pub(crate) fn check(indices: &TensorRef<'_>, extent: usize) -> Result<()> {
    #[cfg(feature = "cuda")]
    if indices.device().name() == "cuda" && super::cuda::all_in_range(indices, extent, !DEFERRED.get())? {
        return Ok(());
    }
    // Along a broadcast axis all are alike, and there may be any number of them.
    let mut distinct = indices.clone();
    for (axis, (len, stride)) in indices.layout().axes().enumerate() {
        if stride == 0 && len > 1 {
            distinct = distinct.narrow(axis, 0, 1)?;
        }
    }
    let copy;
    if !distinct.device().is_host() || !distinct.is_contiguous() {
        copy = on_host(&distinct)?;
        distinct = copy.view();
    }
    match distinct.dtype() {
        DType::I32 => check_all::<i32>(&distinct, extent),
        _ => check_all::<i64>(&distinct, extent),
    }
}

/// The positions that `indices` name, in row-major order, or the error of [`check`].
pub(crate) fn positions(indices: &TensorRef<'_>, extent: usize) -> Result<impl Iterator<Item = usize> + use<>> {
    let indices = on_host(indices)?.to_dtype(DType::I64)?;
    check(&indices.view(), extent)?;
    Ok(indices.into_vec()?.into_iter().map(move |index| position(index, extent)))
}

fn on_host(indices: &TensorRef<'_>) -> Result<Tensor> {
    indices.to_device(&Device::cpu()?)?.contiguous()
}

fn check_all<I: Element + Into<i64>>(indices: &TensorRef<'_>, extent: usize) -> Result<()> {
    let values = indices.as_slice::<I>()?;
    #[cfg(feature = "cpu")]
    if super::cpu::all_in_range(values, extent) {
        return Ok(());
    }
    let Some(flat) = values.iter().position(|&index| margin(index.into(), extent) < 0) else { return Ok(()) };
    let (index, mut rest) = (values[flat].into(), flat);
    let mut at: Dims<_> = indices.shape().iter().copied().collect();
    at.iter_mut().rev().for_each(|at| (*at, rest) = (rest % *at, rest / *at));
    Err(error!(Index, "index {index} at position {at:?} is out of range for extent {extent}").for_argument("indices"))
}
