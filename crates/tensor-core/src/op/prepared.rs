//! Calls that remember their kernel and their inferred outputs.

use std::any::{Any, TypeId};

use super::kernel::KernelFn;
use super::{Arg, Caller, Op, OutputMeta, ParamKind, PerOutput};
use crate::{DType, Device, Meta, Result, Scalar, ensure};

/// A call that runs the shape rule and looks for the kernel again only when something has changed:
/// a shape, a dtype, the device, an attribute, or a value that the host reads from a tensor.
///
/// It keeps its kernel until then, even if a better one is registered meanwhile.
///
/// Make one with [`Op::prepare`], or with the `prepare` of a typed op.
pub struct Prepared {
    op: &'static Op,
    last: Option<Last>,
}

struct Last {
    args: Vec<Seen>,
    device: Device,
    outputs: PerOutput<OutputMeta>,
    kernel: KernelFn,
}

impl Op {
    /// A call of this op that remembers its work from one use to the next.
    pub const fn prepare(&'static self) -> Prepared {
        Prepared { op: self, last: None }
    }
}

impl Prepared {
    /// The op that it calls.
    pub fn op(&self) -> &'static Op {
        self.op
    }

    /// The outputs that it inferred last, if it has run.
    pub fn outputs(&self) -> Option<&[OutputMeta]> {
        self.last.as_ref().map(|last| &*last.outputs)
    }
}

impl Last {
    #[cold]
    fn new(op: &Op, args: &[Arg<'_>], device: &Device) -> Result<Self> {
        let mut outputs = PerOutput::new();
        let kernel = op.plan(args, device, &mut outputs)?;
        let args = op.params.iter().zip(args).map(|(param, &arg)| Seen::new(param.kind, arg)).collect::<Result<_>>()?;
        Ok(Self { args, device: device.clone(), outputs, kernel })
    }
}

/// The op is given again so that a typed call has it as a constant.
impl Caller for (&'static Op, &mut Prepared) {
    #[inline(always)]
    fn op(&self) -> &'static Op {
        self.0
    }

    #[inline]
    fn with_plan<R>(
        self,
        args: &[Arg<'_>],
        device: &Device,
        body: impl FnOnce(&[OutputMeta], KernelFn) -> Result<R>,
    ) -> Result<R> {
        ensure!(std::ptr::eq(self.0, self.1.op), Argument, "this call was prepared for `{}`", self.1.op.name());
        let last = match &mut self.1.last {
            Some(last) if last.device == *device && Seen::all_match(&last.args, args) => last,
            stale => stale.insert(Last::new(self.0, args, device)?),
        };
        body(&last.outputs, last.kernel)
    }
}

impl std::fmt::Debug for Prepared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Prepared").field("op", &self.op.name()).field("outputs", &self.outputs()).finish()
    }
}

/// All that a shape rule can see of an argument.
enum Seen {
    Absent,
    /// With its bytes, if the host reads it.
    Tensor(Meta, Option<Vec<u8>>),
    InPlace(Meta),
    List(Vec<Seen>),
    Value(TypeId),
    Scalar(Scalar),
    Ints(Vec<i64>),
    Text(String),
    DType(DType),
    /// The device is compared for the call as a whole.
    Device,
}

impl Seen {
    fn new(kind: ParamKind, arg: Arg<'_>) -> Result<Self> {
        Ok(match arg {
            Arg::Absent | Arg::Meta(_) | Arg::PartialCounts(_) => Self::Absent,
            Arg::Tensor(tensor) => {
                Self::Tensor(tensor.meta(), (kind == ParamKind::HostRead).then(|| tensor.to_bytes()).transpose()?)
            }
            Arg::InPlace(destination) => Self::InPlace(destination.meta.clone()),
            Arg::List(items) => Self::List(items.iter().map(|&item| Self::new(kind, item)).collect::<Result<_>>()?),
            Arg::Value(value) => Self::Value((value as &dyn Any).type_id()),
            Arg::Scalar(value) => Self::Scalar(value),
            Arg::Ints(values) => Self::Ints(values.to_vec()),
            Arg::Text(text) => Self::Text(text.to_owned()),
            Arg::DType(dtype) => Self::DType(dtype),
            Arg::Device(_) => Self::Device,
        })
    }

    fn all_match(seen: &[Self], args: &[Arg<'_>]) -> bool {
        seen.len() == args.len() && seen.iter().zip(args).all(|(seen, arg)| seen.matches(arg))
    }

    #[inline]
    fn matches(&self, arg: &Arg<'_>) -> bool {
        match (self, *arg) {
            (Self::Absent, Arg::Absent) | (Self::Device, Arg::Device(_)) => true,
            (Self::Tensor(meta, bytes), Arg::Tensor(tensor)) => {
                let same_bytes = |seen: &Vec<u8>| match tensor.as_bytes() {
                    Ok(bytes) => bytes == seen,
                    Err(_) => tensor.to_bytes().is_ok_and(|bytes| bytes == *seen),
                };
                meta.dtype() == tensor.dtype() && meta.admits(tensor.shape()) && bytes.as_ref().is_none_or(same_bytes)
            }
            (Self::InPlace(seen), Arg::InPlace(destination)) => *seen == destination.meta,
            (Self::List(seen), Arg::List(items)) => Self::all_match(seen, items),
            (Self::Value(seen), Arg::Value(value)) => *seen == (value as &dyn Any).type_id(),
            (Self::Scalar(seen), Arg::Scalar(value)) => seen.is_identical(value),
            (Self::Ints(seen), Arg::Ints(values)) => seen.iter().eq(values),
            (Self::Text(seen), Arg::Text(text)) => seen == text,
            (Self::DType(seen), Arg::DType(dtype)) => *seen == dtype,
            _ => false,
        }
    }
}
