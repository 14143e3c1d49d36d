//! Views: the same memory under another layout.

use super::{Origin, Tensor, TensorMut, TensorRef, WriteOnly};
use crate::error::in_op;
use crate::{Int, IntList, Layout, Result, Slice, SliceRange, ensure, error};

/// Shared tensors lend themselves to a view, and mutable ones are used up by it.
macro_rules! views {
    ($type:ty $(, $by:tt)?) => {
        /// Views. None copies, and none but `split` allocates up to rank 6. An axis or index may be
        /// negative, to count from the end.
        impl $type {
            /// Reorders the axes: axis `i` of the result is axis `axes[i]`.
            pub fn permute($($by)? self, axes: impl IntList) -> Result<Self> {
                in_op("permute", || Ok(self.relaid(self.layout().permute(&axes.to_i64s()?)?)))
            }

            /// Swaps two axes.
            pub fn transpose($($by)? self, a: impl Int, b: impl Int) -> Result<Self> {
                in_op("transpose", || Ok(self.relaid(self.layout().transpose(a.to_i64()?, b.to_i64()?)?)))
            }

            /// Keeps `len` indices of `axis`, from `start`. They must all exist.
            pub fn narrow($($by)? self, axis: impl Int, start: impl Int, len: usize) -> Result<Self> {
                in_op("narrow", || Ok(self.relaid(self.layout().narrow(axis.to_i64()?, start.to_i64()?, len)?)))
            }

            /// Python's `start:end:step` on one axis: `slice(0, 1.., 2)` is `[1::2]`, and
            /// `slice(0, .., -1)` is `[::-1]`. Bounds beyond the axis are clamped to it.
            pub fn slice($($by)? self, axis: impl Int, range: impl SliceRange, step: impl Int) -> Result<Self> {
                in_op("slice", || {
                    let slice = Slice::new(range, step.to_i64()?)?;
                    Ok(self.relaid(self.layout().slice(axis.to_i64()?, slice)?))
                })
            }

            /// Keeps one index of `axis`, and removes that axis.
            pub fn select($($by)? self, axis: impl Int, index: impl Int) -> Result<Self> {
                in_op("select", || Ok(self.relaid(self.layout().select(axis.to_i64()?, index.to_i64()?)?)))
            }

            /// Reverses each of `axes`.
            pub fn flip($($by)? self, axes: impl IntList) -> Result<Self> {
                in_op("flip", || Ok(self.relaid(self.layout().flip(&axes.to_i64s()?)?)))
            }

            /// Stretches it to `shape` by NumPy's rule. A result whose elements repeat cannot be written.
            pub fn broadcast_to($($by)? self, shape: impl AsRef<[usize]>) -> Result<Self> {
                in_op("broadcast_to", || self.relaid_checked(self.layout().broadcast_to(shape.as_ref())?))
            }

            /// Removes `axis`, which must have extent 1.
            pub fn squeeze($($by)? self, axis: impl Int) -> Result<Self> {
                in_op("squeeze", || Ok(self.relaid(self.layout().squeeze(axis.to_i64()?)?)))
            }

            /// Adds an axis of extent 1, which becomes axis `axis` of the result.
            pub fn unsqueeze($($by)? self, axis: impl Int) -> Result<Self> {
                in_op("unsqueeze", || Ok(self.relaid(self.layout().unsqueeze(axis.to_i64()?)?)))
            }

            /// The same elements in row-major order under another shape, in which one extent may be
            /// -1. It is an error where that would need a copy, which [`Tensor::reshape`] makes.
            pub fn reshape_view($($by)? self, shape: impl IntList) -> Result<Self> {
                in_op("reshape_view", || {
                    let (layout, shape) = (self.layout(), shape.to_i64s()?);
                    let reshaped = layout.reshape(&shape)?.ok_or_else(|| {
                        error!(Shape, "no strides show {layout:?} as {shape:?}; `reshape` makes a copy")
                    })?;
                    Ok(self.relaid(reshaped))
                })
            }

            /// The parts of `axis` before and from `index`.
            pub fn split_at($($by)? self, axis: impl Int, index: impl Int) -> Result<(Self, Self)> {
                in_op("split_at", || {
                    let (before, after) = self.layout().split_at(axis.to_i64()?, index.to_i64()?)?;
                    Ok((self.relaid(before), self.relaid(after)))
                })
            }

            /// Consecutive parts of `axis`, whose `sizes` add up to its extent.
            pub fn split($($by)? self, axis: impl Int, sizes: impl AsRef<[usize]>) -> Result<Vec<Self>> {
                in_op("split", || {
                    let parts = self.layout().split(axis.to_i64()?, sizes.as_ref())?;
                    Ok(parts.map(|part| self.relaid(part)).collect())
                })
            }

            /// A view with any strides, whose first element is `offset` elements into the storage.
            ///
            /// It is checked. A shared tensor may look anywhere in its storage. A mutable or borrowed
            /// one may look only at its own elements, which must then have no gaps between them.
            pub fn as_strided(
                $($by)? self,
                shape: impl AsRef<[usize]>,
                strides: impl AsRef<[isize]>,
                offset: usize,
            ) -> Result<Self> {
                in_op("as_strided", || {
                    self.relaid_checked(self.inner().raw_layout(shape.as_ref(), strides.as_ref(), offset)?)
                })
            }
        }
    };
}

views!(Tensor, &);
views!(TensorRef<'_>, &);
views!(TensorMut<'_>);
views!(WriteOnly<'_>);

impl TensorRef<'_> {
    fn raw_layout(&self, shape: &[usize], strides: &[isize], offset: usize) -> Result<Layout> {
        let window = match self.header().filter(|_| self.origin == Origin::Shared) {
            Some(storage) => 0..storage.bytes / self.dtype.size(),
            None => {
                let own = &self.layout;
                ensure!(
                    own.is_dense(),
                    Shape,
                    "{own:?} has gaps or repeats, so this borrow cannot be given new strides"
                );
                own.span()
            }
        };
        let layout = Layout::new(shape, strides, offset)?;
        layout.check_within(window.clone())?;
        ensure!(offset <= window.end, Index, "offset {offset} is past the end of elements {window:?}");
        Ok(layout)
    }
}

impl Tensor {
    /// The same elements in row-major order under another shape, in which one extent may be -1.
    ///
    /// It is a view if strides can express that, and a copy otherwise: the one view that may copy.
    /// [`reshape_view`](Self::reshape_view) fails instead.
    pub fn reshape(&self, shape: impl IntList) -> Result<Self> {
        in_op("reshape", || {
            let shape = shape.to_i64s()?;
            match self.layout().reshape(&shape)? {
                Some(layout) => Ok(self.relaid(layout)),
                None => self.copy()?.reshape_view(&shape[..]),
            }
        })
    }

    /// All its elements along one axis, as [`reshape`](Self::reshape) gives them.
    pub fn flatten(&self) -> Result<Self> {
        self.reshape([self.numel()])
    }
}
