//! Matmul against a naive product in `f64`. It has a process of its own, to count allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use axten_backend_cpu::VectorLevel;
use axten_ops_math::{MatmulExt, MatmulOp};
use axten_tensor_core::DType::{self, BF16, F16, F32, F64};
use axten_tensor_core::{ErrorKind, Meta, Result, Tensor, bf16, f16};
use fastrand::Rng;

const PAIRS: [[DType; 2]; 6] = [[F32, F32], [F64, F64], [F16, F16], [BF16, BF16], [F32, F16], [F32, BF16]];

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

struct Watched;

// SAFETY: it only passes each call on.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

/// A batch of matrices with values in -1..1: row-major, column-major, narrowed, strided or reversed.
fn draw(rng: &mut Rng, dtype: DType, [batch, rows, columns]: [usize; 3]) -> Result<Tensor> {
    let (transposed, gap) = (rng.bool(), rng.usize(..3));
    let step: isize = [1, 1, 1, 1, 1, 2, -1][rng.usize(..7)];
    let [outer, inner] = if transposed { [columns, rows] } else { [rows, columns] };
    let shape = [batch, outer, inner * step.unsigned_abs() + gap];
    let values = (0..shape.iter().product()).map(|_: usize| rng.f32() * 2.0 - 1.0).collect();
    let x = Tensor::from_vec(values, shape)?.to_dtype(dtype)?.slice(2, gap.., 1)?.slice(2, .., step)?;
    if transposed { x.transpose(1, 2) } else { Ok(x) }
}

fn check(rng: &mut Rng, [left, right]: [DType; 2], [batch, rows, depth, columns]: [usize; 4]) -> Result<()> {
    let [a_batch, b_batch] = [[batch, batch], [batch, 1], [1, batch]][rng.usize(..3)];
    let (a, b) = (draw(rng, left, [a_batch, rows, depth])?, draw(rng, right, [b_batch, depth, columns])?);
    let mut out = draw(rng, left, [batch, rows, columns])?;
    a.matmul_into(&b, out.view_mut()?)?;

    let values = |x: &Tensor| x.to_dtype(F64)?.to_vec::<f64>();
    let (x, y, into, made) = (values(&a)?, values(&b.transpose(1, 2)?)?, values(&out)?, values(&a.matmul(&b)?)?);
    let (per_term, of_result) = match left {
        F64 => (1e-14, 0.0),
        F32 => (2e-6, 0.0),
        F16 => (2e-6, f16::EPSILON.to_f64() / 2.0),
        _ => (2e-6, bf16::EPSILON.to_f64() / 2.0),
    };
    for at in 0..made.len() {
        let (item, row, column) = (at / columns / rows, at / columns % rows, at % columns);
        let x = &x[(item % a_batch * rows + row) * depth..][..depth];
        let y = &y[(item % b_batch * columns + column) * depth..][..depth];
        let (sum, size) = x.iter().zip(y).fold((0.0, 0.0), |(sum, size), (x, y)| (sum + x * y, size + (x * y).abs()));
        let allowed = per_term * size + of_result * f64::max(sum.abs(), f16::MIN_POSITIVE.into());
        for got in [made[at], into[at]] {
            assert!((got - sum).abs() <= allowed, "{a:?} times {b:?} into {out:?}: element {at} is {got}, not {sum}");
        }
    }
    Ok(())
}

#[test]
fn small_products_agree_at_every_vector_level() -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for level in VectorLevel::available() {
        for pair in PAIRS.repeat(60) {
            let sizes = [3, [5, 40][rng.usize(..2)], 50, [5, 80][rng.usize(..2)]].map(|most| rng.usize(1..=most));
            level.scope(|| check(&mut rng, pair, sizes))?;
        }
    }
    Ok(())
}

