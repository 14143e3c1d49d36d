//! DLPack with a library that has its own stream, and reaches the memory through the driver alone.

#![cfg(feature = "dlpack")]

use anyhow::Result;
use axten::cuda::{Stream, with_stream};
use axten::dlpack;
use axten::prelude::*;

use crate::support::{Handle, counting, driver, gpu, users_stream, with_waits};

/// Too large to be kept at hand for its stream, so that dropping it really frees it.
const LEN: usize = 70_000;

#[test]
fn a_consumer_works_after_the_last_write_and_before_the_memory_is_reused() -> Result<()> {
    let gpu = gpu!();
    let (consumer, x) = (users_stream(&gpu, Box::new(()))?, Tensor::full_on([LEN], 3, DType::F32, &gpu)?);
    // SAFETY: the stream is never destroyed.
    let stream = unsafe { dlpack::Stream::from_raw(consumer.as_raw().expose_provenance()) };
    let exported = with_waits(0, || dlpack::export(x, Some(stream)))?;

    let mut received = vec![0f32; LEN];
    // SAFETY: the struct is live, both sides hold `LEN` floats, and the types are those of `cuda.h`.
    consumer.enqueue(&[], |raw| unsafe {
        let (data, host) = (exported.as_ptr().as_ref().dl_tensor.data, received.as_mut_ptr());
        driver!(cuMemcpyDtoHAsync_v2(host => *mut f32, data => Handle, 4 * LEN => usize, raw => Handle));
        driver!(cuStreamSynchronize(raw => Handle));
        driver!(cuMemsetD32Async(data => Handle, 0 => u32, LEN => usize, raw => Handle));
        Ok(())
    })?;
    assert!(received == [3.0; LEN]);

    drop(exported);
    let reusing = Tensor::full_on([LEN], 4, DType::F32, &gpu)?;
    Stream::current(&gpu)?.synchronize()?;
    consumer.synchronize()?;
    assert!(reusing.to_vec::<f32>()? == [4.0; LEN]);
    Ok(())
}

#[test]
fn an_import_follows_its_producer_and_keeps_address_and_strides() -> Result<()> {
    let gpu = gpu!();
    let source = counting(LEN, &gpu)?;
    let x = with_stream(&Stream::new(&gpu)?, || source.copy()?.flip([0]))?;
    let address = x.data_ptr()?;
    // SAFETY: the device's main stream lives for ever, and nothing else has the struct.
    let y = with_waits(0, || unsafe {
        let stream = dlpack::Stream::of(&gpu).map(|raw| dlpack::Stream::from_raw(raw));
        dlpack::import(dlpack::export(x, stream)?.into_raw())
    })?;
    assert_eq!((y.device(), y.data_ptr()?, y.strides()), (&*gpu, address, &[-1][..]));
    assert!(y.to_vec::<f32>()? == counting(LEN, &Device::cpu()?)?.flip([0])?.to_vec::<f32>()?);
    Ok(())
}
