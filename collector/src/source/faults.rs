//! The files that could not be split, on either side of a comparison.

use std::collections::HashMap;

use super::Side;

/// Each such file's name, and sentences that say why.
pub(super) struct Faults<'a>(HashMap<&'a str, String>);

impl<'a> Faults<'a> {
    pub fn of(sides: [&'a Side; 2]) -> Self {
        let [old, new] = sides.map(|side| side.faults().collect::<HashMap<_, _>>());
        let sentences = |name: &str| match (old.get(name), new.get(name)) {
            (Some(old), Some(new)) if old == new => format!("On both sides, {name} {old}."),
            (old, new) => {
                let said = |side, why: Option<&&str>| Some(format!("The {side} {name} {}.", why?));
                Vec::from_iter(said("old", old).into_iter().chain(said("new", new))).join(" ")
            }
        };
        Self(old.keys().chain(new.keys()).map(|&name| (name, sentences(name))).collect())
    }

    /// What is wrong with a file, or with a folder that it is in.
    pub fn about(&self, file: &str) -> Option<&str> {
        let folders = file.match_indices('/').map(|(at, _)| &file[..=at]);
        folders.chain([file]).find_map(|name| self.0.get(name)).map(String::as_str)
    }
}
