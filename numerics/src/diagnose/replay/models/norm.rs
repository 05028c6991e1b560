//! Layer, RMS and group normalisation.

use std::ops::Range;

use super::{
    Formula, Machine, Model, Modelled, Staged, Step, Traits, Variant, adjusted, fill, row,
};
use crate::diagnose::causes::tail;
use crate::{Call, Op};

struct Norm {
    centred: bool,
    /// How many weights there are, and how many consecutive elements share each.
    channels: [usize; 2],
}

pub(super) fn of(call: &Call) -> Modelled<'_> {
    let (unit, eps, centred) = (call.coupled(), call.wide_real("eps"), call.op() != Op::RmsNorm);
    let other = Variant::OtherOp(if centred { Op::RmsNorm } else { Op::LayerNorm });
    let mut variants =
        vec![Variant::Unbiased, Variant::EpsOutside, Variant::UnbiasedEpsOutside, other];
    let usual = [1e-5, 1e-6, 0.0, 1e-3, 1e-4, f32::EPSILON.into(), 1e-8, 1e-12];
    variants.extend(usual.into_iter().filter(|&other| other != eps).map(Variant::Eps));
    if call.input("weight").is_some() {
        variants.extend([Variant::OnePlusWeight, Variant::NoWeight]);
    }
    variants.extend(call.input("bias").map(|_| Variant::NoBias));
    let traits = Traits {
        unit,
        terms: unit,
        work: 4 * unit,
        sums: true,
        fuses: true,
        divides: true,
        variants,
        adjustable: vec![Variant::Eps(eps)],
        formulas: if centred { &[Formula::OnePass, Formula::Welford] } else { &[] },
        groupings: &[
            "multiplies by 1/√(variance + eps)",
            "multiplies by a correctly rounded rsqrt",
            "scales x and the mean before it subtracts",
            "folds the statistics into the weight and the bias",
        ],
        ..Traits::SINGLE
    };
    (Box::new(Norm { centred, channels: call.norm_channels() }), traits)
}

impl Norm {
    /// The mean and the variance.
    fn moments(&self, m: &Machine, terms: &[f64]) -> (f64, f64) {
        let count = tail::count(m.settings.tail, m.traits.terms);
        let unbiased = m.is(Variant::Unbiased) || m.is(Variant::UnbiasedEpsOutside);
        let spread =
            |squares: f64| m.stored(Step::Moments, m.div(squares, count - f64::from(unbiased)));
        if self.centred == matches!(m.settings.variant, Some(Variant::OtherOp(_))) {
            return (0.0, spread(m.dot(terms, terms, None)));
        }
        if m.settings.formula == Some(Formula::Welford) {
            let (mut mean, mut squares) = (0.0, 0.0);
            for (&x, seen) in terms.iter().zip(1..) {
                let step = m.add(x, -mean);
                mean = m.add(mean, m.div(step, seen.into()));
                squares = m.mul_add(step, m.add(x, -mean), squares);
            }
            return (mean, spread(squares));
        }
        let mean = m.stored(Step::Moments, m.div(m.sum(terms), count));
        if m.settings.formula == Some(Formula::OnePass) {
            return (mean, m.mul_add(-mean, mean, spread(m.dot(terms, terms, None))));
        }
        let centred: Vec<f64> =
            terms.iter().map(|&x| m.stored(Step::Shifted, m.add(x, -mean))).collect();
        (mean, spread(m.dot(&centred, &centred, None)))
    }
}

impl Model for Norm {
    /// `a` is the terms of the statistics.
    fn stage(&self, m: &Machine, unit: usize, staged: &mut Staged) {
        fill(&mut staged.a, row(m, unit));
    }

    fn finish(&self, m: &Machine, staged: &Staged, span: Range<usize>, out: &mut Vec<f64>) {
        let (mean, variance) = self.moments(m, &staged.a);
        let eps = m.attribute(adjusted(m, "eps"));
        let outside = m.is(Variant::EpsOutside) || m.is(Variant::UnbiasedEpsOutside);
        let padded = m.stored(Step::Moments, m.add(variance, eps));
        let spread = if outside { m.add(m.sqrt(variance), eps) } else { m.sqrt(padded) };
        let spread = m.stored(Step::Inverse, spread);
        let inverse = match m.settings.grouping {
            Some(1) if !outside => m.fit(padded.sqrt().recip()),
            _ => m.fit(spread.recip()),
        };
        let inverse = m.stored(Step::Inverse, inverse);
        let x = m.input("x");
        let weights = m.optional("weight").filter(|_| !m.is(Variant::NoWeight));
        let biases = m.optional("bias").filter(|_| !m.is(Variant::NoBias));
        out.extend(span.map(|offset| {
            let at = staged.unit * m.traits.unit + offset;
            let (x, channel) = (x.at(at), at / self.channels[1] % self.channels[0]);
            let weight = weights.as_ref().map_or(1.0, |weights| weights.at(channel));
            let weight = if m.is(Variant::OnePlusWeight) { m.add(1.0, weight) } else { weight };
            // Adding −0 changes nothing, not even a zero's sign.
            let bias = biases.as_ref().map_or(-0.0, |biases| biases.at(channel));
            let centred = m.stored(Step::Shifted, m.add(x, -mean));
            let normalised = match m.settings.grouping {
                None => m.fit(centred / spread),
                Some(0 | 1) => m.mul(centred, inverse),
                Some(2) => m.mul_add(x, inverse, -m.mul(mean, inverse)),
                Some(_) => {
                    let scale = m.mul(inverse, weight);
                    return m.mul_add(x, scale, m.mul_add(-scale, mean, bias));
                }
            };
            let normalised = m.stored(Step::Main, normalised);
            match m.settings.steps {
                Some(_) => m.add(m.stored(Step::Product, m.mul(normalised, weight)), bias),
                None => m.mul_add(normalised, weight, bias),
            }
        }));
    }
}
