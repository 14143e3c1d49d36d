//! Random reductions, and the naive reference for them.

use axten_backend_cpu::VectorLevel;
use axten_tensor_core::{Complex, DType, Element, Result, Tensor, TensorMut};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Enough for tiles to be cut, passes to be halved and threads to share parts.
const MOST_ELEMENTS: usize = 150_000;

pub fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() }
}

/// How one axis lies in memory.
#[derive(Clone, Copy, Debug)]
struct Spacing {
    /// Axes lie in the order of this.
    order: u8,
    /// 0 is a broadcast.
    step: i64,
    margin: usize,
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    len: usize,
    reduced: bool,
    input: Spacing,
    output: Spacing,
}

#[derive(Clone, Debug)]
pub struct Case {
    axes: Vec<Axis>,
    pub level: VectorLevel,
}

fn spacing(odd_steps: &'static [i64]) -> impl Strategy<Value = Spacing> {
    let step = prop_oneof![6 => Just(1), 1 => proptest::sample::select(odd_steps)];
    (0..2u8, step, prop_oneof![8 => Just(0), 1 => 1..3usize]).prop_map(|(order, step, margin)| Spacing {
        order,
        step,
        margin,
    })
}

pub fn cases() -> impl Strategy<Value = Case> {
    let len = prop_oneof![1 => 0..2usize, 12 => 1..5usize, 8 => 5..40usize, 3 => 40..600usize, 3 => 600..40_000usize];
    let axis = (len, any::<bool>(), spacing(&[-2, -1, 0, 2]), spacing(&[-2, -1, 2]))
        .prop_map(|(len, reduced, input, output)| Axis { len, reduced, input, output });
    let levels = proptest::sample::select(VectorLevel::available());
    (proptest::collection::vec(axis, 0..7), levels).prop_map(|(mut axes, level)| {
        let room = |axis: &Axis| axis.len.max(1) + axis.input.margin.max(axis.output.margin);
        while axes.iter().map(room).fold(1, usize::saturating_mul) > MOST_ELEMENTS {
            let longest = axes.iter_mut().max_by_key(|axis| axis.len).unwrap();
            longest.len = longest.len * 2 / 3;
        }
        Case { axes, level }
    })
}

/// The shape of the parent that holds these axes, and the permutation that restores their order.
fn parent(axes: &[(usize, Spacing)]) -> (Vec<usize>, Vec<usize>) {
    let mut order: Vec<usize> = (0..axes.len()).collect();
    order.sort_by_key(|&axis| axes[axis].1.order);
    let extent = |(len, at): (usize, Spacing)| at.margin + (len * at.step.unsigned_abs() as usize).max(1);
    let restore = (0..axes.len()).map(|axis| order.iter().position(|&other| other == axis).unwrap());
    (order.iter().map(|&axis| extent(axes[axis])).collect(), restore.collect())
}

/// Numbers in `0..1` with no pattern that a wrong stride could match.
pub fn noise(index: usize) -> f64 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64 / (1u64 << 53) as f64
}

impl Case {
    pub fn axes(&self) -> Vec<i64> {
        (0..).zip(&self.axes).filter(|(_, axis)| axis.reduced).map(|(index, _)| index).collect()
    }

    /// It with just one axis reduced, which is not empty.
    pub fn along_one_axis(mut self) -> Option<Self> {
        self.axes.iter_mut().for_each(|axis| axis.reduced = false);
        self.axes.iter_mut().filter(|axis| axis.len > 0).max_by_key(|axis| (axis.input.order, axis.len))?.reduced =
            true;
        Some(self)
    }

    pub fn kept_shape(&self) -> Vec<usize> {
        self.axes.iter().filter(|axis| !axis.reduced).map(|axis| axis.len).collect()
    }

    pub fn input(&self, dtype: DType, value: fn(f64) -> f64) -> Result<Tensor> {
        let axes: Vec<_> = self.axes.iter().map(|axis| (axis.len, axis.input)).collect();
        let (shape, restore) = parent(&axes);
        let values = (0..shape.iter().product()).map(|at| Complex::new(value(noise(at)), value(noise(!at >> 1))));
        let mut x = Tensor::from_vec(values.collect(), shape)?.to_dtype(dtype)?.permute(restore)?;
        for (axis, &(len, at)) in axes.iter().enumerate() {
            x = match at.step {
                0 => x.narrow(axis, at.margin, 1)?,
                step => x.slice(axis, at.margin.., 1)?.slice(axis, .., step)?.narrow(axis, 0, len)?,
            };
        }
        x.broadcast_to(self.axes.iter().map(|axis| axis.len).collect::<Vec<_>>())
    }

    /// What `write` puts in a strided destination, having left all around it alone.
    pub fn written(&self, dtype: DType, write: impl FnOnce(TensorMut<'_>) -> Result<()>) -> Result<Tensor> {
        let axes: Vec<_> = self.axes.iter().filter(|axis| !axis.reduced).map(|axis| (axis.len, axis.output)).collect();
        let (shape, restore) = parent(&axes);
        let mut whole = Tensor::ones(&shape, dtype)?;
        let mut out = whole.view_mut()?.permute(restore)?;
        for (axis, &(len, at)) in axes.iter().enumerate() {
            out = out.slice(axis, at.margin.., 1)?.slice(axis, .., at.step)?.narrow(axis, 0, len)?;
        }
        write(out.reborrow())?;
        let result = out.copy()?;
        out.fill(1)?;
        assert_eq!(whole, Tensor::ones(shape, dtype)?, "a write went outside the destination");
        Ok(result)
    }

    /// Applies `reduce` to the elements of each output, in row-major order.
    pub fn reference<T: Element, U: Element>(&self, x: &Tensor, reduce: impl Fn(&[T]) -> U) -> Result<Tensor> {
        let mut order: Vec<usize> = (0..x.rank()).collect();
        order.sort_by_key(|&axis| self.axes[axis].reduced);
        let values = x.permute(order)?.to_dtype(T::DTYPE)?.to_vec::<T>()?;
        let count: usize = self.axes.iter().filter(|axis| axis.reduced).map(|axis| axis.len).product();
        let results = (0..self.kept_shape().iter().product()).map(|index| reduce(&values[index * count..][..count]));
        Tensor::from_vec(results.collect(), self.kept_shape())
    }
}
