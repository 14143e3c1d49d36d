//! Calls by name, and prepared calls.

use std::cell::Cell;

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::DType::*;
use axten_tensor_core::ErrorKind::{self, Argument, Kernel};
use axten_tensor_core::{
    Attr, Attrs, Counts, DType, HostRead, Input, Meta, Op, Output, Result, Tensor, TensorMut, TensorRef, Value,
    ValueMeta,
};

use crate::mock;
use crate::support::Table;

#[derive(Debug, Default)]
struct Text(String);

impl Value for Text {
    fn kind(&self) -> &'static str {
        "text"
    }
}

#[op]
fn echo(
    #[default(-1)] _axis: i64,
    #[default(0.5)] _scale: f64,
    #[default([1, 2])] _list: &[i64],
    #[default("f32")] _dtype: DType,
    #[default(false)] _flag: bool,
    _len: Option<usize>,
) -> Result<ValueMeta<Text>> {
    Ok(ValueMeta::new())
}

#[kernel(op = echo)]
fn write_down(axis: i64, scale: f64, list: &[i64], dtype: DType, flag: bool, len: Option<usize>, out: &mut Text) {
    out.0 = format!("{axis} {scale} {list:?} {dtype} {flag} {len:?}");
}

#[test]
fn attributes_have_defaults_and_convert_where_nothing_is_lost() -> Result<()> {
    let mut table = Table::default();
    let op = Op::find("echo")?;
    let echo = |name, value: Attr| Ok(op.call(&[], &Attrs::new().with(name, value))?.remove(0).downcast::<Text>()?.0);
    let parsed = |name, text| echo(name, op.attribute(name)?.parse(text)?);
    table.equal(echo("len", 3usize.into())?, "-1 0.5 [1, 2] f32 false Some(3)");
    table.equal(echo("scale", 2.into())?, "-1 2 [1, 2] f32 false None");
    table.equal(echo("list", 7.into())?, "-1 0.5 [7] f32 false None");
    table.equal(echo("list", Tensor::arange(3, U8)?.into())?, "-1 0.5 [0, 1, 2] f32 false None");
    table.equal(echo("axis", Tensor::scalar(4u16)?.into())?, "4 0.5 [1, 2] f32 false None");
    table.equal(parsed("dtype", "bf16")?, "-1 0.5 [1, 2] bf16 false None");
    table.equal(parsed("list", "")?, "-1 0.5 [] f32 false None");
    table.equal(parsed("flag", "True")?, "-1 0.5 [1, 2] f32 true None");
    table.fails(echo("axis", 1.5.into()), Argument, &["echo: argument `axis`", "an integer", "1.5"]);
    table.fails(echo("len", (-1).into()), Argument, &["`len`", "0 or more"]);
    table.fails(echo("axes", 0.into()), Argument, &["no attribute `axes`", "axis: an integer (default -1)"]);
    table.fails(parsed("dtype", "float"), ErrorKind::DType, &["`dtype`", "float", "bf16"]);
    table.fails(parsed("list", "1,x"), Argument, &["`list`", "1,x"]);
    Ok(())
}

#[op]
fn tally(_first: &Meta, _rest: &[Meta], _label: ValueMeta<Text>) -> Result<Meta> {
    Ok(Meta::scalar(I32))
}

#[kernel(op = tally)]
fn count(_first: &TensorRef<'_>, rest: Vec<TensorRef<'_>>, _label: &Text, mut out: TensorMut<'_>) -> Result<()> {
    out.fill(rest.len() as u64)
}

#[op]
fn idle(x: &Meta, _steps: i64) -> Result<Meta> {
    Ok(x.clone())
}

#[kernel(op = idle)]
fn write_nothing(_x: &TensorRef<'_>, _steps: i64, _out: Output<'_>) {}

#[test]
fn inputs_are_matched_in_order() -> Result<()> {
    let mut table = Table::default();
    let (x, label, none) = (Tensor::scalar(0)?, Text::default(), Attrs::new());
    let tally =
        |inputs: &[&dyn Input]| Op::find("tally")?.call(inputs, &none)?[0].downcast_ref::<Tensor>()?.item::<i32>();
    table.equal([tally(&[&x, &label])?, tally(&[&x, &x, &x.view(), &label])?], [0, 2]);
    table.fails(tally(&[&x]), Argument, &["tally", "got 1 inputs", "label"]);
    table.fails(tally(&[&label, &label]), Argument, &["`first`", "a tensor", "text"]);
    table.fails(tally(&[&x.meta(), &label]), Argument, &["`first`", "no data"]);
    table.equal(TallyOp::op().infer(&[&x.meta(), &label], &none)?[0].tensor()?, &Meta::scalar(I32));
    table.fails(TallyOp::op().call_into(&[&x, &label], &none, &mut []), Argument, &["1 destinations, got 0"]);
    table.fails(IdleOp::op().call(&[&x], &none), Argument, &["`steps`", "missing"]);
    table.fails(idle(&x, 1), Kernel, &["idle", "without writing"]);
    Ok(())
}

thread_local! {
    static INFERRED: Cell<usize> = const { Cell::new(0) };
}

#[op]
fn watched(x: &Meta, _read: HostRead<'_>, _counts: Counts<'_>, _scale: f64) -> Result<Meta> {
    INFERRED.set(INFERRED.get() + 1);
    Ok(x.clone())
}

#[kernel(op = watched)]
fn pass_on(
    x: &TensorRef<'_>,
    _read: &TensorRef<'_>,
    _counts: Counts<'_>,
    _scale: f64,
    mut out: TensorMut<'_>,
) -> Result<()> {
    out.copy_from(x)
}

#[test]
fn a_prepared_call_infers_again_exactly_when_something_changed() -> Result<()> {
    let mut table = Table::default();
    let (range, mut prepared) = (|len| Tensor::arange(len, I32), WatchedOp::prepare());
    let mut tensors = [range(2)?, range(2)?, range(2)?];
    let changes = [
        ("first call", 0, range(2)?, 0.0, 1),
        ("nothing", 0, range(2)?, 0.0, 0),
        ("values and strides", 0, range(2)?.flip([0])?, 0.0, 0),
        ("shape", 0, range(3)?, 0.0, 1),
        ("dtype", 0, Tensor::arange(3, F32)?, 0.0, 1),
        ("device", 0, Tensor::arange(3, F32)?.to_device(&mock::device())?, 0.0, 1),
        ("host-read values", 1, range(2)?.flip([0])?, 0.0, 1),
        ("only where those lie", 1, range(2)?.flip([0])?.to_device(&mock::device())?, 0.0, 0),
        ("counts", 2, range(2)?.flip([0])?, 0.0, 1),
        ("the sign of zero", 2, range(2)?.flip([0])?, -0.0, 1),
        ("to NaN", 2, range(2)?.flip([0])?, f64::NAN, 1),
        ("still NaN", 2, range(2)?.flip([0])?, f64::NAN, 0),
    ];
    for (change, index, tensor, scale, inferences) in changes {
        tensors[index] = tensor;
        let [x, read, counts] = &tensors;
        table.equal(prepared.call(x, read, counts, scale)?, x);
        table.equal((change, INFERRED.take()), (change, inferences));
    }
    Ok(())
}

#[test]
fn inputs_on_two_devices_are_refused() -> Result<()> {
    let (here, there) = (Tensor::scalar(0)?, Tensor::zeros_on([], I32, &mock::device())?);
    let result = tally(&here, [&here, &there], &Text::default());
    Table::default().fails(result, ErrorKind::Device, &["`first` is on cpu", "`rest` is on mock:0", "to_device"]);
    Ok(())
}
