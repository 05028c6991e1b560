//! An entry's bytes as they lie on disk. Nothing is read back without checking its leaf hash.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use congruence_schema::{Entry, Hash, Id, RecordedCell};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection};
use tokio::sync::mpsc;

use crate::store::Problem;

/// The most bytes in one entry. A cell has about 1,500.
pub(crate) const MAX_ENTRY: usize = 1 << 20;

/// How many entries are packed before they are handed over.
const BATCH: usize = 256;

/// A push waits for its entries to be packed, and the default level would save little room.
const LEVEL: Compression = Compression::new(3);

/// The dictionary's id, and the body.
type Packed = (i64, Vec<u8>);

#[derive(Debug, Clone)]
pub(crate) struct Codec {
    /// The ledger's preset dictionaries, by id. New entries use the last.
    dictionaries: Arc<BTreeMap<i64, Vec<u8>>>,
}

/// An entry, read back and checked.
pub(crate) struct Leaf {
    pub seq: i64,
    pub hash: Hash,
    pub bytes: Vec<u8>,
}

impl Codec {
    pub(crate) async fn load(db: &mut SqliteConnection) -> Result<Self, Problem> {
        let rows = sqlx::query_as("SELECT id, bytes FROM dictionaries").fetch_all(db).await?;
        Ok(Self { dictionaries: Arc::new(rows.into_iter().collect()) })
    }

    /// The cell in a row that has the columns of `entries`, if it holds one.
    pub(crate) fn cell(&self, row: &SqliteRow) -> Result<Option<RecordedCell>, Problem> {
        self.leaf(row)?.cell()
    }

    /// Packs entries on a thread of its own, so that each batch can be written while the next is packed.
    pub(crate) fn pack_aside(
        &self,
        all: Vec<Arc<[u8]>>,
    ) -> mpsc::UnboundedReceiver<Result<Vec<Packed>, Problem>> {
        let (codec, (sender, batches)) = (self.clone(), mpsc::unbounded_channel());
        tokio::task::spawn_blocking(move || {
            let packed = |batch: &[Arc<[u8]>]| batch.iter().map(|it| codec.pack(it)).collect();
            all.chunks(BATCH).try_for_each(|batch| sender.send(packed(batch)).ok())
        });
        batches
    }

    fn pack(&self, bytes: &[u8]) -> Result<Packed, Problem> {
        if bytes.len() > MAX_ENTRY {
            return Err(Problem::TooLarge(bytes.len()));
        }
        thread_local! {
            // Making one takes longer than packing a cell.
            static ZLIB: RefCell<Compress> = RefCell::new(Compress::new(LEVEL, true));
        }
        let packed = ZLIB.with_borrow_mut(|zlib| {
            let (&id, dictionary) = self.dictionaries.last_key_value()?;
            zlib.reset();
            zlib.set_dictionary(dictionary).ok()?;
            let mut body = Vec::with_capacity(2 * bytes.len() + 64);
            let status = zlib.compress_vec(bytes, &mut body, FlushCompress::Finish).ok()?;
            body.shrink_to_fit();
            (status == Status::StreamEnd).then_some((id, body))
        });
        packed.ok_or_else(|| Problem::Damaged("it has no dictionary".to_owned()))
    }

    /// Reads a row that has the columns of `entries`.
    pub(crate) fn leaf(&self, row: &SqliteRow) -> Result<Leaf, Problem> {
        let seq = row.try_get("seq")?;
        let claimed: Option<&[u8]> = row.try_get("leaf_hash")?;
        let claimed = claimed.ok_or_else(|| Problem::missing_entry(seq))?;
        self.unpack(row.try_get("dictionary")?, row.try_get("body")?)
            .map(|bytes| Leaf { seq, hash: Hash::of_leaf(&bytes), bytes })
            .filter(|leaf| leaf.hash.0 == claimed)
            .ok_or_else(|| Problem::bad_entry(seq, "does not match its leaf hash"))
    }

    fn unpack(&self, dictionary: i64, body: &[u8]) -> Option<Vec<u8>> {
        thread_local! {
            // One for each entry would leave a large hole in the heap beside every cell that is kept.
            static ZLIB: RefCell<Decompress> = RefCell::new(Decompress::new(true));
        }
        ZLIB.with_borrow_mut(|zlib| self.inflate(zlib, dictionary, body))
    }

    fn inflate(&self, zlib: &mut Decompress, dictionary: i64, body: &[u8]) -> Option<Vec<u8>> {
        zlib.reset(true);
        let mut bytes = Vec::new();
        while bytes.len() <= MAX_ENTRY {
            bytes.reserve(4096);
            let before = (zlib.total_in(), zlib.total_out());
            let rest = body.get(before.0 as usize..)?;
            match zlib.decompress_vec(rest, &mut bytes, FlushDecompress::None) {
                Ok(Status::StreamEnd) => return Some(bytes),
                Ok(_) if (zlib.total_in(), zlib.total_out()) != before => {}
                Err(error) if error.needs_dictionary().is_some() => {
                    zlib.set_dictionary(self.dictionaries.get(&dictionary)?).ok()?;
                }
                _ => break,
            }
        }
        None
    }
}

impl Leaf {
    pub(crate) fn entry(&self) -> Result<Entry, Problem> {
        Entry::from_bytes(&self.bytes).map_err(|error| Problem::NewerEntry(self.seq, error))
    }

    /// The cell, if it is one.
    pub(crate) fn cell(&self) -> Result<Option<RecordedCell>, Problem> {
        Ok(match self.entry()? {
            Entry::Cell(cell) => Some(RecordedCell::new(self.hash.id(), cell)),
            _ => None,
        })
    }
}

/// An entry on its way in, with the bytes that will be kept.
pub(crate) struct Incoming<'a> {
    pub entry: &'a Entry,
    pub hash: Hash,
    pub bytes: Arc<[u8]>,
    /// As [`key_of`].
    pub key: Option<Id>,
}

impl<'a> Incoming<'a> {
    pub(crate) fn of(entry: &'a Entry) -> Self {
        let bytes = entry.to_bytes();
        Self::new(entry, Hash::of_leaf(&bytes), &bytes)
    }

    pub(crate) fn new(entry: &'a Entry, hash: Hash, bytes: &[u8]) -> Self {
        Self { entry, hash, bytes: bytes.into(), key: key_of(entry) }
    }
}

/// The key that an entry is a cell or the end of.
pub(crate) fn key_of(entry: &Entry) -> Option<Id> {
    match entry {
        Entry::Cell(cell) => Some(cell.key()),
        Entry::Retired(retired) => Some(retired.key),
        _ => None,
    }
}
