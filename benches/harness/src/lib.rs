//! The cases, data, checks and clock that axten and its peers are measured with.
//!
//! Each library is timed by a *runner*, a process of its own that speaks the protocol of [`Job`].
//! This crate is what the runners and their driver, `cargo xtask bench`, have in common. It depends
//! on none of the libraries, so none of them is checked against itself.
//!
//! A new op is a variant of [`Op`] and its arm in [`check`], with arms in [`Case`] if its inputs or
//! output differ from the case's shape, and its rows in `cases.toml`. axten's runner calls it by
//! name; a peer's runner needs an arm where its library has the op.

#![forbid(unsafe_code)]

mod case;
mod catalog;
mod clock;
mod dtype;
mod job;
mod op;
mod operand;
mod reference;
mod text;
mod traffic;

pub use case::Case;
pub use catalog::{Catalog, Growth, Table};
pub use clock::median_micros;
pub use dtype::DType;
pub use job::{Job, serve};
pub use op::{Indexed, Lines, Op, Other, PadMode, Reduced};
pub use operand::{Operand, View};
pub use reference::check;
pub use text::commas;
pub use traffic::Traffic;
