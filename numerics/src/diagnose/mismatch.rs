//! One output beside what it should have been, as the structural causes look at it.

use std::sync::Arc;

use congruence_schema::CauseName;
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Comparison, ENOUGH_BITS, Finding, Side, View, counted, median, percent, same_bits, spread,
};
use crate::compare::{Errors, Pair, Survey, gap};
use crate::tensor::decode::in_parts;
use crate::tensor::index_of;
use crate::tensor::places::Places;
use crate::{Format, Library, Tensor, element_text};

/// With fewer distinct values, differences as small as rounding prove nothing.
const FEWEST_VALUES: usize = 12;

#[derive(Clone)]
pub(super) struct Mismatch<'a> {
    pub comparison: &'a Comparison<'a>,
    /// Whose output the suspect is.
    pub side: Side,
    pub suspect: &'a Tensor,
    /// The other side, or the rounded truth where that is wrong too.
    pub baseline: &'a Tensor,
    /// What to call the baseline.
    pub against: &'static str,
    pub format: Option<Format>,
    /// The elements that are further off than rounding explains. If none is, those that differ.
    pub wrong: Arc<Places>,
    /// Whether every difference is as small as rounding. Only an exact match then means anything.
    pub faint: bool,
    /// Those that a cause has taken, and that the others may leave out.
    excused: Places,
    /// The baseline's median size.
    pub typical: f64,
    /// How far apart rounding leaves the two in a typical element, if that is all that most show.
    background: f64,
    /// Whether the suspect meets the default tolerance, so that only a plain pattern speaks against it.
    pub meets_default: bool,
    /// The chance that two of the baseline's elements are equal.
    collision: f64,
}

/// The wrong elements that one cause has taken.
pub(super) struct Claim {
    pub side: Side,
    /// How many they are, as in `3 elements`.
    pub elements: String,
    /// The first one's position, and its coordinates.
    pub first: usize,
    pub place: String,
    /// The largest error among them.
    pub size: f64,
}

/// How well a prediction gives the suspect.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Match {
    /// The wrong elements that it explains, misses, and says nothing of.
    explained: usize,
    missed: usize,
    unknown: usize,
    /// The fine elements that it would make wrong.
    spoiled: usize,
    /// The elements whose bits it does not give.
    inexact: usize,
    /// The largest error that it explains.
    pub size: f64,
    /// Whether it gives every bit, where chance would not.
    pub proves: bool,
}

/// A share of a value's own size, and a part that every value has.
#[derive(Clone, Copy)]
struct NoiseLine {
    own: f64,
    floor: f64,
}

impl NoiseLine {
    #[inline(always)]
    fn at(self, x: f64) -> f64 {
        if x.is_finite() { self.own * x.abs() + self.floor } else { 0.0 }
    }
}

/// Whether the suspect has zero in place of a subnormal.
#[inline(always)]
pub(super) fn is_flushed(suspect: f64, baseline: f64, least_normal: f64) -> bool {
    (suspect == 0.0) & (baseline != 0.0) & (baseline.abs() < least_normal)
}

/// What a cause says of the suspect at each position, if anything.
type Prediction<'a> = dyn Fn(usize) -> Option<f64> + Sync + 'a;

impl Match {
    fn and(self, other: Self) -> Self {
        Self {
            explained: self.explained + other.explained,
            missed: self.missed + other.missed,
            unknown: self.unknown + other.unknown,
            spoiled: self.spoiled + other.spoiled,
            inexact: self.inexact + other.inexact,
            size: self.size.max(other.size),
            proves: false,
        }
    }

    pub(super) fn outranks(self, other: Self) -> bool {
        (self.proves, self.explained, other.inexact) > (other.proves, other.explained, self.inexact)
    }
}

