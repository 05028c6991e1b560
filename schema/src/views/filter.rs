//! Choosing cells by their fields.

use std::collections::BTreeSet;

use crate::{
    Axis, Backend, CauseName, Dtype, MigrationStatus, Outcome, RecordedCell, Status, Suite,
    UnknownName, Variant,
};

/// Reads one field of a cell.
type Read = fn(&RecordedCell) -> Option<&str>;

/// The fields that can be filtered on. `cause` is a cell's first.
const FIELDS: [(&str, Read); 14] = [
    ("axis", |it| Some(it.cell.finding.axis().as_str())),
    ("op", |it| it.cell.finding.op()),
    ("kernel", |it| Some(it.cell.finding.kernel())),
    ("collector", |it| Some(&it.cell.collector)),
    ("backend", |it| Some(it.runtime()?.backend.as_str())),
    ("variant", |it| Some(it.runtime()?.variant?.as_str())),
    ("dtype", |it| Some(it.runtime()?.dtype?.as_str())),
    ("suite", |it| Some(it.runtime()?.suite?.as_str())),
    ("outcome", |it| Some(it.outcome.as_str())),
    ("status", |it| Some(it.cell.finding.status())),
    ("cause", |it| Some(&it.verdict()?.causes.first()?.cause)),
    ("claimed", |it| Some(if it.cell.finding.claim().is_some() { "true" } else { "false" })),
    ("device", |it| it.runtime()?.device.as_deref()),
    ("oracle", |it| Some(&it.runtime()?.oracle)),
];

/// A cell, or cells that share the fields that can be filtered on.
pub trait Fields {
    /// The value of one of [`Filter::fields`].
    fn field(&self, name: &str) -> Option<&str>;
}

impl Fields for RecordedCell {
    fn field(&self, name: &str) -> Option<&str> {
        FIELDS.iter().find(|(known, _)| *known == name).and_then(|(_, read)| read(self))
    }
}

/// A field of a cell, and a value that it may have. A misspelt one is refused, because an empty
/// answer would read as "nothing is wrong".
#[derive(Debug)]
pub struct Filter {
    field: &'static str,
    value: String,
}

impl Filter {
    /// The names of the fields that can be filtered on.
    pub fn fields() -> impl Iterator<Item = &'static str> {
        FIELDS.into_iter().map(|(name, _)| name)
    }

    /// Checks the value against the field's vocabulary, or against the names that `cells` have. An
    /// op may also be one of the `catalogue`.
    pub fn parse<'a, T: Fields + 'a>(
        field: &str,
        value: &str,
        cells: impl IntoIterator<Item = &'a T>,
        catalogue: &[&str],
    ) -> Result<Self, UnknownName> {
        let Some(field) = Self::fields().find(|name| *name == field) else {
            let known = Self::fields().chain(["limit", "offset"]);
            return Err(UnknownName::new("parameter", field, known));
        };
        let among = |kind, names: BTreeSet<&str>| match names.is_empty() || names.contains(value) {
            true => Ok(value),
            false => Err(UnknownName::new(kind, value, names)),
        };
        let found = cells.into_iter().filter_map(|it| it.field(field));
        let value = match field {
            "axis" => value.parse().map(Axis::as_str),
            "backend" => value.parse().map(Backend::as_str),
            "variant" => value.parse().map(Variant::as_str),
            "dtype" => value.parse().map(Dtype::as_str),
            "suite" => value.parse().map(Suite::as_str),
            "outcome" => value.parse().map(Outcome::as_str),
            "cause" => value.parse().map(CauseName::as_str),
            "status" => {
                let migration = MigrationStatus::ALL.iter().map(|it| it.as_str());
                among(field, Status::ALL.iter().map(|it| it.as_str()).chain(migration).collect())
            }
            "claimed" => among("value", ["true", "false"].into()),
            "op" => {
                among(field, found.map(|it| it as &str).chain(catalogue.iter().copied()).collect())
            }
            _ => among(field, found.collect()),
        };
        Ok(Self { field, value: value?.to_owned() })
    }

    /// Its value, as cells spell it.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// Whether the cells of one [`Group`](crate::Group) may differ in its field.
    pub fn splits_groups(&self) -> bool {
        matches!(self.field, "dtype" | "suite")
    }

    /// Whether a cell has one of the values given for each field.
    pub fn all_admit(filters: &[Self], cell: &impl Fields) -> bool {
        let matches = |filter: &Self| cell.field(filter.field) == Some(&filter.value);
        filters
            .iter()
            .all(|filter| filters.iter().any(|other| other.field == filter.field && matches(other)))
    }
}
