//! The inputs and the output of an elementwise op, which are the same on every backend.

use super::{Arg, FromArg, Input, Output, ParamKind, Pass, Passed, RuleParam, TensorArg};
use crate::{
    AsTensor, Complex, DType, Device, F8E4M3, F8E5M2, Meta, Result, Scalar, Tensor, TensorMut, TensorRef, WriteOnly,
    bail, bf16, f16,
};

/// An input that is a tensor, a number, or the call's own destination, as a kernel receives it.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    /// A tensor on the op's device.
    Tensor(&'a TensorRef<'a>),
    /// A number, which takes no memory on any device.
    Scalar(Scalar),
    /// The destination as it stands, with this dtype. It holds no borrow: read it through the output.
    InPlace(DType),
}

impl Operand<'_> {
    /// Its dtype. A number has none of its own.
    #[inline]
    pub fn dtype(self) -> Option<DType> {
        match self {
            Self::Tensor(tensor) => Some(tensor.dtype()),
            Self::InPlace(dtype) => Some(dtype),
            Self::Scalar(_) => None,
        }
    }
}

/// An [`Operand`] as a shape rule sees it.
#[derive(Clone, Copy, Debug)]
pub enum OperandMeta<'a> {
    /// A tensor, which may be the destination.
    Tensor(&'a Meta),
    /// A number.
    Scalar(Scalar),
}

/// Stands for the destination of an `_into` call among its operands, where a borrow of it could not.
///
/// ```
/// use axten_ops_math::sub_into;
/// use axten_tensor_core::{InPlace, Tensor};
///
/// let mut x = Tensor::from_vec(vec![1, 2, 3], [3])?;
/// sub_into(10, InPlace::of(&x), x.view_mut()?)?;
/// assert_eq!(x.to_vec::<i32>()?, [9, 8, 7]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct InPlace {
    pub(super) meta: Meta,
    pub(super) device: Device,
}

impl InPlace {
    /// The stand-in for `destination`.
    #[inline]
    pub fn of(destination: impl AsTensor) -> Self {
        let destination = destination.as_tensor();
        Self { meta: destination.meta(), device: destination.device().clone() }
    }
}

impl Input for InPlace {
    #[inline]
    fn arg(&self) -> Arg<'_> {
        Arg::InPlace(self)
    }
}

impl Input for Scalar {
    #[inline]
    fn arg(&self) -> Arg<'_> {
        Arg::Scalar(*self)
    }
}

impl<'a> FromArg<'a> for Operand<'a> {
    const KIND: ParamKind = ParamKind::Operand;

    #[inline]
    fn from_arg(arg: &Arg<'a>) -> Result<Self> {
        match *arg {
            Arg::Tensor(tensor) => Ok(Self::Tensor(tensor)),
            Arg::Scalar(value) => Ok(Self::Scalar(value)),
            Arg::InPlace(destination) => Ok(Self::InPlace(destination.meta.dtype())),
            _ => Err(arg.unexpected(ParamKind::Operand)),
        }
    }
}

impl<'a> RuleParam<'a> for OperandMeta<'a> {
    const KIND: ParamKind = ParamKind::Operand;
    type Held = Result<Meta, Self>;

    #[inline(always)]
    fn hold(arg: &Arg<'a>) -> Result<Self::Held> {
        Ok(match *arg {
            Arg::Tensor(tensor) => Ok(tensor.meta()),
            Arg::Meta(meta) | Arg::InPlace(InPlace { meta, .. }) => Err(Self::Tensor(meta)),
            Arg::Scalar(value) => Err(Self::Scalar(value)),
            _ => return Err(arg.unexpected(ParamKind::Operand)),
        })
    }

    #[inline]
    fn lend(held: &'a Self::Held) -> Self {
        held.as_ref().map_or_else(|ready| *ready, Self::Tensor)
    }
}

impl<T: TensorArg> Pass<OperandMeta<'_>> for T {
    #[inline(always)]
    fn pass(&self) -> Result<Passed<'_>> {
        Ok(Passed::One(self.tensor_arg()))
    }
}

impl Pass<OperandMeta<'_>> for InPlace {
    #[inline(always)]
    fn pass(&self) -> Result<Passed<'_>> {
        Ok(Passed::One(self.arg()))
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Pass<OperandMeta<'_>> for $type {
            #[inline(always)]
            fn pass(&self) -> Result<Passed<'_>> {
                Ok(Passed::One(Arg::Scalar((*self).into())))
            }
        }

        impl From<$type> for Operand<'_> {
            #[inline]
            fn from(value: $type) -> Self {
                Self::Scalar(value.into())
            }
        }
    )*};
}

