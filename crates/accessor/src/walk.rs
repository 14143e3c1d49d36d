//! Iterators. There is one, [`Walk`], which counts; a [`Steps`] turns each count into an item.

use std::iter::FusedIterator;
use std::ops::Range;
use std::ptr;

use axten_tensor_core::{Element, Int, Result, ensure, error};

use crate::raw::{self, Above, Rank, RawAccessor};
use crate::sealed::Sealed;
use crate::{Accessor, Mode, Readable};

/// What a [`Walk`] goes over. Different steps stand for different indices of an accessor.
pub trait Steps: Sealed + Send + Sync {
    /// What each step gives.
    type Item: Send;

    #[doc(hidden)]
    #[inline(always)]
    fn adjacent(&self) -> Adjacent {
        Adjacent::None
    }

    /// # Safety
    ///
    /// `index` is in range, and is asked for once. `adjacent` claims no more than the method does.
    #[doc(hidden)]
    unsafe fn step(&self, index: usize, adjacent: Adjacent) -> Self::Item;
}

/// Which of the lines being walked are known to have stride 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adjacent {
    None,
    /// The last of several, which is usually a kernel's output.
    Last,
    All,
}

/// An iterator over an accessor's elements, rows or parts. It knows its length, and runs from both ends.
///
/// `for_each`, `sum` and the other methods that stand on `fold` choose once between a loop for
/// adjacent elements, which compiles as one over a slice does, and a loop for any stride.
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is used"]
pub struct Walk<S> {
    steps: S,
    /// The steps not yet given out.
    left: Range<usize>,
}

impl<S: Steps> Iterator for Walk<S> {
    type Item = S::Item;

    #[inline(always)]
    fn next(&mut self) -> Option<S::Item> {
        // SAFETY: the range gives each index once.
        self.left.next().map(|index| unsafe { self.steps.step(index, Adjacent::None) })
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<S::Item> {
        // SAFETY: the range gives each index once.
        self.left.nth(skipped).map(|index| unsafe { self.steps.step(index, Adjacent::None) })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }

    #[inline(always)]
    fn fold<B, F: FnMut(B, S::Item) -> B>(self, start: B, combine: F) -> B {
        // SAFETY: each arm claims what the steps said. As a constant, it gives each its own loop.
        unsafe {
            match self.steps.adjacent() {
                Adjacent::All => self.fold_as(Adjacent::All, start, combine),
                Adjacent::Last => self.fold_as(Adjacent::Last, start, combine),
                Adjacent::None => self.fold_as(Adjacent::None, start, combine),
            }
        }
    }
}

impl<S: Steps> Walk<S> {
    /// # Safety
    ///
    /// `adjacent` is what the steps say.
    #[inline(always)]
    unsafe fn fold_as<B>(self, adjacent: Adjacent, mut total: B, mut combine: impl FnMut(B, S::Item) -> B) -> B {
        for index in self.left {
            // SAFETY: the range gives each index once.
            total = combine(total, unsafe { self.steps.step(index, adjacent) });
        }
        total
    }
}

impl<S: Steps> DoubleEndedIterator for Walk<S> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<S::Item> {
        // SAFETY: the range gives each index once.
        self.left.next_back().map(|index| unsafe { self.steps.step(index, Adjacent::None) })
    }
}

impl<S: Steps> ExactSizeIterator for Walk<S> {}
impl<S: Steps> FusedIterator for Walk<S> {}

#[cfg(feature = "rayon")]
impl<S: Steps> Walk<S> {
    /// The same items on rayon's threads. It needs the feature `rayon`.
    ///
    /// ```
    /// # use axten_backend_cpu as _;
    /// # use {axten_accessor::AccessorMutExt, axten_tensor_core::{DType, Tensor}};
    /// use rayon::prelude::*;
    ///
    /// let mut x = Tensor::zeros([3, 2], DType::U64)?;
    /// x.accessor_mut::<u64, 2>()?.rows().into_par_iter().enumerate().for_each(|(i, mut row)| row.fill(i as u64));
    /// assert_eq!(x.to_vec::<u64>()?, [0, 0, 1, 1, 2, 2]);
    /// # Ok::<(), axten_tensor_core::Error>(())
    /// ```
    pub fn into_par_iter(self) -> impl rayon::iter::IndexedParallelIterator<Item = S::Item> {
        use rayon::prelude::*;

        let Self { steps, left } = self;
        // SAFETY: the range gives each index once, and the result cannot be cloned.
        left.into_par_iter().map(move |index| unsafe { steps.step(index, Adjacent::None) })
    }
}

