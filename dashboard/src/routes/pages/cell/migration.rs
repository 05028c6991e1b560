//! A migration cell beside its op's runtime cells: did the text change, and did the bits?

use std::collections::HashMap;

use congruence_ledger::{Error, Ledger, States};
use congruence_schema::{Group, Id, MigrationCell, Outcome, RecordedCell, grouped_by};
use jiff::Timestamp;
use leptos::prelude::*;

use crate::model::live_snapshot::LiveSnapshot;
use crate::view::components::cells::device;
use crate::view::components::diff::Kept;
use crate::view::components::table::{counted, em, facts, or_dash, panel, table, two_lines};
use crate::view::components::{links, mark};

/// An op with more runtime cells than this is shown with those of the text's own collector alone.
/// Each is unpacked for every request.
const MOST_BESIDE: u64 = 150;

pub(super) struct Emitted<'a> {
    recorded: &'a RecordedCell,
    cell: &'a MigrationCell,
    states: States<'a>,
    kept: Kept,
    /// The current runtime cells of its op.
    runtime: Vec<RecordedCell>,
    /// Whether those are only its own collector's.
    is_cut: bool,
    /// The start of the run that first emitted this text.
    since: Timestamp,
    /// Whether that text is still the one that is emitted.
    is_latest: bool,
    /// What their keys held while the old side of the diff was being emitted.
    before: HashMap<Id, RecordedCell>,
}

/// The class of an answer, the answer in a word, and why.
type Reply = (&'static str, &'static str, String);

/// How some runtime cells stand to those of the old text.
#[derive(Default)]
struct Bits {
    same: usize,
    changed: usize,
    /// Those that have not run since, or have nothing earlier on the same inputs.
    unknown: usize,
}

impl<'a> Emitted<'a> {
    pub(super) async fn read(
        recorded: &'a RecordedCell,
        cell: &'a MigrationCell,
        history: &[RecordedCell],
        live: &'a LiveSnapshot,
        ledger: &Ledger,
    ) -> Result<Self, Error> {
        let has_op = |it: &Group| cell.op.is_some() && it.kind.op == cell.op;
        let of_op = live.overview.by_op.iter().filter(|it| has_op(it) && it.kind.backend.is_some());
        let is_cut = live.latest_runs().nth(1).is_some()
            && of_op.map(Group::cells).sum::<u64>() > MOST_BESIDE;
        let may_be_related = |it: &Group| {
            let is_own = it.place.collector == recorded.cell.collector;
            // Only its source's hash may show that a user's kernel has this text.
            let may_have_text = it.kind.kernel == cell.kernel || it.kind.variant.is_none();
            it.kind.backend.is_some()
                && (has_op(it) || (is_own && may_have_text && !it.kind.is_absence))
        };
        let only = (is_cut || cell.op.is_none()).then_some(recorded.cell.collector.as_str());
        let mut runtime = live.cells_where(only, may_be_related).await?;
        runtime.retain(|it| {
            let same_op = cell.op.is_some() && it.cell.finding.op() == cell.op.as_deref();
            it.runtime().is_some_and(|it| same_op || cell.is_text_of(it))
        });
        let states = ledger.states(live, &Vec::from_iter(&runtime)).await?;
        let count = history.len();
        let emits = |at: usize, hash: &Option<String>| {
            hash.is_some() && history[at].cell.finding.output_sha256() == hash.as_deref()
        };
        // A run's kernels may run before or after its texts are emitted.
        let start = async |at: usize| {
            let Some(RecordedCell { cell, .. }) = history.get(at) else {
                return Ok(Timestamp::MAX);
            };
            let run = ledger.run(cell.run).await?;
            Ok::<_, Error>(run.map_or(cell.measured_at, |it| it.opening.started_at))
        };
        let first = (0..count).rev().take_while(|&at| emits(at, &cell.after_sha256)).last();
        let since = start(first.unwrap_or(count)).await?;

        // The old text may lie several edits back, and a diff against it must be answered from there.
        let mut before = HashMap::new();
        if let Some(began) = (0..count).find(|&at| emits(at, &cell.before_sha256)) {
            let ended = (began..count).find(|&at| !emits(at, &cell.before_sha256));
            let (from, until) = (start(began).await?, start(ended.unwrap_or(count)).await?);
            let asked = runtime.iter().map(|it| (it.key, it.cell.measured_at.min(until)));
            let found = ledger.cells_before(Vec::from_iter(asked)).await?.into_iter();
            before.extend(found.filter(|it| it.cell.measured_at >= from).map(|it| (it.key, it)));
        }
        let kept = Kept::read(cell, history, ledger).await?;
        let latest = history.last().map(|it| it.cell.finding.output_sha256());
        let is_latest = latest == Some(cell.after_sha256.as_deref());
        Ok(Self { recorded, cell, states, kept, runtime, is_cut, since, is_latest, before })
    }

    pub(super) fn view(&self) -> AnyView {
        let cell = self.cell;
        let side = |title, label: &String, hash: &Option<String>, normalised: &Option<String>| {
            let lines = [
                ("Kernel", Some(cell.kernel.clone())),
                ("Text", Some(format!("{}, {label}", cell.generator))),
                ("SHA-256", Some(or_dash(hash.as_ref()))),
                ("Normalised", normalised.clone()),
            ];
            facts(title, lines)
        };
        view! {
            <div class="panels answers">
                {answer("Did the text change?", self.text_answer())}
                {answer("Did the bits?", self.bits_answer())}
            </div>
            <div class="beside">
                <div class="stack">{self.kept.diffs(cell)}</div>
                {self.kernels()}
            </div>
            <div class="panels">
                {side("Before", &cell.before_label, &cell.before_sha256, &cell.before_normalised_sha256)}
                {side("After", &cell.after_label, &cell.after_sha256, &cell.after_normalised_sha256)}
                {self.kept.pin()}
            </div>
        }
        .into_any()
    }

