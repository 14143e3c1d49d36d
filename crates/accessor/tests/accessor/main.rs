//! Accessors, against tensors' own views and values.

mod kernels;
mod layouts;
mod packed;
mod refusals;
mod remote;
mod values;

use axten_backend_cpu as _;
use axten_tensor_core::{DType, Result, Tensor};

/// 0, 1, 2 and so on, in row-major order.
fn counting<const N: usize>(shape: [usize; N], dtype: DType) -> Result<Tensor> {
    Tensor::arange(shape.iter().product(), dtype)?.reshape(shape)
}

/// The message of the panic that `body` must end in.
fn panic_of<R>(body: impl FnOnce() -> R) -> String {
    let payload = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(body()))).expect_err("it should panic");
    *payload.downcast().expect("the message is formatted")
}
