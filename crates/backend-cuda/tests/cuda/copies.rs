//! The copy engine and the reduction loop against the CPU, at sizes that reach each of their paths.

use axten_ops_reduce::SumExt;
use axten_tensor_core::{DType, Device, Result, Tensor};
use fastrand::Rng;

pub const WIDTHS: [DType; 5] = [DType::U8, DType::U16, DType::U32, DType::U64, DType::Complex128];

pub fn random(rng: &mut Rng, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let mut bytes = vec![0; shape.iter().product::<usize>() * dtype.size()];
    rng.fill(&mut bytes);
    Tensor::from_bytes(&bytes, shape, dtype)
}

pub fn agrees(gpu: &Device, x: &Tensor, what: &str, op: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
    assert!(op(&x.to_device(gpu)?)?.to_bytes()? == op(x)?.to_bytes()?, "{what} of {x:?}");
    Ok(())
}

/// Copies `x` to `skip` elements into each row of a larger tensor, so that stray writes show.
pub fn copied_inside(x: &Tensor, skip: usize) -> Result<Tensor> {
    let mut shape = x.shape().to_vec();
    shape[x.rank() - 1] += 2 * skip;
    let mut out = Tensor::zeros_on(shape, x.dtype(), x.device())?;
    out.view_mut()?.narrow(-1, skip, x.size(-1)?)?.copy_from(x)?;
    Ok(out)
}

#[test]
fn transposes() -> Result<()> {
    let (Some(gpu), mut rng) = (crate::gpu(), Rng::with_seed(1)) else { return Ok(()) };
    for dtype in WIDTHS {
        for shape in [
            &[144, 160][..],
            &[131, 67],
            &[6000, 3],
            &[1001, 2],
            &[40, 136],
            &[70, 50, 3],
            &[4, 5, 16, 16],
            &[2, 80, 48],
        ] {
            let x = random(&mut rng, shape, dtype)?;
            let reversed: Vec<usize> = (0..shape.len()).rev().collect();
            agrees(&gpu, &x, "reversed axes", |x| x.permute(&reversed)?.copy())?;
            agrees(&gpu, &x, "a rotation", |x| x.flip([-1])?.transpose(-1, -2)?.copy())?;
            agrees(&gpu, &x, "an offset transpose", |x| copied_inside(&x.transpose(-1, -2)?, 1))?;
        }
    }
    Ok(())
}

#[test]
fn random_views() -> Result<()> {
    let (Some(gpu), mut rng) = (crate::gpu(), Rng::with_seed(2)) else { return Ok(()) };
    for round in 0..400 {
        let shape: Vec<usize> = loop {
            let shape: Vec<_> =
                (0..rng.usize(1..6)).map(|_| [1, 2, 2, 3, 4, 7, 16, 48, 150, 601][rng.usize(..10)]).collect();
            if shape.iter().product::<usize>() < 20_000 {
                break shape;
            }
        };
        let stored: Vec<usize> = shape.iter().map(|&len| if rng.u8(..5) < 2 { 1 } else { len }).collect();
        let flips: Vec<usize> = (0..shape.len()).filter(|_| rng.u8(..8) == 0).collect();
        let (swap, skip) = ([(); 2].map(|()| rng.usize(..shape.len())), [0, 0, 1, 3][rng.usize(..4)]);
        let x = random(&mut rng, &stored, WIDTHS[round % 5])?;
        let what = format!("{shape:?}, flipping {flips:?}, swapping {swap:?} and skipping {skip},");
        agrees(&gpu, &x, &what, |x| {
            copied_inside(&x.broadcast_to(&shape)?.flip(&flips)?.transpose(swap[0], swap[1])?, skip)
        })?;
    }
    Ok(())
}

#[test]
fn high_ranks_take_the_kernels_with_wide_indices() -> Result<()> {
    let (Some(gpu), mut rng) = (crate::gpu(), Rng::with_seed(3)) else { return Ok(()) };
    let x = random(&mut rng, &[2; 15], DType::U8)?;
    let reversed: Vec<usize> = (0..15).rev().collect();
    let alternate: Vec<usize> = (0..15).step_by(2).collect();
    agrees(&gpu, &x, "a transpose", |x| x.permute(&reversed)?.copy())?;
    agrees(&gpu, &x, "a gather", |x| x.flip(&alternate)?.copy())?;
    agrees(&gpu, &x, "a cast", |x| x.flip(&alternate)?.to_dtype(DType::F16))?;
    agrees(&gpu, &x, "a sum", |x| x.sum(&alternate[..], false))
}

#[test]
fn sums_in_one_launch_and_in_two() -> Result<()> {
    let (Some(gpu), mut rng) = (crate::gpu(), Rng::with_seed(4)) else { return Ok(()) };
    for shape in [[3, 20_000], [5000, 3], [700, 40], [0, 3]] {
        let x = random(&mut rng, &shape, DType::I32)?;
        for axes in [&[0][..], &[1], &[0, 1], &[]] {
            agrees(&gpu, &x, &format!("a sum over {axes:?}"), |x| x.sum(axes, false))?;
        }
    }
    Ok(())
}

#[test]
fn staged_transfers_keep_each_chunk_in_place() -> Result<()> {
    let (Some(gpu), mut rng) = (crate::gpu(), Rng::with_seed(5)) else { return Ok(()) };
    agrees(&gpu, &random(&mut rng, &[(7 << 20) + 5], DType::U8)?, "a round trip", |x| x.slice(0, 3.., 1))
}
