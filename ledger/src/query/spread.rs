//! Where in a fleet a failure lies: on one host, one device model, one driver, or everywhere.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use congruence_schema::{Backend, CellState, Group, Outcome, Overview, grouped_by};
use polars::prelude::*;

use crate::store::Problem;
use crate::{Error, Ledger, Rollups};

/// A collector, a device model and a driver.
type Site<'a> = [&'a str; 3];

/// Ops that fail on the same hosts, of several that ran them.
#[derive(Debug, Clone, PartialEq)]
pub struct Spread {
    /// The ops, or the kernels that have none.
    pub names: Vec<String>,
    /// Nothing for emitted text.
    pub backend: Option<Backend>,
    /// The hosts on which they fail.
    pub hosts: Vec<String>,
    /// How many hosts ran any of them.
    pub of_hosts: usize,
    /// What those hosts share.
    pub pattern: Pattern,
}

/// What tells the hosts on which an op fails from those on which it does not.
#[derive(Debug, Clone, PartialEq)]
pub enum Pattern {
    /// It fails on one alone.
    Host,
    /// It fails on all.
    Everywhere,
    /// It fails wherever this model ran it, and nowhere else. Each field is given if it alone
    /// divides the hosts so, and both are if only the two together do, or if either would.
    Only {
        /// The device model.
        device: Option<String>,
        /// The driver.
        driver: Option<String>,
    },
    /// No model or driver accounts for it.
    Scattered,
}

fn is_trouble(state: CellState) -> bool {
    state.is_broken() || state.needs_attention()
}

impl Ledger {
    /// For the ops that are broken or failing among some cells, the most urgent first. It lists at
    /// most so many, and says how many there are. Every host counts, whether or not it is among `chosen`.
    pub fn spreads(
        &self,
        rollups: &Rollups,
        chosen: &Overview,
        most: usize,
    ) -> Result<(Vec<Spread>, usize), Error> {
        let troubled = chosen.by_op.iter().filter(|it| is_trouble(it.state) && !it.is_claimed());
        let troubled =
            grouped_by(&Vec::from_iter(troubled), |it| Some((it.name(), it.kind.backend)));
        let mut clusters = BTreeMap::<_, Cluster>::new();
        for ((name, backend), groups) in troubled {
            let sites = sites(rollups.measured(name), backend, &groups);
            let failing = BTreeSet::from_iter(sites.iter().filter(|it| *it.1).map(|it| *it.0));
            if !failing.is_empty() && hosts(sites.keys()).len() > 1 {
                let cluster = clusters.entry((backend, failing)).or_default();
                cluster.urgency =
                    groups.iter().map(|it| it.state.urgency()).fold(cluster.urgency, Ord::max);
                cluster.names.push(name.to_owned());
                cluster.sites.extend(sites);
            }
        }
        let mut clusters = Vec::from_iter(clusters);
        clusters
            .sort_by_key(|((_, failing), it)| Reverse((it.urgency, failing.len(), it.names.len())));
        let count = clusters.len();
        let spread = |((backend, failing), cluster): ((_, BTreeSet<Site>), Cluster)| {
            let (failing, of_hosts) = (hosts(&failing), hosts(cluster.sites.keys()).len());
            let pattern = pattern(&cluster.sites, failing.len())?;
            let hosts = failing.into_iter().map(str::to_owned).collect();
            Ok(Spread { names: cluster.names, backend, hosts, of_hosts, pattern })
        };
        let spreads: PolarsResult<_> = clusters.into_iter().take(most).map(spread).collect();
        Ok((spreads.map_err(|it| self.error(Problem::Database(it.to_string())))?, count))
    }
}

#[derive(Default)]
struct Cluster<'a> {
    urgency: [bool; 4],
    names: Vec<String>,
    sites: BTreeMap<Site<'a>, bool>,
}

/// Whether an op fails at each site that ran a kernel that fails somewhere. A host with no such kernel,
/// or whose pass is stale, says nothing either way.
fn sites<'a>(
    all: impl Iterator<Item = &'a Group>,
    backend: Option<Backend>,
    troubled: &[&Group],
) -> BTreeMap<Site<'a>, bool> {
    let is_suspect = |it: &Group| {
        troubled.iter().any(|bad| bad.kind.is_absence || bad.kind.kernel == it.kind.kernel)
    };
    let mut sites = BTreeMap::new();
    for group @ Group { place, state, .. } in all.filter(|it| it.kind.backend == backend) {
        let has_run = state.outcome != Outcome::Skipped && !state.is_stale();
        if is_suspect(group) && (has_run || is_trouble(*state)) {
            let [device, driver] =
                [&place.device, &place.driver].map(|it| it.as_deref().unwrap_or(""));
            // A waiver does not make a host healthy.
            let fails = is_trouble(*state) || (state.waived && (state.fails || state.unmended));
            *sites.entry([&*place.collector, device, driver]).or_default() |= fails;
        }
    }
    sites
}

fn hosts<'a: 'b, 'b>(sites: impl IntoIterator<Item = &'b Site<'a>>) -> BTreeSet<&'a str> {
    sites.into_iter().map(|[host, ..]| *host).collect()
}

fn pattern(sites: &BTreeMap<Site, bool>, failing_hosts: usize) -> PolarsResult<Pattern> {
    if sites.values().all(|&fails| fails) {
        return Ok(Pattern::Everywhere);
    } else if failing_hosts == 1 {
        return Ok(Pattern::Host);
    }
    let column = |name: &str, at: usize| {
        Column::new(name.into(), Vec::from_iter(sites.keys().map(|it| it[at])))
    };
    let fails = Column::new("fails".into(), Vec::from_iter(sites.values().copied()));
    let frame = DataFrame::new_infer_height(vec![column("device", 1), column("driver", 2), fails])?;
    let (device, driver) = (divider(&frame, &["device"])?, divider(&frame, &["driver"])?);
    Ok(match (device, driver, divider(&frame, &["device", "driver"])?) {
        (None, None, None) => Pattern::Scattered,
        (None, None, Some(both)) => {
            Pattern::Only { device: both.first().cloned(), driver: both.last().cloned() }
        }
        (device, driver, _) => Pattern::Only {
            device: device.and_then(|mut it| it.pop()),
            driver: driver.and_then(|mut it| it.pop()),
        },
    })
}

/// The values in these columns that every failing site has, and no passing one.
fn divider(frame: &DataFrame, columns: &[&str]) -> PolarsResult<Option<Vec<String>>> {
    let kinds = frame.group_by(columns.iter().copied().chain(["fails"]))?.keys();
    let (fails, values) = (kinds[columns.len()].bool()?, &kinds[..columns.len()]);
    let row = |at: usize| -> PolarsResult<Vec<String>> {
        values.iter().map(|it| Ok(it.str()?.get(at).unwrap_or("").to_owned())).collect()
    };
    let (failing, passing): (Vec<_>, Vec<_>) =
        (0..fails.len()).partition(|&at| fails.get(at) == Some(true));
    let [only] = failing[..] else { return Ok(None) };
    let (only, passing) =
        (row(only)?, passing.into_iter().map(row).collect::<PolarsResult<Vec<_>>>()?);
    Ok((!passing.contains(&only) && only.iter().all(|it| !it.is_empty())).then_some(only))
}
