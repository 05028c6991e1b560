//! The entries that a server has yet to acknowledge.

use std::collections::{BTreeSet, HashSet};

use congruence_schema::{Cell, Entry, Finding, Id};
use jiff::Timestamp;
use rayon::prelude::*;
use serde_json::value::{RawValue, to_raw_value};

use super::Push;
use crate::log::manifest::KIND;
use crate::log::{Manifest, SHARED, Writer};
use crate::store::{Head, Incoming, Pages, Pending, Problem, rows};
use crate::{Error, Ledger};

/// A push is closed at this many bytes of entries. That is well under [`Push::MAX_BYTES`], since a
/// server holds them several times over while it takes them in.
const PARCEL_BYTES: usize = 2 << 20;

/// The next push of a queued run.
#[derive(Debug)]
pub struct Parcel {
    /// The run.
    pub run: Id,
    /// What to send, with its entries already as JSON.
    pub push: Push<Box<RawValue>>,
    places: Vec<i64>,
}

impl Parcel {
    /// The body of a request that is sent now.
    pub fn body(&self) -> Vec<u8> {
        let Push { signer, note, entries, .. } = &self.push;
        let sent_at = Some(Timestamp::now());
        let push = Push { signer: signer.clone(), note: note.clone(), entries, sent_at };
        serde_json::to_vec(&push).expect("a push is only strings")
    }
}

impl Ledger {
    /// The same ledger, which queues each run's entries for a push as it appends them. A run that is
    /// cut short is then delivered as far as it came.
    pub fn queueing(&self) -> Self {
        Self { queues: true, ..self.clone() }
    }

    /// Queues runs that are in the ledger already: these, or all that were not pushed here.
    pub async fn queue(&self, only: Option<&[Id]>) -> Result<(), Error> {
        let mut wanted = HashSet::new();
        for run in self.runs(None, u32::MAX).await? {
            let is_named = only.map(|ids| ids.contains(&run.id));
            let id = run.id;
            if is_named != Some(false) && self.record_of(run).await?.token.is_none() {
                wanted.insert(id);
            } else if is_named == Some(true) {
                let why = format!("run {id} was pushed here, and only its collector can sign it");
                return Err(self.error(Problem::Refused(why)));
            }
        }
        let end = self.size().await? as i64;
        self.guarded(async {
            let (mut pages, mut parts) = (Pages::new(&self.codec, end), Parts::default());
            loop {
                let page = pages.next(&mut *self.pool.acquire().await?).await?;
                let Some(page) = page else { return Ok(()) };
                for leaf in page {
                    parts.add(leaf.hash.id(), &leaf.entry()?, |run| wanted.contains(run));
                }
                if !parts.entries.is_empty() {
                    let mut writer = self.begin_write().await?;
                    parts.queue(&mut writer).await?;
                    writer.commit().await?;
                }
            }
        })
        .await
    }

    /// The runs that have entries in the queue, oldest first.
    pub async fn queued_runs(&self) -> Result<Vec<Id>, Error> {
        let query = sqlx::query(
            "SELECT substr(leaf_hash, 1, 16) FROM entries WHERE seq IN (SELECT run FROM outbox)
             ORDER BY seq",
        );
        if self.is_upgraded().await? { self.select(query, rows::id).await } else { Ok(Vec::new()) }
    }

