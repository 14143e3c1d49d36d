//! The state behind the driver's calls, and the checks that they all share.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::env;
use std::sync::{LazyLock, Mutex};

use cudarc::driver::sys::CUresult::{self, *};

use crate::capture::Capture;
use crate::memory::Memory;
use crate::module::Kernel;
use crate::stream::{Event, Stream, Task};
use crate::{Result, require};

/// What the caller holds in place of a pointer to a context, a stream or the like.
pub type Handle = usize;

/// Objects of one kind. No handle is used twice, so a stale one is noticed.
pub struct Table<T> {
    pub items: BTreeMap<Handle, T>,
    issued: usize,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        // The lowest handles name the default streams.
        Self { items: BTreeMap::new(), issued: 16 }
    }
}

impl<T> Table<T> {
    pub fn insert(&mut self, item: T) -> Handle {
        self.issued += 1;
        self.items.insert(self.issued, item);
        self.issued
    }

    pub fn get(&mut self, handle: Handle) -> Result<&mut T> {
        self.items.get_mut(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        self.items.remove(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }
}

pub struct Context {
    pub device: usize,
    pub default_stream: Handle,
    /// The error of the work that failed in it, which every later call repeats.
    pub fault: Option<CUresult>,
}

pub struct Device {
    pub primary: Handle,
    pub capacity: usize,
}

/// It keeps no idle memory, so that a use after a release is noticed.
pub struct Pool {
    pub context: Handle,
    pub release_threshold: usize,
}

#[derive(Default)]
pub struct Driver {
    /// Empty until `cuInit`.
    pub devices: Vec<Device>,
    pub contexts: Table<Context>,
    pub pools: Table<Pool>,
    pub streams: Table<Stream>,
    pub events: Table<Event>,
    pub captures: Table<Capture>,
    pub graphs: Table<Vec<Task>>,
    pub modules: Table<(Handle, &'static libloading::Library)>,
    pub kernels: Table<Kernel>,
    pub memory: Memory,
}

pub static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);

thread_local! {
    /// The thread's current context, or 0.
    pub static CURRENT: Cell<Handle> = const { Cell::new(0) };
}

impl Driver {
    pub fn init(&mut self) -> Result {
        let visible = env::var("CUDA_VISIBLE_DEVICES").unwrap_or("0,1".into());
        let count = visible.split(',').take_while(|index| matches!(*index, "0" | "1")).count();
        let mib = env::var("STAND_IN_MEMORY_MIB").map_or(Ok(256), |text| text.parse::<usize>());
        let capacity = mib.map_err(|_| CUDA_ERROR_INVALID_VALUE)? << 20;
        for device in self.devices.len()..count {
            let primary = self.new_context(device);
            self.devices.push(Device { primary, capacity });
        }
        require(count > 0, CUDA_ERROR_NO_DEVICE)
    }

    pub fn device(&self, ordinal: i32) -> Result<&Device> {
        self.devices.get(ordinal as usize).ok_or(CUDA_ERROR_INVALID_DEVICE)
    }

    pub fn new_context(&mut self, device: usize) -> Handle {
        let context = self.contexts.insert(Context { device, default_stream: 0, fault: None });
        let default_stream = self.streams.insert(Stream::new(context, true));
        self.contexts.items.entry(context).and_modify(|context| context.default_stream = default_stream);
        context
    }

    pub fn check_healthy(&mut self, context: Handle) -> Result {
        self.contexts.get(context)?.fault.map_or(Ok(()), Err)
    }

    /// The free and the total bytes of a context's device.
    pub fn room(&mut self, context: Handle) -> Result<(usize, usize)> {
        let device = self.contexts.get(context)?.device;
        let total = self.devices[device].capacity;
        Ok((total - self.memory.used(|owner| self.contexts.items[&owner].device == device), total))
    }
}

/// The body of a call that may come before `cuInit`.
pub fn any_time(body: impl FnOnce(&mut Driver) -> Result) -> CUresult {
    body(&mut DRIVER.lock().unwrap()).err().unwrap_or(CUDA_SUCCESS)
}

/// The body of a call that needs no context.
pub fn call(body: impl FnOnce(&mut Driver) -> Result) -> CUresult {
    any_time(|driver| {
        require(!driver.devices.is_empty(), CUDA_ERROR_NOT_INITIALIZED)?;
        body(driver)
    })
}

/// The body of a call that needs a current context, which it is given.
pub fn in_context(body: impl FnOnce(&mut Driver, Handle) -> Result) -> CUresult {
    call(|driver| {
        let context = CURRENT.get();
        require(context != 0, CUDA_ERROR_INVALID_CONTEXT)?;
        driver.check_healthy(context)?;
        body(driver, context)
    })
}
