//! The CUDA kernels of the elementwise ops: an expression for each.

use axten_backend_cuda::{Elementwise, Instance, Source, elementwise, list_instances, source};
use axten_infershape_macros::kernel;
use axten_tensor_core::{DType, Operand, Output, Result};

use crate::rules::{Domain, Usual, usual_power};
use crate::*;

const HELPERS: Source = source!(file "arithmetic.cuh");

/// Numbers take the dtype of the last tensor, since the first of `where` is its condition.
fn run<const N: usize>(expression: &Elementwise<N>, inputs: [Operand<'_>; N], out: Output<'_>) -> Result<()> {
    let dtype = inputs.iter().rev().find_map(|input| input.dtype()).unwrap_or(out.meta().dtype());
    // SAFETY: this crate's expressions touch no memory, and are defined for all values.
    unsafe { expression.run_with_numbers_as(dtype, inputs, out) }
}

/// The instances that tests compile: one for each kind of element that takes its own way through the helpers.
fn samples<const N: usize>(expression: &'static Elementwise<N>, domain: Domain) -> Vec<Instance<'static>> {
    let dtypes = [DType::I8, DType::U64, DType::F16, DType::Complex128].into_iter().filter(|&dtype| domain.has(dtype));
    dtypes.map(|dtype| expression.instances([dtype; N], dtype)[usize::from(dtype == DType::U64)].clone()).collect()
}

macro_rules! kernels {
    ($($name:ident: $op:ident, $domain:ident, |$($input:ident),+| $expression:literal;)*) => {$(
        mod $name {
            use super::*;

            static EXPRESSION: Elementwise<{ [$(stringify!($input)),+].len() }> =
                elementwise!(|$($input),+| $expression, after HELPERS);

            list_instances!(samples(&EXPRESSION, Domain::$domain));

            #[kernel(op = $op, backend = "cuda")]
            pub(super) fn on_cuda($($input: Operand<'_>,)+ out: Output<'_>) -> Result<()> {
                run(&EXPRESSION, [$($input),+], out)
            }
        }
    )*};
}

kernels! {
    add: AddOp, NUMBERS, |a, b| "wrapping(a) + wrapping(b)";
    sub: SubOp, NUMBERS, |a, b| "wrapping(a) - wrapping(b)";
    mul: MulOp, NUMBERS, |a, b| "product(a, b)";
    div: DivOp, NUMBERS, |a, b| "quotient(a, b)";
    equal: EqualOp, ANY, |a, b| "are_equal(a, b)";
    not_equal: NotEqualOp, ANY, |a, b| "!are_equal(a, b)";
    less: LessOp, ORDERED, |a, b| "a < b";
    less_equal: LessEqualOp, ORDERED, |a, b| "a <= b";
    logical_and: LogicalAndOp, ANY, |a, b| "cast<bool>(a) && cast<bool>(b)";
    logical_or: LogicalOrOp, ANY, |a, b| "cast<bool>(a) || cast<bool>(b)";
    logical_xor: LogicalXorOp, ANY, |a, b| "cast<bool>(a) != cast<bool>(b)";
    logical_not: LogicalNotOp, ANY, |x| "!cast<bool>(x)";
    minimum: MinimumOp, ORDERED, |a, b| "lesser(a, b)";
    maximum: MaximumOp, ORDERED, |a, b| "greater(a, b)";
    clamp: ClampOp, ORDERED, |x, min, max| "lesser(greater(x, min), max)";
    where_cond: WhereCondOp, ANY, |condition, a, b| "cast<bool>(condition) ? a : b";
    neg: NegOp, NUMBERS, |x| "negated(x)";
    abs: AbsOp, REALS, |x| "magnitude(x)";
    sqrt: SqrtOp, FLOATS, |x| "sqrt(x)";
    exp: ExpOp, FLOATS, |x| "exp(x)";
    log: LogOp, FLOATS, |x| "log(x)";
    tanh: TanhOp, FLOATS, |x| "tanh(x)";
    sin: SinOp, FLOATS, |x| "sin(x)";
    cos: CosOp, FLOATS, |x| "cos(x)";
    erf: ErfOp, FLOATS, |x| "erf(x)";
    sigmoid: SigmoidOp, FLOATS, |x| "logistic(x)";
}

#[kernel(op = GreaterOp, backend = "cuda")]
fn greater_on_cuda(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
    less::on_cuda(b, a, out)
}

#[kernel(op = GreaterEqualOp, backend = "cuda")]
fn greater_equal_on_cuda(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
    less_equal::on_cuda(b, a, out)
}

static POWER: Elementwise<2> = elementwise!(|a, b| "power(a, b)", after HELPERS);

list_instances!(samples(&POWER, Domain::REALS));

#[kernel(op = PowOp, backend = "cuda")]
fn pow_on_cuda(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
    match usual_power(a, b) {
        Some(Usual::Square) => mul::on_cuda(a, a, out),
        Some(Usual::Root) => sqrt::on_cuda(a, out),
        Some(Usual::Reciprocal) => div::on_cuda(1.into(), a, out),
        None => run(&POWER, [a, b], out),
    }
}
