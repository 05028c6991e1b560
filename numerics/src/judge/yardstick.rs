//! Truth as it judges an output that is stored in some format.

use std::sync::{Arc, OnceLock};

use congruence_schema::Dtype;

use super::Blur;
use crate::noise::Noise;
use crate::rules::Rules;
use crate::{Call, Format, Library, Tensor, Truth, diagnosis};

/// One element's truth, and the format that the element is stored in.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mark {
    pub truth: Truth,
    pub format: Format,
}

/// One value against its mark.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    /// Whether it is the nearest stored value. Signs of zero and NaN payloads do not count.
    pub rounded: bool,
    pub admitted: bool,
    /// How far it is from truth. A NaN or an infinity on one side only is infinitely far.
    pub error: f64,
    /// The same, in steps of the format at the true value.
    pub ulps: f64,
    /// The share of the allowance that it uses, which is over 1 exactly when it is not admitted.
    pub ratio: f64,
}

impl Mark {
    pub(crate) fn rounded(self) -> f64 {
        self.format.round(self.truth.value)
    }

    /// It has no branch, so that a loop over it is vectorised.
    #[inline(always)]
    pub(crate) fn read(self, x: f64) -> Reading {
        let (Truth { value, allowance }, format) = (self.truth, self.format);
        let nearest = format.round(value);
        // e4m3 has no infinity. Past its range some libraries store NaN, and others saturate.
        let saturated = format == Format::E4m3 && x.abs() == format.greatest() && value / x > 1.0;
        let rounded = (x == nearest) | (x.is_nan() & nearest.is_nan()) | saturated;
        let finite = (x.abs() < f64::INFINITY) & (nearest.abs() < f64::INFINITY);
        let otherwise = if rounded { 0.0 } else { f64::INFINITY };
        let error = if finite { (x - value).abs() } else { otherwise };
        let is_near = (error < f64::INFINITY) & (error <= allowance);
        let admitted = rounded | is_near | self.truth.is_undefined();

        // Each `at_most` passes over the NaN of an undefined quotient.
        let at_most = |limit: f64, x: f64| if x < limit { x } else { limit };
        let limit = if error == 0.0 { 0.0 } else { f64::INFINITY };
        let ratio = at_most(if admitted { at_most(1.0, limit) } else { limit }, error / allowance);
        let ulps = at_most(limit, error / format.spacing(value));
        Reading { rounded, admitted, error, ulps, ratio }
    }

    pub(crate) fn rounds_to(self, x: f64) -> bool {
        self.read(x).rounded
    }

    #[inline]
    pub(crate) fn error(self, x: f64) -> f64 {
        self.read(x).error
    }

    #[inline]
    pub(crate) fn admits(self, x: f64) -> bool {
        self.read(x).admitted
    }

    #[inline]
    pub(crate) fn ratio(self, x: f64) -> f64 {
        self.read(x).ratio
    }
}

/// The truth of one call's output.
#[derive(Debug)]
pub(crate) struct Yardstick<'a> {
    pub call: &'a Call,
    pub format: Format,
    pub order_blind: bool,
    standard: Vec<Truth>,
    /// The same values with the allowances of each other library, which most cells never need.
    others: [OnceLock<Vec<Truth>>; 3],
    /// For each library, without roundings between steps and with them.
    noise: [[OnceLock<Arc<[Noise]>>; 2]; 3],
    blur: Blur,
    /// Another reading of each element that is as right, if there is one.
    readings: Vec<Truth>,
}

impl<'a> Yardstick<'a> {
    /// For an output in `format`. An f64 output has a truth only where the op needs no function.
    pub(crate) fn new(call: &'a Call, format: Format) -> Option<Self> {
        let wide = format == Format::F64;
        let standard = if wide {
            diagnosis::f64_truth(call, false)?
        } else {
            stored(call, Library::Standard, format)
        };
        // Blindness is worked out for f32 sums.
        let order_blind = !wide && call.is_order_blind();
        let (others, noise, blur, readings) = Default::default();
        Some(Self { call, format, order_blind, standard, others, noise, blur, readings })
    }

