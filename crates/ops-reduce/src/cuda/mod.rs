//! What the ops' CUDA kernels share.

use axten_backend_cuda::Reduction;
use axten_tensor_core::{Output, Result, TensorRef};

/// The reductions for the top of the order and for its bottom, from a `Reducer` that follows `order.cuh`.
macro_rules! both_ends {
    ($reducer:literal) => {
        [both_ends!("true", $reducer), both_ends!("false", $reducer)]
    };
    ($top:literal, $reducer:literal) => {
        axten_backend_cuda::Reduction::new(axten_backend_cuda::source! {
            concat!("constexpr bool TOP = ", $top, ";", include_str!("cuda/order.cuh"), $reducer)
        })
    };
}
pub(crate) use both_ends;

/// Runs one of this crate's reductions.
pub(crate) fn run(reduction: &Reduction, x: &TensorRef<'_>, axes: Option<&[i64]>, out: Output<'_>) -> Result<()> {
    // SAFETY: this crate's reducers touch no memory, and `run` writes every element.
    unsafe { reduction.run(x, axes, out.uninit()?) }
}
