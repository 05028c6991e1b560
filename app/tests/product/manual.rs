//! Completions and man pages, read by the programs that they are for.

use std::process::{Command, Stdio};

use crate::bad_input::assert_refused;
use crate::harness::{Scratch, have_program, text};

/// What bash offers for the last word of a line.
fn offered(scratch: &Scratch, line: &str) -> Vec<String> {
    let script = r#"source ./script; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _congruence congruence "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
        echo "${COMPREPLY[@]}""#;
    let mut bash = Command::new("bash");
    bash.args(["-c", script, "bash", "congruence"]).args(line.split(' '));
    let output = bash.current_dir(scratch.path("")).output().unwrap();
    text(&output.stdout).split_whitespace().map(str::to_owned).collect()
}

#[test]
fn bash_completes_verbs_flags_and_names_and_no_hidden_verb() {
    let scratch = Scratch::new();
    scratch.write("congruence.toml", "not a config");
    for shell in ["elvish", "fish", "powershell", "zsh", "bash"] {
        let output = scratch.run(&format!("completions {shell}"));
        assert!(output.status.success(), "{}", text(&output.stderr));
        let script = text(&output.stdout);
        assert!(script.contains("markdown") && !script.contains("reaper"), "{shell}");
        scratch.write("script", script);
    }
    assert_refused(&scratch, "completions tcsh", "fish");
    if !have_program("bash") {
        return;
    }
    for (line, expected) in [
        ("w", "waive"),
        ("collect --mark", "--markdown"),
        ("diff --led", "--ledger"),
        ("collect --backend w", "webgpu"),
        ("sweep --op softs", "softsign"),
        ("collect --fail-on r", "regression"),
        ("token rev", "revoke"),
        ("zoo split-", "split-k"),
    ] {
        assert_eq!(offered(&scratch, line), [expected], "{line}");
    }
}

#[test]
fn each_verb_has_a_page_with_its_flags() {
    let scratch = Scratch::new();
    scratch.json("man --output man1");
    let page = |name: &str| std::fs::read_to_string(scratch.path(&format!("man1/{name}.1")));
    let help = scratch.run("--help").stdout;
    let verbs = text(&help).lines().skip_while(|it| *it != "Commands:").skip(1);
    let verbs = Vec::from_iter(verbs.map_while(|it| it.split_whitespace().next()));
    assert!(verbs.contains(&"collect"), "{verbs:?}");
    for verb in verbs.into_iter().filter(|it| *it != "help") {
        let printed = scratch.run(&format!("man {verb}")).stdout;
        assert_eq!(text(&printed).trim(), page(&format!("congruence-{verb}")).unwrap().trim());
    }
    assert!(page("congruence-collect").unwrap().contains(r"\-\-fail\-on"));
    assert!(page("congruence-worker").is_err());
    assert!(text(&scratch.run("man").stdout).contains(r"congruence\-collect(1)"));
    assert!(text(&scratch.run("man token create").stdout).contains(".TH congruence-token-create"));

    assert_refused(&scratch, "man colect", "the nearest is `collect`");
    assert_refused(&scratch, "man collect all", "no verbs of its own");
    assert_refused(&scratch, "man --output man1/congruence.1", "cannot be written");
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    for args in ["completions zsh", "man"] {
        let (scratch, (reader, writer)) = (Scratch::new(), std::io::pipe().unwrap());
        drop(reader);
        let output = scratch.command(args).stdout(Stdio::from(writer)).output().unwrap();
        assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), ""));
    }
}
