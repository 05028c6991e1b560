//! The order in which a file's tensors are listed.

use std::collections::{HashMap, HashSet};

use alphanumeric_sort::compare_str;

use super::error::{Refusal, Result, quoted};

/// The positions of these names in listing order. The saved order is usually the order of
/// execution, so `keep_saved` keeps it unless something has plainly shuffled it.
pub(super) fn positions(names: &[&str], keep_saved: bool) -> Result<Vec<usize>> {
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
        return Err(Refusal::new(
            format!("holds two tensors named {}", quoted(name)),
            "save each under a name of its own",
        ));
    }
    let mut positions: Vec<usize> = (0..names.len()).collect();
    if !keep_saved || is_shuffled(names) {
        positions.sort_by(|&a, &b| compare_str(names[a], names[b]));
    }
    Ok(positions)
}

/// Whether names that differ only in their numbers are out of numeric order.
fn is_shuffled(names: &[&str]) -> bool {
    let mut latest = HashMap::new();
    names.iter().any(|name| {
        let mut pattern: Vec<u8> =
            name.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect();
        pattern.dedup_by(|a, b| (*a, *b) == (b'0', b'0'));
        latest.insert(pattern, name).is_some_and(|earlier| compare_str(earlier, name).is_gt())
    })
}
