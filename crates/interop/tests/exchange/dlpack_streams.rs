//! DLPack on a mock of the CUDA backend, which keeps its memory on the host and logs its waits.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use axten_interop::dlpack::{self, Stream, ffi::DLDevice};
use axten_tensor_core::{
    Allocation, Backend, BackendInfo, CopyPlan, DType, DTypeSet, Device, Memory, Result, Storage, Tensor,
};

static INFO: BackendInfo = BackendInfo::new("cuda", DTypeSet::ALL, |_| Ok(Box::new(Mock::default())));

/// The streams that were made to wait, and `None` for the host.
#[derive(Default)]
struct Mock(Mutex<Vec<Option<usize>>>);

// SAFETY: the CPU's backend does all the work, before it returns.
unsafe impl Backend for Mock {
    fn allocate(&self, request: Allocation<'_>) -> Result<Storage> {
        Device::cpu()?.backend().allocate(request)
    }

    unsafe fn upload(&self, src: &[u8], dst: Memory<'_>, offset: usize) -> Result<()> {
        // SAFETY: the caller promises it.
        unsafe { Device::cpu()?.backend().upload(src, dst, offset) }
    }

    unsafe fn download(&self, src: Memory<'_>, offset: usize, dst: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the caller promises it.
        unsafe { Device::cpu()?.backend().download(src, offset, dst) }
    }

    unsafe fn copy(&self, plan: &CopyPlan, width: usize, src: Memory<'_>, dst: Memory<'_>) -> Result<()> {
        // SAFETY: the caller promises it.
        unsafe { Device::cpu()?.backend().copy(plan, width, src, dst) }
    }

    unsafe fn convert(&self, plan: &CopyPlan, src: (Memory<'_>, DType), dst: (Memory<'_>, DType)) -> Result<()> {
        // SAFETY: the caller promises it.
        unsafe { Device::cpu()?.backend().convert(plan, src, dst) }
    }

    fn synchronize(&self) -> Result<()> {
        self.0.lock().unwrap().push(None);
        Ok(())
    }

    fn stream(&self) -> Option<usize> {
        Some(0x70)
    }

    unsafe fn hand_over(&self, _: Memory<'_>, stream: usize) -> Result<()> {
        self.0.lock().unwrap().push(Some(stream));
        Ok(())
    }
}

#[test]
fn the_consumers_stream_waits_or_else_the_host_does() -> Result<()> {
    let device = Device::from_backend(&INFO, 3, Mock::default());
    assert_eq!(dlpack::device_code(&device)?, DLDevice { device_type: 2, device_id: 3 });
    assert_eq!((Stream::of(&device), Stream::of(&Device::cpu()?)), (Some(0x70), None));
    for (dtype, stream) in [(DType::F32, Some(0x80)), (DType::Bool, None)] {
        let expected = Tensor::arange(4, dtype)?;
        let x = expected.to_device(&device)?.flip([0])?;
        let address = x.data_ptr()?;
        // SAFETY: the mock only logs the stream, and nothing else has the struct.
        let y = unsafe {
            dlpack::import_on(dlpack::export(x, stream.map(|raw| Stream::from_raw(raw)))?.into_raw(), &device)?
        };
        assert_eq!(std::mem::take(&mut *device.backend_as::<Mock>()?.0.lock().unwrap()), [stream]);
        assert_eq!((y.device(), y.data_ptr()?), (&device, address));
        assert_eq!(y.to_bytes()?, expected.flip([0])?.to_bytes()?);
        // SAFETY: nothing else has the struct.
        let elsewhere = unsafe { dlpack::import_on(dlpack::export(y, None)?.into_raw(), &Device::cpu()?) };
        assert!(elsewhere.unwrap_err().to_string().contains("not on cpu"));
        device.backend_as::<Mock>()?.0.lock().unwrap().clear();
    }
    Ok(())
}
