//! Several cells as one tile.

use congruence_schema::{Outcome, RecordedCell, Tile};
use leptos::prelude::*;

use crate::board::Board;
use crate::components::mark;

/// Something that qualifies a tile. Each has a shape or a pattern of its own, and a word.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    Broke,
    Waived,
    Stale,
    Undated,
    Few,
    Uncounted,
    Claimed,
    Software,
}

/// Each look's class, its word on a tile, and its meaning.
pub(super) const LOOKS: [(Look, &str, &str, &str); 8] = [
    (Look::Broke, "broke", "broke", "broke"),
    (Look::Waived, "waived", "waived", "waived"),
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
    looks: Vec<Look>,
}

impl<'a> Shown<'a> {
    pub(super) fn of(cells: &[&'a RecordedCell], board: &Board) -> Option<Self> {
        let tile = Tile::of(cells)?;
        let sharing = cells.iter().copied().filter(|it| it.outcome == tile.outcome);
        let lead =
            sharing.max_by_key(|it| (board.broke(it), !board.is_waived(it), it.id == tile.cell))?;
        let is_stale = cells.iter().any(|it| board.is_stale(it));
        let has = |look| match look {
            Look::Broke => cells.iter().any(|it| board.broke(it)),
            // A waived failure must not quieten an error beside it.
            Look::Waived => {
                let is_loud = |it: &&&RecordedCell| it.outcome >= tile.outcome.min(Outcome::Error);
                cells.iter().filter(is_loud).all(|it| board.is_waived(it))
            }
            Look::Stale => is_stale,
            Look::Undated => tile.age_unknown && !is_stale,
            Look::Few => tile.under_exercised,
            Look::Uncounted => tile.population_unknown,
            Look::Claimed => tile.claimed > 0,
            Look::Software => tile.software_device,
        };
        let looks = LOOKS.iter().map(|it| it.0).filter(|&look| has(look)).collect();
        Some(Self { tile, lead, looks })
    }

    pub(super) fn has(&self, look: Look) -> bool {
        self.looks.contains(&look)
    }

    /// A look that the tile's headings have said already keeps its shape and loses its word.
    pub(super) fn view(&self, is_said: impl Fn(Look) -> bool) -> AnyView {
        let (Tile { outcome, count, total, .. }, finding) =
            (self.tile.clone(), &self.lead.cell.finding);
        let looks = || LOOKS.into_iter().filter(|it| self.has(it.0));
        let words =
            looks().filter(|it| !is_said(it.0)).map(|(_, _, word, _)| view! { <i>{word}</i> });
        let meanings: String = looks().map(|(.., meaning)| format!(" · {meaning}")).collect();
        let title = format!(
            "{}: {}\n{count} of {total} cells share this verdict{meanings}",
            finding.subject(),
            finding.sentence()
        );
        view! {
            <a class=class(outcome, &self.looks) href=format!("/cell/{}", self.lead.id) title=title>
                <b aria-hidden="true">{mark::sign(outcome)}</b>
                <span class="word">{mark::label(self.lead)}</span>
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
