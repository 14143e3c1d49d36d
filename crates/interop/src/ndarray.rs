//! Views and arrays of the [`ndarray`] crate, with any strides and no copy.
//!
//! ```
//! # use {axten_backend_cpu as _, axten_interop::ndarray::{from_array, from_view, view}};
//! use ndarray::{ArrayView2, array, s};
//!
//! let array = array![[1, 2, 3], [4, 5, 6]];
//! assert_eq!(from_view(array.slice(s![.., ..;-2]))?.to_vec::<i32>()?, [3, 1, 6, 4]);
//!
//! let tensor = from_array(array)?.transpose(0, 1)?;
//! let columns: ArrayView2<i32> = view(&tensor)?;
//! assert_eq!(columns.row(2), array![3, 6]);
//! # Ok::<(), axten_tensor_core::Error>(())
//! ```

use std::ptr::NonNull;

use axten_tensor_core::{AsTensor, Element, Layout, Result, Tensor, TensorMut, TensorRef, ensure, error};
use ndarray::{Array, ArrayBase, ArrayView, ArrayViewMut, Axis, Dimension, RawData, ShapeBuilder, StrideShape};

/// Borrows a tensor in host memory. `T` must be its dtype, and `D` its rank or `IxDyn`.
pub fn view<T: Element, D: Dimension>(tensor: &impl AsTensor) -> Result<ArrayView<'_, T, D>> {
    let (shape, lowest) = unflipped(tensor.as_tensor())?;
    // SAFETY: it reaches just the tensor's elements, which nothing writes while that is borrowed.
    Ok(flipped(unsafe { ArrayView::from_shape_ptr(shape, lowest) }, tensor.as_tensor().strides()))
}

/// As [`view`], to write.
pub fn view_mut<T: Element, D: Dimension>(tensor: TensorMut<'_>) -> Result<ArrayViewMut<'_, T, D>> {
    let (shape, lowest) = unflipped(tensor.as_tensor())?;
    // SAFETY: it reaches just the tensor's elements, which are distinct, and the tensor is given up.
    Ok(flipped(unsafe { ArrayViewMut::from_shape_ptr(shape, lowest) }, tensor.strides()))
}

/// Borrows a view as any op's input.
pub fn from_view<T: Element, D: Dimension>(view: ArrayView<'_, T, D>) -> Result<TensorRef<'_>> {
    let layout = Layout::strided(view.shape(), view.strides())?;
    // SAFETY: it reaches exactly the view's elements, for the view's lifetime.
    unsafe { TensorRef::from_raw_parts(lowest(view.as_ptr().cast_mut(), &layout), T::DTYPE, layout) }
}

/// Borrows a mutable view as any op's destination.
pub fn from_view_mut<T: Element, D: Dimension>(mut view: ArrayViewMut<'_, T, D>) -> Result<TensorMut<'_>> {
    let layout = Layout::strided(view.shape(), view.strides())?;
    // SAFETY: it reaches exactly the elements of the view, which is given up.
    unsafe { TensorMut::from_raw_parts(lowest(view.as_mut_ptr(), &layout), T::DTYPE, layout) }
}

/// Adopts an array's memory, and keeps its strides.
pub fn from_array<T: Element, D: Dimension>(array: Array<T, D>) -> Result<Tensor> {
    let (shape, strides) = (array.raw_dim(), array.strides().to_vec());
    let (data, offset) = array.into_raw_vec_and_offset();
    let len = data.len();
    Tensor::from_vec(data, [len])?.as_strided(shape.slice(), strides, offset.unwrap_or(0))
}

/// A tensor on any device as an array.
///
/// An array can only own a `Vec`. So this costs no copy if the tensor is the only owner of one that it
/// adopted, and shows all of it, in any order. For any other tensor, [`view`] is the way without a copy.
pub fn into_array<T: Element, D: Dimension>(tensor: Tensor) -> Result<Array<T, D>> {
    let shape = shape_of::<T, D>(tensor.as_tensor())?;
    let array = if tensor.is_contiguous() || !tensor.layout().is_dense() {
        Array::from_shape_vec(shape, tensor.into_vec()?)
    } else {
        // ndarray takes a negative stride as its two's complement.
        let strides = strides_of(&shape, tensor.layout(), isize::cast_unsigned);
        let in_memory_order = tensor.as_strided([tensor.numel()], [1], tensor.layout().span().start)?;
        drop(tensor);
        Array::from_shape_vec(shape.strides(strides), in_memory_order.into_vec()?)
    };
    array.map_err(|cause| error!(Shape, "ndarray refuses the layout: {cause}"))
}

/// The tensor's elements from the lowest on, since ndarray makes views from pointers only with no negative stride.
fn unflipped<T: Element, D: Dimension>(tensor: &TensorRef<'_>) -> Result<(StrideShape<D>, *mut T)> {
    tensor.check_host()?;
    let (shape, layout) = (shape_of::<T, D>(tensor)?, tensor.layout());
    if layout.is_empty() {
        return Ok((shape.into(), std::ptr::dangling_mut()));
    }
    let strides = strides_of(&shape, layout, isize::unsigned_abs);
    let first = tensor.data_ptr()?.cast::<T>().as_ptr();
    Ok((shape.strides(strides), first.wrapping_sub(layout.offset() - layout.span().start)))
}

fn flipped<S: RawData, D: Dimension>(mut view: ArrayBase<S, D>, strides: &[isize]) -> ArrayBase<S, D> {
    (0..strides.len()).filter(|&axis| strides[axis] < 0).for_each(|axis| view.invert_axis(Axis(axis)));
    view
}

fn shape_of<T: Element, D: Dimension>(tensor: &TensorRef<'_>) -> Result<D> {
    tensor.dtype().check(T::DTYPE)?;
    let rank = D::NDIM.unwrap_or(tensor.rank());
    ensure!(rank == tensor.rank(), Shape, "expected rank {rank}, but the shape is {:?}", tensor.shape());
    let mut shape = D::zeros(rank);
    shape.slice_mut().copy_from_slice(tensor.shape());
    Ok(shape)
}

/// A stride that reaches nothing may be any number in axten, but ndarray offsets pointers by it, so it becomes 0.
fn strides_of<D: Dimension>(shape: &D, layout: &Layout, convert: fn(isize) -> usize) -> D {
    let mut strides = shape.clone();
    for (slot, (extent, stride)) in strides.slice_mut().iter_mut().zip(layout.axes()) {
        *slot = if extent == 1 { 0 } else { convert(stride) };
    }
    strides
}

/// The address that `layout` counts from, given that of its first element.
fn lowest<T>(first: *mut T, layout: &Layout) -> NonNull<u8> {
    NonNull::new(first.wrapping_sub(layout.offset())).expect("no element of a view is at address 0").cast()
}
