//! A case as the command line spells it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{Case, DType, Indexed, Op};

/// The argument that is given without its name.
const UNNAMED: &str = "repeats";

/// Writes a list as `2,3,4`.
pub fn commas(list: &[impl ToString]) -> String {
    list.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// The fields of an op or a view that have a value, as text.
pub(crate) fn fields(arguments: &impl Serialize) -> BTreeMap<String, String> {
    let Value::Object(mut fields) = json!(arguments) else { unreachable!("ops and views serialise as maps") };
    fields.remove("op");
    let text = |(name, value)| match value {
        Value::Null => None,
        Value::Array(items) => Some((name, commas(&items))),
        Value::String(word) => Some((name, word)),
        number => Some((name, number.to_string())),
    };
    fields.into_iter().filter_map(text).collect()
}

/// Those fields as words of the command line.
pub(crate) fn words(arguments: &impl Serialize) -> Vec<String> {
    let mut fields = fields(arguments);
    let unnamed = fields.remove(UNNAMED);
    unnamed.into_iter().chain(fields.iter().map(|(name, value)| format!("{name}={value}"))).collect()
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, dtype, shape, view, .. } = self;
        write!(f, "{} {dtype} {}", op.name(), commas(shape))?;
        [words(op), words(view)].concat().iter().try_for_each(|word| write!(f, " {word}"))
    }
}

impl FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let [op, dtype, shape, ref arguments @ ..] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("expected OP DTYPE SHAPE [NAME=VALUE]..., as in `cat f32 500,3 axis=1 inputs=2`");
        };
        let arguments: Vec<_> = arguments.iter().map(|word| word.split_once('=').unwrap_or((UNNAMED, word))).collect();
        let given = [("op", op), ("dtype", dtype), ("shape", shape)].into_iter().chain(arguments.iter().copied());
        let given: Map<_, _> = given.map(|(name, text)| (name.into(), value(text))).collect();
        let case: Self = serde_json::from_value(given.into()).with_context(|| format!("reading `{text}`"))?;
        for (name, _) in arguments {
            let known = fields(&case.op).contains_key(name) || fields(&case.view).contains_key(name);
            ensure!(known, "`{op}` has no argument `{name}`");
        }
        validate(&case).with_context(|| format!("`{text}` cannot be measured"))?;
        Ok(case)
    }
}

fn value(text: &str) -> Value {
    match text.split(',').map(str::parse).collect::<Result<Vec<i64>, _>>().as_deref() {
        Ok([number]) => json!(number),
        Ok(numbers) => json!(numbers),
        Err(_) => json!(text),
    }
}

fn validate(case: &Case) -> Result<()> {
    let Case { op, dtype, shape, view, .. } = case;
    let rank = shape.len();
    let distinct = |axes: &[usize]| {
        let valid = axes.iter().filter(|&&axis| axis < rank).collect::<BTreeSet<_>>().len();
        ensure!(valid == axes.len(), "expected distinct axes below {rank}, not {}", commas(axes));
        Ok(())
    };
    let one_each = |name: &str, len: usize| {
        ensure!(len == rank, "expected one entry of `{name}` for each of the {rank} axes");
        Ok(())
    };
    ensure!(!shape.contains(&0), "the input is empty");
    if !view.order.is_empty() {
        one_each("order", view.order.len()).and(distinct(&view.order))?;
    }
    if !view.steps.is_empty() {
        one_each("steps", view.steps.len())?;
        ensure!(!view.steps.contains(&0), "a step is 0");
    }
    match *op {
        Op::TileGrad { .. } if !dtype.is_float() => bail!("only floats have gradients"),
        Op::Cast { to } if [*dtype, to].contains(&DType::Complex128) => bail!("the reference casts no complex numbers"),
        Op::Cast { to } => ensure!(to != *dtype, "the elements are {to} already"),
        Op::Cat { inputs: 0, .. } | Op::Stack { inputs: 0, .. } => bail!("there is nothing to join"),
        Op::Cat { last: Some(0), .. } => bail!("the last input is empty"),
        Op::Add(_) | Op::Mul(_) | Op::Exp | Op::Tanh | Op::Sin | Op::Sigmoid | Op::Softmax { .. }
            if !dtype.is_float() =>
        {
            bail!("the reference computes only with floats")
        }
        Op::Add(ref other) | Op::Mul(ref other) => distinct(&other.broadcast)?,
        Op::Softmax { axis } => distinct(&[axis])?,
        Op::Matmul { .. } => ensure!(dtype.is_float() && rank >= 2, "expected matrices of floats"),
        Op::Sum(_) | Op::Mean(_) | Op::Max(_) | Op::Argmax { .. } => {
            ensure!(dtype.is_float(), "the reference computes only with floats");
            distinct(op.reduced().unwrap_or_default())?;
        }
        Op::Contiguous | Op::Exp | Op::Tanh | Op::Sin | Op::Sigmoid => {}
        Op::Tile { ref repeats } | Op::TileGrad { ref repeats } => one_each("repeats", repeats.len())?,
        Op::Permute { ref axes } => one_each("axes", axes.len()).and(distinct(axes))?,
        Op::Flip { ref axes } => distinct(axes)?,
        Op::Stack { axis, .. } => ensure!(axis <= rank, "expected an axis of at most {rank}"),
        Op::Pad { ref before, ref after, .. } => {
            one_each("before", before.len()).and(one_each("after", after.len()))?
        }
        Op::Roll { ref shifts, ref axes } => {
            ensure!(shifts.len() == axes.len(), "expected one shift for each of `axes`");
            distinct(axes)?;
        }
        Op::Cat { axis, .. }
        | Op::RepeatInterleave { axis, .. }
        | Op::IndexSelect(Indexed { axis, .. })
        | Op::Gather(Indexed { axis, .. }) => distinct(&[axis])?,
        Op::IndexCopy(Indexed { axis, indices }) | Op::Scatter(Indexed { axis, indices }) => {
            distinct(&[axis])?;
            ensure!((1..=shape[axis]).contains(&indices), "expected 1 to {} indices", shape[axis]);
        }
    }
    ensure!(case.output_size() > 0 && case.input_size() > 0, "there is nothing to move");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_prints_as_it_parses() {
        for text in [
            "tile complex128 4,1 2,3",
            "tile_grad f16 5 7",
            "contiguous u8 3,4 order=1,0 steps=-1,2",
            "cast u8 5 to=bf16",
            "cat f32 2,3 axis=1 inputs=2 last=1",
            "pad f32 4 after=1 before=2 mode=wrap",
            "repeat_interleave f32 4,2 0,3 axis=0",
            "scatter i64 4,2 axis=0 indices=3",
        ] {
            assert_eq!(text.parse::<Case>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_case_that_cannot_be_measured_is_refused() {
        for text in [
            "tile f32 2,3",
            "tile f32 2,3 2",
            "tile f32 2 0",
            "tile f8 2 2",
            "tile_grad u8 2 2",
            "tile_grad f32 2 0",
            "permute f32 2,3 axes=1,1",
            "contiguous f32 2,3 step=1,2",
            "contiguous f32 2,3 steps=1,0",
            "cat f32 2,3 axis=2 inputs=2",
            "scatter f32 2,3 axis=0 indices=3",
        ] {
            assert!(text.parse::<Case>().is_err(), "{text}");
        }
    }
}
