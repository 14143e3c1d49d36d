//! What a user's crate does with the facade.

mod graph;
mod signatures;
mod soundness;
