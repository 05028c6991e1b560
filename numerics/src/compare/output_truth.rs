//! Truth as it judges an output that is stored in some format.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{Blur, Pair};
use crate::float::format::with_format;
use crate::float::mark::Mark;
use crate::float::simd::{total, widest};
use crate::float::{Noise, Rules};
use crate::tensor::decode::{RUN, in_parts, runs};
use crate::{Call, Format, Library, Rounding, Tensor, Truth};

/// The truth of one call's output.
#[derive(Debug)]
pub(crate) struct OutputTruth<'a> {
    /// None, if an ensemble gave the truth. Then there are no other libraries, and no noise is derived.
    pub call: Option<&'a Call>,
    pub format: Format,
    pub order_blind: bool,
    standard: Vec<Truth>,
    /// The same values with the allowances of each other library, which most cells never need.
    others: [OnceLock<Vec<Truth>>; 3],
    /// For each library, without roundings between steps and with them.
    noise: [[OnceLock<Arc<Vec<Noise>>>; 2]; 3],
    blur: Blur,
    /// Another reading of each element that is as right, if there is one.
    readings: Vec<Truth>,
    /// An f64 cannot hold every integer of 64 bits, so of those it has only the distance from these right ones.
    origins: Vec<i128>,
}

impl<'a> OutputTruth<'a> {
    /// For an output that is computed in f32 and stored in `format`. An op with no formula has none.
    pub(crate) fn new(call: &'a Call, format: Format) -> Option<Self> {
        call.op().formula()?;
        let standard = stored(call, Library::Standard, format);
        Some(Self { format, order_blind: call.is_order_blind(), ..Self::in_f64(call, standard) })
    }

    /// For an output whose truth is given, and is the same under every library.
    pub(crate) fn in_f64(call: &'a Call, standard: Vec<Truth>) -> Self {
        Self { call: Some(call), ..Self::given(Format::F64, standard) }
    }

    /// For an output of no known op.
    pub(super) fn given(format: Format, standard: Vec<Truth>) -> Self {
        let (call, order_blind, others, noise, blur, readings, origins) = Default::default();
        Self { call, format, order_blind, standard, others, noise, blur, readings, origins }
    }

    /// How many neighbouring elements share the error of one sum.
    pub(super) fn coupled(&self) -> usize {
        self.call.map_or(1, Call::coupled)
    }

    /// For two outputs of whole numbers. Where several answers are right, it admits those that they give.
    pub(crate) fn of_answers(call: &'a Call, Pair { ours, stock }: Pair) -> Self {
        if !call.gives_wholes() {
            // Its reals are stored as integers, which have no NaN.
            let truths = call.truth_under(call.rules(Format::F32, Library::Standard)).into_iter();
            let open = |truth: Truth| if truth.value.is_nan() { Truth::UNDEFINED } else { truth };
            return Self::in_f64(call, truths.map(open).collect());
        }
        let reference = call.reference();
        let mut is_right = [ours, stock].map(|side| call.right_answers(side, &reference));
        // An answer that is wrong as a whole may have each element of some right one. Then it is held to only one.
        let shows = |side: usize, at: usize| {
            let right = if is_right[1 - side][at] { [stock, ours][side] } else { &reference };
            [ours, stock][side].whole(at) != right.whole(at)
        };
        let is_hidden = |side: usize| {
            let mut wrong = (0..reference.len()).filter(|&at| !is_right[side][at]).peekable();
            wrong.peek().is_some() && !wrong.any(|at| shows(side, at))
        };
        if is_hidden(0) || is_hidden(1) {
            is_right.iter_mut().filter(|it| it.contains(&false)).for_each(|it| it.fill(false));
        }
        let right = |at: usize| {
            let sides = match [is_right[0][at], is_right[1][at]] {
                [true, true] => [ours, stock],
                [true, false] => [ours; 2],
                [false, true] => [stock; 2],
                [false, false] => [&reference; 2],
            };
            sides.map(|side| side.whole(at).unwrap_or_default())
        };
        let long = if reference.dtype().size() == 8 { reference.len() } else { 0 };
        let origins = Vec::from_iter((0..long).map(|at| right(at)[1]));
        let truth = |at: usize| {
            let [a, b] = right(at).map(|it| (it - origins.get(at).unwrap_or(&0)) as f64);
            Truth::exact(a.midpoint(b)).widened((a - b).abs() / 2.0)
        };
        let truths = (0..reference.len()).map(truth).collect();
        Self { origins, ..Self::in_f64(call, truths) }
    }

    /// An output's element, as its marks take it.
    #[inline]
    pub(crate) fn value(&self, output: &Tensor, at: usize) -> f64 {
        let exact = self.origins.get(at).and_then(|origin| Some(output.whole(at)? - origin));
        exact.map_or_else(|| output.value(at), |distance| distance as f64)
    }

