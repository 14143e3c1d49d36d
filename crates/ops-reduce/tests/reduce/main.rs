//! `sum`, and the CPU's reduction loop under it.

mod cases;
mod reducers;
mod sum;
