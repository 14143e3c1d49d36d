use crate::{assert_says, file_of, three_ways};

fn one(dtype: &str, shape: &str, offsets: &str) -> String {
    format!(r#"{{"x":{{"dtype":"{dtype}","shape":{shape},"data_offsets":{offsets}}}}}"#)
}

#[test]
fn each_gets_an_error_that_names_the_file_and_the_cause() {
    let overlapping = r#"{"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},
                          "b":{"dtype":"U8","shape":[2],"data_offsets":[1,3]}}"#;
    for (bytes, cause) in [
        (Vec::new(), "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 90868376\n".to_vec(), "Git LFS pointer"),
        (b"PK\x03\x04\0\0\x08\x08".to_vec(), "not a safetensors file"),
        (99_000_000u64.to_le_bytes().to_vec(), "claims 99000000 bytes, but 0 follow"),
        (file_of(&one("U8", "[1099511627776]", "[0,1099511627776]"), &[0]), "claims 1099511627776 bytes, but 1 follow"),
        (file_of(&one("F32", "[4294967296,4294967296]", "[0,0]"), &[]), "overflow"),
        (file_of(&one("F32", "[0,4294967296,4294967296]", "[0,0]"), &[]), "overflow"),
        (file_of(&one("U8", &format!("{:?}", [1; 65]), "[0,1]"), &[0]), "rank 65"),
        (file_of(&one("F32", "[-1]", "[0,4]"), &[0; 4]), "-1"),
        (file_of(&one("F32", "[2]", "[0,4]"), &[0; 4]), "invalid shape"),
        (file_of(&one("F33", "[1]", "[0,4]"), &[0; 4]), "F33"),
        (file_of(&one("U8", "[1]", "[0,1]"), &[0; 2]), "take only 1"),
        (file_of(overlapping, &[0; 3]), "offset for tensor `b`"),
        (file_of(&format!("{{\"x\":{}", "[".repeat(100_000)), &[]), "malformed"),
    ] {
        let [loaded, mapped, from_bytes] = three_ways(&bytes);
        assert_says(loaded, &["given.safetensors", cause]);
        assert_says(mapped, &["given.safetensors", cause]);
        assert_says(from_bytes, &[cause]);
    }
}

#[test]
fn a_file_cut_anywhere_is_truncated() {
    let whole = file_of(&one("I16", "[2]", "[0,4]"), &[0; 4]);
    (0..whole.len()).flat_map(|len| three_ways(&whole[..len])).for_each(|cut| assert_says(cut, &["truncated"]));
}
