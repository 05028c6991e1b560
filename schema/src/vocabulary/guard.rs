//! What is watched while a kernel runs, beside its output.

use crate::Flag;

vocabulary! {
    /// A check on how a kernel behaves.
    Guard("guard") {
        Canaries = "canaries": "The bytes on either side of each tensor are read back.",
        InputHashes = "input_hashes": "The inputs are read back and hashed.",
        SecondRun = "second_run": "The kernel runs again on the same inputs.",
        RowAlone = "row_alone": "One row of the batch runs by itself.",
    }
}

impl Guard {
    /// The flag that it raises when it trips.
    pub fn flag(self) -> Flag {
        match self {
            Self::Canaries => Flag::OutOfBoundsWrite,
            Self::InputHashes => Flag::InputModified,
            Self::SecondRun => Flag::Nondeterminism,
            Self::RowAlone => Flag::BatchDependent,
        }
    }

    /// Whether it watches memory. Tripping such a guard fails any kernel; tripping another fails
    /// only one that claims to be invariant.
    pub fn watches_memory(self) -> bool {
        matches!(self, Self::Canaries | Self::InputHashes)
    }
}