impl<'a> Mismatch<'a> {
    /// `truth` stands in for the other side. An element is wrong if it leaves the bound, or if it stands
    /// out among `errors`.
    pub(super) fn new(
        comparison: &'a Comparison<'a>,
        side: Side,
        truth: Option<&'a Tensor>,
        errors: Option<&Errors>,
    ) -> Self {
        let (suspect, other) = (comparison.output(side), comparison.output(side.other()));
        let baseline = truth.unwrap_or(other);
        let sample = spread(baseline.len(), 512).map(|at| baseline.value(at));
        let sample = sample.sorted_by(f64::total_cmp).collect_vec();
        let runs = sample.chunk_by(|&a, &b| same_bits(a, b)).map(|run| run.len() * (run.len() - 1));
        let collision =
            runs.sum::<usize>() as f64 / (sample.len() * (sample.len() - 1)).max(1) as f64;
        let mut mismatch = Self {
            comparison,
            side,
            suspect,
            baseline,
            against: match (truth, side) {
                (Some(_), _) => "truth",
                (None, Side::Candidate) => "the reference",
                (None, Side::Reference) => "the candidate",
            },
            format: Format::of(suspect.dtype()),
            wrong: Arc::default(),
            faint: false,
            excused: Places::default(),
            typical: median(sample.iter().map(|x| x.abs()).filter(|x| x.is_normal())),
            background: 0.0,
            meets_default: false,
            collision,
        };
        let (len, apart) = (suspect.len(), &comparison.survey.apart);
        mismatch.background = mismatch.background();
        let is_once = side == Side::Candidate && comparison.library() == Library::Precise;
        let library = if is_once { Library::Precise } else { Library::Standard };
        let is_gross =
            |at| mismatch.gap(at) > mismatch.noise(baseline.value(at)) || mismatch.is_flushed(at);
        mismatch.wrong = Arc::new(match (comparison.truth, mismatch.doubtful_words()) {
            (Some(bound), _) => Places::under(len, |at| {
                !bound.under(library, at).admits(bound.value(suspect, at))
                    || errors.is_some_and(|it| it.stands_out(at))
            }),
            (None, None) => match mismatch.format {
                None => apart.filter(is_gross),
                Some(format) => {
                    let (noise, least) = (mismatch.noise_line(), format.least_normal());
                    apart.filter_values(
                        [suspect, baseline],
                        #[inline(always)]
                        |x, right| (gap(x, right) > noise.at(right)) | is_flushed(x, right, least),
                    )
                }
            },
            (None, Some(words)) => apart.filter_in(words, is_gross),
        });
        if mismatch.wrong.is_empty() {
            mismatch.faint = true;
            let against_truth = |_| Arc::new(Places::under(len, |at| mismatch.gap(at) > 0.0));
            mismatch.wrong = truth.map_or_else(|| apart.clone(), against_truth);
        }
        mismatch
    }

    /// A 16-bit kernel that rounds between steps errs by the size of the typical value everywhere.
    fn background(&self) -> f64 {
        let Some(format) = self.format.filter(|format| format.digits() < 12) else { return 0.0 };
        let (sample, gap) = (spread(self.len(), 512), |at| self.gap(at));
        let small = sample.clone().filter(|&at| self.baseline.value(at).abs() <= self.typical);
        let is_rounding = median(sample.map(gap)) <= format.epsilon() * self.typical;
        if is_rounding { 8.0 * median(small.map(gap)) } else { 0.0 }
    }

