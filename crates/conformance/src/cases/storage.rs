//! Storage of each dtype: zeros, declared tensors, equality and refusals.

use axten_tensor_core::{DType, Device, ErrorKind, Result, Tensor};

use crate::array::{Array, Match};
use crate::layouts::{plain, scattered};
use crate::operand::Source;
use crate::runner::{Checked, Runner, require, require_error};

pub fn run(runner: &mut Runner<'_>) {
    for dtype in runner.dtypes() {
        for shape in [&[][..], &[0], &[3, 0, 2], &[5, 7]] {
            runner.case(format!("storage/{dtype} {shape:?}"), &[dtype], |device| holds(dtype, shape, device));
        }
        runner.case(format!("storage/{dtype} declared"), &[dtype], |device| declared(dtype, device));
    }
    let large = runner.is_large().then_some(5 << 20);
    for dtype in runner.widths() {
        for bytes in [16, 48, 1040, 17 << 10].into_iter().chain(large) {
            let len = (bytes / dtype.size()) | 1;
            runner.case(format!("storage/{dtype} [{len}] zeros after reuse"), &[dtype], |device| {
                recycled(dtype, len, device)
            });
        }
    }
    let dtype = runner.like(DType::F32);
    runner.case("storage/declared and raced for".into(), &[dtype], |device| raced(dtype, device));
    runner.case("storage/overflowing size".into(), &[dtype], |device| {
        require_error(Tensor::zeros_on([1 << 30; 3], dtype, device), ErrorKind::Overflow).map(drop)
    });
    runner.case("storage/equality".into(), &[DType::F32], equality);
}

fn holds(dtype: DType, shape: &[usize], device: &Device) -> Checked {
    let source = Source::noise(dtype, &plain(shape));
    let tensor = source.upload(device)?;
    require!(tensor.device() == device && tensor.element_size() == dtype.size(), "it describes itself as {tensor:?}");
    source.values.require_in("the uploaded tensor", &tensor, Match::Bits)?;
    Array::full(dtype, shape, 0).require_in("zeros", &Tensor::zeros_on(shape, dtype, device)?, Match::Bits)?;
    Array::full(dtype, shape, 1).require_in("ones", &Tensor::ones_on(shape, dtype, device)?, Match::Bits)
}

fn recycled(dtype: DType, len: usize, device: &Device) -> Checked {
    let (dirt, zeros) = (Array::noise(dtype, len, 1), Array::full(dtype, &[len], 0));
    for make in [Tensor::zeros_on, Tensor::declare] {
        drop(dirt.upload(device)?);
        device.synchronize()?;
        zeros.require_in("zeros", &make([len], dtype, device)?, Match::Bits)?;
    }
    Ok(())
}

fn declared(dtype: DType, device: &Device) -> Checked {
    let mut tensor = Tensor::declare([3, 4], dtype, device)?;
    let view = tensor.transpose(0, 1)?;
    require!(view.shape() == [4, 3] && !tensor.is_allocated(), "taking a view allocated");
    Array::full(dtype, &[4, 3], 0).require_in("a copy of the view", &view.copy()?, Match::Bits)?;
    require!(tensor.is_allocated(), "reading did not allocate");
    drop(view);

    tensor = Tensor::declare([3], dtype, device)?;
    tensor.view_mut()?.narrow(0, 1, 1)?.fill(1)?;
    Array::of(dtype, [0, 1, 0]).require_in("after a first use that writes", &tensor, Match::Bits)
}

fn raced(dtype: DType, device: &Device) -> Checked {
    let tensor = Tensor::declare([67], dtype, device)?;
    let copies = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| tensor.copy()));
        let joined = threads.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.into_iter().collect::<Result<Vec<_>>>()
    })?;
    copies.iter().try_for_each(|copy| Array::full(dtype, &[67], 0).require_in("a thread's copy", copy, Match::Bits))
}

fn equality(device: &Device) -> Checked {
    let of = |last: f32| Array::of(DType::F32, [1.0, 2.0, 3.0, last]).reshaped(&[2, 2]);
    let here = |last| Source::holding(&of(last), &scattered(&[2, 2])).upload(device);
    let rows = [
        ("other strides", here(4.0)?, of(4.0).upload(device)?, true),
        ("the same on the CPU", here(4.0)?, of(4.0).upload(&Device::cpu()?)?, true),
        ("-0 and 0", here(-0.0)?, here(0.0)?, true),
        ("another value", here(4.0)?, here(5.0)?, false),
        ("NaN", here(f32::NAN)?, here(f32::NAN)?, false),
        ("another shape", here(4.0)?, of(4.0).reshaped(&[4]).upload(device)?, false),
        ("another dtype", here(4.0)?, of(4.0).cast(DType::I32).upload(&Device::cpu()?)?, false),
    ];
    for (what, a, b, expected) in rows {
        require!(a.equals(&b)? == expected, "{what}: expected {expected}, got {}", !expected);
    }
    Ok(())
}
