//! One side's errors against the noise of correct kernels, before replay has had its say.

use crate::compare::{Alarm, Errors, OutputTruth};
use crate::float::rules::Rules;
use crate::{Library, Tensor};

/// How many alarms replay is asked to answer. If it answers the plainest, the rest have the same root.
const HEARD: usize = 6;

pub(super) struct Screen<'a> {
    /// Under the widest rules that it needs.
    pub errors: Errors<'a>,
    pub alarms: Vec<Alarm>,
}

impl<'a> Screen<'a> {
    /// Unless the bound says all that there is to say.
    pub(super) fn of(truth: &'a OutputTruth, output: &'a Tensor, library: Library) -> Option<Self> {
        let mut errors = Errors::new(truth, output, Rules::in_f32(library))?;
        let stepwise = truth.call?.rules(truth.format, library);
        if stepwise.steps.is_some() {
            if errors.alarms().next().is_none() {
                return Some(Self { errors, alarms: Vec::new() });
            }
            errors = Errors::new(truth, output, stepwise)?;
        }
        let alarms = errors.alarms().take(HEARD).collect();
        Some(Self { errors, alarms })
    }

    /// Whether f32 arithmetic and one rounding do not account for its errors.
    pub(super) fn needs_steps(&self) -> bool {
        self.errors.rules.steps.is_some()
    }
}
