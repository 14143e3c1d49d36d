//! The ops that can be measured.

use serde::{Deserialize, Deserializer, Serialize};

use crate::DType;

/// An op with its arguments. A field is axten's attribute of that name, unless it describes the inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Op {
    /// Tiles a tensor of the case's shape.
    Tile {
        /// One count for each axis.
        #[serde(deserialize_with = "list")]
        repeats: Vec<usize>,
    },
    /// Sums the gradient of such a tile's output back to the case's shape.
    TileGrad {
        /// One count for each axis.
        #[serde(deserialize_with = "list")]
        repeats: Vec<usize>,
    },
    /// Copies the input into row-major order.
    Contiguous,
    /// Reorders the axes, and makes the result contiguous.
    Permute {
        /// The input's axis for each of the output's.
        #[serde(deserialize_with = "list")]
        axes: Vec<usize>,
    },
    /// Reverses axes, and makes the result contiguous.
    Flip {
        /// The axes to reverse.
        #[serde(deserialize_with = "list")]
        axes: Vec<usize>,
    },
    /// Converts the elements.
    Cast {
        /// Their new type.
        to: DType,
    },
    /// Joins tensors along an axis that they have.
    Cat {
        /// That axis.
        axis: usize,
        /// How many tensors.
        inputs: usize,
        /// The last one's extent along `axis`, if it differs from the others'.
        last: Option<usize>,
    },
    /// Joins tensors along a new axis.
    Stack {
        /// That axis.
        axis: usize,
        /// How many tensors.
        inputs: usize,
    },
    /// Extends each axis at both ends.
    Pad {
        /// How far at the start of each axis.
        #[serde(deserialize_with = "list")]
        before: Vec<usize>,
        /// How far at the end of each axis.
        #[serde(deserialize_with = "list")]
        after: Vec<usize>,
        /// With what.
        mode: PadMode,
    },
    /// Rotates axes.
    Roll {
        /// How far each of `axes` moves towards its end.
        #[serde(deserialize_with = "list")]
        shifts: Vec<usize>,
        /// The axes to rotate.
        #[serde(deserialize_with = "list")]
        axes: Vec<usize>,
    },
    /// Repeats each index of an axis in place.
    RepeatInterleave {
        /// One count, or several that are cycled to give one for each index.
        #[serde(deserialize_with = "list")]
        repeats: Vec<usize>,
        /// That axis.
        axis: usize,
    },
    /// Reads whole slices at random indices.
    IndexSelect(Indexed),
    /// Reads each element at a random index of its own.
    Gather(Indexed),
    /// Replaces whole slices, at random indices that all differ.
    IndexCopy(Indexed),
    /// Replaces single elements, at random indices that differ within a lane.
    Scatter(Indexed),
    /// Adds a second tensor.
    Add(Other),
    /// Multiplies by a second tensor.
    Mul(Other),
    /// The exponential of each element.
    Exp,
    /// The hyperbolic tangent of each element.
    Tanh,
    /// The sine of each element.
    Sin,
    /// The logistic function of each element.
    Sigmoid,
    /// Adds up some axes.
    Sum(Reduced),
    /// Averages some axes.
    Mean(Reduced),
    /// The largest element over some axes.
    Max(Reduced),
    /// The first index of the largest element along an axis.
    Argmax {
        /// That axis.
        axis: usize,
    },
    /// Normalised exponentials.
    Softmax {
        /// The axis along which they add up to 1.
        axis: usize,
    },
    /// Multiplies each matrix by one of a second tensor.
    Matmul {
        /// The columns of that one.
        columns: usize,
        /// Which of its lines are contiguous.
        stored: Lines,
    },
}

/// How a matrix lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lines {
    /// Row by row.
    Rows,
    /// Column by column, as the transpose of a layer's weights does.
    Columns,
}

/// The arguments of a reduction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reduced {
    /// The axes that the output lacks.
    #[serde(deserialize_with = "list")]
    pub axes: Vec<usize>,
}

/// The second operand of an elementwise op, which is row-major.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Other {
    /// The axes on which it has extent 1. On the others it has the case's.
    #[serde(default, deserialize_with = "list", skip_serializing_if = "Vec::is_empty")]
    pub broadcast: Vec<usize>,
}

/// The arguments of an op that takes a tensor of indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Indexed {
    /// The axis that the indices refer to.
    pub axis: usize,
    /// How many there are along it.
    pub indices: usize,
}

/// What [`Op::Pad`] fills with, as in NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PadMode {
    /// Zeros.
    Constant,
    /// The nearest element.
    Edge,
    /// The mirror image, without the edge itself.
    Reflect,
    /// The other end.
    Wrap,
}

impl Op {
    /// The op's name in axten.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Tile { .. } => "tile",
            Self::TileGrad { .. } => "tile_grad",
            Self::Contiguous => "contiguous",
            Self::Permute { .. } => "permute",
            Self::Flip { .. } => "flip",
            Self::Cast { .. } => "cast",
            Self::Cat { .. } => "cat",
            Self::Stack { .. } => "stack",
            Self::Pad { .. } => "pad",
            Self::Roll { .. } => "roll",
            Self::RepeatInterleave { .. } => "repeat_interleave",
            Self::IndexSelect(_) => "index_select",
            Self::Gather(_) => "gather",
            Self::IndexCopy(_) => "index_copy",
            Self::Scatter(_) => "scatter",
            Self::Add(_) => "add",
            Self::Mul(_) => "mul",
            Self::Exp => "exp",
            Self::Tanh => "tanh",
            Self::Sin => "sin",
            Self::Sigmoid => "sigmoid",
            Self::Sum(_) => "sum",
            Self::Mean(_) => "mean",
            Self::Max(_) => "max",
            Self::Argmax { .. } => "argmax",
            Self::Softmax { .. } => "softmax",
            Self::Matmul { .. } => "matmul",
        }
    }

    /// The axes that it reduces, if it is a reduction.
    pub fn reduced(&self) -> Option<&[usize]> {
        match self {
            Self::Sum(over) | Self::Mean(over) | Self::Max(over) => Some(&over.axes),
            Self::Argmax { axis } => Some(std::slice::from_ref(axis)),
            _ => None,
        }
    }

    /// The arguments, as a table and the command line show them.
    pub fn arguments(&self) -> String {
        crate::text::words(self).join(" ")
    }
}

/// Reads a list, or a lone number as a list of one: the command line spells the two alike.
pub(crate) fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of numbers, which only `steps` allows to be negative")]
    enum List<T> {
        One(T),
        Many(Vec<T>),
    }
    Ok(match List::deserialize(deserializer)? {
        List::One(item) => vec![item],
        List::Many(items) => items,
    })
}
