//! Checking a result against the op's definition, one element at a time.

use std::collections::HashMap;
use std::iter::{repeat_with, zip};

use anyhow::{Context, Result, ensure};
use half::{bf16, f16};

use crate::dtype::Number;
use crate::operand::Content;
use crate::{Case, DType, Indexed, Op, Operand, PadMode, View};

/// How many elements are checked at each end of the output, where the tails of vector loops are,
/// and how many more at random.
const SAMPLES: usize = 1024;

/// Checks that the row-major `output`, of shape `shape`, is the result of `case` on `input`, which
/// came from [`Case::random_input`].
///
/// A small output is checked whole and a large one by sampling, since the definition is a hundred
/// times slower than the calls being timed.
pub fn check(case: &Case, input: &[u8], shape: &[usize], output: &[u8]) -> Result<()> {
    let expected = case.output_shape();
    ensure!(shape == expected, "the output has shape {shape:?}, not {expected:?}");
    ensure!(output.len() == case.output_size(), "the output has {} bytes", output.len());

    let inputs = case.split_input(input).into_iter().map(|(layout, bytes)| Array { layout, bytes }).collect();
    let mut definition = Definition { case, inputs, writers: HashMap::new(), totals: HashMap::new() };
    let layout = Operand::new(case.output_dtype(), expected, &View::default(), Content::Values(1.0));
    let output = Array { layout, bytes: output };
    // Each element of a long reduction takes long to work out, so fewer are checked.
    let terms: usize = match case.op {
        Op::Matmul { .. } => case.shape[case.shape.len() - 1],
        _ => case.op.reduced().unwrap_or_default().iter().map(|&axis| case.shape[axis]).product(),
    };
    for position in sample(shape.iter().product()).into_iter().step_by(1 + terms / 256) {
        let at = coordinate(position, shape);
        match definition.element(&at)? {
            Expected::Bytes(expected) => {
                let found = output.element(&at);
                ensure!(found == expected, "element {at:?} is {found:02x?}, not {expected:02x?}");
            }
            Expected::Near(expected) => {
                let found = output.number(&at)?.float();
                let tolerance = if output.layout.dtype.size() < 4 { 1e-2 } else { 1e-4 } * expected.abs().max(1e-4);
                ensure!((found - expected).abs() <= tolerance, "element {at:?} is {found}, not {expected}");
            }
            Expected::Sum(terms) => check_sum(&output, &at, &terms)?,
        }
    }
    Ok(())
}

/// What one element of an output must be.
enum Expected {
    Bytes(Vec<u8>),
    Sum(Vec<f64>),
    /// A function of values of about 1, which no library rounds exactly.
    Near(f64),
}

/// A case on its inputs.
struct Definition<'a> {
    case: &'a Case,
    inputs: Vec<Array<'a>>,
    /// For each lane of indices met so far, where in it each index of the output is named.
    writers: HashMap<Vec<usize>, Vec<Option<usize>>>,
    /// For each line of a softmax met so far, the sum of its exponentials.
    totals: HashMap<Vec<usize>, f64>,
}

