use axten_interop::dlpack;
use axten_tensor_core::{DType, ErrorKind, Result, Tensor};
use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataTypeCode, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned};

use crate::producer::Producer;

#[test]
fn every_dtype_and_layout_comes_back_at_its_address_in_both_structs() -> Result<()> {
    let views: [fn(Tensor) -> Result<Tensor>; 5] = [
        Ok,
        |x| x.transpose(0, 1),
        |x| x.flip([0])?.slice(1, 1.., 2),
        |x| x.select(0, 1)?.select(0, 1),
        |x| x.narrow(0, 0, 0),
    ];
    for (dtype, view) in DType::ALL.into_iter().flat_map(|dtype| views.map(|view| (dtype, view))) {
        let make = || {
            let x = Tensor::arange(12, dtype)?.reshape([3, 4])?;
            view(x)
        };
        let x = make()?;
        let address = x.data_ptr()?;
        // SAFETY: each struct is live, and nothing else has it.
        let (was_writable, y) = unsafe {
            let y = dlpack::import(dlpack::export(x, None)?.into_raw())?;
            (y.is_writable(), dlpack::import(dlpack::export_legacy(y, None)?.into_raw())?)
        };
        assert_eq!(y, make()?);
        assert!(y.is_empty() || was_writable && y.is_read_only() && y.data_ptr()? == address, "{y:?}");
    }
    Ok(())
}

#[test]
fn exported_structs_have_the_c_layout() -> Result<()> {
    let flipped = || Tensor::arange(6, DType::BF16)?.reshape([2, 1, 3])?.flip([1, 2]);
    let (new, old) = (flipped()?, flipped()?);
    let addresses = [new.data_ptr()?, old.data_ptr()?];
    let (new, old) = (dlpack::export(new, None)?, dlpack::export_legacy(old, None)?);
    // SAFETY: both are live.
    let (new, old) = unsafe {
        (new.as_ptr().cast::<DLManagedTensorVersioned>().read(), old.as_ptr().cast::<DLManagedTensor>().read())
    };
    assert_eq!((new.version.major, new.flags, old.deleter.is_some()), (1, DlpackFlags::empty(), true));
    for (seen, address) in [new.dl_tensor, old.dl_tensor].into_iter().zip(addresses) {
        assert_eq!((seen.data.cast(), seen.byte_offset, seen.ndim), (address.as_ptr(), 0, 3));
        assert_eq!(
            (seen.device.device_type, seen.dtype.code, seen.dtype.bits),
            (DLDeviceType::CPU, DLDataTypeCode::BFLOAT, 16)
        );
        // SAFETY: each has three numbers.
        assert_eq!([seen.shape, seen.strides].map(|list| unsafe { *list.cast::<[i64; 3]>() }), [[2, 1, 3], [3, 3, -1]]);
    }
    Ok(())
}

#[test]
fn shared_storage_goes_only_read_only_and_is_held_until_deleted() -> Result<()> {
    let x = Tensor::arange(3, DType::F32)?;
    assert_eq!(dlpack::export(x.clone(), None).unwrap_err().kind(), ErrorKind::NotWritable);
    assert!(dlpack::export_legacy(Tensor::scalar(1)?.broadcast_to([2])?, None).is_err());
    // SAFETY: the consumer is axten, which honours the flag.
    let y = unsafe { dlpack::import(dlpack::export_shared(&x, None)?.into_raw())? };
    assert!(y.is_read_only() && y.data_ptr()? == x.data_ptr()? && !x.is_writable());
    drop(y);
    assert!(x.is_writable());
    Ok(())
}

#[test]
fn strides_offset_and_flag_are_honoured_and_the_deleter_is_called_once() -> Result<()> {
    for (shape, strides, expected) in [
        (&[2, 2][..], &[-8, 2][..], &[9u8, 11, 1, 3][..]),
        (&[1, 3], &[], &[9, 10, 11]),
        (&[], &[], &[9]),
        (&[2], &[0], &[9, 9]),
    ] {
        let mut producer = Producer::new(shape, strides, 9);
        producer.managed.flags = DlpackFlags::READ_ONLY;
        let first = producer.managed.dl_tensor.data.addr() + 9;
        let (raw, deletions) = producer.lend();
        // SAFETY: the producer outlives the tensor.
        let view = unsafe { dlpack::import(raw)? }.unsqueeze(0)?;
        assert_eq!((view.to_vec::<u8>()?, view.data_ptr()?.addr().get()), (expected.to_vec(), first));
        assert_eq!((view.is_read_only(), deletions()), (true, 0));
        drop(view);
        assert_eq!(deletions(), 1);
    }
    Ok(())
}

#[test]
fn odd_bools_and_misaligned_data_give_read_only_copies() -> Result<()> {
    let misaligned = [[3, 4], [1, 2]].concat();
    for (code, bits, offset, expected) in
        [(DLDataTypeCode::BOOL, 8, 2, &[1, 1][..]), (DLDataTypeCode::UINT, 16, 3, &misaligned)]
    {
        let mut producer = Producer::new(&[2], &[-1], offset);
        (producer.managed.dl_tensor.dtype.code, producer.managed.dl_tensor.dtype.bits) = (code, bits);
        let (raw, deletions) = producer.lend();
        // SAFETY: the producer outlives the tensor.
        let copy = unsafe { dlpack::import(raw)? };
        assert_eq!((&copy.to_bytes()?[..], copy.is_read_only(), deletions()), (expected, true, 1));
    }
    Ok(())
}

#[test]
fn a_refused_struct_is_deleted_once() {
    type Spoil = fn(&mut DLManagedTensorVersioned);
    let cases: [(i64, i64, Spoil, &str); 11] = [
        (2, 1, |it| it.version.major = 2, "got 2.99"),
        (2, 1, |it| it.dl_tensor.dtype.lanes = 4, "lanes: 4"),
        (2, 1, |it| it.dl_tensor.dtype.code = DLDataTypeCode::FLOAT8_E4M3, "code: 8"),
        (2, 1, |it| it.dl_tensor.device.device_type = DLDeviceType::METAL, "device_type: 8"),
        (2, 1, |it| it.dl_tensor.device.device_type = DLDeviceType::CUDA, "cuda"),
        (2, 1, |it| it.dl_tensor.ndim = -1, "got -1"),
        (2, 1, |it| it.dl_tensor.shape = std::ptr::null_mut(), "shape is null"),
        (2, 1, |it| it.dl_tensor.data = std::ptr::null_mut(), "pointer is null"),
        (2, 1, |it| it.dl_tensor.byte_offset = u64::MAX, "overflows"),
        (-2, 1, |_| {}, "-2 is out of range"),
        (3, i64::MIN, |_| {}, "address space"),
    ];
    for (extent, stride, spoil, cause) in cases {
        let mut producer = Producer::new(&[extent], &[stride], 0);
        spoil(&mut producer.managed);
        let (raw, deletions) = producer.lend();
        // SAFETY: the struct is live, and is refused before its data is read.
        let message = unsafe { dlpack::import(raw) }.unwrap_err().to_string();
        assert!(message.contains(cause) && deletions() == 1, "{cause}: {message}");
    }
}
