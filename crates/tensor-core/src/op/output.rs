//! Outputs: what a rule returns, where a kernel writes, and what a call gives back.

use std::any::{Any, TypeId, type_name};
use std::ptr::NonNull;

use super::{OutputKind, OutputMeta};
use crate::{
    AsTensor, Device, Meta, Result, SmallVec, Storage, Tensor, TensorMut, Value, ValueMeta, WriteOnly, bail, ensure,
};

/// One item for each output of a call.
pub type PerOutput<T> = SmallVec<T, 2>;

/// Where a call writes one output.
#[derive(Debug)]
pub enum Destination<'a> {
    /// For a tensor: one with the right dtype, shape and device, and any strides.
    Tensor(TensorMut<'a>),
    /// For a value that is no tensor. The kernel sees what it held before.
    Value(&'a mut dyn Value),
}

impl<'a> From<TensorMut<'a>> for Destination<'a> {
    fn from(tensor: TensorMut<'a>) -> Self {
        Self::Tensor(tensor)
    }
}

impl<'a, V: Value> From<&'a mut V> for Destination<'a> {
    fn from(value: &'a mut V) -> Self {
        Self::Value(value)
    }
}

/// One output during a call. It has no lifetime, which keeps kernels' signatures simple; the call
/// that fills it with a borrow also drops it.
#[repr(usize)]
pub(super) enum Slot {
    Empty,
    Made(Tensor),
    MadeValue(Box<dyn Value>),
    Given { tensor: TensorMut<'static>, taken: bool },
    GivenValue(NonNull<dyn Value>),
}

impl Slot {
    /// Checks a destination against the output that the rule described.
    ///
    /// # Safety
    ///
    /// The slot is dropped before the destination's borrow ends.
    #[inline(always)]
    pub unsafe fn given(destination: &mut Destination<'_>, meta: &OutputMeta, device: &Device) -> Result<Self> {
        let tensor = match (destination, meta) {
            (Destination::Tensor(tensor), OutputMeta::Tensor(_)) => tensor.reborrow(),
            (Destination::Value(value), OutputMeta::Tensor(_)) => value.downcast_mut::<Tensor>()?.view_mut()?,
            (Destination::Value(value), OutputMeta::Value { id, .. }) if (&**value as &dyn Any).type_id() == *id => {
                return Ok(Self::GivenValue(NonNull::from(&mut **value)));
            }
            (_, OutputMeta::Value { name, .. }) => bail!(DType, "the destination must be a `{name}`"),
        };
        check_fits("the destination", tensor.as_tensor(), meta.tensor()?, device)?;
        // SAFETY: the caller drops the slot in time.
        Ok(Self::Given { tensor: unsafe { tensor.detach() }, taken: false })
    }

    #[inline(always)]
    pub fn is_written(&self) -> bool {
        !matches!(self, Self::Empty | Self::Given { taken: false, .. })
    }

    pub fn value<V: Value + Default>(&mut self) -> Result<&mut V> {
        if let Self::Empty = self {
            *self = Self::MadeValue(Box::new(V::default()));
        }
        match self {
            Self::MadeValue(value) => value.downcast_mut(),
            // SAFETY: the slot stands for the caller's mutable borrow.
            Self::GivenValue(value) => unsafe { value.as_mut() }.downcast_mut(),
            _ => bail!(Kernel, "the kernel takes a `{}` for an output that is a tensor", type_name::<V>()),
        }
    }

    pub fn take_boxed(&mut self) -> Result<Box<dyn Value>> {
        match std::mem::replace(self, Self::Empty) {
            Self::Made(tensor) => Ok(Box::new(tensor)),
            Self::MadeValue(value) => Ok(value),
            _ => bail!(Kernel, "an output is missing"),
        }
    }
}

#[inline]
fn check_fits(what: &str, tensor: &crate::TensorRef<'_>, meta: &Meta, device: &Device) -> Result<()> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    ensure!(dtype == meta.dtype(), DType, "{what} is {dtype} {shape:?}, but the output is {meta}");
    ensure!(meta.admits(shape), Shape, "{what} is {dtype} {shape:?}, but the output is {meta}");
    ensure!(tensor.device() == device, Device, "{what} is on {}, but the op runs on {device}", tensor.device());
    Ok(())
}

/// A tensor output that the kernel has not touched yet: a new one, or the caller's destination.
///
/// A kernel that takes this, instead of a [`TensorMut`] or an accessor, can check its inputs before
/// anything is written, skip the zeroing, or choose extents that the rule left unknown.
pub struct Output<'a> {
    pub(super) slot: &'a mut Slot,
    pub(super) meta: &'a Meta,
    pub(super) device: &'a Device,
}

