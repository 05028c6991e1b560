//! `serve` and `up`: the pages and the API.

use serde_json::{Value, json};

use crate::harness::{Scratch, Server, list, wait_for};
use crate::planted::Planted;

#[test]
fn up_prints_a_url_first_then_fills_the_page_and_keeps_serving() {
    let scratch = Scratch::new();
    let mut server = Server::start(
        scratch.command("up --listen 127.0.0.1:0").envs([crate::harness::NO_ADAPTER]),
    );
    wait_for("a run under way", || server.page("/").contains("collecting, ").then_some(()));
    let matrix = wait_for("the run to end", || {
        Some(server.json("/api/v1/matrix"))
            .filter(|matrix| matrix["runs"][0]["finished_at"].is_string())
    });
    assert_eq!(list(&matrix["ops"]).len(), congruence_numerics::Op::all().len());
    for (page, row) in [("/", "vecmat"), ("/wall", "matrix product"), ("/dashboard", "Op")] {
        let page = server.page(page);
        assert!(page.contains(row) && page.contains(r#"data-refresh="10""#));
    }

    server.process.signal("INT");
    assert!(server.process.0.wait().unwrap().success());
    assert_eq!(scratch.files(), ["congruence.db", "congruence.db.key"]);
}

#[test]
fn the_matrix_joins_what_other_processes_collect() {
    let scratch = Scratch::new();
    let server = scratch.serve();
    assert!(server.page("/").contains("congruence collect"));
    assert_eq!(server.json("/healthz"), json!({ "status": "ok", "entries": 0 }));

    std::thread::scope(|scope| {
        scope.spawn(|| scratch.json("collect --op abs,upsample --backend cpu --variant strict"));
        scope.spawn(|| scratch.json("collect --op abs,neg --axis migration"));
    });
    let matrix = server.json("/api/v1/matrix");
    let states: Vec<_> =
        list(&matrix["ops"]).iter().map(|row| json!([row["op"], row["state"]])).collect();
    assert_eq!(
        Value::from(states),
        json!([["abs", "both"], ["neg", "emitted_only"], ["upsample", "runtime_only"]])
    );
    let summary = &matrix["summary"];
    assert!(
        summary["bit_identical"] == 10
            && summary["under_exercised"] == 1
            && summary["migration_identical"] == 12
    );
    let cells = server.json("/api/v1/cells?axis=runtime");
    let floats = list(&cells["cells"]).iter().map(|cell| cell["total_floats"].as_u64().unwrap());
    assert_eq!(summary["floats_compared"], floats.sum::<u64>());
    assert!(server.page("/wall").contains("1 both · 1 runtime-only · 1 emitted-only"));

    // A finished run is in the file itself, though the server still has it open.
    std::fs::copy(scratch.path("congruence.db"), scratch.path("copy.db")).unwrap();
    assert_eq!(scratch.json("export --ledger copy.db")["summary"], *summary);
}

#[test]
fn cells_are_filtered_paged_and_traced_through_history() {
    let scratch = Scratch::new();
    let [old, new] = [1, 2].map(|seed| {
        scratch.json(&format!("collect --kernel exp_cpu,neg_cpu,abs_cpu --seed {seed}"))
    });
    let server = scratch.serve();
    let page = server.json("/api/v1/cells?op=exp&op=neg&suite=ragged&dtype=f32&limit=1&offset=4");
    assert!(page["total"] == 6 && list(&page["cells"]) == &list(&new["cells"])[15..16]);
    assert_eq!(server.json("/api/v1/cells?status=FAIL")["total"], 0);

    let [old, new] = [&old, &new].map(|run| &run["cells"][15]);
    let [old_id, new_id] = [old, new].map(|cell| cell["id"].as_str().unwrap());
    let detail = server.json(&format!("/api/v1/cells/{old_id}"));
    assert!(
        detail["current"] == false
            && detail["history"] == json!([new, old])
            && detail["environment"]["seed"] == 1
    );
    assert!(server.page(&format!("/cell/{old_id}")).contains("This cell is not current."));
    let page = server.page(&format!("/cell/{new_id}"));
    assert!(
        page.contains("All 65,537 floats have the bits of the reference.")
            && !page.contains("not current")
    );
    assert!(page.contains(new["worst"][0]["ours"].as_str().unwrap()));
    assert!(server.page("/op/exp").contains(new_id));
}

#[test]
fn a_wrong_request_is_told_why() {
    let scratch = Scratch::new();
    let server = scratch.serve();
    for (path, status, why) in [
        ("/api/v1/cells?op=matmull", 400, "the nearest is `matmul`"),
        ("/api/v1/cells?backend=wgpu", 400, "the nearest is `webgpu`"),
        ("/api/v1/cells?stauts=FAIL", 400, "the nearest is `status`"),
        ("/api/v1/cells?limit=-1", 400, "whole number"),
        ("/api/v1/cells?limit=10001", 400, "at most 10000"),
        ("/api/v1/cells/00000000000000000000000000000000", 404, "another ledger"),
        ("/api/v2", 404, r#"{"error":"#),
        ("/cell/%3Cb%3E", 404, "&lt;b&gt;"),
        ("/cell/abcdef", 404, "it may be in another ledger"),
        ("/runs/abc", 404, "the first six or more"),
        ("/diff?after=abcdef", 404, "it may be in another ledger"),
        ("/?backend=wgpu", 400, "the nearest is <code>webgpu</code>"),
        ("/wall?open=yes", 400, "Unknown switch"),
        ("/?sort=ulps", 400, "the nearest is <code>ulp</code>"),
        ("/api/v1/export?backend=cuda", 400, "no cell matches"),
        ("/op/sofmax", 404, "the nearest is <code>softmax</code>"),
    ] {
        let answer = server.get(path);
        assert!(answer.0 == status && answer.1.contains(why), "{path}: {answer:?}");
    }
}

#[test]
fn old_and_unfinished_data_looks_it() {
    let scratch = Scratch::new();
    let mut run =
        Planted::of(&Scratch::new().json("collect --kernel embed_cpu")).hours_ago(24 * 30);
    run.cells.truncate(1);
    run.cut_short().into_ledger(&scratch);
    let page = scratch.serve().page("/wall");
    for sign in [
        "Every cell is stale.",
        "days ago",
        "unfinished at 1 of 3",
        "tile identical stale",
        "<i>stale</i>",
    ] {
        assert!(page.contains(sign), "{sign}");
    }
    assert!(scratch.serve().page("/op/embed").contains("<em>1 stale</em>"));
}
