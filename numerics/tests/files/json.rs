//! JSON.

use crate::*;

fn all(text: &str) -> Tensors {
    read_all("a.json", text, &dtype(Dtype::Float32)).unwrap()
}

#[test]
fn arrays_have_the_shape_of_their_nesting() {
    for (text, expected) in [
        ("[[1, 2], [3, 4e0]]", " [2, 2] [1.0, 2.0, 3.0, 4.0]"),
        (r#"[NaN, Infinity, -Infinity, -0.0, "NaN"]"#, " [5] [NaN, inf, -inf, -0.0, NaN]"),
        ("[[], []]", " [2, 0] []"),
        ("2.5", " [] [2.5]"),
        (r#"{"1": 5, "0": 4}"#, " [2] [4.0, 5.0]"),
        (r#"[{"0": 1}, {"0": 2}]"#, " [2, 1] [1.0, 2.0]"),
    ] {
        assert_eq!(listed(&all(text)), [expected]);
    }
}

#[test]
fn numbers_are_not_rounded_on_the_way() {
    assert_eq!(all("[1.00000005960464477539062500001]")[0].1.tensor.bits(0), 0x3f80_0001);
    assert_eq!(read("a.json", "[18446744073709551615]", &dtype(Dtype::Uint64)).tensor.bits(0), !0);
}

#[test]
fn named_arrays_and_numbers_keep_their_order() {
    let tensors = all(r#"{"z \"NaN\"": [1], "loss": 0.5, "a": {"b": [2]}, "c": [{"d": [3]}]}"#);
    assert_eq!(
        listed(&tensors),
        ["z \"NaN\" [1] [1.0]", "loss [] [0.5]", "a.b [1] [2.0]", "c.0.d [1] [3.0]"]
    );
}

#[test]
fn a_named_number_keeps_its_own_dtype_and_what_is_no_number_is_named() {
    let text = r#"{"step": 70000, "lr": 1e-9, "ok": true, "v": "1.5", "n": null, "s": ["a", "b"]}"#;
    let tensors = read_all("a.json", text, &dtype(Dtype::Float16)).unwrap();
    assert_eq!(listed(&tensors), ["step [] [70000.0]", "lr [] [1e-9]", "ok [] [1.0]"]);
    assert_eq!(open("a.json", text).unwrap().0.left_out(), ["v", "n", "s"]);
}

#[test]
fn a_stated_shape_and_dtype_stand() {
    let text = r#"{"shape": [2, 1], "dtype": "float16", "data": [1, 2]}"#;
    let loaded = read("a.json", text, &shaped(&[1, 2]));
    assert_eq!((loaded.tensor.dtype(), loaded.tensor.shape()), (Dtype::Float16, &[2, 1][..]));
    let carried = r#"{"dtype": "uint16", "data": [16320]}"#;
    assert_eq!(shown(&read("a.json", carried, &dtype(Dtype::Bfloat16))), "[1] [1.5]");
}

#[test]
fn what_is_in_doubt_is_refused() {
    for (text, phrase) in [
        ("[[1, 2],\n[null, 4]]", "`null` on line 2, at [1, 0], which JavaScript writes"),
        ("[[1, 2], [3]]", "ragged"),
        ("[[1], 2]", "ragged"),
        ("[1, [2]]", "ragged"),
        ("[[], 1]", "ragged"),
        ("[1, 2", "not valid JSON"),
        ("[1] [2]", "not valid JSON"),
        ("{}", "holds no tensor"),
        (r#"{"a": [["x", 1], [2, 3]]}"#, "`x` on line 1, at [0, 0]"),
        (r#"{"a": [1], "a": [2]}"#, "two tensors named `a`"),
        (r#"{"0": 1, "2": 2}"#, "`2` where 1 is due"),
        (r#"{"shape": [3], "data": [1, 2]}"#, "states the shape `[3]`"),
        (r#"{"shape": [2, 1], "data": [[1, 2]]}"#, "states the shape"),
        (r#"{"shape": [1], "data": [1], "order": "F"}"#, "`order`"),
        (r#"{"dtype": "complex64", "data": [1]}"#, "`complex64`"),
        (&("[".repeat(50_000) + &"]".repeat(50_000)), "deeply nested"),
        (&(r#"{"a":"#.repeat(50_000) + "1" + &"}".repeat(50_000)), "too large"),
    ] {
        refused("a.json", text, &dtype(Dtype::Float32), phrase);
    }
}
