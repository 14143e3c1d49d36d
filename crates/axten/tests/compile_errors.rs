//! What the compiler says of accessors that are misused.

use std::env;
use std::io::{Write, stderr};

#[test]
fn misused_accessors_do_not_compile() {
    if let Ok(reason) = env::var("AXTEN_NO_CARGO") {
        // Unlike `eprintln!`, this is not captured.
        return writeln!(stderr(), "skipped the compile errors: {reason}").unwrap();
    }
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
