//! Two texts as a unified diff, for a terminal.

use std::time::Duration;

use similar::TextDiff;

/// The most lines of one diff that are shown.
const MAX_LINES: usize = 200;

/// After this long the diff is finished roughly: still right, but not the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// Two texts as a unified diff under their labels, or nothing if they are the same.
pub fn unified_diff(old: &str, new: &str, [before, after]: &[String; 2]) -> String {
    // A line end that differs must be seen to.
    let [old, new] = [old, new].map(|text| text.replace('\r', "␍"));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new);
    let mut unified = diff.unified_diff();
    // A kernel's text ends at its brace, which is no news.
    let unified = unified.missing_newline_hint(false).header(before, after).to_string();
    let mut shown: String = unified.split_inclusive('\n').take(MAX_LINES).collect();
    if let hidden @ 1.. = unified.lines().count().saturating_sub(MAX_LINES) {
        shown += &format!("[and {hidden} more lines]\n");
    }
    shown
}
