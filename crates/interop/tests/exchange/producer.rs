//! Another library's tensor, built from `dlpark`'s bindings of the C header.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axten_interop::dlpack::ffi;
use dlpark::DlpackFlags;
use dlpark::ffi::*;

/// It has the bytes 0 to 63, as `u8`s. The test owns it, so its deleter only counts.
#[repr(C)]
pub struct Producer {
    pub managed: DLManagedTensorVersioned,
    deletions: Arc<AtomicUsize>,
    _numbers: [Vec<i64>; 2],
    _data: Vec<u64>,
}

unsafe extern "C" fn count(managed: *mut DLManagedTensorVersioned) {
    // SAFETY: the struct is the first field of a `Producer`.
    unsafe { &(*managed.cast::<Producer>()).deletions }.fetch_add(1, Relaxed);
}

impl Producer {
    /// Empty strides stand for null.
    pub fn new(shape: &[i64], strides: &[i64], byte_offset: u64) -> Self {
        let mut data: Vec<_> =
            (0..8).map(|word| u64::from_ne_bytes(std::array::from_fn(|at| word * 8 + at as u8))).collect();
        let mut numbers = [shape.to_vec(), strides.to_vec()];
        let [shape_ptr, strides] =
            numbers.each_mut().map(|list| if list.is_empty() { ptr::null_mut() } else { list.as_mut_ptr() });
        let dl_tensor = DLTensor {
            data: data.as_mut_ptr().cast(),
            device: DLDevice { device_type: DLDeviceType::CPU, device_id: 0 },
            ndim: shape.len() as i32,
            dtype: DLDataType { code: DLDataTypeCode::UINT, bits: 8, lanes: 1 },
            shape: shape_ptr,
            strides,
            byte_offset,
        };
        let (version, flags) = (DLPackVersion { major: 1, minor: 99 }, DlpackFlags::empty());
        let managed =
            DLManagedTensorVersioned { version, manager_ctx: ptr::null_mut(), deleter: Some(count), flags, dl_tensor };
        Self { managed, deletions: Arc::default(), _numbers: numbers, _data: data }
    }

    /// The struct, and a way to ask how often it was deleted. The producer must outlive its tensors.
    pub fn lend(&mut self) -> (NonNull<ffi::DLManagedTensorVersioned>, impl Fn() -> usize + use<>) {
        let deletions = Arc::clone(&self.deletions);
        (NonNull::from(self).cast(), move || deletions.load(Relaxed))
    }
}
