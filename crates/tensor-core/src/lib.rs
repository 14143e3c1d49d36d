//! The foundation of axten: dtypes, layouts, tensors, the [`Backend`] trait, and the registries
//! of backends, ops and kernels.
//!
//! It depends on no backend and no op. Most programs use it through the `axten` crate; one that
//! does not must link a CPU backend itself, with `use axten_backend_cpu as _;`.

mod backend;
mod dtype;
mod error;
mod ints;
mod layout;
mod meta;
mod op;
mod operators;
mod registry;
mod small_vec;
mod tensor;
mod value;

pub use backend::{Allocation, Backend, BackendInfo, Buffer, Device, Memory, Owner, Storage};
pub use dtype::{
    Cast, Complex, DType, DTypeClass, DTypeSet, Element, F8E4M3, F8E5M2, Float, Scalar, bf16, f16, with_element,
};
pub use error::{Error, ErrorKind, Result};
pub use ints::{Dims, Int, IntList};
pub use layout::{CopyAxis, CopyPlan, Layout, Loops, MAX_RANK, Slice, SliceRange, shape};
pub use layout::{MapAxis, MapPlan};
pub use meta::{Extent, Meta, ValueMeta};
pub use op::{
    Arg, Arity, Attr, Attrs, Count, Counts, Destination, FromArg, HostRead, Input, Kernel, KernelCall, KernelParam, Op,
    Output, OutputKind, OutputMeta, Outputs, Param, ParamKind, Pass, Passed, Prepared, Role, RuleParam, TensorArg,
};
pub use op::{InPlace, Operand, OperandMeta, Operands, Target};
pub use small_vec::SmallVec;
pub use tensor::{AsTensor, AsTensorMut, Foreign, Tensor, TensorMut, TensorRef, WriteOnly};
pub use value::Value;

/// What the macros' expansions use. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use inventory::submit;

    pub use crate::dtype::element;
    pub use crate::op::{KernelReturn, KernelTable, PerOutput, call, call_into, infer, signature};
    pub use crate::registry::Linked;

    /// Names the type inside a shape rule's `Result`.
    #[diagnostic::on_unimplemented(message = "a shape rule returns axten's `Result`, not `{Self}`")]
    pub trait RuleReturn {
        type Outputs: crate::Outputs;
    }

    impl<O: crate::Outputs> RuleReturn for crate::Result<O> {
        type Outputs = O;
    }
}
