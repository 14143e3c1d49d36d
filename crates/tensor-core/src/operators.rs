//! `+ - * /` and unary `-`. The orphan rule puts them here, so they reach their ops through the registry.
//!
//! Any number may stand on the right. On the left it is an `f64` or an `i64`: with more types to
//! choose from, the compiler could not tell what `(1.0 - &x)?` is.

use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::OnceLock;

use crate::{Arg, Op, OperandMeta, OutputKind, Pass, Result, Tensor, TensorMut, TensorRef, ensure};

/// An op that is looked up at its first use.
struct Operator(&'static str, OnceLock<&'static Op>);

impl Operator {
    #[inline]
    fn apply(&self, operands: &[Arg<'_>]) -> Result<Tensor> {
        self.1.get().copied().map_or_else(|| self.find(operands.len()), Ok)?.call_for_tensor(operands)
    }

    #[cold]
    fn find(&self, operands: usize) -> Result<&'static Op> {
        let op = Op::find(self.0).map_err(|error| error.context("the operators are in `axten_ops_math`"))?;
        let fits = op.params().len() == operands && op.outputs() == [OutputKind::Tensor];
        ensure!(fits, Registry, "an operator needs an op of {operands} operands and one tensor output, but found {op}");
        Ok(self.1.get_or_init(|| op))
    }
}

#[inline(always)]
fn binary(op: &Operator, a: impl Pass<OperandMeta<'static>>, b: impl Pass<OperandMeta<'static>>) -> Result<Tensor> {
    op.apply(&[a.pass()?.arg(), b.pass()?.arg()])
}

macro_rules! operators {
    ($($tensor:ty),*) => {$(
        operators!(@ $tensor: Add add ADD, Sub sub SUB, Mul mul MUL, Div div DIV);

        impl Neg for $tensor {
            type Output = Result<Tensor>;

            #[inline]
            fn neg(self) -> Result<Tensor> {
                NEG.apply(&[crate::TensorArg::tensor_arg(&self)])
            }
        }
    )*};
    (@ $tensor:ty: $($trait:ident $method:ident $op:ident),*) => {$(
        operators!(@one [R: Pass<OperandMeta<'static>>] $tensor, R, $trait $method $op);
        operators!(@one [] f64, $tensor, $trait $method $op);
        operators!(@one [] i64, $tensor, $trait $method $op);
    )*};
    (@one [$($generics:tt)*] $left:ty, $right:ty, $trait:ident $method:ident $op:ident) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Result<Tensor>;

            #[inline]
            fn $method(self, right: $right) -> Result<Tensor> {
                binary(&$op, self, right)
            }
        }
    };
}

static ADD: Operator = Operator("add", OnceLock::new());
static SUB: Operator = Operator("sub", OnceLock::new());
static MUL: Operator = Operator("mul", OnceLock::new());
static DIV: Operator = Operator("div", OnceLock::new());
static NEG: Operator = Operator("neg", OnceLock::new());

operators!(Tensor, &Tensor, TensorRef<'_>, &TensorRef<'_>, &TensorMut<'_>);
