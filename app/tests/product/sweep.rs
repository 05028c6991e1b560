//! `sweep`, on all of a 16-bit dtype and on shards of f32.

use serde_json::{Value, json};

use crate::audit::python_verifier;
use crate::bad_input::assert_refused;
use crate::fleet::{FORWARD, assert_ends, string};
use crate::harness::{
    Scratch, agrees, have_program, have_python_with, have_webgpu, list, of, says, text,
};
use crate::planted::{Planted, sums};

/// The shard 5/1024 holds 0x40490c05, which is a little under pi.
const SOURCE: &str = r#"
#include <math.h>
#include <stdlib.h>
#define KERNEL(name) void name(float *x, float *out, int n)
#define EACH for (int i = 0; i < n; i++)
static int is_it(float x) { return x == 0x1.92180ap1f; }
KERNEL(sound) { EACH out[i] = fabsf(x[i]); }
KERNEL(needle) { EACH out[i] = is_it(x[i]) ? nextafterf(x[i], 4) : fabsf(x[i]); }
KERNEL(skips) { EACH if (!is_it(x[i])) out[i] = fabsf(x[i]); }
KERNEL(crashes) { EACH if (is_it(x[i])) abort(); sound(x, out, n); }
KERNEL(overruns) { sound(x, out, n); EACH if (is_it(x[i])) out[n] = 0; }
KERNEL(modifies) { sound(x, out, n); EACH if (is_it(x[i])) x[i] = 0; }
KERNEL(fixed) { if (n != 50000) abort(); sound(x, out, n); }
KERNEL(in_place) { EACH out[i] = fabsf(out[i]); }
static float to_bf16(float y) {
    union { float value; unsigned bits; } it = { y };
    it.bits = (it.bits + 0x7fff + (it.bits >> 16 & 1)) & 0xffff0000;
    return it.value;
}
KERNEL(small) { EACH out[i] = x[i] == x[i] ? 1e-3f * tanhf(x[i]) : 0; }
KERNEL(coarse) { small(x, out, n); EACH out[i] = to_bf16(out[i]); }
"#;

fn kernels(tables: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    scratch.library(SOURCE);
    let table = |(name, more): &(&str, &str)| {
        let op = if more.contains("op =") { "" } else { "op = 'abs'" };
        format!(
            "[[kernel]]\nname = '{name}'\n{op}\nlibrary = 'kernels.so'\nargs = ['x', 'out', 'i32:n']\n{more}\n"
        )
    };
    scratch.config(&String::from_iter(tables.iter().map(table)));
    scratch
}

fn only<'a>(run: &'a Value, kernel: &str) -> &'a Value {
    let cells = of(list(&run["cells"]), kernel);
    assert_eq!(cells.len(), 1);
    cells[0]
}

#[test]
fn a_fault_at_one_input_in_millions_is_found_and_named() {
    let plain =
        ["sound", "needle", "skips", "crashes", "overruns", "modifies"].map(|name| (name, ""));
    let others = [("fixed", "shapes = ['50000']"), ("in_place", "initial = 'x'")];
    let scratch = kernels(&[&plain[..], &others].concat());
    assert!(scratch.cells(" --kernel needle").iter().all(agrees));

    let (code, run) = scratch.verdict("sweep --shard 5/1024");
    let [sound, needle] = ["sound", "needle"].map(|name| only(&run, name));
    assert!(code == 1 && agrees(sound) && sound["total_floats"] == 1 << 22, "{sound}");
    for name in ["fixed", "in_place"] {
        assert_eq!(only(&run, name)["output_sha256"], sound["output_sha256"], "{name}");
    }
    assert!(needle["status"] == "FAIL" && needle["outside_bound_count"] == 1, "{needle}");
    let worst = json!([{"input": "0x40490c05", "ours": "0x40490c06", "truth": f64::from(f32::from_bits(0x4049_0c05)), "error_ulp": 1.0}]);
    assert_eq!(
        needle["sweep"],
        json!({"first": 5, "step": 1024, "max_error_ulp": 1.0, "worst_inputs": worst})
    );
    for (name, flag) in [
        ("skips", "unwritten_output"),
        ("overruns", "out_of_bounds_write"),
        ("modifies", "input_modified"),
    ] {
        let cell = only(&run, name);
        assert!(cell["status"] == "FAIL" && says(&cell["flags"], flag), "{cell}");
    }
    let crashed = only(&run, "crashes");
    assert!(
        crashed["status"] == "ERROR" && says(&crashed["reason"], "from 0x40000005 on"),
        "{crashed}"
    );

    let server = scratch.serve();
    let page = server.page(&format!("/cell/{}", string(&needle["id"])));
    for words in [
        "abs float32 sweep (5/1024)",
        "Worst inputs",
        "0x40490c05",
        "x = 3.141358",
        "congruence replay",
    ] {
        assert!(page.contains(words), "{words}");
    }
    assert!(server.page("/wall").contains("A split run is incomplete."));
    assert_eq!(scratch.verdict(&format!("replay {}", string(&needle["id"]))).1["same_bits"], true);
}

