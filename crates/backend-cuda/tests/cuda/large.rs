//! The paths that only large tensors take, against the CPU on random views.
//!
//! The stand-in has time for a few rounds. With `AXTEN_SUITE_SIZE=large` there are many, and larger ones.

use axten_backend_cuda::Graph;
use axten_ops_math::methods::*;
use axten_ops_movement::{PadExt, RepeatInterleaveExt, RollExt, cat};
use axten_ops_reduce::{ArgmaxExt, SumExt};
use axten_tensor_core::{DType, Device, Result, Tensor};
use fastrand::Rng;

use crate::copies::{WIDTHS, agrees, copied_inside, random};

/// A view of a tensor that is stored in another order, and perhaps reversed or cut short.
#[derive(Debug)]
struct View {
    stored: Vec<usize>,
    order: Vec<usize>,
    flips: Vec<usize>,
    skip: usize,
    /// An axis for the op to work along.
    axis: usize,
}

impl View {
    fn draw(elements: usize, rng: &mut Rng) -> Self {
        const EXTENTS: [usize; 14] = [2, 3, 3, 4, 7, 8, 10, 16, 33, 48, 64, 150, 256, 601];
        let mut stored = Vec::new();
        for _ in 0..rng.usize(..4) {
            let room = elements / stored.iter().product::<usize>();
            stored.extend(rng.choice(EXTENTS).filter(|&extent| 2 * extent <= room));
        }
        let rest = elements.div_ceil(stored.iter().product());
        stored.insert(rng.usize(..=stored.len()), if rng.u8(..3) == 0 { rest | 1 } else { rest.next_multiple_of(16) });
        let mut order: Vec<_> = (0..stored.len()).collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let flips = order.iter().copied().filter(|_| rng.u8(..8) == 0).collect();
        Self { axis: rng.usize(..stored.len()), stored, order, flips, skip: usize::from(rng.u8(..5) == 0) }
    }

    fn of(&self, x: &Tensor) -> Result<Tensor> {
        x.slice(0, self.skip.., 1)?.reshape(&self.stored)?.flip(&self.flips)?.permute(&self.order)
    }

    fn buffer(&self, dtype: DType, rng: &mut Rng) -> Result<Tensor> {
        random(rng, &[self.stored.iter().product::<usize>() + self.skip], dtype)
    }
}

/// Runs `check` on views of about `elements` each, `rounds` times.
fn on_views(rounds: usize, elements: usize, check: impl Fn(&Device, &View, &mut Rng) -> Result<()>) -> Result<()> {
    let (Some(gpu), mut rng) = (crate::gpu(), Rng::with_seed(elements as u64)) else { return Ok(()) };
    let is_large = std::env::var("AXTEN_SUITE_SIZE").is_ok_and(|size| size == "large");
    (0..if is_large { 100 } else { rounds }).try_for_each(|_| {
        let elements = if is_large { rng.usize(1 << 15..1 << rng.clone().usize(16..23)) } else { elements };
        check(&gpu, &View::draw(elements, &mut rng), &mut rng)
    })
}

#[test]
fn copies_tiles_and_fills() -> Result<()> {
    on_views(5, 1 << 20, |gpu, view, rng| {
        let (x, skip) = (view.buffer(WIDTHS[rng.usize(..5)], rng)?, rng.usize(..2));
        agrees(gpu, &x, &format!("a copy of {view:?}"), |x| copied_inside(&view.of(x)?, skip))?;
        if rng.bool() {
            return agrees(gpu, &x, &format!("repeats of {view:?}"), |x| view.of(x)?.repeat_interleave([2], view.axis));
        }
        agrees(gpu, &x, &format!("a fill of {view:?}"), |x| {
            let mut y = view.of(x)?.copy()?;
            y.view_mut()?.slice(view.axis, 1.., 1)?.fill(77)?;
            Ok(y)
        })
    })
}

#[test]
fn arithmetic_and_casts() -> Result<()> {
    on_views(8, 300_000, |gpu, view, rng| {
        let x = view.buffer([DType::U8, DType::I32, DType::I64][rng.usize(..3)], rng)?;
        agrees(gpu, &x, &format!("a cast of {view:?}"), |x| view.of(x)?.to_dtype(DType::F16))?;
        agrees(gpu, &x, &format!("arithmetic on {view:?}"), |x| {
            let mut y = view.of(x)?.copy()?;
            y.add_in_place(view.of(x)?)?;
            y.mul(view.of(x)?.narrow(view.axis, 1, 1)?)
        })
    })
}

#[test]
fn reductions() -> Result<()> {
    on_views(10, 70_000, |gpu, view, rng| {
        let x = view.buffer(if rng.bool() { DType::U8 } else { DType::I32 }, rng)?;
        let axes: Vec<_> = (0..view.order.len()).filter(|&axis| axis == view.axis || rng.u8(..3) == 0).collect();
        agrees(gpu, &x, &format!("a sum of {view:?} over {axes:?}"), |x| view.of(x)?.sum(&axes[..], false))?;
        agrees(gpu, &x, &format!("argmax of {view:?}"), |x| view.of(x)?.argmax(view.axis))
    })
}

