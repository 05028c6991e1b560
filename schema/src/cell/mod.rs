//! A cell of either axis, and what identifies it.

pub(crate) mod claim;
pub(crate) mod excerpt;
pub(crate) mod extent;
pub(crate) mod migration;
pub(crate) mod runtime;
pub(crate) mod sentence;
pub(crate) mod sweep;
pub(crate) mod timing;
pub(crate) mod verdict;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

use crate::{
    Claim, Confidence, Dtype, FILES, Hash, Id, MigrationCell, Outcome, RuntimeCell, Variant,
    Verdict,
};

/// A cell as the ledger gives it back, and as the API and exports show it.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
pub struct RecordedCell {
    /// The first half of its entry's leaf hash.
    pub id: Id,
    /// What stays the same about it from run to run.
    pub key: Id,
    /// The colour that it has earned. Only `identical` is green.
    pub outcome: Outcome,
    /// What was recorded.
    #[serde(flatten)]
    pub cell: Cell,
    /// How far its collector's clock was behind this ledger's. Only a current cell has it set.
    #[serde(skip)]
    pub clock_lag: SignedDuration,
}

/// What [`RecordedCell::severity`] gives.
pub type Severity = (Outcome, bool, bool, bool, Option<u64>);

impl RecordedCell {
    /// Derives the key and the outcome of the cell whose entry has this id.
    pub fn new(id: Id, cell: Cell) -> Self {
        let (key, outcome) = (cell.key(), cell.finding.outcome());
        Self { id, key, outcome, cell, clock_lag: SignedDuration::ZERO }
    }

    /// The runtime cell, if it is one.
    pub fn runtime(&self) -> Option<&RuntimeCell> {
        self.cell.finding.runtime()
    }

    /// The verdict of a runtime cell.
    pub fn verdict(&self) -> Option<&Verdict> {
        Some(&self.runtime()?.verdict)
    }

    /// When it was measured, by this ledger's clock.
    pub(crate) fn date(&self) -> Timestamp {
        self.cell.measured_at + self.clock_lag
    }

    /// [`Cell::order`], by this ledger's clock.
    pub(crate) fn order(&self) -> Timestamp {
        self.cell.order().max(self.date())
    }

    /// Whether it is red, an error or a suspected fault, and so fails `--fail-on fail`.
    pub fn is_failing(&self) -> bool {
        self.outcome >= Outcome::Error || self.cell.finding.is_suspected()
    }

    /// Whether it is a built-in `native` kernel that ran and fails. That shows what the platform's own
    /// functions do, and is nobody's bug to fix.
    pub fn is_platform_finding(&self) -> bool {
        let is_native =
            |it: &RuntimeCell| it.variant == Some(Variant::Native) && it.verdict.claim.is_none();
        self.is_failing() && self.outcome != Outcome::Error && self.runtime().is_some_and(is_native)
    }

    /// Whether it fails, and is not a finding about the platform.
    pub fn is_alarming(&self) -> bool {
        self.is_failing() && !self.is_platform_finding()
    }

    /// Greatest for the cell to look at first: the worst verdict, and of those one that was measured
    /// here, whose cause is proven, and that is furthest outside its bound.
    pub fn severity(&self) -> Severity {
        let verdict = self.verdict();
        let cause = verdict.and_then(|it| it.causes.first()).filter(|_| self.is_failing());
        let is_proven = cause.is_some_and(|it| it.confidence == Confidence::Proven);
        // A ratio is never negative, so its bits order as it does.
        let ratio = verdict.and_then(|it| it.max_bound_ratio).map(|ratio| ratio.0.to_bits());
        let ratio = ratio.filter(|_| self.outcome > Outcome::Identical);
        (self.outcome, self.is_alarming(), self.cell.finding.claim().is_none(), is_proven, ratio)
    }
}

/// A claim of unknown age is ordered by the time of its import, and is shown with `measured_at: null`.
impl Serialize for RecordedCell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            id: Id,
            key: Id,
            outcome: Outcome,
            run: Id,
            collector: &'a str,
            measured_at: Option<Timestamp>,
            #[serde(skip_serializing_if = "Option::is_none")]
            ordered_at: Option<Timestamp>,
            #[serde(flatten)]
            finding: &'a Finding,
        }
        let &Self { id, key, outcome, ref cell, .. } = self;
        let &Cell { run, ref collector, measured_at: _, ordered_at, ref finding } = cell;
        Shown { id, key, outcome, run, collector, measured_at: cell.time(), ordered_at, finding }
            .serialize(serializer)
    }
}

