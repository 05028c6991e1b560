//! `collect --timing`. No test here depends on how long anything takes.

use congruence_schema::{Clock, Samples, Timing};
use serde_json::{Value, json};

use crate::fleet::{BACKWARD, FORWARD, collector, entries, string};
use crate::harness::{Scratch, have_python_with, have_webgpu, list, says};
use crate::planted::sums;

/// Works out each figure again from the samples beside it.
fn assert_follows(timing: &Value) {
    let sorted = |mut all: Vec<f64>| {
        all.sort_by(f64::total_cmp);
        all
    };
    let times = |all: &Value| Vec::from_iter(list(all).iter().map(|it| it.as_f64().unwrap()));
    let median = |all: &Value| sorted(times(all))[list(all).len() / 2];
    let [ours, theirs] = ["kernel", "baseline"].map(|side| {
        assert_eq!(timing[side]["median_ns"].as_f64(), Some(median(&timing[side]["samples_ns"])));
        times(&timing[side]["samples_ns"])
    });
    let ratios = sorted(ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs).collect());
    let (count, figure) = (ratios.len(), |name: &str| timing[name].as_f64().unwrap());
    let outside =
        [(7, 0), (9, 1), (11, 1), (13, 2), (15, 3)].iter().find(|it| it.0 == count).unwrap().1;
    assert_eq!(
        ["ratio_low", "ratio", "ratio_high"].map(figure),
        [outside, count / 2, count - 1 - outside].map(|at| ratios[at])
    );
    assert_eq!(
        figure("drift"),
        median(&timing["recheck_ns"]) / median(&timing["baseline"]["samples_ns"])
    );
}

/// All of a cell that a second run should repeat.
fn findings(cells: &[Value]) -> Vec<Value> {
    let mut cells = cells.to_vec();
    for (cell, field) in
        (0..cells.len()).flat_map(|at| ["id", "run", "measured_at", "timing"].map(|it| (at, it)))
    {
        cells[cell].as_object_mut().unwrap().remove(field);
    }
    cells
}

#[test]
fn strict_is_timed_against_native_and_the_export_has_every_sample() {
    let scratch = Scratch::new();
    let backends = if have_webgpu() { "cpu,webgpu" } else { "cpu" };
    let chosen = format!(" --op tanh --suite ragged --axis runtime --backend {backends}");
    let (plain, timed) =
        (scratch.cells(&chosen), scratch.json(&format!("collect{chosen} --timing")));
    assert!(findings(&plain) == findings(list(&timed["cells"])) && timed["changes"] == json!([]));
    assert!(plain.iter().all(|cell| cell.get("timing").is_none()));

    let signed = entries(&scratch.json("export"), "cell");
    for cell in &signed[plain.len()..] {
        let timing = &cell["timing"];
        if cell["variant"] == "native" {
            assert!(timing.is_null());
            continue;
        }
        assert_follows(timing);
        let on_gpu = cell["backend"] == "webgpu";
        assert_eq!(timing["against"], if on_gpu { "k_tanh" } else { "tanh_cpu_native" });
        let apart = [&timing["kernel"]["compile_ns"], &timing["kernel"]["transfer_ns"][0]];
        assert_eq!(apart.map(|it| *it != 0), [on_gpu; 2], "{timing}");
    }
    assert_eq!(signed.len(), 2 * plain.len());
}

#[test]
fn a_users_kernel_is_timed_against_its_oracle() {
    let lab = collector("lab", BACKWARD);
    let oracles =
        [("reference", true), ("reduce_sum_cpu", true), ("torch", have_python_with("torch"))];
    for (oracle, _) in oracles.into_iter().filter(|it| it.1) {
        for cell in lab.cells(&format!(" --suite sparse --timing --oracle {oracle}")) {
            assert_eq!(cell["timing"]["against"], oracle, "{cell}");
            assert_follows(&cell["timing"]);
        }
    }
}

#[test]
fn a_kernel_that_dies_while_it_is_timed_keeps_its_verdicts() {
    let lab = collector(
        "lab",
        &format!("static int runs; if (!r && ++runs > 5) __builtin_trap(); {FORWARD}"),
    );
    for cell in lab.cells(" --timing --fail-on open") {
        assert!(
            cell.get("timing").is_none() && says(&cell["notes"], "It was not timed."),
            "{cell}"
        );
    }
}

#[test]
fn a_cells_page_shows_a_loss_with_its_spread_and_says_when_it_is_noise() {
    let side = |times: [u64; 7]| {
        Samples::new(Clock::Device, &times.map(|it| (it * 1_000, 5_000)), 7_000_000)
    };
    let timed =
        |name: &str, ours| Timing::new(name.to_owned(), side(ours), side([100; 7]), vec![101_000]);
    let timings = [
        timed("<b>old</b>", [240, 250, 260, 250, 250, 250, 250]),
        timed("old", [90, 130, 120, 120, 120, 120, 120]),
    ];
    let ([run], lab) = (sums([FORWARD]), Scratch::new());
    let run = run.with_copies(timings.into_iter().enumerate(), |cell, (nth, timing)| {
        (cell.kernel, cell.verdict.timing) = (format!("sum_{nth}"), timing.map(Box::new));
    });
    let (ids, server) = (run.into_ledger(&lab), lab.serve());
    let [loss, noise] = [1, 2].map(|at| server.page(&format!("/cell/{}", ids[at])));
    for words in [
        "Slower: 2.50 times the time of &lt;b&gt;old&lt;/b&gt; (2.40 to 2.60).",
        "250 µs, device clock",
        "7.00 ms",
    ] {
        assert!(loss.contains(words), "{words}");
    }
    assert!(
        !loss.contains("<b>old")
            && noise.contains("Inside the noise: 1.20 times the time of old (0.900 to 1.30).")
    );
    assert_eq!(string(&server.json(&format!("/api/v1/cells/{}", ids[1]))["outcome"]), "identical");
}