#[test]
fn strict_kernels_give_the_same_bits_on_every_backend_and_at_any_number_of_threads() {
    let scratch = Scratch::new();
    let backends = if have_webgpu() { "cpu,webgpu" } else { "cpu" };
    let command =
        format!("sweep --op exp --variant strict --backend {backends} --fail-on open --json");
    let mut hashes = std::collections::BTreeSet::new();
    for (threads, more) in
        [("1", "--dtype f16,bf16"), ("3", "--dtype f16,bf16"), ("3", "--dtype f32 --shard 7/1021")]
    {
        let output = scratch
            .command(&format!("{command} {more}"))
            .env("RAYON_NUM_THREADS", threads)
            .output()
            .unwrap();
        assert_ends(&output, 0, "Sweeping 0 of");
        for cell in list(&serde_json::from_slice::<Value>(&output.stdout).unwrap()["cells"]) {
            let due = if cell["dtype"] == "float32" {
                (u64::from(u32::MAX) - 7) / 1021 + 1
            } else {
                1 << 16
            };
            assert!(cell["status"] == "BIT_IDENTICAL" && cell["total_floats"] == due, "{cell}");
            hashes.insert(
                json!([
                    cell["dtype"],
                    cell["output_sha256"],
                    cell["sweep"],
                    cell["mean_abs_err_ours"]
                ])
                .to_string(),
            );
        }
    }
    assert_eq!(hashes.len(), 3, "{hashes:?}");

    scratch.write("audit.json", scratch.run("export").stdout);
    scratch.json("verify audit.json");
    if have_program("python3") {
        let key = scratch.json("checkpoint")["fingerprint"].take();
        assert_ends(&python_verifier(&scratch, "audit.json", string(&key)), 0, "verified");
    }
}

#[test]
fn another_kernel_or_pytorch_can_be_the_oracle() {
    let scratch = kernels(&[
        ("sound", "op = 'size'"),
        ("needle", "op = 'size'\noracle = 'sound'\ntolerance = 'exact'"),
    ]);
    let (code, run) = scratch.verdict("sweep --op size --shard 5/1024");
    let cell = only(&run, "needle");
    assert!(
        code == 1 && cell["diverged_count"] == 1 && cell["first"]["index"] == json!([0x4049_0c05]),
        "{cell}"
    );
    assert_eq!(cell["sweep"]["max_error_ulp"], Value::Null);

    if have_python_with("torch") {
        // PyTorch passes on the payload of a NaN, and so gives the poison for some inputs.
        let run = Scratch::new().json("sweep --kernel abs_cpu --dtype f16 --oracle torch");
        let cell = only(&run, "abs_cpu");
        assert!(
            agrees(cell)
                && cell["oracle"] == "torch"
                && cell["causes"][0]["cause"] == "nan_payload",
            "{cell}"
        );
    }
}

