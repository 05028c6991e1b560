//! Shortening a long line of a diff without hiding what changed in it.

/// The most characters of one line that are shown.
const MAX_WIDTH: usize = 2_000;

/// The characters that are kept on each side of a change.
const CONTEXT: usize = 100;

/// Stands for characters that are left out.
const GAP: &str = " [⋯] ";

/// A line as it is shown. Of a long one that is the stretch in which it differs from the likest of the
/// lines that replace it, or that it replaces; and of a long stretch, its two ends.
pub(super) fn shortened(line: &str, others: &[&str]) -> String {
    if line.chars().nth(MAX_WIDTH).is_none() {
        return line.to_owned();
    }
    let shared = |other: &&str| {
        let start = line.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
        // What the two begin with cannot count again as what they end with.
        let rest = line.chars().count().min(other.chars().count()) - start;
        let ends = line.chars().rev().zip(other.chars().rev()).take(rest);
        (start, ends.take_while(|(a, b)| a == b).count())
    };
    let (start, end) = others.iter().map(shared).max_by_key(|it| it.0 + it.1).unwrap_or_default();
    let all: Vec<char> = line.chars().collect();
    let from = start.saturating_sub(CONTEXT);
    let to = (all.len() - end + CONTEXT).min(all.len());
    let text = |part: &[char]| String::from_iter(part);
    let middle = match &all[from..to] {
        stretch if stretch.len() <= MAX_WIDTH => text(stretch),
        stretch => {
            text(&stretch[..MAX_WIDTH / 2]) + GAP + &text(&stretch[stretch.len() - MAX_WIDTH / 2..])
        }
    };
    let gap_if = |is_cut| if is_cut { GAP } else { "" };
    format!("{}{middle}{}", gap_if(from > 0), gap_if(to < all.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_shown_wherever_it_lies_in_a_long_line() {
        for (before, after) in [(0, 5_000), (2_500, 2_500), (5_000, 0)] {
            let line = |word: &str| format!("{}{word}{}", "é".repeat(before), "b".repeat(after));
            let shown = shortened(&line("31337"), &["other", &line("42424")]);
            assert!(shown.contains("31337") && shown.chars().count() < 300, "{shown}");
        }
        let longer = "a".repeat(6_000);
        assert!(shortened(&longer, &[&longer[..5_000]]).len() > 1_000);
        assert!(shortened(&longer[..5_000], &[&longer]).len() < 300);
    }
}
