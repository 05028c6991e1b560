//! `diff`, the regression gate, `waive`, `retire` and `replay`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::bad_input::assert_refused;
use crate::fleet::{
    BACKWARD, FORWARD, ROTATED, SHORT, assert_ends, build, collector, entries, string,
};
use crate::harness::{Scratch, list, says, wait_for};

const TERMS: &str = "--owner ops --reason <b>known";

fn each<'a>(all: &'a Value, field: &str) -> Vec<&'a str> {
    Vec::from_iter(BTreeSet::from_iter(list(all).iter().map(|it| string(&it[field]))))
}

fn gated(scratch: &Scratch, way: &str, gate: &str) -> (i32, Value) {
    build(scratch, way);
    scratch.verdict(&format!("collect --suite normal --fail-on {gate}"))
}

#[test]
fn a_worse_verdict_is_a_regression_and_other_bits_under_the_same_one_are_drift() {
    let scratch = collector("lab", FORWARD);
    let first = scratch.run("collect --suite normal --fail-on regression");
    assert_ends(&first, 0, "bit-identical");
    let mut last = scratch.json("runs")["runs"][0]["id"].take();
    for (way, kinds, [gate, regression, drift]) in [
        (FORWARD, &[][..], [0, 0, 0]),
        (BACKWARD, &["regression"], [1, 1, 1]),
        (ROTATED, &["drift"], [1, 0, 1]),
        (SHORT, &["regression"], [1, 1, 1]),
        (SHORT, &[], [1, 0, 0]),
        (FORWARD, &["recovery"], [0, 0, 0]),
    ] {
        let (code, mut run) = gated(&scratch, way, "regression");
        assert_eq!((code, &each(&run["changes"], "kind")[..]), (gate, kinds), "{way}");
        assert!(list(&run["changes"]).iter().all(|it| says(&it["environment"], "source")), "{run}");

        let diff = format!("diff {:.8} {}", string(&last), string(&run["run"]["id"]));
        assert_eq!(scratch.json(&diff)["changes"], run["changes"]);
        assert_eq!(scratch.verdict(&format!("{diff} --fail-on regression")).0, regression);
        assert_eq!(scratch.verdict(&format!("{diff} --fail-on drift")).0, drift);
        last = run["run"]["id"].take();
    }
}

#[test]
fn a_run_that_checks_less_does_not_pass_a_diffs_gate() {
    let scratch = collector("lab", FORWARD);
    let [all, some] =
        ["collect", "collect --suite normal"].map(|it| scratch.json(it)["run"].take());
    let diff = format!("diff {} {} --fail-on regression", string(&all["id"]), string(&some["id"]));
    let (code, diff) = scratch.verdict(&diff);
    assert_eq!((code, each(&diff["changes"], "kind")), (1, vec!["removed"]));
}

#[test]
fn a_waiver_passes_a_gate_while_its_cell_is_no_worse_and_changes_no_count() {
    let scratch = collector("lab", BACKWARD);
    assert_eq!(gated(&scratch, BACKWARD, "open").0, 1);
    let before = scratch.json("export")["summary"].take();
    let waivers =
        scratch.json(&format!("waive --kernel sum {TERMS} --expires 30d"))["waivers"].take();
    assert_eq!(scratch.json("export")["summary"], before);
    let server = scratch.serve();
    assert_eq!(server.json("/api/v1/waivers")["waivers"], waivers);
    let page = server.page(&format!("/cell/{}", string(&waivers[0]["cell"])));
    assert!(page.contains("ops: &lt;b&gt;known"), "{page}");

    for (way, code, state) in
        [(ROTATED, 0, "active"), (SHORT, 1, "exceeded"), (FORWARD, 0, "unneeded")]
    {
        let (found, run) = gated(&scratch, way, "open");
        assert_eq!((found, each(&run["waivers"], "state")), (code, vec![state]));
    }
    assert_ends(&scratch.run("waive --list"), 0, "no longer needed");
    scratch.json("waive --lift --kernel sum");
    assert_eq!(scratch.json("waive --list")["waivers"], json!([]));
    assert_eq!(gated(&scratch, BACKWARD, "open").0, 1);
}

