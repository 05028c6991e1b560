//! The signed checkpoint that covers every entry, and the upgrade that makes the first one.

use std::path::Path;

use congruence_schema::{Entry, Hash, SignerChange};
use jiff::Timestamp;
use serde::Serialize;
use sqlx::SqliteConnection;
use sqlx::migrate::Migrator;

use crate::store::key::{Key, PublicKey};
use crate::store::{Codec, Frontier, Incoming, Pages, Problem, rows, tree};
use crate::{Error, Ledger};

/// Migration N brings a ledger to format N.
static MIGRATIONS: Migrator = sqlx::migrate!();

/// The first format whose entries are signed as they are written.
pub(crate) const SIGNED_SINCE: u32 = 5;

/// Far more entries than a disk holds, and few enough for the tree's arithmetic.
const MAX_SIZE: u64 = 1 << 48;

/// A signed statement of a log's size and root, in the C2SP checkpoint format.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Checkpoint {
    /// The signed note itself, to keep elsewhere.
    #[serde(rename = "checkpoint")]
    pub note: String,
    /// The name of the log.
    pub origin: String,
    /// How many entries it covers.
    pub size: u64,
    /// The root of their Merkle tree.
    pub root: Hash,
}

/// Text that is no checkpoint.
#[derive(Debug, thiserror::Error)]
#[error("is not a signed checkpoint")]
pub struct InvalidCheckpoint;

impl Checkpoint {
    /// Reads a note without checking who signed it.
    pub(crate) fn parse(note: &str) -> Result<Self, InvalidCheckpoint> {
        let signed = signed_note::Note::from_bytes(note.as_bytes());
        let body = signed.ok().and_then(|it| tlog_tiles::Checkpoint::from_bytes(it.text()).ok());
        let body = body.filter(|body| body.size() <= MAX_SIZE).ok_or(InvalidCheckpoint)?;
        let (origin, root) = (body.origin().to_owned(), Hash(body.hash().0));
        Ok(Self { note: note.to_owned(), origin, size: body.size(), root })
    }
}

/// A checkpoint, and the key whose signature on it has been checked.
pub(crate) struct Head {
    pub checkpoint: Checkpoint,
    pub signer: PublicKey,
}

impl Head {
    /// The error is a sentence without its stop.
    pub(crate) fn open(note: &str, public_key: &str) -> Result<Self, String> {
        let signer: PublicKey = public_key.parse().map_err(|it| format!("its signer {it}"))?;
        let checkpoint =
            signer.open(note).and_then(|_| Checkpoint::parse(note).map_err(|it| it.to_string()));
        Ok(Self { checkpoint: checkpoint.map_err(|it| format!("its checkpoint {it}"))?, signer })
    }

    /// Nothing, for a file of an older format.
    pub(crate) async fn read(db: &mut SqliteConnection) -> Result<Option<Self>, Problem> {
        if !is_upgraded(db).await? {
            return Ok(None);
        }
        let row = sqlx::query_as("SELECT note, public_key FROM head").fetch_optional(db).await?;
        let (note, public_key): (String, String) =
            row.ok_or_else(|| Problem::Damaged("its checkpoint is missing".to_owned()))?;
        Self::open(&note, &public_key).map(Some).map_err(Problem::Damaged)
    }

    /// The tree that was signed. A writer must not sign on top of any other.
    pub(crate) async fn frontier(&self, db: &mut SqliteConnection) -> Result<Frontier, Problem> {
        let (signed, held) = (self.checkpoint.size, rows::size(db).await? as u64);
        if held != signed {
            return Err(miscounted(held, signed));
        }
        let frontier = Frontier::load(db, signed).await?;
        (frontier.root() == self.checkpoint.root).then_some(frontier).ok_or_else(|| {
            Problem::Damaged("its Merkle tree is not the one that was signed".to_owned())
        })
    }

    /// The private key that goes with it.
    pub(crate) fn key(&self, ledger: &Path) -> Result<Key, Problem> {
        let what = match Key::load(ledger)? {
            Some(key) if key.public == self.signer => return Ok(key),
            Some(_) => "holds another key than the one that signed it",
            None => "is missing",
        };
        Err(Problem::Key(format!(
            "{} {what}\nhelp: restore the key {} there, or name its file in CONGRUENCE_KEY_FILE. If \
             it is lost, `congruence checkpoint --new-key REASON` goes on under another, and says \
             so in the ledger",
            Ledger::key_file(ledger).display(),
            self.signer.fingerprint()
        )))
    }
}