/// One finding, with who made it and when.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cell {
    /// The id of the run's opening entry.
    pub run: Id,
    /// The collector's name.
    pub collector: String,
    /// When it was measured. It is shown as null for a claim whose age is unknown, and that
    /// claim's entry holds the time of its import.
    #[schemars(with = "Option<String>")]
    #[serde(deserialize_with = "time_or_null")]
    pub measured_at: Timestamp,
    /// A time after that of the cells that it replaces, if a wrong clock dated them later than it. Other cells lack the field.
    #[schemars(with = "Option<String>")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ordered_at: Option<Timestamp>,
    /// What was found.
    #[serde(flatten)]
    pub finding: Finding,
}

fn time_or_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(Timestamp::UNIX_EPOCH))
}

impl Cell {
    /// One that is ordered by its own time.
    pub fn new(run: Id, collector: String, measured_at: Timestamp, finding: Finding) -> Self {
        Self { run, collector, measured_at, ordered_at: None, finding }
    }

    /// It replaces an earlier entry that is dated no later than this.
    pub fn order(&self) -> Timestamp {
        self.ordered_at.map_or(self.measured_at, |at| at.max(self.measured_at))
    }

    /// When it was measured, if that is known.
    pub fn time(&self) -> Option<Timestamp> {
        let unknown = self.finding.claim().is_some_and(|claim| claim.age_unknown);
        (!unknown).then_some(self.measured_at)
    }

    /// What stays the same about this cell from run to run. The seed, the driver and the build are
    /// left out, so that history shows them changing.
    ///
    /// Ledgers depend on these exact bytes: a new distinction may only be appended, and only for
    /// the cells that have it.
    pub fn key(&self) -> Id {
        if let Some(claim) = self.finding.claim() {
            let parts = json!(["claimed", self.slot(claim), claim.repeat, claim.age_unknown]);
            return Hash::of(parts.to_string()).id();
        }
        let mut parts = match &self.finding {
            Finding::Runtime(cell) => json!([
                Axis::Runtime,
                self.collector,
                cell.kernel,
                cell.variant,
                cell.backend,
                cell.device,
                cell.oracle,
                cell.op,
                cell.dtype,
                cell.shape,
                cell.inputs,
                cell.attributes,
                cell.suite,
            ]),
            Finding::Migration(cell) => {
                json!([Axis::Migration, self.collector, cell.kernel, cell.generator, cell.op])
            }
        };
        if let Some(parts) = parts.as_array_mut().filter(|_| self.has_fresh_seed()) {
            parts.push("fresh".into());
        }
        Hash::of(parts.to_string()).id()
    }

    pub(crate) fn has_fresh_seed(&self) -> bool {
        self.finding.runtime().is_some_and(|cell| cell.verdict.fresh_seed)
    }

    /// Claims of one slot replace each other.
    pub(crate) fn slot(&self, claim: &Claim) -> Id {
        match claim.track {
            None | Some(0) => self.case(claim),
            Some(track) => Hash::of(json!([self.case(claim), track]).to_string()).id(),
        }
    }

    /// The kernel and case that a claim speaks of. The op is left out, since an alias can change it.
    pub(crate) fn case(&self, claim: &Claim) -> Id {
        let case = match &self.finding {
            Finding::Runtime(cell) => json!([
                cell.variant,
                cell.backend,
                cell.device,
                cell.oracle,
                cell.dtype,
                cell.shape,
                cell.inputs,
                cell.attributes,
                cell.suite,
                claim.unknown_names,
            ]),
            Finding::Migration(cell) => json!(cell.generator),
        };
        let case = if self.has_fresh_seed() { json!([case, "fresh"]) } else { case };
        let parts = json!([self.collector, claim.measured_by, self.finding.kernel(), case]);
        Hash::of(parts.to_string()).id()
    }
}

/// The part of a cell that belongs to its axis.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema, derive_more::From)]
#[serde(tag = "axis", rename_all = "snake_case")]
pub enum Finding {
    /// A kernel was run.
    #[from(RuntimeCell)]
    Runtime(Box<RuntimeCell>),
    /// A kernel's text was emitted.
    #[from(MigrationCell)]
    Migration(Box<MigrationCell>),
}

impl Finding {
    /// The axis that it lies on.
    pub fn axis(&self) -> Axis {
        match self {
            Self::Runtime(_) => Axis::Runtime,
            Self::Migration(_) => Axis::Migration,
        }
    }

    /// The runtime cell, if it is one.
    pub fn runtime(&self) -> Option<&RuntimeCell> {
        match self {
            Self::Runtime(cell) => Some(cell),
            Self::Migration(_) => None,
        }
    }

    /// The migration cell, if it is one.
    pub fn migration(&self) -> Option<&MigrationCell> {
        match self {
            Self::Runtime(_) => None,
            Self::Migration(cell) => Some(cell),
        }
    }

