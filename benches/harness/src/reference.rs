//! Checking a result against the op's definition, one element at a time.

use std::iter::{repeat_with, zip};

use anyhow::{Result, bail, ensure};
use half::f16;

use crate::{Case, DType, Op};

/// How many elements are checked at each end of the output, where the tails of vector loops are,
/// and how many more at random.
const SAMPLES: usize = 1024;

/// Checks that `output`, of shape `shape`, is the result of `case` on `input`. Both are row-major.
///
/// A small output is checked whole and a large one by sampling, since the definition is a hundred
/// times slower than the calls being timed.
pub fn check(case: &Case, input: &[u8], shape: &[usize], output: &[u8]) -> Result<()> {
    let expected = case.output_shape();
    ensure!(shape == expected, "the output has shape {shape:?}, not {expected:?}");
    ensure!(output.len() == case.output_size(), "the output has {} bytes", output.len());

    let input = Dense { bytes: input, shape: &case.input_shape(), dtype: case.dtype };
    let output = Dense { bytes: output, shape, dtype: case.dtype };
    for position in sample(shape.iter().product()) {
        let at = coordinate(position, shape);
        match &case.op {
            Op::Tile { .. } => {
                let from: Vec<_> = zip(&at, input.shape).map(|(i, extent)| i % extent).collect();
                let (found, expected) = (output.element(&at), input.element(&from));
                ensure!(found == expected, "element {at:?} is {found:02x?}, not {expected:02x?}");
            }
            Op::TileGrad { repeats } => {
                let terms = (0..repeats.iter().product()).map(|copy| {
                    let mut from = coordinate(copy, repeats);
                    for axis in 0..from.len() {
                        from[axis] = from[axis] * shape[axis] + at[axis];
                    }
                    input.float(&from)
                });
                check_sum(&output, &at, &terms.collect::<Result<Vec<_>>>()?)?;
            }
        }
    }
    Ok(())
}

/// Allows for adding in `f32` in any order, and then rounding once to the output's type.
fn check_sum(output: &Dense, at: &[usize], terms: &[f64]) -> Result<()> {
    let (found, expected) = (output.float(at)?, terms.iter().sum::<f64>());
    let mut tolerance = 8.0 * f64::from(f32::EPSILON) * terms.iter().map(|t| t.abs()).sum::<f64>();
    if output.dtype == DType::F16 {
        tolerance += f64::from(f16::EPSILON) * expected.abs();
    }
    ensure!((found - expected).abs() <= tolerance, "element {at:?} is {found}, not {expected}");
    Ok(())
}

fn sample(len: usize) -> Vec<usize> {
    if len <= 3 * SAMPLES {
        return (0..len).collect();
    }
    let random = repeat_with(|| fastrand::usize(..len)).take(SAMPLES);
    (0..SAMPLES).chain(len - SAMPLES..len).chain(random).collect()
}

fn coordinate(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinate = vec![0; shape.len()];
    for (index, extent) in zip(&mut coordinate, shape).rev() {
        *index = position % extent;
        position /= extent;
    }
    coordinate
}

/// A row-major tensor.
struct Dense<'a> {
    bytes: &'a [u8],
    shape: &'a [usize],
    dtype: DType,
}

impl Dense<'_> {
    fn element(&self, at: &[usize]) -> &[u8] {
        let position = zip(at, self.shape).fold(0, |position, (i, extent)| position * extent + i);
        &self.bytes[position * self.dtype.size()..][..self.dtype.size()]
    }

    fn float(&self, at: &[usize]) -> Result<f64> {
        let bytes = self.element(at);
        Ok(match self.dtype {
            DType::F16 => f16::from_ne_bytes(bytes.try_into()?).into(),
            DType::F32 => f32::from_ne_bytes(bytes.try_into()?).into(),
            other => bail!("{other} is not a float"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_tile_passes() {
        let case = "tile u8 2,1 2,2".parse().unwrap();
        let passes = |shape: &[usize], output: &[u8]| check(&case, &[1, 2], shape, output).is_ok();
        assert!(passes(&[4, 2], &[1, 1, 2, 2, 1, 1, 2, 2]));
        assert!(!passes(&[2, 4], &[1, 1, 2, 2, 1, 1, 2, 2]));
        assert!(!passes(&[4, 2], &[1, 1, 1, 1, 2, 2, 2, 2]));
    }

    #[test]
    fn a_wrong_last_element_is_found_in_a_sampled_output() {
        let mut output = vec![7; 1_000_000];
        output[999_999] = 0;
        assert!(check(&"tile u8 1 1000000".parse().unwrap(), &[7], &[1_000_000], &output).is_err());
    }

    #[test]
    fn only_the_right_gradient_passes() {
        let bytes = |floats: &[f32]| floats.iter().flat_map(|x| x.to_ne_bytes()).collect::<Vec<_>>();
        let case = "tile_grad f32 2 2".parse().unwrap();
        let input = bytes(&[1.0, 2.0, 4.0, 8.0]);
        let passes = |output: &[f32]| check(&case, &input, &[2], &bytes(output)).is_ok();
        assert!(passes(&[5.0, 10.0]));
        assert!(!passes(&[3.0, 12.0]));
        assert!(!passes(&[5.0, f32::NAN]));
    }
}