#[test]
fn a_waiver_covers_one_failure_and_not_the_next() {
    let scratch = collector("lab", SHORT);
    gated(&scratch, SHORT, "fail");
    scratch.json(&format!("waive --status FAIL {TERMS} --expires 30d"));
    assert_eq!(gated(&scratch, SHORT, "fail").0, 0);
    let (code, run) = gated(&scratch, "sum = 0.0f / 0.0f;", "fail");
    assert_eq!((code, each(&run["waivers"], "state")), (1, vec!["exceeded"]));

    scratch.config(
        "[[migration]]\nname = 'port'\nbefore = { file = '1.cu' }\nafter = { file = '2.cu' }",
    );
    let emit =
        |name, value| scratch.write(name, format!("__global__ void k(int* x) {{ *x = {value}; }}"));
    emit("1.cu", 1);
    emit("2.cu", 2);
    scratch.cells("");
    scratch.json(&format!("waive --axis migration {TERMS} --expires 30d"));
    assert_eq!(scratch.verdict("collect --fail-on fail").0, 0);
    emit("2.cu", 3);
    assert_eq!(scratch.verdict("collect --fail-on fail").0, 1);
}

#[test]
fn a_waiver_runs_out() {
    let scratch = collector("lab", SHORT);
    gated(&scratch, SHORT, "fail");
    scratch.json(&format!("waive --status FAIL {TERMS} --expires 2s"));
    let is_over = || each(&scratch.json("waive --list")["waivers"], "state") == ["expired"];
    wait_for("the expiry", || is_over().then_some(()));
    assert_eq!(gated(&scratch, SHORT, "fail").0, 1);
}

#[test]
fn a_waiver_or_retirement_that_names_nothing_is_refused() {
    let scratch = collector("lab", FORWARD);
    scratch.cells("");
    for (args, cause) in [
        (format!("waive --kernel sum {TERMS} --expires 30d"), "open"),
        (format!("waive --kernel sum {TERMS} --expires 2001-01-01"), "has passed"),
        (format!("waive --kernel sum {TERMS} --expires 1m"), "1mo"),
        (format!("waive --kernel sum {TERMS}"), "--expires"),
        ("retire --reason gone".to_owned(), "filter"),
        ("retire --reason gone --collector lbb".to_owned(), "`lab`"),
    ] {
        assert_refused(&scratch, &args, cause);
    }
}

#[test]
fn a_retired_host_leaves_the_matrix_keeps_its_history_and_may_come_back() {
    let scratch = collector("lab", SHORT);
    let cells = scratch.cells("");
    let server = scratch.serve();
    let shown = || server.json("/api/v1/cells")["total"].take();
    assert_eq!(list(&scratch.json("retire --collector lab --dry-run")["cells"]).len(), cells.len());
    assert_eq!(shown(), cells.len());

    scratch.json("retire --collector lab --reason sold");
    assert!(shown() == 0 && server.json("/api/v1/collectors")["collectors"] == json!([]));
    let old = server.json(&format!("/api/v1/cells/{}", string(&cells[0]["id"])));
    assert!(old["current"] == false && old["status"] == "FAIL", "{old}");
    assert_eq!(list(&scratch.json("export")["cells"]), cells);

    scratch.cells("");
    assert_eq!(shown(), cells.len());
    assert_eq!(scratch.json("verify")["summary"]["failed"], cells.len());
}

#[test]
fn a_replay_draws_the_recorded_case_and_says_whether_its_bits_came_back() {
    let scratch = collector("lab", BACKWARD);
    scratch.write("built-in.toml", "");
    let own = scratch.cells(" --seed 7");
    let built_in =
        scratch.cells(" --config built-in.toml --op rope --backend cpu,cuda --seed fresh");
    let size = scratch.json("checkpoint")["size"].take();
    let ran = built_in.iter().filter(|it| it["outcome"] != "skipped").step_by(2);
    for (cell, more) in
        own.iter().map(|it| (it, "")).chain(ran.map(|it| (it, " --config built-in.toml")))
    {
        let replayed = scratch.json(&format!("replay {:.10}{more}", string(&cell["id"])));
        assert!(replayed["same_bits"] == true && replayed["replayed"]["status"] == cell["status"]);
    }
    build(&scratch, SHORT);
    let replay = format!("replay {}", string(&own[0]["id"]));
    assert_ends(&scratch.run(&replay), 1, "other bits");
    assert_refused(&scratch, &format!("{replay} --config built-in.toml"), "needs the config");
    assert_eq!(scratch.json("checkpoint")["size"], size);
}

#[test]
fn a_diverging_tensors_sample_is_stored_once() {
    let scratch = collector("lab", SHORT);
    let (first, again) = (scratch.cells(""), scratch.cells(""));
    assert_eq!(each(&json!(first), "sample"), each(&json!(again), "sample"));
    let samples = entries(&scratch.json("export"), "sample");
    assert_eq!(samples.len(), first.len());
    for sample in samples {
        assert!(sample["ours"] != sample["stock"] && string(&sample["ours"]).len() <= 32 * 8);
    }
}
