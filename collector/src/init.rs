//! A first config, with a kernel that works.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use congruence_ledger::Draft;

use crate::config::DEFAULT_FILE;

const CONFIG: &str = include_str!("../starter/congruence.toml");
const KERNEL: (&str, &str) = ("my_relu.wgsl", include_str!("../starter/my_relu.wgsl"));

/// A file that could not be written.
#[derive(Debug, thiserror::Error)]
#[error("{} cannot be written: {problem}", path.display())]
pub struct InitError {
    path: PathBuf,
    problem: String,
}

/// Writes a commented config, by default `congruence.toml`, and its kernel beside it. It writes
/// both or neither, and replaces nothing.
pub fn init(named: Option<&Path>) -> Result<[PathBuf; 2], InitError> {
    let config = named.unwrap_or(Path::new(DEFAULT_FILE)).to_owned();
    let kernel = config.with_file_name(KERNEL.0);
    create(&config, CONFIG)?;
    create(&kernel, KERNEL.1).inspect_err(|_| drop(std::fs::remove_file(&config)))?;
    Ok([config, kernel])
}

fn create(path: &Path, text: &str) -> Result<(), InitError> {
    let written = Draft::of(path, 0o666).and_then(|draft| {
        draft.file().write_all(text.as_bytes())?;
        draft.create()
    });
    let taken = "it is there already\nhelp: move it away, or run `init` in another folder";
    let problem = |error: io::Error| match error.kind() {
        io::ErrorKind::AlreadyExists => taken.to_owned(),
        _ => error.to_string(),
    };
    written.map_err(|error| InitError { path: path.to_owned(), problem: problem(error) })
}
