//! Accessors as a kernel's parameters.

use axten_tensor_core::{
    Arg, Element, FromArg, KernelCall, KernelParam, Layout, OutputKind, ParamKind, Result, Role, TensorMut, TensorRef,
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
            fn check_output(call: &KernelCall<'a>, position: usize) -> Result<()> {
                check::<Self>(call, position, 1)
            }

            #[inline]
            fn take(call: &mut KernelCall<'a>, _: usize) -> Result<Self> {
                call.next_output()?.zeroed()?.open()
            }
        }

        // The orphan rule needs a type of this crate among the trait's arguments.
        impl<'a, $($generics)*> KernelParam<'a, ReadWrite> for Vec<$output> {
            const ROLE: Role = Role::Output(OutputKind::TensorList);

            fn check_output(call: &KernelCall<'a>, position: usize) -> Result<()> {
                check::<$output>(call, position, usize::MAX)
            }

            fn take(call: &mut KernelCall<'a>, index: usize) -> Result<Self> {
                <Vec<TensorMut<'a>> as KernelParam<'a>>::take(call, index)?.into_iter().map(IntoAccessor::open).collect()
            }
        }
    )*};
}

parameters! {
    [T: Element, const N: usize] Accessor<'a, T, N>, AccessorMut<'a, T, N>;
    [T: Element, const N: usize, I: PackedIndex] PackedAccessor<'a, T, N, I>, PackedAccessorMut<'a, T, N, I>;
}

/// Checks that `count` outputs from `position` can have the accessor `A`, and neither writes nor allocates a new one.
#[inline]
fn check<'a, A: Form<'a>>(call: &KernelCall<'a>, position: usize, count: usize) -> Result<()> {
    let checked = call.outputs().skip(position).take(count).try_for_each(|output| match output? {
        (meta, Some(given)) => A::check(meta.dtype(), given.layout(), call.device()).and(given.data_ptr().map(drop)),
        (meta, None) => {
            let shape = meta.known_shape().map_err(|error| error.context("the kernel must use `Output::set`"))?;
            A::check(meta.dtype(), &Layout::contiguous(shape)?, call.device())
        }
    });
    checked.map_err(|error| error.context("the kernel's accessor does not suit the output"))
}
