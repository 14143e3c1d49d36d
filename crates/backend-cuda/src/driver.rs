//! Every call to the CUDA driver.
//!
//! cudarc panics on a missing library or symbol, so [`start`] looks for all of them first, and each
//! handle here comes from a [`Context`], which cannot be made before that.

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use axten_tensor_core::{Result, bail, ensure, error};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUmemPool_attribute as PoolAttribute, CUresult};
use libloading::Library;

/// Imports the functions and lists their names, so that none can be called without being looked for.
macro_rules! symbols {
    ($($name:ident)*) => {
        use sys::{$($name),*};
        const SYMBOLS: &[&str] = &[$(stringify!($name)),*];
    };
}

symbols! {
    cuInit cuDriverGetVersion cuGetErrorString cuDeviceGetCount cuDeviceGet cuDeviceGetAttribute
    cuDevicePrimaryCtxRetain cuCtxGetCurrent cuCtxSetCurrent
    cuMemPoolCreate cuMemPoolSetAttribute cuMemPoolGetAttribute cuMemPoolTrimTo cuMemAllocFromPoolAsync cuMemFreeAsync
    cuMemGetInfo_v2 cuMemHostAlloc cuMemFreeHost cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemsetD8Async
    cuStreamCreate cuStreamDestroy_v2 cuStreamSynchronize cuStreamWaitEvent
    cuEventCreate cuEventRecord cuEventQuery cuEventSynchronize cuEventDestroy_v2
    cuStreamIsCapturing cuStreamBeginCapture_v2 cuStreamEndCapture cuThreadExchangeStreamCaptureMode
    cuGraphInstantiateWithFlags cuGraphDestroy cuGraphLaunch cuGraphExecDestroy
    cuModuleLoadData cuModuleGetFunction cuModuleUnload cuLaunchKernel
}

/// The driver's names, in the order in which cudarc tries them.
const LIBRARIES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };

/// The oldest major version of CUDA that works.
pub(crate) const OLDEST: u32 = 12;

/// Calls the driver, in a context if one is given, and turns its status into a `Result`.
macro_rules! call {
    ($name:ident $arguments:tt) => { check(stringify!($name), $name $arguments) };
    ($context:expr, $name:ident $arguments:tt) => { $context.relaxed(|| call!($name $arguments)) };
}

#[inline]
fn check(name: &str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failure(name, status)) }
}

#[cold]
fn failure(name: &str, status: CUresult) -> axten_tensor_core::Error {
    let mut text = ptr::null();
    // SAFETY: the driver gives a static string, or null for a status that it does not know.
    let text = unsafe {
        let _ = cuGetErrorString(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    let message = format!("{name} failed: {} (CUDA error {})", text.to_string_lossy(), status as u32);
    if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
        error!(OutOfMemory, "{message}")
    } else {
        error!(Device, "{message}")
    }
}

/// The value that a call writes through its pointer.
///
/// # Safety
///
/// `call` writes it whenever it succeeds.
#[inline]
unsafe fn written<T>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    call(value.as_mut_ptr())?;
    // SAFETY: the caller's promise.
    Ok(unsafe { value.assume_init() })
}

/// Loads and initialises the driver, and gives the newest major version of CUDA that it runs.
pub(crate) fn start() -> Result<u32> {
    const INSTALL: &str = "install an NVIDIA driver for CUDA 12 or later (in a container, pass `--gpus all`)";
    static STARTED: OnceLock<(Library, u32)> = OnceLock::new();
    if let Some((_, major)) = STARTED.get() {
        return Ok(*major);
    }
    // SAFETY: a library of this name is NVIDIA's driver, which is sound to load.
    let Some(library) = LIBRARIES.iter().find_map(|name| unsafe { Library::new(*name) }.ok()) else {
        bail!(Device, "no CUDA driver was found as {}; {INSTALL}", LIBRARIES.join(" or "));
    };
    // SAFETY: the symbols are only looked for.
    if let Some(name) = SYMBOLS.iter().find(|name| unsafe { library.get::<*const c_void>(**name) }.is_err()) {
        bail!(Device, "the CUDA driver is too old to have {name}; {INSTALL}");
    }
    // SAFETY: the symbols exist, and the second call writes the version.
    let version = unsafe {
        match cuInit(0) {
            CUresult::CUDA_ERROR_NO_DEVICE => return Err(no_device()),
            status => check("cuInit", status).map_err(|cause| error!(Device, "{cause}; {INSTALL}"))?,
        }
        written(|version| call!(cuDriverGetVersion(version)))? as u32
    };
    let (major, minor) = (version / 1000, version % 1000 / 10);
    ensure!(major >= OLDEST, Device, "the driver is for CUDA {major}.{minor}; {INSTALL}");
    Ok(STARTED.get_or_init(|| (library, major)).1)
}

