//! The few inputs of a sweep that are kept: the worst, and a sample from all over the range.

use std::collections::BTreeSet;

use congruence_schema::{Confidence, Real, Verdict, WorstInput, grouped};

use super::Patterns;
use crate::compare::{Difference, OutputTruth, Pair, Tally, highest};
use crate::tensor::element_hex;
use crate::{Tensor, element_text};

/// How many of the worst inputs a cell lists.
const LISTED: usize = 6;

/// How many of those that use most of their allowance the diagnosis is given.
const DIAGNOSED: usize = 64;

/// How many pile up before the lesser are dropped.
const PILE: usize = 2_048;

/// One input, and what came of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Witness {
    pub at: usize,
    ours: u64,
    stock: u64,
    truth: f64,
    role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Role {
    Sampled,
    /// Its piece's furthest from truth, by so many ULP.
    Furthest(f64),
    /// The one that uses this share of its allowance, which is its piece's largest on one side.
    Tightest(f64),
    /// One that its piece's [`Difference`] names.
    Differing,
}

#[derive(Debug, Default)]
pub(super) struct Witnesses {
    sampled: Vec<Witness>,
    /// In the order of their pieces.
    notable: Vec<Witness>,
}

impl Witness {
    /// Those of the piece that begins at `start`.
    pub(super) fn of_piece(
        pair: Pair,
        truth: Option<&OutputTruth>,
        tally: &Tally,
        sampled: impl Iterator<Item = usize>,
        start: usize,
    ) -> Vec<Self> {
        let mut roles: Vec<_> = sampled.map(|at| (at, Role::Sampled)).collect();
        roles.extend(named(&tally.difference).map(|at| (at, Role::Differing)));
        if let Some([ours, stock]) = &tally.standings {
            let tightest =
                [Some(ours), Some(stock).filter(|it| it.outside > 0)].into_iter().flatten();
            let tightest = tightest.map(|it| it.max_ratio).filter(|peak| peak.height > 0.0);
            roles.extend(tightest.map(|peak| (peak.at, Role::Tightest(peak.height))));
            let furthest = Some(ours.max_ulps).filter(|peak| peak.height > 0.0);
            roles.extend(furthest.map(|peak| (peak.at, Role::Furthest(peak.height))));
        }
        let witness = |(at, role)| Self {
            at: start + at,
            ours: pair.ours.bits(at),
            stock: pair.stock.bits(at),
            truth: truth.map_or(f64::NAN, |truth| truth.at(at).truth.value),
            role,
        };
        roles.into_iter().map(witness).collect()
    }
}

/// The positions that some figures name.
fn named(found: &Difference) -> impl Iterator<Item = usize> {
    found.widest.iter().map(|&(_, at)| at).chain(found.first).chain(found.max_ulp_at)
}

impl Witnesses {
    /// `so_far` has the figures of every piece up to and with this one.
    pub(super) fn extend(&mut self, of_piece: Vec<Witness>, so_far: &Difference) {
        for witness in of_piece {
            let is_named = || named(so_far).any(|at| at == witness.at);
            match witness.role {
                Role::Sampled => self.sampled.push(witness),
                Role::Differing if !is_named() => {}
                _ => self.notable.push(witness),
            }
        }
        if self.notable.len() > PILE {
            let still_named = (0..self.notable.len())
                .filter(|&place| named(so_far).any(|at| at == self.notable[place].at));
            let kept: BTreeSet<usize> =
                still_named.chain(self.furthest()).chain(self.tightest()).collect();
            self.notable = kept.into_iter().map(|place| self.notable[place]).collect();
        }
    }

    fn furthest(&self) -> Vec<usize> {
        self.best(LISTED, |role| if let Role::Furthest(ulps) = role { Some(ulps) } else { None })
    }

    fn tightest(&self) -> Vec<usize> {
        self.best(DIAGNOSED, |role| if let Role::Tightest(it) = role { Some(it) } else { None })
    }

    fn best(&self, count: usize, rank: impl Fn(Role) -> Option<f64>) -> Vec<usize> {
        let all = self.notable.iter().enumerate();
        highest(count, all.filter_map(|(place, it)| Some((rank(it.role)?, place))))
    }

    pub(super) fn worst_inputs(&self, patterns: Patterns) -> Vec<WorstInput> {
        let listed = |place: usize| {
            let Witness { at, ours, truth, role, .. } = self.notable[place];
            let Role::Furthest(ulps) = role else { return None };
            let [input, ours] = [patterns.at(at), ours].map(|it| element_hex(patterns.dtype(), it));
            Some(WorstInput { input, ours, truth: Real(truth), error_ulp: Real(ulps) })
        };
        self.furthest().into_iter().filter_map(listed).collect()
    }

    /// The verdict on these inputs alone, with each index turned into its input. `diagnose` is given
    /// the inputs, the kernel's outputs and the oracle's.
    pub(super) fn diagnosed(
        &self,
        patterns: Patterns,
        diagnose: impl FnOnce(Tensor, &Tensor, Tensor) -> Verdict,
    ) -> Verdict {
        let differing = self.notable.iter().filter(|it| it.role == Role::Differing);
        let best = self.furthest().into_iter().chain(self.tightest()).map(|at| &self.notable[at]);
        let mut all: Vec<&Witness> = self.sampled.iter().chain(differing).chain(best).collect();
        all.sort_by_key(|it| it.at);
        all.dedup_by_key(|it| it.at);
        let inputs: Vec<u64> = all.iter().map(|it| patterns.at(it.at)).collect();
        let tensor = |bits: Vec<u64>| {
            Tensor::from_bits(patterns.dtype(), &[all.len()], bits).expect("they are few")
        };
        let ours = tensor(all.iter().map(|it| it.ours).collect());
        let stock = tensor(all.iter().map(|it| it.stock).collect());
        let mut verdict = diagnose(tensor(inputs.clone()), &ours, stock);

        for element in verdict.worst.iter_mut().chain(&mut verdict.first) {
            element.index = vec![inputs[element.index[0]] as usize];
        }
        let input =
            |at: usize| Some(format!("x = {}", element_text(patterns.dtype(), *inputs.get(at)?)));
        for cause in &mut verdict.causes {
            let (count, evidence) = (grouped(all.len() as u64), renamed(&cause.evidence, input));
            cause.evidence =
                format!("On a sample of {count} inputs, the worst among them: {evidence}");
            cause.confidence = Confidence::Likely;
            // The RMS of the worst inputs says nothing of the whole.
            cause.remedy.truncate(cause.remedy.find(" The tolerance rms:").unwrap_or(usize::MAX));
        }
        verdict
    }
}

/// Replaces each index such as `[17]`.
fn renamed(text: &str, name: impl Fn(usize) -> Option<String>) -> String {
    let mut parts = text.split('[');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let named = |(index, rest): (&str, &str)| Some(name(index.parse().ok()?)? + rest);
        text + &part.split_once(']').and_then(named).unwrap_or_else(|| format!("[{part}"))
    })
}
