//! The order of a table of cells.

use std::cmp::Reverse;
use std::str::FromStr;

use congruence_schema::{AccuracyClass, Backend, Group, Member, Severity, UnknownName};
use jiff::Timestamp;

use crate::model::texts::Texts;

/// A column, and whether it runs the other way. It is written `ulp` or `-ulp`.
#[derive(Default, Clone, Copy, PartialEq)]
pub(crate) struct Sort {
    pub by: By,
    pub reversed: bool,
}

#[derive(Default, Clone, Copy, PartialEq)]
pub(crate) enum By {
    Kernel,
    Shape,
    #[default]
    Verdict,
    Ulp,
    Floats,
    Oracle,
    Device,
    Accuracy,
    Migration,
    Age,
}

/// Least for the row that comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Ascending(Value),
    Descending(Reverse<Value>),
    /// A cell with nothing in the column comes last either way.
    Blank,
}

/// What a cell has in a column.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value {
    Name(String),
    Device(Backend, Option<String>),
    Lengths(Vec<u64>),
    Count(u64),
    Urgency([bool; 4], Severity),
    Time(Timestamp),
}

/// Each column's name in a URL and its heading, in the table's order.
pub(crate) const COLUMNS: [(By, &str, &str); 10] = [
    (By::Kernel, "kernel", "Kernel"),
    (By::Shape, "shape", "Shape"),
    (By::Verdict, "verdict", "Verdict"),
    (By::Ulp, "ulp", "Max ULP"),
    (By::Floats, "floats", "Floats"),
    (By::Oracle, "oracle", "Oracle"),
    (By::Device, "device", "Device"),
    (By::Accuracy, "accuracy", "Accuracy"),
    (By::Migration, "migration", "Migration"),
    (By::Age, "age", "Measured"),
];

impl FromStr for Sort {
    type Err = UnknownName;

    fn from_str(typed: &str) -> Result<Self, UnknownName> {
        let name = typed.strip_prefix('-').unwrap_or(typed);
        let found = COLUMNS.iter().find(|(_, known, _)| *known == name);
        let unknown = || UnknownName::new("column", name, COLUMNS.map(|(_, known, _)| known));
        Ok(Self { by: found.ok_or_else(unknown)?.0, reversed: name != typed })
    }
}

impl Sort {
    /// Names and shapes begin at the least, and all else at the worst or greatest.
    pub(crate) fn is_ascending(self) -> bool {
        matches!(self.by, By::Kernel | By::Shape | By::Oracle | By::Device) != self.reversed
    }

    /// A cell's place in the table. `texts` gives the column of migration cells.
    pub(crate) fn rank(self, Member { group, case }: &Member, texts: &Texts) -> Rank {
        use AccuracyClass::{Comparable, Improved, Inaccurate, Matched};
        self.ranked(match self.by {
            By::Shape => case.shape.as_deref().map(|it| Value::Lengths(lengths(it))),
            By::Floats => case.floats.map(Value::Count),
            By::Accuracy => {
                let classes = [Improved, Matched, Comparable, Inaccurate];
                classes
                    .iter()
                    .position(|&it| Some(it) == case.accuracy)
                    .map(|it| Value::Count(it as u64))
            }
            By::Migration => texts.outcome_for(group).map(|it| Value::Count(it as u64)),
            _ => self.first_value(group),
        })
    }

    /// Whether a group alone shows how early its cells can come.
    pub(crate) fn has_bounds(self) -> bool {
        match self.by {
            By::Kernel | By::Oracle | By::Device | By::Age => true,
            By::Verdict | By::Ulp => !self.reversed,
            By::Shape | By::Floats | By::Accuracy | By::Migration => false,
        }
    }

    /// The rank of the first of a group's cells, if that is known.
    pub(crate) fn bound(self, group: &Group) -> Option<Rank> {
        self.has_bounds().then(|| self.ranked(self.first_value(group)))
    }

    /// In the columns that a group knows, the value of its first cell.
    fn first_value(self, group: &Group) -> Option<Value> {
        let Group { kind, place, state, counts, lead, .. } = group;
        match self.by {
            By::Kernel => Some(Value::Name(kind.kernel.clone())),
            By::Verdict => Some(Value::Urgency(state.urgency(), lead.severity)),
            By::Ulp => counts.max_ulp.map(Value::Count),
            By::Oracle => kind.oracle.clone().map(Value::Name),
            By::Device => kind.backend.map(|it| Value::Device(it, place.device.clone())),
            By::Age if kind.age_unknown => None,
            By::Age => Some(Value::Time(if self.reversed { group.oldest } else { group.newest })),
            By::Shape | By::Floats | By::Accuracy | By::Migration => None,
        }
    }

    fn ranked(self, value: Option<Value>) -> Rank {
        match value {
            None => Rank::Blank,
            Some(value) if self.is_ascending() => Rank::Ascending(value),
            Some(value) => Rank::Descending(Reverse(value)),
        }
    }
}

/// The numbers in a shape's text, so that 9 comes before 10.
fn lengths(shape: &str) -> Vec<u64> {
    shape.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect()
}