fn no_device() -> axten_tensor_core::Error {
    error!(Device, "the CUDA driver sees no device; check `nvidia-smi`, and that CUDA_VISIBLE_DEVICES hides none")
}

/// How many CUDA devices there are. With none, or with no driver, the error says what is missing.
pub fn device_count() -> Result<usize> {
    start()?;
    // SAFETY: the call writes the count.
    let count = unsafe { written(|count| call!(cuDeviceGetCount(count)))? };
    if count > 0 { Ok(count as usize) } else { Err(no_device()) }
}

/// One of the driver's objects.
struct Handle<T>(*mut T);

// SAFETY: any thread may use the driver's objects. Graphs, the exception, are kept to one at a time below.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// A device's primary context, which the runtime API shares, and a memory pool of our own. Both stay for ever.
pub(crate) struct Context {
    handle: Handle<sys::CUctx_st>,
    pool: Handle<sys::CUmemPoolHandle_st>,
    /// Its compute capability, such as 90.
    pub arch: u32,
}

impl Context {
    pub fn open(index: usize) -> Result<&'static Self> {
        let count = device_count()?;
        ensure!(index < count, Device, "there is no CUDA device {index}: the indices here are 0 to {}", count - 1);
        // SAFETY: each call writes its first argument. Zeros are the defaults of a pool's properties,
        // and a location is a kind and an index in each version, though cudarc's names for them differ.
        unsafe {
            let device = written(|device| call!(cuDeviceGet(device, index as c_int)))?;
            let attribute = |which| written(|value| call!(cuDeviceGetAttribute(value, which, device)));
            ensure!(
                attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
                Device,
                "it has no stream-ordered memory pools; on a virtual GPU, turn unified memory on"
            );
            let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            let handle = Handle(written(|context| call!(cuDevicePrimaryCtxRetain(context, device)))?);
            let mut context = Self { handle, pool: Handle(ptr::null_mut()), arch: (major * 10 + minor) as u32 };

            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            let location = [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as c_int, device];
            properties.location = std::mem::transmute::<[c_int; 2], sys::CUmemLocation>(location);
            context.pool = Handle(written(|pool| call!(context, cuMemPoolCreate(pool, &properties)))?);
            Ok(Box::leak(Box::new(context)))
        }
    }

    /// Runs `body` with this context current, and then puts back any other that the thread had.
    #[inline]
    fn within<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<R> {
        // SAFETY: the first call writes the context, and the others are given live ones.
        unsafe {
            let before = written(|context| call!(cuCtxGetCurrent(context)))?;
            if before != self.handle.0 {
                call!(cuCtxSetCurrent(self.handle.0))?;
            }
            let result = body();
            if before != self.handle.0 && !before.is_null() {
                call!(cuCtxSetCurrent(before))?;
            }
            result
        }
    }

    /// As `within`, and beside any capture. One in the global mode, on any thread, is otherwise
    /// spoilt by a query or a wait for another stream.
    #[inline]
    pub fn relaxed<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<R> {
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: each call swaps the thread's mode with this one.
        self.within(|| unsafe {
            call!(cuThreadExchangeStreamCaptureMode(&mut mode))?;
            let result = body();
            call!(cuThreadExchangeStreamCaptureMode(&mut mode)).and(result)
        })
    }

    /// The device's free and total bytes.
    pub fn memory(&self) -> Result<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: both pointers are to sizes.
        unsafe { call!(self, cuMemGetInfo_v2(&mut free, &mut total))? };
        Ok((free, total))
    }

    pub fn pool_bytes(&self, which: PoolAttribute) -> Result<usize> {
        let mut bytes = 0u64;
        // SAFETY: no attribute of a pool is wider than 64 bits.
        unsafe { call!(self, cuMemPoolGetAttribute(self.pool.0, which, (&raw mut bytes).cast()))? };
        Ok(bytes as usize)
    }

    pub fn set_release_threshold(&self, bytes: usize) -> Result<()> {
        let (which, mut bytes) = (PoolAttribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, bytes as u64);
        // SAFETY: this attribute has 64 bits.
        unsafe { call!(self, cuMemPoolSetAttribute(self.pool.0, which, (&raw mut bytes).cast())) }
    }

    pub fn trim_pool(&self) -> Result<()> {
        // SAFETY: only idle memory is released.
        unsafe { call!(self, cuMemPoolTrimTo(self.pool.0, 0)) }
    }

    /// Loads a kernel, for ever.
    ///
    /// # Safety
    ///
    /// `cubin` is whole, as NVRTC made it.
    pub unsafe fn load(&self, cubin: &[u8], entry: &CStr) -> Result<Function> {
        // SAFETY: each call writes its first argument, and nothing else has seen the module.
        self.relaxed(|| unsafe {
            let module = written(|module| call!(cuModuleLoadData(module, cubin.as_ptr().cast())))?;
            let found = written(|function| call!(cuModuleGetFunction(function, module, entry.as_ptr())));
            found.map(|function| Function(Handle(function))).map_err(|cause| {
                let _ = cuModuleUnload(module);
                error!(Kernel, "the source must define {entry:?} as `extern \"C\" __global__`: {cause}")
            })
        })
    }
}

