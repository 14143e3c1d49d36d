//! What shape rules work on: a dtype, and a shape whose extents may be unknown.

use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;

use crate::layout::shape;
use crate::{DType, Int, IntList, Result, SmallVec, bail, ensure, error};

/// The length of an axis, or a count, that may be unknown until there is data.
///
/// `==` takes two unknowns as equal. To check an extent in a shape rule, use
/// [`admits`](Self::admits) or [`unify`](Self::unify), which let an unknown pass.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Extent(usize);

impl Extent {
    /// An extent that is not known. It prints as `?`.
    pub const UNKNOWN: Self = Self(usize::MAX);

    /// Reads the form in which -1 stands for unknown.
    pub fn from_signed(extent: i64) -> Result<Self> {
        match usize::try_from(extent) {
            Ok(extent) => Ok(extent.into()),
            Err(_) if extent == -1 => Ok(Self::UNKNOWN),
            Err(_) => bail!(Shape, "an extent is 0 or more, or -1 for unknown; got {extent}"),
        }
    }

    /// The form in which -1 stands for unknown.
    pub fn to_signed(self) -> i64 {
        self.get().map_or(-1, |extent| i64::try_from(extent).unwrap_or(i64::MAX))
    }

    /// The number, if it is known.
    #[inline]
    pub fn get(self) -> Option<usize> {
        self.is_known().then_some(self.0)
    }

    /// The number, or an error if it is unknown.
    #[inline]
    pub fn known(self) -> Result<usize> {
        self.get().ok_or_else(|| error!(Shape, "an extent that is needed here is unknown"))
    }

    /// Whether it is known.
    #[inline]
    pub fn is_known(self) -> bool {
        self != Self::UNKNOWN
    }

    /// Whether it is, or may turn out to be, the same as `other`.
    #[inline]
    pub fn admits(self, other: impl Into<Self>) -> bool {
        self.unify(other).is_some()
    }

    /// What is known of two extents that must be the same, or `None` if they cannot be.
    #[inline]
    pub fn unify(self, other: impl Into<Self>) -> Option<Self> {
        match (self, other.into()) {
            (Self::UNKNOWN, extent) | (extent, Self::UNKNOWN) => Some(extent),
            (a, b) => (a == b).then_some(a),
        }
    }

    /// The sum, or an error if it overflows.
    #[inline]
    pub fn plus(self, other: impl Into<Self>) -> Result<Self> {
        self.combine(other.into(), usize::checked_add, '+')
    }

    /// The product, or an error if it overflows. Unknown times 0 is 0.
    #[inline]
    pub fn times(self, other: impl Into<Self>) -> Result<Self> {
        match (self, other.into()) {
            (Self(0), _) | (_, Self(0)) => Ok(Self(0)),
            (a, b) => a.combine(b, usize::checked_mul, '*'),
        }
    }

    /// The product of any number of extents, as by [`times`](Self::times).
    pub fn product(extents: impl IntoIterator<Item = Self>) -> Result<Self> {
        extents.into_iter().try_fold(Self(1), Self::times)
    }

    #[inline(always)]
    fn combine(self, other: Self, operation: fn(usize, usize) -> Option<usize>, sign: char) -> Result<Self> {
        let (Some(a), Some(b)) = (self.get(), other.get()) else { return Ok(Self::UNKNOWN) };
        let result = operation(a, b).filter(|&result| result <= isize::MAX as usize);
        result.map(Self).ok_or_else(move || overflow(a, sign, b))
    }
}

#[cold]
fn overflow(a: usize, sign: char, b: usize) -> crate::Error {
    error!(Overflow, "the extent {a} {sign} {b} overflows")
}

/// `usize::MAX` is far too large for any tensor, and stays so: it does not become unknown.
impl From<usize> for Extent {
    #[inline]
    fn from(extent: usize) -> Self {
        Self(extent.min(usize::MAX - 1))
    }
}

impl From<&usize> for Extent {
    #[inline]
    fn from(extent: &usize) -> Self {
        (*extent).into()
    }
}

impl From<&Extent> for Extent {
    #[inline]
    fn from(extent: &Self) -> Self {
        *extent
    }
}

impl PartialEq<usize> for Extent {
    #[inline]
    fn eq(&self, other: &usize) -> bool {
        self.get() == Some(*other)
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get() {
            Some(extent) => extent.fmt(f),
            None => f.pad("?"),
        }
    }
}

impl fmt::Debug for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A call makes a [`Meta`] for each of its inputs, however many, so this has more room than a tensor's own shape.
type Extents = SmallVec<Extent, 8>;

