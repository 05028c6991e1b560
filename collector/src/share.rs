//! Splitting a plan among the jobs of a scheduler.

use std::str::FromStr;

use congruence_schema::{Axis, Hash, Id, Shard};
use jiff::Timestamp;

use crate::sample::Sample;
use crate::{Plan, Selection};

/// One of several parts of a plan, typed as `I/N`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Share {
    pub(crate) index: u32,
    pub(crate) count: u32,
    pub(crate) group: String,
}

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
        for samples in self.heats.iter_mut().flat_map(|heat| &mut heat.samples) {
            samples.retain(|sample| share.has(sample.case()));
        }
        self.units.retain(|unit| share.has(Hash::of(unit.kernel())));
        self.generators.retain(|name| share.has(Hash::of(name)));
        self.share = Some((share, digest));
    }

    /// What a gate must find checked: the selection, less what is left to other shards.
    pub fn owed(&self, selection: &Selection) -> Option<Selection> {
        let mut owed = selection.clone();
        if self.share.is_none() {
            return Some(owed);
        }
        let pairs = self.heats.iter().flat_map(|heat| {
            let with = |sample: &'_ Sample| {
                let (op, dtype, drawing) =
                    (sample.op().to_owned(), sample.dtype(), sample.drawing());
                let entrants = heat.entrants.iter().filter(move |it| it.op == op);
                entrants.map(move |entrant| (entrant, dtype, drawing.map(|(suite, _)| suite)))
            };
            heat.samples.iter().flatten().flat_map(with)
        });
        let pairs: Vec<_> = pairs.collect();
        if pairs.is_empty() {
            let has_texts = !self.units.is_empty() || self.has_generators();
            return has_texts
                .then(|| Selection { axis: Some(Axis::Migration), ..Default::default() });
        }
        owed.ops.retain(|op| pairs.iter().any(|(it, ..)| it.op == op.as_str()));
        owed.kernels.retain(|name| pairs.iter().any(|(it, ..)| it.name == *name));
        owed.backends.retain(|&backend| pairs.iter().any(|(it, ..)| it.backend == backend));
        owed.variants.retain(|&variant| pairs.iter().any(|(it, ..)| it.variant == Some(variant)));
        owed.dtypes.retain(|dtype| pairs.iter().any(|(_, it, _)| it == dtype));
        owed.suites.retain(|&suite| pairs.iter().any(|(.., it)| *it == Some(suite)));
        Some(owed)
    }
}
