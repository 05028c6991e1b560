//! The truth and the noise of convolutions, as products of filters with patches.

use itertools::{Itertools, iproduct};
use rayon::prelude::*;

use super::super::product::Product;
use super::winograd;
use crate::float::blocked::{Moments, Wanted};
use crate::float::{Dots, Factors, Noise, Rules};
use crate::ops::window::Window;
use crate::{Call, Library, Truth};

/// How many standard deviations of Winograd's transforms the bound allows for.
const WINOGRAD_DEVIATIONS: f64 = 32.0;

/// About how many pixels the patches of one product have, unless that leaves it too few places.
const PIXELS: usize = 1 << 17;
const FEWEST_PLACES: usize = 32;

/// Some places of the output's planes, each with where its taps lie in a plane of x.
type Patches = Vec<(usize, Vec<Option<usize>>)>;

pub(super) fn noise(call: &Call, rules: Rules) -> Vec<Noise> {
    let direct = Convolution::of(call).noise(rules, call.narrow_factors());
    let Some(deviations) = winograd::deviations(call) else { return direct };
    direct.into_iter().zip(deviations).map(|(noise, it)| noise.plus(it * it)).collect()
}

pub(super) fn is_order_blind(call: &Call) -> bool {
    Convolution::of(call).order_blind()
}

pub(super) fn truth(call: &Call, rules: Rules) -> Vec<Truth> {
    let convolution = Convolution::of(call);
    let mut truths = convolution.truth(rules, call.narrow_factors());
    let deviations = winograd::deviations(call).unwrap_or_default();
    for (truth, deviation) in truths.iter_mut().zip(deviations) {
        *truth = truth.widened(rules.if_fast(WINOGRAD_DEVIATIONS * deviation));
    }
    // A kernel may skip its padding or multiply by zeros, which differ only for a weight that is not finite.
    for (at, truth) in truths.iter_mut().enumerate().filter(|(_, truth)| truth.value.is_nan()) {
        let products = convolution.pairs(at, true).into_iter().map(product);
        let skipping: f64 = products.chain(convolution.bias(at).map(f64::from)).sum();
        if !skipping.is_nan() && rules.library != Library::Precise {
            *truth = Truth::UNDEFINED;
        }
    }
    truths
}

fn product((x, weight): (f32, f32)) -> f64 {
    f64::from(x) * f64::from(weight)
}

struct Convolution<'a> {
    x: &'a [f32],
    weight: &'a [f32],
    bias: Option<&'a [f32]>,
    window: Window,
    count: usize,
}

impl<'a> Convolution<'a> {
    fn of(call: &'a Call) -> Self {
        Self {
            x: call.floats("x"),
            weight: call.floats("weight"),
            bias: call.optional_floats("bias"),
            window: Window::new(call, &call.shape("weight")[2..]),
            count: call.output_len(),
        }
    }

    /// Each pixel of one output with its weight.
    fn pairs(&self, at: usize, skips_padding: bool) -> Vec<(f32, f32)> {
        let Self { x, weight, window, .. } = self;
        let sources = window.sources(at, |axis, along| window.inside(axis, along));
        let mut pairs = Vec::with_capacity(window.channels * window.taps());
        for (plane, kernel) in (0..window.channels).map(window.starts(at)) {
            for (source, &weight) in sources.iter().zip(&weight[kernel..]) {
                let pixel = source.map(|at| x[plane + at]).or((!skips_padding).then_some(0.0));
                pairs.extend(pixel.map(|pixel| (pixel, weight)));
            }
        }
        pairs
    }

    /// The filters of one group of one image by some patches. Its outputs begin at `start`.
    fn product(&self, taps: &[usize], patches: &Patches, start: usize) -> Product<'static> {
        let Self { x, weight, window, .. } = self;
        let (k, filters) = (window.channels * taps.len(), window.filters_per_group());
        let (mut rows, mut columns) =
            (Vec::with_capacity(filters * k), Vec::with_capacity(patches.len() * k));
        for filter in 0..filters {
            for (_, kernel) in
                (0..window.channels).map(window.starts(start + filter * window.places()))
            {
                rows.extend(taps.iter().map(|tap| weight[kernel + tap]));
            }
        }
        let planes = Vec::from_iter((0..window.channels).map(window.starts(start)));
        for (_, sources) in patches {
            for (plane, _) in &planes {
                columns
                    .extend(taps.iter().map(|&tap| sources[tap].map_or(0.0, |at| x[plane + at])));
            }
        }
        Product::new(rows, columns, patches.len(), k)
    }
}

