//! The part of a ledger that an export is of, fixed at one size and read as often as is needed.

use std::collections::{HashMap, HashSet};

use congruence_schema::{Entry, Id, Outcome, Waiver, WaiverLift};

use super::current::Current;
use super::{ExportFilter, LeftOut};
use crate::Ledger;
use crate::log::replay::Replay;
use crate::store::{Frontier, Head, Leaf, Pages, Problem, head, rows};

pub(super) struct Extract<'a> {
    pub ledger: &'a Ledger,
    pub filter: &'a ExportFilter,
    pub head: Option<Head>,
    pub size: u64,
    /// The runs and the waivers that follow from the admitted entries.
    pub replay: Replay,
    pub current: Current,
    /// The tree of those alone, if there is a filter.
    pub admitted: Frontier,
    pub left_out: LeftOut,
    needed: Needed,
}

/// What the admitted cells need beside them.
#[derive(Default)]
struct Needed {
    runs: HashSet<Id>,
    keys: HashSet<Id>,
    named: HashSet<Id>,
}

impl<'a> Extract<'a> {
    pub(super) async fn of(ledger: &'a Ledger, filter: &'a ExportFilter) -> Result<Self, Problem> {
        let mut db = ledger.pool.begin().await?;
        let (head, size) = (Head::read(&mut db).await?, rows::size(&mut db).await? as u64);
        let stored = match ledger.trusts_tables && filter.is_empty() {
            true => Some(Current::stored(&mut db).await?),
            false => None,
        };
        db.rollback().await?;
        if let Some(head) = head.as_ref().filter(|head| head.checkpoint.size != size) {
            return Err(head::miscounted(size, head.checkpoint.size));
        }
        let (replay, current, admitted, left_out, needed) = Default::default();
        let mut extract =
            Self { ledger, filter, head, size, replay, current, admitted, left_out, needed };
        if !filter.is_empty() {
            extract.needed = extract.find_needed().await?;
        }
        extract.replay_admitted(stored.is_none()).await?;
        let replay = &mut extract.replay;
        extract.current = stored.unwrap_or_else(|| {
            Current::of(replay.cells().iter().map(|it| (replay.place_of(it.key), it)))
        });
        replay.forget_cells();
        Ok(extract)
    }

    async fn find_needed(&self) -> Result<Needed, Problem> {
        let (mut pages, mut needed, mut pins) = (self.pages(), Needed::default(), HashMap::new());
        while let Some(page) = self.read(&mut pages).await? {
            for (leaf, entry) in page {
                match &entry {
                    Entry::Pin(_) => drop(pins.insert(leaf.hash.id(), entry.references())),
                    Entry::Cell(cell) if self.filter.admits(cell) => {
                        needed.runs.insert(cell.run);
                        needed.keys.insert(cell.key());
                        for id in entry.references() {
                            needed.named.insert(id);
                            needed.named.extend(pins.remove(&id).into_iter().flatten());
                        }
                    }
                    _ => {}
                }
            }
        }
        match needed.runs.is_empty() {
            true => Err(Problem::Unknown(format!("has no cell for {}", self.filter))),
            false => Ok(needed),
        }
    }

    async fn replay_admitted(&mut self, keeps_cells: bool) -> Result<(), Problem> {
        let (mut pages, mut whole) = (self.pages(), Frontier::default());
        while let Some(page) = self.read(&mut pages).await? {
            if !keeps_cells {
                self.replay.forget_cells();
            }
            for (leaf, entry) in page {
                whole.push(leaf.hash);
                if self.admits(&leaf, &entry) {
                    self.admitted.push(leaf.hash);
                    self.replay.add(&leaf, &entry)?;
                    continue;
                }
                self.left_out.entries += 1;
                self.left_out.runs += u64::from(matches!(entry, Entry::RunOpened(_)));
                if let Entry::Cell(cell) = entry {
                    self.left_out.cells += 1;
                    self.left_out.failed_or_errors +=
                        u64::from(cell.finding.outcome() >= Outcome::Error);
                }
            }
        }
        if self.head.as_ref().is_none_or(|head| head.checkpoint.root == whole.root()) {
            return Ok(());
        }
        let why = "its entries do not give the root that was signed; `congruence verify` says more";
        Err(Problem::Damaged(why.to_owned()))
    }

    /// A retirement is of no run, so a filter on runs leaves it out. A waiver goes with its key, however
    /// long before the cells it was given.
    fn admits(&self, leaf: &Leaf, entry: &Entry) -> bool {
        let (Self { filter, needed, .. }, id) = (self, leaf.hash.id());
        filter.is_empty()
            || match entry {
                Entry::Cell(cell) => filter.admits(cell),
                Entry::Received(delivery) => needed.runs.contains(&delivery.run),
                Entry::Retired(it) => {
                    filter.runs.is_empty()
                        && needed.keys.contains(&it.key)
                        && filter.spans(it.retired_at)
                }
                Entry::Waived(Waiver { key, waived_at: at, .. })
                | Entry::WaiverLifted(WaiverLift { key, lifted_at: at }) => {
                    needed.keys.contains(key) && filter.before.is_none_or(|end| *at < end)
                }
                Entry::SignerChanged(_) => true,
                _ if let Some(run) = entry.run(id) => needed.runs.contains(&run),
                _ => needed.named.contains(&id),
            }
    }

    pub(super) fn pages(&self) -> Pages<'a> {
        Pages::new(&self.ledger.codec, self.size as i64)
    }

    /// The admitted entries of the next page. No connection is held while they are written out, so a
    /// slow reader holds up nobody.
    pub async fn next(&self, pages: &mut Pages<'_>) -> Result<Option<Vec<(Leaf, Entry)>>, Problem> {
        let mut page = self.read(pages).await?;
        page.iter_mut().for_each(|page| page.retain(|(leaf, entry)| self.admits(leaf, entry)));
        Ok(page)
    }

    async fn read(&self, pages: &mut Pages<'_>) -> Result<Option<Vec<(Leaf, Entry)>>, Problem> {
        let page = pages.next(&mut *self.ledger.pool.acquire().await?).await?;
        let parsed = |leaf: Leaf| leaf.entry().map(|entry| (leaf, entry));
        page.map(|page| page.into_iter().map(parsed).collect()).transpose()
    }
}