impl<'a> Output<'a> {
    /// What the shape rule said of it.
    #[inline]
    pub fn meta(&self) -> &'a Meta {
        self.meta
    }

    /// The device that it is on.
    #[inline]
    pub fn device(&self) -> &'a Device {
        self.device
    }

    /// The caller's destination as it stands, or itself if the call allocates. With it a kernel that
    /// is another op can call that op's `_into` form, with no zeroing and no temporary.
    #[inline]
    pub fn given(self) -> Result<TensorMut<'a>, Self> {
        let Slot::Given { tensor, taken } = self.slot else { return Err(self) };
        *taken = true;
        Ok(tensor.reborrow())
    }

    /// It, filled with zeros. So is a caller's destination, so that both forms of a call agree.
    pub fn zeroed(self) -> Result<TensorMut<'a>> {
        let given = matches!(self.slot, Slot::Given { .. });
        // SAFETY: a new tensor is zeros.
        let mut tensor = unsafe { self.open(Storage::zeroed)? };
        if given {
            tensor.fill(0)?;
        }
        Ok(tensor)
    }

    /// It, with whatever its memory holds. A new output is dropped if the kernel fails or panics.
    ///
    /// # Safety
    ///
    /// If the kernel returns `Ok`, it has written every element.
    #[inline(always)]
    pub unsafe fn uninit(self) -> Result<WriteOnly<'a>> {
        // SAFETY: nothing can read the tensor unless the kernel returns `Ok`.
        Ok(unsafe { self.open(Storage::uninit)? }.into_write_only())
    }

    /// Makes `tensor` the output, or copies it to the caller's destination. It must fit
    /// [`meta`](Self::meta), and decides the extents that are unknown there.
    pub fn set(self, tensor: Tensor) -> Result<()> {
        check_fits("the kernel's result", tensor.as_tensor(), self.meta, self.device)?;
        if let Slot::Given { tensor: destination, taken } = self.slot {
            check_fits("the destination", destination.as_tensor(), &tensor.meta(), self.device)?;
            *taken = true;
            return destination.copy_from(&tensor);
        }
        *self.slot = Slot::Made(tensor);
        Ok(())
    }

    /// # Safety
    ///
    /// Every element is written before the kernel returns `Ok`, unless `storage` gives zeros.
    #[inline(always)]
    unsafe fn open(self, storage: impl FnOnce(&Device, usize) -> Result<Storage>) -> Result<TensorMut<'a>> {
        let shape = self.meta.known_shape().map_err(|error| error.context("the kernel must use `Output::set`"))?;
        if let Slot::Given { tensor, taken } = self.slot {
            *taken = true;
            return Ok(tensor.reborrow());
        }
        // SAFETY: the caller's promise carries over. The slot keeps the tensor for `'a`, and does
        // not touch it; and it was empty, so nothing is leaked.
        unsafe {
            let keep = |tensor| std::ptr::write(self.slot, Slot::Made(tensor));
            Tensor::allocate_and_lend(shape, self.meta.dtype(), self.device, storage, keep)
        }
    }
}

impl std::fmt::Debug for Output<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Output({}, on {})", self.meta, self.device)
    }
}

/// The outputs that a kernel has made, which a typed call takes in order.
#[doc(hidden)]
pub struct Made<'a>(pub(super) std::slice::IterMut<'a, Slot>);

/// What a shape rule may return, and what that means for the op's calls.
///
/// | the rule returns | the call returns | `_into` takes |
/// | --- | --- | --- |
/// | [`Meta`] | [`Tensor`] | [`TensorMut`] |
/// | [`ValueMeta<V>`] | `V` | `&mut V` |
/// | a tuple of up to 12 of those | a tuple | a tuple |
/// | `Vec<Meta>` | `Vec<Tensor>` | `Vec<TensorMut>` |
#[diagnostic::on_unimplemented(
    message = "a shape rule cannot return `{Self}`",
    note = "it returns a `Result` of a `Meta`, a `ValueMeta`, a tuple of those, or a `Vec<Meta>`"
)]
pub trait Outputs: Sized {
    /// What is at each position.
    const KINDS: &'static [OutputKind];
    /// What the allocating call returns.
    type Values;
    /// What the `_into` call takes.
    type Destinations<'a>;

