//! What the compiler says of kernels and rules that are wrong.

#[test]
fn each_message_sits_on_the_offending_tokens() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
