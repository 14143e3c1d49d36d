//! Tensors that pass between streams and threads, and memory that belongs to someone else.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Context, Result};
use axten::cuda::{Access, Stream, with_stream};
use axten::prelude::*;
use axten::{Foreign, Layout};

use crate::support::{Handle, counting, driver, gpu, is_stand_in, users_stream, with_waits};

/// Too large to be kept at hand for its stream, so that dropping it really frees it.
const LEN: usize = 70_000;

fn assert_all(x: &Tensor, value: f32) -> Result<()> {
    assert_eq!(x.to_vec::<f32>()?.into_iter().find(|&found| found != value), None, "expected only {value}");
    Ok(())
}

fn filled(value: f32, gpu: &Device) -> axten::Result<Tensor> {
    let mut x = Tensor::zeros_on([LEN], DType::F32, gpu)?;
    x.fill(value).map(|()| x)
}

#[test]
fn a_read_follows_a_write_on_another_stream() -> Result<()> {
    let gpu = gpu!();
    for side in [Stream::new(&gpu)?, users_stream(&gpu, Box::new(()))?] {
        let y = with_waits(0, || with_stream(&side, || filled(3.0, &gpu))?.tile([2]))?;
        assert_all(&y, 3.0)?;
    }
    Ok(())
}

#[test]
fn a_write_follows_the_reads_and_writes_on_other_streams() -> Result<()> {
    let gpu = gpu!();
    let (reader, writer) = (Stream::new(&gpu)?, Stream::new(&gpu)?);
    let mut x = filled(1.0, &gpu)?;
    let copy = with_stream(&reader, || x.copy())?;
    with_stream(&writer, || x.fill(2.0))?;
    writer.synchronize()?;
    assert_all(&copy, 1.0)?;

    with_stream(&writer, || x.fill(3.0))?;
    x.fill(4.0)?;
    Stream::current(&gpu)?.synchronize()?;
    gpu.synchronize()?;
    assert_all(&x, 4.0)
}

#[test]
fn memory_outlives_its_readers_on_other_streams() -> Result<()> {
    let gpu = gpu!();
    let (side, x) = (Stream::new(&gpu)?, filled(1.0, &gpu)?);
    let copy = with_stream(&side, || x.copy())?;
    drop(x);
    assert_all(&filled(2.0, &gpu)?, 2.0)?;
    drop(side);
    assert_all(&copy, 1.0)
}

#[test]
fn tensors_pass_along_a_chain_of_threads() -> Result<()> {
    let gpu = gpu!();
    let gpu: &Device = &gpu;
    thread::scope(|scope| {
        let (first, mut receiver) = mpsc::channel::<Tensor>();
        for link in 0..4 {
            let stream = if link == 2 { Stream::current(gpu)? } else { Stream::new(gpu)? };
            let (sender, next) = mpsc::channel();
            let inputs = std::mem::replace(&mut receiver, next);
            scope.spawn(move || {
                with_stream(&stream, || inputs.iter().for_each(|x| sender.send(x.tile([2]).unwrap()).unwrap()))
            });
        }
        (1..=20).try_for_each(|len| Ok::<_, anyhow::Error>(first.send(counting(len, gpu)?)?))?;
        drop(first);
        for len in 1..=20 {
            assert_eq!(receiver.recv()?.to_vec::<f32>()?, Tensor::arange(len, DType::F32)?.to_vec::<f32>()?.repeat(16));
        }
        Ok(())
    })
}

#[test]
fn another_librarys_work_takes_its_turn() -> Result<()> {
    let gpu = gpu!();
    let (side, mut x) = (users_stream(&gpu, Box::new(()))?, filled(1.0, &gpu)?);
    let view = x.view_mut()?;
    let memory = view.memory()?;
    let (address, bits) = (memory.address()?.as_ptr(), 5f32.to_bits());
    side.enqueue(&[(memory, Access::Write)], |raw| {
        // SAFETY: the tensor has `LEN` words there, and the types are those of `cuda.h`.
        unsafe { driver!(cuMemsetD32Async(address => *mut u8, bits => u32, LEN => usize, raw => Handle)) };
        Ok(())
    })?;
    assert_all(&x, 5.0)?;
    gpu.synchronize()?;
    assert_all(&x, 5.0)
}

#[test]
fn a_users_stream_is_kept_while_a_tensor_needs_it() -> Result<()> {
    let gpu = gpu!();
    let owner = Arc::new(());
    let x = with_stream(&users_stream(&gpu, Box::new(owner.clone()))?, || filled(1.0, &gpu))?;
    assert_eq!(Arc::strong_count(&owner), 2);
    drop(x);
    gpu.synchronize()?;
    assert_eq!(Arc::strong_count(&owner), 1);
    Ok(())
}

/// Device memory from outside the pool.
struct Allocation {
    address: usize,
    drops: Arc<AtomicUsize>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and the type is that of `cuda.h`.
        unsafe { driver!(cuMemFree_v2(self.address => usize)) };
        self.drops.fetch_add(1, SeqCst);
    }
}

#[test]
fn foreign_memory_is_dropped_once_and_after_its_work() -> Result<()> {
    let gpu = gpu!();
    let (side, drops, mut address) = (Stream::new(&gpu)?, Arc::new(AtomicUsize::new(0)), 0);
    // SAFETY: the types are those of `cuda.h`, and the memory lives as long as its owner.
    let mut x = unsafe {
        Stream::current(&gpu)?.enqueue(&[], |raw| {
            driver!(cuMemAlloc_v2(&mut address => &mut usize, 4 * LEN => usize));
            driver!(cuMemsetD32Async(address => usize, 6f32.to_bits() => u32, LEN => usize, raw => Handle));
            Ok(())
        })?;
        let owner = Box::new(Allocation { address, drops: drops.clone() });
        let address = NonNull::new(address as *mut u8).context("a null address")?;
        let memory = Foreign { address, bytes: 4 * LEN, device: gpu.clone(), read_only: false, owner };
        Tensor::from_foreign(memory, DType::F32, Layout::contiguous(&[LEN])?)?
    };
    let before = x.copy()?;
    x.fill(7.0)?;
    let after = with_stream(&side, || x.copy())?;

    with_waits(0, || {
        drop(x);
        Ok(())
    })?;
    Stream::current(&gpu)?.synchronize()?;
    // A GPU may well be done with `side` by now.
    assert!(drops.load(SeqCst) == 0 || !is_stand_in(), "dropped while a stream had work on it");
    gpu.synchronize()?;
    assert_eq!((drops.load(SeqCst), Arc::strong_count(&drops)), (1, 1));
    assert_all(&before, 6.0).and(assert_all(&after, 7.0))
}