    /// As many of those as `out` has, from a position on.
    pub(super) fn decode(&self, output: &Tensor, from: usize, out: &mut [f64]) {
        match self.origins.is_empty() {
            true => output.decode(from, out),
            false => out.iter_mut().zip(from..).for_each(|(out, at)| *out = self.value(output, at)),
        }
    }

    /// Each of up to [`RUN`] elements' error, or else the share of its allowance that that is.
    pub(super) fn read(&self, output: &Tensor, from: usize, out: &mut [f64], as_ratio: bool) {
        self.decode(output, from, out);
        self.mark(&self.standard[from..], out, as_ratio);
    }

    /// The same, in the place of some values.
    fn mark(&self, truths: &[Truth], out: &mut [f64], as_ratio: bool) {
        widest(
            #[inline(always)]
            || {
                with_format!(self.format, format => for (out, &truth) in out.iter_mut().zip(truths) {
                    let read = Mark { truth, format }.read(*out);
                    *out = if as_ratio { read.ratio } else { read.error };
                })
            },
        );
    }

    pub(super) fn values(&self, output: &Tensor) -> impl Iterator<Item = f64> {
        (0..output.len()).map(move |at| self.value(output, at))
    }

    /// An element's truth, unless no f64 holds it.
    pub(super) fn stated(&self, at: usize) -> Option<Truth> {
        let (truth, origin) = (self.standard[at], *self.origins.get(at).unwrap_or(&0));
        let value = if origin == 0 { truth.value } else { truth.value + origin as f64 };
        (origin.abs() < 1 << 53).then_some(Truth { value, ..truth })
    }

