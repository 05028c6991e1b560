//! `serve --watch`.

use std::fs;

use serde_json::Value;

use crate::harness::{Scratch, Server, list, text, wait_for};
use crate::import::{LLAMATOV, file, statuses, words};

fn with_folder() -> Scratch {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("drop box")).unwrap();
    scratch
}

fn watch(scratch: &Scratch) -> Server {
    Server::start(scratch.command("serve --listen 127.0.0.1:0 --watch").arg("drop box"))
}

fn wait_for_rows(server: &Server, rows: &[&str]) {
    wait_for("the rows", || (statuses(&server.json("/status.json")) == rows).then_some(()));
}

fn wait_for_refusals(server: &Server, causes: &[&str]) {
    wait_for("the refusals", || {
        let refused = server.json("/api/v1/matrix")["refused"].take();
        let says = |(it, cause): (&Value, &&str)| it["message"].as_str().unwrap().contains(cause);
        let refused = list(&refused);
        (refused.len() == causes.len() && refused.iter().zip(causes).all(says)).then_some(())
    });
}

#[test]
fn files_are_taken_in_when_found_written_or_renamed_and_once_only() {
    let scratch = with_folder();
    scratch.write("drop box/first.json", file(None, &["BIT_IDENTICAL"]));
    let server = watch(&scratch);
    assert_eq!(statuses(&server.json("/status.json")), ["BIT_IDENTICAL"]);

    scratch.write("drop box/first.json", file(None, &["FAIL"]));
    wait_for_rows(&server, &["FAIL"]);

    for draft in ["drop box/.draft.json", "drop box/second.json.tmp"] {
        scratch.write(draft, LLAMATOV);
    }
    scratch.write("outside.json", file(None, &["PASS_ERROR_BOUND"]));
    fs::rename(scratch.path("outside.json"), scratch.path("drop box/second.json")).unwrap();
    wait_for_rows(&server, &["FAIL", "PASS_ERROR_BOUND"]);

    let entries = server.json("/healthz")["entries"].take();
    drop(server);
    let server = watch(&scratch);
    assert_eq!(server.json("/healthz")["entries"], entries);
    assert_eq!(statuses(&server.json("/status.json")), ["FAIL", "PASS_ERROR_BOUND"]);
}

#[test]
fn a_bad_file_loses_nothing_and_is_reported_until_it_is_good_or_gone() {
    let scratch = with_folder();
    scratch.write("drop box/<i>.json", "[1, 2]");
    let server = watch(&scratch);
    let empty = server.page("/");
    assert!(
        empty.contains("No cells yet") && empty.contains("&lt;i&gt;.json is not a status file")
    );

    scratch.write("drop box/status.json", LLAMATOV);
    fs::remove_file(scratch.path("drop box/<i>.json")).unwrap();
    wait_for_refusals(&server, &[]);
    wait_for("the file", || (server.json("/status.json")["total"] == 22).then_some(()));
    let whole = server.page("/status.json");

    scratch.write("drop box/status.json", &LLAMATOV[..5000]);
    wait_for_refusals(&server, &["status.json ends in the middle of its JSON"]);
    for route in ["/", "/wall"] {
        assert!(words(&server.page(route)).contains("Not imported."));
    }
    assert_eq!(server.page("/status.json"), whole);

    scratch.write("drop box/status.json", LLAMATOV.replace("PASS_ABS_TOLERANCE", "FAIL"));
    wait_for_refusals(&server, &[]);
    assert_eq!(server.json("/status.json")["failed"], 1);
    assert!(!server.page("/").contains("Not imported."));
}

#[test]
fn a_folder_that_goes_is_reported_and_watched_again_when_it_is_back() {
    let scratch = with_folder();
    let server = watch(&scratch);
    fs::remove_dir(scratch.path("drop box")).unwrap();
    wait_for_refusals(&server, &["drop box cannot be read"]);
    fs::create_dir(scratch.path("drop box")).unwrap();
    scratch.write("drop box/status.json", file(Some(1), &["FAIL"]));
    wait_for_rows(&server, &["FAIL"]);
    wait_for_refusals(&server, &[]);
}

#[test]
fn a_missing_folder_is_refused_before_anything_is_made() {
    let scratch = Scratch::new();
    let output = scratch.run("serve --listen 127.0.0.1:0 --watch nowhere");
    assert_eq!(output.status.code(), Some(2));
    assert!(text(&output.stderr).contains("nowhere cannot be watched"));
    assert_eq!(scratch.files(), [""; 0]);
}
