//! Kernels, and finding the one for a device and a dtype.

use std::fmt;
use std::panic::Location;
use std::sync::{Mutex, OnceLock};

use super::{KernelCall, Op};
use crate::backend::BackendId;
use crate::error::listed;
use crate::registry::{linked, lock, registered_twice};
use crate::{DType, DTypeSet, Device, Error, Result, error};

pub(super) type KernelFn = for<'a> fn(&mut KernelCall<'a>) -> Result<()>;

/// One kernel of an op, for one backend or all, and for some dtypes or all. `#[kernel]` makes it.
pub struct Kernel {
    op: &'static Op,
    backend: Option<&'static str>,
    by_dtype: [Option<KernelFn>; DType::ALL.len()],
    location: &'static Location<'static>,
}

impl Kernel {
    #[doc(hidden)]
    #[track_caller]
    pub const fn new(op: &'static Op, backend: Option<&'static str>, mut instances: &[(DTypeSet, KernelFn)]) -> Self {
        let mut by_dtype: [Option<KernelFn>; _] = [None; _];
        while let [(dtypes, run), rest @ ..] = instances {
            let mut index = 0;
            while index < by_dtype.len() {
                if dtypes.contains(DType::ALL[index]) {
                    assert!(by_dtype[index].is_none(), "a dtype comes twice in `dtypes`");
                    by_dtype[index] = Some(*run);
                }
                index += 1;
            }
            instances = rest;
        }
        Self { op, backend, by_dtype, location: Location::caller() }
    }

    /// The backend that it is for, or `None` if it serves every backend that has no kernel of its own.
    pub fn backend(&self) -> Option<&'static str> {
        self.backend
    }

    /// The dtypes that it takes.
    pub fn dtypes(&self) -> DTypeSet {
        DType::ALL.into_iter().filter(|&dtype| self.by_dtype[dtype as usize].is_some()).collect()
    }

    /// Registers a kernel that was not linked, such as one from a plug-in.
    pub fn register(&'static self) -> Result<()> {
        static REGISTERING: Mutex<()> = Mutex::new(());
        let _turn = lock(&REGISTERING);
        let mut end = self.op.kernel_list();
        while let Some(node) = end.get() {
            if std::ptr::eq(node.kernel, self) {
                return Ok(());
            }
            let shared = self.dtypes().iter().find(|&dtype| node.kernel.dtypes().contains(dtype));
            if let Some(dtype) = shared.filter(|_| node.kernel.backend == self.backend) {
                return Err(node.kernel.clash(self, dtype));
            }
            end = &node.next;
        }
        end.get_or_init(|| Node::new(self, OnceLock::new()));
        Ok(())
    }

    #[cold]
    fn clash(&self, other: &Self, dtype: DType) -> Error {
        let what =
            format_args!("the {dtype} kernel of `{}` for {}", self.op.name(), self.backend.unwrap_or("all backends"));
        registered_twice(what, self.location, other.location)
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.backend.unwrap_or("any backend"))?;
        match self.dtypes() {
            DTypeSet::ALL => f.write_str(" (any dtype)"),
            dtypes => write!(f, " ({dtypes})"),
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {self}", self.op.name())
    }
}

/// An op's kernels: a list that only grows, so that calls read it without a lock.
#[doc(hidden)]
#[derive(Default)]
pub struct KernelTable(OnceLock<Link>);

type Link = OnceLock<Box<Node>>;

struct Node {
    kernel: &'static Kernel,
    backend: Option<BackendId>,
    next: Link,
}

impl Node {
    fn new(kernel: &'static Kernel, next: Link) -> Box<Self> {
        Box::new(Self { kernel, backend: kernel.backend.map(BackendId::of), next })
    }
}

impl KernelTable {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }
}

impl Op {
    #[inline]
    fn kernel_list(&self) -> &Link {
        self.kernels.0.get_or_init(|| {
            let own = linked::<Kernel>().filter(|kernel| std::ptr::eq(kernel.op.kernels, self.kernels));
            own.fold(Link::new(), |next, kernel| Node::new(kernel, next).into())
        })
    }

    #[inline]
    fn nodes(&self) -> impl Iterator<Item = &Node> {
        std::iter::successors(self.kernel_list().get(), |node| node.next.get()).map(|node| &**node)
    }

    /// Its kernels, by backend.
    pub fn kernels(&self) -> Vec<&'static Kernel> {
        let mut kernels: Vec<_> = self.nodes().map(|node| node.kernel).collect();
        kernels.sort_by_key(|kernel| (kernel.backend, kernel.dtypes().iter().next()));
        kernels
    }

    /// Whether it has a kernel for this device and dtype.
    pub fn supports(&self, device: &Device, dtype: DType) -> bool {
        device.dtypes().contains(dtype) && self.find_kernel(device, Some(dtype)).is_ok()
    }

    /// A call with no tensor in or out has no dtype, and takes a kernel that is for all.
    #[inline(always)]
    pub(super) fn find_kernel(&self, device: &Device, dtype: Option<DType>) -> Result<KernelFn> {
        let (backend, dtype) = (device.backend_id(), dtype.unwrap_or(DType::Bool));
        let mut found: Option<(&Node, KernelFn)> = None;
        for node in self.nodes().filter(|node| node.backend.is_none_or(|id| id == backend)) {
            match (node.kernel.by_dtype[dtype as usize], found) {
                (None, _) => {}
                (Some(run), None) => found = Some((node, run)),
                (Some(_), Some((best, _))) if best.backend == node.backend => {
                    return Err(best.kernel.clash(node.kernel, dtype));
                }
                (Some(run), Some(_)) if node.backend.is_some() => found = Some((node, run)),
                (Some(_), Some(_)) => {}
            }
        }
        found.map(|(_, run)| run).ok_or_else(|| self.no_kernel(device, dtype))
    }

    #[cold]
    fn no_kernel(&self, device: &Device, dtype: DType) -> Error {
        error!(
            Registry,
            "no kernel for {dtype} on backend `{}` is linked (registered: {}). To link one, turn on that backend's \
             feature, or name the crate that has the kernel: `use its_name as _;`",
            device.name(),
            listed(self.kernels())
        )
    }
}
