//! No escape sequence in users' text reaches a terminal.

use std::process::{Command, Stdio};

use crate::harness::{BINARY, Scratch, have_program};

/// They set a window's title, and clear the screen with a C1 control.
const SEQUENCES: [&str; 2] = ["\u{1b}]0;changed\u{7}", "\u{9b}2J"];

/// What the binary shows on a terminal.
fn on_a_terminal(scratch: &Scratch, args: &str) -> String {
    let mut python = Command::new("python3");
    python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", BINARY]).args(args.split(' '));
    python.current_dir(scratch.path("")).env("TERM", "xterm").env_remove("NO_COLOR");
    String::from_utf8(python.stdin(Stdio::null()).output().unwrap().stdout).unwrap()
}

#[test]
fn a_name_is_shown_without_its_escape_sequences_wherever_it_is_printed() {
    if !have_program("python3") {
        return;
    }
    let (scratch, name) = (Scratch::new(), format!("my{}kernel", SEQUENCES.concat()));
    scratch.library("#include <unistd.h>\nvoid slow(float *x, float *y) { usleep(100000); }");
    scratch.config(&format!(
        "[[kernel]]\nname = {}\nentry = 'slow'\nop = 'neg'\nlibrary = 'kernels.so'\nargs = ['x', 'out']",
        serde_json::json!(name)
    ));
    for (args, expected) in [
        ("collect", "Collecting"),
        ("collect --json", "\\u009b2Jkernel"),
        ("export --format csv", "2Jkernel"),
        ("export --format status --output /dev/stdout", "2Jkernel"),
        (&format!("collect --backend {name}"), "invalid value"),
        (&format!("check {name} {name}"), "2Jkernel"),
    ] {
        let shown = on_a_terminal(&scratch, args);
        assert!(shown.contains(expected), "{args:?}: {shown:?}");
        assert!(!SEQUENCES.iter().any(|it| shown.contains(it)), "{args:?}: {shown:?}");
    }
    let piped = scratch.run("export --format csv").stdout;
    assert!(String::from_utf8(piped).unwrap().contains(&name));
}
