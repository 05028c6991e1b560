//! The order of a table of cells.

use std::str::FromStr;

use congruence_schema::{AccuracyClass, Outcome, RecordedCell, UnknownName};

use crate::model::live_snapshot::LiveSnapshot;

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

    /// A cell with nothing in the column comes last either way. `migration` gives that column.
    pub(crate) fn arrange(
        self,
        cells: &mut [&RecordedCell],
        live: &LiveSnapshot,
        migration: impl Fn(&RecordedCell) -> Option<Outcome>,
    ) {
        match self.by {
            By::Kernel => self.by_key(cells, |it| Some(it.cell.finding.kernel())),
            By::Shape => self.by_key(cells, |it| it.runtime()?.shape.as_deref().map(lengths)),
            By::Verdict => self.by_key(cells, |it| Some(live.urgency(it))),
            By::Ulp => self.by_key(cells, |it| it.verdict()?.max_ulp),
            By::Floats => self.by_key(cells, |it| it.verdict()?.total_floats),
            By::Oracle => self.by_key(cells, |it| Some(&it.runtime()?.oracle)),
            By::Device => self.by_key(cells, |it| it.runtime().map(|it| (it.backend, &it.device))),
            By::Accuracy => self.by_key(cells, |it| {
                use AccuracyClass::{Comparable, Improved, Inaccurate, Matched};
                let class = it.verdict()?.accuracy_class;
                [Improved, Matched, Comparable, Inaccurate].iter().position(|&it| it == class)
            }),
            By::Migration => self.by_key(cells, migration),
            By::Age => self.by_key(cells, |it| it.cell.time()),
        }
    }

    fn by_key<'a, K: Ord>(
        self,
        cells: &mut [&'a RecordedCell],
        key: impl Fn(&'a RecordedCell) -> Option<K>,
    ) {
        let mut keyed: Vec<_> = cells.iter().map(|&it| (key(it), it)).collect();
        let order =
            |a: &Option<K>, b: &Option<K>| if self.is_ascending() { a.cmp(b) } else { b.cmp(a) };
        keyed.sort_by(|(a, _), (b, _)| a.is_none().cmp(&b.is_none()).then_with(|| order(a, b)));
        cells.iter_mut().zip(keyed).for_each(|(place, (_, cell))| *place = cell);
    }
}

/// The numbers in a shape's text, so that 9 comes before 10.
fn lengths(shape: &str) -> Vec<u64> {
    shape.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect()
}
