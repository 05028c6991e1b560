//! How the environments of two results differ: devices, drivers, builds and seeds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::shortened;
use crate::{Cell, Finding, Id, Run, RunOpening};

/// One fact about the environment that changed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// Which, such as `driver` or `build.commit`.
    pub field: String,
    /// What it was.
    pub before: Option<String>,
    /// What it is.
    pub after: Option<String>,
}

/// How the environments of two findings differ, with their runs' hosts and builds if those are given.
pub fn cell_environment_changes(
    [old, new]: [&Finding; 2],
    runs: Option<[&RunOpening; 2]>,
) -> Vec<Difference> {
    let hosts = runs.map(|[old, new]| differences(host_facts(old), host_facts(new)));
    let mut own = differences(cell_facts(old), cell_facts(new));
    // Another seed accounts for other inputs, and a cell that crashed may not know all its facts.
    let has = |field| own.iter().any(|it| it.field == field);
    let (is_reseeded, has_other_inputs) = (has("seed"), has("input_sha256"));
    own.retain(|it| match it.field.as_str() {
        "input_sha256" if is_reseeded => false,
        "oracle_sha256" if is_reseeded || has_other_inputs => false,
        "input_sha256"
        | "oracle_sha256"
        | "dependencies_sha256"
        | "settings_sha256"
        | "tolerance" => it.before.is_some() && it.after.is_some(),
        _ => true,
    });
    [own, hosts.unwrap_or_default()].concat()
}

/// The same for two cells, whose runs may be among `runs`.
pub(crate) fn between(old: &Cell, new: &Cell, runs: &HashMap<Id, Run>) -> Vec<Difference> {
    let both = runs.get(&old.run).zip(runs.get(&new.run));
    let openings = both.map(|(old, new)| [&old.opening, &new.opening]);
    cell_environment_changes([&old.finding, &new.finding], openings)
}

/// The facts that change when someone edits a kernel, its oracle, its inputs or its config.
const EDITED: [&str; 7] = [
    "source_sha256",
    "dependencies_sha256",
    "settings_sha256",
    "tolerance",
    "input_sha256",
    "oracle_version",
    "oracle_sha256",
];

impl Difference {
    pub(crate) fn is_edit(&self) -> bool {
        EDITED.contains(&self.field.as_str())
    }

    /// What it was and what it is, with a hash cut to its first digits.
    pub fn shortened(&self) -> [&str; 2] {
        [&self.before, &self.after].map(shortened)
    }
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} from {} to {}", self.field, shortened(&self.before), shortened(&self.after))
    }
}

/// What differs between the hosts, builds, devices and seeds of two runs.
pub fn environment_changes(before: &RunOpening, after: &RunOpening) -> Vec<Difference> {
    let facts = |run: &RunOpening| {
        let mut facts = host_facts(run);
        facts.insert("collector", run.collector.clone());
        facts.insert("profile", run.profile.clone());
        facts.insert("seed", run.seed.to_string());
        for report in &run.backends {
            let device = report.device.as_ref().map(|it| format!("{} ({})", it.model, it.driver));
            let listed = facts.entry(report.backend.as_str()).or_default();
            *listed += if listed.is_empty() { "" } else { ", " };
            *listed += device.as_deref().unwrap_or("absent");
        }
        facts
    };
    differences(facts(before), facts(after))
}

type Facts = BTreeMap<&'static str, String>;

fn known<const N: usize>(facts: [(&'static str, Option<String>); N]) -> Facts {
    facts.into_iter().filter_map(|(field, value)| Some((field, value?))).collect()
}

fn host_facts(RunOpening { host, build, .. }: &RunOpening) -> Facts {
    known([
        ("host.name", Some(host.name.clone())),
        ("host.os", Some(host.os.clone())),
        ("host.kernel", Some(host.kernel.clone())),
        ("host.arch", Some(host.arch.clone())),
        ("build.version", Some(build.version.clone())),
        ("build.commit", build.commit.clone()),
        ("build.rustc", Some(build.rustc.clone())),
        ("build.executable_sha256", build.executable_sha256.clone()),
    ])
}

fn cell_facts(finding: &Finding) -> Facts {
    match finding {
        Finding::Runtime(cell) => {
            let compilation = cell.verdict.compilation.as_ref();
            known([
                ("device", cell.device.clone()),
                ("driver", cell.driver.clone()),
                ("seed", cell.seed.map(|seed| seed.to_string())),
                ("oracle_version", cell.oracle_version.clone()),
                ("source_sha256", cell.verdict.source_sha256.clone()),
                ("dependencies_sha256", cell.verdict.dependencies_sha256.clone()),
                ("settings_sha256", cell.verdict.settings_sha256.clone()),
                ("tolerance", cell.verdict.declared_tolerance.clone()),
                ("input_sha256", cell.verdict.input_sha256.clone()),
                ("oracle_sha256", cell.verdict.oracle_sha256.clone()),
                ("compiler", compilation.map(|it| it.compiler.clone())),
                ("compiler options", compilation.map(|it| it.options.join(" "))),
            ])
        }
        Finding::Migration(cell) => known([
            ("before_label", Some(cell.before_label.clone())),
            ("after_label", Some(cell.after_label.clone())),
            ("before_sha256", cell.before_sha256.clone()),
            ("pin", cell.pin.map(|id| id.to_string())),
        ]),
    }
}

fn differences(before: Facts, after: Facts) -> Vec<Difference> {
    let fields: BTreeSet<&str> = before.keys().chain(after.keys()).copied().collect();
    let pair = |field: &str| Difference {
        field: field.to_owned(),
        before: before.get(field).cloned(),
        after: after.get(field).cloned(),
    };
    fields.into_iter().map(pair).filter(|it| it.before != it.after).collect()
}
