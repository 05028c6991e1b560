//! What the wall says of last night, and when a cell is stale.

use congruence_schema::{Confidence, Finding, Real, Verdict};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::colours::Colour::{Amber, Green};
use crate::colours::{RED, collect, lab};
use crate::fleet::{BACKWARD, FORWARD, ROTATED, SHORT, collector, string};
use crate::harness::{Scratch, Server, json_of};
use crate::import::assert_has;
use crate::pages::part;
use crate::planted::{Planted, sums};

pub fn news(server: &Server) -> String {
    part(&server.page("/wall"), r#"<section id="news""#, "</section>")
}

#[test]
fn the_wall_holds_tonight_against_last_night() {
    let [good, amber, other, bad] = sums([FORWARD, BACKWARD, ROTATED, SHORT]);
    let absent = good.clone().with_copies([()], |cell, ()| {
        (cell.device, cell.shape, cell.suite) = (None, None, None);
        cell.verdict = Verdict::skipped("The driver is gone.");
    });
    let elsewhere = bad.clone().named("new host");
    let mut half = good.clone();
    half.cells.truncate(2);
    let (killed, mut stillborn) = (half.clone().cut_short(), good.clone().cut_short());
    stillborn.cells.clear();
    let unrelated = good.clone().with_copies([()], |cell, ()| cell.kernel = "other".to_owned());
    let mut some_bad = bad.clone();
    some_bad.cells.truncate(2);
    let nights: [(&[(&Planted, i64)], &str); 25] = [
        (&[(&good, 1)], "No earlier run to compareFirst results"),
        (&[(&bad, 1)], "No earlier run to compare5 failingreduce_sum"),
        (&[(&good, 25), (&good, 1)], "Since last nightNothing broke"),
        (&[(&good, 25), (&bad, 1)], "Since last night▼ 5 brokereduce_sum5 failing"),
        // A rerun during the day does not make old news of the night's break.
        (&[(&good, 33), (&bad, 9), (&bad, 1)], "Since last night▼ 5 brokereduce_sum5 failing"),
        (&[(&good, 49), (&bad, 25), (&bad, 1)], "Not mended yet5 still brokenreduce_sum5 failing"),
        (
            &[(&bad, 33), (&good, 9), (&bad, 2), (&bad, 1)],
            "Since last night▼ 5 brokereduce_sum5 failing",
        ),
        (&[(&bad, 25), (&good, 1)], "Since last nightNothing broke5 recovered"),
        (&[(&good, 2), (&bad, 1)], "Since the first run▼ 5 brokereduce_sum5 failing"),
        (&[(&bad, 25), (&good, 2), (&amber, 1)], " brokereduce_sum"),
        // A run that arrives after a later one changes nothing.
        (&[(&bad, 1), (&good, 25)], "No earlier run to compare5 failing"),
        (&[(&amber, 25), (&other, 1)], "drifted"),
        (&[(&good, 25), (&absent, 1)], "▼ 1 broke"),
        (&[(&good, 2), (&absent, 1)], "▼ 1 broke"),
        (&[(&good, 25), (&good, 1), (&elsewhere, 1)], "▼ 5 broke"),
        (&[(&good, 25), (&good, 3), (&elsewhere, 2), (&elsewhere, 1)], "▼ 5 broke"),
        // What failed in the first run has not broken, though only part of it ran again.
        (&[(&bad, 2), (&some_bad, 1)], "Not mended yet5 failing"),
        (&[(&good, 3), (&elsewhere, 2), (&good, 1)], "▼ 5 broke"),
        (&[(&good, 45), (&bad, 21), (&unrelated, 0)], "▼ 5 broke"),
        (&[(&good, 49), (&good, 25), (&killed, 1)], "Since last nightRun cut short"),
        (&[(&good, 49), (&good, 25), (&stillborn, 1)], "Since last nightRun cut short"),
        (&[(&good, 25), (&killed, 2), (&unrelated, 1)], "Run cut short"),
        (&[(&good, 25), (&killed, 2), (&good, 1)], "Nothing broke"),
        (&[(&good, 30), (&half, 1)], "3 not rerun"),
        (&[(&good, 54), (&bad, 30)], "Out of date5 still broken5 failing"),
    ];
    for (nth, (runs, due)) in nights.into_iter().enumerate() {
        let scratch = Scratch::new();
        runs.iter().for_each(|(run, hours)| drop(run.hours_ago(*hours).into_ledger(&scratch)));
        let server = scratch.serve();
        let said = news(&server);
        if due == "▼ 1 broke" {
            let filtered = server.page("/wall?suite=normal");
            assert_has(&filtered, &["Out of date", "tile identical stale"]);
        }
        assert!(said.contains(due), "{nth}: {said}");
        assert_eq!(
            said.contains("failing"),
            due.contains("failing") || due == "▼ 5 broke",
            "{nth}"
        );
    }
}

#[test]
fn a_waiver_quietens_a_break_and_leaves_it_red() {
    let (scratch, [good, bad]) = (Scratch::new(), sums([FORWARD, SHORT]));
    good.hours_ago(25).into_ledger(&scratch);
    bad.hours_ago(1).into_ledger(&scratch);
    let (server, waive) = (scratch.serve(), "waive --owner ops --reason known --expires 30d");
    scratch.json(&format!("{waive} --suite normal"));
    assert!(news(&server).ends_with("3 brokereduce_sum3 failing2 waived"));
    assert!(!server.page("/wall").contains("tile failed waived"));
    scratch.json(&format!("{waive} --kernel sum"));
    assert!(news(&server).ends_with("Nothing broke5 waived"));
    assert!(server.page("/wall").contains("tile failed waived"));
}

#[test]
fn staleness_follows_the_collectors_own_schedule() {
    let [good] = sums([FORWARD]);
    let tomorrow = (Timestamp::now() + SignedDuration::from_hours(24)).strftime("%w");
    let weekly = format!("0 12 * * {tomorrow}");
    for (schedule, hours, is_stale) in [
        (None, 5, false),
        (Some("0 * * * *"), 5, true),
        (Some("0 * * * *"), 1, false),
        (None, 72, true),
        (Some(&*weekly), 72, false),
        (Some(&*weekly), 24 * 8, true),
    ] {
        let lab = collector("lab", FORWARD);
        good.hours_ago(hours).into_ledger(&lab);
        let mut rerun = lab.command("collect --suite ragged --json");
        json_of(rerun.args(schedule.iter().flat_map(|it| ["--schedule", it, "--timezone", "UTC"])));
        let server = lab.serve();
        assert_eq!(
            server.page("/wall").contains("<i>stale</i>"),
            is_stale,
            "{schedule:?}, {hours} h"
        );
        assert!(server.page("/collectors").contains(schedule.unwrap_or("none announced")));
    }
}

/// The classes of each tile on the wall, and the cell that it leads to.
fn tiles(server: &Server) -> Vec<(String, String)> {
    let page = server.page("/wall");
    let after = |tag: &str, start| Some(tag.split_once(start)?.1.split('"').next()?.to_owned());
    let tags = page.split("<a ").filter_map(|it| it.split('>').next());
    tags.filter_map(|tag| after(tag, "class=\"tile ").zip(after(tag, "href=\"/cell/"))).collect()
}

#[test]
fn a_tile_leads_to_what_broke_and_else_to_a_proof() {
    let scratch = lab();
    collect(&scratch, &[("a", RED), ("b", Green)], "");
    let amber = collect(&scratch, &[("b", Amber)], "").1["cells"][0]["id"].take();
    assert_eq!(tiles(&scratch.serve()), [("failed broke".to_owned(), string(&amber).to_owned())]);

    let (scratch, [bad]) = (Scratch::new(), sums([SHORT]));
    let ids = bad.with_copies(
        [(Confidence::Likely, 9e9), (Confidence::Proven, 2.0)],
        |cell, (confidence, ratio)| {
            (cell.verdict.causes[0].confidence, cell.verdict.max_bound_ratio) =
                (confidence, Some(Real(ratio)));
            cell.kernel = confidence.to_string();
        },
    );
    let ids = ids.into_ledger(&scratch);
    assert_eq!(tiles(&scratch.serve())[0].1, ids[2]);
}

#[test]
fn a_native_kernels_finding_is_kept_and_shouts_only_when_it_is_a_change() {
    let scratch = Scratch::new();
    scratch.cells(" --op relu --backend cpu");
    let (code, run) =
        scratch.verdict("collect --op relu --backend cpu --profile nightly --fail-on regression");
    let failed = scratch.json("export")["summary"]["failed"].take();
    assert!(code == 0 && failed != 0);
    let server = scratch.serve();
    assert!(news(&server).ends_with("Nothing broke"));
    assert_has(
        &part(&server.page("/wall"), "<div class=\"headline\"", "</section>"),
        &["0 failed", &format!("{failed} platform findings")],
    );
    assert!(tiles(&server).iter().any(|it| it.0.starts_with("failed platform")));

    let (red, scratch) = (Planted::of(&run), Scratch::new());
    let mut green = red.clone();
    let right =
        red.cells.iter().find_map(|it| it.runtime().filter(|it| it.verdict.agrees())).unwrap();
    for finding in &mut green.cells {
        if let Finding::Runtime(cell) = finding
            && !cell.verdict.agrees()
        {
            cell.verdict = right.verdict.clone();
        }
    }
    green.hours_ago(25).into_ledger(&scratch);
    red.hours_ago(1).into_ledger(&scratch);
    assert!(news(&scratch.serve()).contains(&format!("▼ {failed} broke")));

    // The terminal says the same.
    let listed = String::from_utf8(scratch.run("cells --outcome failed").stdout).unwrap();
    assert!(listed.contains("[broken]") && !listed.contains("platform finding"), "{listed}");
}

#[test]
fn a_claim_has_a_tile_of_its_own_and_an_older_file_is_no_news() {
    let scratch = Scratch::new();
    scratch.write("k.cu", "__global__ void k_neg(float *y) { y[0] = 1; }");
    scratch.json("check-source k.cu k.cu --record");
    for (hours, status) in [(1, "FAIL"), (3, "BIT_IDENTICAL")] {
        let unit = json!({ "name": "k_neg", "generator": format!("g{hours}"), "migration_source_identical": false });
        let row = json!({ "kernel": "relu_cpu", "backend": "cpu", "shape": "9", "status": status });
        let generated = Timestamp::now() - SignedDuration::from_hours(hours);
        let file =
            json!({ "generated": generated, "kernels": [row], "migration": { "units": [unit] } });
        scratch.write("status.json", file.to_string());
        scratch.json("import status.json");
    }
    let server = scratch.serve();
    assert!(!news(&server).contains('▼'));
    assert!(tiles(&server).iter().any(|it| it.0 == "identical"), "{:?}", tiles(&server));
}
