//! Ops that pick or move values, and do no arithmetic.

use std::ops::Range;

use crate::Op;

use super::window::Window;
use super::{Machine, Model, Staged, Traits, Variant, fill, peak};
use crate::Call;
use crate::diagnose::causes::tail;
use crate::tensor::index_of;

pub(super) struct Select<'a> {
    call: &'a Call,
    window: Option<Window>,
    traits: Traits,
}

impl<'a> Select<'a> {
    pub(super) fn new(call: &'a Call) -> Self {
        use Variant::*;
        let window = (call.op() == Op::MaxPool2d)
            .then(|| Window::new(call, &call.numbers(["kernel"; 2]), false));
        let terms = if call.op() == Op::ReduceMax { call.numbers(["cols"])[0] } else { 0 };
        let variants = match call.op() {
            Op::ReduceMax => vec![DropsNan, StartsFromZero, Magnitudes],
            Op::MaxPool2d => vec![DropsNan, ZeroPadding, PaddedAfter, StartsFromZero, Averages],
            Op::CausalMask => {
                let fills =
                    [0.0, -1e4, -65_504.0, -1e9, -1e10, -1e30, f32::MIN.into()].map(MaskValue);
                [Diagonal(1), Diagonal(-1), FromTheEnd, MasksThePast]
                    .into_iter()
                    .chain(fills)
                    .collect()
            }
            Op::Upsample => vec![AlignedCorners, RoundedIndex],
            _ => vec![IdsOff(1), IdsOff(-1)],
        };
        let work = terms + window.as_ref().map_or(8, |window| 8 * window.taps());
        Self {
            call,
            window,
            traits: Traits { terms, work, rounds: false, variants, ..Traits::SINGLE },
        }
    }

    /// The one value that an op with no maximum gives.
    fn moved(&self, m: &Machine, at: usize) -> f64 {
        let call = self.call;
        match call.op() {
            Op::CausalMask => {
                let [rows, cols] = call.numbers(["rows", "cols"]);
                match m.settings.variant {
                    _ if !hides(m, [at / cols % rows, at % cols], [rows, cols]) => {
                        m.input("x").at(at)
                    }
                    Some(Variant::MaskValue(value)) => m.constant(value),
                    _ => f64::NEG_INFINITY,
                }
            }
            Op::Upsample => {
                let ([factor], x) = (call.numbers(["factor"]), call.shape("x"));
                let mut index = index_of(at, call.output_shape());
                for (place, &length) in index.iter_mut().zip(x).skip(2) {
                    let span = (length * factor - 1).max(1);
                    *place = match m.settings.variant {
                        Some(Variant::AlignedCorners) => {
                            (2 * *place * (length - 1) + span) / (2 * span)
                        }
                        Some(Variant::RoundedIndex) => {
                            ((2 * *place + factor) / (2 * factor)).min(length - 1)
                        }
                        _ => *place / factor,
                    };
                }
                m.input("x")
                    .at(index.iter().zip(x).fold(0, |at, (place, length)| at * length + place))
            }
            _ => {
                let [vocab, dim] = call.numbers(["vocab", "dim"]);
                let off = if let Some(Variant::IdsOff(by)) = m.settings.variant { by } else { 0 };
                let row = (m.input("ids").at(at / dim) as isize + off).rem_euclid(vocab as isize);
                m.input("table").at(row as usize * dim + at % dim)
            }
        }
    }
}

/// Whether a causal mask hides this row's view of this column.
pub(super) fn hides(m: &Machine, place: [usize; 2], size: [usize; 2]) -> bool {
    let ahead = place[1] as isize - place[0] as isize;
    match m.settings.variant {
        Some(Variant::Diagonal(by)) => ahead > by,
        Some(Variant::FromTheEnd) => ahead > size[1] as isize - size[0] as isize,
        Some(Variant::MasksThePast) => ahead < 0,
        _ => ahead > 0,
    }
}

impl Model for Select<'_> {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn stage(&self, m: &Machine, unit: usize, staged: &mut Staged) {
        let terms = self.traits.terms;
        if let Some(window) = &self.window {
            let ((plane, sources), x) = (window.over(m, unit), m.input("x"));
            let padding = m.is(Variant::ZeroPadding).then_some(0.0);
            let value = |source: Option<usize>| source.map(|at| x.at(plane * window.plane() + at));
            fill(&mut staged.a, sources.into_iter().filter_map(|source| value(source).or(padding)));
        } else if terms > 0 {
            let x = m.input("x");
            let kept = tail::kept(m.settings.tail, terms);
            fill(
                &mut staged.a,
                kept.map(|term| term.map_or(0.0, |term| x.at(unit * terms + term))),
            );
        } else {
            fill(&mut staged.a, [self.moved(m, unit)].into_iter());
        }
    }

    fn finish(&self, m: &Machine, staged: &Staged, _: Range<usize>, out: &mut Vec<f64>) {
        let values = staged.a.iter().copied();
        out.push(match m.settings.variant {
            Some(Variant::DropsNan) => values.fold(f64::NEG_INFINITY, f64::max),
            Some(Variant::StartsFromZero) => values.fold(0.0, super::larger),
            Some(Variant::Magnitudes) => values.map(f64::abs).fold(0.0, super::larger),
            Some(Variant::Averages) => m.div(m.sum(&staged.a), staged.a.len() as f64),
            _ => peak(&staged.a),
        });
    }
}
