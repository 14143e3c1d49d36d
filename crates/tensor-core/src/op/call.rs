//! The steps of a call: fetch what the host must read, run the rule, find the kernel, run it.
//!
//! They are inlined into each op's typed call, where the op is a constant and most of them vanish.

use super::host_read::with_host_values;
use super::kernel::KernelFn;
use super::output::{Made, Slot};
use super::{Arg, Destination, KernelCall, Op, OutputMeta, Outputs, Param, ParamKind, PerOutput};
use crate::error::in_op;
use crate::{DType, Device, Error, Result, ensure, error};

/// What runs an op: the op itself, or a [`Prepared`](super::Prepared) call that remembers its work.
///
/// It is not exported: an outside caller could pair a kernel with outputs that its rule never gave.
#[doc(hidden)]
pub trait Caller: Sized {
    fn op(&self) -> &'static Op;

    /// Calls `body` with the outputs and the kernel for `args`.
    fn with_plan<R>(
        self,
        args: &[Arg<'_>],
        device: &Device,
        body: impl FnOnce(&[OutputMeta], KernelFn) -> Result<R>,
    ) -> Result<R>;
}

impl Caller for &'static Op {
    #[inline(always)]
    fn op(&self) -> &'static Op {
        self
    }

    #[inline(always)]
    fn with_plan<R>(
        self,
        args: &[Arg<'_>],
        device: &Device,
        body: impl FnOnce(&[OutputMeta], KernelFn) -> Result<R>,
    ) -> Result<R> {
        let mut outputs = PerOutput::new();
        let kernel = self.plan(args, device, &mut outputs)?;
        body(&outputs, kernel)
    }
}

/// The typed allocating call.
#[doc(hidden)]
#[inline(always)]
pub fn call<O: Outputs>(caller: impl Caller, args: &[Arg<'_>]) -> Result<O::Values> {
    run(
        caller,
        args,
        None,
        #[inline(always)]
        |slots| O::collect(&mut Made(slots.iter_mut())),
    )
}

/// The typed `_into` call.
#[doc(hidden)]
#[inline(always)]
pub fn call_into<O: Outputs>(caller: impl Caller, args: &[Arg<'_>], destinations: O::Destinations<'_>) -> Result<()> {
    let mut erased = PerOutput::new();
    O::erase(destinations, &mut erased);
    run(caller, args, Some(&mut erased), |_| Ok(()))
}

/// Inference: `rule` is the op's shape rule, typed or not.
#[doc(hidden)]
pub fn infer<R>(op: &Op, args: &[Arg<'_>], rule: impl FnOnce(&[Arg<'_>]) -> Result<R>) -> Result<R> {
    in_op(op.name, || with_host_values(op.params, args, rule))
}

#[inline(always)]
pub(super) fn run<R>(
    caller: impl Caller,
    args: &[Arg<'_>],
    destinations: Option<&mut [Destination<'_>]>,
    finish: impl FnOnce(&mut [Slot]) -> Result<R>,
) -> Result<R> {
    let op = caller.op();
    let result = with_host_values(
        op.params,
        args,
        #[inline(always)]
        move |args| {
            let device = op.device_of(args)?;
            caller.with_plan(
                args,
                device,
                #[inline(always)]
                move |outputs, kernel| {
                    // One output, which is by far the most usual, is not worth a list.
                    let (mut one, mut many);
                    let slots: &mut [Slot] = if outputs.len() == 1 {
                        one = [Slot::Empty];
                        &mut one
                    } else {
                        many = outputs.iter().map(|_| Slot::Empty).collect::<PerOutput<_>>();
                        &mut many
                    };
                    if let Some(destinations) = destinations {
                        let (given, needed) = (destinations.len(), outputs.len());
                        ensure!(given == needed, Argument, "expected {needed} destinations, got {given}");
                        for ((slot, destination), meta) in slots.iter_mut().zip(destinations).zip(outputs) {
                            // SAFETY: the slots do not outlive this closure, nor do the destinations end in it.
                            *slot = unsafe { Slot::given(destination, meta, device)? };
                        }
                    }
                    kernel(&mut KernelCall {
                        params: op.params,
                        args,
                        device,
                        slots: slots.iter_mut(),
                        outputs: outputs.iter(),
                    })?;
                    ensure!(
                        slots.iter().all(Slot::is_written),
                        Kernel,
                        "the kernel returned without writing an output"
                    );
                    finish(slots)
                },
            )
        },
    );
    result.map_err(|error| error.in_op(op.name))
}

impl Op {
    /// Runs the rule, and finds the kernel.
    #[inline(always)]
    pub(super) fn plan(
        &self,
        args: &[Arg<'_>],
        device: &Device,
        outputs: &mut PerOutput<OutputMeta>,
    ) -> Result<KernelFn> {
        (self.rule)(args, outputs)?;
        let of_output = || outputs.iter().find_map(|output| output.tensor().ok()).map(|meta| meta.dtype());
        self.find_kernel(device, self.input_dtype(args).or_else(of_output))
    }

    /// The dtype of the input that chooses the kernel.
    #[inline(always)]
    fn input_dtype(&self, args: &[Arg<'_>]) -> Option<DType> {
        self.params.iter().zip(args).skip(self.dispatch).find_map(|(param, arg)| match (param.kind, arg) {
            (ParamKind::Operand, Arg::InPlace(destination)) => Some(destination.meta.dtype()),
            (ParamKind::Tensor | ParamKind::Operand, Arg::Tensor(tensor))
            | (ParamKind::TensorList, Arg::List([Arg::Tensor(tensor), ..])) => Some(tensor.dtype()),
            _ => None,
        })
    }

    /// The one device of the inputs, or the CPU if there are none.
    #[inline(always)]
    fn device_of<'a>(&self, args: &[Arg<'a>]) -> Result<&'a Device> {
        let mut found = None;
        for (param, arg) in self.params.iter().zip(args) {
            match (param.kind, arg) {
                (ParamKind::Tensor | ParamKind::Operand, Arg::Tensor(tensor)) => {
                    agree(&mut found, param, tensor.home())?;
                }
                (ParamKind::Operand, Arg::InPlace(destination)) => agree(&mut found, param, &destination.device)?,
                (ParamKind::Device, Arg::Device(device)) => agree(&mut found, param, device)?,
                (ParamKind::TensorList, Arg::List(items)) => {
                    for item in *items {
                        let Arg::Tensor(tensor) = item else { return Err(refused(param, item)) };
                        agree(&mut found, param, tensor.home())?;
                    }
                }
                (_, Arg::Meta(_) | Arg::PartialCounts(_)) => return Err(refused(param, arg)),
                _ => {}
            }
        }
        match found {
            Some((_, device)) => Ok(device),
            None => Device::cpu_ref(),
        }
    }
}

/// Notes the first input's device, and checks each later one against it.
#[inline(always)]
fn agree<'a>(found: &mut Option<(&'static str, &'a Device)>, param: &Param, device: &'a Device) -> Result<()> {
    let (name, (first, there)) = (param.name, *found.get_or_insert((param.name, device)));
    ensure!(there == device, Device, "`{first}` is on {there} but `{name}` is on {device}; use `to_device`");
    Ok(())
}

#[cold]
fn refused(param: &Param, arg: &Arg<'_>) -> Error {
    match arg {
        Arg::Meta(_) | Arg::PartialCounts(_) => error!(Argument, "it has no data, which only inference can do without"),
        _ => arg.unexpected(ParamKind::Tensor),
    }
    .for_argument(param.name)
}
