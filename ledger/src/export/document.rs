//! The shape of the audit document, which its writer, its verifier and its JSON Schema share.

use congruence_schema::{Hash, Id, RecordedCell, RunRecord, Summary, Waiver};
use jiff::Timestamp;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};

use crate::ExportFilter;

/// Its `format`.
pub(crate) const AUDIT: &str = "congruence-audit";

/// An audit export of a Congruence ledger. `entries` is the evidence, and `congruence verify` works out
/// every other field from it but `generated` and `format_version`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Congruence audit export")]
pub(crate) struct Document<Counts, Run, Waived, Cells, Entries> {
    /// What kind of document it is.
    #[schemars(extend("const" = AUDIT))]
    pub format: String,
    /// The format of the release that wrote it.
    pub format_version: u32,
    /// When it was written. Nothing signs this.
    #[schemars(with = "String")]
    pub generated: Timestamp,
    /// How many entries the ledger had.
    pub size: u64,
    /// The signed checkpoint of those entries; null for a ledger of a format older than signatures.
    pub checkpoint: Option<String>,
    /// The key that signed it. Compare it with a copy that came another way.
    pub public_key: Option<String>,
    /// What it was limited to; null if it is whole.
    pub filter: Option<ExportFilter>,
    /// What that left out.
    pub left_out: Option<LeftOut>,
    /// A signed note of the filter, of what it left out, and of the entries that it admitted.
    pub selection: Option<String>,
    /// The headline counts of the current cells.
    pub summary: Counts,
    /// The ids of the cells that are current among those here.
    pub current: Vec<Id>,
    /// The last waiver of each key, unless it was lifted. None changes a count.
    #[serde(default = "Vec::new")]
    #[schemars(!default)]
    pub waivers: Vec<Waived>,
    /// Every run here, with as many `recorded_cells` as it has here.
    pub runs: Vec<Run>,
    /// Every cell here, current or not, in the order of `entries`.
    pub cells: Cells,
    /// The entries, in the ledger's order.
    pub entries: Entries,
}

/// An entry exactly as it was hashed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Evidence {
    /// Its place in the log, from 0.
    pub index: u64,
    /// SHA-256 of a zero byte and then `bytes` in UTF-8.
    pub leaf_hash: Hash,
    /// A JSON object with `format` and `entry`.
    pub bytes: String,
    /// The RFC 6962 audit path from the leaf to the checkpoint's root.
    #[serde(default)]
    pub proof: Vec<Hash>,
}

/// What a filter kept out of an export.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LeftOut {
    /// Entries of every kind.
    pub entries: u64,
    /// Whole runs.
    pub runs: u64,
    /// Cells.
    pub cells: u64,
    /// Those of the cells that are red or errors.
    pub failed_or_errors: u64,
}

/// What is signed of a filtered export.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Selected {
    /// Those of the checkpoint.
    pub size: u64,
    pub root: Hash,
    pub filter: ExportFilter,
    pub left_out: LeftOut,
    /// The size and root of a tree of the admitted entries alone.
    pub entries: u64,
    pub entries_root: Hash,
}

impl Selected {
    pub(crate) const KIND: &str = "selection";
}

/// The JSON Schema of an audit export.
pub fn export_schema() -> serde_json::Value {
    type Whole = Document<Summary, RunRecord, Waiver, Vec<RecordedCell>, Vec<Evidence>>;
    SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<Whole>().to_value()
}
