//! Sources and destinations on a device, each with a naive copy of its storage.

use axten_tensor_core::{DType, Device, Layout, Result, Tensor, TensorMut};

use crate::array::{Array, Match};
use crate::runner::Checked;

/// The elements after a destination that must stay as they were: more than the widest vector holds.
const GUARD: usize = 80;

/// A tensor to read. Its storage ends with its last element, so that a sanitizer sees a stray load.
pub struct Source {
    storage: Array,
    layout: Layout,
    pub values: Array,
}

impl Source {
    pub fn new(storage: Array, layout: &Layout) -> Self {
        Self { values: storage.through(layout), storage, layout: layout.clone() }
    }

    pub fn noise(dtype: DType, layout: &Layout) -> Self {
        Self::new(Array::noise(dtype, layout.span().end, 1), layout)
    }

    /// `values` in row-major order under `layout`, with noise in its gaps.
    pub fn holding(values: &Array, layout: &Layout) -> Self {
        let mut storage = Array::noise(values.dtype, layout.span().end, 1);
        storage.store(layout, values);
        Self::new(storage, layout)
    }

    pub fn upload(&self, device: &Device) -> Result<Tensor> {
        self.storage.upload(device)?.as_strided(self.layout.shape(), self.layout.strides(), self.layout.offset())
    }
}

/// A view to write, in storage that starts as noise.
pub struct Target {
    tensor: Tensor,
    before: Array,
    layout: Layout,
}

impl Target {
    pub fn new(dtype: DType, layout: &Layout, device: &Device) -> Result<Self> {
        let before = Array::noise(dtype, layout.span().end + GUARD, 0);
        Ok(Self { tensor: before.upload(device)?, before, layout: layout.clone() })
    }

    pub fn view_mut(&mut self) -> Result<TensorMut<'_>> {
        self.tensor.view_mut()?.as_strided(self.layout.shape(), self.layout.strides(), self.layout.offset())
    }

    /// What the view held at the start.
    pub fn original(&self) -> Array {
        self.before.through(&self.layout)
    }

    /// Fails unless the view holds `expected`, and the rest of the storage is untouched.
    pub fn require(mut self, expected: &Array, rule: Match) -> Checked {
        let after = Array::download(&self.tensor)?;
        let written = after.through(&self.layout);
        expected.require_equal("the destination", &written, rule)?;
        self.before.store(&self.layout, &written);
        self.before.require_equal("the storage outside the destination", &after, Match::Bits)
    }
}
