//! Calls by name: inputs in order, attributes by name, outputs as values.

use super::call::{infer, run};
use super::output::Slot;
use super::{
    Arg, Attrs, Caller, Destination, Input, Op, OutputMeta, Param, ParamKind, Passed, PerOutput, Prepared, attrs,
};
use crate::error::{in_op, listed};
use crate::{Dims, Result, SmallVec, Value, bail, error};

/// Inputs are matched to the op's in order. An optional one is left out by ending the list early,
/// or by [`Arg::Absent`]. A list takes all the inputs that the others leave, or one [`Arg::List`].
impl Op {
    /// Runs the op, and returns its outputs.
    pub fn call(&'static self, inputs: &[&dyn Input], attrs: &Attrs) -> Result<Vec<Box<dyn Value>>> {
        call(self, inputs, attrs)
    }

    /// Runs the op, and writes its outputs to `destinations`.
    pub fn call_into(
        &'static self,
        inputs: &[&dyn Input],
        attrs: &Attrs,
        destinations: &mut [Destination<'_>],
    ) -> Result<()> {
        self.bind(inputs, attrs, |args| run(self, args, Some(destinations), |_| Ok(())))
    }

    /// Runs only the shape rule. Inputs may be [`Meta`](crate::Meta)s, with unknown extents.
    pub fn infer(&self, inputs: &[&dyn Input], attrs: &Attrs) -> Result<Vec<OutputMeta>> {
        let mut outputs = PerOutput::new();
        self.bind(inputs, attrs, |args| infer(self, args, |args| (self.rule)(args, &mut outputs)))?;
        Ok(outputs.to_vec())
    }

    /// Calls `body` with an argument for each parameter.
    fn bind<R>(&self, inputs: &[&dyn Input], attrs: &Attrs, body: impl FnOnce(&[Arg<'_>]) -> Result<R>) -> Result<R> {
        let mut passed = SmallVec::<Passed<'_>, 6>::new();
        in_op(self.name, || self.match_params(inputs, attrs, &mut passed))?;
        body(&passed.iter().map(Passed::arg).collect::<Dims<_>>())
    }

    fn match_params<'a>(
        &self,
        inputs: &[&'a dyn Input],
        attrs: &'a Attrs,
        passed: &mut SmallVec<Passed<'a>, 6>,
    ) -> Result<()> {
        if let Some((name, _)) = attrs.iter().find(|&(name, _)| self.attributes().all(|param| param.name != name)) {
            return Err(self.no_attribute(name));
        }
        let wrong_count = || error!(Argument, "got {} inputs, but it takes: {}", inputs.len(), listed(self.inputs()));
        let needed = |params: &[Param]| params.iter().filter(|param| param.kind.is_input() && !param.optional).count();
        let mut rest = inputs;
        for (index, param) in self.params.iter().enumerate() {
            if !param.kind.is_input() {
                passed.push(attribute(param, attrs).map_err(|error| error.for_argument(param.name))?);
                continue;
            }
            let spare = rest.len().saturating_sub(needed(&self.params[index + 1..]));
            let (taken, argument) = match (param.kind, rest.first().map(|&input| input.arg())) {
                _ if param.optional && spare == 0 => (0, Passed::One(Arg::Absent)),
                (ParamKind::TensorList, Some(list @ (Arg::List(_) | Arg::Absent))) => (1, Passed::One(list)),
                (ParamKind::TensorList, _) => (spare, Passed::list(rest[..spare].iter().map(|&input| input.arg()))),
                (_, Some(input)) => (1, Passed::One(input)),
                (_, None) => return Err(wrong_count()),
            };
            rest = &rest[taken..];
            passed.push(argument);
        }
        if rest.is_empty() { Ok(()) } else { Err(wrong_count()) }
    }
}

impl Prepared {
    /// As [`Op::call`].
    pub fn call(&mut self, inputs: &[&dyn Input], attrs: &Attrs) -> Result<Vec<Box<dyn Value>>> {
        call((self.op(), self), inputs, attrs)
    }

    /// As [`Op::call_into`].
    pub fn call_into(
        &mut self,
        inputs: &[&dyn Input],
        attrs: &Attrs,
        destinations: &mut [Destination<'_>],
    ) -> Result<()> {
        self.op().bind(inputs, attrs, |args| run((self.op(), self), args, Some(destinations), |_| Ok(())))
    }
}

fn call(caller: impl Caller, inputs: &[&dyn Input], attrs: &Attrs) -> Result<Vec<Box<dyn Value>>> {
    caller
        .op()
        .bind(inputs, attrs, |args| run(caller, args, None, |slots| slots.iter_mut().map(Slot::take_boxed).collect()))
}

fn attribute<'a>(param: &Param, attrs: &'a Attrs) -> Result<Passed<'a>> {
    match (attrs.get(param.name), param.default) {
        (Some(attr), _) => attr.pass_as(param.kind),
        (None, Some(default)) => attrs::convert(default, param.kind),
        (None, None) if param.optional => Ok(Passed::One(Arg::Absent)),
        (None, None) => bail!(Argument, "missing; it is {}", param.kind.description()),
    }
}
