//! Users' C functions, sound and faulty.

use serde_json::{Value, json};

use crate::harness::{Scratch, agrees, list, of, says};

const SUMS: &str = r#"
#include <stdio.h>
#include <unistd.h>
static float part(const float *x, int from, int to) {
    float sum = 0;
    for (int i = from; i < to; i++) sum += x[i];
    return sum;
}
#define KERNEL(name) void name(float *x, float *out, int rows, int cols)
#define ROWS for (int r = 0; r < rows; r++)
KERNEL(sound) { ROWS out[r] = part(x + r * cols, 0, cols); }
KERNEL(backwards) {
    ROWS { out[r] = 0; for (int i = cols; i--;) out[r] += x[r * cols + i]; }
}
KERNEL(skips_tail) { ROWS out[r] = part(x + r * cols, 0, cols / 8 * 8); }
KERNEL(overruns) { sound(x, out, rows, cols); out[rows] = 0; }
KERNEL(modifies) { sound(x, out, rows, cols); x[0] += 1; }
KERNEL(skips_a_row) { sound(x, out, rows - 1, cols); }
KERNEL(varies) { static int calls; sound(x, out, rows, cols); out[0] += ++calls; }
KERNEL(crashes) { fputs("last words\n", stderr); *(volatile int *)8 = 0; }
KERNEL(hangs) { for (;;) pause(); }
"#;

fn sums(names: &[&str], settings: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.library(SUMS);
    let table = |name: &&str| {
        format!(
            "[[kernel]]\nname = '{name}'\nop = 'reduce_sum'\nlibrary = 'kernels.so'\n\
             args = ['x', 'out', 'i32:rows', 'i32:cols']\n"
        )
    };
    scratch.config(&format!("{settings}\n{}", names.iter().map(table).collect::<String>()));
    scratch
}

fn has_flag(cell: &Value, flag: &str) -> bool {
    list(&cell["flags"]).contains(&json!(flag))
}

#[test]
fn each_fault_is_caught_and_named_and_the_other_kernels_still_run() {
    let names = [
        "crashes",
        "skips_tail",
        "overruns",
        "modifies",
        "skips_a_row",
        "varies",
        "absent",
        "sound",
    ];
    let scratch = sums(&names, "");
    let cells = scratch.cells("");

    let failed = |name| of(&cells, name).into_iter().filter(|cell| cell["status"] == "FAIL");
    let named =
        |name, cause: &str| failed(name).filter(|it| it["causes"][0]["cause"] == cause).count();
    // Of rows that are shorter than its step it sums nothing, and leaves only zeros.
    assert_eq!([named("skips_tail", "tail"), named("skips_tail", "unwritten_output")], [4, 0]);
    assert!(named("skips_a_row", "unwritten_output") > 0);
    for (name, flag) in [
        ("overruns", "out_of_bounds_write"),
        ("modifies", "input_modified"),
        ("varies", "nondeterminism"),
    ] {
        for cell in of(&cells, name) {
            assert!(cell["status"] == "FAIL" && has_flag(cell, flag), "{cell}");
        }
    }
    for (name, words) in
        [("crashes", "SIGSEGV"), ("crashes", "last words"), ("absent", "has no function `absent`")]
    {
        let cells = of(&cells, name);
        assert!(cells.iter().all(|cell| cell["status"] == "ERROR"));
        assert!(says(&cells[0]["reason"], words), "{}", cells[0]);
    }
    assert!(of(&cells, "sound").into_iter().all(agrees));
    assert_eq!(scratch.verdict("collect --kernel overruns --fail-on fail").0, 1);
}

#[test]
fn another_order_is_named_and_not_failed_in_any_suite() {
    let (code, run) = sums(&["backwards"], "").verdict("collect --profile nightly --fail-on fail");
    assert_eq!(code, 0);
    let normal = list(&run["cells"]).iter().filter(|cell| cell["suite"] == "normal");
    let differing: Vec<_> = normal.filter(|cell| cell["status"] != "BIT_IDENTICAL").collect();
    assert!(!differing.is_empty());
    for cell in differing {
        assert_eq!(cell["status"], "PASS_ERROR_BOUND");
        assert_eq!(cell["causes"][0]["cause"], "reduction_order", "{cell}");
    }
}

#[test]
fn a_kernel_that_hangs_is_stopped() {
    let cells = sums(&["hangs", "sound"], "timeout_seconds = 3").cells("");
    assert!(of(&cells, "hangs").iter().all(|cell| cell["status"] == "ERROR"));
    assert!(says(&of(&cells, "hangs")[0]["reason"], "3 s"), "{}", cells[0]);
    assert!(of(&cells, "sound").into_iter().all(agrees));
}

#[test]
fn a_rebuilt_library_replaces_its_cells_and_a_missing_one_leaves_none_green() {
    let scratch = sums(&["sound"], "");
    let first = scratch.cells("");
    scratch.library(&SUMS.replace("sum += x[i]", "sum -= x[i]"));
    let second = scratch.cells("");
    assert_eq!(first[0]["key"], second[0]["key"]);
    assert_ne!(first[0]["source_sha256"], second[0]["source_sha256"]);

    scratch.library(SUMS);
    scratch.cells("");
    std::fs::remove_file(scratch.path("kernels.so")).unwrap();
    assert!(says(&scratch.cells("")[0]["reason"], "kernels.so"));
    let summary = &scratch.json("export")["summary"];
    assert!(summary["bit_identical"] == 0 && summary["within_tolerance"] == 0, "{summary}");
}

#[test]
fn a_broken_oracle_vouches_for_nothing() {
    for oracle in ["crashes", "overruns", "modifies", "skips_a_row"] {
        let scratch = sums(&["sound", oracle], "");
        let cells = scratch.cells(&format!(" --kernel sound --oracle {oracle} --suite normal"));
        for cell in of(&cells, "sound") {
            assert!(cell["status"] == "ERROR" && says(&cell["reason"], "The oracle"), "{cell}");
        }
    }
}

#[test]
fn two_kernels_with_one_bug_are_not_green() {
    let scratch = sums(&["skips_tail"], "");
    let config = std::fs::read_to_string(scratch.path("congruence.toml")).unwrap();
    let twin = config.split_once("[[kernel]]").unwrap().1.replace("'skips_tail'", "'twin'");
    scratch.write("congruence.toml", format!("{config}[[kernel]]{twin}entry = 'skips_tail'\n"));
    assert_eq!(scratch.verdict("collect --kernel twin --oracle skips_tail --fail-on fail").0, 1);
}
