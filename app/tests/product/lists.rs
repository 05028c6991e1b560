//! Outputs with a count, 64-bit integers and the pictures of volumes, from a user's kernel to its page.

use congruence_numerics::{Case, Dtype, Tensor};

use crate::harness::{Scratch, agrees, changed, list, of, text};

/// It goes from the last query to the first, and leaves the rest of `pairs` as it was.
const OVERLAP: &str = "
#define OVERLAP(name, type) void name(long long *s, long long *q, int *pairs, int *count, int n, int m, int capacity) { \\
    *count = 0; \\
    while (m--) for (int i = 0; i < n; i++) { \\
        type a = s[2 * i], b = s[2 * i + 1], c = q[2 * m], d = q[2 * m + 1]; \\
        if ((a > c ? a : c) >= (b < d ? b : d)) continue; \\
        if (*count < capacity) pairs[2 * *count] = m, pairs[2 * *count + 1] = i; \\
        ++*count; \\
    } \\
}
OVERLAP(exact, long long)
OVERLAP(doubles, double)";

#[test]
fn a_list_in_another_order_is_a_tie_and_positions_held_as_doubles_fail() {
    let scratch = Scratch::new();
    scratch.library(OVERLAP);
    let kernel = |name| {
        format!(
            "[[kernel]]\nname = '{name}'\nop = 'span_overlap'\nlibrary = 'kernels.so'\n\
             args = ['spans', 'queries', 'pairs', 'count', 'i32:n', 'i32:m', 'i32:capacity']\n"
        )
    };
    scratch.config(&["exact", "doubles"].map(kernel).concat());
    let cells = scratch.cells("");
    for cell in of(&cells, "exact") {
        let is_count = cell["attributes"]["output"] == "count";
        assert!(agrees(cell) && is_count != (cell["causes"][0]["cause"] == "tie"), "{cell}");
    }
    assert!(of(&cells, "doubles").iter().all(|cell| cell["status"] == "FAIL"));
}

#[test]
fn a_hash_that_is_one_bit_off_fails_in_json_and_stays_exact_in_the_ledger() {
    let (scratch, call) = (Scratch::new(), Case::quick("xxhash64".parse().unwrap(), 0)[0].call());
    scratch.save("data.npy", &call.first_input().cast(Dtype::Uint8));
    let right = call.reference();
    let json = |flipped: u64| {
        format!(
            "{:?}",
            Vec::from_iter(
                (0..right.len()).map(|at| right.bits(at) ^ if at == 3 { flipped } else { 0 })
            )
        )
    };
    scratch.write("ref.json", json(0));
    for (flipped, ulp) in [(1, 1_u64), (1 << 63, 1 << 63)] {
        scratch.write("out.json", json(flipped));
        let (code, _) =
            scratch.verdict("check ref.json out.json --op xxhash64 --input data.npy --record");
        let listed = scratch.json("cells");
        let cell = &list(&listed["cells"])[0];
        assert!(code == 1 && cell["outside_bound_count"] == 1 && cell["max_ulp"] == ulp, "{cell}");
        assert_eq!(cell["worst"][0]["ours"], format!("{:#018x}", right.bits(3) ^ flipped));
    }
    assert!(scratch.run("verify").status.success());
}

#[test]
fn a_volume_is_drawn_in_three_slices_on_its_page_and_in_its_report() {
    let (scratch, call) =
        (Scratch::new(), Case::quick("distance_transform".parse().unwrap(), 0)[0].call());
    let right: Tensor = call.reference();
    scratch.save("x.npy", call.first_input());
    scratch.save("ref.npy", &right);
    scratch.save(
        "out.npy",
        &changed(&right, |at, x| if at == (2 * 8 + 3) * 16 + 5 { f32::NAN } else { x }),
    );
    let ran = scratch.run(
        "check ref.npy out.npy --op distance_transform --input x.npy --record --report report.html",
    );
    assert_eq!(ran.status.code(), Some(1), "{}", text(&ran.stderr));
    let id = list(&scratch.json("cells")["cells"])[0]["id"].as_str().unwrap().to_owned();
    for page in [
        scratch.serve().page(&format!("/cell/{id}")),
        std::fs::read_to_string(scratch.path("report.html")).unwrap(),
    ] {
        for words in [
            "<h2>Slices</h2>",
            "oracle [2, :, :]",
            "oracle [:, 3, :]",
            "oracle [:, :, 5]",
            "d='M5 3.5h1'",
            "Violet is",
        ] {
            assert!(page.contains(words), "{words}");
        }
    }
}
