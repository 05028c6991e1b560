//! A `[[migration]]` of the config.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use congruence_schema::MigrationCell;
use serde::Deserialize;

use crate::config::Name;
use crate::kernels::files_among;
use crate::source::Language;

/// The profile of such a run, and how its cells' generator begins.
pub(crate) const CHECKED: &str = "check-source";

/// Two generators whose kernels should be the same, or one that is held against its pin.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Migration {
    name: GeneratorName,
    pub(crate) before: Option<Generator>,
    pub(crate) after: Generator,
    pub(crate) language: Option<Language>,
    timeout_seconds: Option<NonZeroU32>,
    #[serde(default)]
    watch: Vec<PathBuf>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Name")]
struct GeneratorName(String);

/// One side of a migration.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "WrittenGenerator")]
pub(crate) struct Generator {
    pub label: String,
    pub origin: Origin,
}

#[derive(Debug, Clone)]
pub(crate) enum Origin {
    Command { program: PathBuf, args: Vec<String> },
    File(PathBuf),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { label = \"old\", command = [...] }")]
struct WrittenGenerator {
    label: Option<Name>,
    command: Option<Vec<String>>,
    file: Option<String>,
}

impl Migration {
    /// Its name, which is the `generator` of its cells.
    pub fn name(&self) -> &str {
        &self.name.0
    }

    /// What it is known to read, and whatever files its commands name.
    pub fn sources(&self, folder: &Path) -> Vec<PathBuf> {
        let sides = self.before.iter().chain([&self.after]).flat_map(|side| match &side.origin {
            Origin::File(named) => vec![folder.join(named)],
            Origin::Command { program, args } => {
                files_among([&**program].into_iter().chain(args.iter().map(Path::new)), folder)
            }
        });
        sides.chain(self.watch.iter().map(|named| folder.join(named))).collect()
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.timeout_seconds.map(|seconds| Duration::from_secs(seconds.get().into()))
    }
}

impl TryFrom<Name> for GeneratorName {
    type Error = String;

    fn try_from(Name(name): Name) -> Result<Self, String> {
        // Its cells would replace and retire the others of that name.
        if MigrationCell::BUILT_IN_GENERATORS.contains(&&*name) || name.starts_with(CHECKED) {
            return Err(format!(
                "Congruence's own cells have the generator `{name}`; choose another name"
            ));
        }
        Ok(Self(name))
    }
}

impl TryFrom<WrittenGenerator> for Generator {
    type Error = String;

    fn try_from(written: WrittenGenerator) -> Result<Self, String> {
        let WrittenGenerator { label, command, file } = written;
        let (origin, named) = match (command.as_deref(), file) {
            (Some([program, args @ ..]), None) if !program.is_empty() => {
                (Origin::Command { program: program.into(), args: args.to_vec() }, program.clone())
            }
            (Some(_), None) => return Err("`command` must begin with a program".to_owned()),
            (None, Some(file)) if !file.is_empty() => (Origin::File(PathBuf::from(&file)), file),
            (None, Some(_)) => return Err("`file` must name a file or a folder".to_owned()),
            _ => return Err("give either `command = [...]` or `file = \"...\"`".to_owned()),
        };
        Ok(Self { label: label.map_or(named, |label| label.0), origin })
    }
}
