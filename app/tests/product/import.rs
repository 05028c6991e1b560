//! `import`, and the status file that `export` and `/status.json` write.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Scratch, json_of, list, text};

pub const LLAMATOV: &str = include_str!("../../../schema/tests/fixtures/llamatov.json");
const OLDEST: &str = include_str!("../../../schema/tests/fixtures/oldest-form.json");
const BROKEN: &str = include_str!("../../../schema/tests/fixtures/broken-claims.json");

/// A file with a row of `relu_cpu` for each status, all of one case.
pub fn file(day: Option<u8>, statuses: &[&str]) -> String {
    let row =
        |status| json!({ "kernel": "relu_cpu", "backend": "cpu", "shape": "9", "status": status });
    let generated = day.map(|day| format!("2025-09-{day:02}T00:00:00Z"));
    json!({ "generated": generated, "kernels": Vec::from_iter(statuses.iter().map(row)) })
        .to_string()
}

fn import(scratch: &Scratch, name: &str, contents: impl AsRef<[u8]>) -> Value {
    scratch.write(name, contents);
    scratch.json(&format!("import {name}"))
}

fn exported(scratch: &Scratch) -> Value {
    scratch.json("export --format status")
}

pub fn statuses(status_file: &Value) -> Vec<String> {
    list(&status_file["kernels"]).iter().map(|row| row["status"].as_str().unwrap().into()).collect()
}

/// The words of a page, as a reader sees them.
pub fn words(html: &str) -> String {
    let pieces = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    pieces.collect::<String>()
}

pub fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in {text}"));
}

#[test]
fn llamatov_shows_its_published_figures_everywhere() {
    let scratch = Scratch::new();
    scratch.write("last night.json", LLAMATOV);
    let output = scratch.command("import").arg("last night.json").output().unwrap();
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), ""));
    assert_has(
        text(&output.stdout),
        &[
            "21 of 22 bit-identical, 1 within tolerance, 0 failed",
            "21 matched, 1 improved",
            "493,395 floats compared, 6 under-exercised",
            "21 of 21 source-identical",
            "7 both, 12 runtime-only, 9 emitted-only",
            "2026-09-02T22:06:02Z",
        ],
    );

    let server = scratch.serve();
    let (status, matrix) = (server.json("/status.json"), server.json("/api/v1/matrix"));
    let published = json!({
        "total": 22, "bit_identical": 21, "within_tolerance": 1, "improved": 1, "failed": 0,
        "floats_compared": 493_395, "under_exercised": 6, "migration_identical": 21,
        "migration_total": 21, "claimed": 43,
    });
    for (name, figure) in published.as_object().unwrap() {
        assert_eq!([&status[name], &matrix["summary"][name]], [figure; 2], "{name}");
    }
    assert_eq!(status["generated"], "2026-09-02T22:06:02Z");
    assert_eq!(status["open_cells"], json!(["gelu_cpu"]));
    // Four rows of matmul, and relu, silu, sigmoid, tanh, softmax and layer_norm.
    assert_eq!(status["fully_bit_perfect"], 10);
    assert_eq!(status, exported(&scratch));
    let ops = |state| list(&matrix["ops"]).iter().filter(|op| op["state"] == state).count();
    assert_eq!(["both", "runtime_only", "emitted_only"].map(ops), [7, 12, 9]);
    for route in ["/", "/wall"] {
        assert_has(
            &words(&server.page(route)),
            &[
                "21 bit-identical1 within tolerance0 failed",
                "1 improved",
                "493,395 floats compared6 under-exercised",
                "21 same text",
                "7 both · 12 runtime-only · 9 emitted-only",
                "Claimed elsewhere: 43 of 43 cells. They come from last night.json",
            ],
        );
    }
}

#[test]
fn a_file_with_no_time_never_gets_one() {
    let scratch = Scratch::new();
    import(&scratch, "old.json", OLDEST);
    let server = scratch.serve();
    assert_eq!(server.json("/status.json").get("generated"), None);
    let cell = &server.json("/api/v1/cells?op=tanh&claimed=true")["cells"][0];
    assert_eq!(cell["measured_at"], Value::Null);
    assert_has(&words(&server.page("/")), &["age unknown for 2", "2 population unknown"]);
    for route in
        ["/".to_owned(), "/op/tanh".into(), format!("/cell/{}", cell["id"].as_str().unwrap())]
    {
        let page = words(&server.page(&route));
        let shown = ["age unknown", "old.json", "kernels team", "vector tanh differs from libm"];
        assert_has(&page, &shown);
        assert!(!page.contains("measured 0 s ago") && !page.contains("Newest cell"), "{page}");
    }
}

