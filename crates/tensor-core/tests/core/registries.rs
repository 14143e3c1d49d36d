//! Finding backends, ops and kernels.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::DType::*;
use axten_tensor_core::ErrorKind::{self, Registry};
use axten_tensor_core::{
    Backend, BackendInfo, DTypeSet, Device, Meta, Op, Result, Tensor, TensorMut, TensorRef, register_backend,
};

use crate::mock;
use crate::support::Table;

fn open(_: usize) -> Result<Box<dyn Backend>> {
    Ok(Box::new(mock::Mock::default()))
}

static TWIN: BackendInfo = BackendInfo::new("twin", DTypeSet::ALL, open);
static OTHER_TWIN: BackendInfo = BackendInfo::new("twin", DTypeSet::ALL, open);
register_backend!(TWIN);
register_backend!(OTHER_TWIN);

/// The error says so, and gives two different places in this file.
#[track_caller]
fn assert_names_both<T: std::fmt::Debug>(result: Result<T>) {
    let message = result.unwrap_err().to_string();
    let places = message.split_once("registered twice: at ").and_then(|(_, places)| places.split_once(" and at "));
    assert!(places.is_some_and(|(a, b)| a != b && a.contains(file!()) && b.contains(file!())), "{message}");
}

#[test]
fn backends() -> Result<()> {
    static LATE: BackendInfo = BackendInfo::new("late", DTypeSet::ALL, open);
    static LATER: BackendInfo = BackendInfo::new("late", DTypeSet::ALL, open);
    let mut table = Table::default();
    let keys = [("cpu", F64), ("mock", F32), ("mock", F64)];
    table.equal(keys.map(|key| BackendInfo::keys().contains(&key)), [true, true, false]);
    table.fails(Device::open("late", 0), Registry, &["no backend `late`", "as _;", "cpu (bool", "mock ("]);
    table.fails(Device::open("mock", 2), ErrorKind::Device, &["is linked, but", "two mock devices"]);
    table.fails("mock:x".parse::<Device>(), ErrorKind::Device, &["mock:x"]);
    LATE.register()?;
    LATE.register()?;
    assert_names_both(LATER.register());
    assert_names_both(Device::open("twin", 0));
    table.equal(Device::open("late", 0)?.name(), "late");
    Ok(())
}

/// Tells which kernel ran.
#[op]
fn which(x: &Meta) -> Result<Meta> {
    Ok(x.clone())
}

#[op(name = "which", link = false)]
fn impostor(x: &Meta) -> Result<Meta> {
    Ok(x.clone())
}

#[op(link = false)]
fn late(x: &Meta) -> Result<Meta> {
    Ok(x.clone())
}

#[kernel(op = which, dtypes = [i32, f32])]
fn anywhere(_x: &TensorRef<'_>, mut out: TensorMut<'_>) -> Result<()> {
    out.fill(1)
}

#[kernel(op = which, backend = "mock", dtypes = [i32, u8])]
fn on_mock(_x: &TensorRef<'_>, mut out: TensorMut<'_>) -> Result<()> {
    out.fill(2)
}

#[kernel(op = which, backend = "mock", dtypes = [u8])]
fn also_on_mock(_x: &TensorRef<'_>, _out: TensorMut<'_>) {}

#[kernel(op = which, backend = "cpu", dtypes = [i64], link = false)]
fn late_on_cpu(_x: &TensorRef<'_>, mut out: TensorMut<'_>) -> Result<()> {
    out.fill(3)
}

#[kernel(op = which, backend = "cpu", link = false)]
fn later_on_cpu(_x: &TensorRef<'_>, _out: TensorMut<'_>) {}

#[test]
fn kernels() -> Result<()> {
    let mut table = Table::default();
    let (cpu, mock) = (Device::cpu()?, mock::device());
    let ran = |dtype, device| which(Tensor::zeros_on([], dtype, device)?)?.to_dtype(I32)?.item::<i32>();
    table.equal([ran(I32, &cpu)?, ran(I32, &mock)?, ran(F32, &mock)?], [1, 2, 1]);
    table.fails(ran(I64, &cpu), Registry, &["which: no kernel for i64", "`cpu`", "any backend (i32, f32)", "as _;"]);
    assert_names_both(ran(U8, &mock));
    LateOnCpuKernel::kernel().register()?;
    assert_names_both(LaterOnCpuKernel::kernel().register());
    table.equal(ran(I64, &cpu)?, 3);
    table.fails(ran(I64, &mock), Registry, &["`mock`", "cpu (i64)"]);
    Ok(())
}

#[test]
fn ops() -> Result<()> {
    Table::default().fails(Op::find("late"), Registry, &["no op `late`", "which", "as _;"]);
    LateOp::op().register()?;
    assert_eq!(Op::find("late")?.name(), "late");
    assert_names_both(ImpostorOp::op().register());
    assert_eq!(Op::find("which")?.summary(), "Tells which kernel ran.");
    Ok(())
}
