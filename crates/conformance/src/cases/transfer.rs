//! Data between the host and a device: at offsets, through views, and with a change of dtype.

use axten_tensor_core::{DType, Device, ErrorKind, Layout, Tensor, with_element};

use crate::array::{Array, Match};
use crate::layouts::{describe, plain, scattered, shifted, strided};
use crate::operand::{Source, Target};
use crate::runner::{Checked, Runner, require_error};

/// The dtype on the host, and that on the device.
type Pair = (DType, DType);

pub fn run(runner: &mut Runner<'_>) {
    let mut pairs: Vec<Pair> = runner.dtypes().into_iter().map(|dtype| (dtype, dtype)).collect();
    pairs.extend([(DType::F64, DType::F32), (DType::F32, DType::U8), (DType::U8, DType::F16)]);
    // A layout, and the start and length of a run of it.
    let runs =
        [(plain(&[40]), 0, 40), (plain(&[40]), 7, 21), (shifted(&[4, 5]), 19, 1), (scattered(&[3, 4, 5]), 7, 41)];
    for pair @ (host, dtype) in pairs {
        let large = (runner.is_large() && runner.widths().contains(&host)).then(|| (shifted(&[1 << 20]), 5, 1_000_003));
        for (layout, start, len) in runs.iter().chain(&large) {
            let run = format!("{len} {host} at {start} of {dtype} {}", describe(layout));
            runner.case(format!("transfer/write {run}"), &[dtype], |device| write(pair, layout, *start, *len, device));
            runner.case(format!("transfer/read {run}"), &[dtype], |device| read(pair, layout, *start, *len, device));
        }
        for (from, to) in [(shifted(&[6, 7]), scattered(&[6, 7])), (scattered(&[6, 7]), shifted(&[6, 7]))] {
            let views = format!("{} to {}", describe(&from), describe(&to));
            runner.case(format!("transfer/up {host} to {dtype}, {views}"), &[dtype], |device| {
                across((host, &from, &Device::cpu()?), (dtype, &to, device))
            });
            runner.case(format!("transfer/down {dtype} to {host}, {views}"), &[dtype], |device| {
                across((dtype, &from, device), (host, &to, &Device::cpu()?))
            });
        }
    }
    let dtype = runner.like(DType::F32);
    runner.case("transfer/too long".into(), &[dtype], |device| {
        let mut target = Target::new(dtype, &shifted(&[8]), device)?;
        require_error(target.view_mut()?.write_cast_at(5, &[1u8; 4]), ErrorKind::Index)?;
        require_error(target.view_mut()?.read_cast_at(5, &mut [0u8; 4]), ErrorKind::Index)?;
        let untouched = target.original();
        target.require(&untouched, Match::Bits)
    });
    runner.case("transfer/one element as a scalar".into(), &[dtype], |device| {
        let item = Array::of(dtype, 0..6).upload(device)?.narrow(0, 4, 1)?;
        let actual = with_element!(dtype, T => Array::of(dtype, [item.item::<T>()?]));
        Array::of(dtype, [4]).require_equal("the item", &actual, Match::Bits)
    });
}

fn rule(from: DType, to: DType) -> Match {
    if from == to { Match::Bits } else { Match::AnyNan }
}

fn write((host, dtype): Pair, layout: &Layout, start: usize, len: usize, device: &Device) -> Checked {
    let (values, mut target) = (Array::noise(host, len, 1), Target::new(dtype, layout, device)?);
    let mut slice = values.upload(&Device::cpu()?)?;
    with_element!(host, T => target.view_mut()?.write_cast_at(start, slice.as_slice::<T>()?))?;
    // An upload that is not done with its slice would now read something else.
    slice.fill(0)?;
    let mut expected = target.original();
    expected.store(&strided(&[len], &[1], start), &values.cast(dtype));
    target.require(&expected, rule(host, dtype))
}

fn read((host, dtype): Pair, layout: &Layout, start: usize, len: usize, device: &Device) -> Checked {
    let source = Source::noise(dtype, layout);
    let (tensor, mut slice) = (source.upload(device)?, Tensor::ones([len], host)?);
    with_element!(host, T => tensor.read_cast_at(start, slice.as_mut_slice::<T>()?))?;
    source.values.through(&strided(&[len], &[1], start)).cast(host).require_in("the slice", &slice, rule(host, dtype))
}

fn across(from: (DType, &Layout, &Device), (dtype, layout, device): (DType, &Layout, &Device)) -> Checked {
    let (source, mut target) = (Source::noise(from.0, from.1), Target::new(dtype, layout, device)?);
    target.view_mut()?.cast_from(source.upload(from.2)?)?;
    target.require(&source.values.cast(dtype), rule(from.0, dtype))
}
