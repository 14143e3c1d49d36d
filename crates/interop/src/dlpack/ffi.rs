//! The C structs of `dlpack.h`, under their C names.

use std::ffi::c_void;

/// The flag that forbids writing.
pub const READ_ONLY: u64 = 1;

/// A version of DLPack. Structs of different major versions agree only up to their flags.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DLPackVersion {
    /// It changes with the structs' layout.
    pub major: u32,
    /// It changes with new codes.
    pub minor: u32,
}

/// Where memory is.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DLDevice {
    /// 1 for the CPU, 2 for CUDA, and so on.
    pub device_type: i32,
    /// The number among the devices of that type.
    pub device_id: i32,
}

/// The type of an element.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DLDataType {
    /// Its family.
    pub code: u8,
    /// The size of one lane.
    pub bits: u8,
    /// 1, except in vector types.
    pub lanes: u16,
}

/// A tensor that owns nothing.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DLTensor {
    /// An address on the device, which may be null if there are no elements.
    pub data: *mut c_void,
    /// Where that is.
    pub device: DLDevice,
    /// The rank.
    pub ndim: i32,
    /// The type of the elements.
    pub dtype: DLDataType,
    /// `ndim` extents.
    pub shape: *mut i64,
    /// `ndim` strides in elements, or null for row-major order.
    pub strides: *mut i64,
    /// The distance from `data` to the first element.
    pub byte_offset: u64,
}

/// The struct of DLPack before 1.0, which has no flags.
#[repr(C)]
#[derive(Debug)]
pub struct DLManagedTensor {
    /// The tensor.
    pub dl_tensor: DLTensor,
    /// The producer's own data.
    pub manager_ctx: *mut c_void,
    /// What the consumer calls, once, when it is done.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// The struct of DLPack 1.x.
#[repr(C)]
#[derive(Debug)]
pub struct DLManagedTensorVersioned {
    /// The version that the producer follows.
    pub version: DLPackVersion,
    /// The producer's own data.
    pub manager_ctx: *mut c_void,
    /// What the consumer calls, once, when it is done.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    /// Bits such as [`READ_ONLY`].
    pub flags: u64,
    /// The tensor.
    pub dl_tensor: DLTensor,
}
