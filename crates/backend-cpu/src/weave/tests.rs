//! Random rows against one naive copy, in buffers with no slack for a sanitizer to miss.

use fastrand::Rng;

use super::{Row, Strand, Weave};
use crate::VectorLevel;

#[test]
fn any_row_is_what_a_naive_copy_gives() {
    let rng = &mut Rng::with_seed(1);
    let (mut lone, mut adding, mut in_place) = (0, 0, 0);
    for case in 0..3000 {
        let (width, in_line, planes) = ([1, 1, 2, 3, 4, 8, 16][rng.usize(..7)], rng.usize(1..12), rng.usize(1..4));
        let (rows, line) = (rng.usize(1..[80, 80, 3000][case % 3]), in_line * width);
        let stays = rng.u8(..4) == 0;
        let count = if stays || rng.bool() { 1 } else { rng.usize(2..5) };
        let lines: Vec<_> = (0..count).map(|nth| (nth * rows * line) as isize).collect();
        let mut out = vec![0; planes * count * rows * line];
        rng.fill(&mut out);

        // Each input has rows of its own length, which run forward or backward.
        let mut steps: Vec<_> =
            (0..rng.usize(1..7)).map(|_| (rng.usize(1..9) * width) as isize * (1 - 2 * rng.isize(0..2))).collect();
        let mut inputs: Vec<_> = steps.iter().map(|step| vec![0; planes * rows * step.unsigned_abs()]).collect();
        inputs.iter_mut().for_each(|input| rng.fill(input));
        if stays {
            (steps[0], inputs[0]) = (line as isize, out.clone());
        }
        let element = |nth: usize| {
            let input = rng.usize(..steps.len());
            let place = if stays && input == 0 { nth } else { rng.usize(..steps[input].unsigned_abs() / width) };
            (rng.u8(..8) > 0).then_some((input, (place * width) as isize))
        };
        let elements: Vec<_> = (0..count * in_line).map(element).collect();
        let constant = std::array::from_fn(|byte| byte as u8 + 1);
        let first = |input: usize| if steps[input] < 0 { (rows - 1) * steps[input].unsigned_abs() } else { 0 };

        let mut expected = Vec::<u8>::new();
        for (plane, elements) in (0..planes).flat_map(|plane| elements.chunks(in_line).map(move |line| (plane, line))) {
            for (row, element) in (0..rows as isize).flat_map(|row| elements.iter().map(move |element| (row, element)))
            {
                let bytes = element.map_or(&constant[..], |(input, offset)| {
                    let start = plane * inputs[input].len() / planes + first(input);
                    &inputs[input][start.wrapping_add_signed(row * steps[input] + offset)..]
                });
                expected.extend(&bytes[..width]);
            }
        }

        let levels = VectorLevel::available();
        let mut weave = levels[rng.usize(..levels.len())].scope(Weave::default);
        if !weave.set(
            &Row { width, elements: &elements, constant, steps: &steps, lines: &lines },
            [planes, rows],
            usize::MAX,
        ) {
            continue;
        }
        let strand = |first: *const u8, len: usize| Strand { first, plane: (len / planes) as isize };
        let to = strand(out.as_mut_ptr(), out.len());
        let from = |(nth, input): (usize, &Vec<u8>)| {
            if stays && nth == 0 { to } else { strand(input.as_ptr().wrapping_add(first(nth)), input.len()) }
        };
        // SAFETY: each buffer has all its rows, and the output's bytes that are read stay where they are.
        unsafe { weave.write(&inputs.iter().enumerate().map(from).collect::<Vec<_>>(), to, rows, planes) };
        assert!(out == expected, "case {case}: {rows} rows of {elements:?}, {width} wide, in steps of {steps:?}");
        let adds = weave.stitches.iter().any(|stitch| stitch.adds);
        lone += usize::from(weave.stitches.len() == 1);
        adding += usize::from(adds);
        in_place += usize::from(adds && stays);
    }
    assert!(lone.min(adding).min(in_place) >= 10, "a kind is hardly tested: {lone}, {adding}, {in_place}");
}
