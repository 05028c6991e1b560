//! Several cells as one tile.

use congruence_schema::{Group, Outcome, Tile};
use leptos::prelude::*;

use crate::model::live_snapshot::Unpacked;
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
    /// The group whose lead it links to.
    lead: &'a Group,
    /// The one whose verdict it shows, which is another if a better cell has just broken.
    worst: &'a Group,
    looks: Vec<Look>,
}

impl<'a> Shown<'a> {
    pub(super) fn of(groups: &[&'a Group]) -> Option<Self> {
        let (tile, states) = (Tile::of(groups)?, || groups.iter().map(|it| it.state));
        let sharing = groups.iter().copied().filter(|it| it.state.outcome == tile.outcome);
        let worst = sharing.max_by_key(|it| it.urgency())?;
        let broken = groups.iter().copied().filter(|it| it.state.is_broken());
        let lead = broken.max_by_key(|it| it.urgency()).unwrap_or(worst);
        let mut red = states().filter(|it| it.fails).peekable();
        let is_platform = red.peek().is_some() && red.all(|it| it.is_platform_finding());
        let is_stale = states().any(|it| it.is_stale());
        let has = |look| match look {
            Look::Broke => lead.state.is_broken(),
            Look::Platform => is_platform && !lead.state.is_broken(),
            // A waived failure must not quieten an error beside it.
            Look::Waived => {
                let loud = tile.outcome.min(Outcome::Error);
                states().filter(|it| it.outcome >= loud).all(|it| it.waived)
            }
            Look::Stale => is_stale,
            Look::Undated => tile.age_unknown && !is_stale,
            Look::Few => tile.under_exercised,
            Look::Uncounted => tile.population_unknown,
            Look::Claimed => tile.claimed > 0,
            Look::Software => tile.software_device,
        };
        let looks = LOOKS.iter().map(|it| it.0).filter(|&look| has(look)).collect();
        Some(Self { tile, lead, worst, looks })
    }

    pub(super) fn named_cells(&self) -> impl Iterator<Item = i64> {
        let (lead, worst) = (self.lead.lead.seq, self.worst.lead.seq);
        [lead].into_iter().chain((worst != lead).then_some(worst))
    }

    pub(super) fn has(&self, look: Look) -> bool {
        self.looks.contains(&look)
    }

    /// Whether it is that bad, and is neither waived nor a finding about the platform.
    pub(super) fn is_at_least(&self, outcome: Outcome) -> bool {
        self.tile.outcome >= outcome && !self.has(Look::Waived) && !self.has(Look::Platform)
    }

    /// A look that the column's heading already names is drawn without its word.
    pub(super) fn view(&self, named: &Unpacked, is_said: impl Fn(Look) -> bool) -> AnyView {
        let (&Tile { outcome, count, total, .. }, lead) = (&self.tile, self.lead.lead);
        let (finding, worst) = (&named[&lead.seq].cell.finding, &named[&self.worst.lead.seq]);
        // A skip may have broken the key, and left its cell current.
        let target = lead.broken_by.filter(|_| self.has(Look::Broke)).unwrap_or(lead.id);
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
            <a class=class(outcome, &self.looks) href=format!("/cell/{target}") title=title>
                <b aria-hidden="true">{mark::sign(outcome)}</b>
                <span class="word">{mark::label(worst)}</span>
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
