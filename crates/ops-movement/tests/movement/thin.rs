//! The CPU's paths for thin pieces and short slices, on random shapes that are large enough to take them.

use axten_ops_movement::*;
use axten_tensor_core::{DType, ErrorKind, Result, Tensor, TensorMut};
use fastrand::Rng;

const WIDTHS: [DType; 6] = [DType::U8, DType::U8, DType::I16, DType::I32, DType::I64, DType::Complex128];

/// A tensor's elements in row-major order, to index naively.
struct Plain {
    bytes: Vec<u8>,
    shape: Vec<usize>,
    width: usize,
}

impl Plain {
    fn of(x: &Tensor) -> Result<Self> {
        Ok(Self { bytes: x.to_bytes()?, shape: x.shape().to_vec(), width: x.dtype().size() })
    }

    fn place(&self, at: &[usize]) -> std::ops::Range<usize> {
        let nth = at.iter().zip(&self.shape).fold(0, |nth, (index, extent)| nth * extent + index);
        nth * self.width..(nth + 1) * self.width
    }

    fn at(&self, at: &[usize]) -> &[u8] {
        &self.bytes[self.place(at)]
    }
}

/// Visits each index of `shape` in row-major order, with a copy of it to change.
fn for_each(shape: &[usize], mut visit: impl FnMut(&[usize], &mut [usize])) {
    let (mut at, mut other) = (vec![0; shape.len()], vec![0; shape.len()]);
    for _ in 0..shape.iter().product() {
        other.copy_from_slice(&at);
        visit(&at, &mut other);
        for (index, extent) in at.iter_mut().zip(shape).rev() {
            *index = (*index + 1) % extent;
            if *index > 0 {
                break;
            }
        }
    }
}

#[track_caller]
fn check<'a>(y: &Tensor, given: &Tensor, mut element: impl FnMut(&mut [usize]) -> &'a [u8]) -> Result<()> {
    let mut expected = Vec::<u8>::new();
    for_each(y.shape(), |_, at| expected.extend(element(at)));
    assert!(y.to_bytes()? == expected, "{:?} from {} {:?}", y.shape(), given.dtype(), given.layout());
    Ok(())
}