    /// The only words in which the two sides can be further apart than noise, if the survey tells.
    fn doubtful_words(&self) -> Option<&'a [usize]> {
        let Survey { difference, extreme, .. } = self.comparison.survey;
        // No finite gap is over this and f32's usual relative tolerance, which is under half of the noise's.
        let is_usual =
            self.format == Some(Format::F32) && 2.0 * difference.rest_max <= self.noise(0.0);
        // One step from a normal value is never more than noise.
        let is_rounding = difference.max_ulp <= 1 || is_usual;
        extreme.as_deref().filter(|_| is_rounding && difference.widest_gap().is_finite())
    }

    pub(super) fn len(&self) -> usize {
        self.suspect.len()
    }

    pub(super) fn shape(&self) -> &[usize] {
        self.suspect.shape()
    }

    /// The length of the last axis.
    pub(super) fn cols(&self) -> usize {
        self.shape().last().copied().unwrap_or(1)
    }

    /// The suspect's value and the baseline's.
    #[inline]
    pub(super) fn values(&self, at: usize) -> (f64, f64) {
        (self.suspect.value(at), self.baseline.value(at))
    }

    #[inline]
    pub(super) fn gap(&self, at: usize) -> f64 {
        Pair { ours: self.suspect, stock: self.baseline }.gap(at)
    }

    pub(super) fn wrong(&self) -> impl Iterator<Item = usize> + Clone {
        self.wrong.iter()
    }

    /// At most so many of the wrong elements, from all over.
    pub(super) fn some_wrong(&self, count: usize) -> impl Iterator<Item = usize> + Clone {
        spread(self.wrong.len(), count).map(|rank| self.wrong.nth(rank))
    }

    pub(super) fn is_excused(&self, at: usize) -> bool {
        self.excused.contains(at)
    }

    pub(super) fn is_flushed(&self, at: usize) -> bool {
        let (suspect, baseline) = self.values(at);
        self.format.is_some_and(|format| is_flushed(suspect, baseline, format.least_normal()))
    }

    /// How far two correct results near `x` may well lie apart. Sums cancel, so the tensor's
    /// typical size counts as well as the value's own.
    #[inline]
    pub(super) fn noise(&self, x: f64) -> f64 {
        self.noise_line().at(x)
    }

    #[inline]
    fn noise_line(&self) -> NoiseLine {
        let (own, typical) = match self.format {
            None => (0.0, 0.0),
            Some(format @ (Format::F64 | Format::F32)) => {
                (32.0 * format.epsilon(), 64.0 * format.epsilon())
            }
            Some(format) => (format.epsilon(), 64.0 * Format::F32.epsilon()),
        };
        NoiseLine { own, floor: typical * self.typical + self.background }
    }

    /// The nearest value that the outputs' dtype holds.
    pub(super) fn stored(&self, x: f64) -> f64 {
        self.format.map_or_else(|| x.round() + 0.0, |format| format.round(x))
    }

    /// Whether a value is much nearer to a wrong element than the baseline is.
    pub(super) fn explains(&self, at: usize, predicted: f64) -> bool {
        let (left, error, noise) =
            (gap(predicted, self.suspect.value(at)), self.gap(at), self.noise(predicted));
        left == 0.0
            || (left <= noise && error > 4.0 * noise)
            || (error.is_finite() && left <= error / 16.0)
    }

    /// How surprising it is that one element is explained, given so many tries.
    pub(super) fn bits_each(&self, exactly: bool, tries: usize) -> f64 {
        let chance = self.collision.max(if exactly { 1.0 / 4096.0 } else { 1.0 / 16.0 });
        -(chance * tries as f64).min(1.0).log2()
    }

    /// Holds a prediction of the suspect against a few elements, and then against all. It may say
    /// nothing of some.
    pub(super) fn test(&self, predict: impl Fn(usize) -> Option<f64> + Sync) -> Option<Match> {
        self.tested(&predict, false)
    }

    fn tested(&self, predict: &Prediction, needs_bits: bool) -> Option<Match> {
        let few = self.tally(self.some_wrong(24).chain(spread(self.len(), 24)), predict);
        if few.explained <= few.missed + few.spoiled || (self.faint && few.inexact > 0) {
            return None;
        }
        let is_right = |at| predict(at).is_some_and(|x| same_bits(x, self.suspect.value(at)));
        let gives_bits = || (0..self.len()).into_par_iter().with_min_len(1 << 16).all(is_right);
        let mut all = match (few.inexact == 0 || needs_bits) && gives_bits() {
            true if self.format.is_some() => Match {
                explained: self.wrong.len(),
                size: self.largest_error(),
                ..Match::default()
            },
            false if needs_bits => return None,
            _ => {
                let parts = in_parts(self.len(), 1, |places| self.tally(places, predict));
                parts.into_iter().fold(Match::default(), Match::and)
            }
        };
        let exact = all.inexact == 0;
        let bits = all.explained as f64 * self.bits_each(exact, 1);
        // Equal values round alike, and are one piece of evidence against rounding.
        let distinct = || self.some_wrong(256).map(|at| self.baseline.bits(at)).unique().count();
        all.proves = exact && bits >= ENOUGH_BITS && !(self.faint && distinct() < FEWEST_VALUES);
        let mostly =
            all.explained >= 9 * (all.missed + all.spoiled) && all.explained >= all.unknown;
        (mostly && bits >= 12.0 && (exact || !self.faint)).then_some(all)
    }

    /// The same, for the baseline as another walk reads it.
    pub(super) fn test_view(&self, view: &View) -> Option<Match> {
        self.test(|at| view.source(at, self.len()).map(|source| self.baseline.value(source)))
    }

    /// The same, for a prediction that is of use only if it gives every bit.
    pub(super) fn gives_exactly(&self, predict: impl Fn(usize) -> f64 + Sync) -> Option<Match> {
        let right = |at: usize| same_bits(predict(at), self.suspect.value(at));
        self.some_wrong(64).all(right).then(|| self.tested(&|at| Some(predict(at)), true))?
    }

    fn tally(&self, places: impl Iterator<Item = usize>, predict: &Prediction) -> Match {
        let mut tally = Match::default();
        for at in places {
            let (predicted, suspect) = (predict(at), self.suspect.value(at));
            // f64 cannot tell the largest integers apart.
            let blurred = self.format.is_none() && suspect.abs() >= 2.0_f64.powi(53);
            tally.inexact +=
                usize::from(blurred || !predicted.is_some_and(|x| same_bits(x, suspect)));
            match (self.wrong.contains(at), predicted) {
                (true, None) => tally.unknown += 1,
                (true, Some(x)) if self.explains(at, x) => {
                    tally.explained += 1;
                    tally.size = tally.size.max(self.gap(at));
                }
                // In a narrow type an error of a few steps cannot shrink much, so it speaks for neither.
                (true, Some(x)) if gap(x, suspect) < self.gap(at).min(self.noise(x)) => {
                    tally.unknown += 1
                }
                (true, Some(_)) => tally.missed += 1,
                (false, Some(x)) if !self.is_excused(at) => {
                    tally.spoiled +=
                        usize::from(gap(x, suspect) > 4.0 * self.noise(x).max(self.gap(at)));
                }
                _ => {}
            }
        }
        tally
    }

    /// Takes the wrong elements that a cause claims, if there are any.
    pub(super) fn excuse(&mut self, claims: impl Fn(&Self, usize) -> bool + Sync) -> Option<Claim> {
        self.take(self.wrong.filter(|at| claims(self, at)))
    }

    /// The wrong elements whose two values pass a test, which [`Places::filter_values`] describes.
    pub(super) fn wrong_where(&self, test: impl Fn(f64, f64) -> bool + Sync) -> Places {
        self.wrong.filter_values([self.suspect, self.baseline], test)
    }

    /// Whether a wrong element may hold a NaN or an infinity on either side.
    pub(super) fn may_be_infinitely_wrong(&self) -> bool {
        self.comparison.truth.is_some()
            || self.comparison.survey.difference.widest_gap().is_infinite()
    }

    /// Takes some wrong elements for a cause, unless they are none.
    pub(super) fn take(&mut self, taken: Places) -> Option<Claim> {
        let first = taken.iter().next()?;
        self.wrong = Arc::new(self.wrong.toggled(&taken));
        self.excused = self.excused.toggled(&taken);
        let size = self.largest_error_among(&taken);
        let elements = counted(taken.len(), "element");
        Some(Claim { side: self.side, elements, first, place: self.place(first), size })
    }

    pub(super) fn largest_error(&self) -> f64 {
        self.largest_error_among(&self.wrong)
    }

    fn largest_error_among(&self, places: &Places) -> f64 {
        let (Comparison { survey, .. }, side) = (self.comparison, self.side);
        let is_between_sides = std::ptr::eq(self.baseline, self.comparison.output(side.other()));
        match survey.difference.widest.first() {
            Some(&(gap, at)) if is_between_sides && places.contains(at) => gap,
            _ => places.iter().map(|at| self.gap(at)).fold(0.0, f64::max),
        }
    }

    /// An element's coordinates.
    pub(super) fn place(&self, at: usize) -> String {
        format!("{:?}", index_of(at, self.shape()))
    }

    /// The suspect's value and the baseline's, as text.
    pub(super) fn texts(&self, at: usize) -> [String; 2] {
        [self.suspect, self.baseline].map(|x| element_text(x.dtype(), x.bits(at)))
    }

    /// A likely cause of all the wrong elements.
    pub(super) fn likely(&self, cause: CauseName, evidence: String, remedy: &str) -> Finding {
        Finding::likely(cause, self.side, self.largest_error(), evidence, remedy)
    }

    /// A finding that says "The candidate is the reference, …", and how well that matches.
    pub(super) fn matched(
        &self,
        cause: CauseName,
        how: &str,
        found: Match,
        remedy: &str,
    ) -> Finding {
        let wrong = counted(self.wrong.len(), "wrong element");
        let reach = if found.inexact == 0 {
            format!("That gives the bits of all {}", counted(self.len(), "element"))
        } else if found.explained == self.wrong.len() {
            format!("That accounts for all {wrong}, to within rounding")
        } else {
            let share = percent(found.explained as f64 / self.wrong.len() as f64);
            format!("That accounts for {share} of the {wrong}")
        };
        let evidence = format!("The {} is {}, {how}. {reach}.", self.side, self.against);
        let proves = found.proves && self.side == Side::Candidate;
        let by_chance = self.meets_default && !proves;
        Finding { by_chance, ..Finding::likely(cause, self.side, found.size, evidence, remedy) }
            .proven_if(proves)
    }
}
