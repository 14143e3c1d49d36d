//! Accessors of host memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use axten_tensor_core::{Element, Int, Result, ensure, shape};

use crate::raw::{self, Above, Rank, RawAccessor};
use crate::{Mode, Read, ReadWrite, Readable, Writable, Write};

/// A borrowed host tensor whose element type `T` and rank `N` the compiler knows. It has any strides.
///
/// As written, `Accessor<T, N>`, it reads and is `Copy`. With another [`Mode`] it is an
/// [`AccessorMut`] or a [`WriteOnlyAccessor`]. Views and iterators use those up, as they do a
/// `TensorMut`: call [`reborrow`](Self::reborrow) first to keep one.
///
/// | to reach | use |
/// | --- | --- |
/// | one element | `a[[i, j]]`, [`get`](Self::get), [`get_unchecked`](Self::get_unchecked) |
/// | the rank below | [`at`](Self::at), [`axis_iter`](Self::axis_iter) |
/// | every element | [`rows`](Self::rows), then [`iter`](Self::iter) or [`lockstep`](crate::lockstep) |
/// | slices | [`as_slice`](Self::as_slice), [`row_slices`](Self::row_slices) |
/// | parts for threads | [`split_at`](Self::split_at), [`chunks`](Self::chunks) |
#[derive(Clone, Copy)]
pub struct Accessor<'a, T, const N: usize, M = Read> {
    /// For `'a` its elements are aligned host memory. If `M` reads, they are initialised. If `M`
    /// writes, they are distinct and nothing else reaches them; otherwise nothing writes them.
    pub(crate) raw: RawAccessor<T, N, isize>,
    borrow: PhantomData<(&'a (), M)>,
}

/// An [`Accessor`] that reads and writes. Its parts can go to other threads.
///
/// ```
/// # use axten_backend_cpu as _;
/// # use {axten_accessor::AccessorMutExt, axten_tensor_core::{DType, Tensor}};
/// let mut x = Tensor::zeros([2, 3], DType::U8)?;
/// let (mut left, mut right) = x.accessor_mut::<u8, 2>()?.split_at(1, 1)?;
/// rayon::join(|| left.fill(1), || right[[1, 0]] = 2);
/// assert_eq!(x.to_vec::<u8>()?, [1, 0, 0, 1, 2, 0]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub type AccessorMut<'a, T, const N: usize> = Accessor<'a, T, N, ReadWrite>;

/// An [`Accessor`] that only writes, for a kernel that overwrites its whole output and so needs no zeros.
///
/// ```
/// # use {axten_backend_cpu as _, axten_infershape_macros::{kernel, op}};
/// # use axten_accessor::{Accessor, IntoAccessor, lockstep};
/// # use axten_tensor_core::{Meta, Output, Result, Tensor};
/// #[op]
/// fn negate(x: &Meta) -> Result<Meta> {
///     Ok(x.clone())
/// }
///
/// #[kernel(op = negate, backend = "cpu", dtypes = [f32])]
/// fn on_cpu(x: Accessor<f32, 1>, out: Output) -> Result<()> {
///     // SAFETY: the loop writes every element.
///     let out = unsafe { out.uninit()? }.into_accessor::<f32, 1>()?;
///     lockstep((x, out))?.for_each(|(x, out)| out.write(-x));
///     Ok(())
/// }
///
/// assert_eq!(negate(&Tensor::from_vec(vec![1f32, 2.0], [2])?)?.to_vec::<f32>()?, [-1.0, -2.0]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub type WriteOnlyAccessor<'a, T, const N: usize> = Accessor<'a, T, N, Write>;

// SAFETY: it acts as a `&[T]` or a `&mut [T]`, and only a `&mut` of it writes.
unsafe impl<T: Element, const N: usize, M: Mode> Send for Accessor<'_, T, N, M> {}
// SAFETY: as above.
unsafe impl<T: Element, const N: usize, M: Mode> Sync for Accessor<'_, T, N, M> {}

impl<'a, T: Element, const N: usize, M: Mode> Accessor<'a, T, N, M> {
    /// # Safety
    ///
    /// `raw` keeps the promise of the field.
    #[inline(always)]
    pub(crate) unsafe fn new(raw: RawAccessor<T, N, isize>) -> Self {
        Self { raw, borrow: PhantomData }
    }

    /// The extent of each axis: `let [rows, columns] = a.shape();`.
    #[inline]
    pub fn shape(&self) -> [usize; N] {
        self.raw.shape()
    }

