//! Ops that move data or only look at it differently.
//!
//! | to | use |
//! | --- | --- |
//! | join | [`cat`], [`stack`] |
//! | extend or rotate | [`pad`], [`roll`], [`repeat_interleave`] |
//! | read by index | [`index_select`], [`gather`] |
//! | write by index | [`index_copy`], [`scatter`] |
//! | view or convert | [`permute`] and the other views, [`cast`] |
//!
//! All but `cat` and `stack` are also methods of tensors. As ops they can be called by name, inferred
//! without data and written to a destination.
//!
//! ```
//! # use {axten_backend_cpu as _, axten_ops_movement as _};
//! use axten_tensor_core::{Attrs, DType, Meta, Op, Tensor};
//!
//! let (permute, attrs) = (Op::find("permute")?, Attrs::new().with("axes", [2, 0, 1]));
//!
//! let image = Tensor::zeros([4, 5, 3], DType::U8)?;
//! let planes: Tensor = permute.call(&[&image], &attrs)?.remove(0).downcast()?;
//! assert!(planes.shares_storage(&image));
//!
//! let inferred = permute.infer(&[&Meta::from_signed([-1, -1, 3], DType::U8)?], &attrs)?;
//! assert_eq!(inferred[0].tensor()?.to_signed(), [3, -1, -1]);
//! # Ok::<(), axten_tensor_core::Error>(())
//! ```
//!
//! # Indices
//!
//! Indices are a tensor of i32 or i64 with any strides, on the device of the data. Negative ones count
//! from the end. One out of range is an error that gives its value and position, and leaves a
//! destination as it was. Where a write names one element twice, the last in row-major order of the
//! indices wins, on every backend and any number of threads. On CUDA the check waits for the device,
//! unless it is inside [`defer_index_checks`].
//!
//! # Backends
//!
//! It depends on the core and the macros, and on a backend only behind its feature, `cpu` or `cuda`. Only
//! `gather` and `scatter` need a kernel of a backend's own; the rest are copies between views.

mod cast;
mod cat;
mod gather;
mod index;
mod index_copy;
mod index_select;
mod pad;
mod pieces;
mod repeat_interleave;
mod roll;
mod scatter;
mod stack;
mod views;

use axten_tensor_core::{AsTensor, Result, TensorRef};
pub use cast::{CastOp, ContiguousOp, cast, cast_into, contiguous, contiguous_into};
pub use cat::{CatOp, cat, cat_into};
pub use gather::{GatherExt, GatherOp, gather, gather_into};
pub use index::defer_index_checks;
pub use index_copy::{
    IndexCopyExt, IndexCopyInPlaceExt, IndexCopyOp, IndexWriteOp, index_copy, index_copy_into, index_write,
    index_write_into,
};
pub use index_select::{IndexSelectExt, IndexSelectOp, index_select, index_select_into};
pub use pad::{PadExt, PadOp, pad, pad_into};
pub use repeat_interleave::{RepeatInterleaveExt, RepeatInterleaveOp, repeat_interleave, repeat_interleave_into};
pub use roll::{RollExt, RollOp, roll, roll_into};
pub use scatter::{
    ScatterExt, ScatterInPlaceExt, ScatterOp, ScatterWriteOp, scatter, scatter_into, scatter_write, scatter_write_into,
};
pub use stack::{StackOp, stack, stack_into};
pub use views::*;

/// Lets `body` see `x` under another shape, through a copy if no strides can show it so.
fn with_shape<R>(x: &TensorRef<'_>, shape: &[usize], body: impl FnOnce(&TensorRef<'_>) -> Result<R>) -> Result<R> {
    match x.reshape_view(shape) {
        Ok(view) => body(&view),
        Err(_) => body(x.copy()?.reshape(shape)?.as_tensor()),
    }
}