pub(crate) struct Function(Handle<sys::CUfunc_st>);

/// A `CUstream`.
pub(crate) struct Queue {
    context: &'static Context,
    handle: Handle<sys::CUstream_st>,
    owned: bool,
}

impl Queue {
    /// A stream that does not wait for CUDA's default one.
    pub fn new(context: &'static Context) -> Result<Self> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the call writes the stream.
        let handle = Handle(unsafe { written(|stream| call!(context, cuStreamCreate(stream, flags)))? });
        Ok(Self { context, handle, owned: true })
    }

    /// # Safety
    ///
    /// `raw` is a stream of `context`, and outlives the result.
    pub unsafe fn borrowed(context: &'static Context, raw: *mut c_void) -> Self {
        Self { context, handle: Handle(raw.cast()), owned: false }
    }

    pub fn raw(&self) -> *mut c_void {
        self.handle.0.cast()
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        unsafe { call!(self.context, cuStreamSynchronize(self.handle.0)) }
    }

    /// An event that happens once all that is queued now is done.
    pub fn record(&self) -> Result<Event> {
        let (context, flags) = (self.context, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32);
        // SAFETY: the first call writes the event, which is of the stream's context.
        unsafe {
            let event =
                Event { context, handle: Handle(written(|event| call!(context, cuEventCreate(event, flags)))?) };
            call!(context, cuEventRecord(event.handle.0, self.handle.0))?;
            Ok(event)
        }
    }

