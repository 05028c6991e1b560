//! A page that stays open.

use serde_json::{Value, json};

use super::Browser;
use crate::fleet::FORWARD;
use crate::harness::{Scratch, Server, list};
use crate::planted::sums;

#[test]
fn an_open_wall_shows_a_new_run_in_place_and_says_when_its_server_is_gone() {
    let Some(browser) = Browser::start() else { return };
    let scratch = Scratch::new();
    let server = scratch.serve();
    browser.open(&format!("{}/wall", server.url));
    browser.wait_for_text("main", "congruence collect");
    scratch.json("collect --op abs --backend cpu");
    browser.wait_until("!!document.querySelector('a.tile') && !document.querySelector('progress')");
    assert_eq!(browser.texts(".matrix tbody th"), ["abs"]);
    browser.evaluate("(window.kept = document.querySelector('a.tile')).focus()");

    let ops = Vec::from_iter(super::looks::A_SCREENFUL.split_whitespace()).join(",");
    let run = scratch.json(&format!("collect --suite ragged --backend cpu --op {ops}"));
    browser.wait_until("document.querySelectorAll('.matrix tbody tr').length == 45 && !document.querySelector('progress')");
    let in_new_run = |id: &Value| list(&run["cells"]).iter().any(|cell| cell["id"] == *id);
    assert!(
        in_new_run(&browser.evaluate("kept.href.split('/').pop()")),
        "the tile links to the new run"
    );
    // A reload or a wholesale swap would have lost this element, and its focus.
    assert_eq!(browser.evaluate("document.activeElement === kept"), true);
    assert_eq!(browser.evaluate("/Newest cell \\d+ s ago/.test(document.body.textContent)"), true);
    super::looks::assert_fits_the_screen(&browser, 45);
    assert_eq!(browser.complaints(), "");

    // A server that hangs is as gone as one that has stopped.
    let is_announced = "offline.innerText.includes('not current') && offline.offsetHeight > 150";
    server.process.signal("STOP");
    browser.hurry();
    browser.wait_until(is_announced);
    server.process.signal("CONT");
    browser.wait_until("offline.hidden");

    let address = server.url.trim_start_matches("http://").to_owned();
    drop(server);
    browser.wait_until(is_announced);
    let _server = Server::start(&mut scratch.command(&format!("serve --listen {address}")));
    browser.wait_until("offline.hidden && kept.isConnected");
}

#[test]
fn a_wall_of_280_ops_fits_one_screen_by_domain_and_keeps_a_red_op_open() {
    let Some(browser) = Browser::start() else { return };
    let (scratch, [run]) = (Scratch::new(), sums([FORWARD]));
    let names = congruence_numerics::Op::names();
    let run = run.with_copies(0..280, |cell, nth| {
        cell.op = Some(names.get(nth).map_or(format!("op_{nth}"), |&name| name.to_owned()));
        if cell.op.as_deref() == Some("rope") {
            cell.verdict = congruence_schema::Verdict::error("It crashed.");
        }
    });
    run.into_ledger(&scratch);
    let server = scratch.serve();
    browser.open(&format!("{}/wall", server.url));
    let rows = browser.texts(".matrix tbody th");
    assert_eq!(rows[0], "rope");
    assert!(rows.contains(&"attention 5 ops".to_owned()), "{rows:?}");
    super::looks::assert_fits_the_screen(&browser, 30);
    let page = server.page("/?domain=attention");
    assert!(page.contains("paged_attention") && !page.contains(">conv2d</a>"));
}

#[test]
fn a_wall_with_too_many_rows_turns_its_pages_worst_first_and_does_not_grow() {
    let Some(browser) = Browser::start() else { return };
    let (scratch, [run]) = (Scratch::new(), sums([crate::fleet::SHORT]));
    let run = run.with_copies(0..100, |cell, nth| {
        cell.op = Some(format!("op_{nth:02}"));
        if nth != 99 {
            cell.verdict = congruence_schema::Verdict::error("It crashed.");
        }
    });
    run.into_ledger(&scratch);
    let server = scratch.serve();
    browser.open(&format!("{}/wall", server.url));
    let mut seen = Vec::new();
    for page in 1..=3 {
        browser.wait_for_text(".scope", &format!("Page {page} of 3"));
        seen.extend(browser.texts(".matrix tbody th"));
        super::looks::assert_fits_the_screen(&browser, if page < 3 { 34 } else { 32 });
    }
    let due = [99].into_iter().chain(0..99).map(|nth| format!("op_{nth:02}"));
    assert_eq!(seen, Vec::from_iter(due));

    // Each turn replaces every row. What is left after a collection is what the page holds on to.
    let held_after = |turns: usize| {
        for _ in 0..turns {
            let next = browser.evaluate("live.dataset.next");
            browser.hurry();
            browser.wait_until(&format!("live.dataset.next != {next}"));
        }
        browser.wait_for_text(".scope", "Page 3 of 3");
        (0..3).for_each(|_| drop(browser.devtools("HeapProfiler.collectGarbage", json!({}))));
        browser.devtools("Memory.getDOMCounters", json!({}))
    };
    let (early, late) = (held_after(9), held_after(90));
    for counter in ["documents", "nodes", "jsEventListeners"] {
        assert!(
            late[counter].as_u64().unwrap() <= early[counter].as_u64().unwrap(),
            "{early} {late}"
        );
    }
}
