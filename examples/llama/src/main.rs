//! Runs a Llama language model.
fn main() {}
