//! The ops, a file for each. A file has a naive reference, and rows that start with `runner.op`.

mod cast;
mod cat;
mod elementwise;
mod index;
mod matmul;
mod pad;
mod reduce;
mod repeat_interleave;
mod roll;
mod softmax;
mod sum;
mod tile;
mod tile_grad;
mod views;

use axten_tensor_core::Op;

use crate::runner::{Runner, Stop};

pub fn run(runner: &mut Runner<'_>) {
    for rows in [
        cast::run,
        views::run,
        tile::run,
        cat::run,
        pad::run,
        roll::run,
        repeat_interleave::run,
        index::run,
        sum::run,
        reduce::run,
        tile_grad::run,
        matmul::run,
        elementwise::run,
        softmax::run,
    ] {
        rows(runner);
    }
    // An op that is linked and not tested must not pass in silence.
    for op in Op::all() {
        if !runner.covered.contains(op.name()) {
            runner.case(format!("{}/any", op.name()), &[], |_| {
                Err(Stop::Skipped(format!("the suite has no cases for `{}`", op.name())))
            });
        }
    }
}
