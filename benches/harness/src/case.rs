//! One call to measure.

use std::fmt;
use std::iter::zip;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::DType;

/// An op with its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Op {
    /// Tiles a tensor of the case's shape.
    Tile {
        /// One count for each axis.
        repeats: Vec<usize>,
    },
    /// Sums the gradient of such a tile's output back to the case's shape.
    TileGrad {
        /// One count for each axis.
        repeats: Vec<usize>,
    },
}

impl Op {
    /// The op's name in axten.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Tile { .. } => "tile",
            Self::TileGrad { .. } => "tile_grad",
        }
    }

    /// The arguments, as a table and the command line show them.
    pub fn arguments(&self) -> String {
        match self {
            Self::Tile { repeats } | Self::TileGrad { repeats } => commas(repeats),
        }
    }
}

/// The memory traffic that no implementation of a case can avoid. Its time is the *floor*.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// Writing this many bytes, as `memset` does.
    Write(usize),
    /// Reading this many bytes, as `memchr` does.
    Read(usize),
}

impl Traffic {
    /// How many bytes move.
    pub fn bytes(self) -> usize {
        let (Self::Write(bytes) | Self::Read(bytes)) = self;
        bytes
    }
}

/// One call to measure.
///
/// It prints and parses without its name, as `tile u8 1080,1920,1 1,1,3`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    /// What the case stands for. Empty for one that is drawn at random or given by the user.
    pub name: String,
    /// The op to call.
    #[serde(flatten)]
    pub op: Op,
    /// The type of the input's elements.
    pub dtype: DType,
    /// The shape that the op's arguments refer to.
    pub shape: Vec<usize>,
}

impl Case {
    /// The shape of the op's input.
    pub fn input_shape(&self) -> Vec<usize> {
        match &self.op {
            Op::Tile { .. } => self.shape.clone(),
            Op::TileGrad { repeats } => self.tiled(repeats),
        }
    }

    /// The shape of the op's output.
    pub fn output_shape(&self) -> Vec<usize> {
        match &self.op {
            Op::Tile { repeats } => self.tiled(repeats),
            Op::TileGrad { .. } => self.shape.clone(),
        }
    }

    /// The size of the input in bytes.
    pub fn input_size(&self) -> usize {
        self.input_shape().iter().product::<usize>() * self.dtype.size()
    }

    /// The size of the output in bytes.
    pub fn output_size(&self) -> usize {
        self.output_shape().iter().product::<usize>() * self.dtype.size()
    }

    /// The bytes of a row-major input. They differ on every call, so that a recycled buffer never
    /// holds the right result by accident.
    pub fn random_input(&self) -> Vec<u8> {
        self.dtype.random(self.input_shape().iter().product())
    }

    /// The traffic that sets this case's floor.
    pub fn traffic(&self) -> Traffic {
        match self.op {
            Op::Tile { .. } => Traffic::Write(self.output_size()),
            Op::TileGrad { .. } => Traffic::Read(self.input_size()),
        }
    }

    /// The backward pass of this case, if it is a tile of floats.
    pub fn gradient(&self) -> Option<Self> {
        match &self.op {
            Op::Tile { repeats } if self.dtype.is_float() => {
                Some(Self { op: Op::TileGrad { repeats: repeats.clone() }, ..self.clone() })
            }
            _ => None,
        }
    }

    fn tiled(&self, repeats: &[usize]) -> Vec<usize> {
        zip(&self.shape, repeats).map(|(extent, count)| extent * count).collect()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, dtype, shape, .. } = self;
        write!(f, "{} {dtype} {} {}", op.name(), commas(shape), op.arguments())
    }
}

impl FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let [op, dtype, shape, arguments] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("expected OP DTYPE SHAPE ARGUMENTS, as in `tile u8 1080,1920,1 1,1,3`");
        };
        let dtype: DType = serde_json::from_value(dtype.into())?;
        let shape = counts(shape)?;
        let repeats = counts(arguments)?;
        ensure!(repeats.len() == shape.len(), "expected one count for each axis");
        let op = match op {
            "tile" => Op::Tile { repeats },
            "tile_grad" if dtype.is_float() => Op::TileGrad { repeats },
            _ => bail!("no benchmark calls `{op}` on {dtype}"),
        };
        Ok(Self { name: String::new(), op, dtype, shape })
    }
}

/// Writes a list as `2,3,4`.
pub fn commas(list: &[usize]) -> String {
    let items: Vec<_> = list.iter().map(usize::to_string).collect();
    items.join(",")
}

fn counts(text: &str) -> Result<Vec<usize>> {
    text.split(',')
        .map(|item| item.parse().ok().filter(|&count| count > 0))
        .collect::<Option<_>>()
        .with_context(|| format!("`{text}` is not a list of positive numbers"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_prints_as_it_parses() {
        for text in ["tile complex128 4,1 2,3", "tile_grad f16 5 7"] {
            assert_eq!(text.parse::<Case>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_case_that_cannot_be_measured_is_refused() {
        for text in ["tile f32 2,3", "tile f32 2,3 2", "tile f32 2 0", "tile f8 2 2", "tile_grad u8 2 2"] {
            assert!(text.parse::<Case>().is_err(), "{text}");
        }
    }
}
