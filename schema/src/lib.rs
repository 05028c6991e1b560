//! The vocabulary and wire format of Congruence: ops, cells, verdicts, runs and the join of the two
//! axes. Nothing here does I/O.
//!
//! Layers, lowest first: `ids`, `vocabulary`, `cell`, `log`, `views`, `status_file`.

#[macro_use]
mod vocabulary;

mod alias;
mod cell;
mod ids;
mod log;
mod status_file;
mod views;

pub use alias::{ALIASES, Aliases};
pub use cell::claim::{Claim, Refusal, assign_tracks};
pub use cell::excerpt::{Across, Excerpt, Plane, Sketch, Slices, Spectra};
pub use cell::extent::Extent;
pub use cell::migration::{MigrationCell, MigrationStatus, Texts};
pub use cell::runtime::{Backend, Compilation, Dtype, RuntimeCell, Suite, Variant};
pub use cell::sentence::grouped;
pub use cell::sweep::{SWEEP, Sweep, WorstInput};
pub use cell::timing::{Clock, Pace, Samples, Timing};
pub use cell::verdict::{
    Accuracy, Agreement, Control, Element, ErrorSummary, MeasuredClass, UNDER_EXERCISED_BELOW,
    Verdict,
};
pub use cell::{Axis, Cell, Finding, RecordedCell, Severity};
pub use ids::{Hash, Id, InvalidId};
pub use log::access::{Delivery, SignerChange, Token, TokenGrant, TokenRevocation};
pub use log::baseline::{Pin, PinnedFile, Retirement};
pub use log::entry::{Entry, FORMAT_VERSION};
pub use log::fleet::{CLOCK_SKEW, CollectorState, Heartbeat, STALE_AFTER, Shard, ShardGroup};
pub use log::run::{
    BackendReport, Build, Device, Host, Profile, Run, RunClosing, RunOpening, RunRecord,
    Unavailable,
};
pub use log::waiver::{Waiver, WaiverLift, WaiverStanding, WaiverState};

pub use status_file::{Disagreement, StatusFile, StatusFileError, StatusWriter, status_file};
pub use views::breaks::{Baselines, Breaks, Turn};
pub use views::change::{Change, ChangeKind, Side, changes};
pub use views::current::{Scope, left_behind, on_the_matrix};
pub use views::environment::{Difference, cell_environment_changes, environment_changes};
pub use views::filter::{Fields, Filter};
pub use views::group::{
    Apart, CaseFacts, Counts, Group, Kind, Lead, Member, Merger, Overview, Place,
};
pub use views::matrix::{JoinState, Matrix, Row, Tile, by_op, grouped_by, unmapped};
pub use views::state::{Age, CellState};
pub use views::summary::Summary;
pub use views::timeline::{Stretch, Timeline, Trend};
pub use vocabulary::attribute::{Attributes, FILES, Value};
pub use vocabulary::cause::{Cause, CauseName};
pub use vocabulary::guard::Guard;
pub use vocabulary::names::UnknownName;
pub use vocabulary::real::Real;
pub use vocabulary::status::{AccuracyClass, Confidence, Flag, Outcome, Status};
pub use vocabulary::text::{NON_FINITE_WORDS, quote_non_finite, without_bom};
pub use vocabulary::time::{InvalidTime, TypedTime};
