//! One call to measure: its inputs, its attributes and the shape of its result.

use std::iter::zip;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::operand::Content;
use crate::text::{commas, fields};
use crate::{DType, Indexed, Lines, Op, Operand, View};

/// Floats that are cast reach this far, so that they become many different integers.
const CAST_MAGNITUDE: f64 = 100.0;

/// One call to measure.
///
/// It prints and parses without its name, as `OP DTYPE SHAPE [NAME=VALUE]...`. A value with no name
/// is `repeats`: `tile u8 1080,1920,1 1,1,3`, or `cat f32 500,3 axis=1 inputs=2 steps=1,-1`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    /// What the case stands for. Empty for one that is drawn at random or given by the user.
    #[serde(default)]
    pub name: String,
    /// The op to call.
    #[serde(flatten)]
    pub op: Op,
    /// The type of the input's elements.
    pub dtype: DType,
    /// The shape that the op's arguments refer to.
    #[serde(deserialize_with = "crate::op::list")]
    pub shape: Vec<usize>,
    /// How the first input lies in memory, as do all those that are joined to it.
    #[serde(flatten)]
    pub view: View,
}

impl Case {
    /// A case with no name, on row-major inputs.
    pub fn new(op: Op, dtype: DType, shape: Vec<usize>) -> Self {
        Self { name: String::new(), op, dtype, shape, view: View::default() }
    }

    /// The op's inputs, in order.
    pub fn operands(&self) -> Vec<Operand> {
        let magnitude = if matches!(self.op, Op::Cast { .. }) { CAST_MAGNITUDE } else { 1.0 };
        let values = |shape, view: &View| Operand::new(self.dtype, shape, view, Content::Values(magnitude));
        let positions = |shape, content| Operand::new(DType::I64, shape, &View::default(), content);
        let x = values(self.input_shape(), &self.view);
        match self.op {
            Op::Cat { axis, inputs, last: Some(last) } => {
                [vec![x; inputs - 1], vec![values(self.resized(axis, last), &self.view)]].concat()
            }
            Op::Cat { inputs, .. } | Op::Stack { inputs, .. } => vec![x; inputs],
            Op::IndexSelect(Indexed { axis, indices }) => {
                vec![x, positions(vec![indices], Content::Indices(self.shape[axis]))]
            }
            Op::Gather(Indexed { axis, .. }) => {
                vec![x, positions(self.output_shape(), Content::Indices(self.shape[axis]))]
            }
            Op::IndexCopy(Indexed { axis, indices }) => {
                let content = Content::Distinct { bound: self.shape[axis], axis: 0 };
                vec![x, positions(vec![indices], content), values(self.resized(axis, indices), &View::default())]
            }
            Op::Scatter(Indexed { axis, indices }) => {
                let (shape, content) =
                    (self.resized(axis, indices), Content::Distinct { bound: self.shape[axis], axis });
                vec![x, positions(shape.clone(), content), values(shape, &View::default())]
            }
            Op::Add(ref other) | Op::Mul(ref other) => {
                let mut shape = self.shape.clone();
                other.broadcast.iter().for_each(|&axis| shape[axis] = 1);
                vec![x, values(shape, &View::default())]
            }
            Op::Matmul { columns, stored } => {
                let rank = self.shape.len();
                let last = if stored == Lines::Rows { [rank - 2, rank - 1] } else { [rank - 1, rank - 2] };
                let view = View { order: (0..rank - 2).chain(last).collect(), ..View::default() };
                vec![x, values([&self.shape[..rank - 2], &[self.shape[rank - 1], columns]].concat(), &view)]
            }
            _ => vec![x],
        }
    }