impl<'a, T: Element, const N: usize, M: Mode> Accessor<'a, T, N, M> {
    /// Every line along the last axis, in row-major order, whatever the strides. Rank 0 has one, of
    /// one element.
    #[inline]
    pub fn rows(self) -> Walk<Rows<'a, T, N, M>> {
        let outer = N.saturating_sub(1);
        let count = self.shape()[..outer].iter().product();
        let stride = if outer == 1 { Some(self.raw.strides[0]) } else { self.raw.merged_stride(outer) };
        Walk { steps: Rows { all: self, stride }, left: 0..count }
    }

    /// The [`rows`](Self::rows) as slices, or `None` if the elements of a row are not adjacent. There
    /// may be any gap between rows.
    #[inline]
    pub fn row_slices(self) -> Option<Walk<RowSlices<'a, T, N, M>>>
    where
        M: Readable,
    {
        let Walk { mut steps, left } = self.rows();
        if steps.all.is_empty() {
            // Its strides may lead anywhere, and even an empty slice must not be null.
            (steps.all.raw.data, steps.stride) = (ptr::dangling_mut(), Some(0));
        }
        (left.is_empty() || steps.row(0).slice().is_some()).then_some(Walk { steps: RowSlices(steps), left })
    }

    /// What lies at each index of `axis`, one rank down.
    #[inline]
    pub fn axis_iter<const L: usize>(self, axis: impl Int) -> Result<Walk<AxisIter<'a, T, N, L, M>>>
    where
        Rank<N>: Above<L>,
    {
        let axis = raw::axis::<N>(axis)?;
        Ok(Walk { left: 0..self.raw.size(axis), steps: AxisIter { all: self, axis } })
    }

    /// Consecutive parts of `axis`, each `len` long but for the last, which may be shorter.
    #[inline]
    pub fn chunks(self, axis: impl Int, len: usize) -> Result<Walk<Chunks<'a, T, N, M>>> {
        let axis = raw::axis::<N>(axis)?;
        ensure!(len > 0, Argument, "the length of a chunk is 1 or more, got 0");
        Ok(Walk { left: 0..self.raw.size(axis).div_ceil(len), steps: Chunks { all: self, axis, len } })
    }
}

impl<T: Element, M: Mode> Accessor<'_, T, 1, M> {
    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.raw.size(0)
    }

    /// Its elements: each a `&T`, a `&mut T` or a [`Writer`](crate::Writer), as its mode says.
    #[inline]
    pub fn iter(self) -> Walk<Self> {
        Walk { left: 0..self.len(), steps: self }
    }
}

impl<'a, T: Element, M: Mode> IntoIterator for Accessor<'a, T, 1, M> {
    type Item = M::Item<'a, T>;
    type IntoIter = Walk<Self>;

    #[inline]
    fn into_iter(self) -> Walk<Self> {
        self.iter()
    }
}

impl<T, M> Sealed for Accessor<'_, T, 1, M> {}

impl<'a, T: Element, M: Mode> Steps for Accessor<'a, T, 1, M> {
    type Item = M::Item<'a, T>;

    #[inline(always)]
    fn adjacent(&self) -> Adjacent {
        if self.raw.strides[0] == 1 { Adjacent::All } else { Adjacent::None }
    }

    #[inline(always)]
    unsafe fn step(&self, index: usize, adjacent: Adjacent) -> Self::Item {
        let offset = if adjacent == Adjacent::All { index as isize } else { self.raw.offset([index]) };
        // SAFETY: the element is the accessor's own, and is given out once.
        unsafe { M::item(self.raw.data.offset(offset)) }
    }
}

