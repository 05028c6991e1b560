//! What a webhook is sent.

use std::collections::BTreeSet;

use congruence_schema::{Change, ChangeKind, CollectorState, Hash, Turn};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The most changes in one message, and the most of those in its `text`.
const LISTED: usize = 100;
const SPELLED_OUT: usize = 5;

/// Discord refuses a `content` of over 2,000 UTF-16 units.
const MAX_CONTENT: usize = 1_900;

/// A change of a cell that is worth a message.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Alert {
    Regression,
    NewFailure,
    Recovery,
}

impl Alert {
    pub(super) const ALL: [Self; 3] = [Self::Regression, Self::NewFailure, Self::Recovery];

    /// Of a turn that [is one](Turn::is_alert).
    pub(super) fn of(turn: Turn) -> Self {
        match turn.kind {
            ChangeKind::Added => Self::NewFailure,
            ChangeKind::Recovery => Self::Recovery,
            _ => Self::Regression,
        }
    }

    pub(super) fn message(self, changes: &[Change]) -> Value {
        let (event, verb) = match self {
            Self::Regression => ("regression", "got worse"),
            Self::NewFailure => ("new_failure", "came in red"),
            Self::Recovery => ("recovery", "recovered"),
        };
        let (count, s) = (changes.len(), if changes.len() == 1 { "" } else { "s" });
        let line = |it: &Change| format!("\n{}: {}", it.collector, it.sentence());
        let lines: String = changes.iter().take(SPELLED_OUT).map(line).collect();
        let text = format!("Congruence: {count} cell{s} {verb}.{lines}");
        let cells: BTreeSet<_> =
            changes.iter().map(|it| it.after.as_ref().map(|it| it.id)).collect();
        let body = json!({ "count": count, "changes": changes[..count.min(LISTED)] });
        message(event, &text, json!(cells), body)
    }
}

/// That a collector has fallen silent, or is back.
pub(super) fn of_collector(state: &CollectorState) -> Value {
    let CollectorState { name, last_seen, silent, .. } = state;
    let (event, text) = match silent {
        true => ("silent", format!("has been silent since {last_seen:.0}")),
        false => ("heard", "is heard from again".to_owned()),
    };
    let text = format!("Congruence: the collector {name} {text}.");
    message(event, &text, json!([name, last_seen]), json!({ "collector": state }))
}

/// `about` tells it from every other message of its event.
fn message(event: &str, text: &str, about: Value, mut body: Value) -> Value {
    body["event"] = json!(event);
    body["id"] = json!(Hash::of(json!([event, about]).to_string()).id());
    // Slack and its kin read `<!channel>` and `<URL|label>` as markup.
    body["text"] = json!(text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
    // Discord reads neither Markdown nor mentions in a code block. No character is fewer bytes than units.
    let content = text[..text.floor_char_boundary(MAX_CONTENT)].replace('`', "'");
    body["content"] = json!(format!("```\n{content}\n```"));
    body["allowed_mentions"] = json!({ "parse": [] });
    body
}