#[test]
fn batches_of_tiny_products_agree() -> Result<()> {
    let mut rng = Rng::with_seed(3);
    for pair in PAIRS[..2].repeat(100) {
        let sizes = [23, 7, 7, 7].map(|most| rng.usize(1..=most));
        check(&mut rng, pair, sizes)?;
    }
    Ok(())
}

#[test]
fn products_that_take_several_blocks_or_parts_agree() -> Result<()> {
    let sizes = [[1, 1, 70, 4200], [2, 3, 2100, 67], [1, 1, 140_001, 1], [1, 7, 130, 600], [1, 2, 4200, 3]];
    let more = [[1, 530, 9, 530], [1, 20, 800, 110], [1, 1100, 30, 2], [1, 45, 1001, 13], [70, 1, 4200, 15]];
    let (mut rng, pool) = (Rng::with_seed(2), rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
    for pair in PAIRS {
        for &sizes in sizes.iter().chain(&sizes).chain(&more[..4]).chain((pair[0] == F16).then_some(&more[4])) {
            pool.install(|| check(&mut rng, pair, sizes))?;
        }
    }
    Ok(())
}

#[test]
fn every_half_precision_weight_is_read_exactly() -> Result<()> {
    let bits: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_ne_bytes).collect();
    let one = Tensor::ones([1], F32)?;
    for dtype in [F16, BF16] {
        let weights = Tensor::from_bytes(&bits, [1, 1 << 16], dtype)?;
        let expected = weights.to_dtype(F32)?.to_vec::<f32>()?;
        for level in VectorLevel::available() {
            let got = level.scope(|| one.matmul(&weights))?.to_vec::<f32>()?;
            let wrong = got.iter().zip(&expected).position(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
            assert_eq!(wrong, None, "{dtype} at {level:?}");
        }
    }
    Ok(())
}

#[test]
fn no_operand_is_copied() -> Result<()> {
    const SIDE: usize = 2048;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for [left, right] in [[F32, F32], [F32, BF16], [F16, F16]] {
        let weights = Tensor::ones([SIDE + 1, SIDE + 1], right)?.narrow(0, 1, SIDE)?.narrow(1, 1, SIDE)?;
        for b in [
            weights.transpose(0, 1)?,
            weights.flip([0, 1])?,
            weights.select(0, 0)?.broadcast_to([SIDE, SIDE])?,
            weights,
        ] {
            for rows in [1, 20] {
                let (a, mut out) = (Tensor::ones([rows, SIDE], left)?, Tensor::ones([rows, SIDE], left)?);
                // The library keeps a buffer of the second cache's size for each thread.
                pool.install(|| a.matmul_into(&b, out.view_mut()?))?;
                let largest = pool.install(|| {
                    LARGEST.set(0);
                    a.matmul_into(&b, out.view_mut()?).map(|()| LARGEST.get())
                })?;
                assert!(largest <= 2 << 20, "{largest} bytes for {a:?} times {b:?}");
                assert_eq!(out, Tensor::full([rows, SIDE], SIDE as f32, left)?);
            }
        }
    }
    Ok(())
}

#[test]
fn inference_takes_unknown_extents() -> Result<()> {
    let infer = |a: &[i64], b: &[i64]| MatmulOp::infer(Meta::from_signed(a, F32)?, Meta::from_signed(b, BF16)?);
    let rows: [[&[i64]; 3]; 6] = [
        [&[-1, -1, 8], &[8, 4], &[-1, -1, 4]],
        [&[2, -1], &[5, -1], &[2, -1]],
        [&[-1], &[3], &[]],
        [&[-1, 1, 2, 3], &[5, -1, 3, 4], &[5, -1, 2, 4]],
        [&[-1, 2, 3], &[0, 3, 4], &[0, 2, 4]],
        [&[3], &[-1, 3, 4], &[-1, 4]],
    ];
    for [a, b, expected] in rows {
        assert_eq!(infer(a, b)?, Meta::from_signed(expected, F32)?, "{a:?} times {b:?}");
    }
    assert_eq!(infer(&[-1, 3], &[4, -1]).unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}