#[test]
fn broken_rows_are_shown_as_broken_and_a_rows_text_stays_text() {
    let scratch = Scratch::new();
    scratch.write("b.json", BROKEN.replace("=1+1", r"<script>\u001b[2J"));
    let output = scratch.run("import b.json");
    assert_has(text(&output.stderr), &["header gives `bit_identical` as 6, and its rows give 1"]);
    let report = text(&output.stdout);
    assert_has(report, &["1 of 6 bit-identical", "unmapped             <b>k_unknown</b>"]);
    assert_eq!(report.matches("BROKEN  ").count(), 5);

    let server = scratch.serve();
    let status = server.json("/status.json");
    assert_eq!(statuses(&status), ["BIT_IDENTICAL", "ERROR", "ERROR", "ERROR", "ERROR", "FAIL"]);
    assert_eq!([&status["migration_identical"], &status["broken"]], [1, 5]);
    let id = server.json("/api/v1/matrix")["unmapped"]["<b>k_unknown</b>"]["cell"].take();
    for route in ["/".to_owned(), format!("/cell/{}", id.as_str().unwrap())] {
        let page = server.page(&route);
        assert_has(&page, &["&lt;b&gt;k_unknown", "&lt;script&gt;"]);
        assert!(!page.contains("<script>"));
    }
    assert_eq!(server.page("/").matches(r#"class="tile identical"#).count(), 2);
}

#[test]
fn importing_again_adds_nothing_even_in_a_race_or_another_layout() {
    for (contents, cells) in [(LLAMATOV, 43), (OLDEST, 2)] {
        let scratch = Scratch::new();
        scratch.write("s.json", contents);
        let start = |_| scratch.command("import s.json --json").stdout(Stdio::piped()).spawn();
        let racers: Vec<_> = (0..4).map(start).collect();
        let added = racers.into_iter().map(|racer| {
            let output = racer.unwrap().wait_with_output().unwrap();
            serde_json::from_slice::<Value>(&output.stdout).unwrap()["added"].as_u64().unwrap()
        });
        assert_eq!(added.sum::<u64>(), cells);

        let sorted: Value = serde_json::from_str(contents).unwrap();
        let resaved = format!("\u{feff}{sorted:#}").replace('\n', "\r\n");
        assert_eq!(import(&scratch, "copy.json", resaved)["added"], 0);
        let piped = std::fs::File::open(scratch.path("s.json")).unwrap();
        assert_eq!(json_of(scratch.command("import - --json").stdin(piped))["added"], 0);
        assert_eq!(scratch.json("export")["size"], cells + 2);
    }
}

#[test]
fn the_newest_dated_claim_is_current_whatever_the_order_of_import() {
    let scratch = Scratch::new();
    import(&scratch, "new.json", file(Some(2), &["FAIL"]));
    let older = import(&scratch, "old.json", file(Some(1), &["BIT_IDENTICAL", "BIT_IDENTICAL"]));
    assert_eq!([&older["added"], &older["superseded"]], [2, 2]);
    import(&scratch, "skip.json", file(Some(3), &["SKIPPED"]));
    assert_eq!(statuses(&exported(&scratch)), ["FAIL"]);

    // It may be the older, so it hides nothing.
    import(&scratch, "undated.json", file(None, &["BIT_IDENTICAL"]));
    assert_eq!(statuses(&exported(&scratch)), ["FAIL", "BIT_IDENTICAL"]);
    import(&scratch, "undated.json", file(Some(4), &["PASS_ERROR_BOUND"]));
    import(&scratch, "new.json", file(Some(4), &["PASS_ABS_TOLERANCE"]));
    assert_eq!(statuses(&exported(&scratch)), ["PASS_ERROR_BOUND", "PASS_ABS_TOLERANCE"]);
}

#[test]
fn with_no_checker_only_its_own_file_replaces_a_failure() {
    let (scratch, [pass, fail]) = (Scratch::new(), ["BIT_IDENTICAL", "FAIL"]);
    for (name, day, status, current) in [
        ("a.json", 1, pass, &[pass][..]),
        ("b.json", 3, pass, &[pass]),
        // Neither an earlier nor a later pass in another file hides this.
        ("a.json", 2, fail, &[pass, fail]),
        ("b.json", 4, pass, &[fail, pass]),
        ("c.json", 5, pass, &[fail, pass]),
        ("b.json", 6, fail, &[fail, fail]),
        ("a.json", 7, pass, &[fail, pass]),
        ("b.json", 8, pass, &[pass, pass]),
    ] {
        import(&scratch, name, file(Some(day), &[status]));
        assert_eq!(statuses(&exported(&scratch)), current, "day {day}");
    }

    // A backend that would not start has no case, so no later row shares its key.
    let error =
        json!({ "kernels": [{ "kernel": "relu_cpu", "backend": "cpu", "status": "ERROR" }] });
    import(&scratch, "d.json", error.to_string());
    import(&scratch, "b.json", file(Some(9), &[pass]));
    assert_eq!(exported(&scratch)["errors"], 1);
    crate::audit::assert_both_verifiers_pass(&scratch);
    import(&scratch, "d.json", file(Some(10), &[pass]));
    assert_eq!(exported(&scratch)["errors"], 0);
}

#[test]
fn the_files_of_a_named_checker_replace_each_other() {
    let scratch = Scratch::new();
    for (day, status) in [(1, "FAIL"), (2, "BIT_IDENTICAL")] {
        scratch.write(&format!("{day}.json"), file(Some(day), &[status]));
        scratch.json(&format!("import {day}.json --checker gpu-1"));
        assert_eq!(statuses(&exported(&scratch)), [status]);
    }
}

#[test]
fn a_file_with_no_time_is_current_each_time_it_changes() {
    let scratch = Scratch::new();
    for rows in
        [&["FAIL"][..], &["BIT_IDENTICAL"], &["FAIL"], &["FAIL", "BIT_IDENTICAL"], &["FAIL"]]
    {
        import(&scratch, "s.json", file(None, rows));
        assert_eq!(statuses(&exported(&scratch)), rows);
    }
    let next = import(&scratch, "next.json", file(None, &["PASS_ERROR_BOUND"]));
    assert_has(&next["warnings"].to_string(), &["stand beside", "--checker"]);
    assert_eq!(scratch.json("import s.json")["added"], 0);
    assert_eq!(statuses(&exported(&scratch)), ["FAIL", "PASS_ERROR_BOUND"]);
}

#[test]
fn a_mended_row_or_a_new_alias_leaves_nothing_behind() {
    let scratch = Scratch::new();
    let row = |backend| json!({ "kernels": [{ "kernel": "mine", "status": "BIT_IDENTICAL", "backend": backend }] });
    assert_eq!(import(&scratch, "s.json", row("cdua").to_string())["summary"]["broken"], 1);
    assert_eq!(import(&scratch, "s.json", row("cuda").to_string())["unmapped"], json!(["mine"]));
    scratch.write("congruence.toml", "[aliases]\nmine = \"softmax\"\n");
    scratch.json("import s.json");
    let status = exported(&scratch);
    assert_eq!(statuses(&status), ["BIT_IDENTICAL"]);
    assert_eq!(status["kernels"][0]["op"], "softmax");
}

#[test]
fn an_export_imports_with_the_same_figures_and_hides_nothing_measured_here() {
    let (here, there) = (Scratch::new(), Scratch::new());
    let measured = here.json("collect --op exp --backend cpu,metal");
    import(&here, "b.json", BROKEN);
    import(&here, "o.json", OLDEST);
    let ours = exported(&here);
    let imported = import(&there, "s.json", ours.to_string());
    assert_eq!([&imported["disagreements"], &imported["warnings"]], [&json!([]); 2]);
    let theirs = exported(&there);
    for (name, figure) in ours.as_object().unwrap() {
        if !["kernels", "migration", "claimed"].contains(&name.as_str()) {
            assert_eq!(&theirs[name], figure, "{name}");
        }
    }
    assert_eq!(statuses(&theirs), statuses(&ours));

    // Its own cells would be counted twice, whether they come straight back or by way of another.
    for own in [&ours, &theirs] {
        assert_eq!(import(&here, "own.json", own.to_string())["added"], 0);
    }

    let mut later = ours;
    for row in later["kernels"].as_array_mut().unwrap() {
        row.as_object_mut().unwrap().retain(|name, _| !["id", "measured_at"].contains(&&**name));
    }
    assert!(import(&here, "later.json", later.to_string())["added"].as_u64() > Some(0));
    let current = here.json("export")["current"].take();
    assert!(list(&measured["cells"]).iter().all(|cell| list(&current).contains(&cell["id"])));
}

#[test]
fn what_cannot_be_imported_is_named_and_leaves_no_ledger() {
    let (scratch, other) = (Scratch::new(), Scratch::new());
    import(&other, "s.json", OLDEST);
    let export = other.run("export").stdout;
    scratch.write("audit.json", text(&export).replace("BIT_IDENTICAL", "FAIL"));
    scratch.write("half.json", &LLAMATOV[..5000]);
    for (name, cause) in [
        ("audit.json", "does not match its leaf hash"),
        ("half.json", "half.json ends in the middle of its JSON"),
        ("gone.json", "gone.json cannot be read"),
        (".", ". is a folder"),
        ("/dev/zero", "over the limit of 128 MiB"),
    ] {
        let output = scratch.run(&format!("import {name}"));
        assert_eq!(output.status.code(), Some(2));
        assert_has(text(&output.stderr), &[cause]);
    }
    assert!(!scratch.path("congruence.db").exists());
}
