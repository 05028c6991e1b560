//! Each mistake gets one clear message and exit code 2, and changes no file.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::harness::{BINARY, Scratch, text};

pub fn assert_refused(scratch: &Scratch, args: &str, message: &str) {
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
    assert_refused(&scratch, "collect --op exp --suite sparse", "nothing to collect");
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
    std::fs::copy(scratch.path("congruence.db"), scratch.path("other.db")).unwrap();
    assert_refused(&scratch, "export --output other.db", "is a database");
}

#[test]
fn an_export_keeps_a_log_that_it_is_added_to_and_the_mode_of_a_file_that_it_replaces() {
    let scratch = Scratch::new();
    scratch.json("collect --kernel embed_cpu");
    let path = scratch.path("log");
    std::fs::write(&path, "earlier\n").unwrap();
    let log = std::fs::File::options().append(true).open(&path).unwrap();
    assert!(scratch.command("export --output /dev/stdout").stdout(log).status().unwrap().success());
    assert!(std::fs::read_to_string(&path).unwrap().starts_with("earlier\n{"));

    set_mode(&path, 0o600);
    assert!(scratch.run("export --output log").status.success());
    assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn a_read_only_ledger_is_exported_and_refused_for_anything_else() {
    let scratch = Scratch::new();
    scratch.json("collect --kernel embed_cpu");
    // Root may write anywhere, so root runs a copy of the binary as nobody.
    let (programs, root) = (Scratch::new(), scratch.path("").metadata().unwrap().uid() == 0);
    let binary = programs.path("congruence");
    assert!(Command::new("cp").arg(BINARY).arg(&binary).status().unwrap().success());
    set_mode(&programs.path(""), 0o755);
    let run = |args: &str| {
        let mut command = Command::new(&binary);
        if root {
            command.uid(65_534);
        }
        command.args(args.split(' ')).current_dir(scratch.path("")).output().unwrap()
    };
    for (folder, file) in [(0o555, 0o666), (0o777, 0o444)] {
        set_mode(&scratch.path("congruence.db"), file);
        set_mode(&scratch.path(""), folder);
        assert!(text(&run("export").stdout).contains("embed_cpu"));
        for refused in WRITERS.map(run) {
            assert!(
                refused.status.code() == Some(2)
                    && text(&refused.stderr).contains("cannot be written")
            );
        }
        assert_eq!(scratch.files(), ["congruence.db", "congruence.db.key"]);
    }
    set_mode(&scratch.path("congruence.db"), 0);
    assert!(text(&run("export").stderr).contains("cannot be read"));
}

fn set_mode(path: &Path, mode: u32) {
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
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
        ("[[kernel]]\nname = \"mine\"\n", "a kernel needs one of library, wgsl"),
        (&"#".repeat(2 << 20), "over the limit"),
    ] {
        write(config);
        assert_refused(&scratch, "collect", message);
    }
    write("\u{feff}[collector]\r\nname = \"Köln\u{a0}1\"\r\n");
    assert_eq!(scratch.json("collect --kernel embed_cpu")["cells"][0]["collector"], "Köln 1");
}
