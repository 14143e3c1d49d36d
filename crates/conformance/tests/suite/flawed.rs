//! A backend with one flaw, or none.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use axten_tensor_core::DType::{self, Complex128, F32, I32, I64, U8, U16};
use axten_tensor_core::{
    Allocation, Backend, BackendInfo, Buffer, CopyPlan, DTypeSet, Device, Memory, Result, Scalar, Storage,
};

static SOME_DTYPES: BackendInfo = BackendInfo::new("flawed", DTypeSet::of(&[U8, U16, I32, F32, I64, Complex128]), open);
pub static ALL_DTYPES: BackendInfo = BackendInfo::new("flawed", DTypeSet::ALL, open);

fn open(_index: usize) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Flawed::default()))
}

pub fn device(flaw: Option<Flaw>) -> Device {
    Device::from_backend(&SOME_DTYPES, 0, Flawed { flaw, ..Flawed::default() })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    IgnoresOffsets,
    IgnoresTransferOffsets,
    /// Reads an axis with a negative stride from its low end.
    WalksForward,
    /// Copies the last element once more, just past the destination.
    Overruns,
    ClaimsZeros,
    WrapsFloats,
    PanicsAtRank8,
}

#[derive(Default)]
pub struct Flawed {
    flaw: Option<Flaw>,
    /// The elements that it has copied or converted.
    pub moved: AtomicUsize,
}

struct Bytes(Mutex<Vec<u8>>);

impl Buffer for Bytes {}

fn bytes(memory: Memory<'_>) -> Result<MutexGuard<'_, Vec<u8>>> {
    Ok(memory.buffer::<Bytes>()?.0.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Flawed {
    fn offsets(&self, plan: &CopyPlan) -> Vec<(usize, usize)> {
        self.moved.fetch_add(plan.numel(), Relaxed);
        let (mut src, mut dst, mut axes) = (plan.src_offset(), plan.dst_offset(), plan.axes().to_vec());
        let backward = axes.iter().filter(|axis| axis.src < 0);
        let below = backward.map(|axis| (axis.len - 1) * axis.src.unsigned_abs()).sum();
        match self.flaw {
            Some(Flaw::IgnoresOffsets) => (src, dst) = (below, 0),
            Some(Flaw::WalksForward) => {
                src -= below;
                axes.iter_mut().for_each(|axis| axis.src = axis.src.abs());
            }
            Some(Flaw::PanicsAtRank8) => assert!(axes.len() < 8, "too many axes"),
            _ => {}
        }
        let mut plan = CopyPlan::default();
        assert!(plan.set(src, dst, axes));
        plan.offsets().collect()
    }

    fn start(&self, offset: usize) -> usize {
        if self.flaw == Some(Flaw::IgnoresTransferOffsets) { 0 } else { offset }
    }
}

// SAFETY: its flaws break the trait's promise of right values, but its memory is initialised, every
// access is checked, and it has no addresses, so nothing can read what is not there.
unsafe impl Backend for Flawed {
    fn allocate(&self, request: Allocation<'_>) -> Result<Storage> {
        let stale = Bytes(Mutex::new(vec![0xa5; request.bytes()]));
        Ok(if self.flaw == Some(Flaw::ClaimsZeros) { request.fulfil_zeroed(stale) } else { request.fulfil(stale) })
    }

    unsafe fn upload(&self, src: &[u8], dst: Memory<'_>, offset: usize) -> Result<()> {
        bytes(dst)?[self.start(offset)..][..src.len()].copy_from_slice(src);
        Ok(())
    }

    unsafe fn download(&self, src: Memory<'_>, offset: usize, dst: &mut [MaybeUninit<u8>]) -> Result<()> {
        dst.write_copy_of_slice(&bytes(src)?[self.start(offset)..][..dst.len()]);
        Ok(())
    }

    unsafe fn copy(&self, plan: &CopyPlan, width: usize, src: Memory<'_>, dst: Memory<'_>) -> Result<()> {
        let src = bytes(src)?.clone();
        let (mut dst, mut offsets) = (bytes(dst)?, self.offsets(plan));
        let (from, to) = offsets[offsets.len() - 1];
        if self.flaw == Some(Flaw::Overruns) && (to + 2) * width <= dst.len() {
            offsets.push((from, to + 1));
        }
        for (from, to) in offsets {
            dst[to * width..][..width].copy_from_slice(&src[from * width..][..width]);
        }
        Ok(())
    }

    unsafe fn convert(&self, plan: &CopyPlan, src: (Memory<'_>, DType), dst: (Memory<'_>, DType)) -> Result<()> {
        let (source, width) = (bytes(src.0)?.clone(), dst.1.size());
        for (from, to) in self.offsets(plan) {
            let mut value = Scalar::from_bytes(&source[from * src.1.size()..][..src.1.size()], src.1)?;
            if self.flaw == Some(Flaw::WrapsFloats) && dst.1.is_integer() {
                value = Scalar::Int(value.cast());
            }
            bytes(dst.0)?[to * width..][..width].copy_from_slice(&value.cast_to_bytes(dst.1)[..width]);
        }
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
