//! The terms of a convolution's sums, as a machine gathers them.

use super::super::tiles::Products;
use super::Variant::*;
use super::{Machine, Staged, Traits};
use crate::diagnose::causes::tail;
use crate::ops::window::Window;

/// Where each tap of one output lies within a plane of x, as this machine pads that.
pub(super) fn sources(m: &Machine, window: &Window, at: usize) -> Vec<Option<usize>> {
    window.sources(at, |axis, along| {
        let last = window.image[axis] as isize - 1;
        let along = match m.settings.variant.filter(|_| !window.is_transposed) {
            Some(RowsRunOn) if axis + 1 == window.image.len() => return Some(along),
            Some(PaddedAfter) => along + window.padding[axis] as isize,
            Some(EdgePadding) => along.clamp(0, last),
            Some(ReflectedPadding) => last - (last - along.abs()).abs(),
            Some(WrappedPadding) => along.rem_euclid(last + 1),
            _ => along,
        };
        window.inside(axis, along)
    })
}

/// The channel and the tap of each term, in this machine's order. `None` is a zero.
fn terms(m: &Machine, window: &Window) -> impl Iterator<Item = Option<(usize, usize)>> + use<> {
    let Traits { terms, channels, .. } = *m.traits;
    let (taps, block) = (window.taps(), m.settings.channels);
    tail::places(m.settings.tail, terms).map(move |term| {
        let term = term?;
        let first = term / (block * taps) * block;
        let (within, width) =
            (term - first * taps, block.min(channels.saturating_sub(first)).max(1));
        Some((first + within % width, within / width % taps))
    })
}

/// The place within a kernel of the weight that this machine takes for a tap.
fn weight_of(m: &Machine, window: &Window, tap: usize) -> usize {
    if m.is(FlippedKernel) { window.taps() - 1 - tap } else { tap }
}

/// Stages one output's terms, and returns its filter.
pub(super) fn stage(m: &Machine, window: &Window, staged: &mut Staged) -> usize {
    let (x, weight) = (m.input("x"), m.input("weight"));
    let (sources, starts) = (sources(m, window, staged.unit), window.starts(staged.unit));
    let places = terms(m, window).map(|term| {
        let (channel, tap) = term?;
        let (plane, kernel) = starts(channel);
        let source = sources[tap].map(|source| plane + source);
        // A transposed convolution has no terms at all where its window misses the input.
        (source.is_some() || !window.is_transposed)
            .then(|| (source, kernel + weight_of(m, window, tap)))
    });
    staged.a.clear();
    staged.b.clear();
    for place in places {
        staged.a.push(place.and_then(|(source, _)| source).map_or(0.0, |at| x.at(at)));
        staged.b.push(place.map_or(0.0, |(_, at)| weight.at(at)));
    }
    window.filter_of(staged.unit)
}

/// One product for each group: a row for each place of each image, and a column for each filter.
pub(super) fn products<'m>(m: &'m Machine, window: &'m Window) -> Products<'m> {
    let (filters, n) = (window.filters, window.filters_per_group());
    let rows = m.call.output_len() / filters;
    let (x, weight) = (m.input("x"), m.input("weight"));
    let order = Vec::from_iter(terms(m, window).flatten());
    let patch = move |row: usize, out: &mut Vec<f64>| {
        let (at, _) = place(window, rows, row, 0);
        let (sources, starts) = (sources(m, window, at), window.starts(at));
        out.extend(order.iter().map(|&(channel, tap)| {
            sources[tap].map_or(0.0, |source| x.at(starts(channel).0 + source))
        }));
    };
    let kernel = move |filter: usize, out: &mut Vec<f64>| {
        let starts = window.starts(filter * window.places());
        let each = terms(m, window).flatten();
        out.extend(
            each.map(|(channel, tap)| weight.at(starts(channel).1 + weight_of(m, window, tap))),
        );
    };
    let (a, b) = (Box::new(patch), Box::new(kernel));
    Products { count: filters / n, m: rows, n, transposed: true, a, b }
}

/// The position in the output of a row and a column of those products, which have `rows` rows each, and its filter.
pub(super) fn place(window: &Window, rows: usize, row: usize, col: usize) -> (usize, usize) {
    let filter = row / rows * window.filters_per_group() + col;
    let (image, within) = (row % rows / window.places(), row % rows % window.places());
    ((image * window.filters + filter) * window.places() + within, filter)
}
