//! The reductions, and the CPU's loop under them.

mod cases;
mod mean;
mod order;
mod reducers;
mod sum;
