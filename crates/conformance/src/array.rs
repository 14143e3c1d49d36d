//! The naive tensor that expected values are made of. It works index by index, and uses no backend.

use axten_tensor_core::{DType, Device, Layout, Result, Scalar, Tensor};

use crate::runner::{Checked, Stop, require};

/// Elements in row-major order.
#[derive(Clone)]
pub struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    bytes: Vec<u8>,
}

/// When two elements agree.
#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    /// Moving data keeps every bit, also of a NaN.
    Bits,
    /// Computing may give any NaN for another.
    AnyNan,
    /// So may a function that is not rounded exactly, and be off by this many units in the last place. The floats
    /// narrower than `f32` are computed in that, so they are off by one at most.
    Within(u8),
}

/// Visits each index of `shape` in row-major order.
pub fn for_each_index(shape: &[usize], mut visit: impl FnMut(&[usize])) {
    let mut index = vec![0; shape.len()];
    for _ in 0..shape.iter().product() {
        visit(&index);
        for (at, &extent) in index.iter_mut().zip(shape).rev() {
            *at += 1;
            if *at < extent {
                break;
            }
            *at = 0;
        }
    }
}

/// Where `index` comes in row-major order.
pub fn position(index: &[usize], shape: &[usize]) -> usize {
    index.iter().zip(shape).fold(0, |position, (at, extent)| position * extent + at)
}

fn offset(index: &[usize], layout: &Layout) -> usize {
    let distance = index.iter().zip(layout.strides()).map(|(&at, stride)| at as isize * stride).sum();
    layout.offset().wrapping_add_signed(distance)
}

impl Array {
    /// Each of `values`, cast to `dtype`, along one axis.
    pub fn of(dtype: DType, values: impl IntoIterator<Item: Into<Scalar>>) -> Self {
        let mut bytes = Vec::new();
        for value in values {
            bytes.extend_from_slice(&value.into().cast_to_bytes(dtype)[..dtype.size()]);
        }
        Self::from_bytes(dtype, bytes)
    }

    pub fn from_bytes(dtype: DType, bytes: Vec<u8>) -> Self {
        Self { dtype, shape: vec![bytes.len() / dtype.size()], bytes }
    }

    pub fn full(dtype: DType, shape: &[usize], value: impl Into<Scalar>) -> Self {
        Self::of(dtype, std::iter::repeat_n(value.into(), shape.iter().product())).reshaped(shape)
    }

