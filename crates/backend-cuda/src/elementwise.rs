//! The elementwise loop: the launch of `kernels/elementwise.cu`.

use arrayvec::ArrayVec;
use axten_tensor_core::{CopyAxis, DType, Dims, MapPlan, Operand, Operands, Result, Target, WriteOnly, ensure};

use crate::nest::{self, Fields};
use crate::{Access, Argument, ByValue, Grid, Instance, Parameter, Program, Source, Stream};

/// The bytes that one instruction loads or stores.
const VECTOR: usize = 16;

/// The most loops, as in the kernel. With more that cannot be merged, an output has 2^37 elements.
const MOST_AXES: usize = 36;

const LOOP: Source = Source {
    file: "kernels/nest.cuh",
    line: 1,
    text: concat!(
        include_str!("kernels/nest.cuh"),
        "#line 1 \"kernels/elementwise.cu\"\n",
        include_str!("kernels/elementwise.cu")
    ),
};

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
            &["Out", "WIDE", $(::core::concat!("Type_", ::core::stringify!($input))),+],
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
/// for a narrower float. The result is cast to the output's dtype. One kernel is compiled for each set of dtypes.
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
pub struct Elementwise<const N: usize>(Program);

impl<const N: usize> Elementwise<N> {
    #[doc(hidden)]
    pub const fn from_macro(parameters: &'static [&'static str], helpers: Source, expression: Source) -> Self {
        assert!(N <= MapPlan::MAX_INPUTS, "an expression takes up to 6 inputs");
        Self(Program::new("elementwise", expression).parameters(parameters).preceded_by(helpers).followed_by(LOOP))
    }

    /// Its kernels for these dtypes, with 32-bit and with 64-bit indices.
    pub fn instances(&self, inputs: [DType; N], output: DType) -> [Instance<'_>; 2] {
        [false, true].map(|wide| instance(&self.0, &inputs, output, wide))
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

fn instance<'a>(program: &'a Program, inputs: &[DType], output: DType, wide: bool) -> Instance<'a> {
    let inputs = inputs.iter().map(|&dtype| Parameter::Type(dtype));
    program.instance([output.into(), wide.into()].into_iter().chain(inputs))
}

/// The kernel's `Sides`: the output, and then each input. One with no address is a number.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
struct Sides {
    numbers: [[u8; 16]; MapPlan::SIDES],
    addresses: [u64; MapPlan::SIDES + 1],
}

unsafe fn run(program: &Program, numbers: DType, inputs: &[Operand<'_>], out: Target<'_>) -> Result<()> {
    // SAFETY: the launch writes every element, and reads them only for an input in place.
    unsafe { out.write(inputs, |out| launch(program, numbers, inputs, out)) }
}

unsafe fn launch(program: &Program, numbers: DType, inputs: &[Operand<'_>], out: &WriteOnly<'_>) -> Result<()> {
    let stream = Stream::current(out.device())?;
    let Some(MapPlan { mut axes, starts, .. }) = MapPlan::new(out.layout(), inputs)? else { return Ok(()) };
    ensure!(axes.len() <= MOST_AXES, Shape, "an elementwise kernel has up to {MOST_AXES} loops, got {}", axes.len());
    axes.reverse();

    let written = stream.block_of(out.memory()?)?;
    let mut sides = Sides::default();
    sides.addresses[0] = written.at(out.offset().wrapping_add_signed(starts[0]) * out.element_size());
    let mut uses = ArrayVec::<_, { MapPlan::SIDES }>::from_iter([(written, Access::Write)]);
    let mut dtypes = ArrayVec::<_, { MapPlan::SIDES }>::from_iter([out.dtype()]);
    for (side, input) in (1..).zip(inputs) {
        match *input {
            Operand::Tensor(tensor) => {
                let read = stream.block_of(tensor.memory()?)?;
                let first = tensor.offset().wrapping_add_signed(starts[side]);
                sides.addresses[side] = read.at(first * tensor.element_size());
                uses.push((read, Access::Read));
                dtypes.push(tensor.dtype());
            }
            Operand::Scalar(value) => {
                sides.numbers[side] = value.cast_to_bytes(numbers);
                dtypes.push(numbers);
            }
            Operand::InPlace(_) => {
                sides.addresses[side] = sides.addresses[0];
                dtypes.push(out.dtype());
            }
        }
    }
    let wide = (0..dtypes.len()).any(|side| {
        let own = axes.iter().map(|axis| CopyAxis { len: axis.len, src: axis.strides[side], dst: 0 });
        nest::is_wide(&own.collect::<Dims<_>>())
    });

    // A thread takes a vector if each side's rows are dense and aligned, or repeat one element.
    let lanes = dtypes.iter().map(|dtype| VECTOR / dtype.size()).fold(VECTOR, usize::min);
    let mut row_len = 0;
    if let [row, outer @ ..] = &mut axes[..]
        && dtypes.iter().enumerate().all(|(side, dtype)| {
            let is_aligned = sides.addresses[side].is_multiple_of((lanes * dtype.size()) as u64)
                && outer.iter().all(|axis| axis.strides[side].unsigned_abs().is_multiple_of(lanes));
            row.strides[side] == 0 || row.strides[side] == 1 && is_aligned
        })
    {
        row_len = row.len;
        (row.len, row.strides) = (row_len.div_ceil(lanes), row.strides.map(|stride| stride * lanes as isize));
    }

    let (threads, mut fields) = (axes.iter().map(|axis| axis.len).product(), Fields::new(wide));
    fields.index(threads).index(row_len).index(axes.len());
    for axis in &axes {
        fields.divisor(axis.len);
        axis.strides[..dtypes.len()].iter().for_each(|&stride| _ = fields.index(stride as usize));
    }
    let (instance, sides) = (instance(program, &dtypes[1..], dtypes[0], wide), ByValue(sides));
    // SAFETY: these are the kernel's parameters, and it reaches what the plan does.
    unsafe { instance.launch_on(&stream, Grid::covering(threads)?, &uses, &[sides.bytes(), fields.as_ptr()]) }
}