    /// The attributes of a call by name, spelt as axten's `op` example takes them.
    pub fn attributes(&self) -> Vec<(String, String)> {
        let mut attributes = fields(&self.op);
        let of_inputs = ["inputs", "last", "indices", "to", "broadcast", "columns", "stored"];
        attributes.retain(|name, _| !of_inputs.contains(&name.as_str()));
        let spelt_otherwise = match &self.op {
            Op::TileGrad { .. } => Some(("shape", commas(&self.shape))),
            Op::Cast { to } => Some(("dtype", to.to_string())),
            Op::RepeatInterleave { repeats, axis } if repeats.len() > 1 => {
                Some(("repeats", commas(&self.cycled(repeats, *axis).collect::<Vec<_>>())))
            }
            _ => None,
        };
        attributes.extend(spelt_otherwise.map(|(name, value)| (name.into(), value)));
        attributes.into_iter().collect()
    }

    /// The shape of the op's first input.
    pub fn input_shape(&self) -> Vec<usize> {
        match &self.op {
            Op::TileGrad { repeats } => self.tiled(repeats),
            _ => self.shape.clone(),
        }
    }

    /// The shape of the op's output.
    pub fn output_shape(&self) -> Vec<usize> {
        let shape = &self.shape;
        if let Some(axes) = self.op.reduced() {
            return (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
        }
        match self.op {
            Op::Tile { ref repeats } => self.tiled(repeats),
            Op::Permute { ref axes } => axes.iter().map(|&axis| shape[axis]).collect(),
            Op::Cat { axis, inputs, last } => {
                self.resized(axis, shape[axis] * (inputs - 1) + last.unwrap_or(shape[axis]))
            }
            Op::Stack { axis, inputs } => [&shape[..axis], &[inputs], &shape[axis..]].concat(),
            Op::Pad { ref before, ref after, .. } => {
                zip(shape, zip(before, after)).map(|(n, (b, a))| b + n + a).collect()
            }
            Op::RepeatInterleave { ref repeats, axis } => self.resized(axis, self.cycled(repeats, axis).sum()),
            Op::IndexSelect(Indexed { axis, indices }) | Op::Gather(Indexed { axis, indices }) => {
                self.resized(axis, indices)
            }
            Op::Matmul { columns, .. } => self.resized(shape.len() - 1, columns),
            _ => shape.clone(),
        }
    }

    /// The type of the output's elements.
    pub fn output_dtype(&self) -> DType {
        match self.op {
            Op::Cast { to } => to,
            Op::Argmax { .. } => DType::I64,
            _ => self.dtype,
        }
    }

    /// The size of all the inputs' buffers in bytes.
    pub fn input_size(&self) -> usize {
        self.operands().iter().map(Operand::size).sum()
    }

    /// The size of the output in bytes.
    pub fn output_size(&self) -> usize {
        self.output_shape().iter().product::<usize>() * self.output_dtype().size()
    }

    /// The inputs' buffers, one after another. They differ on every call, so that a recycled buffer
    /// never holds the right result by accident.
    pub fn random_input(&self) -> Vec<u8> {
        let (mut bytes, mut rng) = (vec![0; self.input_size()], Rng::new());
        let mut rest = &mut bytes[..];
        for operand in self.operands() {
            let own;
            (own, rest) = rest.split_at_mut(operand.size());
            operand.randomize(own, &mut rng);
        }
        bytes
    }

    /// Each input with its own part of a [`random_input`](Self::random_input).
    pub fn split_input<'a>(&self, mut input: &'a [u8]) -> Vec<(Operand, &'a [u8])> {
        let take = |operand: Operand| {
            let own;
            (own, input) = input.split_at(operand.size());
            (operand, own)
        };
        self.operands().into_iter().map(take).collect()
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

    fn resized(&self, axis: usize, extent: usize) -> Vec<usize> {
        let mut shape = self.shape.clone();
        shape[axis] = extent;
        shape
    }

    fn cycled(&self, counts: &[usize], axis: usize) -> impl Iterator<Item = usize> {
        counts.iter().copied().cycle().take(self.shape[axis])
    }
}
