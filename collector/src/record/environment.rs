//! The host and the build, as a run records them.

use congruence_schema::{Build, Hash, Host};
use sysinfo::System;

pub(crate) fn host() -> Host {
    let known = |fact: Result<String, _>| fact.unwrap_or_else(|_| "unknown".to_owned());
    Host {
        name: known(System::host_name()),
        os: known(System::long_os_version()),
        kernel: known(System::kernel_version()),
        arch: std::env::consts::ARCH.to_owned(),
    }
}

/// Describes the running program, given what only its own build script can know.
pub fn describe_build(commit: Option<&str>, rustc: &str) -> Build {
    let executable = std::env::current_exe().and_then(std::fs::read);
    Build {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        commit: commit.map(str::to_owned),
        rustc: rustc.to_owned(),
        executable_sha256: executable.ok().map(|bytes| Hash::of(bytes).to_string()),
    }
}
