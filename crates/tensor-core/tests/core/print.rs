//! `Display`. Where NumPy has the dtype, the expected text is what NumPy 2.4 prints.

use std::sync::atomic::Ordering::Relaxed;

use axten_tensor_core::DType::*;
use axten_tensor_core::{Complex, DType, Result, Tensor};

use crate::mock;
use crate::support::Table;

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

#[test]
fn real_numbers() -> Result<()> {
    let mut table = Table::default();
    let arrays: &[(DType, &[f64], &str)] = &[
        (F64, &[], "[]"),
        (Bool, &[1.0, 0.0], "[ True False]"),
        (I8, &[-128.0, 5.0], "[-128    5]"),
        (F64, &[0.0, -0.0, 1.5, 100.25], "[  0.    -0.     1.5  100.25]"),
        (F64, &[1.0 / 3.0, 2.0], "[0.33333333 2.        ]"),
        (F32, &[0.1, 1.0 / 3.0], "[0.1        0.33333334]"),
        (F64, &[1.0, 1000.0], "[   1. 1000.]"),
        (F64, &[1.0, 1001.0], "[1.000e+00 1.001e+03]"),
        (F64, &[1e-5, -1e100], "[ 1.e-005 -1.e+100]"),
        (F64, &[1e6], "[1000000.]"),
        (F32, &[1e6], "[1.e+06]"),
        (F32, &[1e-4], "[0.0001]"),
        (F16, &[0.1, 65504.0], "[1.00e-01 6.55e+04]"),
        (F64, &[NAN, 1.0, -INF], "[ nan   1. -inf]"),
        (F64, &[INF, 1e9], "[   inf 1.e+09]"),
        (BF16, &[0.1, 1.0 / 3.0], "[0.1   0.334]"),
        (F8E4M3, &[0.3, 1.125], "[0.3 1.1]"),
        (F8E4M3, &[448.0], "[4.5e+02]"),
        (F8E5M2, &[1.25, INF], "[1.2 inf]"),
    ];
    for &(dtype, values, text) in arrays {
        table.equal(Tensor::from_slice(values, [values.len()])?.to_dtype(dtype)?.to_string(), text);
    }
    let scalars = [
        (Bool, 1.0, "True"),
        (I32, -7.0, "-7"),
        (F64, -0.0, "-0.0"),
        (F64, 1.0 / 3.0, "0.3333333333333333"),
        (F64, 1e15, "1000000000000000.0"),
        (F64, 1e16, "1e+16"),
        (F64, 2f64.powi(-25), "2.9802322387695312e-08"),
        (F32, 1e-4, "1e-04"),
        (F16, 0.015625, "0.01563"),
        (F16, NAN, "nan"),
    ];
    for (dtype, value, text) in scalars {
        table.equal(Tensor::full([], value, dtype)?.to_string(), text);
    }
    table.equal(Tensor::scalar(u64::MAX)?.to_string(), "18446744073709551615");
    table.equal(format!("{:.3}", Tensor::from_slice(&[2.0 / 3.0, 0.5], [2])?), "[0.667 0.5  ]");
    table.equal(format!("{:.3}", Tensor::scalar(2.0 / 3.0)?), "0.667");
    Ok(())
}

#[test]
fn complex_numbers() -> Result<()> {
    let mut table = Table::default();
    let values = [Complex::new(1.5, -2.0), Complex::new(0.0, 0.25), Complex::new(NAN, INF)];
    let z = Tensor::from_slice(&values, [3])?;
    table.equal(z.to_string(), "[1.5-2.j   0. +0.25j nan +infj]");
    for (index, text) in ["(1.5-2j)", "0.25j", "(nan+infj)"].into_iter().enumerate() {
        table.equal(z.select(0, index)?.to_string(), text);
    }
    Ok(())
}

#[test]
fn rows_wrap_and_large_tensors_are_abridged() -> Result<()> {
    let mut table = Table::default();
    let range = |len| Tensor::arange(len, I32);
    let mut cube = range(8)?.reshape([2, 2, 2])?;
    table.equal(cube.view_mut()?.to_string(), "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]");
    table.equal(
        range(26)?.view().to_string(),
        "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]",
    );
    table.equal(range(1000)?.to_string().contains("..."), false);
    table.equal(range(1001)?.flip([0])?.to_string(), "[1000  999  998 ...    2    1    0]");
    table.equal(
        range(2000)?.reshape([-1, 2])?.to_string(),
        "[[   0    1]\n [   2    3]\n [   4    5]\n ...\n [1994 1995]\n [1996 1997]\n [1998 1999]]",
    );
    table.equal(range(1)?.reshape([1; 64])?.to_string(), format!("{}0{}", "[".repeat(64), "]".repeat(64)));
    Ok(())
}

#[test]
fn only_what_is_shown_is_read() -> Result<()> {
    let device = mock::device();
    let huge = Tensor::ones_on([], F32, &device)?.broadcast_to([1 << 60])?;
    assert_eq!(huge.to_string(), "[1. 1. 1. ... 1. 1. 1.]");
    assert_eq!(mock::of(&device).downloaded.load(Relaxed), 6 * 4);
    mock::of(&device).is_full.store(true, Relaxed);
    assert!(huge.to_string().contains("the mock is full"));
    Ok(())
}
