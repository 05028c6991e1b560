//! The fields of one row, read so that none that is wrong goes unremarked.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::json::whole;
use crate::{Aliases, Outcome, Real};

/// An earlier time, in seconds, is what an unset clock or variable gives: the start of 2000.
const EARLIEST: i64 = 946_684_800;

/// The fields of a cell that mean nothing outside its own ledger.
pub(super) const LEDGER_ONLY: [&str; 7] = ["axis", "key", "run", "claim", "texts", "pin", "sample"];

/// A row or a unit, and what has been found wrong with it so far.
pub(super) struct Fields<'a> {
    row: &'a Value,
    /// Where it is in its file.
    place: String,
    pub broken: Vec<String>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(row: &'a Value, place: String) -> Self {
        let mut fields = Self { row, place, broken: Vec::new() };
        if !row.is_object() {
            fields.fault(format!("it is {}, not an object", brief(row)));
        }
        match fields.get("broken") {
            None | Some(Value::Bool(false)) => {}
            Some(_) => {
                let unexplained = || vec!["its file marks it as broken".to_owned()];
                fields.broken = fields.if_fits("broken").unwrap_or_else(unexplained);
            }
        }
        fields
    }

    /// Records one way in which the row is broken.
    pub(super) fn fault(&mut self, how: impl Into<String>) {
        let how = how.into();
        // Of something that is no row at all, there is no more to say.
        if (self.row.is_object() || self.broken.is_empty()) && !self.broken.contains(&how) {
            self.broken.push(how);
        }
    }

    /// A null counts as missing.
    pub(super) fn get(&self, name: &str) -> Option<&'a Value> {
        self.row.get(name).filter(|value| !value.is_null())
    }

    /// A field of the format. One that is not `expected` breaks the row.
    pub(super) fn read<T>(
        &mut self,
        name: &str,
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Option<T> {
        let value = self.get(name)?;
        let converted = convert(value);
        if converted.is_none() {
            self.fault(format!("`{name}` is {}, not {expected}", brief(value)));
        }
        converted
    }

    pub(super) fn text(&mut self, name: &str) -> Option<String> {
        let text = self.read(name, "text", Value::as_str)?.trim();
        (!text.is_empty()).then(|| text.to_owned())
    }

    pub(super) fn count(&mut self, name: &str) -> Option<u64> {
        self.read(name, "a count", whole)
    }

    pub(super) fn truth(&mut self, name: &str) -> Option<bool> {
        self.read(name, "true or false", Value::as_bool)
    }

    pub(super) fn distance(&mut self, name: &str) -> Option<Real> {
        self.read(name, "a distance", |value| match value.as_str() {
            Some("NaN") => Some(Real(f64::NAN)),
            Some("Infinity") => Some(Real(f64::INFINITY)),
            _ => value.as_f64().filter(|&real| real >= 0.0).map(Real),
        })
    }

    /// A field that Congruence adds to the format. Another checker may mean something else by it.
    pub(super) fn if_fits<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.get(name)?).ok()
    }

    /// The kernel's name and its op. A row's own `op` comes before what its name maps to.
    pub(super) fn names(&mut self, field: &str, aliases: &Aliases) -> (String, Option<String>) {
        let own = self.text("op");
        let Some(kernel) = self.text(field).or_else(|| own.clone()) else {
            if self.get(field).is_none_or(Value::is_string) {
                self.fault(format!("it has no `{field}`"));
            }
            return (format!("({})", self.place), None);
        };
        let op = match own {
            Some(op) if aliases.is_op(&op) => Some(op),
            Some(op) => Some(aliases.op_of(&op).unwrap_or(op)),
            None => aliases.op_of(&kernel),
        };
        (kernel, op)
    }

    /// `cell`, with each of the row's fields that fits it and is not among `apart`; and the names of
    /// those that do not fit. So a cell that Congruence exported comes back whole.
    pub(super) fn laid_over<T: Serialize + DeserializeOwned>(
        &self,
        cell: T,
        apart: &[&str],
    ) -> (T, Vec<&'a str>) {
        let (Ok(Value::Object(base)), Some(row)) =
            (serde_json::to_value(&cell), self.row.as_object())
        else {
            return (cell, Vec::new());
        };
        let with = |fields: &[(&String, &Value)]| {
            let mut all: Map<_, _> = base.clone();
            all.extend(fields.iter().map(|&(name, value)| (name.clone(), value.clone())));
            serde_json::from_value::<T>(all.into()).ok()
        };
        let offered: Vec<_> = (row.iter())
            .filter(|(name, it)| !it.is_null() && base.contains_key(*name))
            .filter(|(name, _)| !LEDGER_ONLY.iter().chain(apart).any(|other| other == name))
            .collect();
        if offered.is_empty() {
            return (cell, Vec::new());
        }
        if let Some(whole) = with(&offered) {
            return (whole, Vec::new());
        }
        let (fitting, others): (Vec<_>, Vec<_>) =
            offered.into_iter().partition(|&field| with(&[field]).is_some());
        (with(&fitting).unwrap_or(cell), others.into_iter().map(|(name, _)| &**name).collect())
    }

    /// Holds a row to the `outcome` that it was exported with, in case something that decided it
    /// has not been understood.
    pub(super) fn expect_outcome(&mut self, earned: Outcome) {
        let stated = self.if_fits::<Outcome>("outcome");
        if let Some(stated) = stated.filter(|&it| it != earned && self.broken.is_empty()) {
            self.fault(format!("its outcome is `{stated}`, and its fields make it `{earned}`"));
        }
    }
}

/// RFC 3339, the same without its zone, or seconds since 1970.
pub(super) fn time(
    name: &str,
    value: Option<&Value>,
    warnings: &mut Vec<String>,
) -> Option<Timestamp> {
    let value = value.filter(|value| !value.is_null())?;
    let parsed = match value.as_str().map(str::trim) {
        Some(text) => text.replace(" UTC", "Z").parse().ok().or_else(|| {
            let at = Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok()?;
            warnings.push(format!("`{name}` has no time zone, and was read as UTC."));
            Some(at)
        }),
        None => value.as_f64().and_then(|it| Timestamp::from_microsecond((it * 1e6) as i64).ok()),
    };
    let parsed = parsed.filter(|at| at.as_second() >= EARLIEST);
    if parsed.is_none() {
        warnings.push(format!(
            "`{name}` is {}, not a time such as 2026-09-02T22:06:02Z, so the age is unknown.",
            brief(value)
        ));
    }
    parsed
}

/// A value as JSON, cut to fit in a sentence.
pub(super) fn brief(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(60) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}