impl Definition<'_> {
    fn element(&mut self, at: &[usize]) -> Result<Expected> {
        let Case { op, dtype, shape, .. } = self.case;
        // Unless an arm says otherwise, the element is the first input's at the same place.
        let (mut input, mut from) = (0, at.to_vec());
        match *op {
            Op::Contiguous => {}
            Op::Add(ref other) | Op::Mul(ref other) => {
                other.broadcast.iter().for_each(|&axis| from[axis] = 0);
                let (a, b) = (self.inputs[0].number(at)?.float(), self.inputs[1].number(&from)?.float());
                return Ok(Expected::Near(if matches!(op, Op::Add(_)) { a + b } else { a * b }));
            }
            Op::Sum(_) => return Ok(Expected::Sum(self.terms(at)?)),
            Op::Mean(_) => {
                let terms = self.terms(at)?;
                return Ok(Expected::Sum(terms.iter().map(|term| term / terms.len() as f64).collect()));
            }
            Op::Max(_) | Op::Argmax { .. } => {
                let terms = self.terms(at)?;
                let first =
                    (0..terms.len()).fold(0, |best, index| if terms[index] > terms[best] { index } else { best });
                return Ok(match op {
                    Op::Max(_) => Expected::Sum(vec![terms[first]]),
                    _ => Expected::Bytes((first as i64).to_ne_bytes().into()),
                });
            }
            Op::Matmul { .. } => {
                let (mut other, last) = (at.to_vec(), at.len() - 1);
                let terms = (0..shape[last]).map(|index| {
                    (from[last], other[last - 1]) = (index, index);
                    Ok(self.inputs[0].number(&from)?.float() * self.inputs[1].number(&other)?.float())
                });
                return Ok(Expected::Sum(terms.collect::<Result<_>>()?));
            }
            Op::Exp => return self.function(at, f64::exp),
            Op::Tanh => return self.function(at, f64::tanh),
            Op::Sin => return self.function(at, f64::sin),
            Op::Sigmoid => return self.function(at, |x| 1.0 / (1.0 + (-x).exp())),
            Op::Softmax { axis } => {
                from[axis] = 0;
                let total = self.totals.entry(from.clone()).or_default();
                if *total == 0.0 {
                    for index in 0..shape[axis] {
                        from[axis] = index;
                        *total += self.inputs[0].number(&from)?.float().exp();
                    }
                }
                let total = *total;
                return self.function(at, |x| x.exp() / total);
            }
            Op::Tile { .. } => zip(&mut from, shape).for_each(|(i, extent)| *i %= extent),
            Op::TileGrad { ref repeats } => {
                let terms = (0..repeats.iter().product()).map(|copy| {
                    let copy = zip(coordinate(copy, repeats), shape);
                    let from: Vec<_> = zip(copy, at).map(|((copy, extent), i)| copy * extent + i).collect();
                    self.inputs[0].number(&from).map(Number::float)
                });
                return terms.collect::<Result<_>>().map(Expected::Sum);
            }
            Op::Permute { ref axes } => zip(axes, at).for_each(|(&axis, &i)| from[axis] = i),
            Op::Flip { ref axes } => axes.iter().for_each(|&axis| from[axis] = shape[axis] - 1 - at[axis]),
            Op::Cast { to } => return to.encode(self.inputs[0].number(at)?).map(Expected::Bytes),
            Op::Cat { axis, inputs, .. } => {
                input = (at[axis] / shape[axis]).min(inputs - 1);
                from[axis] -= input * shape[axis];
            }
            Op::Stack { axis, .. } => input = from.remove(axis),
            Op::Pad { ref before, mode, .. } => {
                let inside =
                    (0..at.len()).map(|axis| unpad(at[axis] as isize - before[axis] as isize, shape[axis], mode));
                let Some(inside) = inside.collect() else { return Ok(Expected::Bytes(vec![0; dtype.size()])) };
                from = inside;
            }
            Op::Roll { ref shifts, ref axes } => {
                for (&axis, shift) in zip(axes, shifts) {
                    from[axis] = (at[axis] + shape[axis] - shift % shape[axis]) % shape[axis];
                }
            }
            Op::RepeatInterleave { ref repeats, axis } => {
                let period: usize = repeats.iter().sum();
                let mut owners = repeats.iter().enumerate().flat_map(|(index, &count)| (0..count).map(move |_| index));
                let owner = owners.nth(at[axis] % period).context("no repeats")?;
                from[axis] = at[axis] / period * repeats.len() + owner;
            }
            Op::IndexSelect(Indexed { axis, .. }) => from[axis] = self.inputs[1].index(&[at[axis]])?,
            Op::Gather(Indexed { axis, .. }) => from[axis] = self.inputs[1].index(at)?,
            Op::IndexCopy(Indexed { axis, .. }) | Op::Scatter(Indexed { axis, .. }) => {
                let (lane, along) = if matches!(op, Op::Scatter(_)) { (at.to_vec(), axis) } else { (vec![0], 0) };
                if let Some(writer) = self.writers(lane, along, shape[axis])?[at[axis]] {
                    (input, from[axis]) = (2, writer);
                }
            }
        }
        Ok(Expected::Bytes(self.inputs[input].element(&from).into()))
    }

    /// The elements that a reduction takes to `at`.
    fn terms(&self, at: &[usize]) -> Result<Vec<f64>> {
        let (shape, axes) = (&self.case.shape, self.case.op.reduced().unwrap_or_default());
        let mut from = vec![0; shape.len()];
        zip((0..shape.len()).filter(|axis| !axes.contains(axis)), at).for_each(|(axis, &index)| from[axis] = index);
        let extents: Vec<_> = axes.iter().map(|&axis| shape[axis]).collect();
        let term = |position| {
            zip(axes, coordinate(position, &extents)).for_each(|(&axis, index)| from[axis] = index);
            Ok(self.inputs[0].number(&from)?.float())
        };
        (0..extents.iter().product()).map(term).collect()
    }

    fn function(&self, at: &[usize], function: impl Fn(f64) -> f64) -> Result<Expected> {
        Ok(Expected::Near(function(self.inputs[0].number(at)?.float())))
    }

    /// Inverts the lane of indices that runs along `axis` through `lane`.
    fn writers(&mut self, mut lane: Vec<usize>, axis: usize, bound: usize) -> Result<&[Option<usize>]> {
        lane[axis] = 0;
        let (indices, writers) = (&self.inputs[1], self.writers.entry(lane.clone()).or_default());
        if writers.is_empty() {
            writers.resize(bound, None);
            for writer in 0..indices.layout.shape[axis] {
                lane[axis] = writer;
                writers[indices.index(&lane)?] = Some(writer);
            }
        }
        Ok(writers)
    }
}