    /// The distance between neighbours along each axis, in elements.
    #[inline]
    pub fn strides(&self) -> [isize; N] {
        self.raw.strides
    }

    /// The extent of one axis, which may be negative. It panics if there is no such axis.
    #[inline]
    #[track_caller]
    pub fn size(&self, axis: impl Int) -> usize {
        self.raw.size(raw::expect_axis::<N>(axis))
    }

    /// The stride of one axis, which may be negative. It panics if there is no such axis.
    #[inline]
    #[track_caller]
    pub fn stride(&self, axis: impl Int) -> isize {
        self.raw.strides[raw::expect_axis::<N>(axis)]
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// The address of the element whose indices are all 0. Write through it only if the accessor may.
    #[inline]
    pub fn data_ptr(&self) -> *mut T {
        self.raw.data
    }

    /// Borrows it again for a shorter time, so that a view or an iterator does not use it up.
    #[inline]
    pub fn reborrow(&mut self) -> Accessor<'_, T, N, M> {
        Accessor { raw: self.raw, borrow: PhantomData }
    }

    /// Steps down one rank, to `index` of the first axis: C++'s `a[i][j]` is `a.at(i)[j]`. As an
    /// index does, it panics out of bounds.
    #[inline]
    #[track_caller]
    pub fn at<const L: usize>(self, index: usize) -> Accessor<'a, T, L, M>
    where
        Rank<N>: Above<L>,
    {
        self.raw.assert_within(0, index);
        // SAFETY: these are some of its own elements, and it is used up.
        unsafe { Accessor::new(self.raw.select(0, index)) }
    }

    /// Swaps two axes.
    #[inline]
    pub fn transpose(mut self, a: impl Int, b: impl Int) -> Result<Self> {
        self.raw.transpose(a, b)?;
        Ok(self)
    }

    /// Keeps `len` indices of `axis`, from `start`. They must all exist.
    #[inline]
    pub fn narrow(self, axis: impl Int, start: impl Int, len: usize) -> Result<Self> {
        let axis = raw::axis::<N>(axis)?;
        let start = shape::start(start.to_i64()?, len, self.raw.size(axis))?;
        // SAFETY: these are some of its own elements, and it is used up.
        Ok(unsafe { Self::new(self.raw.narrow(axis, start, len)) })
    }

    /// The parts of `axis` before and from `index`.
    #[inline]
    pub fn split_at(self, axis: impl Int, index: impl Int) -> Result<(Self, Self)> {
        let axis = raw::axis::<N>(axis)?;
        let size = self.raw.size(axis);
        let index = shape::start(index.to_i64()?, 0, size)?;
        let (before, after) = (self.raw.narrow(axis, 0, index), self.raw.narrow(axis, index, size - index));
        // SAFETY: each of its indices goes to one part, and it is used up.
        Ok(unsafe { (Self::new(before), Self::new(after)) })
    }

    /// # Safety
    ///
    /// `index` is in bounds.
    #[inline(always)]
    unsafe fn element(&self, index: [usize; N]) -> *mut T {
        debug_assert!(self.raw.contains(index), "index {index:?} is out of bounds for shape {:?}", self.shape());
        // SAFETY: all its elements lie in one allocation.
        unsafe { self.raw.data.offset(self.raw.offset(index)) }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn checked_element(&self, index: [usize; N]) -> *mut T {
        for (axis, &index) in index.iter().enumerate() {
            self.raw.assert_within(axis, index);
        }
        // SAFETY: the index has just been checked.
        unsafe { self.element(index) }
    }
}

impl<'a, T: Element, const N: usize, M: Readable> Accessor<'a, T, N, M> {
    /// Borrows it to read.
    #[inline]
    pub fn view(&self) -> Accessor<'_, T, N> {
        Accessor { raw: self.raw, borrow: PhantomData }
    }

    /// The element at `index`, or `None` out of bounds.
    #[inline]
    pub fn get(&self, index: [usize; N]) -> Option<&T> {
        // SAFETY: the index is checked first.
        self.raw.contains(index).then(|| unsafe { self.get_unchecked(index) })
    }

    /// The element at `index`, with no check.
    ///
    /// # Safety
    ///
    /// `index` is in bounds.
    #[inline]
    pub unsafe fn get_unchecked(&self, index: [usize; N]) -> &T {
        // SAFETY: the element is its own, and nothing writes it while this is borrowed.
        unsafe { &*self.element(index) }
    }

