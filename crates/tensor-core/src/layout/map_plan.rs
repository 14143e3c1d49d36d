//! An elementwise loop over several layouts, simplified once for every backend.

use std::cmp::Reverse;

use super::{Layout, shape};
use crate::{Dims, Operand, Result, ensure};

/// One loop of a [`MapPlan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapAxis {
    /// The number of steps.
    pub len: usize,
    /// How far the output moves at each step, and then each input, in elements.
    pub strides: [isize; MapPlan::SIDES],
}

/// The loops of an elementwise op, in their simplest form.
///
/// Each has a length of 2 or more, the output's strides are positive and falling, and no two could be merged.
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_tensor_core::{DType, MapPlan, Tensor};
///
/// let (out, bias) = (Tensor::zeros([2, 4, 3], DType::F32)?, Tensor::zeros([3], DType::F32)?);
/// let plan = MapPlan::new(out.layout(), &[(&bias).into()])?.expect("it has elements");
/// let loops: Vec<_> = plan.axes.iter().map(|axis| (axis.len, axis.strides[0], axis.strides[1])).collect();
/// assert_eq!(loops, [(8, 3, 0), (3, 1, 1)]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MapPlan {
    /// The loops, outermost first.
    pub axes: Dims<MapAxis>,
    /// Where the first step is on each side, in elements from that side's first element.
    pub starts: [isize; Self::SIDES],
}

impl MapPlan {
    /// The most inputs of one loop.
    pub const MAX_INPUTS: usize = 6;

    /// The output and the inputs.
    pub const SIDES: usize = 1 + Self::MAX_INPUTS;

    /// Plans to write each element of `out` from `inputs`, which must broadcast to it. It is `None` if `out` is empty.
    #[inline]
    pub fn new(out: &Layout, inputs: &[Operand<'_>]) -> Result<Option<Self>> {
        let mut plan = Self::default();
        Ok(plan.set(out, inputs)?.then_some(plan))
    }

    /// As [`new`](Self::new), in place, since a plan is slow to move. It returns false if `out` is empty.
    #[inline(always)]
    pub fn set(&mut self, out: &Layout, inputs: &[Operand<'_>]) -> Result<bool> {
        let (given, most) = (inputs.len(), Self::MAX_INPUTS);
        ensure!(given <= most, Argument, "an elementwise loop takes up to {most} inputs, got {given}");
        for input in inputs {
            if let Operand::Tensor(tensor) = input {
                shape::check_broadcast(tensor.shape(), out.shape())?;
            }
        }
        if out.is_empty() {
            return Ok(false);
        }
        let sorted = (!out.is_contiguous()).then(|| {
            let mut order: Dims<_> = (0..out.rank()).collect();
            order.sort_unstable_by_key(|&axis| Reverse(out.strides()[axis].unsigned_abs()));
            order
        });
        (self.axes, self.starts) = (Dims::new(), [0; _]);
        for axis in (0..out.rank()).map(|index| sorted.as_ref().map_or(index, |order| order[index])) {
            let (len @ 2.., stride) = out.axis(axis) else { continue };
            let mut strides = [0; _];
            strides[0] = stride;
            for (side, input) in strides[1..].iter_mut().zip(inputs) {
                *side = match input {
                    Operand::Tensor(tensor) => stride_from_end(tensor.layout(), out.rank() - 1 - axis),
                    Operand::InPlace(_) => stride,
                    Operand::Scalar(_) => 0,
                };
            }
            self.push(MapAxis { len, strides });
        }
        Ok(true)
    }

    /// Adds an innermost loop, turned to run forward in the output.
    #[inline(always)]
    fn push(&mut self, mut axis: MapAxis) {
        let len = axis.len as isize;
        if axis.strides[0] < 0 {
            for (start, stride) in self.starts.iter_mut().zip(&mut axis.strides) {
                (*start, *stride) = (*start + (len - 1) * *stride, -*stride);
            }
        }
        match self.axes.last_mut() {
            Some(outer) if outer.strides.iter().zip(axis.strides).all(|(&a, b)| a == b.wrapping_mul(len)) => {
                *outer = MapAxis { len: outer.len * axis.len, ..axis };
            }
            _ => self.axes.push(axis),
        }
    }

    /// The number of elements to write.
    #[inline]
    pub fn numel(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }
}

/// The stride of a broadcast of `layout`, on the axis that has `after` others behind it.
#[inline]
fn stride_from_end(layout: &Layout, after: usize) -> isize {
    match layout.rank().checked_sub(after + 1).map(|axis| layout.axis(axis)) {
        Some((2.., stride)) => stride,
        _ => 0,
    }
}
