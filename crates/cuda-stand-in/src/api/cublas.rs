//! cuBLAS: handles, and the one product that axten calls. Matrices are in columns, as in Fortran.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use cudarc::cublas::sys::cublasComputeType_t::{self, *};
use cudarc::cublas::sys::cublasOperation_t::{self, *};
use cudarc::cublas::sys::cublasStatus_t::{self, *};
use cudarc::cublas::sys::cudaDataType::{self, *};
use cudarc::cublas::sys::{cublasGemmAlgo_t, cublasMath_t};
use cudarc::driver::sys::CUresult::{self, CUDA_ERROR_INVALID_CONTEXT, CUDA_ERROR_MISALIGNED_ADDRESS, CUDA_SUCCESS};
use half::{bf16, f16};

use super::{Out, put};
use crate::driver::{Handle, in_context};
use crate::memory::Memory;
use crate::{Fault, Result, require};

#[derive(Clone, Copy)]
struct State {
    context: Handle,
    stream: Handle,
    /// Whether sums may be kept in the output's type. They always are then, so that a test notices.
    may_round: bool,
}

static HANDLES: Mutex<BTreeMap<Handle, State>> = Mutex::new(BTreeMap::new());

fn status(result: CUresult, failure: cublasStatus_t) -> cublasStatus_t {
    if result == CUDA_SUCCESS { CUBLAS_STATUS_SUCCESS } else { failure }
}

fn change(handle: Handle, body: impl FnOnce(&mut State)) -> cublasStatus_t {
    HANDLES.lock().unwrap().get_mut(&handle).map(body).map_or(CUBLAS_STATUS_NOT_INITIALIZED, |()| CUBLAS_STATUS_SUCCESS)
}

#[unsafe(no_mangle)]
pub extern "C" fn cublasCreate_v2(out: Out<Handle>) -> cublasStatus_t {
    let created = in_context(|_, context| {
        let mut handles = HANDLES.lock().unwrap();
        let handle = handles.len() + 1;
        handles.insert(handle, State { context, stream: 0, may_round: true });
        put(out, handle)
    });
    status(created, CUBLAS_STATUS_NOT_INITIALIZED)
}

#[unsafe(no_mangle)]
pub extern "C" fn cublasSetStream_v2(handle: Handle, stream: Handle) -> cublasStatus_t {
    change(handle, |state| state.stream = stream)
}

#[unsafe(no_mangle)]
pub extern "C" fn cublasSetMathMode(handle: Handle, mode: u32) -> cublasStatus_t {
    let exact = cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION as u32;
    if mode & !exact != 0 { CUBLAS_STATUS_NOT_SUPPORTED } else { change(handle, |state| state.may_round = mode == 0) }
}

/// A batch of matrices, as they are stored.
#[derive(Clone, Copy)]
struct Matrices {
    address: usize,
    kind: cudaDataType,
    leading: i32,
    stride: i64,
}

impl Matrices {
    fn element(self, memory: &mut Memory, context: Handle, [item, row, column]: [i32; 3]) -> Result<usize, Fault> {
        let size = match self.kind {
            CUDA_R_64F => 8,
            CUDA_R_32F => 4,
            _ => 2,
        };
        let index = i64::from(item) * self.stride + i64::from(row) + i64::from(column) * i64::from(self.leading);
        let address = self.address.wrapping_add(index as usize * size);
        if !address.is_multiple_of(size) {
            return Err(Fault { code: CUDA_ERROR_MISALIGNED_ADDRESS, reason: format!("a matrix at {address:#x}") });
        }
        memory.open(address, size, Some(context)).map(|_| address)
    }

