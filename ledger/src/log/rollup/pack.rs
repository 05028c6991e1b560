//! Groups as bytes. What several of them share is written once, and held once when it is read.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use congruence_schema::{CellState, Counts, Group, Kind, Lead, Place};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store::Problem;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("writing to memory cannot fail")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    rmp_serde::from_slice(bytes).map_err(|error| Problem::BadRollup(error.to_string()))
}

#[derive(Serialize, Deserialize)]
struct Row<X> {
    /// Its kind, place and counts, by their places in the lists before the rows.
    shared: [usize; 3],
    state: CellState,
    oldest: Timestamp,
    /// Unless that is `oldest`.
    newest: Option<Timestamp>,
    first: i64,
    lead: Lead,
    extra: X,
}

/// Distinct values, in the order in which they first came.
struct Distinct<'a, T>(Vec<&'a T>, HashMap<&'a T, usize>);

impl<'a, T: Eq + Hash> Distinct<'a, T> {
    fn new() -> Self {
        Self(Vec::new(), HashMap::new())
    }

    fn place_of(&mut self, value: &'a T) -> usize {
        *self.1.entry(value).or_insert_with(|| {
            self.0.push(value);
            self.0.len() - 1
        })
    }
}

/// Each group with whatever goes with it.
pub(crate) fn pack<'a, X: Serialize>(all: impl Iterator<Item = (&'a Group, X)>) -> Vec<u8> {
    let (mut kinds, mut places, mut counts) = (Distinct::new(), Distinct::new(), Distinct::new());
    let rows = Vec::from_iter(all.map(|(it, extra)| Row {
        shared: [
            kinds.place_of(&*it.kind),
            places.place_of(&*it.place),
            counts.place_of(&*it.counts),
        ],
        state: it.state,
        oldest: it.oldest,
        newest: Some(it.newest).filter(|&at| at != it.oldest),
        first: it.first,
        lead: it.lead,
        extra,
    }));
    encode(&(kinds.0, places.0, counts.0, rows))
}

/// One copy of each kind, place and set of counts. Most of a fleet's hosts have the same ones.
#[derive(Debug, Default)]
pub(crate) struct Interner {
    kinds: HashSet<Arc<Kind>>,
    places: HashSet<Arc<Place>>,
    counts: HashSet<Arc<Counts>>,
    /// How many it held after it last dropped the unused ones.
    pruned_to: usize,
}

impl Interner {
    /// Reads what [`pack`] wrote.
    pub(crate) fn unpack<X: DeserializeOwned>(
        &mut self,
        bytes: &[u8],
    ) -> Result<Vec<(Group, X)>, Problem> {
        let (kinds, places, counts, rows): (_, _, _, Vec<Row<X>>) = decode(bytes)?;
        let (kinds, places) = (intern(&mut self.kinds, kinds), intern(&mut self.places, places));
        let counts = intern(&mut self.counts, counts);
        let read = |Row { shared, state, oldest, newest, first, lead, extra }| {
            let (kind, place) = (kinds.get(shared[0])?.clone(), places.get(shared[1])?.clone());
            let (counts, newest) = (counts.get(shared[2])?.clone(), newest.unwrap_or(oldest));
            Some((Group { kind, place, state, counts, oldest, newest, first, lead }, extra))
        };
        let all: Option<_> = rows.into_iter().map(read).collect();
        all.ok_or_else(|| Problem::BadRollup("a group names what is not there".to_owned()))
    }

    /// Drops what no group uses, each time that it has doubled.
    pub(crate) fn prune(&mut self) {
        let size = |it: &Self| it.kinds.len() + it.places.len() + it.counts.len();
        if size(self) > 2 * self.pruned_to {
            self.kinds.retain(|it| Arc::strong_count(it) > 1);
            self.places.retain(|it| Arc::strong_count(it) > 1);
            self.counts.retain(|it| Arc::strong_count(it) > 1);
            self.pruned_to = size(self);
        }
    }
}

fn intern<T: Eq + Hash>(known: &mut HashSet<Arc<T>>, values: Vec<T>) -> Vec<Arc<T>> {
    let one = |value: T| {
        known.get(&value).cloned().unwrap_or_else(|| {
            let new = Arc::new(value);
            known.insert(new.clone());
            new
        })
    };
    values.into_iter().map(one).collect()
}