/// The index that `index` stands for on an axis that goes on beyond its ends, or none for the constant.
fn unpad(index: isize, extent: usize, mode: PadMode) -> Option<usize> {
    let last = extent as isize - 1;
    let inside = match mode {
        PadMode::Constant => (0..=last).contains(&index).then_some(index)?,
        PadMode::Edge => index.clamp(0, last),
        PadMode::Reflect => last - (index.rem_euclid((2 * last).max(1)) - last).abs(),
        PadMode::Wrap => index.rem_euclid(last + 1),
    };
    Some(inside as usize)
}

/// Allows for adding in `f32` in any order, and then rounding once to the output's type.
fn check_sum(output: &Array, at: &[usize], terms: &[f64]) -> Result<()> {
    let (found, expected) = (output.number(at)?.float(), terms.iter().sum::<f64>());
    let rounding = match output.layout.dtype {
        DType::F16 => f16::EPSILON.into(),
        DType::BF16 => bf16::EPSILON.into(),
        _ => 0.0,
    };
    let tolerance =
        8.0 * f64::from(f32::EPSILON) * terms.iter().map(|t| t.abs()).sum::<f64>() + rounding * expected.abs();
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

pub(crate) fn coordinate(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut coordinate = vec![0; shape.len()];
    for (index, extent) in zip(&mut coordinate, shape).rev() {
        *index = position % extent;
        position /= extent;
    }
    coordinate
}

/// A tensor with its data.
struct Array<'a> {
    layout: Operand,
    bytes: &'a [u8],
}

impl Array<'_> {
    fn element(&self, at: &[usize]) -> &[u8] {
        let size = self.layout.dtype.size();
        &self.bytes[self.layout.position(at) * size..][..size]
    }

    fn number(&self, at: &[usize]) -> Result<Number> {
        self.layout.dtype.decode(self.element(at))
    }

    fn index(&self, at: &[usize]) -> Result<usize> {
        Ok(i64::from_ne_bytes(self.element(at).try_into()?).try_into()?)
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
    fn each_movement_has_one_right_result() {
        let indices = |list: &[i64]| list.iter().flat_map(|index| index.to_ne_bytes()).collect::<Vec<_>>();
        let x = [1, 2, 3, 4, 5, 6];
        let rows: &[(&str, Vec<u8>, &[u8])] = &[
            ("contiguous u8 3 steps=-2", vec![], &[5, 3, 1]),
            ("permute u8 1,2,3 axes=2,0,1", vec![], &[1, 4, 2, 5, 3, 6]),
            ("flip u8 2,3 axes=1", vec![], &[3, 2, 1, 6, 5, 4]),
            ("cast u8 7 to=bool", vec![0], &[1, 1, 1, 1, 1, 1, 0]),
            ("cat u8 2,1 axis=1 inputs=2 last=2", vec![], &[1, 3, 4, 2, 5, 6]),
            ("stack u8 3 axis=1 inputs=2", vec![], &[1, 4, 2, 5, 3, 6]),
            ("pad u8 3 before=1 after=2 mode=constant", vec![], &[0, 1, 2, 3, 0, 0]),
            ("pad u8 3 before=1 after=2 mode=edge", vec![], &[1, 1, 2, 3, 3, 3]),
            ("pad u8 3 before=1 after=4 mode=reflect", vec![], &[2, 1, 2, 3, 2, 1, 2, 3]),
            ("pad u8 3 before=4 after=1 mode=wrap", vec![], &[3, 1, 2, 3, 1, 2, 3, 1]),
            ("roll u8 2,3 shifts=4 axes=1", vec![], &[3, 1, 2, 6, 4, 5]),
            ("repeat_interleave u8 4 2,0,1 axis=0", vec![], &[1, 1, 3, 4, 4]),
            ("index_select u8 2,3 axis=1 indices=2", indices(&[2, 0]), &[3, 1, 6, 4]),
            ("gather u8 2,3 axis=1 indices=1", indices(&[2, 0]), &[3, 4]),
            ("index_copy u8 2,3 axis=1 indices=1", [indices(&[1]), vec![8, 9]].concat(), &[1, 8, 3, 4, 9, 6]),
            ("scatter u8 2,3 axis=1 indices=1", [indices(&[2, 0]), vec![8, 9]].concat(), &[1, 2, 8, 9, 5, 6]),
        ];
        for (text, rest, right) in rows {
            let (case, input): (Case, _) = (text.parse().unwrap(), [&x, &rest[..]].concat());
            check(&case, &input, &case.output_shape(), right).expect(text);
            for wrong in 0..right.len() {
                let mut output = right.to_vec();
                output[wrong] ^= 1;
                assert!(check(&case, &input, &case.output_shape(), &output).is_err(), "{text}");
            }
        }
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