/// The steps of [`Accessor::rows`].
#[derive(Clone, Debug)]
pub struct Rows<'a, T: Element, const N: usize, M: Mode> {
    all: Accessor<'a, T, N, M>,
    /// The distance between rows, if it is always the same. Otherwise finding a row takes divisions.
    stride: Option<isize>,
}

impl<T: Element, const N: usize, M: Mode> Rows<'_, T, N, M> {
    #[inline(always)]
    fn row(&self, mut index: usize) -> RawAccessor<T, 1, isize> {
        let all = &self.all.raw;
        let offset = match self.stride {
            Some(stride) => (index as isize).wrapping_mul(stride),
            None => {
                let mut first = [0; N];
                for axis in (0..N.saturating_sub(1)).rev() {
                    (first[axis], index) = (index % all.size(axis), index / all.size(axis));
                }
                all.offset(first)
            }
        };
        let last = |axes: &[isize; N]| [axes.last().copied().unwrap_or(1)];
        RawAccessor { data: all.data.wrapping_offset(offset), sizes: last(&all.sizes), strides: last(&all.strides) }
    }
}

impl<T: Element, const N: usize, M: Mode> Sealed for Rows<'_, T, N, M> {}

impl<'a, T: Element, const N: usize, M: Mode> Steps for Rows<'a, T, N, M> {
    type Item = Accessor<'a, T, 1, M>;

    #[inline(always)]
    unsafe fn step(&self, index: usize, _: Adjacent) -> Self::Item {
        // SAFETY: the row is the accessor's own, and is given out once.
        unsafe { Accessor::new(self.row(index)) }
    }
}

/// The steps of [`Accessor::row_slices`].
#[derive(Clone, Debug)]
pub struct RowSlices<'a, T: Element, const N: usize, M: Mode>(Rows<'a, T, N, M>);

impl<T: Element, const N: usize, M: Mode> Sealed for RowSlices<'_, T, N, M> {}

impl<'a, T: Element, const N: usize, M: Readable> Steps for RowSlices<'a, T, N, M> {
    type Item = M::Slice<'a, T>;

    #[inline(always)]
    unsafe fn step(&self, index: usize, _: Adjacent) -> Self::Item {
        let row = self.0.row(index);
        // SAFETY: the row is the accessor's own, and is given out once. The first is a slice, and so all are.
        unsafe { M::slice(ptr::slice_from_raw_parts_mut(row.data, row.size(0))) }
    }
}

/// The steps of [`Accessor::axis_iter`].
#[derive(Clone, Debug)]
pub struct AxisIter<'a, T: Element, const N: usize, const L: usize, M: Mode> {
    all: Accessor<'a, T, N, M>,
    axis: usize,
}

impl<T: Element, const N: usize, const L: usize, M: Mode> Sealed for AxisIter<'_, T, N, L, M> {}

impl<'a, T: Element, const N: usize, const L: usize, M: Mode> Steps for AxisIter<'a, T, N, L, M>
where
    Rank<N>: Above<L>,
{
    type Item = Accessor<'a, T, L, M>;

    #[inline(always)]
    unsafe fn step(&self, index: usize, _: Adjacent) -> Self::Item {
        // SAFETY: the part is the accessor's own, and is given out once.
        unsafe { Accessor::new(self.all.raw.select(self.axis, index)) }
    }
}

/// The steps of [`Accessor::chunks`].
#[derive(Clone, Debug)]
pub struct Chunks<'a, T: Element, const N: usize, M: Mode> {
    all: Accessor<'a, T, N, M>,
    axis: usize,
    len: usize,
}

impl<T: Element, const N: usize, M: Mode> Sealed for Chunks<'_, T, N, M> {}

impl<'a, T: Element, const N: usize, M: Mode> Steps for Chunks<'a, T, N, M> {
    type Item = Accessor<'a, T, N, M>;

    #[inline(always)]
    unsafe fn step(&self, index: usize, _: Adjacent) -> Self::Item {
        let start = index * self.len;
        let len = self.len.min(self.all.raw.size(self.axis) - start);
        // SAFETY: the part is the accessor's own, and is given out once.
        unsafe { Accessor::new(self.all.raw.narrow(self.axis, start, len)) }
    }
}

