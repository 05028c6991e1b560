//! One rounding in place of two.

use congruence_schema::CauseName::FmaContraction;

use crate::diagnose::replay::{Account, Choice, Traits};

const REMEDY: &str = "Both are correct. For the same bits, fuse on both sides or on neither (nvcc --fmad=false, -ffp-contract=off).";

/// Which multiply-adds are fused.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Fusion {
    /// Of just two products, that is the first.
    All,
    Second,
    InSums,
    OutsideSums,
}

pub(super) fn choices(traits: &Traits) -> Vec<Choice> {
    let fusions: &[Fusion] = match traits {
        Traits { fuses: false, .. } => &[],
        Traits { sums: false, .. } => &[Fusion::All, Fusion::Second],
        Traits { unit: 2.., functions: false, .. } => {
            &[Fusion::All, Fusion::InSums, Fusion::OutsideSums]
        }
        // A streaming attention adds two products at each key.
        Traits { functions: true, .. } => &[Fusion::All, Fusion::Second, Fusion::InSums],
        _ => &[Fusion::All],
    };
    fusions.iter().copied().map(Choice::Fused).collect()
}

pub(in crate::diagnose) fn account(fusion: Fusion) -> Account {
    let does = match fusion {
        Fusion::All => "fuses each multiply with its add",
        Fusion::InSums => "fuses each multiply with its add within its sums",
        Fusion::OutsideSums => "fuses each multiply with its add outside its sums",
        Fusion::Second => "fuses the second multiply with the add",
    };
    Account::new(FmaContraction, does, REMEDY)
}
