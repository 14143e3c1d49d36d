//! What the ops ask of a backend that has no kernels.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axten_ops_movement::*;
use axten_tensor_core::{
    Allocation, Backend, BackendInfo, CopyPlan, DType, DTypeSet, Device, ErrorKind, Memory, Result, Storage, Tensor,
    bail,
};

static INFO: BackendInfo = BackendInfo::new("counting", DTypeSet::ALL, |_| bail!(Device, "it is built by hand"));

/// The CPU under another name, which counts its copies and fills.
struct Counting {
    cpu: Device,
    calls: AtomicUsize,
}

// SAFETY: the CPU backend does all the work.
unsafe impl Backend for Counting {
    fn allocate(&self, request: Allocation<'_>) -> Result<Storage> {
        self.cpu.backend().allocate(request)
    }

    unsafe fn upload(&self, src: &[u8], dst: Memory<'_>, offset: usize) -> Result<()> {
        // SAFETY: the caller's promises are the same.
        unsafe { self.cpu.backend().upload(src, dst, offset) }
    }

    unsafe fn download(&self, src: Memory<'_>, offset: usize, dst: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.cpu.backend().download(src, offset, dst) }
    }

    unsafe fn copy(&self, plan: &CopyPlan, width: usize, src: Memory<'_>, dst: Memory<'_>) -> Result<()> {
        self.calls.fetch_add(1, Relaxed);
        // SAFETY: as above.
        unsafe { self.cpu.backend().copy(plan, width, src, dst) }
    }

    unsafe fn convert(&self, plan: &CopyPlan, src: (Memory<'_>, DType), dst: (Memory<'_>, DType)) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.cpu.backend().convert(plan, src, dst) }
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

fn counting() -> Result<Device> {
    Ok(Device::from_backend(&INFO, 0, Counting { cpu: Device::cpu()?, calls: AtomicUsize::new(0) }))
}

#[test]
fn the_number_of_copies_does_not_grow_with_the_data() -> Result<()> {
    type Call = fn(&Tensor, usize) -> Result<Tensor>;
    let calls: [(&str, usize, Call); _] = [
        ("cat", 3, |x, _| cat([x; 3], 1)),
        ("stack", 3, |x, _| stack([x; 3], 2)),
        ("constant", 5, |x, n| x.pad([1, n], [2, n], "constant", 1)),
        ("edge", 9, |x, n| x.pad([1, n], [2, n], "edge", 0)),
        ("reflect", 6, |x, n| x.pad([0, n], [0, n + 2], "reflect", 0)),
        ("wrap", 3, |x, n| x.pad([0, n], [0, n + 2], "wrap", 0)),
        ("roll", 4, |x, _| x.roll([1, 2], [0, 1])),
        ("one count", 1, |x, _| x.repeat_interleave([3], 0)),
        ("equal counts", 1, |x, n| x.repeat_interleave(vec![3; n], 0)),
        ("falling indices", 1, |x, n| {
            let indices = Tensor::from_vec((0..n as i32).rev().step_by(2).collect(), [n / 2])?;
            x.index_select(indices.to_device(x.device())?, 0)
        }),
    ];
    let device = counting()?;
    for n in [10, 400] {
        let x = Tensor::arange(n * 7, DType::I32)?.reshape([n, 7])?;
        let there = x.to_device(&device)?;
        for (name, most, call) in calls {
            let count = &device.backend_as::<Counting>()?.calls;
            count.store(0, Relaxed);
            let result = call(&there, n)?;
            assert!((1..=most).contains(&count.load(Relaxed)), "{name} of {n} rows took {count:?} copies");
            assert_eq!(result.to_device(x.device())?, call(&x, n)?, "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_missing_kernel_leaves_the_destination_as_it_was() -> Result<()> {
    let device = counting()?;
    let (x, indices) = (Tensor::ones_on([2], DType::F32, &device)?, Tensor::zeros_on([2], DType::I32, &device)?);
    let mut out = Tensor::zeros_on([2], DType::F32, &device)?;
    assert_eq!(x.scatter_into(&indices, &x, 0, out.view_mut()?).unwrap_err().kind(), ErrorKind::Registry);
    assert_eq!(out.to_vec::<f32>()?, [0.0; 2]);
    Ok(())
}

#[test]
fn ten_thousand_inputs_are_joined() -> Result<()> {
    let whole = Tensor::arange(20 * 10_000, DType::I32)?.reshape([20, 10_000])?;
    let columns = whole.split(1, vec![1; 10_000])?;
    assert_eq!(cat(&columns, 1)?, whole);
    assert_eq!(stack(&columns, 0)?.squeeze(2)?, whole.transpose(0, 1)?);
    Ok(())
}

#[test]
fn an_index_into_nothing_is_an_error_whatever_the_strides() -> Result<()> {
    let empty = Tensor::zeros([1], DType::F32)?.as_strided([0, 2], [1, isize::MAX], 0)?;
    assert_eq!(empty.index_select(&Tensor::from_vec(vec![0], [1])?, 0).unwrap_err().kind(), ErrorKind::Index);
    Ok(())
}

#[test]
fn a_device_that_only_takes_the_name_cpu_is_not_treated_as_the_host() -> Result<()> {
    static NAMESAKE: BackendInfo = BackendInfo::new("cpu", DTypeSet::ALL, |_| bail!(Device, "it is built by hand"));
    let device = Device::from_backend(&NAMESAKE, 0, Counting { cpu: Device::cpu()?, calls: AtomicUsize::new(0) });
    let x = Tensor::zeros_on([3001, 1], DType::U8, &device)?;
    let calls = &device.backend_as::<Counting>()?.calls;
    let before = calls.load(Relaxed);
    cat([&x, &x, &x], 1)?;
    assert_eq!(calls.load(Relaxed) - before, 3);
    Ok(())
}
