//! Giving the binary another clock.

use std::process::Command;

use crate::harness::{have, text};

/// The variable that loads libfaketime, which `FAKETIME` or `FAKETIME_TIMESTAMP_FILE` then sets.
pub fn faketime() -> Option<(&'static str, String)> {
    let asked =
        Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output();
    let library = asked.ok().filter(|it| it.status.success());
    have("faketime", library.is_some());
    Some(("LD_PRELOAD", text(&library?.stdout).trim().to_owned()))
}
