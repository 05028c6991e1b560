//! safetensors.

use crate::*;

/// A file of one-axis tensors, each given by name, dtype, length and offsets.
fn file(tensors: &[(&str, &str, usize, [usize; 2])], data: usize) -> Vec<u8> {
    let described = tensors.iter().map(|(name, dtype, length, offsets)| {
        format!(r#""{name}":{{"dtype":"{dtype}","shape":[{length}],"data_offsets":{offsets:?}}}"#)
    });
    let header = format!("{{{}}}", described.collect::<Vec<_>>().join(","));
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &vec![0; data]].concat()
}

#[test]
fn every_dtype_is_read() {
    holds_each_dtype("dtypes.safetensors", 15);
}

#[test]
fn names_come_in_natural_order() {
    let expected = ["layer.1 [] [1.0]", "layer.2 [] [2.0]", "layer.10 [] [10.0]", "none [0, 2] []"];
    assert_eq!(listed(&read_fixture("layers.safetensors")), expected);
}

#[test]
fn tensors_must_tile_the_data_under_names_of_their_own() {
    let check = |second, data, phrase| {
        let bytes = file(&[("a", "F32", 1, [0, 4]), second], data);
        refused("a.safetensors", bytes, &Hints::default(), phrase);
    };
    check(("b", "F32", 1, [0, 4]), 4, "overlap");
    check(("b", "F32", 1, [8, 12]), 12, "gap");
    check(("b", "F32", 2, [4, 8]), 8, "do not fit");
    check(("b", "F32", 1, [4, 8]), 9, "promises 8 bytes of data, and 9 follow");
    check(("a", "F32", 1, [4, 8]), 8, "two tensors named `a`");
    check(("b", "F6_E2M3", 4, [4, 7]), 7, "`F6_E2M3`");
}
