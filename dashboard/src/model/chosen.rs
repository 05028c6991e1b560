//! The current cells that a selection admits: counted, searched and ranked, a few sections at a time.

use std::collections::{BinaryHeap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use congruence_ledger::Error;
use congruence_schema::{Apart, Group, Id, Member, Merger, Overview};

use crate::model::live_snapshot::LiveSnapshot;
use crate::model::selection::Selection;

/// How many sections are read at once.
const BATCH: usize = 32;

#[derive(Clone, Copy)]
pub(crate) struct Chosen<'a> {
    pub selection: &'a Selection,
    pub live: &'a LiveSnapshot,
}

impl Chosen<'_> {
    /// From the roll-ups alone, unless the selection tells the cells of one group apart.
    pub(crate) async fn overview(self) -> Result<Arc<Overview>, Error> {
        let Self { selection, live } = self;
        if !selection.narrows() {
            return Ok(live.overview.clone());
        }
        let (mut by_op, mut by_host) = (Merger::new(Apart::Kinds), Merger::new(Apart::Places));
        let mut add = |group: &Group| {
            by_op.add(group);
            by_host.add(group);
        };
        if selection.splits_groups() {
            self.each(|member| add(&member.group)).await?;
        } else {
            let groups = live.sections().flat_map(|it| &*it.groups);
            groups.filter(|it| selection.may_admit(it)).for_each(add);
        }
        Ok(Arc::new(Overview { by_op: by_op.groups, by_host: by_host.groups }))
    }

    /// Visits every one, in no order.
    pub(crate) async fn each(self, mut visit: impl FnMut(Member)) -> Result<(), Error> {
        let may_hold = |groups: &[Group]| groups.iter().any(|it| self.selection.may_admit(it));
        let sections = self.live.sections().filter(|it| may_hold(&it.groups));
        for ids in Vec::from_iter(sections.map(|it| it.id)).chunks(BATCH) {
            self.members(ids).await?.into_iter().for_each(&mut visit);
        }
        Ok(())
    }

    /// The places in the ledger of some of them, counted from the least `rank`, and among equals from
    /// the first appended. No cell of a group may rank before its `bound`. The sections are read in the
    /// order of their bounds, and those that cannot reach the `wanted` rows are not read at all.
    pub(crate) async fn ranked<K: Ord>(
        self,
        overview: &Overview,
        wanted: Range<usize>,
        bound: impl Fn(&Group) -> Option<K>,
        rank: impl Fn(&Member) -> K,
    ) -> Result<Vec<i64>, Error> {
        // Their overview has already found the few kinds that a search matches.
        let kinds: Option<HashSet<_>> = self
            .selection
            .splits_groups()
            .then(|| overview.by_op.iter().map(|it| &it.kind).collect());
        let may_match = |group: &&Group| {
            self.selection.may_admit(group)
                && kinds.as_ref().is_none_or(|it| it.contains(&group.kind))
        };
        let mut sections = Vec::from_iter(self.live.sections().filter_map(|section| {
            let groups = section.groups.iter().filter(may_match);
            Some((groups.map(|it| (bound(it), it.first)).min()?, section.id))
        }));
        sections.sort_unstable();
        // A heap gives up its greatest, which is the one to drop.
        let mut best = BinaryHeap::new();
        for batch in sections.chunks(BATCH) {
            if best.len() >= wanted.end && best.peek().is_none_or(|last| *last < batch[0].0) {
                break;
            }
            for member in self.members(&Vec::from_iter(batch.iter().map(|it| it.1))).await? {
                best.push((Some(rank(&member)), member.group.first));
                if best.len() > wanted.end {
                    best.pop();
                }
            }
        }
        Ok(best.into_sorted_vec().into_iter().skip(wanted.start).map(|it| it.1).collect())
    }

    async fn members(self, sections: &[Id]) -> Result<Vec<Member>, Error> {
        let mut members = self.live.ledger.members(self.live, sections).await?;
        members.retain(|it| self.selection.admits(it));
        Ok(members)
    }
}
