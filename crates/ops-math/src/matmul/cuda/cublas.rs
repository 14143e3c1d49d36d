//! Finding cuBLAS, and every call to it.
//!
//! The functions come from the very file that was found, as NVRTC's do: cudarc's loader takes the first
//! of a fixed list of names, and panics if there is none.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Mutex, PoisonError};

use axten_backend_cuda::{RawStream, library_paths};
use axten_tensor_core::{DType, Device, Result, ensure, error};
use libloading::Library;

use super::super::plan::Axis;

type Handle = *mut c_void;

#[rustfmt::skip]
type GemmStridedBatchedEx = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, *const c_void,
    *mut u8, c_int, c_int, i64,
    *mut u8, c_int, c_int, i64, *const c_void,
    *mut u8, c_int, c_int, i64,
    c_int, c_int, c_int,
) -> c_int;

/// `CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION`, so that partial sums stay in `f32`. It leaves TF32 off.
const FULL_PRECISION: c_int = 16;
const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const DEFAULT_ALGORITHM: c_int = -1;

/// One matrix as cuBLAS describes it: in columns that are `leading` elements apart, or the transpose of that.
#[derive(Clone, Copy)]
struct Operand {
    side: usize,
    transposed: bool,
    leading: c_int,
    batch_stride: i64,
}

impl Operand {
    fn new(side: usize, rows: Axis, columns: Axis, batch: Axis) -> Option<Self> {
        let leading = |inner: Axis, outer: Axis| {
            let leading = if outer.len == 1 { inner.len } else { outer.strides[side].try_into().ok()? };
            (inner.strides[side] == 1 && leading >= inner.len).then(|| c_int::try_from(leading).ok())?
        };
        let (transposed, leading) = match leading(rows, columns) {
            Some(leading) => (false, leading),
            None => (true, leading(columns, rows)?),
        };
        (batch.strides[side] >= 0).then_some(Self {
            side,
            transposed,
            leading,
            batch_stride: batch.strides[side] as i64,
        })
    }
}

/// The arguments of a call, but for its addresses.
pub(super) struct Gemm {
    dtype: DType,
    /// Rows, columns, depth and the number of products.
    sizes: [c_int; 4],
    operands: [Operand; 3],
}

impl Gemm {
    /// It is `None` where cuBLAS cannot describe the strides or sizes.
    pub fn new(dtype: DType, [batch, rows, columns, depth]: [Axis; 4]) -> Option<Self> {
        // The output cannot be transposed, so a row-major one is written as the product of the transposes.
        [(0, rows, columns), (1, columns, rows)].into_iter().find_map(|(first, rows, columns)| {
            let out = Operand::new(2, rows, columns, batch).filter(|out| !out.transposed)?;
            let operands =
                [Operand::new(first, rows, depth, batch)?, Operand::new(1 - first, depth, columns, batch)?, out];
            let [m, n, k, count] = [rows, columns, depth, batch].map(|axis| c_int::try_from(axis.len).ok());
            Some(Self { dtype, sizes: [m?, n?, k?, count?], operands })
        })
    }

    /// # Safety
    ///
    /// The context of `device` is current, and `stream` is its own. In that stream's order, the matrices
    /// at `addresses` may be read and the last one written.
    pub unsafe fn enqueue(&self, device: &Device, stream: RawStream, addresses: [*mut u8; 3]) -> Result<()> {
        // A handle holds its stream, so it is one thread's from setting that until the call returns.
        static CUBLAS: Mutex<Option<Cublas>> = Mutex::new(None);
        let mut loaded = CUBLAS.lock().unwrap_or_else(PoisonError::into_inner);
        let cublas = match &mut *loaded {
            Some(cublas) => cublas,
            missing => missing.insert(Cublas::find()?),
        };
        let (singles, doubles) = ([1f32, 0.0], [1f64, 0.0]);
        let (compute, [one, zero]) = match self.dtype {
            DType::F64 => (COMPUTE_64F, doubles.each_ref().map(|factor| ptr::from_ref(factor).cast())),
            _ => (COMPUTE_32F, singles.each_ref().map(|factor| ptr::from_ref(factor).cast())),
        };
        let data_type = match self.dtype {
            DType::F32 => 0,
            DType::F64 => 1,
            DType::F16 => 2,
            _ => 14,
        };
        let ([m, n, k, count], [a, b, c]) = (self.sizes, self.operands);
        // SAFETY: the caller's promise. With a factor of zero the output is not read.
        #[rustfmt::skip]
        unsafe {
            let handle = cublas.handle(device)?;
            check("cublasSetStream", (cublas.set_stream)(handle, stream))?;
            check("cublasGemmStridedBatchedEx", (cublas.gemm)(
                handle, a.transposed.into(), b.transposed.into(), m, n, k, one,
                addresses[a.side], data_type, a.leading, a.batch_stride,
                addresses[b.side], data_type, b.leading, b.batch_stride, zero,
                addresses[c.side], data_type, c.leading, c.batch_stride,
                count, compute, DEFAULT_ALGORITHM,
            ))?;
        };
        Ok(())
    }
}

struct Cublas {
    create: unsafe extern "C" fn(*mut Handle) -> c_int,
    set_math_mode: unsafe extern "C" fn(Handle, c_int) -> c_int,
    set_stream: unsafe extern "C" fn(Handle, RawStream) -> c_int,
    gemm: GemmStridedBatchedEx,
    /// One for each device that has been used. They stay for ever, as the contexts do.
    handles: Vec<(Device, Handle)>,
    _library: Library,
}

// SAFETY: any thread may use a handle.
unsafe impl Send for Cublas {}

impl Cublas {
    fn find() -> Result<Self> {
        let name =
            |major| if cfg!(windows) { format!("cublas64_{major}.dll") } else { format!("libcublas.so.{major}") };
        // SAFETY: a library of this name is NVIDIA's, which is sound to load. The types are those of `cublas_api.h`.
        let found = library_paths(name).find_map(|path| unsafe {
            let library = Library::new(&path).ok()?;
            Some(Self {
                create: *library.get("cublasCreate_v2").ok()?,
                set_math_mode: *library.get("cublasSetMathMode").ok()?,
                set_stream: *library.get("cublasSetStream_v2").ok()?,
                gemm: *library.get("cublasGemmStridedBatchedEx").ok()?,
                handles: Vec::new(),
                _library: library,
            })
        });
        found.ok_or_else(|| {
            error!(
                Device,
                "cuBLAS was not found; get it with `pip install nvidia-cublas` (`nvidia-cublas-cu12` for CUDA 12) or \
                 `conda install libcublas`, and activate that environment or put its folder on the loader's path"
            )
        })
    }

    /// # Safety
    ///
    /// The context of `device` is current.
    unsafe fn handle(&mut self, device: &Device) -> Result<Handle> {
        if let Some(&(_, handle)) = self.handles.iter().find(|(known, _)| known == device) {
            return Ok(handle);
        }
        let mut handle = ptr::null_mut();
        // SAFETY: the first call writes the handle.
        unsafe {
            check("cublasCreate", (self.create)(&mut handle))?;
            check("cublasSetMathMode", (self.set_math_mode)(handle, FULL_PRECISION))?;
        }
        self.handles.push((device.clone(), handle));
        Ok(handle)
    }
}

fn check(name: &str, status: c_int) -> Result<()> {
    const ALLOC_FAILED: c_int = 3;
    ensure!(status != ALLOC_FAILED, OutOfMemory, "{name} could not allocate device memory");
    ensure!(status == 0, Device, "{name} failed with cuBLAS status {status}");
    Ok(())
}
