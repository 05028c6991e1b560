//! The signing key, and notes in the C2SP signed-note format.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use congruence_schema::{Hash, without_bom};
use rand_core::{OsRng, RngCore};
use serde::Serialize;
use serde::de::DeserializeOwned;
use signed_note::{Note, StandardSigner, StandardVerifier, VerifierList};

use crate::store::{Head, Problem};
use crate::{Draft, Error, Ledger};

/// A key file has two short lines.
const MAX_KEY_FILE: u64 = 4096;

/// An Ed25519 verifier key, written `NAME+ID+BASE64`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, derive_more::Display)]
pub struct PublicKey(String);

/// Text that is no public key. The message never repeats the text, which may be a private key.
#[derive(Debug, thiserror::Error)]
#[error("is no public key of the form NAME+ID+BASE64: {0}")]
pub struct InvalidKey(String);

/// A ledger's private key.
pub(crate) struct Key {
    signer: StandardSigner,
    pub public: PublicKey,
}

impl Ledger {
    /// Where the private key of a ledger is kept: in the file that `CONGRUENCE_KEY_FILE` names, or
    /// else beside the ledger, with `.key` after its name.
    pub fn key_file(ledger: &Path) -> PathBuf {
        let named = std::env::var_os("CONGRUENCE_KEY_FILE").filter(|name| !name.is_empty());
        let beside = || ledger.canonicalize().unwrap_or(ledger.into()).with_added_extension("key");
        named.map_or_else(beside, PathBuf::from)
    }

    /// Checks that the key which signed the ledger is at hand. Without it no entry can be added.
    pub async fn check_key(&self) -> Result<(), Error> {
        self.guarded(async {
            let head = Head::read(&mut *self.pool.acquire().await?).await?;
            head.map_or(Ok(()), |head| head.key(&self.path).map(drop))
        })
        .await
    }
}

impl Key {
    /// The key of a ledger, unless there is no such file.
    pub(crate) fn load(ledger: &Path) -> Result<Option<Self>, Problem> {
        let path = Ledger::key_file(ledger);
        let problem = |why: &dyn std::fmt::Display| {
            Problem::Key(format!("its key {} cannot be read: {why}", path.display()))
        };
        let text = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.and_then(|file| std::io::read_to_string(file.take(MAX_KEY_FILE))),
        };
        let key = Self::parse(&text.map_err(|error| problem(&error))?);
        key.map(Some).ok_or_else(|| problem(&"it is no key file\nhelp: restore it from a copy"))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut words = without_bom(text).split_whitespace();
        let signer = StandardSigner::new(words.next()?).ok()?;
        let public: PublicKey = words.next()?.parse().ok()?;
        let key = Self { signer, public };
        key.public.open(&key.sign("pair\n").ok()?).ok().map(|_| key)
    }

    /// The key of a ledger, which is made if there is none.
    pub(crate) fn load_or_make(ledger: &Path, name: Option<&str>) -> Result<Self, Problem> {
        if let Some(key) = Self::load(ledger)? {
            return Ok(key);
        }
        let name = name.map_or(format!("congruence/{:016x}", OsRng.next_u64()), str::to_owned);
        let (private, public) = signed_note::generate_key(&mut OsRng, &name);
        let path = Ledger::key_file(ledger);
        let problem = |why: &dyn std::fmt::Display| {
            Problem::Key(format!("its key {} cannot be made: {why}", path.display()))
        };
        save(&path, &format!("{private}\n{public}\n")).map_err(|error| problem(&error.kind()))?;
        Self::load(ledger)?.ok_or_else(|| problem(&"it is a link that leads nowhere"))
    }

    /// Signs a text that ends in a line break.
    pub(crate) fn sign(&self, text: &str) -> Result<String, Problem> {
        let note = Note::new(text.as_bytes(), &[]).and_then(|mut note| {
            note.add_sigs(&[&self.signer])?;
            Ok(note.to_bytes())
        });
        let note = note.map_err(|error| Problem::Key(error.to_string()))?;
        Ok(String::from_utf8_lossy(&note).into_owned())
    }

    /// Signs a value as JSON. The first line says what kind it is, so that it cannot pass for another.
    pub(crate) fn state(&self, kind: &str, value: &impl Serialize) -> Result<String, Problem> {
        let json = serde_json::to_string(value).map_err(|it| Problem::Key(it.to_string()))?;
        self.sign(&format!("{}{json}\n", heading(kind)))
    }
}

/// The whole key or none of it, readable by its owner alone, and on disk before anything is signed.
fn save(path: &Path, text: &str) -> std::io::Result<()> {
    let draft = Draft::of(path, 0o600)?;
    draft.file().write_all(text.as_bytes())?;
    match draft.create() {
        // Another process has just made one, and both go on with that.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

fn heading(kind: &str) -> String {
    format!("congruence {kind} v1\n")
}

impl PublicKey {
    /// `SHA256:` and the hash of the key's 32 bytes, in base64.
    pub fn fingerprint(&self) -> String {
        let encoded = self.0.splitn(3, '+').last().unwrap_or_default();
        let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        let hash = Hash::of(bytes.get(1..).unwrap_or_default());
        format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(hash.0))
    }

    pub(crate) fn name(&self) -> &str {
        self.0.split('+').next().unwrap_or_default()
    }

    /// The text of a note that this key has signed. The error is a clause about the note.
    pub(crate) fn open(&self, note: &str) -> Result<String, String> {
        let verifier = StandardVerifier::new(&self.0).map_err(|error| error.to_string())?;
        let note = Note::from_bytes(note.as_bytes()).map_err(|_| "is not a signed note")?;
        note.verify(&VerifierList::new(vec![Box::new(verifier)]))
            .map_err(|_| format!("has no valid signature of the key {}", self.fingerprint()))?;
        Ok(String::from_utf8_lossy(note.text()).into_owned())
    }

    /// What [`Key::state`] signed.
    pub(crate) fn stated<T: DeserializeOwned>(&self, kind: &str, note: &str) -> Result<T, String> {
        statement(kind, &self.open(note)?)
    }
}

/// Reads the value in a note, or in its text, without checking who signed it.
pub(crate) fn statement<T: DeserializeOwned>(kind: &str, note: &str) -> Result<T, String> {
    let json = note.strip_prefix(&heading(kind)).and_then(|rest| rest.lines().next());
    let json = json.ok_or_else(|| format!("is not that of a {kind}"))?;
    serde_json::from_str(json).map_err(|error| format!("cannot be read: {error}"))
}

impl FromStr for PublicKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        match StandardVerifier::new(text) {
            Ok(_) => Ok(Self(text.to_owned())),
            Err(error) => Err(InvalidKey(error.to_string())),
        }
    }
}
