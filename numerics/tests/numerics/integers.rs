//! Ops on bytes and integers, against their standards' vectors and against brute force.

use congruence_numerics::{Call, Check, Dtype, Tensor};
use congruence_schema::Confidence::Proven;
use congruence_schema::Suite::{Normal, Special};
use congruence_schema::{Attributes, Flag, Variant};
use itertools::Itertools;

use crate::{check, drawn, first, given, integers, op, passes, refusal, stored};

/// One output, which the formula must give as the reference does.
fn result(call: &Call, output: &str) -> Vec<u64> {
    let call = call.clone().for_output(output).unwrap();
    let (reference, place) = (call.reference(), call.output_place());
    let mut words = vec![0.0; reference.len() * reference.dtype().size().div_ceil(4)];
    call.compute(Some(Variant::Strict), place, &mut words);
    assert_eq!(call.stored_output(place, words), reference, "{}", call.op());
    (0..reference.len()).map(|at| reference.bits(at)).collect()
}

/// A message, with a byte after its end that must not be read.
fn message(name: &str, bytes: &[u8], attributes: &Attributes) -> Call {
    let data = Tensor::from_bytes(Dtype::Uint8, &[bytes.len() + 1], &[bytes, &[0xff]].concat());
    let length = integers(Dtype::Int32, &[], [bytes.len() as i64]);
    stored(op(name), [("data", data.unwrap()), ("lengths", length)], attributes)
}

