//! What the compiler says of accessors that are misused.

#[test]
fn misused_accessors_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
