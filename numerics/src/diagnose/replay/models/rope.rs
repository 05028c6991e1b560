//! Rotary position embedding.

use super::Variant::{Base, HalfExponent, OtherPairing, PositionOff, TurnsBackward};
use super::{Machine, Modelled, Step, Traits, adjusted, each_alone};
use crate::Call;
use crate::diagnose::causes::fma_contraction::Fusion;
use crate::diagnose::causes::reduced_precision::Held;
use crate::ops::catalogue::rope::positions;

pub(super) fn of(call: &Call) -> Modelled<'_> {
    let (sizes, [offset]) = (call.numbers(["dim", "pairs", "layout"]), call.numbers(["offset"]));
    let positions = positions(call);
    let mut variants = vec![OtherPairing, TurnsBackward, HalfExponent];
    variants.extend([1, -1, -(offset as isize)].into_iter().filter(|&by| by != 0).map(PositionOff));
    variants.extend([1e4, 1e3, 5e4, 1e5, 5e5, 1e6, 5e6, 1e7].map(Base));
    let groupings =
        &["takes each frequency as 1/base^e", "takes each frequency as exp(−e·log base)"];
    let traits = Traits {
        work: 64,
        fuses: true,
        functions: true,
        adjustable: vec![Base(call.wide_real("base"))],
        variants,
        groupings,
        ..Traits::SINGLE
    };
    each_alone(traits, move |m, at| rotated(m, sizes, positions[at / sizes[0]] as f64, at))
}

fn rotated(m: &Machine, [dim, half, layout]: [usize; 3], position: f64, at: usize) -> f64 {
    let place = at % dim;
    if place >= 2 * half {
        return m.input("x").at(at);
    }
    let interleaved = (layout == 1) != m.is(OtherPairing);
    let (pair, second, gap) =
        if interleaved { (place / 2, place % 2, 1) } else { (place % half, place / half, half) };
    let position = match m.settings.variant {
        Some(PositionOff(by)) => position + by as f64,
        Some(TurnsBackward) => -position,
        _ => position,
    };
    let steps = if m.is(HalfExponent) { pair } else { 2 * pair };
    let (base, exponent) =
        (m.attribute(adjusted(m, "base")), m.fit(steps as f64 / (2 * half) as f64));
    let frequency = match m.settings.grouping {
        None => m.power(base, -exponent),
        Some(0) => m.fit(m.power(base, exponent).recip()),
        Some(_) => m.exp(m.mul(-exponent, m.log(base))),
    };
    let frequency = m.optional("frequencies").map_or(frequency, |given| given.at(pair));
    let [factor, size] =
        ["factor", "attention_factor"].map(|name| m.attribute(m.call.wide_real(name)));
    let frequency = if factor == 1.0 { frequency } else { m.div(frequency, factor) };
    let held = |what: Held, x: f64| m.held_if(|held| held == what, x);
    let position = held(Held::Angles, held(Held::Positions, m.fit(position)));
    let frequency = held(Held::Angles, held(Held::Frequencies, frequency));
    let (sin, cos) = m.sin_cos(held(Held::Angles, m.mul(position, frequency)));
    let [sin, cos] = [sin, cos].map(|wave| if size == 1.0 { wave } else { m.mul(wave, size) });

    // The pair's two elements, and what each is multiplied by.
    let (x, first) = (m.input("x"), at - second * gap);
    let a = [x.at(first), x.at(first + gap)];
    let b = if second == 0 { [cos, -sin] } else { [sin, cos] }.map(|it| m.stored(Step::Main, it));
    let product = |at: usize| m.term(m.stored(Step::Main, m.mul(a[at], b[at])));
    match m.settings.fused {
        None => m.add(product(0), product(1)),
        Some(Fusion::Second) => m.mul_add(a[1], b[1], product(0)),
        Some(_) => m.mul_add(a[0], b[0], product(1)),
    }
}
