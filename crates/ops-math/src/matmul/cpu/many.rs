//! Many rows, by the `gemm` crates. Their threads are not used: each block is one thread's.

use axten_tensor_core::DType;
use gemm_common::Parallelism;

use super::Block;

/// # Safety
///
/// As for [`Block`]. `b` has the dtype of the others.
pub(super) unsafe fn gemm(block: &Block) {
    // The library is fastest with a contiguous column of the output, so it gets the transposed product.
    let (left, right, out) = (block.b.transposed(), block.a.transposed(), block.out.transposed());
    macro_rules! call {
        ($gemm:expr) => {
            $gemm(
                out.shape[0],
                out.shape[1],
                left.shape[1],
                out.at(0, 0),
                out.strides[1],
                out.strides[0],
                block.adds,
                left.at(0, 0),
                left.strides[1],
                left.strides[0],
                right.at(0, 0),
                right.strides[1],
                right.strides[0],
                1.0,
                1.0,
                false,
                false,
                false,
                Parallelism::None,
            )
        };
    }
    // SAFETY: the caller names three matrices of this dtype.
    unsafe {
        match out.dtype {
            DType::F32 => call!(gemm_f32::gemm::f32::get_gemm_fn()),
            _ => call!(gemm_f64::gemm::f64::get_gemm_fn()),
        }
    }
}
