//! Rotary position embedding.

use std::ops::Range;

use super::{Machine, Model, Staged, Step, Traits, Variant, fill, real};
use crate::Call;
use crate::diagnose::causes::fma_contraction::Fusion;
use crate::diagnose::causes::reduced_precision::Held;

pub(super) struct Rope<'a> {
    call: &'a Call,
    traits: Traits,
}

impl<'a> Rope<'a> {
    pub(super) fn new(call: &'a Call) -> Self {
        let [offset] = call.numbers(["offset"]);
        let mut variants =
            vec![Variant::OtherPairing, Variant::TurnsBackward, Variant::HalfExponent];
        variants.extend(
            [1, -1, -(offset as isize)].into_iter().filter(|&by| by != 0).map(Variant::PositionOff),
        );
        variants.extend([1e4, 1e3, 5e4, 1e5, 5e5, 1e6, 5e6, 1e7].map(Variant::Base));
        let groupings =
            &["takes each frequency as 1/base^e", "takes each frequency as exp(−e·log base)"];
        let traits = Traits {
            work: 64,
            fuses: true,
            functions: true,
            adjustable: vec![Variant::Base(real(call, "base"))],
            variants,
            groupings,
            ..Traits::SINGLE
        };
        Self { call, traits }
    }
}

impl Model for Rope<'_> {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    /// `a` is the pair's two elements, and `b` what each is multiplied by.
    fn stage(&self, m: &Machine, unit: usize, staged: &mut Staged) {
        let [heads, dim, layout, offset] = self.call.numbers(["heads", "dim", "layout", "offset"]);
        let (place, half) = (unit % dim, dim / 2);
        let interleaved = (layout == 1) != m.is(Variant::OtherPairing);
        let (pair, second, gap) = if interleaved {
            (place / 2, place % 2, 1)
        } else {
            (place % half, place / half, half)
        };
        let (mut position, mut base) =
            ((unit / (heads * dim) + offset) as f64, real(self.call, "base"));
        match m.settings.variant {
            Some(Variant::PositionOff(by)) => position += by as f64,
            Some(Variant::TurnsBackward) => position = -position,
            Some(Variant::Base(other)) => base = other,
            _ => {}
        }
        let steps = if m.is(Variant::HalfExponent) { pair } else { 2 * pair };
        let (base, exponent) = (m.attribute(base), m.fit(steps as f64 / dim as f64));
        let frequency = match m.settings.grouping {
            None => m.power(base, -exponent),
            Some(0) => m.fit(m.power(base, exponent).recip()),
            Some(_) => m.exp(m.mul(-exponent, m.log(base))),
        };
        let held = |what: Held, x: f64| m.held_if(|held| held == what, x);
        let position = held(Held::Angles, held(Held::Positions, m.fit(position)));
        let frequency = held(Held::Angles, held(Held::Frequencies, frequency));
        let (sin, cos) = m.sin_cos(held(Held::Angles, m.mul(position, frequency)));
        let (x, first) = (m.input("x"), unit - second * gap);
        fill(&mut staged.a, [x.at(first), x.at(first + gap)].into_iter());
        let factors = if second == 0 { [cos, -sin] } else { [sin, cos] };
        fill(&mut staged.b, factors.into_iter().map(|factor| m.stored(Step::Main, factor)));
    }

    fn finish(
        &self,
        m: &Machine,
        Staged { a, b, .. }: &Staged,
        _: Range<usize>,
        out: &mut Vec<f64>,
    ) {
        let (fused, rounded) =
            if m.settings.fused == Some(Fusion::Second) { (1, 0) } else { (0, 1) };
        let product = |at: usize| m.term(m.stored(Step::Main, m.mul(a[at], b[at])));
        out.push(match m.settings.fused {
            None => m.add(product(0), product(1)),
            Some(_) => m.mul_add(a[fused], b[fused], product(rounded)),
        });
    }
}
