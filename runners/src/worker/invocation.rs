//! The command line of a worker that is not this program: a user's own, or Python with the helper.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Cleanup, MemoryLimit};

macro_rules! modules {
    ($($folder:literal: $($name:literal)+;)+) => {
        &[$($(($name, include_str!(concat!($folder, $name))),)+)+]
    };
}

/// The modules that every such worker can import.
const MODULES: &[(&str, &str)] = modules! {
    "../../../python/": "congruence/__init__.py" "congruence/_libraries.py" "congruence/_worker.py";
    "../../python/":
        "congruence_stock/__init__.py"
        "congruence_stock/attention.py"
        "congruence_stock/backward.py"
        "congruence_stock/common.py"
        "congruence_stock/elementwise.py"
        "congruence_stock/ggml.py"
        "congruence_stock/images.py"
        "congruence_stock/layout.py"
        "congruence_stock/products.py"
        "congruence_stock/quantised.py"
        "congruence_stock/rows.py"
        "congruence_stock/science.py"
        "congruence_stock/signals.py"
        "congruence_stock/tracking.py";
};

/// How to start one worker.
#[derive(Debug, Clone)]
pub struct Invocation {
    pub(super) program: OsString,
    pub(super) args: Vec<OsString>,
    /// Where it runs. A built-in worker has none, and gets no helper either.
    pub(super) folder: Option<PathBuf>,
    pub(super) timeout: Duration,
    pub(super) memory_limit: MemoryLimit,
}

/// The folder of helper modules, which must last as long as its process and no longer.
pub(super) type Modules = (TempDir, Cleanup);

impl Invocation {
    /// Its program and its arguments.
    pub fn words(&self) -> impl Iterator<Item = &Path> {
        [&self.program].into_iter().chain(&self.args).map(Path::new)
    }

    /// A program that speaks the worker protocol. It runs in `folder`, to which a program with a
    /// slash in its name is relative, and has the Python helper on its `PYTHONPATH`.
    pub fn new(
        program: &Path,
        args: Vec<OsString>,
        folder: &Path,
        timeout: Duration,
        memory_limit: MemoryLimit,
    ) -> Self {
        // Links are not followed, since a virtual environment's Python is one.
        let is_path = program.parent().is_some_and(|parent| parent != Path::new(""));
        let program = if is_path { folder.join(program) } else { program.to_owned() };
        let folder = Some(folder.to_owned());
        Self { program: program.into(), args, folder, timeout, memory_limit }
    }

    /// This Python, made to run the `main` of one of the helper's modules on its arguments.
    pub fn serving(mut self, module: &str) -> Self {
        // The first place on the path is the working folder, whose `torch.py` is not PyTorch.
        let script = format!("import sys; del sys.path[0]; import {module}; {module}.main()");
        self.args.splice(..0, ["-c".into(), script.into()]);
        self
    }

    pub(super) fn command(&self) -> io::Result<(Command, Option<Modules>)> {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        let Some(folder) = &self.folder else { return Ok((command, None)) };
        let modules = TempDir::with_prefix("congruence-")?;
        let cleanup = Cleanup::of_path(modules.path())?;
        for package in ["congruence", "congruence_stock"] {
            std::fs::create_dir(modules.path().join(package))?;
        }
        for (name, text) in MODULES {
            std::fs::write(modules.path().join(name), text)?;
        }
        let inherited = std::env::var_os("PYTHONPATH").filter(|paths| !paths.is_empty());
        let inherited = inherited.iter().flat_map(std::env::split_paths);
        let paths = std::env::join_paths([modules.path().to_owned()].into_iter().chain(inherited));
        command.current_dir(folder).env("PYTHONPATH", paths.map_err(io::Error::other)?);
        command.env("CONGRUENCE_CPU", crate::cpu::model());
        // With this set, there would be no working folder on the path to take off it.
        command.env_remove("PYTHONSAFEPATH");
        Ok((command, Some((modules, cleanup))))
    }
}
