//! Softmax and its logarithm.

use std::ops::Range;

use super::{Formula, Machine, Model, Modelled, Staged, Step, Traits, Variant, fill, larger, peak};
use crate::diagnose::causes::tail::{self, Tail};
use crate::{Call, Op, Tensor};

struct Softmax {
    logarithmic: bool,
    mask_len: usize,
}

pub(super) fn of(call: &Call) -> Modelled<'_> {
    let ([cols], logarithmic) = (call.numbers(["cols"]), call.op() == Op::LogSoftmax);
    let mask_len = call.input("mask").map_or(0, Tensor::len);
    let other = if logarithmic { Op::Softmax } else { Op::LogSoftmax };
    let mut variants = vec![Variant::OtherOp(other), Variant::BaseTwo];
    variants.extend((mask_len > 0).then_some(Variant::NoMask));
    let traits = Traits {
        unit: cols,
        terms: cols,
        work: 8 * cols,
        sums: true,
        divides: !logarithmic,
        functions: true,
        variants,
        formulas: if logarithmic {
            &[Formula::NoShift, Formula::Streaming, Formula::LogOfSoftmax]
        } else {
            &[Formula::NoShift, Formula::Streaming]
        },
        groupings: if logarithmic {
            &["adds the maximum to the log before it subtracts"]
        } else {
            &[]
        },
        ..Traits::SINGLE
    };
    (Box::new(Softmax { logarithmic, mask_len }), traits)
}

impl Model for Softmax {
    /// `a` is the logits, `b` the terms of the sum, and `extra` the shift.
    fn stage(&self, m: &Machine, unit: usize, staged: &mut Staged) {
        let (cols, x) = (m.traits.terms, m.input("x"));
        let mask = m.optional("mask").filter(|_| !m.is(Variant::NoMask));
        let logit = |col: usize| {
            let at = unit * cols + col;
            mask.as_ref().map_or(x.at(at), |mask| {
                m.stored(Step::Logit, m.add(x.at(at), mask.at(at % self.mask_len)))
            })
        };
        fill(&mut staged.a, (0..cols).map(logit));
        let shift =
            if m.settings.formula == Some(Formula::NoShift) { 0.0 } else { peak(&staged.a) };
        // Padding is a zero that is loaded, or one that stands in after the shift.
        let padding = if let Some(Tail::ShiftedZeros(_)) = m.settings.tail { shift } else { 0.0 };
        let logits = tail::kept(m.settings.tail, cols).map(|term| term.map_or(padding, logit));
        if m.settings.formula == Some(Formula::Streaming) {
            let (_, sum) = logits.fold((f32::MIN.into(), 0.0), |(peak, sum), logit| {
                let next = larger(peak, logit);
                (next, m.add(m.mul(sum, weight(m, peak, next)), weight(m, logit, next)))
            });
            fill(&mut staged.b, [sum].into_iter());
        } else {
            fill(&mut staged.b, logits.map(|logit| weight(m, logit, shift)));
        }
        staged.extra = Some(shift);
    }

    fn finish(&self, m: &Machine, staged: &Staged, span: Range<usize>, out: &mut Vec<f64>) {
        let (sum, shift) = (total(m, &staged.b), staged.extra.unwrap_or(0.0));
        let log = m.stored(Step::Main, m.log(sum));
        let share = |logit: f64| m.div(weight(m, logit, shift), sum);
        out.extend(staged.a[span].iter().map(|&logit| {
            if self.logarithmic == matches!(m.settings.variant, Some(Variant::OtherOp(_))) {
                share(logit)
            } else if m.settings.formula == Some(Formula::LogOfSoftmax) {
                if share(logit) == 0.0 && logit.is_finite() {
                    m.note_left_range();
                }
                m.log(share(logit))
            } else if m.settings.grouping.is_some() {
                m.add(logit, -m.stored(Step::Inverse, m.add(shift, log)))
            } else {
                m.add(m.stored(Step::Shifted, m.add(logit, -shift)), -log)
            }
        }));
    }
}

/// The sum of a row's weights. It is zero only if they have all underflowed.
pub(super) fn total(m: &Machine, weights: &[f64]) -> f64 {
    let sum = m.stored(Step::Sum, m.sum(weights));
    if sum == 0.0 {
        m.note_left_range();
    }
    sum
}

pub(super) fn weight(m: &Machine, logit: f64, shift: f64) -> f64 {
    let shifted = m.stored(Step::Shifted, m.add(logit, -shift));
    let power = if m.is(Variant::BaseTwo) { m.fit(libm::exp2(shifted)) } else { m.exp(shifted) };
    m.term(m.stored(Step::Shifted, power))
}
