//! Elementwise ops and softmax on the CPU. Each op on each dtype is in the conformance suite.

mod accuracy;
mod fused;
mod operands;
mod softmax;
