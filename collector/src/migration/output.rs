//! What one side emitted, from a command, a file or a pin.

use std::path::Path;

use super::process;
use crate::Config;
use crate::config::migration::{Generator, Migration, Origin};
use crate::source::{self, File, Language, Side};

/// One side of a comparison.
pub(crate) struct Output {
    pub label: String,
    /// Its files and their kernels, or a sentence that says why there are none.
    pub emitted: Result<(Vec<File>, Side), String>,
}

impl Output {
    /// Runs a generator, or reads its file.
    pub async fn of(migration: &Migration, generator: &Generator, config: &Config) -> Self {
        let (label, language) = (generator.label.clone(), migration.language);
        let (program, args) = match &generator.origin {
            Origin::Command { program, args } => (program, args),
            Origin::File(named) => {
                let path = config.folder().join(named);
                // Nobody may ever write to a pipe, and a collection must end.
                let files = match path.exists() && !path.is_file() && !path.is_dir() {
                    true => Err("is no file or folder".to_owned()),
                    false => source::read(&path),
                };
                return Self::of_files(label, &named.display().to_string(), files, language);
            }
        };
        let limit = migration.timeout().unwrap_or(config.timeout());
        let (stdout, stderr) = process::run(program, args, limit, config).await;
        let (subject, files) = match stdout {
            Ok(bytes) => ("The output of", Ok(vec![File { bytes, ..File::default() }])),
            Err(why) => ("The generator", Err(why)),
        };
        let subject = format!("{subject} “{label}”");
        let mut output = Self::of_files(label, &subject, files, language);
        if let Err(why) = &mut output.emitted
            && !stderr.is_empty()
        {
            *why += &format!(" Its stderr:\n{stderr}");
        }
        output
    }

    pub fn read(path: &Path, language: Option<Language>) -> Self {
        let label = path.display().to_string();
        Self::of_files(label.clone(), &label, source::read(path), language)
    }

    /// `subject` begins the sentence of an error, and `files` may hold the rest of it.
    pub fn of_files(
        label: String,
        subject: &str,
        files: Result<Vec<File>, String>,
        language: Option<Language>,
    ) -> Self {
        let emitted = files.and_then(|files| Side::of(&files, language).map(|side| (files, side)));
        Self { label, emitted: emitted.map_err(|why| format!("{subject} {why}.")) }
    }
}
