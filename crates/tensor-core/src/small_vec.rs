//! A list that allocates only when it is long.

use std::fmt;
use std::ops::{Deref, DerefMut};

use arrayvec::ArrayVec;

/// A growable list that holds up to `N` items without allocating. It dereferences to a slice.
///
/// Unlike `smallvec` 1, it is covariant in `T`, which lists of borrowed arguments need.
#[derive(Clone)]
pub struct SmallVec<T, const N: usize>(Items<T, N>);

#[derive(Clone)]
enum Items<T, const N: usize> {
    Inline(ArrayVec<T, N>),
    Spilled(Vec<T>),
}

impl<T, const N: usize> SmallVec<T, N> {
    /// An empty list.
    #[inline]
    pub const fn new() -> Self {
        Self(Items::Inline(ArrayVec::new_const()))
    }

    /// The list of `item(0)`, ..., `item(len - 1)`, or the first error.
    ///
    /// The loop has a fixed length so that it is unrolled, and a short list is built in registers.
    #[inline(always)]
    pub fn try_from_fn<E>(len: usize, mut item: impl FnMut(usize) -> Result<T, E>) -> Result<Self, E> {
        if len > N {
            let mut items = Vec::new();
            // An `item` that fails must do so before a `len` that is too large does.
            let _ = items.try_reserve_exact(len);
            for index in 0..len {
                items.push(item(index)?);
            }
            return Ok(Self(Items::Spilled(items)));
        }
        let mut items = ArrayVec::new();
        for index in 0..N {
            if index == len {
                break;
            }
            items.push(item(index)?);
        }
        Ok(Self(Items::Inline(items)))
    }

    /// Adds an item at the end.
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        match &mut self.0 {
            Items::Inline(items) if !items.is_full() => items.push(item),
            _ => self.push_spilled(item),
        }
    }

    #[cold]
    fn push_spilled(&mut self, item: T) {
        match &mut self.0 {
            Items::Spilled(items) => items.push(item),
            Items::Inline(_) => self.spill(N).push(item),
        }
    }

    /// Drops all but the first `len` items.
    pub fn truncate(&mut self, len: usize) {
        match &mut self.0 {
            Items::Inline(items) => items.truncate(len),
            Items::Spilled(items) => items.truncate(len),
        }
    }

    /// Makes room for `more` items, in at most one allocation.
    #[inline]
    pub fn reserve(&mut self, more: usize) {
        if !matches!(&self.0, Items::Inline(items) if more <= items.remaining_capacity()) {
            self.spill(more).reserve(more);
        }
    }

    /// Moves the items to the heap if they are not there, with room for `more`.
    #[inline(never)]
    fn spill(&mut self, more: usize) -> &mut Vec<T> {
        if let Items::Inline(items) = &mut self.0 {
            let mut spilled = Vec::with_capacity(more.saturating_add(items.len()));
            spilled.extend(items.drain(..));
            self.0 = Items::Spilled(spilled);
        }
        match &mut self.0 {
            Items::Spilled(items) => items,
            Items::Inline(_) => unreachable!(),
        }
    }
}

impl<T, const N: usize> Default for SmallVec<T, N> {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> From<Vec<T>> for SmallVec<T, N> {
    /// Keeps the allocation, however few the items.
    fn from(items: Vec<T>) -> Self {
        Self(Items::Spilled(items))
    }
}

impl<T, const N: usize> Deref for SmallVec<T, N> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.0 {
            Items::Inline(items) => items,
            Items::Spilled(items) => items,
        }
    }
}

impl<T, const N: usize> DerefMut for SmallVec<T, N> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.0 {
            Items::Inline(items) => items,
            Items::Spilled(items) => items,
        }
    }
}

impl<T, const N: usize> AsRef<[T]> for SmallVec<T, N> {
    #[inline]
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T, const N: usize> Extend<T> for SmallVec<T, N> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

impl<T, const N: usize> FromIterator<T> for SmallVec<T, N> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::new();
        list.extend(items);
        list
    }
}

impl<'a, T, const N: usize> IntoIterator for &'a SmallVec<T, N> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: PartialEq, const N: usize> PartialEq for SmallVec<T, N> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Eq, const N: usize> Eq for SmallVec<T, N> {}

impl<T: fmt::Debug, const N: usize> fmt::Debug for SmallVec<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
