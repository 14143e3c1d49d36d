//! What the conformance suite, which checks these ops' values on each backend, does not show.

mod by_name;
mod calls;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "cpu")]
mod indexing;
mod inference;
#[cfg(feature = "cpu")]
mod thin;
#[cfg(feature = "cpu")]
mod writes;