    /// Also admits what printing did, and the nearest value to another reading of each element.
    pub(crate) fn allowing(mut self, blur: Blur, readings: Vec<Truth>) -> Self {
        (self.blur, self.readings) = (blur, readings);
        let standard = std::mem::take(&mut self.standard);
        Self { standard: self.widened(standard), ..self }
    }

    #[inline]
    pub(super) fn blur(&self, value: f64) -> f64 {
        self.blur.at(value)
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
        self.admits_all(library, self.standard.iter().map(|_| 0.0))
            && (self.noise(Rules::of(self.call, self.format, library)))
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
        if library == Library::Standard || self.format == Format::F64 {
            return self.at(at);
        }
        let truths = || self.widened(stored(self.call, library, self.format));
        Mark { truth: cached(&self.others[library as usize], truths)[at], format: self.format }
    }

    /// Each element's noise, unless the bound is as tight as that would be.
    pub(super) fn noise(&self, rules: Rules) -> Option<Arc<[Noise]>> {
        let has_steps = Rules::of(self.call, self.format, rules.library).steps.is_some();
        (self.format != Format::F64 && (self.call.has_noise() || has_steps)).then_some(())?;
        let noise =
            || self.call.noise(rules).unwrap_or_else(|| noise_within(self.call, rules)).into();
        let cache = &self.noise[rules.library as usize][usize::from(rules.steps.is_some())];
        Some(cached(cache, noise).clone())
    }

    /// An output's RMS error over that of the correctly rounded result, if both are finite and not zero.
    pub(crate) fn cost(&self, output: &Tensor) -> Option<f64> {
        let (mut ours, mut least) = (0.0, 0.0);
        for (at, x) in output.values().enumerate() {
            let mark = self.at(at);
            ours += mark.error(x).powi(2);
            least += mark.error(mark.rounded()).powi(2);
        }
        Some((ours / least).sqrt()).filter(|cost| cost.is_normal())
    }

    /// The output that is nearest to truth.
    pub(crate) fn rounded(&self, dtype: Dtype) -> Tensor {
        let bits = self.standard.iter().map(|truth| self.format.encode(truth.value));
        Tensor::from_bits(dtype, self.call.output_shape(), bits).expect("truth fills the output")
    }

    fn widened(&self, mut truths: Vec<Truth>) -> Vec<Truth> {
        for (truth, other) in truths.iter_mut().zip(&self.readings) {
            let reach = (self.format.round(other.value) - truth.value).abs();
            if reach.is_finite() {
                truth.allowance = truth.allowance.max(reach);
            }
        }
        for truth in truths.iter_mut().filter(|truth| truth.value.is_finite()) {
            *truth = truth.widened(self.blur(truth.value));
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

/// The noise of an op with no sum, from its bound. Its few roundings between steps are its spread.
fn noise_within(call: &Call, rules: Rules) -> Vec<Noise> {
    // One rounding's deviation is 0.58 of its worst, and that of several is less.
    const DEVIATION: f64 = 0.42;
    let in_f32 = call.truth(rules.library);
    let stepped = rules.steps.map(|_| call.truth_under(rules));
    let noise = |(plain, stepped): (&Truth, &Truth)| {
        Noise::new((DEVIATION * (stepped.allowance - plain.allowance)).powi(2), plain.allowance)
    };
    in_f32.iter().zip(stepped.as_ref().unwrap_or(&in_f32)).map(noise).collect()
}

/// Truth for a library, with one more rounding where the store is narrower.
fn stored(call: &Call, library: Library, format: Format) -> Vec<Truth> {
    let mut truths = call.truth_under(Rules::of(call, format, library));
    if format != Format::F32 {
        for Truth { value, allowance } in truths.iter_mut().filter(|truth| truth.value.is_finite())
        {
            // Rounding is monotone, so every correct result lies between the two rounded ends.
            let reach = |side: f64| {
                let end = (*value + side * *allowance).clamp(-format.greatest(), format.greatest());
                (format.round(end) - *value).abs()
            };
            // Below a power of two the neighbour is only half as far, and must stay outside.
            let half_step = format.spacing(value.abs().next_down()) / 2.0;
            *allowance = reach(1.0).max(reach(-1.0)).max(half_step);
        }
    }
    truths
}
