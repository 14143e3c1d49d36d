use std::env;
use std::ffi::c_void;
use std::fmt::{Debug, Display};
use std::io::{Write, stderr};
use std::ops::Deref;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Result, ensure};
use axten::ErrorKind;
use axten::prelude::*;
use libloading::Library;

/// `cuda:0`, for one test at a time: another's wait would hide a missing one, and one test fills it.
pub struct Gpu {
    device: Device,
    _turn: MutexGuard<'static, ()>,
}

impl Gpu {
    pub fn open() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        match "cuda:0".parse() {
            Ok(device) => return Some(Self { device, _turn }),
            Err(error) if env::var_os("AXTEN_REQUIRE_CUDA").is_some() => panic!("{error}"),
            Err(_) => say_skipped("there is no CUDA device; see `cargo xtask stand-in`"),
        }
        None
    }
}

impl Deref for Gpu {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.device
    }
}

/// Gives a [`Gpu`], or ends the test.
macro_rules! gpu {
    () => {
        match $crate::support::Gpu::open() {
            Some(gpu) => gpu,
            None => return Ok(()),
        }
    };
}
pub(crate) use gpu;

pub fn test_name() -> String {
    thread::current().name().unwrap_or_default().into()
}

/// Unlike `eprintln!`, this is not captured.
pub fn say_skipped(reason: impl Display) {
    let _ = writeln!(stderr(), "skipped {}: {reason}", test_name());
}

/// 0, 1, 2 and so on, as `f32`.
pub fn counting(len: usize, device: &Device) -> Result<Tensor> {
    Ok(Tensor::arange(len, DType::F32)?.to_device(device)?)
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: axten::Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.expect_err("expected an error");
    let message = error.to_string();
    assert!(error.kind() == kind && words.iter().all(|word| message.contains(word)), "{:?}: {message}", error.kind());
}

/// The driver, for the calls that another library in the same program would make.
pub static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: the driver is sound to load.
    unsafe { Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" }) }.ok()
});

/// Calls a function of the driver, and fails unless it succeeds.
macro_rules! driver {
    ($name:ident($($argument:expr => $type:ty),*)) => {{
        let driver = $crate::support::DRIVER.as_ref().expect("a device has a driver");
        let function = driver.get::<unsafe extern "C" fn($($type),*) -> i32>(stringify!($name)).expect("a symbol");
        assert_eq!(function($($argument),*), 0, stringify!($name));
    }};
}
pub(crate) use driver;

pub type Handle = *mut c_void;

/// A stream that axten did not make. It is never destroyed.
pub fn users_stream(gpu: &Device, owner: axten::Owner) -> Result<axten::cuda::Stream> {
    const NON_BLOCKING: u32 = 1;
    let mut raw = std::ptr::null_mut();
    // SAFETY: the closure runs in the device's primary context, and the types are those of `cuda.h`.
    unsafe {
        axten::cuda::Stream::current(gpu)?.enqueue(&[], |_| {
            driver!(cuStreamCreate(&mut raw => &mut Handle, NON_BLOCKING => u32));
            Ok(())
        })?;
        Ok(axten::cuda::Stream::from_raw(gpu, raw, owner)?)
    }
}

/// How often this thread has waited for unfinished work. Only the stand-in knows.
fn waits() -> Option<u64> {
    // SAFETY: that is the function's type.
    unsafe { DRIVER.as_ref()?.get::<extern "C" fn() -> u64>("standInWaits").ok().map(|waits| waits()) }
}

/// Whether work is sure not to run until something waits for it.
pub fn is_stand_in() -> bool {
    waits().is_some()
}

/// Runs `body`, and checks how often it waited if the driver can tell.
pub fn with_waits<T>(expected: u64, body: impl FnOnce() -> axten::Result<T>) -> Result<T> {
    let (before, result) = (waits(), body()?);
    match before.zip(waits()) {
        Some((before, after)) => ensure!(after - before == expected, "{} waits, not {expected}", after - before),
        None => say_skipped("the count of waits, which only the stand-in keeps"),
    }
    Ok(result)
}