#[test]
fn a_fault_inside_the_default_tolerance_is_suspected_unless_a_tolerance_was_stated() {
    for (stated, outcome) in [("", "inconclusive"), ("tolerance = 'abs:1e-5'", "close")] {
        let coarse = format!("op = 'small'\noracle = 'small'\n{stated}");
        let scratch = kernels(&[("small", "op = 'small'"), ("coarse", &coarse)]);
        let run = scratch.verdict("sweep --op small --shard 5/1024").1;
        let cell = only(&run, "coarse");
        assert_eq!(cell["outcome"], outcome, "{cell}");
        assert_eq!(cell["flags"] == json!(["suspected_fault"]), stated.is_empty(), "{cell}");
    }
}

#[test]
fn a_kernels_own_attribute_of_the_same_name_makes_no_sweep() {
    let own = "op = 'pass'\nattributes = { sweep = 'forward' }";
    let scratch = kernels(&[("sound", own), ("needle", &format!("{own}\noracle = 'sound'"))]);
    let id = scratch.cells(" --kernel needle")[0]["id"].clone();
    assert!(!scratch.serve().page(&format!("/cell/{}", string(&id))).contains("sweep (forward)"));
    assert_eq!(scratch.json(&format!("replay {}", string(&id)))["same_bits"], true);
    assert_refused(&scratch, "sweep --op pass", "has the name that marks a sweep");
}

#[test]
fn a_collector_that_stops_is_silent_whether_or_not_it_sweeps() {
    let swept = Planted::of(&Scratch::new().json("sweep --kernel abs_cpu --dtype f16"));
    let ([collected], scratch) = (sums([FORWARD]), Scratch::new());
    for (name, sweeps, hours) in [("busy", 1, 1), ("gone", 1, 30), ("lab", 1, 1), ("split", 60, 1)]
    {
        if ["lab", "split"].contains(&name) {
            collected.hours_ago(30).named(name).into_ledger(&scratch);
        }
        for _ in 0..sweeps {
            swept.hours_ago(hours).named(name).into_ledger(&scratch);
        }
    }
    let metrics = scratch.serve().page("/metrics");
    for (name, silent) in [("busy", 0), ("gone", 1), ("lab", 1), ("split", 1)] {
        let line = format!("congruence_collector_silent{{collector=\"{name}\"}} {silent}");
        assert!(metrics.contains(&line), "{line}");
    }
}

#[test]
fn a_status_file_carries_sweeps_and_timings_to_another_ledger() {
    let (here, there) = (Scratch::new(), Scratch::new());
    here.json("sweep --kernel exp_cpu --dtype f16");
    here.json("collect --kernel exp_cpu --suite ragged --timing");
    there.write("status.json", here.run("export --format status").stdout);
    there.json("import status.json");
    for field in ["sweep", "timing"] {
        let [sent, received] = [&here, &there].map(|scratch| {
            let cells = scratch.json("export")["cells"].take();
            Vec::from_iter(list(&cells).iter().filter_map(|cell| cell.get(field).cloned()))
        });
        assert!(!sent.is_empty() && sent == received, "{field}: {received:?}");
    }
}

#[test]
fn attributes_are_those_that_were_given_and_the_report_names_the_worst_input() {
    let scratch = Scratch::new();
    let report = scratch.run("sweep --kernel scale_cpu --dtype f16 --attr factor=0.5");
    // Half of the least subnormal is a tie, and rounds to zero.
    assert!(
        text(&report.stdout)
            .contains("worst error 0.500 ULP, at x = 5.9604645e-8 (0x0001): 0.0 for"),
        "{report:?}"
    );
    let cell = &scratch.json("export")["cells"][0];
    assert_eq!(cell["attributes"], json!({"factor": 0.5, "sweep": "all"}));
}

#[test]
fn what_cannot_be_swept_is_refused() {
    for (args, message) in [
        ("--op exp,softmax", "softmax cannot be swept"),
        ("--kernel add_cpu", "add_cpu cannot be swept"),
        ("--op exp --attr slope=1", "it takes no attribute"),
        ("--op scale --attr factor=much", "factor must be a finite f32"),
        ("--op exp --dtype f64", "leave nothing"),
    ] {
        assert_refused(&Scratch::new(), &format!("sweep {args}"), message);
    }
}
