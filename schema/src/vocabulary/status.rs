//! The words in which a verdict is given.

vocabulary! {
    /// What a cell of either axis has earned, from best to worst.
    Outcome("outcome") {
        Skipped = "skipped": "Not run, and so not passed.",
        Identical = "identical": "Green: the same bits or bytes, and nothing speaks against them.",
        Close = "close": "Amber: within a named tolerance, or the same text but for layout.",
        Inconclusive = "inconclusive": "Amber: the check could not have failed.",
        Error = "error": "No verdict: a crash, a time-out, or a cell that contradicts itself.",
        Failed = "failed": "Red: outside the tolerance or the bound, or changed text.",
    }
}

vocabulary! {
    /// A runtime cell's verdict against its oracle.
    #[derive(Default)]
    Status("status") {
        BitIdentical = "BIT_IDENTICAL": "Every element has the oracle's bits.",
        PassUlpTolerance = "PASS_ULP_TOLERANCE": "Other bits, within the named number of ULP of the oracle.",
        PassAbsTolerance = "PASS_ABS_TOLERANCE": "Other bits, within the named absolute or relative distance of the oracle.",
        PassErrorBound = "PASS_ERROR_BOUND": "Other bits, with every element within its derived allowance of truth.",
        Fail = "FAIL": "The named tolerance is missed, a fault is proven, or a guard tripped.",
        #[default]
        Error = "ERROR": "The kernel crashed, hung or gave no result.",
        Skipped = "SKIPPED": "The kernel could not run on this host.",
    }
}

vocabulary! {
    /// The kernel's distance from truth beside the oracle's.
    #[derive(Default)]
    AccuracyClass("accuracy class") {
        Matched = "MATCHED": "The same bits, and so the same error.",
        Improved = "IMPROVED": "The kernel is significantly nearer to truth than the oracle.",
        Comparable = "COMPARABLE": "Both were measured, and neither is significantly nearer to truth.",
        Inaccurate = "INACCURATE": "The kernel is significantly further from truth than the oracle.",
        #[default]
        Unmeasured = "UNMEASURED": "There is no truth to measure against, or no output to measure.",
    }
}

vocabulary! {
    /// Something that qualifies a verdict.
    Flag("flag") {
        UnderExercised = "under_exercised": "Fewer than 1,000 floats were compared.",
        PopulationUnknown = "population_unknown": "The number of floats compared was not recorded.",
        Vacuous = "vacuous": "An output of zeros would have passed too.",
        OrderBlind = "order_blind": "These inputs sum to the same bits in any order.",
        OutsideBound = "outside_bound": "The kernel is further from truth than its bound allows, whatever the oracle says.",
        OracleOutsideBound = "oracle_outside_bound": "The oracle is further from truth than the default bound allows.",
        UnwrittenOutput = "unwritten_output": "Part of the output still holds the poison that it was filled with.",
        BrokenMeasurement = "broken_measurement": "The cell contradicts itself.",
        ProvenFault = "proven_fault": "Every element is within the bound or the default tolerance, but a fault was reproduced bit for bit, and a proof outranks those.",
        ExcessError = "excess_error": "Every element is within the bound, but the errors as a whole are larger than correct kernels give, or have a direction.",
        AttributeInDoubt = "attribute_in_doubt": "The reference does not fit the default of an attribute that was left out, and fits another value.",
        NoContent = "no_content": "Both outputs hold only NaN or overflowed values, and no truth says that they should.",
        SuspectedFault = "suspected_fault": "A fault seems to be there, but the evidence cannot tell it from rounding.",
        CoarseText = "coarse_text": "A text file has too few digits to say which bits were computed.",
        OutOfBoundsWrite = "out_of_bounds_write": "The kernel wrote beside one of its tensors.",
        InputModified = "input_modified": "The kernel changed one of its inputs.",
        Nondeterminism = "nondeterminism": "A second run on the same inputs gave other bits.",
        BatchDependent = "batch_dependent": "A row run by itself has other bits than it has in its batch.",
    }
}

impl Flag {
    /// Whether this flag makes a cell red, whatever its status.
    pub fn fails(self) -> bool {
        use Flag::*;
        matches!(
            self,
            OutsideBound
                | UnwrittenOutput
                | ProvenFault
                | ExcessError
                | AttributeInDoubt
                | OutOfBoundsWrite
                | InputModified
        )
    }

    /// Whether this flag means that the kernel does not always give the bits that were compared.
    pub fn varies(self) -> bool {
        matches!(self, Self::Nondeterminism | Self::BatchDependent)
    }

    /// Whether this flag means that agreement shows nothing.
    pub fn blinds(self) -> bool {
        matches!(self, Self::Vacuous | Self::CoarseText) || self.withholds_a_pass()
    }

    /// Whether this flag keeps a cell that is not red from passing a check or a gate.
    pub fn withholds_a_pass(self) -> bool {
        matches!(self, Self::SuspectedFault | Self::NoContent)
    }
}

vocabulary! {
    /// How sure a cause is.
    Confidence("confidence") {
        Proven = "proven": "Replaying the cause gives the kernel's bits in every element.",
        Likely = "likely": "The cause fits, and was not reproduced.",
    }
}
