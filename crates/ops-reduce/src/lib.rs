//! Reductions over any axes: [`sum`].
//!
//! It depends on the core and the macros. The feature `cpu`, which is on by default, adds the CPU
//! kernels, which stand on the reduction loop of `axten-backend-cpu`.

mod axes;
mod sum;

pub use axes::reduced;
pub use sum::{SumExt, SumOp, sum, sum_into};
