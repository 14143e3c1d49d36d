//! Accessors as a kernel's parameters.

use axten_tensor_core::{
    Arg, Element, FromArg, KernelCall, KernelParam, Layout, Output, OutputKind, ParamKind, Result, Role, TensorMut,
    TensorRef,
};

use crate::open::Form;
use crate::{Accessor, AccessorMut, IntoAccessor, PackedAccessor, PackedAccessorMut, PackedIndex, ReadWrite};

macro_rules! parameters {
    ($([$($generics:tt)*] $input:ty, $output:ty;)*) => {$(
        impl<'a, $($generics)*> FromArg<'a> for $input {
            const KIND: ParamKind = ParamKind::Tensor;

            #[inline]
            fn from_arg(arg: &Arg<'a>) -> Result<Self> {
                <&TensorRef<'a>>::from_arg(arg)?.open()
            }
        }

        impl<'a, $($generics)*> KernelParam<'a> for $output {
            const ROLE: Role = Role::Output(OutputKind::Tensor);

            #[inline]
            fn take(call: &mut KernelCall<'a>, _: usize) -> Result<Self> {
                zeroed(checked::<Self>(call.next_output()?)?)
            }
        }

        // The orphan rule needs a type of this crate among the trait's arguments.
        impl<'a, $($generics)*> KernelParam<'a, ReadWrite> for Vec<$output> {
            const ROLE: Role = Role::Output(OutputKind::TensorList);

            fn take(call: &mut KernelCall<'a>, index: usize) -> Result<Self> {
                let outputs = <Vec<Output<'a>> as KernelParam<'a>>::take(call, index)?;
                let outputs = outputs.into_iter().map(checked::<$output>).collect::<Result<Vec<_>>>()?;
                outputs.into_iter().map(zeroed).collect()
            }
        }
    )*};
}

parameters! {
    [T: Element, const N: usize] Accessor<'a, T, N>, AccessorMut<'a, T, N>;
    [T: Element, const N: usize, I: PackedIndex] PackedAccessor<'a, T, N, I>, PackedAccessorMut<'a, T, N, I>;
}

/// An output that can have the kernel's accessor, and has been neither written nor allocated.
enum Checked<'a> {
    Given(TensorMut<'a>),
    New(Output<'a>),
}

#[inline]
fn checked<'a, A: Form<'a>>(output: Output<'a>) -> Result<Checked<'a>> {
    let (meta, device) = (output.meta(), output.device());
    let check = || {
        let shape = meta.known_shape().map_err(|error| error.context("the kernel must use `Output::set`"))?;
        Ok(match output.given() {
            Ok(tensor) => {
                A::check(meta.dtype(), tensor.layout(), device)?;
                tensor.data_ptr()?;
                Checked::Given(tensor)
            }
            Err(output) => {
                A::check(meta.dtype(), &Layout::contiguous(shape)?, device)?;
                Checked::New(output)
            }
        })
    };
    check().map_err(|error: axten_tensor_core::Error| error.context("the kernel's accessor does not suit the output"))
}

#[inline]
fn zeroed<'a, A: Form<'a, Mode = ReadWrite>>(output: Checked<'a>) -> Result<A> {
    match output {
        Checked::Given(mut tensor) => tensor.fill(0).and_then(|()| tensor.open()),
        Checked::New(output) => output.zeroed()?.open(),
    }
}
