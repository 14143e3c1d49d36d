//! The inputs of a case: how each lies in memory, and what it holds.

use std::iter::zip;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::DType;
use crate::op::list;

/// How an input lies in its buffer. The default is row-major.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    /// The axes from the outermost in memory to the innermost.
    #[serde(deserialize_with = "list", skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<usize>,
    /// The step at which each axis is sliced from a larger one. A negative one reverses it.
    #[serde(deserialize_with = "list", skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<isize>,
}

/// What an input holds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Content {
    /// Random bits, or floats of at most this magnitude.
    Values(f64),
    /// Indices below this bound.
    Indices(usize),
    /// Indices below `bound` that differ within each lane along `axis`.
    Distinct { bound: usize, axis: usize },
}

/// One input: a strided view of a buffer of its own.
#[derive(Clone, Debug)]
pub struct Operand {
    /// The type of its elements.
    pub dtype: DType,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its strides, in elements.
    pub strides: Vec<isize>,
    /// Where in the buffer its first element is.
    pub offset: usize,
    /// How many elements the buffer has.
    pub len: usize,
    content: Content,
}

impl Operand {
    pub(crate) fn new(dtype: DType, shape: Vec<usize>, view: &View, content: Content) -> Self {
        let (mut strides, mut offset, mut len) = (vec![0; shape.len()], 0, 1);
        for depth in (0..shape.len()).rev() {
            let axis = view.order.get(depth).copied().unwrap_or(depth);
            let step = view.steps.get(axis).copied().unwrap_or(1);
            strides[axis] = step * len as isize;
            if step < 0 {
                offset += (shape[axis] - 1) * strides[axis].unsigned_abs();
            }
            len *= shape[axis] * step.unsigned_abs();
        }
        Self { dtype, shape, strides, offset, len, content }
    }

    /// The size of the buffer in bytes.
    pub fn size(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// Where in the buffer the element at `at` is.
    pub(crate) fn position(&self, at: &[usize]) -> usize {
        self.offset.strict_add_signed(zip(at, &self.strides).map(|(&i, stride)| i as isize * stride).sum())
    }

    /// Fills the buffer afresh.
    pub(crate) fn randomize(&self, bytes: &mut [u8], rng: &mut Rng) {
        match self.content {
            Content::Values(magnitude) => self.dtype.randomize(bytes, magnitude, rng),
            Content::Indices(bound) => bytes.as_chunks_mut().0.fill_with(|| rng.i64(0..bound as i64).to_ne_bytes()),
            Content::Distinct { bound, axis } => {
                // Each lane rotates one shuffle by an amount of its own.
                let mut shuffle: Vec<_> = (0..bound).collect();
                rng.shuffle(&mut shuffle);
                let inner = self.strides[axis].unsigned_abs();
                for block in bytes.as_chunks_mut().0.chunks_mut(inner * self.shape[axis]) {
                    let turns: Vec<_> = (0..inner).map(|_| rng.usize(..bound)).collect();
                    for (row, index) in zip(block.chunks_mut(inner), &shuffle) {
                        zip(row, &turns).for_each(|(to, turn)| *to = (((index + turn) % bound) as i64).to_ne_bytes());
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_has_the_strides_that_slicing_and_transposing_give() {
        // `np.empty((6, 2))[4::-2].T`
        let view = View { order: vec![1, 0], steps: vec![1, -2] };
        let operand = Operand::new(DType::U8, vec![2, 3], &view, Content::Values(1.0));
        assert_eq!((operand.strides, operand.offset, operand.len), (vec![1, -4], 8, 12));
    }
}
