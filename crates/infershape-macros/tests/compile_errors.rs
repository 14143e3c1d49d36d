//! What the compiler says of kernels and rules that are wrong.

use std::env;
use std::io::{Write, stderr};

#[test]
fn each_message_sits_on_the_offending_tokens() {
    if let Ok(reason) = env::var("AXTEN_NO_CARGO") {
        // Unlike `eprintln!`, this is not captured.
        return writeln!(stderr(), "skipped the compile errors: {reason}").unwrap();
    }
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
