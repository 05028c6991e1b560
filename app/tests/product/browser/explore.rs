//! Finding a cell, as a person does.

use serde_json::json;

use super::Browser;
use crate::fleet::{FORWARD, SHORT, build, collector};
use crate::harness::{Scratch, Server};

/// 5 red cells of `sum` that were green, beside 20 or more of the built-in exp and abs.
pub(super) fn broken_lab() -> (Scratch, Server) {
    let lab = collector("lab", FORWARD);
    lab.json("collect");
    build(&lab, SHORT);
    lab.json("collect");
    lab.write("built-in.toml", "[collector]\nname = 'bench'");
    lab.json("collect --config built-in.toml --op exp,abs --backend cpu,cuda,metal");
    let server = lab.serve();
    (lab, server)
}

#[test]
fn a_click_on_the_wall_leads_to_the_cause_and_a_line_to_copy() {
    let Some(browser) = Browser::start() else { return };
    let (_lab, server) = broken_lab();
    browser.open(&format!("{}/wall", server.url));
    assert_eq!(browser.texts("#news .words"), ["▼ 5 broke"]);
    browser.click("a.tile.failed.broke");
    browser.wait_for_text(".causes", "tail proven");
    browser.click("[data-copy]");
    browser.wait_for_text("[data-copy]", "Copied");
    let line = browser.evaluate("'congruence replay ' + location.pathname.split('/').pop()");
    let copied = browser.evaluate("getSelection().toString()");
    let (copied, line) = (copied.as_str().unwrap(), line.as_str().unwrap());
    assert!(
        copied.starts_with(&format!("{line} --ledger /")) && copied.ends_with(".toml"),
        "{copied}"
    );

    browser.click("[data-key=json] summary");
    browser.evaluate("document.querySelector('h1').textContent = 'outdated'");
    browser.hurry();
    browser.wait_for_text("h1", "reduce_sum");
    assert_eq!(browser.evaluate("document.querySelector('[data-key=json]').open"), true);
    assert_eq!(browser.complaints(), "");
}

#[test]
fn filters_live_in_the_url_and_outlast_a_refresh() {
    let Some(browser) = Browser::start() else { return };
    let (lab, server) = broken_lab();
    let kernels = || {
        let mut names = browser.texts(".cells a.name");
        names.sort();
        names.dedup();
        names
    };
    for (query, due) in [
        ("backend=cpu&verdict=identical&q=EXP", &["exp_cpu"][..]),
        ("open=1", &["exp_cpu_native", "sum"]),
        ("changed=1&open=1&collector=lab", &["sum"]),
        ("cause=tail&dtype=f32&oracle=reference", &["sum"]),
        ("backend=metal&op=abs", &["k_abs"]),
        ("q=no+such+kernel", &[]),
    ] {
        browser.open(&format!("{}/?{query}", server.url));
        assert_eq!(kernels(), due, "{query}");
    }

    browser.resize(1280, 600);
    browser.open(&format!("{}/?backend=cpu", server.url));
    assert_eq!(browser.evaluate("document.querySelector('[name=backend]').value"), "cpu");
    browser.click("[name=outcome] [value=failed]");
    browser.wait_until("document.querySelectorAll('.cells tbody tr').length == 5");
    assert_eq!(browser.evaluate("location.search"), "?backend=cpu&outcome=failed");
    browser.evaluate("history.back()");
    browser.wait_until("document.querySelector('[name=outcome]').value == ''");
    browser.wait_for_text("#cells h2", "27 of");

    for (order, first) in [("descending", "262,144"), ("ascending", "1")] {
        browser.click(".cells th:nth-child(5) a");
        browser
            .wait_until(&format!("!!document.querySelector('th:nth-child(5)[aria-sort={order}]')"));
        assert_eq!(browser.texts(".cells td:nth-child(5)")[0], first);
    }
    browser.type_into("body", "/");
    browser.type_into(":focus", "cpu ");
    browser.wait_until("location.search == '?q=cpu+&backend=cpu&sort=-floats'");

    // A new op, a new notice above the form, and a new option in one of its menus.
    browser.evaluate("(document.querySelector('[name=q]').value += 'unsent', scrollTo(0, 300))");
    let top = browser.evaluate("scrollY");
    lab.json("collect --config built-in.toml --op neg --backend cpu --profile nightly --dtype f16 --suite normal --shard 0/2");
    browser.wait_for_text(".notice", "A split run is incomplete");
    assert_eq!(
        browser.evaluate(
            "[document.activeElement.value, document.querySelector('[name=backend]').value]"
        ),
        json!(["cpu unsent", "cpu"])
    );
    assert!(top == 300 && browser.evaluate("scrollY >= 300") == true);

    browser.open(&format!("{}/?view=ops", server.url));
    assert_eq!(browser.texts("#cells td:nth-child(-n+2)")[..2], ["abs", "both"]);
    assert_eq!(browser.complaints(), "");
}
