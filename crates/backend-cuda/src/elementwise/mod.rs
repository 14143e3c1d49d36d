//! The elementwise loop, around an expression.

mod launch;

use arrayvec::ArrayVec;
use axten_tensor_core::{DType, MapPlan, Operand, Operands, Result, Target, WriteOnly};
pub(crate) use launch::{Launch, Sides};
use launch::{Mode, instance};

use crate::nest::loop_source;
use crate::{Access, Instance, Program, Source, Stream};

/// Makes an [`Elementwise`] of the names of 1 to 6 inputs and a CUDA C++ expression of them.
///
/// With `after SOURCE` behind the expression, that [`Source`] comes first, and may define functions for it.
#[macro_export]
macro_rules! elementwise {
    (|$($input:ident),+| $expression:expr) => {
        $crate::elementwise!(|$($input),+| $expression, after $crate::source!(""))
    };
    (|$($input:ident),+| $expression:expr, after $helpers:expr) => {
        $crate::Elementwise::<{ [$(::core::stringify!($input)),+].len() }>::from_macro(
            &["Out", "axten_mode", "WIDE", $(::core::concat!("Type_", ::core::stringify!($input))),+],
            $helpers,
            $crate::source!(::core::concat!(
                "template <template <class...> class List> using Inputs = List<Out",
                $(", Type_", ::core::stringify!($input),)+
                ">; __device__ inline auto expression(int",
                $(", Wide<Type_", ::core::stringify!($input), "> ", ::core::stringify!($input),)+
                ") { return ", $expression, "\n; }"
            )),
        )
    };
}

/// An expression of `N` inputs that is applied to each element, to keep in a `static`. [`elementwise!`] makes one.
///
/// An input is a tensor with any strides, which is broadcast to the output; a number, which travels with the launch;
/// or [`InPlace`](axten_tensor_core::InPlace) for the output itself. In the expression each has its dtype, or `f32`
/// for a narrower float. The result is cast to the output's dtype. Kernels are compiled for each set of dtypes.
///
/// ```no_run
/// use axten_backend_cuda::{Elementwise, elementwise};
/// use axten_tensor_core::{DType, Device, Tensor};
///
/// static GATED: Elementwise<2> = elementwise! { |gate, up| "gate / (1 + exp(-gate)) * up" };
///
/// let gpu: Device = "cuda:0".parse()?;
/// let (gate, up) = (Tensor::ones_on([2, 9], DType::BF16, &gpu)?, Tensor::ones_on([9], DType::F32, &gpu)?);
/// let mut out = Tensor::zeros_on([2, 9], DType::F16, &gpu)?;
/// // SAFETY: the expression touches no memory.
/// unsafe { GATED.run((&gate, &up), out.view_mut()?)? };
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Elementwise<const N: usize>(pub(crate) Program);

impl<const N: usize> Elementwise<N> {
    #[doc(hidden)]
    pub const fn from_macro(parameters: &'static [&'static str], helpers: Source, expression: Source) -> Self {
        assert!(N <= MapPlan::MAX_INPUTS, "an expression takes up to 6 inputs");
        Self(
            Program::new("elementwise", expression)
                .parameters(parameters)
                .preceded_by(helpers)
                .followed_by(loop_source!("elementwise")),
        )
    }

    /// Its kernels for these dtypes and any layout, with 32-bit and with 64-bit indices.
    pub fn instances(&self, inputs: [DType; N], output: DType) -> [Instance<'_>; 2] {
        [false, true].map(|wide| instance(&self.0, output, &inputs, Mode::Elements, wide))
    }

    /// Those, and the faster ones for large tensors of some layouts.
    pub(crate) fn in_every_mode(&self, inputs: [DType; N], output: DType) -> impl Iterator<Item = Instance<'_>> {
        let modes = [Mode::Elements, Mode::Vectors, Mode::Tiles].into_iter();
        modes.flat_map(move |mode| [false, true].map(|wide| instance(&self.0, output, &inputs, mode, wide)))
    }

    /// Queues it on the current stream of the device of `out`, and writes every element of that. Numbers are `f32`.
    ///
    /// # Safety
    ///
    /// The expression is sound for any elements.
    pub unsafe fn run<'a, 'b>(&self, inputs: impl Operands<'a, N>, out: impl Into<Target<'b>>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.run_with_numbers_as(DType::F32, inputs, out) }
    }

    /// As [`run`](Self::run), with the numbers among `inputs` cast to `dtype`.
    ///
    /// # Safety
    ///
    /// As for `run`.
    pub unsafe fn run_with_numbers_as<'a, 'b>(
        &self,
        dtype: DType,
        inputs: impl Operands<'a, N>,
        out: impl Into<Target<'b>>,
    ) -> Result<()> {
        // SAFETY: the caller's promise; and the program has `N` inputs.
        unsafe { run(&self.0, dtype, &inputs.operands(), out.into()) }
    }
}

unsafe fn run(program: &Program, numbers: DType, inputs: &[Operand<'_>], out: Target<'_>) -> Result<()> {
    // SAFETY: the launch writes every element, and reads them only for an input in place.
    unsafe { out.write(inputs, |out| launch(program, numbers, inputs, out)) }
}

unsafe fn launch(program: &Program, numbers: DType, inputs: &[Operand<'_>], out: &WriteOnly<'_>) -> Result<()> {
    let stream = Stream::current(out.device())?;
    let Some(MapPlan { mut axes, starts, .. }) = MapPlan::new(out.layout(), inputs)? else { return Ok(()) };
    axes.reverse();

    let written = stream.block_of(out.memory()?)?;
    let target = written.at(out.offset().wrapping_add_signed(starts[0]) * out.element_size());
    let (mut sides, mut uses) =
        (Sides::default(), ArrayVec::<_, { MapPlan::SIDES }>::from_iter([(written, Access::Write)]));
    sides.push_memory(target, out.dtype());
    for (input, &start) in inputs.iter().zip(&starts[1..]) {
        match *input {
            Operand::Tensor(tensor) => {
                let read = stream.block_of(tensor.memory()?)?;
                let first = tensor.offset().wrapping_add_signed(start);
                sides.push_memory(read.at(first * tensor.element_size()), tensor.dtype());
                uses.push((read, Access::Read));
            }
            Operand::Scalar(value) => sides.push_number(value.cast_to_bytes(numbers), numbers),
            Operand::InPlace(_) => sides.push_memory(target, out.dtype()),
        }
    }
    // SAFETY: the caller's promise, and the plan stays within the tensors.
    unsafe { Launch { program, stream: &stream, uses: &uses }.run(sides, axes) }
}
