//! The CUDA backend, on whatever driver the loader finds: a GPU's, or the stand-in's.
//!
//! A test that lacks a device says that it was skipped, or fails if `AXTEN_REQUIRE_CUDA` is set.

mod conformance;
mod devices;
mod dlpack;
mod examples;
mod graphs;
mod missing;
mod streams;
mod support;