    /// # Safety
    ///
    /// `at` is from [`element`](Self::element).
    unsafe fn read(self, at: usize) -> f64 {
        // SAFETY: the element is aligned and open.
        unsafe {
            match self.kind {
                CUDA_R_64F => *(at as *const f64),
                CUDA_R_32F => (*(at as *const f32)).into(),
                CUDA_R_16F => (*(at as *const f16)).into(),
                _ => (*(at as *const bf16)).into(),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`read`](Self::read).
    unsafe fn write(self, at: usize, value: f64) {
        // SAFETY: the element is aligned and open.
        unsafe {
            match self.kind {
                CUDA_R_64F => *(at as *mut f64) = value,
                CUDA_R_32F => *(at as *mut f32) = value as f32,
                CUDA_R_16F => *(at as *mut f16) = f16::from_f32(value as f32),
                _ => *(at as *mut bf16) = bf16::from_f32(value as f32),
            }
        }
    }
}

/// `C[i] = alpha op(A[i]) op(B[i]) + beta C[i]`, where `op(A)` is `m` by `k` and `op(B)` is `k` by `n`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cublasGemmStridedBatchedEx(
    handle: Handle,
    transa: cublasOperation_t,
    transb: cublasOperation_t,
    m: i32,
    n: i32,
    k: i32,
    alpha: *const c_void,
    a: usize,
    a_type: cudaDataType,
    lda: i32,
    stride_a: i64,
    b: usize,
    b_type: cudaDataType,
    ldb: i32,
    stride_b: i64,
    beta: *const c_void,
    c: usize,
    c_type: cudaDataType,
    ldc: i32,
    stride_c: i64,
    count: i32,
    compute: cublasComputeType_t,
    algorithm: cublasGemmAlgo_t,
) -> cublasStatus_t {
    let Some(state) = HANDLES.lock().unwrap().get(&handle).copied() else { return CUBLAS_STATUS_NOT_INITIALIZED };
    let (plain_a, plain_b) = (transa == CUBLAS_OP_N, transb == CUBLAS_OP_N);
    let least = [if plain_a { m } else { k }, if plain_b { k } else { n }, m];
    if [m, n, k, count].iter().any(|&size| size < 0)
        || [lda, ldb, ldc].iter().zip(least).any(|(&ld, least)| ld < least.max(1))
    {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    let is_known = matches!(
        (compute, c_type),
        (CUBLAS_COMPUTE_32F, CUDA_R_16F | CUDA_R_16BF | CUDA_R_32F) | (CUBLAS_COMPUTE_64F, CUDA_R_64F)
    );
    if !is_known
        || [a_type, b_type] != [c_type; 2]
        || algorithm != cublasGemmAlgo_t::CUBLAS_GEMM_DFALT
        || stride_a.min(stride_b).min(stride_c) < 0
    {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    // SAFETY: the factors are on the host, and have the type that is computed in.
    let [alpha, beta] = [alpha, beta].map(|factor| unsafe {
        if compute == CUBLAS_COMPUTE_64F { *factor.cast::<f64>() } else { (*factor.cast::<f32>()).into() }
    });
    let a = Matrices { address: a, kind: a_type, leading: lda, stride: stride_a };
    let b = Matrices { address: b, kind: b_type, leading: ldb, stride: stride_b };
    let c = Matrices { address: c, kind: c_type, leading: ldc, stride: stride_c };
    let State { context, stream, may_round } = state;
    let task = move |memory: &mut Memory| {
        for (item, column) in (0..count).flat_map(|item| (0..n).map(move |column| (item, column))) {
            for row in 0..m {
                let out = c.element(memory, context, [item, row, column])?;
                // SAFETY: each address is an element's.
                unsafe {
                    let mut sum = if beta == 0.0 { 0.0 } else { beta * c.read(out) };
                    for at in 0..k {
                        let x = a.element(memory, context, if plain_a { [item, row, at] } else { [item, at, row] })?;
                        let y =
                            b.element(memory, context, if plain_b { [item, at, column] } else { [item, column, at] })?;
                        sum += alpha * a.read(x) * b.read(y);
                        if may_round {
                            c.write(out, sum);
                            sum = c.read(out);
                        }
                    }
                    c.write(out, sum);
                }
            }
        }
        Ok(())
    };
    let queued = in_context(|driver, current| {
        require(current == context, CUDA_ERROR_INVALID_CONTEXT)?;
        let stream = driver.resolve_own(context, stream)?;
        driver.enqueue(stream, Arc::new(task))
    });
    status(queued, CUBLAS_STATUS_EXECUTION_FAILED)
}
