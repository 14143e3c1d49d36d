//! One row of an op's table: its arguments, and what must come of them.

use std::cell::LazyCell;
use std::fmt::Write;

use axten_tensor_core::{Attr, Attrs, DType, Destination, Device, ErrorKind, Input, Layout, Op, Result, Tensor};

use crate::array::{Array, Match};
use crate::layouts::{describe, scattered, shifted};
use crate::operand::{Source, Target};
use crate::runner::{Checked, Runner, Stop, needs, require, require_error};

type MakeAttr<'a> = Box<dyn Fn(&Device) -> Result<Attr> + 'a>;
type Place = fn(&[usize]) -> Layout;

/// A call by name. It ends with [`gives`](Self::gives) or [`fails`](Self::fails).
#[must_use]
pub struct Call<'a, 's> {
    runner: &'a mut Runner<'s>,
    row: Row<'a>,
}

/// Data is made only when a case runs, so that a filter saves the time for it.
struct Row<'a> {
    op: &'static str,
    name: String,
    /// All that the device must store. The first chooses the kernel.
    dtypes: Vec<DType>,
    inputs: Vec<Box<dyn Fn() -> Source + 'a>>,
    attrs: Vec<(&'static str, MakeAttr<'a>)>,
    stands_on: Option<&'static str>,
    rule: Match,
}

impl<'s> Runner<'s> {
    pub fn op(&mut self, op: &'static str) -> Call<'_, 's> {
        self.covered.insert(op);
        let (name, dtypes, inputs, attrs) = (format!("{op}/"), Vec::new(), Vec::new(), Vec::new());
        Call { runner: self, row: Row { op, name, dtypes, inputs, attrs, stands_on: None, rule: Match::Bits } }
    }
}

impl<'a> Call<'a, '_> {
    /// Adds an input of random bits.
    pub fn input(self, dtype: DType, layout: Layout) -> Self {
        let seed = self.row.inputs.len() as u64 + 1;
        self.input_from(dtype, layout, move |len| Array::noise(dtype, len, seed))
    }

    /// Adds an input whose storage `make` gives, for a number of elements.
    pub fn input_from(self, dtype: DType, layout: Layout, make: impl Fn(usize) -> Array + 'a) -> Self {
        let mut call = self.needs(dtype).note(format_args!("{dtype} {}", describe(&layout)));
        call.row.inputs.push(Box::new(move || Source::new(make(layout.span().end), &layout)));
        call
    }

    /// Adds an input that holds `values`.
    pub fn input_of(self, values: Array) -> Self {
        self.input_from(values.dtype, crate::layouts::plain(&values.shape), move |_| values.clone())
    }

    pub fn attr(self, name: &'static str, value: impl Into<Attr>) -> Self {
        let value = value.into();
        let shown = match &value {
            Attr::Scalar(value) => value.to_string(),
            Attr::Ints(values) => format!("{values:?}"),
            Attr::DType(dtype) => dtype.to_string(),
            other => format!("{other:?}"),
        };
        self.attr_on(name, &shown, move |_| Ok(value.clone()))
    }

    /// Sets an attribute that has tensors on the device.
    pub fn attr_on(mut self, name: &'static str, shown: &str, make: impl Fn(&Device) -> Result<Attr> + 'a) -> Self {
        self.row.attrs.push((name, Box::new(make)));
        self.note(format_args!("{name}={shown}"))
    }

    /// Adds to the case's name.
    pub fn note(mut self, text: impl std::fmt::Display) -> Self {
        let gap = if self.row.name.ends_with('/') { "" } else { " " };
        write!(self.row.name, "{gap}{text}").expect("a string takes any text");
        self
    }

    /// Skips the row on a device that does not store `dtype`.
    pub fn needs(mut self, dtype: DType) -> Self {
        self.row.dtypes.push(dtype);
        self
    }

    /// Skips the row on a backend that has neither a kernel of its own for it, nor one for `op`.
    pub fn stands_on(mut self, op: &'static str) -> Self {
        self.row.stands_on = Some(op);
        self
    }

    /// Lets any NaN stand for another.
    pub fn any_nan(mut self) -> Self {
        self.row.rule = Match::AnyNan;
        self
    }

    /// Also lets a float be off by this many units in the last place.
    pub fn within(mut self, ulps: u8) -> Self {
        self.row.rule = Match::Within(ulps);
        self
    }

    /// Checks the allocating call, and `_into` a contiguous and a strided destination, against what
    /// `reference` makes of the inputs.
    pub fn gives(self, reference: impl Fn(&[Array]) -> Array) {
        self.gives_all(&|inputs| vec![reference(inputs)]);
    }

    /// As [`gives`](Self::gives), for any number of outputs.
    pub fn gives_all(self, reference: &dyn Fn(&[Array]) -> Vec<Array>) {
        let Self { runner, row } = self;
        let data = LazyCell::new(|| {
            let sources = row.sources();
            let expected = reference(&sources.iter().map(|source| source.values.clone()).collect::<Vec<_>>());
            (sources, expected)
        });
        let forms: [(_, Option<Place>); _] =
            [("allocating", None), ("into contiguous", Some(shifted)), ("into strided", Some(scattered))];
        for (form, place) in forms {
            runner.case(format!("{}, {form}", row.name), &row.dtypes, |device| {
                let op = row.find(device)?;
                let (sources, expected) = &*data;
                expected.iter().try_for_each(|output| needs(device, output.dtype))?;
                let (inputs, attrs) = row.arguments(sources, device)?;
                match place {
                    None => row.allocate(op, &inputs, &attrs, expected, device)?,
                    Some(place) => row.write(op, &inputs, &attrs, expected, place, device)?,
                }
                let mut pairs = sources.iter().zip(&inputs);
                pairs.try_for_each(|(source, input)| {
                    source.values.require_in("the input afterwards", input, Match::Bits)
                })
            });
        }
    }

    /// Checks that the call is an error of this kind, whose message has `mention` in it.
    pub fn fails(self, kind: ErrorKind, mention: &str) {
        let Self { runner, row } = self;
        runner.case(format!("{}, refused", row.name), &row.dtypes, |device| {
            let op = row.find(device)?;
            let (inputs, attrs) = row.arguments(&row.sources(), device)?;
            let error = require_error(op.call(&erased(&inputs), &attrs), kind)?;
            require!(error.to_string().contains(mention), "expected an error that says {mention:?}, got: {error}");
            Ok(())
        });
    }
}