/// Checks that `write` gives `y` in a destination with random strides, and leaves its gaps alone.
#[track_caller]
fn check_into(rng: &mut Rng, y: &Tensor, write: impl FnOnce(TensorMut<'_>) -> Result<()>) -> Result<()> {
    let (strides, offset, len) = strides(rng, y.shape());
    let [mut given, mut expected] = [Tensor::ones([len], y.dtype())?, Tensor::ones([len], y.dtype())?];
    write(given.view_mut()?.as_strided(y.shape(), &strides, offset)?)?;
    expected.view_mut()?.as_strided(y.shape(), &strides, offset)?.copy_from(y)?;
    assert!(given.as_bytes()? == expected.as_bytes()?, "{} {:?} with strides {strides:?}", y.dtype(), y.shape());
    Ok(())
}

/// One long axis, and after it some short ones, of which the last comes with the shape.
fn shape(rng: &mut Rng, most: usize) -> (Vec<usize>, usize) {
    let mut shape: Vec<_> = (0..rng.usize(2..5)).map(|_| rng.usize(1..8)).collect();
    let long = rng.usize(..shape.len() - 1);
    shape[long] *= (rng.usize(most / 16..most) / shape.iter().product::<usize>()).max(1);
    let axis = rng.usize(long + 1..shape.len());
    (shape, axis)
}

/// Strides that are at times stepped, reversed or transposed, with their offset and the elements that they lie among.
fn strides(rng: &mut Rng, shape: &[usize]) -> (Vec<isize>, usize, usize) {
    let mut order: Vec<_> = (0..shape.len()).rev().collect();
    if rng.u8(..5) == 0 {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut offset, mut len) = (vec![0; shape.len()], 0, 1);
    for axis in order {
        let step = [-1, 2, -3].get(rng.usize(..20)).copied().unwrap_or(1isize);
        strides[axis] = step * len as isize;
        len *= step.unsigned_abs();
        offset += if step < 0 { len * (shape[axis] - 1) } else { 0 };
        len *= shape[axis];
    }
    (strides, offset, len)
}

/// Random bytes with random strides, of which one at times stands still or makes windows that overlap.
fn random(rng: &mut Rng, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let (mut strides, offset, len) = strides(rng, shape);
    if let Some(stride) = strides.get_mut(rng.usize(..6 * shape.len())).filter(|stride| **stride > 0) {
        *stride = rng.isize(0..2);
    }
    let mut bytes = vec![0; len * dtype.size()];
    rng.fill(&mut bytes);
    Tensor::from_bytes(&bytes, [len], dtype)?.as_strided(shape, &strides, offset)
}

/// Random indices, and the positions that they name.
fn indices(rng: &mut Rng, shape: &[usize], extent: usize) -> Result<(Tensor, Vec<usize>)> {
    let values: Vec<_> = (0..shape.iter().product()).map(|_| rng.i64(-(extent as i64)..extent as i64)).collect();
    let positions = values.iter().map(|index| index.rem_euclid(extent as i64) as usize).collect();
    Ok((Tensor::from_vec(values, shape)?.to_dtype([DType::I32, DType::I64][rng.usize(..2)])?, positions))
}

fn cases(mut case: impl FnMut(&mut Rng, Tensor, usize) -> Result<()> + Send) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let pools = [1, 2, 3, 8, 2].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    (0..120).try_for_each(|nth| {
        let dtype = WIDTHS[nth % WIDTHS.len()];
        let (shape, axis) = shape(rng, 100_000 / dtype.size());
        let x = random(rng, &shape, dtype)?;
        pools[nth % pools.len()].install(|| case(rng, x, axis))
    })
}

fn resized(x: &Tensor, axis: usize, extent: usize) -> Vec<usize> {
    let mut shape = x.shape().to_vec();
    shape[axis] = extent;
    shape
}

#[test]
fn joining() -> Result<()> {
    cases(|rng, x, axis| {
        let (count, mut inputs) = (if rng.bool() { rng.usize(2..6) } else { rng.usize(6..70) }, Vec::new());
        let mut shape = x.shape().to_vec();
        shape.iter_mut().for_each(|extent| *extent = if *extent > 8 { *extent * 2 / count + 1 } else { *extent });
        for _ in 0..count {
            shape[axis] = if rng.u8(..8) == 0 { rng.usize(1..4) } else { shape[axis] };
            inputs.push(random(rng, &shape, x.dtype())?);
        }
        let plain = inputs.iter().map(Plain::of).collect::<Result<Vec<_>>>()?;
        let places: Vec<_> = plain.iter().flat_map(|input| (0..input.shape[axis]).map(move |at| (input, at))).collect();
        let y = cat(&inputs, axis)?;
        check(&y, &inputs[0], |at| {
            let input;
            (input, at[axis]) = places[at[axis]];
            input.at(at)
        })?;
        check_into(rng, &y, |out| cat_into(&inputs, axis, out))
    })
}

#[test]
fn stacking_parts_of_one_tensor() -> Result<()> {
    cases(|rng, x, _| {
        let (count, axis) = (if rng.bool() { rng.usize(2..6) } else { rng.usize(6..40) }, rng.usize(..=x.rank()));
        let each = x.shape().iter().map(|&extent| if extent > 8 { extent * 2 / count + 1 } else { extent });
        let whole = random(rng, &[count].into_iter().chain(each).collect::<Vec<_>>(), x.dtype())?;
        let inputs = (0..count).map(|nth| whole.select(0, nth)).collect::<Result<Vec<_>>>()?;
        let (y, plain) = (stack(&inputs, axis)?, Plain::of(&whole)?);
        check(&y, &whole, |at| {
            at[..=axis].rotate_right(1);
            plain.at(at)
        })?;
        check_into(rng, &y, |out| stack_into(&inputs, axis, out))
    })
}

