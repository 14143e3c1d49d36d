//! Ops: one shape rule and any number of kernels, called with types or by name.
//!
//! The `#[op]` and `#[kernel]` macros only translate signatures. Every form of call packs its
//! arguments as [`Arg`]s and takes the same steps, which are in `call`.

mod arg;
mod attrs;
mod by_name;
mod call;
mod from_arg;
mod host_read;
mod kernel;
mod kernel_call;
mod operand;
mod output;
mod pass;
mod prepared;
mod schema;
pub mod signature;

use std::fmt;
use std::panic::Location;
use std::sync::LazyLock;

pub use arg::{Arg, Input, Passed};
pub use attrs::{Attr, Attrs};
use call::Caller;
pub use call::{call, call_into, infer};
pub use from_arg::{FromArg, RuleParam};
pub use host_read::{Counts, HostRead};
pub use kernel::{Kernel, KernelTable};
pub use kernel_call::{KernelCall, KernelParam, KernelReturn, Role};
pub use operand::{InPlace, Operand, OperandMeta, Operands, Target};
pub use output::{Destination, Output, Outputs, PerOutput};
pub use pass::{Count, Pass, TensorArg};
pub use prepared::Prepared;
pub use schema::{Arity, OutputKind, OutputMeta, Param, ParamKind};

use crate::error::listed;
use crate::registry::{Entry, Registry};
use crate::{Error, Result, error};

/// A registered op, with all that a graph executor needs: its schema, inference and calls.
///
/// ```
/// # use {axten_backend_cpu as _, axten_ops_tile as _};
/// use axten_tensor_core::{Attrs, DType, Meta, Op, Tensor};
///
/// let tile = Op::find("tile")?;
/// let attrs = Attrs::new().with("repeats", [2, 2]);
///
/// let inferred = tile.infer(&[&Meta::from_signed([-1, 3], DType::F32)?], &attrs)?;
/// assert_eq!(inferred[0].tensor()?.to_signed(), [-1, 6]);
///
/// let outputs = tile.call(&[&Tensor::ones([4, 3], DType::F32)?], &attrs)?;
/// assert_eq!(outputs[0].downcast_ref::<Tensor>()?.shape(), [8, 6]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub struct Op {
    name: &'static str,
    summary: &'static str,
    params: &'static [Param],
    outputs: &'static [OutputKind],
    /// The first parameter that may choose the kernel by its dtype.
    dispatch: usize,
    is_view: bool,
    rule: Rule,
    /// Kept apart, so that the op has nothing mutable and the compiler can treat it as a constant.
    kernels: &'static KernelTable,
    location: &'static Location<'static>,
}

type Rule = fn(&[Arg<'_>], &mut PerOutput<OutputMeta>) -> Result<()>;

static OPS: LazyLock<Registry<Op>> = LazyLock::new(Registry::linked);

impl Op {
    #[doc(hidden)]
    #[track_caller]
    pub const fn new<S: signature::Signature>(
        summary: &'static str,
        dispatch: usize,
        is_view: bool,
        rule: Rule,
        kernels: &'static KernelTable,
    ) -> Self {
        let (name, params, outputs) = (S::NAME, S::PARAMS, S::OUTPUTS);
        Self { name, summary, params, outputs, dispatch, is_view, rule, kernels, location: Location::caller() }
    }

    /// The op of this name. The error lists those that there are.
    pub fn find(name: &str) -> Result<&'static Self> {
        OPS.find(name)?.ok_or_else(|| {
            let known = listed(Self::all().into_iter().map(Self::name));
            error!(
                Registry,
                "no op `{name}` is linked (linked: {known}). To link an op's crate, name it: `use its_name as _;`"
            )
        })
    }

    /// Every registered op, by name.
    pub fn all() -> Vec<&'static Self> {
        OPS.all()
    }

    /// Registers an op that was not linked, such as one from a plug-in.
    pub fn register(&'static self) -> Result<()> {
        OPS.insert(self)
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The first paragraph of its documentation.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// Its inputs and attributes, in the order of its shape rule.
    pub fn params(&self) -> &'static [Param] {
        self.params
    }

    /// Its inputs, in the order that a call by name takes them.
    pub fn inputs(&self) -> impl Iterator<Item = &'static Param> + use<> {
        self.params.iter().filter(|param| param.kind.is_input())
    }

    /// Its attributes.
    pub fn attributes(&self) -> impl Iterator<Item = &'static Param> + use<> {
        self.params.iter().filter(|param| !param.kind.is_input())
    }

    /// The attribute of this name. The error lists those that there are.
    pub fn attribute(&self, name: &str) -> Result<&'static Param> {
        self.attributes().find(|param| param.name == name).ok_or_else(|| self.no_attribute(name))
    }

    fn no_attribute(&self, name: &str) -> Error {
        error!(Argument, "there is no attribute `{name}` (it takes {})", listed(self.attributes())).in_op(self.name)
    }

    /// What it returns.
    pub fn outputs(&self) -> &'static [OutputKind] {
        self.outputs
    }

    /// How many inputs of each sort it takes.
    pub const fn arity(&self) -> Arity {
        Arity::of(self.params)
    }

    /// Whether it only maps a layout, so that its result shares its input's storage.
    pub fn is_view(&self) -> bool {
        self.is_view
    }
}

impl Entry for Op {
    const KIND: &str = "op";

    fn name(&self) -> &'static str {
        self.name
    }

    fn location(&self) -> &'static Location<'static> {
        self.location
    }
}

/// Its name and parameters.
impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name, if self.params.is_empty() { String::new() } else { listed(self.params) })
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
