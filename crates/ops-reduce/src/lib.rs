//! Reductions over any axes: [`sum`], [`mean`], [`max`], [`min`], [`argmax`], [`argmin`], [`any`] and [`all`].
//!
//! It depends on the core and the macros. The feature `cpu`, which is on by default, adds the CPU
//! kernels, which stand on the reduction loop of `axten-backend-cpu`. The feature `cuda` adds those
//! that stand on the loop of `axten-backend-cuda`.

mod arg;
mod axes;
#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod extreme;
mod mean;
mod sum;
mod truth;

pub use arg::{ArgmaxExt, ArgmaxOp, ArgminExt, ArgminOp, argmax, argmax_into, argmin, argmin_into};
pub use axes::reduced;
pub use extreme::{MaxExt, MaxOp, MinExt, MinOp, max, max_into, min, min_into};
pub use mean::{MeanExt, MeanOp, mean, mean_into};
pub use sum::{SumExt, SumOp, sum, sum_into};
pub use truth::{AllExt, AllOp, AnyExt, AnyOp, all, all_into, any, any_into};

/// The end of an order that a kernel looks for.
#[cfg(feature = "cpu")]
#[derive(Clone, Copy, PartialEq)]
enum End {
    Top,
    Bottom,
}
