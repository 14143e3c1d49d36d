//! The views by name, and the two ops that copy only if they must.

use axten_tensor_core::DType;

use crate::array::Array;
use crate::call::Call;
use crate::layouts::{plain, scattered, strided};
use crate::runner::Runner;

pub fn run(runner: &mut Runner<'_>) {
    for (dtype, layout) in [(DType::F32, plain(&[3, 1, 5])), (DType::U8, scattered(&[3, 1, 5]))] {
        let dtype = runner.like(dtype);
        // The op, its attributes, the result's shape, and how an index of that becomes the input's.
        let mut row = |op, attrs: Attrs, shape: &[usize], source: fn(&mut Vec<usize>)| {
            attrs(runner.op(op).input(dtype, layout.clone())).gives(|x| x[0].rearranged(shape, source));
        };
        row("permute", |call| call.attr("axes", [2, 0, 1]), &[5, 3, 1], |at| at.rotate_left(1));
        row("transpose", |call| call.attr("axis0", 0).attr("axis1", -1), &[5, 1, 3], |at| at.swap(0, 2));
        row("narrow", |call| call.attr("axis", 2).attr("start", 1).attr("len", 3), &[3, 1, 3], |at| at[2] += 1);
        row("narrow", |call| call.attr("axis", 0).attr("start", 3).attr("len", 0), &[0, 1, 5], |_| {});
        row("slice", |call| call.attr("axis", 2).attr("step", -2), &[3, 1, 3], |at| at[2] = 4 - 2 * at[2]);
        row("select", |call| call.attr("axis", 0).attr("index", -1), &[1, 5], |at| at.insert(0, 2));
        row("flip", |call| call.attr("axes", [0, 2]), &[3, 1, 5], |at| (at[0], at[2]) = (2 - at[0], 4 - at[2]));
        row("broadcast_to", |call| call.attr("shape", [2, 3, 4, 5]), &[2, 3, 4, 5], |at| *at = vec![at[1], 0, at[3]]);
        row("squeeze", |call| call.attr("axis", 1), &[3, 5], |at| at.insert(1, 0));
        row("unsqueeze", |call| call.attr("axis", -1), &[3, 1, 5, 1], |at| at.truncate(3));
        row("contiguous", |call| call, &[3, 1, 5], |_| {});

        runner
            .op("reshape")
            .input(dtype, layout.clone())
            .attr("shape", [5, -1])
            .gives(|x| x[0].clone().reshaped(&[5, 3]));
        runner.op("split").input(dtype, layout).attr("axis", -1).attr("sizes", [2, 0, 3]).gives_all(&|x| {
            [(0, 2), (2, 0), (2, 3)].map(|(start, len)| x[0].rearranged(&[3, 1, len], |at| at[2] += start)).into()
        });
    }
    let dtype = runner.like(DType::F32);
    let transposed = runner.op("reshape").input_from(dtype, strided(&[2, 2], &[1, 2], 0), |_| Array::of(dtype, 1..=4));
    transposed.attr("shape", [-1]).gives(|_| Array::of(dtype, [1, 3, 2, 4]));
    let last_row = runner.op("select").input(dtype, plain(&[1, 8, 2048])).attr("axis", 1).attr("index", 7);
    last_row.gives(|x| x[0].rearranged(&[1, 2048], |at| at.insert(1, 7)));
}

type Attrs = for<'a, 's> fn(Call<'a, 's>) -> Call<'a, 's>;
