//! A migration cell's texts, as a diff.

use std::time::Duration;

use congruence_ledger::{Error, Ledger};
use congruence_schema::{Entry, MigrationCell, Pin, RecordedCell, grouped};
use leptos::prelude::*;
use similar::{ChangeTag, DiffableStr, TextDiff};

use super::long_lines::shortened;
use super::table::{self, facts, scrolling};

/// The most lines of one diff that a page shows.
const MAX_LINES: usize = 2_000;

/// How many lines before and after its own place a changed line looks for its counterpart.
const NEARBY: usize = 8;

/// The unchanged lines that are shown on each side of a change.
const CONTEXT: usize = 5;

/// After this long a diff is finished roughly: still right, but not the shortest.
const PATIENCE: Duration = Duration::from_millis(500);

/// What the ledger keeps beside a migration cell.
#[derive(Default)]
pub(crate) struct Kept {
    /// Before and after.
    own: [String; 2],
    context: [String; 2],
    pin: Option<Pin>,
}

impl Kept {
    /// `history` has the cells of the same key.
    pub(crate) async fn read(
        cell: &MigrationCell,
        history: &[RecordedCell],
        ledger: &Ledger,
    ) -> Result<Self, Error> {
        let mut kept = Self::default();
        if let Some(it) = &cell.texts {
            kept.own = [ledger.text(&it.before).await?, ledger.text(&it.after).await?];
            kept.context =
                [ledger.text(&it.before_context).await?, ledger.text(&it.after_context).await?];
        }
        // Only the hash of a built-in kernel is pinned, but an earlier run may have kept its text.
        let is_old_side = |it: &&MigrationCell| it.after_sha256 == cell.before_sha256;
        let earlier =
            history.iter().filter_map(|it| it.cell.finding.migration()).filter(is_old_side);
        if let Some(texts) = earlier.filter_map(|it| it.texts.as_ref()).next_back()
            && kept.own[0].is_empty()
            && !kept.own[1].is_empty()
        {
            kept.own[0] = ledger.text(&texts.after).await?;
        }
        if let Some(id) = cell.pin
            && let Some(Entry::Pin(pin)) = ledger.entry(id).await?
        {
            kept.pin = Some(*pin);
        }
        Ok(kept)
    }

    /// The changes first, and then a text that has none.
    pub(crate) fn diffs(&self, cell: &MigrationCell) -> AnyView {
        let sides = format!("“{}” (−) against “{}” (+)", cell.before_label, cell.after_label);
        let context = panel(format!("What it depends on: {sides}"), &self.context);
        match &self.own {
            [old, new] if old == new => {
                view! { {context}{panel("The text of both sides".to_owned(), &self.own)} }
                    .into_any()
            }
            [old, new] if old.is_empty() && cell.before_sha256.is_some() && !cell.is_users() => {
                let title = "The new text. Only the hash of the old one is pinned.".to_owned();
                panel(title, &[new.clone(), new.clone()]).into_any()
            }
            own => view! { {panel(format!("The text: {sides}"), own)}{context} }.into_any(),
        }
    }

    pub(crate) fn pin(&self) -> Option<AnyView> {
        let pin = self.pin.as_ref()?;
        let lines = [
            ("Reason", pin.reason.clone()),
            ("Pinned by", pin.collector.clone()),
            ("Pinned at", format!("{:.0}", pin.pinned_at)),
        ];
        Some(facts("Baseline", lines))
    }
}

/// A line of a diff. One with no tag stands for lines that are passed over.
struct Line<'a> {
    tag: Option<ChangeTag>,
    /// From 0, on each side that has it.
    places: [Option<usize>; 2],
    text: &'a str,
    /// The lines of the other side that it may have been, or have become.
    others: Vec<&'a str>,
}

fn panel(title: String, [old, new]: &[String; 2]) -> Option<AnyView> {
    if old.is_empty() && new.is_empty() {
        return None;
    }
    let sides = [old, new].map(|text| text.as_str().tokenize_lines());
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
    let hunks = if old == new { vec![diff.ops().to_vec()] } else { diff.grouped_ops(CONTEXT) };
    let mut lines = hunks.iter().enumerate().flat_map(|(nth, hunk)| {
        let gap = Line { tag: None, places: [None; 2], text: "⋯", others: Vec::new() };
        let changes = hunk.iter().flat_map(|op| diff.iter_changes(op).map(move |it| (op, it)));
        (nth > 0).then_some(gap).into_iter().chain(changes.map(|(op, change)| {
            let places = [change.old_index(), change.new_index()];
            let others = match places {
                [Some(at), None] => nearby(&sides[1][op.new_range()], at - op.old_range().start),
                [None, Some(at)] => nearby(&sides[0][op.old_range()], at - op.new_range().start),
                _ => Vec::new(),
            };
            Line { tag: Some(change.tag()), places, text: change.value(), others }
        }))
    });
    let rows: Vec<AnyView> = lines.by_ref().take(MAX_LINES).map(row).collect();
    let more = Some(lines.count() as u64).filter(|&count| count > 0).map(|count| {
        let text = format!("And {} more lines. The audit export has them all.", grouped(count));
        view! { <p class="notice">{text}</p> }
    });
    let label = "Line numbers before and after, the change, and the text";
    let lines = scrolling(label, view! { <table class="diff"><tbody>{rows}</tbody></table> });
    Some(table::panel(&title, view! { {lines}{more} }))
}

fn nearby<'a>(lines: &[&'a str], at: usize) -> Vec<&'a str> {
    let near = lines.iter().skip(at.min(lines.len()).saturating_sub(NEARBY)).take(2 * NEARBY + 1);
    near.map(|line| line.strip_suffix('\n').unwrap_or(line)).collect()
}

fn row(Line { tag, places, text, others }: Line) -> AnyView {
    let (class, sign) = match tag {
        Some(ChangeTag::Delete) => ("removed", "−"),
        Some(ChangeTag::Insert) => ("added", "+"),
        Some(ChangeTag::Equal) => ("kept", ""),
        None => ("gap", ""),
    };
    let text = text.strip_suffix('\n').unwrap_or(text);
    // A line end that differs must be seen to.
    let visible = |c: char| match c {
        '\r' => '␍',
        _ if c.is_control() && c != '\t' => '\u{fffd}',
        _ => c,
    };
    let shown: String = shortened(text, &others).chars().map(visible).collect();
    let [old, new] = places.map(|at| at.map(|at| at + 1));
    view! { <tr class=class><td>{old}</td><td>{new}</td><td>{sign}</td><td>{shown}</td></tr> }
        .into_any()
}
