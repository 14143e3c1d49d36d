//! The CPU backend passes the conformance suite, and skips nothing.

use axten_backend_cpu::VectorLevel;
use axten_conformance::{Size, Suite};

fn passes(size: Size) {
    let report = Suite::new().size(size).run("cpu");
    assert!(report.is_success() && report.skipped().next().is_none(), "at {:?}:\n{report}", VectorLevel::current());
    println!("{report}");
}

#[test]
fn at_each_vector_level() {
    for level in VectorLevel::available() {
        level.scope(|| passes(Size::Standard));
    }
}

#[test]
fn on_large_tensors() {
    passes(Size::Large);
}
