//! DLPack's numbers for dtypes and devices.

use axten_tensor_core::{DType, DTypeClass, Device, Result, bail, error};

use super::ffi::{DLDataType, DLDevice};

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_PINNED_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

pub fn data_type(dtype: DType) -> DLDataType {
    let code = match (dtype, dtype.class()) {
        (DType::BF16, _) => 4,
        // `float8_e4m3fn`. Code 8, `float8_e4m3`, has infinities.
        (DType::F8E4M3, _) => 10,
        (DType::F8E5M2, _) => 12,
        (_, DTypeClass::Signed) => 0,
        (_, DTypeClass::Unsigned) => 1,
        (_, DTypeClass::Float) => 2,
        (_, DTypeClass::Complex) => 5,
        (_, DTypeClass::Bool) => 6,
    };
    DLDataType { code, bits: dtype.size() as u8 * 8, lanes: 1 }
}

pub fn dtype(given: DLDataType) -> Result<DType> {
    let found = DType::ALL.into_iter().find(|&dtype| data_type(dtype) == given);
    found.ok_or_else(|| error!(DType, "axten has no dtype for {given:?}"))
}

/// What DLPack calls `device`, which is what Python's `__dlpack_device__` returns.
pub fn device_code(device: &Device) -> Result<DLDevice> {
    match (device.name(), i32::try_from(device.index())) {
        _ if device.is_host() => Ok(DLDevice { device_type: CPU, device_id: 0 }),
        ("cuda", Ok(device_id)) => Ok(DLDevice { device_type: CUDA, device_id }),
        _ => bail!(Device, "only host and CUDA memory can pass through DLPack, not that of {device}"),
    }
}

/// Opens the registered device that can use memory at `code`.
pub fn open_device(code: DLDevice) -> Result<Device> {
    match (plain(code).device_type, usize::try_from(code.device_id)) {
        (CPU, _) => Device::cpu(),
        (CUDA, Ok(index)) => Device::open("cuda", index),
        _ => bail!(Device, "only host and CUDA memory can pass through DLPack, not that of {code:?}"),
    }
}

/// The same place, without the ways in which its memory is special.
pub fn plain(code: DLDevice) -> DLDevice {
    match code.device_type {
        CPU | CUDA_PINNED_HOST => DLDevice { device_type: CPU, device_id: 0 },
        CUDA_MANAGED => DLDevice { device_type: CUDA, ..code },
        _ => code,
    }
}
