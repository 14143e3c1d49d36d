//! Reshaping without a copy.

use super::{Layout, shape};
use crate::{Dims, Result};

impl Layout {
    /// The shape that `target` asks for, with any -1 filled in.
    pub(crate) fn resolve_shape(&self, target: &[i64]) -> Result<Dims<usize>> {
        shape::reshaped(self.shape(), target)?.iter().map(|extent| extent.known()).collect()
    }

    /// The same elements in row-major order under another shape, in which one extent may be -1.
    /// It is `None` where no strides can express that.
    pub fn reshape(&self, target: &[i64]) -> Result<Option<Self>> {
        let mut reshaped = Self::contiguous(&self.resolve_shape(target)?)?;
        reshaped.offset = self.offset;
        if self.is_contiguous() {
            return Ok(Some(reshaped));
        }
        // From the inside out, each new axis takes a factor of the current run of evenly spaced
        // elements. A run that has too few is extended by the next old axis, if that continues it.
        let mut old = self.axes().rev().filter(|&(extent, _)| extent != 1);
        let (mut left, mut step) = (1, 1isize);
        let (shape, strides) = reshaped.axes.parts_mut();
        for (&extent, stride) in shape.iter().zip(strides).rev() {
            while left % extent != 0 {
                match old.next() {
                    Some(next) if left == 1 => (left, step) = next,
                    Some((more, next)) if step.checked_mul(left as isize) == Some(next) => left *= more,
                    _ => return Ok(None),
                }
            }
            *stride = step;
            left /= extent;
            step = step.wrapping_mul(extent as isize);
        }
        Ok(Some(reshaped))
    }
}