    fn text_answer(&self) -> Reply {
        let (class, word) = match self.recorded.outcome {
            Outcome::Identical => ("identical", "No"),
            Outcome::Close => ("close", "Only its layout"),
            Outcome::Failed => ("failed", "Yes"),
            _ => return ("", "Not known", "This cell has no verdict.".to_owned()),
        };
        (class, word, self.cell.status.meaning().to_owned())
    }

    /// Only a kernel that is known to be this text, on the host that emitted it, can answer for it.
    fn is_own(&self, it: &RecordedCell) -> bool {
        it.cell.collector == self.recorded.cell.collector
            && it.runtime().is_some_and(|it| self.cell.is_text_of(it))
    }

    fn bits_answer(&self) -> Reply {
        let ran = self.runtime.iter().filter(|it| it.outcome != Outcome::Skipped);
        let own: Vec<_> = ran.filter(|it| self.is_own(it)).collect();
        let Bits { same, changed, unknown } = self.bits(&own);
        let (all, kernel) = (counted(own.len(), "case"), &self.cell.kernel);
        let build = |it: &RecordedCell| it.verdict()?.source_sha256.clone();
        let is_same_build = |it: &&RecordedCell| {
            build(it).is_some() && self.before.get(&it.key).and_then(build) == build(it)
        };
        let why = if !self.is_latest {
            "Another text has been emitted since, and today’s cells are of that.".to_owned()
        } else if own.is_empty() {
            "No kernel that ran here is known to be this text.".to_owned()
        } else if changed > 0 {
            let why =
                format!("{changed} of {all} of {kernel} give other bits than before, or none.");
            return ("failed", "Yes", why);
        } else if same == 0 {
            format!("{kernel} has not run on the same inputs under both texts.")
        } else if self.recorded.outcome == Outcome::Failed && own.iter().all(is_same_build) {
            format!(
                "The file that {kernel} runs from has not changed, so it may not have been built again."
            )
        } else if unknown > 0 {
            let known = format!("{same} of {all} of {kernel} give their earlier bits.");
            return ("", "Not where known", known + " The rest cannot be compared.");
        } else {
            return ("", "No", format!("{kernel} gives its earlier bits in each of {all}."));
        };
        ("", "Not known", why)
    }

    fn bits(&self, cells: &[&RecordedCell]) -> Bits {
        let mut bits = Bits::default();
        for now in cells {
            let was = self.before.get(&now.key).filter(|_| now.cell.measured_at >= self.since);
            let pair = was.and_then(|it| it.runtime()).zip(now.runtime());
            let pair = pair
                .filter(|(old, new)| old.seed == new.seed && old.verdict.output_sha256.is_some());
            *match pair.map(|(old, new)| (&old.verdict, &new.verdict)) {
                Some(_) if now.outcome == Outcome::Error => &mut bits.changed,
                Some((old, _)) if old.input_sha256.is_none() => &mut bits.unknown,
                Some((old, new)) if old.input_sha256 != new.input_sha256 => &mut bits.unknown,
                Some((old, new)) if old.output_sha256 == new.output_sha256 => &mut bits.same,
                Some(_) => &mut bits.changed,
                None => &mut bits.unknown,
            } += 1;
        }
        bits
    }

    fn kernels(&self) -> AnyView {
        let kernels = grouped_by(&Vec::from_iter(&self.runtime), |it| {
            let cell = it.runtime()?;
            Some((!self.is_own(it), cell.backend, &cell.kernel, &cell.device, &it.cell.collector))
        });
        let row = |cells: Vec<&RecordedCell>| {
            let worst = *cells.iter().max_by_key(|it| it.outcome)?;
            let Bits { same, changed, unknown } = self.bits(&cells);
            let unknown = (unknown > 0).then(|| format!("{unknown} not known"));
            let bits = match (same, changed) {
                (0, 0) => "–".into_any(),
                (_, 0) => two_lines(format!("{same} same"), unknown),
                _ => two_lines(em(format!("{changed} changed")), format!("{same} same")),
            };
            let own = self.is_own(worst).then(|| view! { <i>"this text"</i> });
            let host =
                Some(&worst.cell.collector).filter(|it| **it != self.recorded.cell.collector);
            let name = two_lines(links::kernel(worst), (own, host.cloned()));
            let members = self.states.members(cells);
            let tally = mark::tally(&Vec::from_iter(members.iter().map(|it| &it.group)));
            Some(vec![name, device(worst.runtime()?), tally, bits])
        };
        let rows: Vec<_> = kernels.into_values().filter_map(row).collect();
        let title = match self.is_cut {
            true => "Runtime cells of the same op, on this host",
            false => "Runtime cells of the same op",
        };
        table(title, &["Kernel", "Device", "Cells now", "Bits"], rows)
            .unwrap_or_else(|| panel(title, view! { <p>"This ledger has none."</p> }))
    }
}

fn answer(question: &str, (class, word, why): Reply) -> AnyView {
    panel(question, view! { <p class="answer"><b class=class>{word}</b>" "<span>{why}</span></p> })
}
