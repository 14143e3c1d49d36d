//! A backend whose buffers have no address, and which counts what is asked of it.

use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use axten_tensor_core::{
    Allocation, Backend, BackendInfo, Buffer, CopyPlan, DType, DTypeSet, Device, Memory, Result, Storage, Tensor,
    ensure, register_backend,
};

const DTYPES: DTypeSet = DTypeSet::of(&[DType::Bool, DType::U8, DType::I32, DType::I64, DType::F32]);

static INFO: BackendInfo = BackendInfo::new("mock", DTYPES, |index| {
    ensure!(index < 2, Device, "there are two mock devices");
    Ok(Box::new(Mock::default()))
});
register_backend!(INFO);

#[derive(Default)]
pub struct Mock {
    pub allocations: AtomicUsize,
    /// Downloads and synchronisations.
    pub waits: AtomicUsize,
    pub downloaded: AtomicUsize,
    pub is_full: AtomicBool,
}

pub struct Bytes(pub Mutex<Vec<u8>>);

impl Buffer for Bytes {}

/// A new device, whose counters no other test moves.
pub fn device() -> Device {
    Device::from_backend(&INFO, 0, Mock::default())
}

pub fn of(device: &Device) -> &Mock {
    device.backend_as().unwrap()
}

fn read(memory: Memory<'_>, offset: usize, len: usize) -> Result<Vec<u8>> {
    Ok(memory.buffer::<Bytes>()?.0.lock().unwrap()[offset..][..len].to_vec())
}

fn write(memory: Memory<'_>, offset: usize, bytes: &[u8]) -> Result<()> {
    memory.buffer::<Bytes>()?.0.lock().unwrap()[offset..][..bytes.len()].copy_from_slice(bytes);
    Ok(())
}

// SAFETY: it has no addresses, checks every access, and does all its work before it returns.
unsafe impl Backend for Mock {
    fn allocate(&self, request: Allocation<'_>) -> Result<Storage> {
        ensure!(!self.is_full.load(Relaxed), OutOfMemory, "the mock is full");
        self.allocations.fetch_add(1, Relaxed);
        std::thread::yield_now();
        let stale = vec![0xa5; request.bytes()];
        Ok(request.fulfil(Bytes(Mutex::new(stale))))
    }

    unsafe fn upload(&self, src: &[u8], dst: Memory<'_>, offset: usize) -> Result<()> {
        write(dst, offset, src)
    }

    unsafe fn download(&self, src: Memory<'_>, offset: usize, dst: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.synchronize()?;
        self.downloaded.fetch_add(dst.len(), Relaxed);
        dst.write_copy_of_slice(&read(src, offset, dst.len())?);
        Ok(())
    }

    unsafe fn copy(&self, plan: &CopyPlan, width: usize, src: Memory<'_>, dst: Memory<'_>) -> Result<()> {
        plan.offsets().try_for_each(|(from, to)| write(dst, to * width, &read(src, from * width, width)?))
    }

    unsafe fn convert(&self, plan: &CopyPlan, src: (Memory<'_>, DType), dst: (Memory<'_>, DType)) -> Result<()> {
        plan.offsets().try_for_each(|(from, to)| {
            let element = Tensor::from_bytes(&read(src.0, from * src.1.size(), src.1.size())?, [], src.1)?;
            write(dst.0, to * dst.1.size(), element.to_dtype(dst.1)?.as_bytes()?)
        })
    }

    fn synchronize(&self) -> Result<()> {
        self.waits.fetch_add(1, Relaxed);
        Ok(())
    }
}
