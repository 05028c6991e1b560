//! Plain numbers beside tensors, in a check.

use crate::*;

fn float(value: f64) -> Vec<u8> {
    [&b"G"[..], &value.to_be_bytes()].concat()
}

fn int(value: i32) -> Vec<u8> {
    [&b"J"[..], &value.to_le_bytes()].concat()
}

fn list(items: &[Vec<u8>]) -> Vec<u8> {
    [b"](", &items.concat()[..], b"e"].concat()
}

fn string(text: &str) -> Vec<u8> {
    [&[0x8c, text.len() as u8], text.as_bytes()].concat()
}

/// `torch.save({"x": SAMPLE, "v": value})`, given the value's pickle.
fn saved(value: &[u8]) -> Vec<u8> {
    torch::edited("sample.pt", "data.pkl", |pickle| {
        let tensor = &pickle[2..pickle.len() - 1];
        [b"\x80\x04}(", &string("x")[..], tensor, &string("v"), value, b"u."].concat()
    })
}

fn beside(reference: &[u8], candidate: &[u8]) -> Dump {
    dump_of(&[("r.pt", saved(reference)), ("c.pt", saved(candidate))])
}

#[test]
fn numbers_that_differ_fail_and_the_same_ones_are_identical() {
    let set = |a, b| [b"\x8f(", &int(a)[..], &int(b), b"\x90"].concat();
    let keyed = |value| [b"}", &float(0.5)[..], &float(value), b"s"].concat();
    let attribute = |value| [b"}}", &string("k")[..], &int(value), b"sb"].concat();
    let loss = |value: f32| list(&[int(1_000_000), float(value.into())]);
    for [one, other] in [
        [float(2.31), float(97.5)],
        [float(1_000_001.0), float(1_000_002.0)],
        [int(1_000_000_000), int(1_000_000_001)],
        [int(2), float(2.5)],
        [b"\x88".to_vec(), b"\x89".to_vec()],
        [list(&[list(&[float(0.5)])]), list(&[list(&[float(9.0)])])],
        [list(&[string("a"), int(1)]), list(&[string("a"), int(2)])],
        [list(&[int(1), list(&[int(2)])]), list(&[int(1), list(&[int(3)])])],
        [loss(2.31), loss(2.9)],
        [set(1, 2), set(1, 3)],
        [keyed(0.25), keyed(0.75)],
        [attribute(1), attribute(2)],
    ] {
        assert_eq!(beside(&one, &one).outcome(), Outcome::Identical, "{one:?}");
        for dump in [beside(&one, &other), beside(&other, &one)] {
            assert!(dump.first_divergent().unwrap().cell.kernel.starts_with('v'), "{dump}");
        }
    }
    assert_eq!(beside(&set(1, 2), &set(2, 1)).outcome(), Outcome::Identical);
    assert_eq!(beside(&int(0), &int(0)).outcome(), Outcome::Identical);
    assert_eq!(beside(&int(2), &float(2.0)).outcome(), Outcome::Identical);
    assert_eq!(beside(&float(2.5), b"N").outcome(), Outcome::Failed);
    assert_eq!(beside(&list(&[int(1)]), &list(&[int(1), int(2)])).outcome(), Outcome::Error);
}

#[test]
fn a_float32_loss_gets_the_tolerance_of_float32() {
    let [loss, next] = [2.31_f32, 2.31_f32.next_up()].map(|it| float(it.into()));
    let dump = beside(&loss, &next);
    assert_eq!((dump.outcome(), dump.tensors[1].verdict().max_ulp), (Outcome::Close, Some(1)));
}

#[test]
fn what_cannot_be_compared_is_named() {
    for value in [string("text"), b"N".to_vec(), float(f64::INFINITY)] {
        let result =
            check_with(&[("r.pt", saved(&value)), ("c.pt", saved(&value))], |_| {}).unwrap();
        let report = result.to_string();
        let is_named =
            report.contains("not compared    v") || report.contains("not compared: \"v\"");
        assert!(result.agrees() && is_named, "{report}");
    }
    let result = check_with(&[("r.pt", saved(&int(3))), ("c.npy", fixture("sample.npy"))], |_| {});
    let result = result.unwrap();
    assert!(result.agrees() && result.to_string().contains("not compared: \"v\""), "{result}");
}

#[test]
fn the_options_of_a_tensor_leave_the_numbers_beside_it_alone() {
    let files = |step| [("r.pt", saved(&int(3))), ("c.pt", saved(&int(step)))];
    let set = |check: &mut FileCheck| {
        (check.shape, check.dtype) = (Some(vec![2, 3]), Some(Dtype::Float32));
    };
    assert_eq!(check_with(&files(3), set).unwrap().outcome(), Outcome::Identical);
    assert_eq!(check_with(&files(4), set).unwrap().outcome(), Outcome::Failed);
}

#[test]
fn a_number_in_json_is_compared_with_another_or_with_a_tensor() {
    let json = |loss: &str| format!(r#"{{"a": 1.5, "loss": {loss}}}"#).into_bytes();
    let outcome = |reference, loss| dump_of(&[reference, ("c.json", json(loss))]).outcome();
    assert_eq!(outcome(("r.json", json("0.0001")), "0.0001"), Outcome::Identical);
    assert_eq!(outcome(("r.json", json("0.0001")), "0.0002"), Outcome::Failed);
    let tensors = || ("r.safetensors", scalars(&[("a", 1.5), ("loss", 2.31)]));
    assert_eq!(outcome(tensors(), "2.31"), Outcome::Identical);
    assert_eq!(outcome(tensors(), "3"), Outcome::Failed);
}

#[test]
fn integers_in_a_json_dump_are_not_rounded_to_the_dtype_of_its_floats() {
    let json = |id| format!(r#"{{"x": [1.5], "ids": [{id}], "mask": [true]}}"#).into_bytes();
    let outcome = |id| {
        let files = [("r.json", json(50_257)), ("c.json", json(id))];
        check_with(&files, |check| check.dtype = Some(Dtype::Bfloat16)).unwrap().outcome()
    };
    assert_eq!([outcome(50_257), outcome(50_258)], [Outcome::Identical, Outcome::Failed]);
}

#[test]
fn an_attribute_on_one_side_only_is_named_and_fails_nothing() {
    let renamed = |pickle: &[u8]| replaced(pickle, b"gain", b"loss");
    let other = torch::edited("with_state.pt", "data.pkl", renamed);
    let dump = dump_of(&[("r.pt", fixture("with_state.pt")), ("c.pt", other)]);
    assert_eq!(dump.outcome(), Outcome::Identical);
    assert_eq!(dump.not_compared, ["parameter.note", "parameter.gain", "parameter.loss"]);
}