#[test]
fn thin_pieces_fill_a_large_destination_with_gaps() -> Result<()> {
    let whole = Tensor::arange(90_000, DType::I32)?.reshape([30_000, 3])?;
    let mut wide = Tensor::zeros([30_000, 3, 2], DType::I32)?;
    cat_into(whole.split(1, [1, 2])?, 1, wide.view_mut()?.select(2, 1)?)?;
    assert_eq!(wide, stack([Tensor::zeros([30_000, 3], DType::I32)?, whole], 2)?);
    Ok(())
}

#[test]
fn padding_and_rolling() -> Result<()> {
    cases(|rng, x, _| {
        // Every other case has more axes, which are all short, and some borders are wider than theirs.
        let short: Vec<_> = (0..rng.usize(3..7)).map(|_| rng.usize(1..7)).collect();
        let (x, widest) = if rng.bool() { (x, 7) } else { (random(rng, &short, x.dtype())?, 28 / short.len() + 2) };
        let mut counts = || (0..x.rank()).map(|_| rng.usize(..widest).saturating_sub(3)).collect::<Vec<_>>();
        let (before, after, plain) = (counts(), counts(), Plain::of(&x)?);
        let (mode, constant) =
            (["constant", "edge", "reflect", "wrap"][rng.usize(..4)], Tensor::ones([1], x.dtype())?.to_bytes()?);
        let y = x.pad(&before[..], &after[..], mode, 1)?;
        check_into(rng, &y, |out| x.pad_into(&before[..], &after[..], mode, 1, out))?;
        check(&y, &x, |at| {
            for ((index, &before), &extent) in at.iter_mut().zip(&before).zip(x.shape()) {
                let (own, last) = (*index as isize - before as isize, extent as isize - 1);
                *index = match mode {
                    "constant" if !(0..=last).contains(&own) => return &constant[..],
                    "reflect" => last - (own.rem_euclid((2 * last).max(1)) - last).abs(),
                    "wrap" => own.rem_euclid(last + 1),
                    _ => own.clamp(0, last),
                } as usize;
            }
            plain.at(at)
        })?;
        let axes: Vec<_> = (0..x.rank()).collect();
        check(&x.roll(&before[..], &axes[..])?, &x, |at| {
            for ((index, shift), extent) in at.iter_mut().zip(&before).zip(x.shape()) {
                *index = (*index + extent - shift % extent) % extent;
            }
            plain.at(at)
        })
    })
}

#[test]
fn the_strides_of_an_empty_or_single_axis_do_not_matter() -> Result<()> {
    let x = Tensor::arange(6000, DType::I32)?;
    let (pairs, wild) = (x.reshape([3, 1000, 2])?, isize::MAX);
    let none = x.as_strided([3, 1000, 0], [wild, wild, wild], 0)?;
    assert_eq!(cat([&pairs, &none, &pairs], 2)?, cat([&pairs, &pairs], 2)?);
    assert_eq!(none.pad([0, 1, 1], [0, 0, 2], "constant", 1)?, Tensor::ones([3, 1001, 3], DType::I32)?);
    let one = x.as_strided([1, 3], [wild, 1], 0)?;
    assert_eq!(one.pad([999, 1], [0, 0], "edge", 0)?.to_vec::<i32>()?, [0, 0, 1, 2].repeat(1000));
    Ok(())
}

#[test]
fn reading_by_index() -> Result<()> {
    cases(|rng, x, axis| {
        let (plain, count) = (Plain::of(&x)?, rng.usize(1..14));
        let (list, positions) = indices(rng, &[count], x.shape()[axis])?;
        check(&x.index_select(&list, axis)?, &x, |at| {
            at[axis] = positions[at[axis]];
            plain.at(at)
        })?;
        let (each, positions) = indices(rng, &resized(&x, axis, count), x.shape()[axis])?;
        let mut positions = positions.into_iter();
        check(&x.gather(&each, axis)?, &x, |at| {
            at[axis] = positions.next().unwrap();
            plain.at(at)
        })?;
        let bad = Tensor::from_vec([vec![0; 9], vec![x.shape()[axis] as i64]].concat(), [10])?;
        assert_eq!(x.index_select(&bad, axis).unwrap_err().kind(), ErrorKind::Index);
        Ok(())
    })
}

