//! The vocabulary and wire format of Congruence: ops, cells, verdicts, runs and the join of the two
//! axes. Nothing here does I/O.

#[macro_use]
mod vocabulary;

mod alias;
mod attribute;
mod baseline;
mod breaks;
mod cause;
mod cell;
mod change;
mod circumstance;
mod claim;
mod current;
mod custody;
mod entry;
mod excerpt;
mod filter;
mod fleet;
mod grade;
mod guard;
mod hash;
mod matrix;
mod migration;
mod op;
mod real;
mod run;
mod runtime;
mod sentence;
mod status;
mod status_file;
mod summary;
mod sweep;
mod text;
mod time;
mod timeline;
mod timing;
mod verdict;
mod waiver;

pub use alias::Aliases;
pub use attribute::{Attributes, FILES, Value};
pub use baseline::{Pin, PinnedFile, Retirement};
pub use breaks::{Breaks, Turn};
pub use cause::{Cause, CauseName};
pub use cell::{Axis, Cell, Finding, RecordedCell};
pub use change::{Change, ChangeKind, Side, changes};
pub use circumstance::{Difference, circumstances, environment_changes};
pub use claim::{Claim, Refusal, assign_tracks};
pub use current::{CLOCK_SKEW, Deadlines, Scope, left_behind, on_the_matrix};
pub use custody::{Delivery, SignerChange, Token, TokenGrant, TokenRevocation};
pub use entry::{Entry, FORMAT_VERSION};
pub use excerpt::{Excerpt, Sketch};
pub use filter::Filter;
pub use fleet::{CollectorState, Heartbeat, Shard, ShardGroup};
pub use grade::Extent;
pub use guard::Guard;
pub use hash::{Hash, Id, InvalidId};
pub use matrix::{JoinState, Matrix, Row, STALE_AFTER, Tile, by_op, grouped_by, unmapped};
pub use migration::{MigrationCell, MigrationStatus, Texts};
pub use op::{ALIASES, Op};
pub use real::Real;
pub use run::{
    BackendReport, Build, Compilation, Device, Host, Profile, Run, RunClosing, RunOpening,
    RunRecord, Unavailable,
};
pub use runtime::{Backend, Dtype, RuntimeCell, Suite, Variant};
pub use sentence::grouped;
pub use status::{AccuracyClass, Confidence, Flag, Outcome, Status};
pub use status_file::{Disagreement, StatusFile, StatusFileError, status_file};
pub use summary::Summary;
pub use sweep::{SWEEP, Sweep, WorstInput};
pub use text::{NON_FINITE_WORDS, quote_non_finite, without_bom};
pub use time::{InvalidTime, TypedTime};
pub use timeline::{Stretch, Timeline, Trend};
pub use timing::{Clock, Pace, Samples, Timing};
pub use verdict::{
    Accuracy, Agreement, Control, Element, ErrorSummary, MeasuredClass, UNDER_EXERCISED_BELOW,
    Verdict,
};
pub use vocabulary::UnknownName;
pub use waiver::{Waiver, WaiverLift, WaiverStanding, WaiverState};
