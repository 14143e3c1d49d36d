//! The reducers of the CPU's loop.
//!
//! Each costs build time, so what tells ops and dtypes apart is data wherever that is as fast: a
//! sum is a mean with divisor 1, and max, min, any and all are each the largest of some key.

mod key;
mod order;
mod total;

use axten_backend_cpu::reduce::{Reducer, reduce};
use axten_tensor_core::{Output, Result, TensorRef};
pub(crate) use order::{extreme, position, truth};
pub(crate) use total::total;

fn run(reducer: &impl Reducer, x: &TensorRef<'_>, axes: Option<&[i64]>, out: Output<'_>) -> Result<()> {
    // SAFETY: `reduce` writes every element.
    reduce(reducer, x, axes, unsafe { out.uninit()? })
}