pub(crate) fn miscounted(held: u64, signed: u64) -> Problem {
    match held < signed {
        true => Problem::missing_entry(held as i64),
        false => Problem::bad_entry(signed as i64, "lies outside the checkpoint"),
    }
}

/// Whether the file has the tables of a signed ledger.
pub(crate) async fn is_upgraded(db: &mut SqliteConnection) -> Result<bool, Problem> {
    let query = sqlx::query_scalar("SELECT count(*) FROM sqlite_schema WHERE name = 'head'");
    Ok(query.fetch_one(db).await?)
}

pub(crate) async fn sign(
    db: &mut SqliteConnection,
    key: &Key,
    origin: &str,
    (size, root): (u64, Hash),
) -> Result<(), Problem> {
    let body = tlog_tiles::Checkpoint::new(origin, size, tlog_tiles::Hash(root.0), "");
    let body = body.map_err(|error| Problem::Key(error.to_string()))?.to_bytes();
    let head = sqlx::query("INSERT OR REPLACE INTO head VALUES (1, ?, ?, ?)");
    let head = head.bind(size as i64).bind(key.sign(&String::from_utf8_lossy(&body))?);
    head.bind(key.public.to_string()).execute(db).await?;
    Ok(())
}

/// Brings a file to today's format, and signs what it holds. `db` must be inside a write.
pub(crate) async fn upgrade(db: &mut SqliteConnection, ledger: &Path) -> Result<(), Problem> {
    let was_signed = is_upgraded(db).await?;
    MIGRATIONS.run_direct(None, &mut *db, false).await?;
    if was_signed {
        return Ok(());
    }
    let codec = Codec::load(db).await?;
    let (mut pages, mut frontier) =
        (Pages::new(&codec, rows::size(db).await?), Frontier::default());
    while let Some(page) = pages.next(db).await? {
        // Whoever strips a ledger of its signature must not get a new one from the next writer.
        if let Some(leaf) = page.iter().find(|leaf| was_written_signed(&leaf.bytes)) {
            return Err(stripped(leaf.seq));
        }
        let made: Vec<_> = page.iter().flat_map(|leaf| frontier.push(leaf.hash)).collect();
        tree::store(db, &made).await?;
    }
    let key = Key::load_or_make(ledger, None)?;
    sign(db, &key, key.public.name(), (frontier.size, frontier.root())).await
}

pub(crate) fn was_written_signed(entry: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    serde_json::from_slice(entry).is_ok_and(|Versioned { format }| format >= SIGNED_SINCE)
}

pub(crate) fn stripped(seq: i64) -> Problem {
    Problem::bad_entry(seq, "was written under a checkpoint, and that has been removed")
}

impl Ledger {
    /// Whether the file has the tables of a signed ledger, which also hold tokens, memos and the outbox.
    pub(crate) async fn is_upgraded(&self) -> Result<bool, Error> {
        self.guarded(async { is_upgraded(&mut *self.pool.acquire().await?).await }).await
    }

    /// The checkpoint of every entry so far, and the key that signed it. A file of an older format has
    /// none.
    pub async fn checkpoint(&self) -> Result<Option<(Checkpoint, PublicKey)>, Error> {
        self.guarded(async {
            let mut db = self.pool.begin().await?;
            let Some(head) = Head::read(&mut db).await? else { return Ok(None) };
            head.frontier(&mut db).await?;
            Ok(Some((head.checkpoint, head.signer)))
        })
        .await
    }

    /// Goes on under the key that is in the key file, or under a new one if there is none. The change
    /// is an entry, and every verification reports it.
    pub async fn change_key(&self, reason: &str) -> Result<(), Error> {
        self.guarded(async {
            let chosen = |head: &Head| Key::load_or_make(&self.path, Some(&head.checkpoint.origin));
            let mut writer = self.begin_write_with(chosen).await?;
            if writer.key.public == writer.head.signer {
                let path = Self::key_file(&self.path);
                return Err(Problem::refused(format!(
                    "{} holds the key that signs it\nhelp: to replace that key, move the file away",
                    path.display()
                )));
            }
            let change = Entry::SignerChanged(SignerChange {
                previous: writer.head.signer.to_string(),
                public_key: writer.key.public.to_string(),
                changed_at: Timestamp::now(),
                reason: reason.to_owned(),
            });
            writer.add(&[Incoming::of(&change)]).await?;
            writer.commit().await
        })
        .await
    }
}
