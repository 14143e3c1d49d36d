//! The cases, data, checks and clock that axten and its peers are measured with.
//!
//! Each library is timed by a *runner*, a process of its own that speaks the protocol of [`Job`].
//! This crate is what the runners and their driver, `cargo xtask bench`, have in common. It depends
//! on none of the libraries, so none of them is checked against itself.
//!
//! A new op is a variant of [`Op`], its rows in `cases.toml`, an arm in [`check`], and an arm in
//! each runner whose library has it.

#![forbid(unsafe_code)]

mod case;
mod catalog;
mod clock;
mod dtype;
mod job;
mod reference;

pub use case::{Case, Op, Traffic, commas};
pub use catalog::{Catalog, Table};
pub use clock::median_micros;
pub use dtype::DType;
pub use job::{Job, serve};
pub use reference::check;
