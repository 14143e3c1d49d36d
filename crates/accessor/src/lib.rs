//! Typed access of a fixed rank to a tensor with any strides, for host code and as a kernel argument.
//!
//! It depends only on the core, and with the feature `rayon` on rayon.
//!
//! | | reads | reads and writes | only writes |
//! | --- | --- | --- | --- |
//! | on the host | [`Accessor`] | [`AccessorMut`] | [`WriteOnlyAccessor`] |
//! | on any device, as a C struct | [`PackedAccessor`] | [`PackedAccessorMut`] | [`WriteOnlyPackedAccessor`] |
//! | made by | [`AccessorExt`] | [`AccessorMutExt`] | [`IntoAccessor`] |
//!
//! Dtype, rank and device are checked once, when an accessor is made. That allocates nothing, except
//! that borrowing a tensor of a rank above 6 mutably copies its layout to the heap.
//!
//! ```
//! # use axten_backend_cpu as _;
//! use axten_accessor::{AccessorExt, AccessorMutExt};
//! use axten_tensor_core::{DType, Tensor};
//!
//! let mut x = Tensor::arange(6, DType::I32)?.reshape([2, 3])?;
//! x.accessor_mut::<i32, 2>()?[[1, 2]] = 50;
//!
//! let a = x.accessor::<i32, 2>()?;
//! assert_eq!((a[[1, 2]], a.at(1)[2]), (50, 50));
//!
//! let column_sums: Vec<i32> = a.transpose(0, 1)?.rows().map(|column| column.iter().sum()).collect();
//! assert_eq!(column_sums, [3, 5, 52]);
//! # Ok::<(), axten_tensor_core::Error>(())
//! ```
//!
//! # In kernels
//!
//! A kernel takes an input as a read-only accessor, packed or not, or as an `Option` or a `Vec` of
//! them. It takes an output as a mutable accessor or a `Vec` of them, and that starts as zeros.
//! [`WriteOnlyAccessor`] shows how to skip the zeroing.

mod host;
mod mode;
mod open;
mod packed;
mod param;
mod raw;
mod walk;

pub use host::{Accessor, AccessorMut, WriteOnlyAccessor};
pub use mode::{Mode, Read, ReadWrite, Readable, Writable, Write, Writer};
pub use open::{AccessorExt, AccessorMutExt, IntoAccessor};
pub use packed::{
    PackedAccessor, PackedAccessor32, PackedAccessor32Mut, PackedAccessor64, PackedAccessor64Mut, PackedAccessorMut,
    WriteOnlyPackedAccessor,
};
pub use raw::{Above, PackedIndex, Rank, RawAccessor};
pub use walk::{AxisIter, Chunks, Lines, Lockstep, RowSlices, Rows, Steps, Walk, lockstep};

mod sealed {
    pub trait Sealed {}
}