numbers!(Scalar, bool, i8, i16, i32, i64, u8, u16, u32, u64, F8E4M3, F8E5M2, f16, bf16, f32, f64);
numbers!(Complex<f32>, Complex<f64>);

impl<'a, T: AsTensor> From<&'a T> for Operand<'a> {
    #[inline]
    fn from(tensor: &'a T) -> Self {
        Self::Tensor(tensor.as_tensor())
    }
}

impl From<InPlace> for Operand<'_> {
    #[inline]
    fn from(destination: InPlace) -> Self {
        Self::InPlace(destination.meta.dtype())
    }
}

/// The `N` inputs of an elementwise loop: an array or a tuple of tensors, numbers and [`Operand`]s.
pub trait Operands<'a, const N: usize> {
    /// Each as an operand.
    fn operands(self) -> [Operand<'a>; N];
}

impl<'a, T: Into<Operand<'a>>, const N: usize> Operands<'a, N> for [T; N] {
    #[inline(always)]
    fn operands(self) -> [Operand<'a>; N] {
        self.map(
            #[inline(always)]
            |input| input.into(),
        )
    }
}

macro_rules! tuples {
    ($($count:literal: $($type:ident $index:tt)*;)*) => {$(
        impl<'a, $($type: Into<Operand<'a>>),*> Operands<'a, $count> for ($($type,)*) {
            #[inline(always)]
            fn operands(self) -> [Operand<'a>; $count] {
                [$(self.$index.into()),*]
            }
        }
    )*};
}

tuples! {
    1: A 0;
    2: A 0 B 1;
    3: A 0 B 1 C 2;
    4: A 0 B 1 C 2 D 3;
    5: A 0 B 1 C 2 D 3 E 4;
    6: A 0 B 1 C 2 D 3 E 4 F 5;
}

/// Where an elementwise loop writes: a kernel's [`Output`], a [`TensorMut`] or a [`WriteOnly`].
#[derive(Debug)]
pub struct Target<'a>(Place<'a>);

#[derive(Debug)]
enum Place<'a> {
    New(Output<'a>),
    Readable(TensorMut<'a>),
    WriteOnly(WriteOnly<'a>),
}

impl<'a> From<Output<'a>> for Target<'a> {
    #[inline]
    fn from(output: Output<'a>) -> Self {
        Self(output.given().map_or_else(Place::New, Place::Readable))
    }
}

impl<'a> From<TensorMut<'a>> for Target<'a> {
    #[inline]
    fn from(tensor: TensorMut<'a>) -> Self {
        Self(Place::Readable(tensor))
    }
}

impl<'a> From<WriteOnly<'a>> for Target<'a> {
    #[inline]
    fn from(tensor: WriteOnly<'a>) -> Self {
        Self(Place::WriteOnly(tensor))
    }
}

impl Target<'_> {
    /// Lends it to `body`. If one of `inputs` is [in place](Operand::InPlace), its elements are initialised.
    ///
    /// # Safety
    ///
    /// If `body` returns `Ok`, it has written every element.
    #[inline(always)]
    pub unsafe fn write(self, inputs: &[Operand<'_>], body: impl FnOnce(&WriteOnly<'_>) -> Result<()>) -> Result<()> {
        /// A kernel may swallow an error or a panic and return `Ok`, and must not hand out stale memory then.
        struct Unfinished<'a, 'b>(&'a mut WriteOnly<'b>);

        impl Drop for Unfinished<'_, '_> {
            #[cold]
            fn drop(&mut self) {
                let _ = self.0.fill(0);
            }
        }

        let is_read = inputs.iter().any(|input| matches!(input, Operand::InPlace(_)));
        match self.0 {
            Place::Readable(tensor) => body(&tensor.into_write_only()),
            _ if is_read => bail!(Argument, "`InPlace` stands for a destination, so it needs the `_into` call"),
            Place::WriteOnly(tensor) => body(&tensor),
            Place::New(output) => {
                // SAFETY: `body` writes every element, or else the guard does.
                let mut tensor = unsafe { output.uninit()? };
                let guard = Unfinished(&mut tensor);
                body(guard.0).map(|()| std::mem::forget(guard))
            }
        }
    }
}

impl super::Op {
    /// The allocating call of an op with one tensor output. Unlike a typed call, it is compiled once for all ops.
    #[doc(hidden)]
    #[inline(never)]
    pub fn call_for_tensor(&'static self, args: &[Arg<'_>]) -> Result<Tensor> {
        super::call::<Meta>(self, args)
    }

    /// The same for the `_into` call.
    #[doc(hidden)]
    #[inline(never)]
    pub fn call_into_tensor(&'static self, args: &[Arg<'_>], out: TensorMut<'_>) -> Result<()> {
        super::call_into::<Meta>(self, args, out)
    }
}
