//! Each mistake gets one clear message and exit code 2, and changes no file.

use std::process::Stdio;

use crate::harness::{Scratch, text};

fn assert_refused(scratch: &Scratch, args: &str, message: &str) {
    let contents = || {
        let read = |name: String| (std::fs::read(scratch.path(&name)).ok(), name);
        scratch.files().into_iter().map(read).collect::<std::collections::BTreeSet<_>>()
    };
    let before = contents();
    let output = scratch.run(args);
    let said = text(&output.stderr);
    assert_eq!((output.status.code(), text(&output.stdout)), (Some(2), ""), "{args}: {said}");
    assert!(said.starts_with("error: ") && said.contains(message), "{args}: {said}");
    assert!(contents() == before, "{args} changed a file");
}

const WRITERS: [&str; 3] = ["collect", "serve --listen 127.0.0.1:0", "up --listen 127.0.0.1:0"];

#[test]
fn an_unknown_name_gets_the_nearest() {
    let scratch = Scratch::new();
    assert_refused(&scratch, "collect --op matmull", "the nearest is `matmul`");
    assert_refused(&scratch, "collect --backend web-gpu", "the nearest is `webgpu`");
    assert_refused(&scratch, "collect --kernel k_rop", "the nearest is `k_rope`");
    assert_refused(
        &scratch,
        "collect --op exp --suite sparse --axis runtime",
        "nothing to collect",
    );
}

#[test]
fn a_busy_port_or_a_bad_address_is_refused() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for verb in ["serve", "up"] {
        let args = format!("{verb} --listen {}", taken.local_addr().unwrap());
        assert_refused(&Scratch::new(), &args, "is already in use");
        assert_refused(&Scratch::new(), &format!("{verb} --listen 8477"), "takes HOST:PORT");
    }
}

#[test]
fn a_path_that_cannot_be_written_is_refused() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("file"), "").unwrap();
    for verb in WRITERS {
        assert_refused(
            &scratch,
            &format!("{verb} --ledger nowhere/a.db"),
            "its folder does not exist",
        );
        assert_refused(
            &scratch,
            &format!("{verb} --ledger file/a.db"),
            "file/a.db cannot be written",
        );
    }
    assert_refused(&scratch, "export", "congruence.db does not exist");
}

#[test]
fn a_file_that_is_not_a_ledger_is_left_alone() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("notes.txt"), "remember the milk\n".repeat(99)).unwrap();
    std::fs::write(scratch.path("byte"), "\n").unwrap();
    for verb in WRITERS.into_iter().chain(["export"]) {
        for file in ["notes.txt", "byte", "."] {
            assert_refused(
                &scratch,
                &format!("{verb} --ledger {file}"),
                "is not a Congruence ledger",
            );
        }
    }
}

#[test]
fn a_ledger_from_a_newer_version_is_left_alone() {
    let scratch = Scratch::new();
    scratch.json("collect --kernel embed_cpu");
    let mut bytes = std::fs::read(scratch.path("congruence.db")).unwrap();
    // SQLite's header keeps user_version at offset 60.
    bytes[60..64].copy_from_slice(&99_u32.to_be_bytes());
    std::fs::write(scratch.path("congruence.db"), bytes).unwrap();
    for verb in WRITERS.into_iter().chain(["export"]) {
        assert_refused(&scratch, verb, "format 99, from a newer version");
    }
}

#[test]
fn an_export_never_overwrites_its_ledger() {
    let scratch = Scratch::new();
    scratch.json("collect --kernel embed_cpu");
    std::os::unix::fs::symlink("congruence.db", scratch.path("link")).unwrap();
    for output in ["congruence.db", "./congruence.db-wal", "link"] {
        assert_refused(&scratch, &format!("export --output {output}"), "is the ledger itself");
    }
    assert_refused(&scratch, "export --output nowhere/audit.json", "its folder does not exist");
}

#[test]
fn a_reader_that_goes_away_is_no_error_and_opens_no_gate() {
    let scratch = Scratch::new();
    for (args, code) in [("collect --backend cuda --fail-on fail", 1), ("export", 0)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = scratch.command(args).stdout(writer).stderr(Stdio::null()).status().unwrap();
        assert_eq!(status.code(), Some(code), "{args}");
    }
}

#[test]
fn a_config_is_read_as_windows_saves_it_and_refused_where_it_is_wrong() {
    let scratch = Scratch::new();
    let write = |text: &str| std::fs::write(scratch.path("congruence.toml"), text).unwrap();
    assert_refused(&scratch, "collect --config other.toml", "other.toml cannot be used");
    for (config, message) in [
        ("[collector]\nnmae = \"lab\"\n", "unknown field `nmae`"),
        ("[collector]\ntimeout_seconds = 0\n", "line 2"),
        ("[collector]\nname = \" \"\n", "1 to 100 characters"),
        ("[[kernel]]\nname = \"mine\"\n", "unknown field `kernel`"),
        (&"#".repeat(2 << 20), "over the limit"),
    ] {
        write(config);
        assert_refused(&scratch, "collect", message);
    }
    write("\u{feff}[collector]\r\nname = \"Köln 1\"\r\n");
    assert_eq!(scratch.json("collect --kernel embed_cpu")["cells"][0]["collector"], "Köln 1");
}
