//! What the shape rules of elementwise ops share.

use axten_tensor_core::{DType, DTypeClass, DTypeSet, Extent, Meta, OperandMeta, Result, Scalar, bail, ensure, error};

/// The dtypes that an op takes, and what messages call them.
#[derive(Clone, Copy)]
pub(crate) struct Domain(DTypeSet, &'static str);

impl Domain {
    pub const ANY: Self = Self(DTypeSet::ALL, "any dtype");
    pub const NUMBERS: Self = Self::without(&[DTypeClass::Bool], "numbers");
    pub const ORDERED: Self = Self::without(&[DTypeClass::Complex], "truth values, integers or real floats");
    pub const REALS: Self = Self::without(&[DTypeClass::Bool, DTypeClass::Complex], "integers or real floats");
    pub const FLOATS: Self = Self::without(
        &[DTypeClass::Bool, DTypeClass::Signed, DTypeClass::Unsigned, DTypeClass::Complex],
        "real floats",
    );

    #[inline]
    pub fn has(self, dtype: DType) -> bool {
        self.0.contains(dtype)
    }

    const fn without(classes: &[DTypeClass], name: &'static str) -> Self {
        let (mut kept, mut index) = (DType::ALL, 0);
        while index < kept.len() * classes.len() {
            if kept[index / classes.len()].class() as u8 == classes[index % classes.len()] as u8 {
                kept[index / classes.len()] = DType::F32;
            }
            index += 1;
        }
        Self(DTypeSet::of(&kept), name)
    }
}

/// The broadcast of `operands`, with the one dtype that they must share.
#[inline(never)]
pub(crate) fn alike(operands: &[OperandMeta<'_>], domain: Domain) -> Result<Meta> {
    broadcast(operands, shared_dtype(operands, domain)?)
}

/// As [`alike`], for an op that gives truth values.
#[inline(never)]
pub(crate) fn truths(operands: &[OperandMeta<'_>], domain: Domain) -> Result<Meta> {
    shared_dtype(operands, domain)?;
    broadcast(operands, DType::Bool)
}

#[inline(always)]
pub(crate) fn tensors<'a>(operands: &[OperandMeta<'a>]) -> impl Iterator<Item = &'a Meta> + Clone {
    operands.iter().filter_map(|operand| match operand {
        OperandMeta::Tensor(meta) => Some(*meta),
        OperandMeta::Scalar(_) => None,
    })
}

/// The dtype of the tensors, which the numbers must fit.
#[inline(always)]
pub(crate) fn shared_dtype(operands: &[OperandMeta<'_>], domain: Domain) -> Result<DType> {
    let Some(first) = tensors(operands).next() else {
        bail!(Argument, "got only numbers, which have no dtype; make one a tensor with `Tensor::scalar`")
    };
    let dtype = first.dtype();
    for operand in operands {
        match *operand {
            OperandMeta::Tensor(other) => ensure!(
                other.dtype() == dtype,
                DType,
                "the dtypes of {first} and {other} differ, and nothing is promoted; use `to_dtype`"
            ),
            OperandMeta::Scalar(value) => check_number(value, first)?,
        }
    }
    ensure!(domain.has(dtype), DType, "it takes {}, but got {first}; use `to_dtype`", domain.1);
    Ok(dtype)
}

/// A number takes the dtype of a tensor of its own kind or a richer one.
#[inline]
fn check_number(value: Scalar, tensor: &Meta) -> Result<()> {
    use DTypeClass::{Complex, Float, Signed, Unsigned};
    match (value, tensor.dtype().class()) {
        (Scalar::Int(_) | Scalar::UInt(_), Signed | Unsigned) => value.to_bytes(tensor.dtype()).map(drop),
        (Scalar::Bool(_), _) | (_, Complex) | (Scalar::Int(_) | Scalar::UInt(_) | Scalar::Float(_), Float) => Ok(()),
        _ => bail!(DType, "the number {value} does not go with {tensor}, and nothing is promoted; use `to_dtype`"),
    }
}

/// The shape that the tensors among `operands` broadcast to by NumPy's rule, with `dtype`: the rule of an
/// elementwise op.
///
/// An unknown extent beside 1 or another unknown stays unknown, and beside any other takes that.
///
/// ```
/// use axten_ops_math::broadcast;
/// use axten_tensor_core::{DType, Meta, OperandMeta::Tensor};
///
/// let (a, b) = (Meta::from_signed([-1, -1, 1], DType::U8)?, Meta::from_signed([4, 3], DType::F32)?);
/// assert_eq!(broadcast(&[Tensor(&a), Tensor(&b)], DType::F16)?.to_string(), "f16 [?, 4, 3]");
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[inline(always)]
pub fn broadcast(operands: &[OperandMeta<'_>], dtype: DType) -> Result<Meta> {
    // Usually the others broadcast to the first.
    let mut shapes = tensors(operands).map(Meta::shape);
    let first = shapes.next().unwrap_or_default();
    let fits = |(own, first): (&Extent, &Extent)| own == first || *own == Extent::from(1);
    if shapes.all(|shape| shape.len() <= first.len() && shape.iter().rev().zip(first.iter().rev()).all(fits)) {
        return Meta::from_fn(first.len(), dtype, |axis| Ok(first[axis]));
    }
    stretched(operands, dtype)
}

#[inline(never)]
fn stretched(operands: &[OperandMeta<'_>], dtype: DType) -> Result<Meta> {
    let rank = tensors(operands).map(Meta::rank).max().unwrap_or(0);
    Meta::from_fn(rank, dtype, |axis| {
        let (mut extent, mut source) = (Extent::from(1), None);
        for meta in tensors(operands) {
            let Some(&own) = meta.shape().get((axis + meta.rank()).wrapping_sub(rank)) else { continue };
            match source {
                _ if own == 1 || own == extent => {}
                Some(first) if own.is_known() && extent.is_known() => return Err(mismatch(first, meta)),
                Some(_) if extent.is_known() => {}
                _ => (extent, source) = (own, Some(meta)),
            }
        }
        Ok(extent)
    })
}

#[cold]
fn mismatch(a: &Meta, b: &Meta) -> axten_tensor_core::Error {
    error!(Shape, "{a} and {b} do not broadcast: counted from the last axis, extents must be equal or 1")
}

/// The powers that NumPy and PyTorch compute by another op, when they are given as numbers.
#[cfg(any(feature = "cpu", feature = "cuda"))]
pub(crate) enum Usual {
    Square,
    Root,
    Reciprocal,
}

#[cfg(any(feature = "cpu", feature = "cuda"))]
pub(crate) fn usual_power(
    base: axten_tensor_core::Operand<'_>,
    power: axten_tensor_core::Operand<'_>,
) -> Option<Usual> {
    let axten_tensor_core::Operand::Scalar(power) = power else { return None };
    match power.cast::<f64>() {
        2.0 => Some(Usual::Square),
        0.5 => Some(Usual::Root),
        -1.0 if base.dtype()?.is_float() => Some(Usual::Reciprocal),
        _ => None,
    }
}
