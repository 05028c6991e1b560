//! A person's decisions about current cells: to waive them, or to retire them.

use std::collections::HashSet;

use congruence_ledger::{Ledger, now};
use congruence_schema::{
    Entry, Extent, Filter, Id, Outcome, RecordedCell, Retirement, UnknownName, Waiver, WaiverLift,
    on_the_matrix,
};
use jiff::Timestamp;

/// Some keys: those of the cells that are named, or of all, that meet every filter.
#[derive(Debug, Default)]
pub struct Choice {
    /// The ids of cells, or their first digits. A cell stands for its key.
    pub cells: Vec<String>,
    /// Fields and values, as [`Filter::parse`] takes them.
    pub filters: Vec<(&'static str, String)>,
}

/// What a waiver is given on.
#[derive(Debug)]
pub struct Terms {
    /// Who answers for it.
    pub owner: String,
    /// Why the cell is accepted.
    pub reason: String,
    /// When that ends.
    pub expires_at: Timestamp,
}

/// A choice that picks nothing to decide on.
#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    /// It would pick every cell.
    #[error(
        "no cells were chosen\nhelp: give a cell's id, or filters such as --kernel and --collector"
    )]
    Unbounded,
    /// A filter is misspelt.
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    /// An id is that of some other entry.
    #[error("{0:?} is not a cell")]
    NoCell(String),
    /// Nothing of the right kind meets it.
    #[error("no {0} was among those chosen; nothing was changed")]
    Nothing(&'static str),
    /// The ledger failed.
    #[error(transparent)]
    Ledger(#[from] congruence_ledger::Error),
}

type Chosen = Result<Vec<RecordedCell>, ChoiceError>;

impl Choice {
    /// Waives each chosen cell that is amber or red, at the outcome that it has now.
    pub async fn waive(&self, terms: &Terms, ledger: &Ledger) -> Result<Vec<Waiver>, ChoiceError> {
        let mut cells = self.among(ledger.snapshot().await?.cells, ledger).await?;
        cells.retain(|it| it.outcome > Outcome::Identical);
        let waiver = |recorded: &RecordedCell| Waiver {
            key: recorded.key,
            subject: recorded.cell.finding.subject(),
            outcome: recorded.outcome,
            symptom: Waiver::symptom_of(recorded),
            extent: Extent::of(recorded),
            owner: terms.owner.clone(),
            reason: terms.reason.clone(),
            waived_at: now(),
            expires_at: terms.expires_at,
        };
        let waivers = some(cells.iter().map(waiver).collect(), "open cell")?;
        ledger.append(&Vec::from_iter(waivers.iter().cloned().map(Entry::Waived))).await?;
        Ok(waivers)
    }

    /// Ends the waivers of the chosen keys, whether or not those are still on the matrix.
    pub async fn lift(&self, ledger: &Ledger) -> Result<Vec<Waiver>, ChoiceError> {
        let (mut waivers, mut cells) = (ledger.waivers().await?, ledger.latest_cells().await?);
        let held: HashSet<Id> = cells.iter().map(|it| it.key).collect();
        for waiver in waivers.iter().filter(|it| !held.contains(&it.key)) {
            cells.extend(ledger.history(waiver.key, 1).await?);
        }
        let keys: HashSet<Id> = self.among(cells, ledger).await?.iter().map(|it| it.key).collect();
        waivers.retain(|it| keys.contains(&it.key));
        let lift = |it: &Waiver| Entry::WaiverLifted(WaiverLift { key: it.key, lifted_at: now() });
        ledger.append(&some(waivers.iter().map(lift).collect(), "waiver")?).await?;
        Ok(waivers)
    }

    /// The cells that [`Choice::retire`] would take off: the chosen ones, and any older result that
    /// they hide and that would come back in their place.
    pub async fn retiring(&self, ledger: &Ledger) -> Chosen {
        let mut rest = ledger.latest_cells().await?;
        let shown: HashSet<Id> = on_the_matrix(rest.clone()).iter().map(|it| it.id).collect();
        let (mut next, mut all) = (self.among(rest.clone(), ledger).await?, Vec::new());
        while !next.is_empty() {
            let going: HashSet<Id> = next.iter().map(|it| it.id).collect();
            rest.retain(|it| !going.contains(&it.id));
            all.append(&mut next);
            next = on_the_matrix(rest.clone());
            next.retain(|it| !shown.contains(&it.id));
        }
        some(all, "current cell")
    }

    /// Takes the chosen keys off the matrix. Their history stays, and a later cell brings one back.
    pub async fn retire(&self, reason: &str, ledger: &Ledger) -> Chosen {
        let (cells, now) = (self.retiring(ledger).await?, now());
        let retirement = |it: &RecordedCell| {
            // Its collector's clock may be ahead of this one.
            let (retired_at, reason) = (now.max(it.cell.measured_at), reason.to_owned());
            Entry::Retired(Retirement { key: it.key, retired_at, reason })
        };
        ledger.append(&Vec::from_iter(cells.iter().map(retirement))).await?;
        Ok(cells)
    }

    async fn among(&self, cells: Vec<RecordedCell>, ledger: &Ledger) -> Chosen {
        if self.cells.is_empty() && self.filters.is_empty() {
            return Err(ChoiceError::Unbounded);
        }
        self.admitted(cells, ledger).await
    }

    /// Those of some cells that it admits, which with no id and no filter is all of them.
    pub async fn admitted(&self, mut cells: Vec<RecordedCell>, ledger: &Ledger) -> Chosen {
        let mut keys = HashSet::new();
        for typed in &self.cells {
            let cell = ledger.cell(ledger.id_of(typed).await?).await?;
            keys.insert(cell.ok_or_else(|| ChoiceError::NoCell(typed.clone()))?.key);
        }
        let filters = self.filters.iter().map(|(field, value)| {
            Filter::parse(field, value, &cells, congruence_numerics::Op::names())
        });
        let filters = filters.collect::<Result<Vec<_>, _>>()?;
        cells.retain(|it| {
            (keys.is_empty() || keys.contains(&it.key)) && Filter::all_admit(&filters, it)
        });
        Ok(cells)
    }
}

fn some<T>(found: Vec<T>, what: &'static str) -> Result<Vec<T>, ChoiceError> {
    if found.is_empty() { Err(ChoiceError::Nothing(what)) } else { Ok(found) }
}
