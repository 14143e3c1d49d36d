//! How a kernel receives its parameters.

use std::slice;

use super::output::Slot;
use super::{Arg, FromArg, Output, OutputKind, OutputMeta, Param, ParamKind};
use crate::{AsTensor, Device, Meta, Result, TensorMut, TensorRef, Value, error};

/// What one of a kernel's parameters stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The op's input or attribute of the same name.
    Argument {
        /// What that must be.
        kind: ParamKind,
        /// Whether it may be absent.
        optional: bool,
    },
    /// The op's next output.
    Output(OutputKind),
    /// Something that the device gives, such as the device itself or its stream.
    Context,
}

/// A type that a kernel can take.
///
/// - Inputs and attributes are the types that implement [`FromArg`].
/// - Outputs are [`TensorMut`] and mutable accessors, which start as zeros; [`Output`], which
///   leaves the choice to the kernel; a `Vec` of one of those; and `&mut V` for a [`Value`].
/// - `&Device` is a context, and a backend may add its own.
///
/// `Via` only keeps the implementation for every `FromArg` apart from the others. Leave it out.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take a parameter of type `{Self}`",
    note = "an input is an `Accessor` or a `&TensorRef`; an output is an `AccessorMut`, a `TensorMut` or an `Output`",
    note = "an attribute has the type that the op gives it"
)]
pub trait KernelParam<'a, Via = ()>: Sized {
    /// What it stands for.
    const ROLE: Role;

    /// For the op's output at `position`, or a list from there on, refuses what [`take`](Self::take) would.
    /// All outputs are checked before any is taken, and so perhaps zeroed.
    #[inline]
    fn check_output(_call: &KernelCall<'a>, _position: usize) -> Result<()> {
        Ok(())
    }

    /// Gets it from the call. For an argument, `index` is its position among the op's parameters.
    fn take(call: &mut KernelCall<'a>, index: usize) -> Result<Self>;
}

/// A call that has passed its shape rule, from which a kernel takes its parameters.
pub struct KernelCall<'a> {
    pub(super) params: &'static [Param],
    pub(super) args: &'a [Arg<'a>],
    pub(super) device: &'a Device,
    pub(super) slots: slice::IterMut<'a, Slot>,
    pub(super) outputs: slice::Iter<'a, OutputMeta>,
}

impl<'a> KernelCall<'a> {
    /// The device that the op runs on.
    #[inline]
    pub fn device(&self) -> &'a Device {
        self.device
    }

    /// Each output that is not yet taken: what the rule said of it, and the caller's destination if there is one.
    /// An output that is not a tensor is an error.
    #[inline]
    pub fn outputs(&self) -> impl Iterator<Item = Result<(&'a Meta, Option<&TensorRef<'_>>)>> {
        self.outputs.clone().zip(self.slots.as_slice()).map(|(meta, slot)| {
            Ok((meta.tensor()?, if let Slot::Given { tensor, .. } = slot { Some(tensor.as_tensor()) } else { None }))
        })
    }

    /// The next output, which must be a tensor.
    #[inline]
    pub fn next_output(&mut self) -> Result<Output<'a>> {
        let (slot, meta) = self.next_slot()?;
        Ok(Output { slot, meta: meta.tensor()?, device: self.device })
    }

    #[inline]
    fn next_slot(&mut self) -> Result<(&'a mut Slot, &'a OutputMeta)> {
        self.slots
            .next()
            .zip(self.outputs.next())
            .ok_or_else(|| error!(Kernel, "the kernel takes more outputs than the op has"))
    }
}

impl std::fmt::Debug for KernelCall<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "KernelCall({:?}, on {})", self.args, self.device)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, P: FromArg<'a>> KernelParam<'a, Arg<'static>> for P {
    const ROLE: Role = Role::Argument { kind: P::KIND, optional: P::OPTIONAL };

    #[inline]
    fn take(call: &mut KernelCall<'a>, index: usize) -> Result<Self> {
        P::from_arg(&call.args[index]).map_err(|error| error.for_argument(call.params[index].name))
    }
}

impl<'a> KernelParam<'a> for &'a Device {
    const ROLE: Role = Role::Context;

    #[inline]
    fn take(call: &mut KernelCall<'a>, _: usize) -> Result<Self> {
        Ok(call.device)
    }
}

impl<'a> KernelParam<'a> for Output<'a> {
    const ROLE: Role = Role::Output(OutputKind::Tensor);

    #[inline]
    fn take(call: &mut KernelCall<'a>, _: usize) -> Result<Self> {
        call.next_output()
    }
}

impl<'a> KernelParam<'a> for TensorMut<'a> {
    const ROLE: Role = Role::Output(OutputKind::Tensor);

    fn take(call: &mut KernelCall<'a>, _: usize) -> Result<Self> {
        call.next_output()?.zeroed()
    }
}

impl<'a> KernelParam<'a> for Vec<Output<'a>> {
    const ROLE: Role = Role::Output(OutputKind::TensorList);

    fn take(call: &mut KernelCall<'a>, _: usize) -> Result<Self> {
        (0..call.outputs.len()).map(|_| call.next_output()).collect()
    }
}

impl<'a> KernelParam<'a> for Vec<TensorMut<'a>> {
    const ROLE: Role = Role::Output(OutputKind::TensorList);

    fn take(call: &mut KernelCall<'a>, index: usize) -> Result<Self> {
        Vec::<Output<'_>>::take(call, index)?.into_iter().map(Output::zeroed).collect()
    }
}

#[diagnostic::do_not_recommend]
impl<'a, V: Value + Default> KernelParam<'a> for &'a mut V {
    const ROLE: Role = Role::Output(OutputKind::Value);

    fn take(call: &mut KernelCall<'a>, _: usize) -> Result<Self> {
        match call.next_slot()? {
            (slot, OutputMeta::Value { id, .. }) if *id == std::any::TypeId::of::<V>() => slot.value(),
            (_, other) => Err(error!(Kernel, "the kernel takes a `{}` for {other:?}", std::any::type_name::<V>())),
        }
    }
}

/// What a kernel may return: nothing, or a `Result<()>`.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "a kernel returns nothing or `Result<()>`, not `{Self}`",
    note = "outputs are parameters"
)]
pub trait KernelReturn {
    fn into_result(self) -> Result<()>;
}

impl KernelReturn for () {
    #[inline]
    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl KernelReturn for Result<()> {
    #[inline]
    fn into_result(self) -> Result<()> {
        self
    }
}
