//! Random rows against one naive copy, in buffers with no slack for a sanitizer to miss.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Kind, Run, Strokes, Supply};
use crate::VectorLevel;
use crate::weave::Strand;

#[test]
fn any_row_is_what_a_naive_copy_gives() {
    let (rng, mut seen) = (&mut Rng::with_seed(1), BTreeSet::new());
    for case in 0..3000 {
        let (width, rows, planes) = (1 << rng.usize(..5), rng.usize(1..[12, 80, 600][case % 3]), rng.usize(1..4));
        let (is_stack, pace) = (rng.u8(..4) == 0, [1, 1, 1, 0, -1][rng.usize(..5)]);
        let longest = if is_stack { 1 } else { [2, 2, 12, 300 / width][rng.usize(..4)] };

        // Each input has rows of its own length, which run forward or backward.
        let direction = [1, 1, -1][rng.usize(..3)];
        let step = |_| match is_stack {
            true => width as isize * direction,
            false => ((longest + rng.usize(..8)) * width) as isize * (1 - 2 * rng.isize(0..2)),
        };
        let steps: Vec<_> = (0..if is_stack { 2 + case % 37 } else { 1 + case % 2 }).map(step).collect();
        let mut inputs: Vec<_> = steps.iter().map(|step| vec![0; planes * rows * step.unsigned_abs()]).collect();
        inputs.iter_mut().for_each(|input| rng.fill(input));
        let (mut runs, mut bytes) = (Vec::new(), 0);
        for nth in 0..if is_stack { steps.len() } else { rng.usize(1..9) } {
            let (input, len) = (if is_stack { nth } else { rng.usize(..steps.len()) }, rng.usize(1..=longest) * width);
            let from = (rng.usize(..=(steps[input].unsigned_abs() - len) / width) * width) as isize;
            let input = if rng.u8(..if is_stack { 40 } else { 6 }) == 0 { Run::CONSTANT } else { input };
            runs.push(Run { input, from, to: bytes, len });
            bytes += len;
        }
        let constant: Vec<_> = (1..=width as u8).collect();
        let first = |input: usize| if steps[input] * pace < 0 { (rows - 1) * steps[input].unsigned_abs() } else { 0 };

        // The gaps between the output's rows must stay as they are.
        let (pitch, is_constant) = (bytes + [0, 0, 3][rng.usize(..3)], rng.u8(..20) == 0);
        let mut out = vec![0xee; (planes * rows - 1) * pitch + bytes];
        let mut expected = out.clone();
        for (nth, row) in expected.chunks_mut(pitch).enumerate() {
            for &Run { input, from, to, len } in &runs {
                let Some(source) = inputs.get(input).filter(|_| !is_constant) else {
                    row[to..][..len].copy_from_slice(&constant.repeat(len / width));
                    continue;
                };
                let start = nth / rows * source.len() / planes + first(input);
                let start = start.wrapping_add_signed((nth % rows) as isize * steps[input] * pace + from);
                row[to..][..len].copy_from_slice(&source[start..][..len]);
            }
        }

        let is_roomy = rng.u8(..8) > 0;
        let end = |input: &Vec<u8>| if is_roomy { input.as_ptr_range().end.addr() } else { 0 };
        let supplies: Vec<_> =
            steps.iter().zip(&inputs).map(|(&step, input)| Supply { step, end: end(input) }).collect();
        let (levels, given) = (VectorLevel::available(), runs.clone());
        rng.shuffle(&mut runs);
        let find = || Strokes::new(&mut runs, &constant, &supplies, pitch as isize);
        let Some(strokes) = levels[rng.usize(..levels.len())].scope(find) else { continue };
        let strand = |(nth, input): (usize, &Vec<u8>)| Strand {
            first: input.as_ptr().wrapping_add(first(nth)),
            plane: (input.len() / planes) as isize,
        };
        let from: Vec<_> = inputs.iter().enumerate().filter(|_| !is_constant).map(strand).collect();
        let to = Strand { first: out.as_mut_ptr(), plane: (rows * pitch) as isize };
        // SAFETY: each buffer has all its rows.
        unsafe { strokes.write(&from, pace, to, rows, planes) };
        assert!(out == expected, "case {case}: {rows} rows of {given:?}, in steps of {steps:?}");

        let mut part = [0, 0].map(|_| rng.usize(..=bytes / width) * width);
        part.sort_unstable();
        let (part, mut row) = (part[0]..part[1], vec![0xee; bytes]);
        // SAFETY: as above.
        unsafe { strokes.write_part(&from, Strand { first: row.as_mut_ptr(), plane: 0 }, part.clone()) };
        let wanted = (0..bytes).map(|byte| if part.contains(&byte) { expected[byte] } else { 0xee });
        assert!(wanted.eq(row), "case {case}: bytes {part:?} of {given:?}");
        seen.extend(
            strokes.list.iter().map(|stroke| if let Kind::Zip(_) = stroke.kind { Kind::Zip(0) } else { stroke.kind }),
        );
    }
    assert_eq!(seen.len(), 9, "only {seen:?} are tested");
}
