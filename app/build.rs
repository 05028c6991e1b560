//! Records the commit and the compiler, which every run then carries.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let rustc = output(&std::env::var("RUSTC").unwrap_or_default(), &["--version"]);
    println!("cargo::rustc-env=CONGRUENCE_RUSTC={}", rustc.as_deref().unwrap_or("unknown"));

    // An unpacked archive inside some other repository must not borrow that one's commit.
    if !Path::new("../.git").exists() {
        return;
    }
    if let Some(commit) = output("git", &["rev-parse", "HEAD"]) {
        println!("cargo::rustc-env=CONGRUENCE_COMMIT={commit}");
    }
    if let Some(log) = output("git", &["rev-parse", "--git-path", "logs/HEAD"]) {
        println!("cargo::rerun-if-changed={log}");
    }
}

fn output(program: &str, args: &[&str]) -> Option<String> {
    let output =
        Command::new(program).args(args).output().ok().filter(|done| done.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}
