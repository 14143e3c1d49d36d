//! The cases: first a backend's primitives, since a fault there fails the ops too.

mod addresses;
mod copy;
mod fill;
mod ops;
mod storage;
mod transfer;

use crate::runner::Runner;

pub fn run(runner: &mut Runner<'_>) {
    for group in [transfer::run, storage::run, addresses::run, fill::run, copy::run, ops::run] {
        group(runner);
    }
}