    /// Holds later work back until `event`, which may be dropped at once.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both are alive.
        unsafe { call!(self.context, cuStreamWaitEvent(self.handle.0, event.handle.0, 0)) }
    }

    /// Memory that work queued from now on may use. `bytes` is not 0.
    pub fn allocate(&self, bytes: usize) -> Result<u64> {
        let Self { context, handle, .. } = self;
        // SAFETY: the call writes the address.
        unsafe { written(|address| call!(context, cuMemAllocFromPoolAsync(address, bytes, context.pool.0, handle.0))) }
    }

    /// # Safety
    ///
    /// `address` is from [`allocate`](Self::allocate), and all its uses are ordered before this call.
    pub unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.context, cuMemFreeAsync(address, self.handle.0)) }
    }

    /// # Safety
    ///
    /// The bytes may be written in this stream's order.
    pub unsafe fn set_bytes(&self, dst: u64, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.context, cuMemsetD8Async(dst, value, bytes, self.handle.0)) }
    }

    /// # Safety
    ///
    /// Both sides may be used so until the stream has done the copy.
    pub unsafe fn upload(&self, src: *const u8, dst: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.context, cuMemcpyHtoDAsync_v2(dst, src.cast(), bytes, self.handle.0)) }
    }

    /// # Safety
    ///
    /// As for [`upload`](Self::upload).
    pub unsafe fn download(&self, src: u64, dst: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.context, cuMemcpyDtoHAsync_v2(dst.cast(), src, bytes, self.handle.0)) }
    }

    /// # Safety
    ///
    /// `function` is of this context, `arguments` point to its parameters, and it is sound to run with them.
    pub unsafe fn launch(&self, function: &Function, grid: crate::Grid, arguments: &[*const c_void]) -> Result<()> {
        let ([x, y, z], [width, height, depth]) = (grid.blocks, grid.threads);
        let (stream, arguments, extra) = (self.handle.0, arguments.as_ptr().cast_mut().cast(), ptr::null_mut());
        // SAFETY: the caller's promise. The driver only reads the arguments, and has copied them on return.
        unsafe {
            call!(
                self.context,
                cuLaunchKernel(function.0.0, x, y, z, width, height, depth, 0, stream, arguments, extra)
            )
        }
    }

    pub fn is_capturing(&self) -> Result<bool> {
        let none = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        let mut status = none;
        // SAFETY: the stream is alive.
        match self.context.within(|| Ok(unsafe { cuStreamIsCapturing(self.handle.0, &mut status) }))? {
            // The default stream is unusable while a blocking stream is captured.
            CUresult::CUDA_ERROR_STREAM_CAPTURE_IMPLICIT => Ok(true),
            result => check("cuStreamIsCapturing", result).map(|()| status != none),
        }
    }

    /// The mode is the relaxed one, so that memory can be allocated and freed on other streams meanwhile.
    pub fn begin_capture(&self) -> Result<()> {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is alive.
        unsafe { call!(self.context, cuStreamBeginCapture_v2(self.handle.0, mode)) }
    }

    pub fn end_capture(&self) -> Result<Executable> {
        // SAFETY: each call writes its first argument, and an executable does not need its graph.
        self.context.within(|| unsafe {
            let graph = written(|graph| call!(cuStreamEndCapture(self.handle.0, graph)))?;
            let made = written(|executable| call!(cuGraphInstantiateWithFlags(executable, graph, 0)));
            let _ = cuGraphDestroy(graph);
            Ok(Executable { context: self.context, handle: Handle(made?) })
        })
    }

    /// # Safety
    ///
    /// All the memory that `graph` touches may be used so in this stream's order.
    pub unsafe fn replay(&self, graph: &mut Executable) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.context, cuGraphLaunch(graph.handle.0, self.handle.0)) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: the stream is ours, and the driver keeps it until its work is done.
            let _ = unsafe { call!(self.context, cuStreamDestroy_v2(self.handle.0)) };
        }
    }
}

pub(crate) struct Event {
    context: &'static Context,
    handle: Handle<sys::CUevent_st>,
}

impl Event {
    /// Whether the work before it may still run. After a failure of the device none does.
    pub fn is_pending(&self) -> bool {
        // SAFETY: the event is alive.
        let status = self.context.relaxed(|| Ok(unsafe { cuEventQuery(self.handle.0) }));
        matches!(status, Ok(CUresult::CUDA_ERROR_NOT_READY))
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(self.context, cuEventSynchronize(self.handle.0)) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and the driver keeps it until it has happened.
        let _ = unsafe { call!(self.context, cuEventDestroy_v2(self.handle.0)) };
    }
}

/// A graph that is ready to launch.
pub(crate) struct Executable {
    context: &'static Context,
    handle: Handle<sys::CUgraphExec_st>,
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the graph is ours, and the driver keeps it while it runs.
        let _ = unsafe { call!(self.context, cuGraphExecDestroy(self.handle.0)) };
    }
}

/// Page-locked host memory, which the device can copy while the host does something else.
pub(crate) struct Pinned {
    context: &'static Context,
    handle: Handle<c_void>,
}

impl Pinned {
    pub fn new(context: &'static Context, bytes: usize) -> Result<Self> {
        // SAFETY: the call writes the address.
        let handle = Handle(unsafe { written(|address| call!(context, cuMemHostAlloc(address, bytes, 0)))? });
        Ok(Self { context, handle })
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.handle.0.cast()
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and whoever queued a copy of it has waited for that.
        let _ = unsafe { call!(self.context, cuMemFreeHost(self.handle.0)) };
    }
}

/// A device's address in the form that the core holds.
pub(crate) fn as_pointer(address: u64) -> Option<NonNull<u8>> {
    NonNull::new(ptr::with_exposed_provenance_mut(address as usize))
}
