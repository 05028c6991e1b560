//! Splitting a plan among the jobs of a scheduler.

use std::collections::HashSet;
use std::str::FromStr;

use congruence_schema::{Axis, Hash, Id, Shard};
use jiff::Timestamp;

use crate::{Owed, Plan, Selection};

/// One of several parts of a plan, typed as `I/N`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Share {
    pub(crate) index: u32,
    pub(crate) count: u32,
    pub(crate) group: String,
}

/// A plan's share, and what it knows of the whole.
#[derive(Debug, Clone)]
pub(crate) struct Split {
    pub share: Share,
    /// The digest that its fellow shards have too.
    pub digest: Id,
    whole: Reach,
    whole_has_generators: bool,
}

/// Each filter that some pair of a kernel and a case meets, as its flag and its value.
type Reach = HashSet<(&'static str, String)>;

impl FromStr for Share {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse::<u32>().ok();
        match typed.split_once('/').and_then(|(index, count)| number(index).zip(number(count))) {
            Some((_, count)) if !(1..=Shard::MAX_COUNT).contains(&count) => {
                Err(format!("there may be 1 to {} shards", Shard::MAX_COUNT))
            }
            Some((index, count)) if index >= count => {
                Err(format!("shards count from 0, so the last is {}/{count}", count - 1))
            }
            Some((index, count)) => {
                Ok(Self { index, count, group: Timestamp::now().strftime("%F").to_string() })
            }
            None => Err("write I/N, such as 0/4".to_owned()),
        }
    }
}

impl Share {
    /// Names the group of shards that it is one of, in place of today's date in UTC.
    #[must_use]
    pub fn in_group(self, group: Option<String>) -> Self {
        Self { group: group.unwrap_or(self.group), ..self }
    }

    /// By hash and not by turn, so that adding a case moves no other to another collector.
    fn has(&self, Hash([a, b, c, d, ..]): Hash) -> bool {
        u32::from_le_bytes([a, b, c, d]) % self.count == self.index
    }
}

impl Plan {
    /// Keeps one share of the cases and texts. Every kernel stays, so that each shard says which
    /// backends its own host lacks.
    pub(crate) fn split(&mut self, share: Share, digest: Id) {
        self.mark_as(share.clone(), digest);
        for samples in self.groups.iter_mut().flat_map(|group| &mut group.samples) {
            samples.retain(|sample| share.has(sample.case()));
        }
        self.units.retain(|unit| share.has(Hash::of(&unit.kernel)));
        self.generators.retain(|name| share.has(Hash::of(name)));
    }

    /// Says that the whole plan, as it now is, is being split.
    pub(crate) fn mark_as(&mut self, share: Share, digest: Id) {
        let (whole, whole_has_generators) = (self.reach(), self.has_generators());
        self.split = Some(Split { share, digest, whole, whole_has_generators });
    }

    fn reach(&self) -> Reach {
        let mut reach = Reach::new();
        for group in &self.groups {
            for sample in group.samples.iter().flatten() {
                for implementation in group.implementations.iter().filter(|it| it.op == sample.op())
                {
                    let met = [
                        ("op", Some(implementation.op.to_string())),
                        ("kernel", Some(implementation.name.clone())),
                        ("backend", Some(implementation.backend.to_string())),
                        ("variant", implementation.variant.map(|it| it.to_string())),
                        ("dtype", Some(sample.dtype().to_string())),
                        ("suite", sample.drawing().map(|(suite, _)| suite.to_string())),
                    ];
                    reach.extend(met.into_iter().filter_map(|(flag, it)| Some((flag, it?))));
                }
            }
        }
        reach
    }

    /// What a gate must find checked. A shard with nothing to do owes nothing.
    pub fn owed(&self, selection: &Selection) -> Option<Owed> {
        let own = || self.implementations().filter_map(|it| it.own());
        let defaulted = own().filter(|it| it.has_default_suites());
        Some(Owed {
            selection: self.own_part(selection)?,
            own_kernels: own().map(|it| it.name.clone()).collect(),
            foreign_kernels: self.foreign_kernels.clone(),
            on_default_suites: defaulted.map(|it| it.name.clone()).collect(),
        })
    }

    /// The selection, less what is left to other shards.
    fn own_part(&self, selection: &Selection) -> Option<Selection> {
        let mut owed = selection.clone();
        let Some(Split { whole, whole_has_generators, .. }) = &self.split else {
            return Some(owed);
        };
        let own = self.reach();
        if own.is_empty() {
            let axis = if whole.is_empty() { selection.axis } else { Some(Axis::Migration) };
            let has_texts = !self.units.is_empty() || self.has_generators();
            return has_texts.then(|| Selection { axis, ..Selection::default() });
        }
        // What no shard takes is owed by each.
        let is_owed = |flag, value: &dyn ToString| {
            let filter = (flag, value.to_string());
            // Only the shard that runs a generator learns the names that it emits.
            let may_be_emitted = flag == "kernel" && *whole_has_generators;
            own.contains(&filter) || !(whole.contains(&filter) || may_be_emitted)
        };
        owed.ops.retain(|it| is_owed("op", it));
        owed.kernels.retain(|it| is_owed("kernel", it));
        owed.backends.retain(|it| is_owed("backend", it));
        owed.variants.retain(|it| is_owed("variant", it));
        owed.dtypes.retain(|it| is_owed("dtype", it));
        owed.suites.retain(|it| is_owed("suite", it));
        Some(owed)
    }
}
