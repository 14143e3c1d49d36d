//! The example `custom_backend` does what it says, and conforms.

#[path = "../examples/custom_backend.rs"]
mod example;

#[test]
fn its_own_checks_hold() {
    example::main().unwrap();
}

/// It takes a second device, since `main` counts the buffers of the first.
#[test]
fn it_conforms() {
    let report = axten_conformance::run("table:1");
    assert!(report.is_success(), "{report}");
    for name in ["sum/f32", "tile_grad/f32"] {
        assert!(report.passed().any(|case| case.name.starts_with(name)), "{report}");
    }
    assert!(report.skipped().any(|case| case.name.starts_with("sum/f64")), "{report}");
}