    #[doc(hidden)]
    fn describe(self, metas: &mut PerOutput<OutputMeta>);

    #[doc(hidden)]
    fn erase<'a>(destinations: Self::Destinations<'a>, erased: &mut PerOutput<Destination<'a>>);

    #[doc(hidden)]
    fn collect(made: &mut Made<'_>) -> Result<Self::Values>;
}

/// The [`Outputs`] that are exactly one, and so can stand in a tuple.
#[doc(hidden)]
pub trait OneOutput: Outputs {}

impl OneOutput for Meta {}

impl Outputs for Meta {
    const KINDS: &[OutputKind] = &[OutputKind::Tensor];
    type Values = Tensor;
    type Destinations<'a> = TensorMut<'a>;

    #[inline(always)]
    fn describe(self, metas: &mut PerOutput<OutputMeta>) {
        metas.push(OutputMeta::Tensor(self));
    }

    #[inline(always)]
    fn erase<'a>(tensor: TensorMut<'a>, erased: &mut PerOutput<Destination<'a>>) {
        erased.push(Destination::Tensor(tensor));
    }

    #[inline(always)]
    fn collect(made: &mut Made<'_>) -> Result<Tensor> {
        let Some(slot) = made.0.next() else { bail!(Kernel, "an output is missing") };
        let Slot::Made(tensor) = &*slot else { bail!(Kernel, "an output is not a new tensor") };
        // SAFETY: the tensor is moved out and its slot forgets it. `mem::replace` would copy it twice.
        unsafe {
            let tensor = std::ptr::read(tensor);
            std::ptr::write(slot, Slot::Empty);
            Ok(tensor)
        }
    }
}

impl<V: Value> OneOutput for ValueMeta<V> {}

impl<V: Value> Outputs for ValueMeta<V> {
    const KINDS: &'static [OutputKind] = &[OutputKind::Value];
    type Values = V;
    type Destinations<'a> = &'a mut V;

    fn describe(self, metas: &mut PerOutput<OutputMeta>) {
        metas.push(OutputMeta::Value { id: TypeId::of::<V>(), name: type_name::<V>() });
    }

    fn erase<'a>(value: &'a mut V, erased: &mut PerOutput<Destination<'a>>) {
        erased.push(Destination::Value(value));
    }

    fn collect(made: &mut Made<'_>) -> Result<V> {
        made.0.next().unwrap_or(&mut Slot::Empty).take_boxed()?.downcast()
    }
}

impl Outputs for Vec<Meta> {
    const KINDS: &[OutputKind] = &[OutputKind::TensorList];
    type Values = Vec<Tensor>;
    type Destinations<'a> = Vec<TensorMut<'a>>;

    fn describe(self, metas: &mut PerOutput<OutputMeta>) {
        metas.extend(self.into_iter().map(OutputMeta::Tensor));
    }

    fn erase<'a>(tensors: Vec<TensorMut<'a>>, erased: &mut PerOutput<Destination<'a>>) {
        erased.extend(tensors.into_iter().map(Destination::Tensor));
    }

    fn collect(made: &mut Made<'_>) -> Result<Vec<Tensor>> {
        (0..made.0.len()).map(|_| Meta::collect(made)).collect()
    }
}

macro_rules! tuples {
    ($only:ident) => {};
    ($first:ident $($rest:ident)+) => {
        tuples!(@ $first $($rest)+);
        tuples!($($rest)+);
    };
    (@ $($item:ident)+) => {
        #[allow(non_snake_case, reason = "each item is named after its type")]
        impl<$($item: OneOutput),+> Outputs for ($($item,)+) {
            const KINDS: &'static [OutputKind] = &[$($item::KINDS[0]),+];
            type Values = ($($item::Values,)+);
            type Destinations<'a> = ($($item::Destinations<'a>,)+);

            fn describe(self, metas: &mut PerOutput<OutputMeta>) {
                let ($($item,)+) = self;
                $($item.describe(metas);)+
            }

            fn erase<'a>(($($item,)+): Self::Destinations<'a>, erased: &mut PerOutput<Destination<'a>>) {
                $(<$item as Outputs>::erase($item, erased);)+
            }

            fn collect(made: &mut Made<'_>) -> Result<Self::Values> {
                Ok(($($item::collect(made)?,)+))
            }
        }
    };
}

tuples!(A B C D E F G H I J K L);
