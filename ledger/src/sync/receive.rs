//! Taking a push into the server's ledger: all of it, or none.

use std::collections::{HashMap, HashSet, hash_map};

use congruence_schema::{Cell, Delivery, Entry, Id, Retirement, Token};
use jiff::Timestamp;
use rayon::prelude::*;

use super::{Acknowledgement, Push, rules};
use crate::Ledger;
use crate::log::owners::Sender;
use crate::log::{Index, SHARED, Topic, Writer, ends_a_run, owners};
use crate::store::{Head, Incoming, Pending, Problem, rows};

/// A smaller lag may be no more than the time that a push spent in retries and on the network.
const LEAST_LAG_MICROS: i64 = 30_000_000;

impl Ledger {
    /// Appends what is new in a push, after the collector's signed note. [`crate::Error::refusal`] tells a
    /// push that is at fault from a ledger that is.
    pub fn receive<'a>(&'a self, push: &'a Push, token: &'a Token) -> Pending<'a, Acknowledgement> {
        self.in_bulk(async {
            let received_at = Timestamp::now();
            let (run, entries, hashes) =
                rules::read(push, received_at).map_err(Problem::Refused)?;
            let sent = (&entries, hashes, &push.entries).into_par_iter().with_min_len(SHARED);
            let mut new: Vec<_> = sent
                .map(|(entry, hash, text)| Incoming::new(entry, hash, text.as_bytes()))
                .collect();
            let mut delivery = Delivery {
                run,
                token: token.grant.name.clone(),
                token_id: token.id,
                received_at,
                signer: push.signer.clone(),
                note: push.note.clone(),
                clock_lag_micros: None,
            };

            let mut writer = self.begin_write().await?;
            let held = writer.places(new.iter().map(|it| it.hash.id()).collect()).await?;
            new.retain(|it| !held.contains_key(&it.hash.id()));
            writer.drop_unknown_retirements(&mut new).await?;
            let added = new.len() as u64;
            if added > 0 {
                writer.check_continuation(&delivery).await?;
                let collector = writer.check_run(run, &new).await?;
                if let Some(name) = collector {
                    let sender = Sender { token, signer: Some(&push.signer) };
                    owners::check(&mut writer.db, &self.codec, &name, Some(sender)).await?;
                }
                writer.check_references(&new).await?;
                delivery.clock_lag_micros = writer.clock_lag(push, &entries, received_at).await?;
                let received = Entry::Received(Box::new(delivery));
                let received = Incoming::of(&received);
                writer.add_new([&received].into_iter().chain(&new).collect()).await?;
            }
            let head = Head::read(&mut writer.db).await?.ok_or(Problem::Unsigned)?;
            writer.commit().await?;
            if ends_a_run(&entries) {
                self.fold(1).await;
            }
            let (digest, checkpoint) = (push.digest(), head.checkpoint.note);
            Ok(Acknowledgement { run, digest, added, checkpoint })
        })
    }
}

