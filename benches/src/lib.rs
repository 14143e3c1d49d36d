//! axten's side of the benchmarks: what a declared case means in its API.
//!
//! `cargo xtask bench` drives the programs in `src/bin`. `cargo bench` runs those in `benches`.

#![forbid(unsafe_code)]

use std::iter::zip;

use anyhow::{Result, ensure};
use axten::Input;
use axten::prelude::*;
use axten_bench_harness::{self as harness, Case, check};

/// The arguments of a case, ready to call with.
pub struct Arguments {
    /// The op's inputs, in order.
    pub tensors: Vec<Tensor>,
    /// The whole buffer that each is a view of.
    buffers: Vec<Tensor>,
    op: &'static Op,
    attrs: Attrs,
}

impl Arguments {
    /// The same views, of copies of the buffers on `device`.
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let buffers = self.buffers.iter().map(|buffer| buffer.to_device(device)).collect::<axten::Result<Vec<_>>>()?;
        let views = zip(&buffers, &self.tensors).map(|(to, x)| to.as_strided(x.shape(), x.strides(), x.offset()));
        Ok(Self { tensors: views.collect::<axten::Result<_>>()?, buffers, op: self.op, attrs: self.attrs.clone() })
    }
}

/// Random arguments for `case`, on the host.
pub fn input(case: &Case) -> Result<Arguments> {
    let op = Op::find(case.op.name())?;
    let mut arguments = Arguments { tensors: Vec::new(), buffers: Vec::new(), op, attrs: Attrs::new() };
    for (operand, bytes) in case.split_input(&case.random_input()) {
        let buffer = Tensor::from_bytes(bytes, [operand.len], operand.dtype.to_string().parse()?)?;
        arguments.tensors.push(buffer.as_strided(&operand.shape, &operand.strides, operand.offset)?);
        arguments.buffers.push(buffer);
    }
    for (name, value) in case.attributes() {
        arguments.attrs.set(&name, op.attribute(&name)?.parse(&value)?);
    }
    Ok(arguments)
}

/// Makes the allocating call of `case`: by name, unless the op has cases so small that the cost of
/// that would show, or is a view that must then be copied.
#[inline]
pub fn call(case: &Case, arguments: &Arguments) -> axten::Result<Tensor> {
    let x = &arguments.tensors[0];
    match &case.op {
        harness::Op::Tile { repeats } => x.tile(repeats),
        harness::Op::TileGrad { repeats } => x.tile_grad(&case.shape, repeats),
        harness::Op::Contiguous => x.copy(),
        harness::Op::Permute { axes } => x.permute(axes)?.copy(),
        harness::Op::Flip { axes } => x.flip(axes)?.copy(),
        harness::Op::Add(_) => x + &arguments.tensors[1],
        harness::Op::Mul(_) => x * &arguments.tensors[1],
        harness::Op::Exp => x.exp(),
        harness::Op::Softmax { axis } => x.softmax(*axis),
        harness::Op::Sum(over) => x.sum(&over.axes, false),
        harness::Op::Max(over) => x.max(&over.axes, false),
        harness::Op::Argmax { axis } => x.argmax(*axis),
        harness::Op::Matmul { .. } => x.matmul(&arguments.tensors[1]),
        _ => by_name(arguments),
    }
}

fn by_name(Arguments { tensors, op, attrs, .. }: &Arguments) -> axten::Result<Tensor> {
    let inputs: Vec<&dyn Input> = tensors.iter().map(|tensor| tensor as _).collect();
    op.call(&inputs, attrs)?.swap_remove(0).downcast()
}

/// Checks that `y` is the result of `case` on `arguments`. All are on the host.
pub fn verify(case: &Case, arguments: &Arguments, y: &Tensor) -> Result<()> {
    ensure!(y.is_contiguous(), "the output is a strided view");
    let mut input = Vec::with_capacity(case.input_size());
    for buffer in &arguments.buffers {
        input.extend_from_slice(buffer.as_bytes()?);
    }
    check(case, &input, y.shape(), y.as_bytes()?)
}