/// The elements of two to six accessors of rank 1, side by side. It is an error if their lengths differ.
///
/// Unlike a chain of `zip`s it keeps one count, and its `for_each` runs as a loop over slices does
/// whenever all of them are contiguous.
///
/// ```
/// # use axten_backend_cpu as _;
/// # use {axten_accessor::{AccessorExt, AccessorMutExt, lockstep}, axten_tensor_core::{DType, Tensor}};
/// let x = Tensor::arange(3, DType::I32)?;
/// let (y, mut sum) = (x.flip([0])?, Tensor::zeros([3], DType::I32)?);
/// let lines = (x.accessor::<i32, 1>()?, y.accessor::<i32, 1>()?, sum.accessor_mut::<i32, 1>()?);
/// lockstep(lines)?.for_each(|(x, y, sum)| *sum = x + y);
/// assert_eq!(sum.to_vec::<i32>()?, [2, 2, 2]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[inline(always)]
pub fn lockstep<L: Lines>(lines: L) -> Result<Walk<Lockstep<L>>>
where
    Lockstep<L>: Steps,
{
    Ok(Walk { left: 0..lines.common_len()?, steps: Lockstep(lines) })
}

/// The steps of [`lockstep`].
#[derive(Clone, Debug)]
pub struct Lockstep<L>(L);

impl<L> Sealed for Lockstep<L> {}

/// A tuple of two to six accessors of rank 1, for [`lockstep`].
#[diagnostic::on_unimplemented(message = "`lockstep` takes a tuple of two to six accessors of rank 1, not `{Self}`")]
pub trait Lines: Sealed {
    #[doc(hidden)]
    fn common_len(&self) -> Result<usize>;
}

macro_rules! lines {
    ($(($($field:tt $life:lifetime $T:ident $M:ident),+))*) => {$(
        impl<$($T, $M),+> Sealed for ($(Accessor<'_, $T, 1, $M>,)+) {}

        impl<$($T: Element, $M: Mode),+> Lines for ($(Accessor<'_, $T, 1, $M>,)+) {
            #[inline(always)]
            fn common_len(&self) -> Result<usize> {
                let len = self.0.len();
                if $(self.$field.len() == len)&&+ { Ok(len) } else { Err(uneven(&[$(self.$field.len()),+])) }
            }
        }

        impl<$($life,)+ $($T: Element, $M: Mode),+> Steps for Lockstep<($(Accessor<$life, $T, 1, $M>,)+)> {
            type Item = ($($M::Item<$life, $T>,)+);

            #[inline(always)]
            fn adjacent(&self) -> Adjacent {
                match [$(self.0.$field.adjacent()),+] {
                    each if each.iter().all(|&line| line == Adjacent::All) => Adjacent::All,
                    [.., Adjacent::All] => Adjacent::Last,
                    _ => Adjacent::None,
                }
            }

            #[inline(always)]
            unsafe fn step(&self, index: usize, adjacent: Adjacent) -> Self::Item {
                let last = [$($field),+].len() - 1;
                let of = |line| if adjacent == Adjacent::Last && line == last { Adjacent::All } else { adjacent };
                // SAFETY: they have one length, so the caller's promise holds for each.
                unsafe { ($(self.0.$field.step(index, of($field)),)+) }
            }
        }
    )*};
}

lines! {
    (0 'a A MA, 1 'b B MB)
    (0 'a A MA, 1 'b B MB, 2 'c C MC)
    (0 'a A MA, 1 'b B MB, 2 'c C MC, 3 'd D MD)
    (0 'a A MA, 1 'b B MB, 2 'c C MC, 3 'd D MD, 4 'e E ME)
    (0 'a A MA, 1 'b B MB, 2 'c C MC, 3 'd D MD, 4 'e E ME, 5 'f F MF)
}

#[cold]
fn uneven(lens: &[usize]) -> axten_tensor_core::Error {
    error!(Shape, "accessors in lockstep need one length, got {lens:?}")
}
