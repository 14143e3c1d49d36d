//! The backends that are linked into this program.

use std::fmt;
use std::panic::Location;
use std::sync::{LazyLock, Mutex};

use super::{Backend, Device};
use crate::error::listed;
use crate::registry::{Entry, Registry, lock};
use crate::{DType, DTypeSet, Error, Result, error};

/// A backend's entry in the registry. Link it with [`register_backend!`](crate::register_backend).
pub struct BackendInfo {
    name: &'static str,
    dtypes: DTypeSet,
    open: fn(usize) -> Result<Box<dyn Backend>>,
    location: &'static Location<'static>,
    opened: Mutex<Vec<&'static Device>>,
}

/// Registers the [`BackendInfo`] in a `static` at link time.
#[macro_export]
macro_rules! register_backend {
    ($info:path) => {
        $crate::__private::submit! { $crate::__private::Linked::<$crate::BackendInfo>(&$info) }
    };
}

static BACKENDS: LazyLock<Registry<BackendInfo>> = LazyLock::new(Registry::linked);

impl BackendInfo {
    /// Describes a backend that stores `dtypes`. `open` is given a device's index, the first time
    /// that it is asked for. Its error should say what is missing, and how to get it.
    #[track_caller]
    pub const fn new(name: &'static str, dtypes: DTypeSet, open: fn(usize) -> Result<Box<dyn Backend>>) -> Self {
        Self { name, dtypes, open, location: Location::caller(), opened: Mutex::new(Vec::new()) }
    }

    /// The name that devices and kernels know it by.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The dtypes that it stores.
    #[inline]
    pub fn dtypes(&self) -> DTypeSet {
        self.dtypes
    }

    /// Every registered backend, by name.
    pub fn all() -> Vec<&'static Self> {
        BACKENDS.all()
    }

    /// Every pair of backend and dtype that has storage.
    pub fn keys() -> Vec<(&'static str, DType)> {
        Self::all().into_iter().flat_map(|info| info.dtypes.iter().map(|dtype| (info.name, dtype))).collect()
    }

    /// Registers a backend that was not linked, such as one from a plug-in.
    pub fn register(&'static self) -> Result<()> {
        BACKENDS.insert(self)
    }
}

impl Entry for BackendInfo {
    const KIND: &str = "backend";

    fn name(&self) -> &'static str {
        self.name
    }

    fn location(&self) -> &'static Location<'static> {
        self.location
    }
}

impl fmt::Display for BackendInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.dtypes)
    }
}

impl fmt::Debug for BackendInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(super) fn open(name: &str, index: usize) -> Result<&'static Device> {
    let info = BACKENDS.find(name)?.ok_or_else(|| not_linked(name))?;
    let mut opened = lock(&info.opened);
    if let Some(device) = opened.iter().find(|device| device.index() == index) {
        return Ok(device);
    }
    let backend = (info.open)(index)
        .map_err(|cause| error!(Device, "backend `{name}` is linked, but {name}:{index} cannot be used: {cause}"))?;
    let device = Device::leak(info, index, backend);
    opened.push(device);
    Ok(device)
}

fn not_linked(name: &str) -> Error {
    let remedy = match name {
        "cpu" => "depend on `axten`, or on `axten-backend-cpu` and write `use axten_backend_cpu as _;`",
        _ => "depend on the crate that provides it, and name that crate in your source: `use its_name as _;`",
    };
    error!(Registry, "no backend `{name}` is linked: {remedy} (linked: {})", listed(BackendInfo::all()))
}

#[cold]
pub(super) fn no_storage(device: &Device, dtype: DType) -> Error {
    error!(
        Registry,
        "device {device} has no storage for {dtype}, only for {} (registered: {})",
        device.dtypes(),
        listed(BackendInfo::all())
    )
}

/// A backend's name as a number, so that finding a kernel compares no strings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BackendId(usize);

impl BackendId {
    pub fn of(name: &'static str) -> Self {
        static NAMES: Mutex<Vec<&str>> = Mutex::new(Vec::new());
        let mut names = lock(&NAMES);
        Self(names.iter().position(|&known| known == name).unwrap_or_else(|| {
            names.push(name);
            names.len() - 1
        }))
    }
}