    /// The first of a run's queued entries, but for those of a parcel that is on its way, signed. Nothing, if none is queued.
    pub fn next_parcel(&self, run: Id, sent: Option<&Parcel>) -> Pending<'_, Option<Parcel>> {
        let queued = sqlx::query(
            "SELECT * FROM outbox LEFT JOIN entries USING (seq)
             WHERE run = (SELECT seq FROM entries WHERE substr(leaf_hash, 1, 16) = ?)
             AND outbox.seq NOT IN (SELECT value FROM json_each(?)) ORDER BY outbox.seq LIMIT ?",
        );
        let sent = serde_json::json!(sent.map_or(&[][..], |it| &it.places)).to_string();
        let queued = queued.bind(&run.0[..]).bind(sent).bind(Push::MAX_ENTRIES as i64);
        self.in_bulk(async move {
            let db = &mut *self.pool.acquire().await?;
            let (mut places, mut leaves, mut entries, mut bytes) = (vec![], vec![], vec![], 0);
            let rows = queued.fetch_all(&mut *db).await?;
            'rows: for rows in rows.chunks(2 * SHARED) {
                let unpacked = rows.par_iter().with_min_len(SHARED).map(|row| self.codec.leaf(row));
                for leaf in unpacked.collect::<Vec<_>>() {
                    let leaf = leaf?;
                    bytes += leaf.bytes.len();
                    places.push(leaf.seq);
                    leaves.push(leaf.hash);
                    let text = String::from_utf8(leaf.bytes);
                    entries.push(text.map_err(|_| Problem::bad_entry(leaf.seq, "is not UTF-8"))?);
                    if bytes >= PARCEL_BYTES {
                        break 'rows;
                    }
                }
            }
            if places.is_empty() {
                return Ok(None);
            }
            let key = Head::read(db).await?.ok_or(Problem::Unsigned)?.key(&self.path)?;
            let note = key.state(KIND, &Manifest { run, leaves })?;
            let entries = to_raw_value(&entries).expect("they are only strings");
            let push = Push { signer: key.public.to_string(), note, entries, sent_at: None };
            Ok(Some(Parcel { run, push, places }))
        })
    }

    /// Takes an acknowledged parcel's entries out of the queue.
    pub async fn delivered(&self, parcel: &Parcel) -> Result<(), Error> {
        self.unqueue(parcel.run, Some(serde_json::json!(parcel.places).to_string())).await
    }

    /// Takes a whole run out of the queue. It stays in the ledger.
    pub async fn forget(&self, run: Id) -> Result<(), Error> {
        self.unqueue(run, None).await
    }

    async fn unqueue(&self, run: Id, places: Option<String>) -> Result<(), Error> {
        let delete = sqlx::query(
            "DELETE FROM outbox WHERE run = (SELECT seq FROM entries WHERE substr(leaf_hash, 1, 16) = ?1)
             AND (?2 IS NULL OR seq IN (SELECT value FROM json_each(?2)))",
        );
        let delete = delete.bind(&run.0[..]).bind(places);
        self.guarded(async {
            let _turn = self.turn.lock().await;
            Ok(delete.execute(&self.pool).await.map(drop)?)
        })
        .await
    }
}

/// What must be sent for some entries, each with the run that it is sent for.
#[derive(Default)]
struct Parts {
    entries: BTreeSet<(Id, Id)>,
    /// The pins among them, whose texts must go too.
    pins: BTreeSet<(Id, Id)>,
    /// A generator's retirements go with the run whose migration cell they follow.
    retiring: Option<Id>,
}

impl Parts {
    fn add(&mut self, id: Id, entry: &Entry, wanted: impl Fn(&Id) -> bool) {
        let run = if matches!(entry, Entry::Retired(_)) { self.retiring } else { entry.run(id) };
        let run = run.filter(wanted);
        match entry {
            Entry::Cell(Cell { finding: Finding::Migration(cell), .. }) => {
                self.retiring = run;
                self.pins.extend(run.zip(cell.pin));
            }
            Entry::Retired(_) | Entry::Text { .. } => {}
            _ => self.retiring = None,
        }
        let named = entry.references().into_iter().chain([id]);
        self.entries.extend(named.filter_map(|id| Some((run?, id))));
    }

    /// Moves them into the queue.
    async fn queue(&mut self, writer: &mut Writer<'_>) -> Result<(), Problem> {
        for (run, pin) in std::mem::take(&mut self.pins) {
            let pin = rows::entry(&mut writer.db, &writer.ledger.codec, pin).await?;
            self.entries.extend(pin.iter().flat_map(Entry::references).map(|text| (run, text)));
        }
        let parts = std::mem::take(&mut self.entries);
        let places = writer.places(parts.iter().flat_map(|&(run, id)| [run, id]).collect()).await?;
        let rows = parts.iter().filter_map(|(run, id)| places.get(run).zip(places.get(id)));
        let rows = serde_json::json!(Vec::from_iter(rows)).to_string();
        let insert =
            "INSERT OR IGNORE INTO outbox SELECT value ->> 0, value ->> 1 FROM json_each(?)";
        Ok(sqlx::query(insert).bind(rows).execute(&mut *writer.db).await.map(drop)?)
    }
}

impl Writer<'_> {
    pub(crate) async fn queue(&mut self, entries: &[Incoming<'_>]) -> Result<(), Problem> {
        let mut parts = Parts::default();
        entries.iter().for_each(|it| parts.add(it.hash.id(), it.entry, |_| true));
        parts.queue(self).await
    }
}
