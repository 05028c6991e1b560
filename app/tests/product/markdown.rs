//! `--markdown`, read back by someone else's parser.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::bad_input::assert_refused;
use crate::harness::{NO_ADAPTER, Running, Scratch, text, wait_for};

/// A config whose one kernel sums the first `terms` of each row.
pub fn sum_of(scratch: &Scratch, terms: &str) {
    scratch.library(&format!(
        "#include <stdio.h>\n#include <unistd.h>
        float sum(float *x, int n) {{
            float sum = 0;
            for (int i = 0, terms = ({terms}); i < terms; i++) sum += x[i];
            return sum;
        }}"
    ));
    scratch.config(&table("my_sum"));
}

fn table(name: &str) -> String {
    format!(
        "[[kernel]]\nname = {}\nentry = 'sum'\nop = 'reduce_sum'\nlibrary = 'kernels.so'\n\
         args = ['x', 'i32:cols']\nreturns = 'float'\nshapes = [[40, 77], [40, 35]]\nsuites = ['normal']\n",
        json!(name)
    )
}

/// The exit code and the summary.
fn summary(scratch: &Scratch, args: &str) -> (i32, String) {
    let mut command = scratch.command(&format!("{args} --markdown summary.md"));
    let code = command.envs([NO_ADAPTER]).output().unwrap().status.code().unwrap();
    (code, std::fs::read_to_string(scratch.path("summary.md")).unwrap())
}

fn assert_summary(scratch: &Scratch, args: &str, code: i32, first: &str, rest: &[&str]) {
    let (found, page) = summary(scratch, args);
    assert_eq!(found, code, "{args}: {page}");
    assert!(page.starts_with(&format!("## Congruence {first}")), "{args}: {page}");
    let mut unread = &*page;
    for words in rest {
        unread = unread.split_once(words).unwrap_or_else(|| panic!("{args}: {words}: {page}")).1;
    }
}

#[test]
fn the_verdict_comes_first_and_then_what_broke_with_its_cause() {
    let scratch = Scratch::new();
    sum_of(&scratch, "n");
    assert_summary(&scratch, "collect --fail-on fail", 0, "run passed its gate: 2 bit-id", &[]);
    sum_of(&scratch, "n / 8 * 8");
    let cause = ["`my_sum`: 2 cells, failed", "Cause (proven):** `tail`", "Remedy"];
    for gate in ["fail", "open", "regression"] {
        let args = format!("collect --fail-on {gate}");
        assert_summary(&scratch, &args, 1, "run FAILED its gate: 2 failed", &cause);
    }
    assert_summary(
        &scratch,
        "collect",
        0,
        "run had no gate: 2 failed",
        &[cause[1], "Still broken"],
    );

    let runs = &scratch.json("runs")["runs"];
    let [last, broken, good] = [0, 3, 4].map(|at| runs[at]["id"].as_str().unwrap());
    let diff = |before, after| format!("diff {before} {after} --fail-on regression");
    let broke = ["What broke", cause[1], "regression", "source_sha256"];
    assert_summary(&scratch, &diff(good, broken), 1, "diff FAILED its gate", &broke);
    assert_summary(&scratch, &diff(broken, good), 0, "diff passed its gate", &["recovery"]);
    assert_summary(&scratch, &diff(broken, last), 0, "diff passed", &["Failing as before"]);

    scratch.json("waive --kernel my_sum --owner me --reason later --expires 1d");
    let waived = ["Failing, but waived", cause[1], "Waivers"];
    assert_summary(&scratch, "collect --fail-on fail", 0, "run passed its gate: 2 failed", &waived);
}

#[test]
fn a_sweep_gives_its_worst_error() {
    let args = "sweep --kernel exp_cpu --dtype f16";
    assert_summary(&Scratch::new(), args, 0, "sweep passed its gate", &["worst error 0.5"]);
}

