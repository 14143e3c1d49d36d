//! A handle to one device of one backend.

use std::any::Any;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use super::registry::{self, BackendId};
use super::{Backend, BackendInfo};
use crate::{DType, DTypeSet, Error, Result, ensure, error};

/// Where a tensor's memory is: `cpu`, `cuda:0`, or a device of your own backend.
///
/// Clones are cheap, and are equal to each other and to no other device.
#[derive(Clone)]
pub struct Device(Handle);

/// Registered devices live for ever, so that tensors on many threads share no counter.
#[derive(Clone)]
enum Handle {
    Registered(&'static State),
    Built(Arc<State>),
}

struct State {
    backend: Box<dyn Backend>,
    info: &'static BackendInfo,
    id: BackendId,
    index: usize,
    is_host: bool,
}

impl State {
    fn new(info: &'static BackendInfo, index: usize, backend: Box<dyn Backend>) -> Self {
        let is_host = backend.is_host();
        // The kernels for `cpu` use addresses on the host, so a mere name must not earn them.
        let kernels = if info.name() == "cpu" && !is_host { "" } else { info.name() };
        Self { is_host, backend, info, id: BackendId::of(kernels), index }
    }
}

static CPU: OnceLock<&'static Device> = OnceLock::new();

impl Device {
    /// The default device, `cpu`. It is an error if no backend of that name is linked.
    #[inline]
    pub fn cpu() -> Result<Self> {
        Self::cpu_ref().cloned()
    }

    #[inline]
    pub(crate) fn cpu_ref() -> Result<&'static Self> {
        CPU.get().copied().map_or_else(Self::open_cpu, Ok)
    }

    #[cold]
    fn open_cpu() -> Result<&'static Self> {
        let cpu = registry::open("cpu", 0)?;
        ensure!(cpu.is_host(), Registry, "the name `cpu` is reserved for a backend whose memory is the host's");
        Ok(CPU.get_or_init(|| cpu))
    }

    /// Device `index` of the registered backend `name`. The same arguments give the same device.
    ///
    /// The error's kind tells a backend that is not linked ([`Registry`](crate::ErrorKind::Registry))
    /// from one that cannot be used on this machine ([`Device`](crate::ErrorKind::Device)).
    pub fn open(name: &str, index: usize) -> Result<Self> {
        registry::open(name, index).cloned()
    }

    /// A device around a backend that you built, for instance from a context of your own. It gets
    /// the kernels registered for `info`'s name, and `info` itself need not be registered.
    pub fn from_backend(info: &'static BackendInfo, index: usize, backend: impl Backend) -> Self {
        Self(Handle::Built(Arc::new(State::new(info, index, Box::new(backend)))))
    }

    pub(super) fn leak(info: &'static BackendInfo, index: usize, backend: Box<dyn Backend>) -> &'static Self {
        let state = Box::leak(Box::new(State::new(info, index, backend)));
        Box::leak(Box::new(Self(Handle::Registered(state))))
    }

    pub(crate) fn parse(text: &str) -> Result<&'static Self> {
        let (name, index) = text.split_once(':').unwrap_or((text, "0"));
        let index =
            index.parse().map_err(|_| error!(Device, "{text:?} is no device; write one as `cpu` or `cuda:0`"))?;
        registry::open(name, index)
    }

    #[inline]
    fn state(&self) -> &State {
        match &self.0 {
            Handle::Registered(state) => state,
            Handle::Built(state) => state,
        }
    }

    /// The name of its backend.
    pub fn name(&self) -> &'static str {
        self.state().info.name()
    }

    /// Its number among its backend's devices.
    pub fn index(&self) -> usize {
        self.state().index
    }

    /// The dtypes that it stores.
    #[inline]
    pub fn dtypes(&self) -> DTypeSet {
        self.state().info.dtypes()
    }

    /// Whether its memory is ordinary host memory.
    #[inline]
    pub fn is_host(&self) -> bool {
        self.state().is_host
    }

    /// Its backend.
    #[inline]
    pub fn backend(&self) -> &dyn Backend {
        &*self.state().backend
    }

    /// Its backend as the concrete type, for that backend's own kernels.
    pub fn backend_as<B: Backend>(&self) -> Result<&B> {
        let backend: &dyn Any = self.backend();
        backend.downcast_ref().ok_or_else(|| error!(Device, "device {self} is not a `{}`", std::any::type_name::<B>()))
    }

    /// Waits until all the work given to it is done.
    pub fn synchronize(&self) -> Result<()> {
        self.backend().synchronize()
    }

    #[inline]
    pub(crate) fn backend_id(&self) -> BackendId {
        self.state().id
    }

    #[inline]
    pub(crate) fn check_stores(&self, dtype: DType) -> Result<()> {
        if self.dtypes().contains(dtype) { Ok(()) } else { Err(registry::no_storage(self, dtype)) }
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.state(), other.state())
    }
}

impl Eq for Device {}

impl std::hash::Hash for Device {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.state(), state);
    }
}

/// Reads `name` or `name:index`, and opens that device.
impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).cloned()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0, self.name(), self.index()) {
            (Handle::Registered(_), "cpu", 0) => f.write_str("cpu"),
            (Handle::Registered(_), name, index) => write!(f, "{name}:{index}"),
            (Handle::Built(state), name, index) => write!(f, "{name}:{index} (built at {state:p})"),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
