//! Several cells as one tile.

use congruence_schema::{Id, Outcome, RecordedCell, Tile};
use leptos::prelude::*;

use crate::model::live_snapshot::LiveSnapshot;
use crate::view::components::mark;

/// Something that qualifies a tile. Each has a shape or a pattern of its own, and a word.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    Broke,
    Waived,
    Platform,
    Stale,
    Undated,
    Few,
    Uncounted,
    Claimed,
    Software,
}

/// Each look's class, its word on a tile, and its meaning.
pub(super) const LOOKS: [(Look, &str, &str, &str); 9] = [
    (Look::Broke, "broke", "broke", "broke, and is not mended"),
    (Look::Waived, "waived", "waived", "waived"),
    (Look::Platform, "platform", "platform", "what the platform’s own functions do"),
    (Look::Stale, "stale", "stale", "stale"),
    (Look::Undated, "stale", "age ?", "age unknown"),
    (Look::Few, "few", "few", "under-exercised"),
    (Look::Uncounted, "few", "floats ?", "floats not counted"),
    (Look::Claimed, "claimed", "claimed", "imported, not measured here"),
    (Look::Software, "software", "software", "software device"),
];

pub(super) struct Shown<'a> {
    pub tile: Tile,
    /// The cell that it leads to.
    lead: &'a RecordedCell,
    /// The one whose verdict it shows, which is another if a better cell has just broken.
    worst: &'a RecordedCell,
    /// Where a skip has broken `lead` and left it current, the cell of that skip.
    skip: Option<Id>,
    looks: Vec<Look>,
}

impl<'a> Shown<'a> {
    pub(super) fn of(cells: &[&'a RecordedCell], live: &LiveSnapshot) -> Option<Self> {
        let tile = Tile::of(cells)?;
        let sharing = cells.iter().copied().filter(|it| it.outcome == tile.outcome);
        let worst = sharing.max_by_key(|it| live.urgency(it))?;
        let broken = cells.iter().copied().filter(|it| live.is_broken(it));
        let lead = broken.max_by_key(|it| live.urgency(it)).unwrap_or(worst);
        let change = live.change(lead).filter(|_| live.is_broken(lead));
        let skip = change.and_then(|it| Some(it.after.as_ref()?.id));
        let mut red = cells.iter().filter(|it| it.is_failing()).peekable();
        let is_platform = red.peek().is_some() && red.all(|it| live.is_platform_finding(it));
        let is_stale = cells.iter().any(|it| live.is_stale(it));
        let has = |look| match look {
            Look::Broke => live.is_broken(lead),
            Look::Platform => is_platform && !live.is_broken(lead),
            // A waived failure must not quieten an error beside it.
            Look::Waived => {
                let is_loud = |it: &&&RecordedCell| it.outcome >= tile.outcome.min(Outcome::Error);
                cells.iter().filter(is_loud).all(|it| live.is_waived(it))
            }
            Look::Stale => is_stale,
            Look::Undated => tile.age_unknown && !is_stale,
            Look::Few => tile.under_exercised,
            Look::Uncounted => tile.population_unknown,
            Look::Claimed => tile.claimed > 0,
            Look::Software => tile.software_device,
        };
        let looks = LOOKS.iter().map(|it| it.0).filter(|&look| has(look)).collect();
        Some(Self { tile, lead, worst, skip, looks })
    }

    pub(super) fn has(&self, look: Look) -> bool {
        self.looks.contains(&look)
    }

    /// Whether it is that bad, and is neither waived nor a finding about the platform.
    pub(super) fn is_at_least(&self, outcome: Outcome) -> bool {
        self.tile.outcome >= outcome && !self.has(Look::Waived) && !self.has(Look::Platform)
    }

    /// A look that the column's heading already names is drawn without its word.
    pub(super) fn view(&self, is_said: impl Fn(Look) -> bool) -> AnyView {
        let (Tile { outcome, count, total, .. }, finding) =
            (self.tile.clone(), &self.lead.cell.finding);
        let looks = || LOOKS.into_iter().filter(|it| self.has(it.0));
        let words =
            looks().filter(|it| !is_said(it.0)).map(|(_, _, word, _)| view! { <i>{word}</i> });
        let meanings: String = looks().map(|(.., meaning)| format!(" · {meaning}")).collect();
        let title = format!(
            "{}: {}\n{count} of {total} cells share the worst verdict{meanings}",
            finding.subject(),
            finding.sentence()
        );
        view! {
            <a class=class(outcome, &self.looks) href=format!("/cell/{}", self.skip.unwrap_or(self.lead.id)) title=title>
                <b aria-hidden="true">{mark::sign(outcome)}</b>
                <span class="word">{mark::label(self.worst)}</span>
                {words.collect_view()}
                <small>{count}<span>{format!("/{total}")}</span></small>
            </a>
        }
        .into_any()
    }
}

pub(super) fn class(outcome: Outcome, looks: &[Look]) -> String {
    let classes = LOOKS.iter().filter(|it| looks.contains(&it.0));
    classes.fold(format!("tile {outcome}"), |all, (_, class, ..)| format!("{all} {class}"))
}
