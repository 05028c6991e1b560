//! What a user's kernel runs, read afresh for each run.

use std::path::{Path, PathBuf};

use congruence_runners::{
    CudaProgram, CudaText, Invocation, Launch, LibraryProgram, MathMode, MslProgram, Program,
    workgroup_size,
};
use congruence_schema::{Hash, grouped};

use crate::walk::read_at_most;

/// A source goes whole into the header of each request.
pub(super) const MAX_SOURCE: u64 = 2 << 20;

const MAX_LIBRARY: u64 = 1 << 30;

#[derive(Debug)]
pub(crate) enum Body {
    Library(LibraryProgram),
    Text {
        path: PathBuf,
        language: Language,
        launch: Launch,
        block: Option<[String; 3]>,
        shared_bytes: Option<String>,
    },
    /// A worker of its own, and the source that it serves if that is known.
    Command {
        invocation: Invocation,
        file: Option<PathBuf>,
    },
}

#[derive(Debug)]
pub(crate) enum Language {
    Wgsl,
    Cuda { flags: Vec<String> },
    Metal { math: MathMode },
}

impl Body {
    /// The program, and the hash of its file. The error is a sentence.
    pub(crate) fn load(&self) -> Result<(Program, Option<Hash>), String> {
        let (path, language, launch, block, shared_bytes) = match self {
            Self::Library(program) => {
                let hash = Hash::of(read(&program.path, MAX_LIBRARY)?);
                return Ok((Program::Library(program.clone()), Some(hash)));
            }
            Self::Command { file, .. } => {
                let bytes = file.as_deref().map(|file| read(file, MAX_SOURCE)).transpose()?;
                return Ok((Program::Command, bytes.map(Hash::of)));
            }
            Self::Text { path, language, launch, block, shared_bytes } => {
                (path, language, launch.clone(), block.clone(), shared_bytes.clone())
            }
        };
        let (bytes, block) = (read(path, MAX_SOURCE)?, block.unwrap_or_default());
        let source = congruence_schema::without_bom(&String::from_utf8_lossy(&bytes)).to_owned();
        if source.contains('\0') {
            return Err(format!("{} is not UTF-8 text: it holds a zero byte.", path.display()));
        }
        let program = match language {
            Language::Wgsl => {
                check_block(&source, &launch.entry, &block)?;
                Program::Wgsl { source, launch }
            }
            Language::Cuda { flags } => {
                // nvcc looks beside a file for what it includes.
                let beside = path.parent().map(|folder| format!("-I{}", folder.display()));
                let options = flags.iter().cloned().chain(beside).collect();
                let is_ptx = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("ptx"));
                let text = if is_ptx { CudaText::Ptx } else { CudaText::Nvcc };
                Program::Cuda(CudaProgram { source, launch, block, options, shared_bytes, text })
            }
            &Language::Metal { math } => {
                Program::Msl(MslProgram { source, launch, block, shared_bytes, math })
            }
        };
        Ok((program, Some(Hash::of(bytes))))
    }
}

/// A shader states its own block, so one in the config can only repeat it.
fn check_block(source: &str, entry: &str, block: &[String; 3]) -> Result<(), String> {
    let numbers = block.each_ref().map(|size| size.trim().parse::<u32>().ok());
    match (numbers, workgroup_size(source, entry)) {
        ([Some(x), Some(y), Some(z)], Some(declared)) if [x, y, z] != declared => Err(format!(
            "The config's block is {:?}, and the shader's workgroup size is {declared:?}.",
            [x, y, z]
        )),
        _ => Ok(()),
    }
}

pub(super) fn read(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let problem = |why: String| format!("{} cannot be read: {why}.", path.display());
    // Opening a pipe would wait for its writer.
    match path.metadata().map_err(|error| problem(error.to_string()))? {
        facts if !facts.is_file() => return Err(problem("it is not a file".to_owned())),
        facts if facts.len() > limit => {
            return Err(problem(format!("it is over the limit of {} bytes", grouped(limit))));
        }
        _ => {}
    }
    read_at_most(path, limit).map_err(|error| problem(error.to_string()))
}