    /// Random bits, which include NaNs with payloads.
    pub fn noise(dtype: DType, len: usize, seed: u64) -> Self {
        let mut bytes = vec![0; len * dtype.size()];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte &= 1);
        }
        Self::from_bytes(dtype, bytes)
    }

    pub fn reshaped(self, shape: &[usize]) -> Self {
        assert_eq!(self.len(), shape.iter().product(), "a reshape keeps the number of elements");
        Self { shape: shape.into(), ..self }
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    fn element(&self, position: usize) -> &[u8] {
        &self.bytes[position * self.dtype.size()..][..self.dtype.size()]
    }

    pub fn value(&self, position: usize) -> Scalar {
        Scalar::from_bytes(self.element(position), self.dtype).expect("an element has its dtype's size")
    }

    pub fn values(&self) -> impl Iterator<Item = Scalar> {
        (0..self.len()).map(|position| self.value(position))
    }

    pub fn cast(&self, dtype: DType) -> Self {
        if dtype == self.dtype { self.clone() } else { Self::of(dtype, self.values()).reshaped(&self.shape) }
    }

    /// The bytes of the element at `index`.
    pub fn at(&self, index: &[usize]) -> &[u8] {
        self.element(position(index, &self.shape))
    }

    pub fn set(&mut self, index: &[usize], element: &[u8]) {
        self.bytes[position(index, &self.shape) * element.len()..][..element.len()].copy_from_slice(element);
    }

    /// An array of `shape`, with the bytes that `element` gives for each index.
    pub fn assembled<'a>(dtype: DType, shape: &[usize], mut element: impl FnMut(&[usize]) -> &'a [u8]) -> Self {
        let mut bytes = Vec::new();
        for_each_index(shape, |index| bytes.extend_from_slice(element(index)));
        Self { dtype, shape: shape.into(), bytes }
    }

    fn gathered(&self, shape: &[usize], mut position: impl FnMut(&[usize]) -> usize) -> Self {
        Self::assembled(self.dtype, shape, |index| self.element(position(index)))
    }

    /// An array of `shape`. `source` turns each of its indices into the index of `self` to take.
    pub fn rearranged(&self, shape: &[usize], source: impl Fn(&mut Vec<usize>)) -> Self {
        let mut own = Vec::new();
        self.gathered(shape, |index| {
            index.clone_into(&mut own);
            source(&mut own);
            position(&own, &self.shape)
        })
    }

    /// What `layout` shows of this storage.
    pub fn through(&self, layout: &Layout) -> Self {
        self.gathered(layout.shape(), |index| offset(index, layout))
    }

    /// Writes `values` to the elements that `layout` shows of this storage.
    pub fn store(&mut self, layout: &Layout, values: &Self) {
        let width = self.dtype.size();
        for_each_index(layout.shape(), |index| {
            let element = values.element(position(index, layout.shape()));
            self.bytes[offset(index, layout) * width..][..width].copy_from_slice(element);
        });
    }

    /// It on a device, by one upload.
    pub fn upload(&self, device: &Device) -> Result<Tensor> {
        Tensor::from_bytes(&self.bytes, &self.shape, self.dtype)?.to_device(device)
    }

    /// Downloads the storage from its start and walks the strides here, so that no fault in a
    /// backend's offsets or strides can cancel itself.
    pub fn download(tensor: &Tensor) -> Result<Self> {
        let storage = tensor.as_strided([tensor.layout().span().end], [1], 0)?.to_device(&Device::cpu()?)?;
        Ok(Self::from_bytes(tensor.dtype(), storage.as_bytes()?.into()).through(tensor.layout()))
    }

    /// Fails unless `tensor`, which messages call `what`, holds these elements.
    pub fn require_in(&self, what: &str, tensor: &Tensor, rule: Match) -> Checked {
        self.require_equal(what, &Self::download(tensor)?, rule)
    }

    /// Fails at the first index at which `actual` differs.
    pub fn require_equal(&self, what: &str, actual: &Self, rule: Match) -> Checked {
        let (dtype, shape) = (self.dtype, &self.shape);
        require!(
            actual.dtype == dtype && actual.shape == *shape,
            "{what}: expected {dtype} {shape:?}, got {} {:?}",
            actual.dtype,
            actual.shape
        );
        let mut fault = None;
        if self.bytes != actual.bytes {
            for_each_index(shape, |index| {
                let at = position(index, shape);
                let agree = self.element(at) == actual.element(at)
                    || rule == Match::AnyNan && same_but_for_nan(self.value(at), actual.value(at))
                    || matches!(rule, Match::Within(ulps) if is_near(self.value(at), actual.value(at), dtype, ulps));
                if !agree && fault.is_none() {
                    fault = Some(format!("{what} at {index:?}: expected {}, got {}", self.show(at), actual.show(at)));
                }
            });
        }
        fault.map_or(Ok(()), |fault| Err(Stop::Failed(fault)))
    }

    /// The value, and its bytes where values alone may look alike.
    fn show(&self, position: usize) -> String {
        match self.value(position) {
            Scalar::Float(value) => format!("{value:?} (bytes {:02x?})", self.element(position)),
            Scalar::Complex(value) => {
                format!("({:?}, {:?}) (bytes {:02x?})", value.re, value.im, self.element(position))
            }
            whole => whole.to_string(),
        }
    }
}

fn same_but_for_nan(a: Scalar, b: Scalar) -> bool {
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
    match (a, b) {
        (Scalar::Float(a), Scalar::Float(b)) => same(a, b),
        (Scalar::Complex(a), Scalar::Complex(b)) => same(a.re, b.re) && same(a.im, b.im),
        _ => a == b,
    }
}

fn is_near(expected: Scalar, actual: Scalar, dtype: DType, ulps: u8) -> bool {
    // The bits after the point, and the exponent of the least normal number.
    let (bits, least) = match dtype {
        DType::F8E4M3 => (3, -6),
        DType::F8E5M2 => (2, -14),
        DType::F16 => (10, -14),
        DType::BF16 => (7, -126),
        DType::F32 | DType::Complex64 => (23, -126),
        _ => (52, -1022),
    };
    let [a, b] = [expected, actual].map(Scalar::cast::<axten_tensor_core::Complex<f64>>);
    let size = a.re.abs().max(a.im.abs());
    let unit = size.log2().floor().max(least.into()).exp2() * 0.5f64.powi(bits);
    let limit = unit * f64::from(if dtype.size() < 4 { 1 } else { ulps });
    same_but_for_nan(expected, actual)
        || size.is_finite() && (a.re - b.re).abs() <= limit && (a.im - b.im).abs() <= limit
}
