//! The command line of a worker that is not this program: a user's own, or Python with the helper.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Cleanup, MemoryLimit};

/// The modules that every such worker can import.
const MODULES: [(&str, &str); 2] = [
    ("congruence.py", include_str!("../../python/congruence.py")),
    ("congruence_stock.py", include_str!("../../python/congruence_stock.py")),
];

/// How to start one worker.
#[derive(Debug, Clone)]
pub struct Invocation {
    pub(super) program: OsString,
    args: Vec<OsString>,
    /// Where it runs. A built-in worker has none, and gets no helper either.
    folder: Option<PathBuf>,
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
    pub fn new(program: &Path, args: Vec<OsString>, folder: &Path, timeout: Duration) -> Self {
        // Links are not followed, since a virtual environment's Python is one.
        let is_path = program.parent().is_some_and(|parent| parent != Path::new(""));
        let program = if is_path { folder.join(program) } else { program.to_owned() };
        Self { folder: Some(folder.to_owned()), ..Self::built_in(program.into(), args, timeout) }
    }

    /// The same, with another memory limit than the default.
    pub fn limited_to(self, memory_limit: MemoryLimit) -> Self {
        Self { memory_limit, ..self }
    }

    /// A Python that serves one function of a file. `arrays` is `numpy`, `torch` or `torch:DEVICE`.
    pub fn serving(mut self, file: &Path, function: &str, arrays: &str) -> Self {
        self.args = vec![
            "-c".into(),
            "import sys; del sys.path[0]; import congruence; congruence.main()".into(),
            file.into(),
            function.into(),
            arrays.into(),
        ];
        self
    }

    /// A Python that serves a library's own ops. `arrays` is as for [`Invocation::serving`].
    pub fn serving_stock(mut self, arrays: &str, threads: u32) -> Self {
        // The first place on the path is the working folder, whose `torch.py` is not PyTorch.
        let script =
            "import sys; del sys.path[0]; import congruence_stock; congruence_stock.main()";
        self.args = ["-c", script, arrays, &threads.to_string()].map(OsString::from).into();
        self
    }

    pub(super) fn built_in(program: OsString, args: Vec<OsString>, timeout: Duration) -> Self {
        Self { program, args, folder: None, timeout, memory_limit: MemoryLimit::default() }
    }

    pub(super) fn command(&self) -> io::Result<(Command, Option<Modules>)> {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        let Some(folder) = &self.folder else { return Ok((command, None)) };
        let modules = TempDir::with_prefix("congruence-")?;
        let cleanup = Cleanup::of_path(modules.path())?;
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
