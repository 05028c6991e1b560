//! Choosing cells by their fields.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;

use crate::{
    Axis, Backend, CauseName, Dtype, MigrationStatus, Outcome, RecordedCell, Status, Suite,
    UnknownName, Variant,
};

/// A field of a cell, and a value that it may have. A misspelt one is refused, because an empty
/// answer would read as "nothing is wrong".
#[derive(Debug)]
pub struct Filter {
    field: String,
    value: String,
    read: fn(&RecordedCell) -> Option<&str>,
}

impl Filter {
    /// The fields that can be filtered on. `cause` is a cell's first.
    pub const FIELDS: [&str; 14] = [
        "axis",
        "op",
        "kernel",
        "collector",
        "backend",
        "variant",
        "dtype",
        "suite",
        "outcome",
        "status",
        "cause",
        "claimed",
        "device",
        "oracle",
    ];

    /// Checks the value against the field's vocabulary, or against the names that `cells` have. An
    /// op may also be one of the `catalogue`.
    pub fn parse(
        field: &str,
        value: &str,
        cells: &[RecordedCell],
        catalogue: &[&str],
    ) -> Result<Self, UnknownName> {
        fn word<T: FromStr<Err = UnknownName> + Display>(
            value: &str,
        ) -> Result<String, UnknownName> {
            value.parse::<T>().map(|word| word.to_string())
        }
        let among = |kind, names: &mut dyn Iterator<Item = &str>| {
            let names: BTreeSet<&str> = names.collect();
            if names.is_empty() || names.contains(value) {
                Ok(value.to_owned())
            } else {
                Err(UnknownName::new(kind, value, names))
            }
        };
        let cells = || cells.iter().map(|recorded| &recorded.cell);
        let filter = |value, read| Ok(Self { field: field.to_owned(), value, read });
        match field {
            "axis" => filter(word::<Axis>(value)?, |r| Some(r.cell.finding.axis().as_str())),
            "op" => {
                let recorded = cells().filter_map(|cell| cell.finding.op());
                filter(among("op", &mut recorded.chain(catalogue.iter().copied()))?, |r| {
                    r.cell.finding.op()
                })
            }
            "kernel" => {
                filter(among("kernel", &mut cells().map(|cell| cell.finding.kernel()))?, |r| {
                    Some(r.cell.finding.kernel())
                })
            }
            "collector" => {
                filter(among("collector", &mut cells().map(|cell| &*cell.collector))?, |r| {
                    Some(&r.cell.collector)
                })
            }
            "backend" => filter(word::<Backend>(value)?, |r| {
                Some(r.cell.finding.runtime()?.backend.as_str())
            }),
            "device" => {
                let devices = &mut cells().filter_map(|it| it.finding.runtime()?.device.as_deref());
                filter(among("device", devices)?, |r| r.cell.finding.runtime()?.device.as_deref())
            }
            "oracle" => {
                let oracles = &mut cells().filter_map(|it| Some(&*it.finding.runtime()?.oracle));
                filter(among("oracle", oracles)?, |r| Some(&r.cell.finding.runtime()?.oracle))
            }
            "variant" => filter(word::<Variant>(value)?, |r| {
                Some(r.cell.finding.runtime()?.variant?.as_str())
            }),
            "dtype" => {
                filter(word::<Dtype>(value)?, |r| Some(r.cell.finding.runtime()?.dtype?.as_str()))
            }
            "suite" => {
                filter(word::<Suite>(value)?, |r| Some(r.cell.finding.runtime()?.suite?.as_str()))
            }
            "outcome" => filter(word::<Outcome>(value)?, |r| Some(r.outcome.as_str())),
            "status" => {
                let migration = MigrationStatus::ALL.iter().map(|status| status.as_str());
                let mut statuses =
                    Status::ALL.iter().map(|status| status.as_str()).chain(migration);
                filter(among("status", &mut statuses)?, |r| Some(r.cell.finding.status()))
            }
            "cause" => filter(word::<CauseName>(value)?, |r| {
                Some(&r.cell.finding.runtime()?.verdict.causes.first()?.cause)
            }),
            "claimed" => filter(among("value", &mut ["true", "false"].into_iter())?, |r| {
                Some(if r.cell.finding.claim().is_some() { "true" } else { "false" })
            }),
            _ => Err(UnknownName::new(
                "parameter",
                field,
                Self::FIELDS.into_iter().chain(["limit", "offset"]),
            )),
        }
    }

    /// Its field, and its value as cells spell it.
    pub fn parts(&self) -> (&str, &str) {
        (&self.field, &self.value)
    }

    /// Whether a cell has one of the values given for each field.
    pub fn all_admit(filters: &[Self], cell: &RecordedCell) -> bool {
        let matches = |filter: &Self| (filter.read)(cell) == Some(&filter.value);
        filters
            .iter()
            .all(|filter| filters.iter().any(|other| other.field == filter.field && matches(other)))
    }
}
