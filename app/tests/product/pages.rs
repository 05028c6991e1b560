//! The drill-down's pages, and their downloads.

use serde_json::Value;

use crate::fleet::{BACKWARD, FORWARD, KERNEL, SHORT, assert_ends, build, collector, string};
use crate::harness::{BINARY, Scratch, Server, have_program, json_of, list, text};
use crate::import::{assert_has, words};
use crate::planted::{Planted, sums};

/// The words between the tag that begins so and the next such end.
pub fn part(html: &str, start: &str, end: &str) -> String {
    let rest = &html[html.find(start).unwrap_or_else(|| panic!("no {start} in {html}"))..];
    words(&rest[..rest.find(end).unwrap()])
}

/// The history of a key that had these runs, a night each, and the runs' ids.
fn history(runs: &[&Planted]) -> (String, Vec<String>) {
    let (scratch, mut ids) = (Scratch::new(), Vec::new());
    for (nth, run) in runs.iter().enumerate() {
        ids.push(run.hours_ago(24 * (runs.len() - nth) as i64 - 23).into_ledger(&scratch));
    }
    let page = scratch.serve().page(&format!("/cell/{}", ids.last().unwrap()[2]));
    (
        part(&page, r#"<section id="history""#, "</section>"),
        ids.into_iter().map(|it| it[0][..8].to_owned()).collect(),
    )
}

#[test]
fn a_cells_page_goes_from_verdict_to_cause_to_a_replay_line_that_runs() {
    let lab = collector("lab", SHORT);
    let cell = lab.cells("").swap_remove(1);
    let (id, server) = (string(&cell["id"]), lab.serve());
    let page = server.page(&format!("/cell/{}", &id[..8]));
    let (said, checkpoint) = (words(&page), lab.json("checkpoint"));
    let in_order = [
        "floats are outside the tolerance",
        "tail proven",
        string(&cell["causes"][0]["evidence"]),
        "Remedy.",
        "ULP histogram",
        "Error map",
        "Error against truth",
        "Over time",
        string(&cell["worst"][0]["ours"]),
        string(&cell["tightest"][0]),
        "was caught",
        "Environment",
        string(&checkpoint["root"]),
        r#""max_ulp""#,
        "congruence replay",
    ];
    in_order
        .iter()
        .fold(&*said, |rest, it| rest.split_once(it).unwrap_or_else(|| panic!("{it}")).1);
    assert_eq!(page.matches("<svg").count(), 4);
    let line = part(&page, "<code>congruence replay", "</code>");
    assert_eq!(lab.json(line.strip_prefix("congruence ").unwrap())["same_bits"], true);
    let (status, why) = server.get(&format!("/cell/{}", string(&cell["run"])));
    assert!(status == 404 && why.contains("is a run and not a cell"));
}

#[test]
fn a_page_that_is_open_takes_in_each_run_of_its_key_though_it_comes_late() {
    let ([good, bad], scratch) = (sums([FORWARD, SHORT]), Scratch::new());
    let path = format!("/cell/{}", good.hours_ago(25).into_ledger(&scratch)[2]);
    let server = scratch.serve();
    assert_has(&words(&server.page(&path)), &["its first run"]);
    bad.hours_ago(1).into_ledger(&scratch);
    assert_has(&words(&server.page(&path)), &["regressed (2 runs)", "First bad run"]);
    good.hours_ago(49).into_ledger(&scratch);
    assert_has(&words(&server.page(&path)), &["regressed (3 runs)", "same bits 2 runs"]);
}

#[test]
fn a_cell_that_has_only_just_arrived_is_current() {
    let ([good, bad], scratch) = (sums([FORWARD, SHORT]), Scratch::new());
    good.hours_ago(25).into_ledger(&scratch);
    let server = scratch.serve();
    let arrived = |hours| {
        server.page("/wall");
        bad.hours_ago(hours).cut_short().into_ledger(&scratch).remove(2)
    };
    let first = format!("/cell/{}", arrived(2));
    assert!(!server.page(&first).contains("This cell is not current."));
    assert_eq!(server.json(&format!("/api/v1/cells/{}", arrived(1)))["current"], true);
    assert!(server.page(&first).contains("This cell is not current."));
}

#[test]
fn history_rolls_up_equal_runs_and_tells_flaky_from_regressed() {
    let [good, amber, bad] = sums([FORWARD, BACKWARD, SHORT]);
    let (said, runs) = history(&[&good, &good, &good, &amber, &amber, &bad, &bad]);
    let first_bad =
        format!("First bad run at run {} · all that changed in itsource_sha256", runs[5]);
    assert_has(
        &said,
        &["regressed (7 runs)", "fails 2 runs", "bound 2 runs", "same bits 3 runs", &first_bad],
    );

    let (said, _) = history(&[&good, &bad, &good]);
    assert!(said.contains("recovered (3 runs)") && !said.contains("First bad"), "{said}");
    assert!(history(&[&bad, &bad]).0.contains("steady (2 runs)"));

    // Other bits every night from one library, and then an edit that breaks it.
    let shuffled = [1, 2, 3].map(|night| {
        let mut run = amber.clone();
        let congruence_schema::Finding::Runtime(cell) = &mut run.cells[1] else { panic!() };
        cell.verdict.output_sha256 = Some(night.to_string());
        run
    });
    assert!(history(&shuffled.each_ref()).0.contains("flaky"));
    let (said, _) = history(&[&shuffled[0], &shuffled[1], &shuffled[2], &bad, &bad]);
    assert_has(&said, &["regressed (5 runs)", "First bad run"]);

    // The same library, and another result.
    let source = &good.cells[0].runtime().unwrap().verdict.source_sha256;
    let mut unlucky = bad.clone();
    for finding in &mut unlucky.cells {
        let congruence_schema::Finding::Runtime(cell) = finding else { continue };
        cell.verdict.source_sha256.clone_from(source);
    }
    let (said, _) = history(&[&good, &unlucky, &good, &good, &unlucky]);
    assert!(said.contains("flaky (5 runs)") && !said.contains("First bad"), "{said}");
    assert!(history(&[&good, &good, &unlucky, &unlucky]).0.contains("regressed (4 runs)"));
    assert!(
        history(&[&good, &bad, &good, &bad]).0.contains("regressed (4 runs)"),
        "each edit explains its change"
    );
}

#[test]
fn a_migration_cell_says_whether_the_bits_changed_with_the_text() {
    let lab = collector("lab", FORWARD);
    let migration = "[[migration]]\nname = 'port'\nlanguage = 'c'\nbefore = { file = 'old.c' }\n\
                     after = { file = 'kernels.c' }\n[aliases]\nsum = 'reduce_sum'";
    lab.config(&format!("{KERNEL}{migration}"));
    std::fs::copy(lab.path("kernels.c"), lab.path("old.c")).unwrap();
    let server = lab.serve();
    let answers = |more: &str| {
        let cells = lab.cells(more);
        let cell = cells.iter().find(|it| it["axis"] == "migration").unwrap();
        words(&server.page(&format!("/cell/{}", string(&cell["id"]))))
    };
    assert_has(&answers(""), &["text change?No", "bits?Not known sum has not run"]);
    assert_has(
        &answers(""),
        &["text change?No", "bits?No sum gives its earlier bits in each of 5"],
    );

    let source = std::fs::read_to_string(lab.path("kernels.c")).unwrap();
    lab.write("kernels.c", source.replace(FORWARD, SHORT));
    assert_has(&answers(""), &["text change?Yes", "may not have been built again"]);
    build(&lab, "for (float *at = x; at < x + cols; at++) sum += *at;");
    assert_has(&answers(" --axis migration"), &["text change?Yes", "bits?Not known"]);
    assert_has(&answers(""), &["text change?Yes", "bits?No", "sum += *at"]);
    build(&lab, SHORT);
    assert_has(&answers(""), &["text change?Yes", "bits?Yes 5 of 5 cases"]);
    // A harmless edit on top is still a diff against the first text, and so is going back to that.
    build(&lab, &format!("if (cols < 0) return; {SHORT}"));
    assert_has(&answers(""), &["text change?Yes", "bits?Yes 5 of 5 cases"]);
    build(&lab, FORWARD);
    assert_has(&answers(""), &["text change?No", "bits?No"]);
}

#[test]
fn a_migration_cell_of_a_large_fleet_is_shown_beside_its_own_host() {
    let lab = collector("lab", FORWARD);
    let migration = "[[migration]]\nname = 'port'\nlanguage = 'c'\nbefore = { file = 'kernels.c' }\n\
                     after = { file = 'kernels.c' }\n[aliases]\nsum = 'reduce_sum'";
    lab.config(&format!("name = 'lab'\n{KERNEL}{migration}"));
    lab.cells("");
    let cells = lab.cells("");
    let cell = cells.iter().find(|it| it["axis"] == "migration").unwrap();
    let page = || words(&lab.serve().page(&format!("/cell/{}", string(&cell["id"]))));
    let [run] = sums([FORWARD]);
    let join = |host: usize| run.clone().named(&format!("other-{host}")).into_ledger(&lab);

    // Each host has five cells of the op, so these make 150.
    (1..30).for_each(|host| drop(join(host)));
    let said = page();
    assert!(said.contains("other-29") && !said.contains("on this host"), "{said}");
    join(30);
    let said = page();
    assert_has(&said, &["on this host", "sum gives its earlier bits in each of 5"]);
    assert!(!said.contains("other-"), "{said}");
}

#[test]
fn an_ops_page_says_who_agrees_with_whom() {
    let scratch = Scratch::new();
    let [good, bad] = sums([FORWARD, SHORT]);
    for (name, run) in [("a", &good), ("b", &bad), ("c", &bad)] {
        run.clone().named(name).into_ledger(&scratch);
    }
    let other_inputs = collector("d", FORWARD).json("collect --seed 9");
    Planted::of(&other_inputs).into_ledger(&scratch);
    let page = scratch.serve().page("/op/reduce_sum");
    assert!(words(&page).contains("The sum along an axis. reduce_sum(x"));
    // The four hosts' references, and then their kernels. The wrong two agree with each other alone.
    let row = part(&page, "<b>6</b>", "</tr>");
    assert!(row.ends_with("0 of 50 of 50 of 5no shared case0 of 5≡ all 5no shared case"), "{row}");
}

#[test]
fn diff_holds_the_last_run_against_the_comparable_one_before_it() {
    let (scratch, [good, bad]) = (Scratch::new(), sums([FORWARD, SHORT]));
    let server = scratch.serve();
    let night = good.hours_ago(25).into_ledger(&scratch).swap_remove(0);
    assert!(server.page("/diff").contains("nothing to compare yet"));
    let mut rerun = good.hours_ago(9);
    rerun.cells.truncate(1);
    rerun.into_ledger(&scratch);
    good.hours_ago(5).named("other").into_ledger(&scratch);
    let last = bad.hours_ago(1).into_ledger(&scratch).swap_remove(0);

    let from_to = format!("From {night:.8} (lab, finished 25 h ago) to {last:.8}");
    assert_has(
        &words(&server.page("/diff")),
        &[&from_to, "5 regression", "0 unchanged", "source_sha256"],
    );
    let backwards = words(&server.page(&format!("/diff?before={last:.8}&after={night}")));
    assert_has(&backwards, &["0 regression", "5 recovery", "is the later run"]);
    let runs = words(&server.page("/runs?collector=lab"));
    assert!(runs.contains("≠5 failed") && runs.contains("=1 identical") && !runs.contains("other"));
    assert_has(&words(&server.page(&format!("/runs/{night}"))), &["5 bit-identical", "5 cells"]);
}

fn download(server: &Server, page: &str) -> String {
    let page = server.page(page);
    let href = &page[page.find("/api/v1/export?").unwrap()..];
    server.page(&href[..href.find('"').unwrap()].replace("&amp;", "&"))
}

#[test]
fn a_download_holds_what_its_page_shows_and_verifies() {
    let lab = collector("lab", FORWARD);
    let first = lab.json("collect")["run"]["id"].take();
    build(&lab, SHORT);
    let cell = lab.cells(" --suite ragged").swap_remove(0)["id"].take();
    let (server, key) = (lab.serve(), lab.json("checkpoint")["fingerprint"].take());
    for (page, current, all) in [
        ("/".to_owned(), 5, 7),
        ("/?open=1&sort=ulp".to_owned(), 2, 4),
        ("/?q=SUM+normal&verdict=identical".to_owned(), 2, 2),
        ("/op/reduce_sum?changed=1".to_owned(), 2, 4),
        (format!("/cell/{}", string(&cell)), 1, 2),
        (format!("/runs/{}?suite=ragged&outcome=identical", string(&first)), 2, 2),
    ] {
        let bytes = download(&server, &page);
        let export: Value = serde_json::from_str(&bytes).unwrap();
        let keys: std::collections::BTreeSet<_> =
            list(&export["cells"]).iter().map(|it| string(&it["key"])).collect();
        assert_eq!((keys.len(), list(&export["cells"]).len()), (current, all), "{page}");
        lab.write("audit.json", bytes);
        assert_eq!(lab.json("verify audit.json")["verified"], true);
        if have_program("python3") {
            let second = crate::audit::python_verifier(&lab, "audit.json", string(&key));
            assert!(second.status.success(), "{page}: {}", text(&second.stderr));
        }
    }
}

#[test]
fn pages_name_what_they_ignore_tell_cases_apart_and_give_a_replay_line_that_works() {
    let scratch = Scratch::new();
    scratch.library(
        "void mine(float *x, float *y, int n) { for (int i = 0; i < n; i++) y[i] = x[i]; }",
    );
    scratch.config(
        "[[kernel]]\nname = 'mine'\nop = 'scale'\nlibrary = 'kernels.so'\nargs = ['x', 'out', 'i32:n']\n\
         shapes = [2048]\nsuites = ['normal']\nattributes = { factor = [1.0, 2.5] }",
    );
    let ledger = ["--ledger", "the team's.db"];
    let run = json_of(scratch.command("collect --json").args(ledger));
    let [run, cell] = [&run["run"], &run["cells"][0]].map(|it| it["id"].as_str().unwrap());
    let server = Server::start(scratch.command("serve --listen 127.0.0.1:0").args(ledger));
    for path in
        ["/op/scale", "/runs", &format!("/runs/{run}"), &format!("/cell/{cell}"), "/collectors"]
    {
        assert!(server.page(&format!("{path}?colector=x")).contains("colector"), "{path}");
    }
    assert!(
        part(&server.page("/"), "<table class=\"list cells\"", "</table>").contains("factor=2.5")
    );

    let line = part(&server.page(&format!("/cell/{cell}")), "<code>congruence replay", "</code>");
    let line = line.replacen("congruence", BINARY, 1);
    let pasted =
        std::process::Command::new("sh").args(["-c", &line]).current_dir("/").output().unwrap();
    assert_ends(&pasted, 0, "the same bits");

    json_of(scratch.command("retire --op scale --reason renamed --json").args(ledger));
    assert_has(&server.page("/op/scale"), &["it was retired, with 2 keys", "renamed"]);
}