fn hashed(name: &str, bytes: &[u8], attributes: &str) -> u64 {
    result(&message(name, bytes, &given(attributes)), "out")[0]
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

#[test]
fn checksums_and_hashes_give_their_published_values() {
    assert_eq!(hashed("crc32", b"123456789", ""), 0xcbf4_3926);
    assert_eq!(hashed("crc32", b"123456789", "polynomial=castagnoli"), 0xe306_9283);
    assert_eq!(hashed("fletcher64", b"abcde", ""), 0xc8c6_c527_6463_62c6);
    assert_eq!(hashed("fletcher64", b"abcdef", ""), 0xc8c7_2b27_6463_c8c6);
    assert_eq!(hashed("fletcher64", b"abcdefgh", ""), 0x312e_2b28_ccca_c8c6);
    assert_eq!(hashed("xxhash32", b"", ""), 0x02cc_5d05);
    assert_eq!(hashed("xxhash64", b"", ""), 0xef46_db37_51d8_e999);
    let two_blocks = b"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq";
    for (text, digest) in [
        (&b"abc"[..], "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        (two_blocks, "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"),
    ] {
        let found = result(&message("sha256", text, &given("")), "out");
        assert_eq!(found, unhex(digest).into_iter().map(u64::from).collect_vec());
    }
}

/// Random123's known answers.
#[test]
fn philox_gives_its_published_words() {
    let pi = [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344, 0xa409_3822, 0x299f_31d0];
    for (words, due) in [
        ([0; 6], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
        ([-1; 6], [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
        (pi, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]),
    ] {
        // PyTorch's users hold such words with a sign.
        let [counter, key] =
            [&words[..4], &words[4..]].map(|it| integers(Dtype::Int32, &[it.len()], it.to_vec()));
        assert_eq!(
            result(&stored(op("philox"), [("counter", counter), ("key", key)], &given("")), "out"),
            due
        );
    }
}

#[test]
fn varints_are_those_of_protocol_buffers_and_stop_at_a_broken_one() {
    let encoded = |attributes| {
        let call = stored(
            op("varint_encode"),
            [("x", integers(Dtype::Int32, &[3], [150, 0, -2]))],
            &given(attributes),
        );
        let bytes = result(&call, "bytes").into_iter().take(result(&call, "count")[0] as usize);
        bytes.map(|it| format!("{it:02x}")).join("")
    };
    assert_eq!([encoded(""), encoded("zigzag=true")], ["960100feffffffffffffffff01", "ac020003"]);
    for (bytes, values, size) in [
        ("96018000ff", [150, 0], 4),
        ("01ffffffffffffffffff01ffffffffffffffffff0205", [1, u64::MAX], 11),
    ] {
        let call = message("varint_decode", &unhex(bytes), &given(""));
        assert_eq!(result(&call, "values")[..2], values);
        assert_eq!([result(&call, "count"), result(&call, "size")], [[2], [size]]);
    }
}

#[test]
fn utf8_is_valid_up_to_its_first_malformed_character() {
    for (bytes, good) in [
        ("41f48fbfbf", 5),
        ("41c080", 1),
        ("c3a9eda080", 2),
        ("f4908080", 0),
        ("4142e282", 2),
        ("", 0),
    ] {
        let call = message("utf8_validate", &unhex(bytes), &given(""));
        assert_eq!(
            [result(&call, "valid_up_to"), result(&call, "valid")],
            [[good], [u64::from(2 * good == bytes.len() as u64)]]
        );
    }
}

/// From appendices A and F of RFC 8949, and its section 4.2.
#[test]
fn cbor_is_judged_as_its_rfc_judges_its_examples() {
    let found = |text: &str, attributes, output| {
        result(&message("cbor_validate", &unhex(text), &given(attributes)), output)[0]
    };
    let well_formed = "00 1bffffffffffffffff c249010000000000000000 f97e00 f8ff 40 62c3bc 80 8301820203820405 a0 a26161016162820203 \
        5f42010243030405ff 7f657374726561646d696e67ff 9fff 9f018202039f0405ffff 83019f0203ff820405 bf6346756ef563416d7421ff d82076687474703a2f2f7777772e6578616d706c652e636f6d";
    for text in well_formed.split_whitespace() {
        assert_eq!(found(&format!("{text}00"), "", "size"), text.len() as u64 / 2, "{text}");
    }
    let malformed = "18 1901 1b01020304050607 f8 fa0000 41 5affffffff00 5bffffffffffffffff010203 7b7fffffffffffffff010203 81 818181818181818181 8200 a1 a20102 a100 \
        a2000000 c0 5f4100 7f6100 9f 9f0102 bf01020102 819f 9f8000 9f9f9f9f9fffffffff 9f819f819f9fffffff 1c 3d 5e 7c 9d be dc fd f800 f81f 5f00ff 5f21ff 5f6100ff \
        5f80ff 5fa0ff 5fc000ff 5fe0ff 7f4100ff 5f5f4100ffff 7f7f6100ffff ff 81ff 8200ff a1ff a1ff00 a100ff a20000ff 9f81ff 9f829f819f9fffffffff bf00ff bf000000ff 1f 3f df";
    for text in malformed.split_whitespace() {
        assert_eq!([found(text, "", "size"), found(text, "", "sorted")], [0, 0], "{text}");
    }
    let map = |keys: &str| format!("a8{}f6", keys.replace(' ', "f6"));
    let [bytewise, length_first] =
        ["0a 1864 20 617a 626161 811864 8120 f4", "0a 20 f4 1864 617a 8120 626161 811864"].map(map);
    let sorted =
        |order| [&bytewise, &length_first, "a201000100"].map(|it| found(it, order, "sorted"));
    assert_eq!([sorted(""), sorted("order=length_first")], [[1, 0, 0], [0, 1, 0]]);
    assert_eq!(["max_depth=2", "max_depth=3"].map(|it| found("81818100", it, "size")), [0, 4]);
}

#[test]
fn the_lowest_bit_of_a_64_bit_result_counts() {
    let call = drawn("xxhash64", Normal);
    let (right, mut wrong) = (call.reference(), call.reference());
    wrong.bytes_mut()[8 * 5] ^= 1;
    let checked = check(&call, &right, &wrong);
    let verdict = checked.verdict();
    assert!(!checked.agrees() && !verdict.flags.contains(&Flag::OracleOutsideBound), "{checked}");
    assert_eq!(
        (verdict.outside_bound_count, &verdict.worst[0].index[..], verdict.worst[0].truth),
        (Some(1), &[5][..], None)
    );
    assert!(checked.to_string().contains(&wrong.bits(5).to_string()), "{checked}");
    let swapped = Tensor::from_bits(
        Dtype::Uint64,
        right.shape(),
        (0..right.len()).map(|at| right.bits(at).swap_bytes()),
    );
    assert_eq!(first(&check(&call, &right, &swapped.unwrap())), ("layout", Proven));
    // Two sides that agree are not right for that.
    assert!(!check(&call, &wrong, &wrong).agrees());
    let signed = Tensor::from_bytes(Dtype::Int64, right.shape(), right.bytes()).unwrap();
    assert!(check(&call, &right, &signed).agrees() && !passes(&call, &right.cast(Dtype::Uint32)));
}

#[test]
fn ranks_and_spans_tell_neighbouring_64_bit_positions_apart() {
    let late = |shape: &[usize], all: &[i64]| {
        integers(Dtype::Int64, shape, all.iter().map(|it| it + (1 << 62)))
    };
    let ranks = |method: &str| {
        let inputs = [
            ("keys", late(&[5], &[1, 0, 1, 2, 0])),
            ("segments", integers(Dtype::Int32, &[5], [7, 7, 7, 7, 3])),
        ];
        result(&stored(op("segmented_rank"), inputs, &given(method)), "out")
    };
    let due = [[2, 1, 2, 4, 1], [3, 1, 3, 4, 1], [2, 1, 2, 3, 1], [2, 1, 3, 4, 1], [2, 4, 2, 1, 1]];
    assert_eq!(
        ["", "method=max", "method=dense", "method=ordinal", "descending=true"].map(ranks),
        due
    );
    let spans = ("spans", late(&[3, 2], &[0, 2, 2, 2, 2, 4]));
    let call = stored(
        op("span_search"),
        [spans.clone(), ("positions", late(&[4], &[-1, 1, 2, 4]))],
        &given(""),
    );
    assert_eq!(result(&call, "out"), [0xffff_ffff, 0, 2, 0xffff_ffff]);
    let call =
        stored(op("span_overlap"), [spans, ("queries", late(&[2, 2], &[1, 3, 2, 3]))], &given(""));
    assert_eq!([result(&call, "pairs"), result(&call, "count")], [vec![0, 0, 0, 2, 1, 2], vec![3]]);

    // A list is as long as its saver made it, and in any order.
    let pairs = |all: &[i64]| integers(Dtype::Int64, &[all.len() / 2, 2], all.to_vec());
    assert_eq!(
        first(&check(&call, &pairs(&[0, 0, 0, 2, 1, 2]), &pairs(&[1, 2, 0, 0, 0, 2, -1, -1]))),
        ("tie", Proven)
    );
    for wrong in [&[0, 0, 0, 2][..], &[0, 0, 0, 2, 0, 2], &[0, 0, 0, 2, 1, 2, 1, 0], &[]] {
        assert!(
            !passes(&call, &pairs(wrong))
                && !Check::new(&pairs(wrong), &pairs(wrong)).of(&call).run().unwrap().agrees(),
            "{wrong:?}"
        );
    }
}

#[test]
fn other_labels_of_the_same_components_are_a_tie_and_a_mixture_of_two_is_not() {
    let call = stored(
        op("connected_components"),
        [("edges", integers(Dtype::Int64, &[2, 2], [3, 2, 1, 0]))],
        &given(""),
    );
    let labels = |all: [i64; 4]| integers(Dtype::Int32, &[4], all);
    assert_eq!(call.reference(), labels([0, 0, 2, 2]));
    assert_eq!(first(&check(&call, &call.reference(), &labels([9, 9, 0, 0]))), ("tie", Proven));
    // Each of these has, at every node, the label of one right answer or the other.
    for wrong in [[0, 0, 0, 0], [0, 9, 2, 2], [0, 0, 2, 0]] {
        assert!(!check(&call, &labels([9, 9, 0, 0]), &labels(wrong)).agrees(), "{wrong:?}");
    }
}

#[test]
fn a_level_is_the_longest_path_and_a_cycle_has_none() {
    let edges = integers(Dtype::Int32, &[6, 2], [1, 2, 0, 1, 0, 2, 3, 4, 4, 3, 4, 5]);
    let levels =
        result(&stored(op("topological_levels"), [("edges", edges)], &given("nodes=7")), "out");
    assert_eq!(levels.into_iter().map(|it| it as i32).collect_vec(), [0, 1, 2, -1, -1, -1, 0]);
}

#[test]
fn exactly_the_best_assignments_pass() {
    let many = drawn("sparse_assignment", Special);
    for row in 0..12 {
        let edges = (0..7)
            .flat_map(|edge| {
                [0, 1].map(|side| many.first_input().value(42 * row + 2 * edge + side) as i64 % 3)
            })
            .collect_vec();
        let costs = (0..7)
            .map(|edge| many.input("costs").unwrap().value(21 * row + edge) as i64)
            .collect_vec();
        let inputs = [
            ("edges", integers(Dtype::Int32, &[7, 2], edges.clone())),
            ("costs", integers(Dtype::Int32, &[7], costs.clone())),
        ];
        let call = stored(op("sparse_assignment"), inputs, &given("sources=3 targets=3"));
        let cost = |(source, &target): (usize, &i64)| {
            edges
                .chunks(2)
                .zip(&costs)
                .filter(|it| it.0 == [source as i64, target])
                .map(|it| *it.1)
                .min()
        };
        let score = |targets: &Vec<i64>| {
            let taken = targets.iter().enumerate().filter(|it| *it.1 >= 0);
            taken.clone().map(|it| it.1).all_unique().then_some(())?;
            Some((taken.clone().count(), -taken.map(cost).sum::<Option<i64>>()?))
        };
        let all = [-1..3, -1..3, -1..3].into_iter().multi_cartesian_product().collect_vec();
        let best = all.iter().map(score).max().unwrap();
        result(&call, "out");
        for targets in all {
            assert_eq!(
                passes(&call, &integers(Dtype::Int32, &[3], targets.clone())),
                score(&targets) == best,
                "{edges:?} {costs:?} {targets:?}"
            );
        }
    }
}

#[test]
fn data_that_an_op_cannot_take_is_refused_with_its_place() {
    let wholes = |shape: &[usize], all: &[i64]| integers(Dtype::Int64, shape, all.to_vec());
    for (name, inputs, why) in [
        ("crc32", vec![wholes(&[2], &[1, 256])], "data holds a value that uint8 does not have"),
        (
            "crc32",
            vec![wholes(&[1, 2], &[1, 2]), wholes(&[1], &[3])],
            "lengths must be from 0 to 2, not 3",
        ),
        (
            "radix_sort64",
            vec![wholes(&[2], &[1, -1])],
            "keys holds a value that uint64 does not have",
        ),
        (
            "span_overlap",
            vec![wholes(&[1, 2], &[0, 1]), wholes(&[1, 2], &[5, 4])],
            "row 0 of queries ends at 4",
        ),
        (
            "span_search",
            vec![wholes(&[2, 2], &[0, 5, 4, 6]), wholes(&[1], &[0])],
            "span 1 starts before",
        ),
        ("topological_levels", vec![wholes(&[2, 2], &[0, 1, 1, -1])], "edge 1 names -1"),
        ("connected_components", vec![wholes(&[1, 2], &[0, (1 << 31) - 1])], "over the limit"),
    ] {
        let found = refusal(name, inputs);
        assert!(found.contains(why), "{found}");
    }
}

#[test]
fn a_list_that_lacks_or_adds_a_zero_has_the_wrong_length() {
    let call =
        stored(op("varint_encode"), [("x", integers(Dtype::Int32, &[3], [5, 300, 0]))], &given(""));
    let bytes =
        |len: usize| integers(Dtype::Uint8, &[len], [5, 172, 2, 0, 0].into_iter().take(len));
    assert_eq!([3, 4, 5].map(|len| passes(&call, &bytes(len))), [false, true, false]);
    let decoded = message("varint_decode", &[1, 2, 3], &given("zigzag=true"));
    assert!(passes(&decoded, &integers(Dtype::Int32, &[3], [-1, 1, -2])));
}
