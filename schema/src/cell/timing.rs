//! What a kernel costs beside a baseline. It has no part in any verdict.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Real;

/// A kernel and its baseline, timed in turns. Every figure follows from the samples beside it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Timing {
    /// What it was timed against: its oracle, or for a `strict` kernel the `native` one.
    pub against: String,
    /// The kernel's samples.
    pub kernel: Samples,
    /// The baseline's, each taken beside the kernel's of the same place.
    pub baseline: Samples,
    /// The baseline's time again, after all the pairs.
    pub recheck_ns: Vec<u64>,
    /// The median, over the pairs, of the kernel's time divided by the baseline's. Over 1 is a loss.
    pub ratio: Real,
    /// The k-th least of those quotients, for the greatest k that gives a 95% interval by the sign test.
    pub ratio_low: Real,
    /// The k-th greatest.
    pub ratio_high: Real,
    /// The median of the recheck, divided by the baseline's.
    pub drift: Real,
    /// What those figures support.
    pub pace: Pace,
}

/// One side's runs, after its warm-up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Samples {
    /// What timed the kernel.
    pub clock: Clock,
    /// Each run's time in the kernel, in nanoseconds.
    pub samples_ns: Vec<u64>,
    /// Their median.
    pub median_ns: u64,
    /// Each run's time in copying tensors to the device and back, by the host's clock.
    pub transfer_ns: Vec<u64>,
    /// The longest that any run on this device spent in compiling or loading it.
    pub compile_ns: u64,
}

vocabulary! {
    /// What times a kernel.
    Clock("clock") {
        Host = "host": "The host's clock, around the call and the wait for its end.",
        Device = "device": "The device's own timer.",
    }
}

vocabulary! {
    /// How a kernel's time compares with its baseline's.
    Pace("pace") {
        Faster = "faster": "The whole interval is below 1, by more than the baseline drifted.",
        Slower = "slower": "The whole interval is above 1, by more than the baseline drifted.",
        WithinNoise = "within_noise": "The interval, widened by the baseline's drift, holds 1.",
    }
}

impl Timing {
    /// The fewest pairs that have a 95% interval, and a middle one.
    pub const FEWEST_PAIRS: usize = 7;

    /// Derives the figures, unless the samples are too few, unpaired or zero.
    pub fn new(
        against: String,
        kernel: Samples,
        baseline: Samples,
        recheck_ns: Vec<u64>,
    ) -> Option<Self> {
        let (ours, theirs) = (&kernel.samples_ns, &baseline.samples_ns);
        let has_zero = [ours, theirs, &recheck_ns].iter().any(|times| times.contains(&0));
        if ours.len() != theirs.len() || ours.len() < Self::FEWEST_PAIRS || has_zero {
            return None;
        }
        let mut ratios: Vec<f64> =
            ours.iter().zip(theirs).map(|(&ours, &theirs)| ours as f64 / theirs as f64).collect();
        ratios.sort_by(f64::total_cmp);
        let (count, outside) = (ratios.len(), outside_interval(ratios.len()));
        let (low, high) = (ratios[outside], ratios[count - 1 - outside]);
        let drift = median(&recheck_ns)? as f64 / baseline.median_ns as f64;
        let noise = drift.max(drift.recip());
        let pace = match (low > noise, high < noise.recip()) {
            (true, _) => Pace::Slower,
            (_, true) => Pace::Faster,
            _ => Pace::WithinNoise,
        };
        let [ratio, ratio_low, ratio_high, drift] = [ratios[count / 2], low, high, drift].map(Real);
        Some(Self {
            against,
            kernel,
            baseline,
            recheck_ns,
            ratio,
            ratio_low,
            ratio_high,
            drift,
            pace,
        })
    }

    /// The ratio with its spread, in one sentence.
    pub fn sentence(&self) -> String {
        let Self { against, ratio, ratio_low, ratio_high, .. } = self;
        let lead = match self.pace {
            Pace::Faster => "Faster",
            Pace::Slower => "Slower",
            Pace::WithinNoise => "Inside the noise",
        };
        format!("{lead}: {ratio} times the time of {against} ({ratio_low} to {ratio_high}).")
    }
}

impl Samples {
    /// From each run's time in the kernel, and in transfers.
    pub fn new(clock: Clock, runs: &[(u64, u64)], compile_ns: u64) -> Self {
        let (samples_ns, transfer_ns): (Vec<u64>, _) = runs.iter().copied().unzip();
        let median_ns = median(&samples_ns).unwrap_or(0);
        Self { clock, samples_ns, median_ns, transfer_ns, compile_ns }
    }

    /// The median time in transfers.
    pub fn median_transfer_ns(&self) -> u64 {
        median(&self.transfer_ns).unwrap_or(0)
    }
}

/// The middle one, or of an even number the greater of the two.
fn median(times: &[u64]) -> Option<u64> {
    let mut times = times.to_vec();
    times.sort_unstable();
    times.get(times.len() / 2).copied()
}

/// How many of so many samples may be left out at each end, while the rest span their median with a
/// chance of 95%. Each falls on either side of it like a coin.
fn outside_interval(count: usize) -> usize {
    let (mut chance, mut tail) = (0.5_f64.powi(count as i32), 0.0);
    let is_rare = |heads: &usize| {
        tail += chance;
        chance *= (count - heads) as f64 / (heads + 1) as f64;
        tail <= 0.025
    };
    (0..count).take_while(is_rare).last().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed(ours: &[u64], theirs: &[u64], recheck: &[u64]) -> Option<Timing> {
        let side = |times: &[u64]| {
            Samples::new(Clock::Host, &Vec::from_iter(times.iter().map(|&it| (it, 0))), 0)
        };
        Timing::new("it".to_owned(), side(ours), side(theirs), recheck.to_vec())
    }

    #[test]
    fn the_interval_has_the_critical_values_of_the_sign_test() {
        let tabled = [(7, 0), (9, 1), (11, 1), (13, 2), (15, 3), (25, 7)];
        assert_eq!(tabled.map(|(count, _)| (count, outside_interval(count))), tabled);
    }

    #[test]
    fn a_difference_counts_only_beyond_both_the_spread_and_the_drift() {
        let (steady, slow) = ([100; 9], [120, 130, 121, 900, 122, 123, 124, 90, 125]);
        let loss = timed(&slow, &steady, &[101]).unwrap();
        assert_eq!(loss.sentence(), "Slower: 1.23 times the time of it (1.20 to 1.30).");
        assert_eq!(timed(&steady, &slow, &[123]).unwrap().pace, Pace::Faster);
        for drifted in [125, 80] {
            assert_eq!(timed(&slow, &steady, &[drifted]).unwrap().pace, Pace::WithinNoise);
        }
        let spread = [95, 99, 150, 150, 150, 150, 150, 150, 150];
        assert_eq!(timed(&spread, &steady, &[100]).unwrap().pace, Pace::WithinNoise);
    }

    #[test]
    fn samples_that_support_no_ratio_give_none() {
        assert_eq!(timed(&[5; 6], &[5; 6], &[5]), None);
        assert_eq!(timed(&[5; 7], &[5; 9], &[5]), None);
        assert_eq!(timed(&[5; 7], &[0; 7], &[5]), None);
        assert_eq!(timed(&[5; 7], &[5; 7], &[]), None);
    }
}