#[test]
fn sums_and_products_do_not_depend_on_addresses() -> Result<()> {
    let Some(gpu) = crate::gpu() else { return Ok(()) };
    let x = Tensor::arange(40_001, DType::F32)?.sin()?.to_device(&gpu)?.slice(0, 1.., 1)?;
    assert_eq!(x.sum(.., false)?.to_bytes()?, x.copy()?.sum(.., false)?.to_bytes()?);
    let row = x.narrow(0, 0, 1001)?.copy()?;
    let weights = row.to_dtype(DType::F16)?.broadcast_to([9, 1001])?.copy()?.transpose(0, 1)?;
    let dots = row.matmul(weights)?.to_vec::<f32>()?;
    assert_eq!(dots, [dots[0]; 9]);
    Ok(())
}

#[test]
fn a_long_softmax_replays_to_the_same_bits() -> Result<()> {
    let Some(gpu) = crate::gpu() else { return Ok(()) };
    let x = Tensor::arange(40_000, DType::F32)?.sin()?.to_device(&gpu)?;
    let (due, mut y) = (x.softmax(0)?, x.copy()?);
    Graph::capture(&gpu, || y.softmax_in_place(0))?.launch()?;
    assert!(y == due);
    Ok(())
}

#[test]
fn softmax_with_a_mask() -> Result<()> {
    on_views(10, 40_000, |gpu, view, rng| {
        let mut x = view.buffer(DType::I8, rng)?.to_dtype(DType::F32)?.mul(0.1)?;
        let masked = x.numel() / 3;
        x.view_mut()?.narrow(0, 0, masked)?.fill(f32::NEG_INFINITY)?;
        let softmax = |x: &Tensor| view.of(x)?.softmax(view.axis)?.to_vec::<f32>();
        for (found, due) in softmax(&x.to_device(gpu)?)?.into_iter().zip(softmax(&x)?) {
            assert!(
                (found - due).abs() <= 1e-5 * due || found.is_nan() && due.is_nan(),
                "{found}, not {due}, in {view:?}"
            );
        }
        Ok(())
    })
}

#[test]
fn softmax_of_short_and_of_aligned_rows() -> Result<()> {
    let Some(gpu) = crate::gpu() else { return Ok(()) };
    for (len, dtype) in [(3, DType::F32), (21, DType::F32), (72, DType::F16), (1000, DType::F16), (17_000, DType::F32)]
    {
        let rows = 40_000 / len + 1;
        let x = Tensor::arange(rows * len, DType::F32)?.sin()?.to_dtype(dtype)?.reshape([rows, len])?;
        let softmax = |x: &Tensor| x.softmax(1)?.to_dtype(DType::F32)?.to_vec::<f32>();
        let tolerance = if dtype == DType::F16 { 2e-3 } else { 1e-5 };
        let (found, due) = (softmax(&x.to_device(&gpu)?)?, softmax(&x)?);
        assert!(found.iter().zip(due).all(|(found, due)| (found - due).abs() <= tolerance * due), "{len} of {dtype}");
    }
    Ok(())
}

#[test]
fn bytes_are_picked_from_words_at_every_skew() -> Result<()> {
    let (Some(gpu), mut rng) = (crate::gpu(), Rng::with_seed(1)) else { return Ok(()) };
    for (skip, pixels) in [(0, 101), (1, 102), (2, 103), (3, 400_001)] {
        let x = random(&mut rng, &[skip + 3 * pixels], DType::U8)?;
        let image = |x: &Tensor| x.slice(0, skip.., 1)?.reshape([pixels, 3]);
        agrees(&gpu, &x, "a mirror image", |x| image(x)?.flip([0])?.copy())?;
        agrees(&gpu, &x, "a channel", |x| image(x)?.narrow(1, 2, 1)?.broadcast_to([pixels, 3])?.copy())?;
    }
    Ok(())
}

#[test]
fn pieces() -> Result<()> {
    on_views(4, 280_000, |gpu, view, rng| {
        let x = view.buffer(WIDTHS[rng.usize(..5)], rng)?;
        let (axes, inputs) = ([view.axis, rng.usize(..view.order.len())], [2, 3, 70][rng.usize(..3)]);
        let mut widths = vec![0; view.order.len()];
        axes.iter().for_each(|&axis| widths[axis] = rng.usize(1..=4));
        let mode = ["constant", "edge", "reflect", "wrap"][rng.usize(..4)];
        agrees(gpu, &x, &format!("{mode} of {widths:?} around {view:?}"), |x| {
            view.of(x)?.pad(&widths, &widths, mode, 5)
        })?;
        agrees(gpu, &x, &format!("a roll of {view:?} on {axes:?}"), |x| view.of(x)?.roll([4, 1], axes))?;
        agrees(gpu, &x, &format!("{inputs} parts of {view:?}"), |x| {
            let (x, step) = (view.of(x)?, view.stored[view.order[view.axis]].div_ceil(inputs));
            let len = x.size(view.axis)?;
            let parts = (0..len).step_by(step).rev().map(|start| x.narrow(view.axis, start, step.min(len - start)));
            cat(&parts.collect::<Result<Vec<_>>>()?, view.axis)
        })
    })
}
