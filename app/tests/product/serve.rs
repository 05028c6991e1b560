//! `serve` and `up`: the pages and the API.

use congruence_ledger::Ledger;
use congruence_schema::{Cell, Entry, Finding, RecordedCell, Run, Verdict};
use serde_json::{Value, json};

use crate::harness::{Scratch, Server, list, wait_for};

#[test]
fn up_prints_a_url_first_then_fills_the_page_and_keeps_serving() {
    let scratch = Scratch::new();
    let mut server = Server::start(&mut scratch.command("up --listen 127.0.0.1:0"));
    wait_for("a run under way", || server.page("/").contains("collecting, ").then_some(()));
    let matrix = wait_for("the run to end", || {
        Some(server.json("/api/v1/matrix"))
            .filter(|matrix| matrix["runs"][0]["finished_at"].is_string())
    });
    assert_eq!(list(&matrix["ops"]).len(), 40);
    for page in ["/", "/wall", "/dashboard"] {
        let page = server.page(page);
        assert!(page.contains("fused_matmul_bias_relu") && page.contains(r#"data-refresh="10""#));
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
        summary["bit_identical"] == 8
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
    assert!(page["total"] == 6 && list(&page["cells"]) == &list(&new["cells"])[13..14]);
    assert_eq!(server.json("/api/v1/cells?status=FAIL")["total"], 0);

    let [old, new] = [&old, &new].map(|run| &run["cells"][13]);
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
        ("/op/sofmax", 404, "the nearest is `softmax`"),
    ] {
        let answer = server.get(path);
        assert!(answer.0 == status && answer.1.contains(why), "{path}: {answer:?}");
    }
}

/// Appends an unfinished run of long ago, with one green cell and copies of it after each change.
fn plant(
    scratch: &Scratch,
    name: &str,
    changes: &[&dyn Fn(&mut congruence_schema::RuntimeCell)],
) -> Vec<String> {
    let collected = Scratch::new().json("collect --kernel embed_cpu");
    let mut opening = serde_json::from_value::<Run>(collected["run"].clone()).unwrap().opening;
    let green: RecordedCell = serde_json::from_value(collected["cells"][0].clone()).unwrap();
    let measured_at = "2020-01-01T00:00:00Z".parse().unwrap();
    (opening.collector, opening.host.name, opening.started_at) =
        (name.to_owned(), name.to_owned(), measured_at);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let ledger = Ledger::open_or_create(&scratch.path("congruence.db")).await.unwrap();
        let run = ledger.append(&[Entry::RunOpened(Box::new(opening))]).await.unwrap()[0];
        let entries = changes.iter().map(|change| {
            let mut cell = green.cell.finding.runtime().unwrap().clone();
            change(&mut cell);
            Entry::Cell(Cell {
                run,
                collector: name.to_owned(),
                measured_at,
                finding: Finding::Runtime(Box::new(cell)),
            })
        });
        let ids = ledger.append(&entries.collect::<Vec<_>>()).await.unwrap();
        ledger.close().await;
        ids.iter().map(ToString::to_string).collect()
    })
}

#[test]
fn old_and_unfinished_data_looks_it() {
    let scratch = Scratch::new();
    plant(&scratch, "lab", &[&|_| {}]);
    let page = scratch.serve().page("/wall");
    for sign in [
        "Every cell is stale.",
        "days ago",
        "unfinished at 1 of 2",
        "tile identical weak",
        "<i>stale</i>",
    ] {
        assert!(page.contains(sign), "{sign}");
    }
}

#[test]
fn text_from_a_ledger_stays_text() {
    const MARKUP: &str = r#"</title>"><script>`<b>`"#;
    let scratch = Scratch::new();
    let ids = plant(
        &scratch,
        MARKUP,
        &[
            &|cell| {
                (cell.device, cell.verdict.tolerance) =
                    (Some(MARKUP.to_owned()), Some(MARKUP.to_owned()))
            },
            &|cell| (cell.op, cell.kernel) = (None, MARKUP.to_owned()),
            &|cell| {
                (cell.op, cell.device, cell.verdict) =
                    (Some(MARKUP.to_owned()), None, Verdict::error(MARKUP))
            },
        ],
    );
    let server = scratch.serve();
    let cells = ids.iter().map(|id| format!("/cell/{id}"));
    for path in cells.chain(["/", "/wall", "/op/embed"].map(str::to_owned)) {
        let page = server.page(&path);
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script>"), "{path}: {page}");
    }
    assert!(server.page("/").contains("Unmapped kernel"));
}