impl Dots for Convolution<'_> {
    fn count(&self) -> usize {
        self.count
    }

    /// A weight that a transposed convolution carries nothing through is no term at all, so an infinite one
    /// makes no NaN.
    fn factors(&self, at: usize) -> impl Iterator<Item = (f32, f32)> {
        self.pairs(at, self.window.is_transposed).into_iter()
    }

    fn bias(&self, at: usize) -> Option<f32> {
        self.bias.map(|bias| bias[self.window.filter_of(at)])
    }

    fn blocked<T: Copy + Send + Sync>(
        &self,
        wanted: Wanted,
        factors: Option<Factors>,
        finish: impl Fn(usize, usize, Moments, f64) -> T + Sync,
    ) -> Vec<T> {
        let Self { window, count, .. } = self;
        let (places, filters) = (window.places(), window.filters_per_group());
        // The filters are the product's first factor.
        let factors = factors.map(|Factors([x, weight])| Factors([weight, x]));
        let together = (PIXELS / (window.channels * window.taps())).max(FEWEST_PLACES);
        // A transposed convolution's places have different taps, and those with the same make one product.
        let alike = |first: usize| {
            let sources =
                |place| (place, window.sources(place, |axis, at| window.inside(axis, at)));
            let patches = (first..places.min(first + together)).map(sources);
            let sets = patches.into_group_map_by(|(_, sources)| {
                let taps = 0..sources.len();
                Vec::from_iter(taps.filter(|&tap| sources[tap].is_some() || !window.is_transposed))
            });
            Vec::from_iter(sets)
        };
        let of_group = |(taps, patches): &(Vec<usize>, Patches), start: usize| {
            let position =
                |nth: usize| start + nth / patches.len() * places + patches[nth % patches.len()].0;
            let one =
                |nth, len, sums, cuts| (position(nth), finish(position(nth), len, sums, cuts));
            match window.channels * taps.len() {
                0 => (0..filters * patches.len())
                    .map(|nth| one(nth, 0, Moments::default(), 0.0))
                    .collect(),
                _ => self.product(taps, patches, start).blocked(wanted, factors, one),
            }
        };
        let part = |first: usize| {
            let starts = (0..*count).step_by(filters * places);
            let sets = alike(first);
            let groups = Vec::from_iter(iproduct!(&sets, starts));
            groups.into_par_iter().map(|(set, start)| of_group(set, start)).collect::<Vec<_>>()
        };
        let parts: Vec<Vec<(usize, T)>> =
            (0..places).into_par_iter().step_by(together).flat_map_iter(part).collect();
        let mut all = Vec::from_iter(parts.first().map(|it| it[0].1)).repeat(*count);
        parts.into_iter().flatten().for_each(|(at, result)| all[at] = result);
        all
    }

    /// In a transposed convolution, PyTorch stores one product over the channels for each kernel position,
    /// and adds those into the output one by one.
    fn stored_steps(&self, at: usize, truth: f64) -> Vec<f64> {
        if !self.window.is_transposed {
            return Vec::from_iter(self.before_bias(at, truth));
        }
        let terms = Vec::from_iter(self.factors(at).map(product));
        let (taps, mut sum) = (terms.len() / self.window.channels, 0.0);
        let steps = (0..taps).flat_map(|tap| {
            let product: f64 = terms[tap..].iter().step_by(taps).sum();
            sum += product;
            [product, sum]
        });
        steps.collect()
    }
}

#[cfg(test)]
mod tests {
    use congruence_schema::{Dtype, Profile};

    use super::*;
    use crate::{Case, Op};

    #[test]
    fn products_of_patches_give_each_output_the_sum_of_its_own_terms() {
        let ops = ["conv1d", "conv2d", "conv_transpose2d", "conv_transpose3d"];
        let cases = ops.map(|op| Case::of_profile(Profile::Nightly, op.parse::<Op>().unwrap(), 0));
        for case in cases.iter().flatten().filter(|it| it.dtype() == Dtype::Float32) {
            let call = case.call();
            let convolution = Convolution::of(&call);
            let sums =
                convolution.blocked(Wanted::FOR_TRUTH, None, |at, len, sums, _| (at, len, sums));
            for (at, (given, len, found)) in sums.into_iter().enumerate().step_by(7) {
                let terms = Vec::from_iter(convolution.factors(at).map(product));
                let sum = terms.iter().fold(0.0, |sum, term| sum + term);
                assert_eq!((given, len), (at, terms.len()), "{case:?}");
                assert!(crate::tensor::same_value(found.sum, sum), "{case:?} {at}");
                let nonzero = terms.iter().filter(|&&term| term != 0.0).count() as f64;
                assert!(sum.is_nan() || found.nonzero == nonzero, "{case:?} {at}");
            }
        }
    }
}