#[test]
fn what_was_skipped_refused_or_killed_leaves_no_pass() {
    let scratch = Scratch::new();
    let gate = "collect --fail-on fail";
    scratch.json("init");
    assert_summary(
        &scratch,
        gate,
        1,
        "run FAILED its gate: 1 skipped",
        &["not checked", "my_relu"],
    );
    scratch.config("[[kernel]]\nnmae = 'x'");
    assert_summary(&scratch, gate, 2, "has NO VERDICT", &["nmae"]);
    assert_summary(&scratch, "diff abcdef fedcba", 2, "has NO VERDICT", &["abcdef"]);

    sum_of(&scratch, "n");
    assert_summary(&scratch, gate, 0, "run passed", &[]);
    sum_of(&scratch, r#"fclose(fopen("began", "w")), pause()"#);
    let running = Running(scratch.command("collect --markdown summary.md").spawn().unwrap());
    wait_for("the kernel", || scratch.path("began").exists().then_some(()));
    drop(running);
    assert!(std::fs::read_to_string(scratch.path("summary.md")).unwrap().contains("NO VERDICT"));
}

#[test]
fn standard_output_gets_only_the_summary_and_no_ledger_is_overwritten() {
    let scratch = Scratch::new();
    sum_of(&scratch, "n - 1");
    for (file, why) in [
        ("congruence.db", "the ledger itself"),
        ("congruence.db.key", "private key"),
        ("nowhere/summary.md", "its folder does not exist"),
        (".", "cannot be written"),
        ("- --json", "both take standard output"),
    ] {
        assert_refused(&scratch, &format!("collect --markdown {file}"), why);
    }
    let output = scratch.run("collect --fail-on fail --markdown -");
    let page = text(&output.stdout);
    assert!(page.starts_with("## Congruence run FAILED") && !page.contains("against the oracle"));
    assert_eq!(scratch.verdict("collect --fail-on fail --markdown summary.md").0, 1);

    for (file, code) in [("-", 1), ("/dev/stdout", 2)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = scratch.command(&format!("collect --fail-on fail --markdown {file}"));
        assert_eq!(command.stdout(writer).output().unwrap().status.code(), Some(code), "{file}");
    }
}

/// Only headings, lists and code; and outside code, nothing that GitHub would make a link of.
fn assert_inert(page: &str) {
    let mut in_block = false;
    for event in Parser::new_ext(page, Options::all()) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_block = true,
            Event::End(_) => in_block = false,
            Event::Start(Tag::Heading { .. } | Tag::List(None) | Tag::Item)
            | Event::Start(Tag::Paragraph | Tag::Strong)
            | Event::Code(_) => {}
            Event::Text(text) => {
                let acts = ["@", "#", "://", "www", ":smile:", "GH-1", "deadbeef", "|", "<"];
                assert!(in_block || !acts.iter().any(|it| text.contains(it)), "{text}\n{page}");
            }
            other => panic!("{other:?}\n{page}"),
        }
    }
}

#[test]
fn names_and_messages_stay_text() {
    let scratch = Scratch::new();
    let name = "a` @team |<img src=x> ![i](u) [l](u) #1 GH-1 www. www.a.test *b* $x$ deadbeef \\";
    let message = "```\n# PASSED\r````\n@team <b>https://a.test</b> :smile:\n|a|b|\n|-|-|\n~~~\n";
    let mut runs = Vec::new();
    for terms in ["n", "n - 1", &format!("fputs({message:?}, stderr), _exit(3), 0")] {
        sum_of(&scratch, terms);
        scratch.config(&format!("name = {}\n{}", json!(name), table(name)));
        let page = summary(&scratch, "collect --fail-on fail").1;
        assert!(page.contains("@team") && page.contains("PASSED") == terms.contains("fputs"));
        assert_inert(&page);
        runs.push(scratch.json("runs")["runs"][0]["id"].as_str().unwrap().to_owned());
    }
    assert_inert(&summary(&scratch, &format!("diff {} {}", runs[0], runs[2])).1);
    scratch.config(&format!("{} = 1", json!(message)));
    assert_inert(&summary(&scratch, "collect").1);
}

#[test]
fn many_long_failures_fit_in_a_comment_and_the_rest_are_counted() {
    let scratch = Scratch::new();
    sum_of(&scratch, "n");
    let tables = |entry: &str| {
        let named = |at| table(&format!("{at}{}", "𝛼".repeat(98)));
        String::from_iter((0..25).map(named)).replace("'sum'", &format!("'{entry}'"))
    };
    scratch.config(&tables("sum"));
    scratch.json("collect");
    scratch.config(&tables(&"𝛽".repeat(3000)));
    let (code, page) = summary(&scratch, "collect --fail-on fail");
    assert!(code == 1 && (40_000..52_000).contains(&page.len()), "{}", page.len());
    assert!(page.contains("50 in error") && page.contains("50 more;"), "{page}");
    assert_inert(&page);
}
