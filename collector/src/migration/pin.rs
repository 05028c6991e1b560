//! Accepting a generator's output as its baseline, and reading that back.

use congruence_ledger::{Error, Ledger, now};
use congruence_schema::{Entry, Hash, Id, Pin, PinnedFile, UnknownName};

use super::Migration;
use super::output::Output;
use super::texts::TextStore;
use crate::Config;
use crate::source::File;

/// The most characters in a pin's reason.
const MAX_REASON: usize = 2_000;

/// Why nothing was pinned.
#[derive(Debug, thiserror::Error)]
pub enum PinError {
    /// The config has no generators.
    #[error(
        "the config has no [[migration]] to pin\nhelp: add one, or name a config with --config"
    )]
    NoMigrations,
    /// It has none of that name.
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    /// A baseline needs a reason.
    #[error("the reason must have 1 to {MAX_REASON} characters")]
    Reason,
    /// The generator gave no kernels.
    #[error("nothing was pinned. {0}")]
    Failed(String),
}

/// A generator's output of today, ready to be pinned.
#[derive(Debug)]
pub struct Pinning {
    /// The entry that accepts it.
    pub pin: Pin,
    /// How many kernels it has.
    pub kernels: usize,
    /// Whether runs will use it. A migration that has a `before` is held against that.
    pub in_force: bool,
    texts: TextStore,
}

impl Pinning {
    /// Runs the `after` side of the migration of this name.
    pub async fn new(config: &Config, name: &str, reason: &str) -> Result<Self, PinError> {
        let all = config.migrations.as_slice();
        let migration = all.iter().find(|it| it.name() == name).ok_or_else(|| match all {
            [] => PinError::NoMigrations,
            _ => UnknownName::new("migration", name, all.iter().map(Migration::name)).into(),
        })?;
        let reason = reason.trim().to_owned();
        if !(1..=MAX_REASON).contains(&reason.chars().count()) {
            return Err(PinError::Reason);
        }
        let output = Output::of(migration, &migration.after, config).await;
        let (files, side) = output.emitted.map_err(PinError::Failed)?;
        side.first_fault().map_or(Ok(()), |why| Err(PinError::Failed(why)))?;
        let mut texts = TextStore::default();
        let pinned = |File { name, extension, bytes, .. }| {
            let (text, hex) = match str::from_utf8(&bytes) {
                Ok(text) => (texts.keep(text), false),
                Err(_) => (texts.keep(&hex::encode(&bytes)), true),
            };
            PinnedFile { name, extension, sha256: Hash::of(&bytes).to_string(), text, hex }
        };
        let pin = Pin {
            generator: name.to_owned(),
            label: output.label,
            reason,
            collector: config.name(),
            pinned_at: now(),
            files: files.into_iter().map(pinned).collect(),
        };
        Ok(Self { pin, kernels: side.kernel_count(), in_force: migration.before.is_none(), texts })
    }

    /// Appends the pin and its texts, or nothing, and returns the pin's id.
    pub async fn record(&self, ledger: &Ledger) -> Result<Id, Error> {
        let mut entries = self.texts.entries(self.pin.files.iter().flat_map(|file| &file.text));
        let pin = Entry::Pin(Box::new(self.pin.clone()));
        let id = pin.id();
        entries.push(pin);
        ledger.append(&entries).await.map(|_| id)
    }
}

/// The pinned output of a migration, and the pin's id.
pub(super) async fn baseline(
    migration: &Migration,
    ledger: &Ledger,
) -> Result<(Output, Option<Id>), Error> {
    let name = migration.name();
    let Some((id, pin)) = ledger.pin_of(name).await? else {
        let why = format!(
            "The migration has no `before`, and this ledger has no pin of it. \
             `congruence pin {name} --reason TEXT` accepts today's output."
        );
        return Ok((Output { label: "not pinned".to_owned(), emitted: Err(why) }, None));
    };
    let mut files = Vec::new();
    for PinnedFile { name, extension, sha256, text, hex } in pin.files {
        let text = ledger.text(&text).await?;
        let bytes = if hex { hex::decode(text).ok() } else { Some(text.into_bytes()) };
        let bytes = bytes.filter(|bytes| Hash::of(bytes).to_string() == sha256);
        files.push(bytes.map(|bytes| File { name, extension, bytes, unread: None }));
    }
    let files = Option::from_iter(files).ok_or_else(|| "does not match its hash".to_owned());
    let label = format!("pinned {}", pin.label);
    Ok((Output::of_files(label, "The pinned output", files, migration.language), Some(id)))
}