#[test]
fn the_axes_of_the_indices_keep_their_place_in_a_transposed_table() -> Result<()> {
    let x = Tensor::arange(40 * 50 * 30, DType::I32)?.reshape([40, 50, 30])?;
    let (indices, _) = indices(&mut Rng::with_seed(1), &[3, 11], 30)?;
    for (order, axis) in [([2, 0, 1], 1), ([2, 0, 1], 2), ([0, 2, 1], 0), ([0, 2, 1], 2)] {
        let x = x.permute(order)?;
        assert_eq!(x.index_select(&indices, axis)?, x.copy()?.index_select(&indices, axis)?);
    }
    let windows = x.as_strided([40, 50, 30], [1, 1, 1], 0)?;
    assert_eq!(windows.index_select(&indices, 2)?, windows.copy()?.index_select(&indices, 2)?);
    Ok(())
}

#[test]
fn writing_by_index() -> Result<()> {
    cases(|rng, x, axis| {
        let shape = resized(&x, axis, rng.usize(1..9));
        let source = random(rng, &shape, x.dtype())?;
        let plain = Plain::of(&source)?;
        // One index for each slice; for each element; and for each element of a few axes, broadcast over the others.
        let some: Vec<_> = shape.iter().map(|&extent| if rng.bool() { extent } else { 1 }).collect();
        let one = (0..shape.len()).map(|other| if other == axis { shape[axis] } else { 1 }).collect();
        for (kind, own) in [one, shape.clone(), some].into_iter().enumerate() {
            let ((indices, positions), mut expected) = (indices(rng, &own, x.shape()[axis])?, Plain::of(&x)?);
            for_each(&shape, |from, to| {
                to[axis] =
                    positions[from.iter().zip(&own).fold(0, |nth, (index, extent)| nth * extent + index % extent)];
                let place = expected.place(to);
                expected.bytes[place].copy_from_slice(plain.at(from));
            });
            let y = match kind {
                0 => x.index_copy(indices.reshape([shape[axis]])?, &source, axis)?,
                _ => x.scatter(indices.broadcast_to(&shape)?, &source, axis)?,
            };
            assert!(y.to_bytes()? == expected.bytes, "indices {own:?} on axis {axis} of {:?}", x.layout());
        }
        Ok(())
    })
}

#[test]
fn repeating_by_a_count_for_each() -> Result<()> {
    cases(|rng, x, axis| {
        let list = random(rng, &[x.numel() / 3 + 2], x.dtype())?;
        for (x, axis) in [(x, axis), (list, 0)] {
            let mut count = |_| if rng.u8(..50) == 0 { rng.usize(..30) } else { rng.usize(..5) };
            let (counts, plain) = ((0..x.shape()[axis]).map(&mut count).collect::<Vec<_>>(), Plain::of(&x)?);
            let positions: Vec<_> = counts.iter().enumerate().flat_map(|(at, &count)| [at].repeat(count)).collect();
            let y = x.repeat_interleave(&counts[..], axis)?;
            check(&y, &x, |at| {
                at[axis] = positions[at[axis]];
                plain.at(at)
            })?;
            let mut wide = Tensor::zeros([y.shape(), &[2]].concat(), x.dtype())?;
            x.repeat_interleave_into(&counts[..], axis, wide.view_mut()?.select(-1, 1)?)?;
            assert!(wide.select(-1, 1)?.to_bytes()? == y.to_bytes()?, "into a stepped destination");
        }
        Ok(())
    })
}