/// A tensor as a shape rule sees it: a dtype, and a shape whose extents may be unknown.
///
/// ```
/// use axten_tensor_core::{DType, Meta};
///
/// let batch = Meta::from_signed([-1, 3], DType::F32)?;
/// assert_eq!(batch.to_string(), "f32 [?, 3]");
/// assert_eq!(batch.to_signed(), [-1, 3]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Meta {
    shape: Extents,
    dtype: DType,
}

impl Meta {
    /// From a list of `usize` or of [`Extent`].
    #[inline]
    pub fn new(shape: impl IntoIterator<Item: Into<Extent>>, dtype: DType) -> Self {
        Self { shape: shape.into_iter().map(Into::into).collect(), dtype }
    }

    /// Of the given rank, with `extent` asked for each axis in order.
    #[inline(always)]
    pub fn from_fn(rank: usize, dtype: DType, extent: impl FnMut(usize) -> Result<Extent>) -> Result<Self> {
        Ok(Self { shape: Extents::try_from_fn(rank, extent)?, dtype })
    }

    #[inline(always)]
    pub(crate) fn of(shape: &[usize], dtype: DType) -> Self {
        let Ok(shape) = Extents::try_from_fn::<Infallible>(shape.len(), |axis| Ok(Extent(shape[axis])));
        Self { shape, dtype }
    }

    /// Of rank 0. Add axes with [`push`](Self::push).
    #[inline]
    pub fn scalar(dtype: DType) -> Self {
        Self { shape: Extents::new(), dtype }
    }

    /// From a shape in which -1 stands for unknown, as Paddle and ONNX write it.
    pub fn from_signed(shape: impl IntList, dtype: DType) -> Result<Self> {
        Ok(Self {
            shape: shape.to_i64s()?.iter().map(|&extent| Extent::from_signed(extent)).collect::<Result<_>>()?,
            dtype,
        })
    }

    /// The shape, with -1 for unknown.
    pub fn to_signed(&self) -> Vec<i64> {
        self.shape.iter().map(|extent| extent.to_signed()).collect()
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> &[Extent] {
        &self.shape
    }

    /// The shape, or an error if an extent is unknown.
    #[inline]
    pub fn known_shape(&self) -> Result<&[usize]> {
        let shape = self.shape();
        ensure!(shape.iter().all(|extent| extent.is_known()), Shape, "{self} has an unknown extent");
        // SAFETY: an `Extent` is a `usize`.
        Ok(unsafe { std::slice::from_raw_parts(shape.as_ptr().cast(), shape.len()) })
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn numel(&self) -> Result<Extent> {
        Extent::product(self.shape.iter().copied())
    }

    /// The axis that `axis` names, counting from the end if it is negative.
    #[inline]
    pub fn axis(&self, axis: impl Int) -> Result<usize> {
        shape::axis(axis.to_i64()?, self.rank())
    }

    /// The extent of one axis, which may be negative.
    pub fn size(&self, axis: impl Int) -> Result<Extent> {
        Ok(self.shape[self.axis(axis)?])
    }

    /// The extents as an array, or an error if the rank is not `N`: `let [rows, columns] = x.dims()?;`.
    pub fn dims<const N: usize>(&self) -> Result<[Extent; N]> {
        self.shape().try_into().map_err(|_| error!(Shape, "expected rank {N}, but the tensor is {self}"))
    }

    /// Adds a last axis.
    #[inline]
    pub fn push(&mut self, extent: impl Into<Extent>) {
        self.shape.push(extent.into());
    }

    /// The same shape with another dtype.
    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, ..self.clone() }
    }

    /// The same but for the extent of one axis, which may be negative.
    pub fn with_size(&self, axis: impl Int, extent: impl Into<Extent>) -> Result<Self> {
        let mut changed = self.clone();
        changed.shape[self.axis(axis)?] = extent.into();
        Ok(changed)
    }

    /// Whether a tensor of this shape fits the description.
    #[inline]
    pub fn admits(&self, shape: &[usize]) -> bool {
        self.rank() == shape.len() && self.shape.iter().zip(shape).all(|(extent, other)| extent.admits(other))
    }
}

impl fmt::Display for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype, self.shape)
    }
}

impl fmt::Debug for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A [`Value`](crate::Value) that is no tensor, as a shape rule sees it: only its type is known.
pub struct ValueMeta<V>(PhantomData<fn() -> V>);

impl<V> ValueMeta<V> {
    /// The description of any `V`.
    pub const fn new() -> Self {
        Self(PhantomData)
    }
}

impl<V> Default for ValueMeta<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V> Clone for ValueMeta<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for ValueMeta<V> {}

impl<V> fmt::Debug for ValueMeta<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<V>())
    }
}
