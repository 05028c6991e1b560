//! One rounding in place of two.

use congruence_schema::CauseName::FmaContraction;

use crate::diagnosis::replay::{Account, Choice, Traits};

const REMEDY: &str = "Both are correct. For the same bits, fuse on both sides or on neither (nvcc --fmad=false, -ffp-contract=off).";

/// In a sum of just two products, either may be the fused one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnosis) enum Fusion {
    First,
    Second,
}

pub(super) fn choices(traits: &Traits) -> Vec<Choice> {
    let two_products = traits.fuses && !traits.sums;
    [(traits.fuses, Fusion::First), (two_products, Fusion::Second)]
        .into_iter()
        .filter_map(|(applies, fusion)| applies.then_some(Choice::Fused(fusion)))
        .collect()
}

pub(in crate::diagnosis) fn account(fusion: Fusion) -> Account {
    let does = match fusion {
        Fusion::First => "fuses each multiply with its add",
        Fusion::Second => "fuses the second multiply with the add",
    };
    Account { cause: FmaContraction, does: does.to_owned(), remedy: REMEDY }
}
