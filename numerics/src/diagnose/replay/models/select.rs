//! Ops that pick or move values, and do no arithmetic.

use super::Variant::{self, *};
use super::{Machine, Modelled, Traits, each_alone, larger, patches, peak, row};
use crate::Call;
use crate::ops::window::Window;
use crate::tensor::{index_of, position_of};

fn traits(variants: Vec<Variant>) -> Traits {
    Traits { work: 8, rounds: false, variants, ..Traits::SINGLE }
}

pub(super) fn reduce_max(call: &Call) -> Modelled<'_> {
    let ([terms], variants) = (call.numbers(["cols"]), vec![DropsNan, StartsFromZero, Magnitudes]);
    let traits = Traits { terms, work: terms + 8, ..traits(variants) };
    each_alone(traits, |m, at| maximum(m, row(m, at).collect()))
}

pub(super) fn max_pool(call: &Call) -> Modelled<'_> {
    let window = Window::new(call, &call.numbers(["kernel_height", "kernel_width"]));
    let variants = vec![DropsNan, ZeroPadding, PaddedAfter, StartsFromZero, Averages];
    each_alone(Traits { work: 8 * window.taps(), ..traits(variants) }, move |m, at| {
        let (x, first) = (m.input("x"), window.plane_of(at) * window.area());
        let padding = m.is(ZeroPadding).then_some(0.0);
        let value = |source: Option<usize>| source.map(|at| x.at(first + at)).or(padding);
        maximum(m, patches::sources(m, &window, at).into_iter().filter_map(value).collect())
    })
}

fn maximum(m: &Machine, values: Vec<f64>) -> f64 {
    match m.settings.variant {
        Some(DropsNan) => values.into_iter().fold(f64::NEG_INFINITY, f64::max),
        Some(StartsFromZero) => values.into_iter().fold(0.0, larger),
        Some(Magnitudes) => values.into_iter().map(f64::abs).fold(0.0, larger),
        Some(Averages) => m.div(m.sum(&values), values.len() as f64),
        _ => peak(&values),
    }
}

/// The causal masks that the right one is mistaken for.
pub(super) const CAUSAL_EDGES: [Variant; 4] = [Diagonal(1), Diagonal(-1), FromTheEnd, MasksThePast];

pub(super) fn causal_mask(call: &Call) -> Modelled<'_> {
    let size @ [rows, cols] = call.numbers(["rows", "cols"]);
    let fills = [0.0, -1e4, -65_504.0, -1e9, -1e10, -1e30, f32::MIN.into()].map(MaskValue);
    let traits = traits([&CAUSAL_EDGES[..], &fills].concat());
    each_alone(traits, move |m, at| match m.settings.variant {
        _ if !hides(m, [at / cols % rows, at % cols], size) => m.input("x").at(at),
        Some(MaskValue(value)) => m.constant(value),
        _ => f64::NEG_INFINITY,
    })
}

/// Whether a causal mask hides this row's view of this column.
pub(super) fn hides(m: &Machine, place: [usize; 2], size: [usize; 2]) -> bool {
    let ahead = place[1] as isize - place[0] as isize;
    match m.settings.variant {
        Some(Diagonal(by)) => ahead > by,
        Some(FromTheEnd) => ahead > size[1] as isize - size[0] as isize,
        Some(MasksThePast) => ahead < 0,
        _ => ahead > 0,
    }
}

pub(super) fn upsample(call: &Call) -> Modelled<'_> {
    let ([factor], x) = (call.numbers(["factor"]), call.shape("x"));
    each_alone(traits(vec![AlignedCorners, RoundedIndex]), move |m, at| {
        let mut index = index_of(at, call.output_shape());
        for (place, &length) in index.iter_mut().zip(x).skip(2) {
            let span = (length * factor - 1).max(1);
            *place = match m.settings.variant {
                Some(AlignedCorners) => (2 * *place * (length - 1) + span) / (2 * span),
                Some(RoundedIndex) => ((2 * *place + factor) / (2 * factor)).min(length - 1),
                _ => *place / factor,
            };
        }
        m.input("x").at(position_of(&index, x))
    })
}

pub(super) fn embed(call: &Call) -> Modelled<'_> {
    let [vocab, dim] = call.numbers(["vocab", "dim"]);
    each_alone(traits(vec![IdsOff(1), IdsOff(-1)]), move |m, at| {
        let off = if let Some(IdsOff(by)) = m.settings.variant { by } else { 0 };
        let row = (m.input("ids").at(at / dim) as isize + off).rem_euclid(vocab as isize);
        m.input("table").at(row as usize * dim + at % dim)
    })
}