    /// Its elements, if they lie in row-major order with no gaps.
    #[inline]
    pub fn as_slice(&self) -> Option<&[T]> {
        self.view().into_slice()
    }

    /// As [`as_slice`](Self::as_slice), for as long as the tensor is borrowed, and mutable if this is.
    #[inline]
    pub fn into_slice(self) -> Option<M::Slice<'a, T>> {
        // SAFETY: these are its own elements, and it is used up.
        self.raw.slice().map(|all| unsafe { M::slice(all) })
    }
}

impl<T: Element, const N: usize, M: Writable> Accessor<'_, T, N, M> {
    /// As [`at`](Self::at), without using it up: `a.at_mut(i)[j] = 1.0`.
    #[inline]
    #[track_caller]
    pub fn at_mut<const L: usize>(&mut self, index: usize) -> Accessor<'_, T, L, M>
    where
        Rank<N>: Above<L>,
    {
        self.reborrow().at(index)
    }

    /// Sets the element at `index`. As an index does, it panics out of bounds.
    #[inline]
    #[track_caller]
    pub fn set(&mut self, index: [usize; N], value: T) {
        // SAFETY: the element is its own, and nothing else reaches it.
        unsafe { self.checked_element(index).write(value) }
    }

    /// Sets the element at `index`, with no check.
    ///
    /// # Safety
    ///
    /// `index` is in bounds.
    #[inline]
    pub unsafe fn set_unchecked(&mut self, index: [usize; N], value: T) {
        // SAFETY: the element is its own, and nothing else reaches it.
        unsafe { self.element(index).write(value) }
    }

    /// Sets every element.
    pub fn fill(&mut self, value: T) {
        if !self.is_empty() {
            self.write_only().rows().for_each(|row| row.iter().for_each(|element| element.write(value)));
        }
    }

    /// Copies from an accessor of the same shape.
    pub fn copy_from(&mut self, src: Accessor<'_, T, N>) -> Result<()> {
        let (from, to) = (src.shape(), self.shape());
        ensure!(from == to, Shape, "the source has shape {from:?}, but the destination {to:?}");
        if self.is_empty() {
            return Ok(());
        }
        src.rows().zip(self.write_only().rows()).try_for_each(|rows| {
            crate::lockstep(rows)?.for_each(|(&value, element)| element.write(value));
            Ok(())
        })
    }

    #[inline]
    fn write_only(&mut self) -> WriteOnlyAccessor<'_, T, N> {
        Accessor { raw: self.raw, borrow: PhantomData }
    }
}

impl<T: Element, const N: usize> AccessorMut<'_, T, N> {
    /// The element at `index`, or `None` out of bounds.
    #[inline]
    pub fn get_mut(&mut self, index: [usize; N]) -> Option<&mut T> {
        // SAFETY: the index is checked first.
        self.raw.contains(index).then(|| unsafe { self.get_unchecked_mut(index) })
    }

    /// The element at `index`, with no check.
    ///
    /// # Safety
    ///
    /// `index` is in bounds.
    #[inline]
    pub unsafe fn get_unchecked_mut(&mut self, index: [usize; N]) -> &mut T {
        // SAFETY: the element is its own, and nothing else reaches it.
        unsafe { &mut *self.element(index) }
    }

    /// Its elements, if they lie in row-major order with no gaps.
    #[inline]
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        self.reborrow().into_slice()
    }
}

/// Panics out of bounds.
impl<T: Element, const N: usize, M: Readable> Index<[usize; N]> for Accessor<'_, T, N, M> {
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        // SAFETY: the element is its own, and nothing writes it while this is borrowed.
        unsafe { &*self.checked_element(index) }
    }
}

impl<T: Element, const N: usize> IndexMut<[usize; N]> for AccessorMut<'_, T, N> {
    #[inline(always)]
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        // SAFETY: the element is its own, and nothing else reaches it.
        unsafe { &mut *self.checked_element(index) }
    }
}

/// Panics out of bounds.
impl<T: Element, M: Readable> Index<usize> for Accessor<'_, T, 1, M> {
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn index(&self, index: usize) -> &T {
        &self[[index]]
    }
}

impl<T: Element> IndexMut<usize> for AccessorMut<'_, T, 1> {
    #[inline(always)]
    #[track_caller]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self[[index]]
    }
}

/// Shows the dtype, sizes and strides, and touches no data.
impl<T: Element, const N: usize, M: Mode> fmt::Debug for Accessor<'_, T, N, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Accessor({}, shape {:?} with strides {:?})", T::DTYPE, self.shape(), self.strides())
    }
}