    /// The canonical op name, unless the kernel is unmapped.
    pub fn op(&self) -> Option<&str> {
        match self {
            Self::Runtime(cell) => cell.op.as_deref(),
            Self::Migration(cell) => cell.op.as_deref(),
        }
    }

    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        match self {
            Self::Runtime(cell) => &cell.kernel,
            Self::Migration(cell) => &cell.kernel,
        }
    }

    /// The op, or the name of a kernel that has none.
    pub fn name(&self) -> &str {
        self.op().unwrap_or(self.kernel())
    }

    /// The status, as it is spelled in JSON.
    pub fn status(&self) -> &'static str {
        match self {
            Self::Runtime(cell) => cell.verdict.status.as_str(),
            Self::Migration(cell) => cell.status.as_str(),
        }
    }

    /// The colour that it has earned, from its status, flags and figures together.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Runtime(cell) => cell.verdict.outcome(),
            Self::Migration(cell) => cell.outcome(),
        }
    }

    /// The hash of the kernel's output, or of the text that was emitted.
    pub fn output_sha256(&self) -> Option<&str> {
        match self {
            Self::Runtime(cell) => cell.verdict.output_sha256.as_deref(),
            Self::Migration(cell) => cell.after_sha256.as_deref(),
        }
    }

    /// Whether a flag keeps it from passing, whatever its colour.
    pub fn is_suspected(&self) -> bool {
        self.runtime()
            .is_some_and(|cell| cell.verdict.flags.iter().any(|flag| flag.withholds_a_pass()))
    }

    /// Who claims it, unless it was measured here.
    pub fn claim(&self) -> Option<&Claim> {
        match self {
            Self::Runtime(cell) => cell.verdict.claim.as_ref(),
            Self::Migration(cell) => cell.claim.as_ref(),
        }
    }

    /// Its claim, which is made if it has none.
    pub(crate) fn claim_mut(&mut self) -> &mut Claim {
        match self {
            Self::Runtime(cell) => cell.verdict.claim.get_or_insert_default(),
            Self::Migration(cell) => cell.claim.get_or_insert_default(),
        }
    }

    /// Each known way in which it contradicts itself.
    pub fn broken(&self) -> Vec<&str> {
        match (self.claim(), self) {
            (Some(claim), _) if !claim.broken.is_empty() => {
                claim.broken.iter().map(String::as_str).collect()
            }
            (_, Self::Runtime(cell)) => Vec::from_iter(cell.verdict.contradiction()),
            (_, Self::Migration(cell)) => Vec::from_iter(cell.contradiction()),
        }
    }

    /// What was checked, in a few words.
    pub fn subject(&self) -> String {
        let name = self.name();
        let (text, is_own) = match self {
            // Several of a generator's kernels may be of one op.
            Self::Migration(cell) if cell.is_users() => {
                return format!("{} from {}", cell.kernel, cell.generator);
            }
            Self::Migration(cell) => (format!("{name} as {}", cell.generator), false),
            Self::Runtime(cell) => {
                let (mut text, swept) = (name.to_owned(), cell.swept_part());
                let collected =
                    cell.suite.is_some() || swept.is_some() || cell.attributes.contains_key(FILES);
                let has_case = collected || self.claim().is_some();
                if let Some((part, dtype)) = swept.zip(cell.dtype) {
                    text += &format!(" {dtype} sweep ({part})");
                } else if let Some(shape) = cell.shape.as_ref().filter(|_| has_case) {
                    let narrow = cell.dtype.filter(|&dtype| dtype != Dtype::Float32);
                    text += &format!(" {shape}");
                    text.extend(narrow.map(|dtype| format!(" {dtype}")));
                    text.extend(cell.suite.map(|suite| format!(" {suite}")));
                    text.extend(cell.verdict.fresh_seed.then_some(" (fresh seed)"));
                    text.extend(cell.settings().map(|settings| format!(" [{settings}]")));
                }
                let unknown = self.claim().and_then(|claim| claim.unknown_names.get("backend"));
                text += &format!(" on {}", unknown.map_or(cell.backend.as_str(), |it| it));
                text.extend(cell.variant.map(|it| format!(", {it}")));
                (text, cell.variant.is_none() && (collected || cell.speaks_for_backend()))
            }
        };
        match (self.claim(), self.op()) {
            (None, Some(_)) if is_own => format!("{text} ({})", self.kernel()),
            (None, _) => text,
            (Some(_), Some(_)) => format!("{text} ({}, claimed)", self.kernel()),
            (Some(_), None) => format!("{text} (claimed)"),
        }
    }

    /// The verdict, in one sentence.
    pub fn sentence(&self) -> String {
        match self {
            _ if self.claim().is_some_and(|claim| !claim.broken.is_empty()) => {
                sentence::broken(&self.broken().join("; "))
            }
            Self::Runtime(cell) => sentence::runtime(cell),
            Self::Migration(cell) => sentence::migration(cell),
        }
    }
}

vocabulary! {
    /// The two kinds of cell.
    Axis("axis") {
        Runtime = "runtime": "Does the kernel give the oracle's bits?",
        Migration = "migration": "Does the generator emit the same text?",
    }
}