impl Writer<'_> {
    async fn entry(&mut self, id: Id) -> Result<Option<Entry>, Problem> {
        rows::entry(&mut self.db, &self.ledger.codec, id).await
    }

    /// How far to move a push's dates forward, in microseconds, to put them on this host's clock.
    async fn clock_lag(
        &mut self,
        push: &Push,
        entries: &[Entry],
        now: Timestamp,
    ) -> Result<Option<i64>, Problem> {
        let Some(newest) = entries.iter().filter_map(rules::date).max() else { return Ok(None) };
        let age = |at: Timestamp| now.as_microsecond() - at.as_microsecond();
        // If an entry is dated after `sent_at`, another clock setting dated it.
        let seen = push.sent_at.filter(|&sent| sent >= newest).map_or(0, age);
        // One ledger's runs must keep their order, though transit times vary and a clock gets set.
        // So a push has at least the lag of the one before, short of dating it in the future.
        let memo = format!("clock-lag/{}", push.signer);
        let last = sqlx::query_scalar("SELECT value ->> '$' FROM memos WHERE name = ?");
        let last: Option<i64> = last.bind(&memo).fetch_optional(&mut *self.db).await?;
        let lag = seen.max(last.unwrap_or(0)).min(age(newest));
        let lag = (lag >= LEAST_LAG_MICROS).then_some(lag);
        if lag.or(last).is_some() {
            let keep = sqlx::query("INSERT OR REPLACE INTO memos VALUES (?, ?)").bind(&memo);
            keep.bind(lag.unwrap_or(0).to_string()).execute(&mut *self.db).await?;
        }
        Ok(lag)
    }

    /// A run may come in parts, from whoever began it. Its key or its token may have changed between.
    async fn check_continuation(&mut self, new: &Delivery) -> Result<(), Problem> {
        let earlier = Topic::Origin(new.run).read(&mut self.db, &self.ledger.codec).await?;
        let is_same = |(_, entry): &(Id, Entry)| match entry {
            Entry::Received(old) => old.signer == new.signer || old.token_id == new.token_id,
            _ => false,
        };
        let is_begun = !earlier.is_empty() || self.entry(new.run).await?.is_some();
        if is_begun && !earlier.iter().any(is_same) {
            return Err(Problem::refused(format!("run {} was begun by someone else", new.run)));
        }
        Ok(())
    }

    /// Returns the run's collector, unless the push has only texts, samples and pins.
    async fn check_run(
        &mut self,
        run: Id,
        new: &[Incoming<'_>],
    ) -> Result<Option<String>, Problem> {
        let refuse = |why: String| Err(Problem::Refused(format!("run {run} {why}")));
        let mut index = Index::runs_of(&mut self.db, &Vec::from_iter(new)).await?;
        for Incoming { entry, hash, key, .. } in new {
            match (entry, index.runs.get(&run)) {
                (Entry::Cell(cell), Some(row)) if cell.collector != row.collector => {
                    let (theirs, ours) = (&cell.collector, &row.collector);
                    return refuse(format!("is {ours:?}'s, and has a cell of {theirs:?}"));
                }
                (Entry::RunClosed(closing), Some(row)) if closing.cells != row.cells as u64 => {
                    let (said, found) = (closing.cells, row.cells);
                    return refuse(format!("closes with {said} cells, and has {found}"));
                }
                (Entry::Retired(Retirement { key, .. }), row) => {
                    let owner = self.collector_of(*key).await?;
                    if row.is_none_or(|row| owner.is_some_and(|owner| owner != row.collector)) {
                        return refuse(format!("retires the key {key}, which is not its own"));
                    }
                }
                _ => {}
            }
            if index.add(0, hash.id(), *key, entry).is_err() {
                return refuse(match index.runs.contains_key(&run) {
                    true => "has an entry after its closing".to_owned(),
                    false => {
                        format!("has no opening here; `congruence push --run {run}` sends it whole")
                    }
                });
            }
        }
        Ok(index.runs.remove(&run).map(|row| row.collector))
    }

    /// A key does not show whose it is until it has a cell. Retiring it before then takes nothing off the
    /// matrix, and could hide another host's first cell. A host may well retire a key that it never
    /// pushed, so that is no reason to refuse the push.
    async fn drop_unknown_retirements(
        &mut self,
        new: &mut Vec<Incoming<'_>>,
    ) -> Result<(), Problem> {
        let mut unknown = HashSet::new();
        for it in new.iter() {
            if let Entry::Retired(retired) = it.entry
                && self.collector_of(retired.key).await?.is_none()
            {
                unknown.insert(retired.key);
            }
        }
        new.retain(|it| match it.entry {
            Entry::Cell(cell) if !unknown.is_empty() => {
                unknown.remove(&cell.key());
                true
            }
            Entry::Retired(retired) => !unknown.contains(&retired.key),
            _ => true,
        });
        Ok(())
    }

    async fn collector_of(&mut self, key: Id) -> Result<Option<String>, Problem> {
        let query = "SELECT entries.* FROM history JOIN entries USING (seq) WHERE key = ? LIMIT 1";
        let row = sqlx::query(query).bind(&key.0[..]).fetch_optional(&mut *self.db).await?;
        let Some(row) = row else { return Ok(None) };
        Ok(self.ledger.codec.cell(&row)?.map(|it| it.cell.collector))
    }

    /// Each text, sample and pin must come before what names it, in this push or an earlier one.
    async fn check_references(&mut self, new: &[Incoming<'_>]) -> Result<(), Problem> {
        let (mut kinds, pin_of) = (HashMap::new(), |cell: &Cell| cell.finding.migration()?.pin);
        for Incoming { entry, hash, .. } in new {
            for id in entry.references() {
                if let hash_map::Entry::Vacant(unknown) = kinds.entry(id) {
                    unknown.insert(self.entry(id).await?.as_ref().and_then(kind));
                }
                let due = match entry {
                    Entry::Cell(cell) if cell.finding.runtime().is_some() => "sample",
                    Entry::Cell(cell) if pin_of(cell) == Some(id) => "pin",
                    _ => "text",
                };
                if kinds[&id] != Some(due) {
                    let why = format!("the push names the {due} {id}, and lacks it");
                    return Err(Problem::Refused(why));
                }
            }
            kinds.insert(hash.id(), kind(entry));
        }
        Ok(())
    }
}

fn kind(entry: &Entry) -> Option<&'static str> {
    match entry {
        Entry::Text { .. } => Some("text"),
        Entry::Sample(_) => Some("sample"),
        Entry::Pin(_) => Some("pin"),
        _ => None,
    }
}
