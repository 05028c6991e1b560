//! Pairing the kernels of two sides, and naming each pair.

use std::collections::HashMap;

use super::pieces::{Place, Role};
use super::{Side, bounded};

/// A kernel on one side or on both.
pub(super) struct Pair {
    /// What its cell is called. No other pair has it.
    pub name: String,
    /// What the source calls it, which its overloads share.
    pub declared: String,
    pub places: [Option<Place>; 2],
}

struct Definition<'a> {
    side: usize,
    place: Place,
    file: &'a str,
    signature: &'a str,
}

/// The pairs, in the order in which their names first come. A name says no more than it must: the
/// file, the parameters and a number are added only to tell a side's namesakes apart.
pub(super) fn pairs(sides: [&Side; 2]) -> Vec<Pair> {
    let (mut order, mut namesakes) = (Vec::new(), HashMap::<&String, Vec<Definition>>::new());
    for (side, Side { names, splits }) in sides.into_iter().enumerate() {
        for (file, split) in splits.iter().enumerate() {
            for (at, piece) in split.pieces.iter().enumerate() {
                let Role::Kernel { name, signature } = &piece.role else { continue };
                let known = namesakes.entry(name).or_default();
                order.extend(known.is_empty().then_some(name));
                let (place, file) = ((file, at), names[file].as_str());
                known.push(Definition { side, place, file, signature });
            }
        }
    }

    let mut pairs = Vec::<Pair>::new();
    for declared in order {
        let all = &namesakes[declared];
        let neighbours = || all.iter().zip(&all[1..]).filter(|(a, b)| a.side == b.side);
        let by_file = neighbours().any(|(a, b)| a.file != b.file);
        let by_signature =
            neighbours().any(|(a, b)| a.file == b.file && a.signature != b.signature);
        let (mut counts, mut paired) = (HashMap::new(), HashMap::new());
        for definition in all {
            let mut name = declared.clone();
            if by_signature {
                name += definition.signature;
            }
            if by_file && !definition.file.is_empty() {
                name += &format!(" in {}", definition.file);
            }
            let count = counts.entry((definition.side, name.clone())).or_insert(0);
            *count += 1;
            if *count > 1 {
                name += &format!(" #{count}");
            }
            let at = *paired.entry((name.clone(), *count)).or_insert_with(|| {
                let declared = declared.clone();
                pairs.push(Pair { name: bounded(name), declared, places: [None; 2] });
                pairs.len() - 1
            });
            pairs[at].places[definition.side] = Some(definition.place);
        }
    }
    pairs
}