impl Row<'_> {
    fn sources(&self) -> Vec<Source> {
        self.inputs.iter().map(|make| make()).collect()
    }

    fn arguments(&self, sources: &[Source], device: &Device) -> Result<(Vec<Tensor>, Attrs)> {
        let inputs = sources.iter().map(|source| source.upload(device)).collect::<Result<_>>()?;
        let mut attrs = Attrs::new();
        for (name, make) in &self.attrs {
            attrs.set(*name, make(device)?);
        }
        Ok((inputs, attrs))
    }

    /// The op, if the backend can run it. `Op::supports` would skip a kernel that is registered
    /// twice, which must fail.
    fn find(&self, device: &Device) -> Checked<&'static Op> {
        let (op, dtype) = (Op::find(self.op)?, self.dtypes[0]);
        let has = |op: &Op, backend| {
            op.kernels().iter().any(|kernel| kernel.backend() == backend && kernel.dtypes().contains(dtype))
        };
        let own = Some(device.name());
        if op.is_view() || has(op, own) {
            return Ok(op);
        }
        let base = self.stands_on.map(Op::find).transpose()?;
        match [Some(op), base].into_iter().flatten().find(|op| !has(op, own) && !has(op, None)) {
            Some(missing) => Err(Stop::Skipped(format!("no `{}` kernel for {dtype}", missing.name()))),
            None => Ok(op),
        }
    }

    fn allocate(
        &self,
        op: &'static Op,
        inputs: &[Tensor],
        attrs: &Attrs,
        expected: &[Array],
        device: &Device,
    ) -> Checked {
        let outputs = op.call(&erased(inputs), attrs)?;
        require!(outputs.len() == expected.len(), "expected {} outputs, got {}", expected.len(), outputs.len());
        for (output, expected) in outputs.iter().zip(expected) {
            let output: &Tensor = output.downcast_ref()?;
            require!(output.device() == device, "the result is on {}", output.device());
            require!(!op.is_view() || output.shares_storage(&inputs[0]), "the view is a copy");
            expected.require_in("the result", output, self.rule)?;
        }
        Ok(())
    }

    fn write(
        &self,
        op: &'static Op,
        inputs: &[Tensor],
        attrs: &Attrs,
        expected: &[Array],
        place: Place,
        device: &Device,
    ) -> Checked {
        let targets = expected.iter().map(|output| Target::new(output.dtype, &place(&output.shape), device));
        let mut targets = targets.collect::<Result<Vec<_>>>()?;
        let views = targets.iter_mut().map(|target| target.view_mut().map(Destination::from));
        op.call_into(&erased(inputs), attrs, &mut views.collect::<Result<Vec<_>>>()?)?;
        targets.into_iter().zip(expected).try_for_each(|(target, expected)| target.require(expected, self.rule))
    }
}

fn erased(inputs: &[Tensor]) -> Vec<&dyn Input> {
    inputs.iter().map(|input| input as _).collect()
}