    /// The same for the call along the last axis.
    pub(crate) fn along_last<'m>(&self, call: &Call, moved: &'m Call) -> OutputTruth<'m> {
        let mut standard = self.standard.clone();
        call.places_along_last(call.output)
            .into_iter()
            .zip(&self.standard)
            .for_each(|(at, &truth)| standard[at] = truth);
        let Self { format, order_blind, blur, .. } = *self;
        OutputTruth { format, order_blind, blur, ..OutputTruth::in_f64(moved, standard) }
    }

    /// Also admits what printing did, and the nearest value to another reading of each element.
    pub(crate) fn allowing(mut self, blur: Blur, readings: Vec<Truth>) -> Self {
        (self.blur, self.readings) = (blur, readings);
        let standard = std::mem::take(&mut self.standard);
        Self { standard: self.widened(standard), ..self }
    }

    /// The same, admitting each matrix or item of two outputs that fits the input, if the op is judged so.
    pub(crate) fn for_pair(&self, pair: Pair) -> Option<Self> {
        let (readings, &Self { call, format, .. }) = (self.fitting(pair)?, self);
        Some(
            Self { call, ..Self::given(format, self.standard.clone()) }
                .allowing(self.blur, readings),
        )
    }

    #[inline(always)]
    pub(super) fn blur(&self, value: f64) -> f64 {
        if self.blur.is_any() { self.blur.at(value) } else { 0.0 }
    }

    /// One element under the default bound.
    #[inline]
    pub(crate) fn at(&self, at: usize) -> Mark {
        Mark { truth: self.standard[at], format: self.format }
    }

    /// Every element's truth under the default bound.
    pub(super) fn truths(&self) -> &[Truth] {
        &self.standard
    }

    /// Whether a library's bound admits each of an output's values.
    pub(super) fn admits_all(&self, library: Library, values: impl Iterator<Item = f64>) -> bool {
        self.outside(library, values).next().is_none()
    }

    /// Whether an output of zeros would meet a library's bound, and seem no more than noise.
    pub(super) fn admits_zeros(&self, library: Library) -> bool {
        let stands_out = |(truth, noise): (&Truth, &Noise)| {
            let random = noise.spread + noise.shared[0].abs() + noise.shared[1].abs();
            let store = self.format.spacing(truth.value);
            truth.value.abs() > store + noise.drift + 16.0 * random
        };
        let zero = |at| -*self.origins.get(at).unwrap_or(&0) as f64;
        let zeros = || (0..self.standard.len()).map(zero);
        self.admits_all(library, zeros())
            && self.miss_as_a_whole(library, zeros()).is_none()
            && (self.call.and_then(|call| self.noise(call.rules(self.format, library))))
                .is_none_or(|noise| !self.standard.iter().zip(noise.iter()).any(stands_out))
    }

    /// The positions of those that it does not admit.
    pub(crate) fn outside(
        &self,
        library: Library,
        values: impl Iterator<Item = f64>,
    ) -> impl Iterator<Item = usize> {
        values.enumerate().filter(move |&(at, x)| !self.under(library, at).admits(x)).map(|it| it.0)
    }

    /// One element under a library's bound.
    pub(crate) fn under(&self, library: Library, at: usize) -> Mark {
        let has_own = library != Library::Standard && self.format != Format::F64;
        let Some(call) = self.call.filter(|_| has_own) else { return self.at(at) };
        let truths = || self.widened(stored(call, library, self.format));
        Mark { truth: cached(&self.others[library as usize], truths)[at], format: self.format }
    }

    /// Each element's noise, unless the bound is as tight as that would be.
    pub(super) fn noise(&self, rules: Rules) -> Option<Arc<Vec<Noise>>> {
        let call = self.call?;
        let has_steps = call.rules(self.format, rules.library).steps.is_some();
        (self.format != Format::F64 && (call.has_noise() || has_steps)).then_some(())?;
        let noise = || call.noise(rules).into();
        let cache = &self.noise[rules.library as usize][usize::from(rules.steps.is_some())];
        Some(cached(cache, noise).clone())
    }

    /// An output's RMS error over that of the correctly rounded result, if both are finite and not zero.
    pub(crate) fn cost(&self, output: &Tensor) -> Option<f64> {
        let nearest = Format::of(output.dtype())?;
        let part = |places: Range<usize>| {
            let (mut errors, mut sums) = ([[0.0; RUN]; 2], [0.0; 2]);
            for run in runs(places) {
                let [ours, least] = errors.each_mut().map(|it| &mut it[..run.len()]);
                self.decode(output, run.start, ours);
                let truths = &self.standard[run];
                least.iter_mut().zip(truths).for_each(|(least, truth)| *least = truth.value);
                nearest.round_all(least, Rounding::NearestEven);
                for (sum, errors) in sums.iter_mut().zip([ours, least]) {
                    self.mark(truths, errors, false);
                    errors.iter_mut().for_each(|error| *error *= *error);
                    *sum += total(errors);
                }
            }
            sums
        };
        let parts = in_parts(output.len(), 1, part);
        let [ours, least] = [0, 1].map(|side| parts.iter().map(|it| it[side]).sum::<f64>());
        Some((ours / least).sqrt()).filter(|cost| cost.is_normal())
    }

    /// The output that is nearest to truth, with the dtype and the shape of another.
    pub(crate) fn rounded(&self, like: &Tensor) -> Tensor {
        let dtype = like.dtype();
        let whole = |(at, truth): (usize, &Truth)| {
            (truth.value as i128 + self.origins.get(at).unwrap_or(&0)) as u64
        };
        let rounded = match dtype.is_float() {
            true => Tensor::rounded_from(dtype, like.shape(), &self.standard, |truth| truth.value),
            false => {
                Tensor::from_bits(dtype, like.shape(), self.standard.iter().enumerate().map(whole))
            }
        };
        rounded.expect("truth fills the output")
    }

    fn widened(&self, mut truths: Vec<Truth>) -> Vec<Truth> {
        for (truth, other) in truths.iter_mut().zip(&self.readings) {
            let reach = (self.format.round(other.value) - truth.value).abs();
            if reach.is_finite() {
                truth.allowance = truth.allowance.max(reach);
            }
        }
        if self.blur.is_any() {
            for truth in truths.iter_mut().filter(|truth| truth.value.is_finite()) {
                *truth = truth.widened(self.blur(truth.value));
            }
        }
        truths
    }
}

/// As `get_or_init`, but it never waits. `make` runs on the thread pool, where a waiting thread could be
/// the one that is making the value.
fn cached<T>(cache: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cache.get().unwrap_or_else(|| {
        let made = make();
        cache.get_or_init(|| made)
    })
}

/// Truth for a library, with one more rounding where the store is narrower.
fn stored(call: &Call, library: Library, format: Format) -> Vec<Truth> {
    let mut truths = call.truth_under(call.rules(format, library));
    if format != Format::F32 {
        widest(
            #[inline(always)]
            || {
                with_format!(format, format => for truth in &mut truths {
                    *truth = after_store(*truth, format);
                })
            },
        );
    }
    truths
}

#[inline(always)]
fn after_store(Truth { value, allowance }: Truth, format: Format) -> Truth {
    let most = format.greatest();
    // Rounding is monotone, so every correct result lies between the two rounded ends.
    let [low, high] = [value - allowance, value + allowance];
    let [low, high] = [low.clamp(-most, most), high.clamp(-most, most)];
    let reach = (format.round(high) - value).abs().max((format.round(low) - value).abs());
    // Below a power of two the neighbour is only half as far, and must stay outside.
    let half_step = format.spacing(f64::from_bits(value.abs().to_bits().saturating_sub(1))) / 2.0;
    Truth { value, allowance: if value.is_finite() { reach.max(half_step) } else { allowance } }
}
