//! A collector with one small kernel, and a server for it to push to.

use std::net::TcpListener;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;

use crate::harness::{Scratch, Server, list, text};

/// Ways to sum a row: with the reference's bits, in two other orders, and wrongly.
pub const FORWARD: &str = "for (int i = 0; i < cols; i++) sum += x[i];";
pub const BACKWARD: &str = "for (int i = cols; i--;) sum += x[i];";
pub const ROTATED: &str = "for (int i = 0; i < cols; i++) sum += x[(i + cols / 2) % cols];";
pub const SHORT: &str = "for (int i = 1; i < cols; i++) sum += x[i];";

pub const KERNEL: &str = "[[kernel]]\nname = 'sum'\nop = 'reduce_sum'\nlibrary = 'kernels.so'\n\
                          args = ['x', 'out', 'i32:rows', 'i32:cols']\n\
                          suites = ['normal', 'ragged', 'sparse']\n";

/// A folder whose config has the kernel `sum`, under a collector's name.
pub fn collector(name: &str, way: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.config(&format!("name = {}\n{KERNEL}", Value::from(name)));
    build(&scratch, way);
    scratch
}

pub fn build(scratch: &Scratch, way: &str) {
    scratch.library(&format!(
        "void sum(float *x, float *out, int rows, int cols) {{
             for (int r = 0; r < rows; r++, x += cols) {{ float sum = 0; {way} out[r] = sum; }}
         }}"
    ));
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

/// The entries of one kind in an export.
pub fn entries(export: &Value, kind: &str) -> Vec<Value> {
    let all = list(&export["entries"]).iter();
    let all = all.map(|it| serde_json::from_str::<Value>(string(&it["bytes"])).unwrap());
    all.filter(|entry| entry["entry"] == kind).collect()
}

#[track_caller]
pub fn assert_ends(output: &Output, code: i32, words: &str) {
    let said = [text(&output.stdout), text(&output.stderr)].concat();
    assert!(
        output.status.code() == Some(code) && said.contains(words),
        "{}: {said}",
        output.status
    );
}

/// A server's folder, with a token named `lab` and an address that outlasts a restart.
pub struct Hub {
    pub scratch: Scratch,
    pub url: String,
    pub token: String,
}

impl Hub {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        let token = string(&scratch.json("token create lab")["token"]).to_owned();
        Self { scratch, url: format!("http://127.0.0.1:{}", spare_port()), token }
    }

    /// The arguments of `serve`, with any further ones after a space.
    pub fn serving(&self, more: &str) -> String {
        format!("serve --listen {}{more}", self.url.rsplit('/').next().unwrap())
    }

    pub fn start(&self, more: &str) -> Server {
        Server::start(&mut self.scratch.command(&self.serving(more)))
    }

    /// A collector's command, with the token, and with the server's address in place of `URL`.
    pub fn client(&self, collector: &Scratch, args: &str) -> Command {
        let mut command = collector.command(&args.replace("URL", &self.url));
        command.env("CONGRUENCE_TOKEN", &self.token);
        command
    }

    pub fn bearer(&self) -> String {
        format!("Bearer {}", self.token)
    }

    /// Checks that every ledger verifies, and that the server has each collector's runs and cells,
    /// once each, and no others.
    pub fn assert_holds(&self, collectors: &[&Scratch]) {
        let ids = |ledgers: &[&Scratch]| {
            let mut found = Vec::new();
            for ledger in ledgers {
                assert_eq!(ledger.json("verify")["verified"], true);
                let export = ledger.json("export");
                let runs = list(&export["runs"]).iter().map(|it| (&it["id"], &it["finished_at"]));
                let cells = list(&export["cells"]).iter().map(|it| (&it["id"], &it["run"]));
                found.extend(runs.chain(cells).map(|(id, fact)| format!("{id} {fact}")));
            }
            found.sort();
            found
        };
        assert_eq!(ids(&[&self.scratch]), ids(collectors));
    }
}

/// A port below those that the system hands out, so that none takes it while its server is down.
fn spare_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || std::process::id().wrapping_mul(100) + TRIED.fetch_add(1, Ordering::Relaxed);
    let mut ports = std::iter::repeat_with(|| (20_000 + next() % 10_000) as u16);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
