//! Ops in which each output is one sum or dot product.

use std::ops::Range;

use super::super::tiles::Product;
use super::Variant::*;
use super::{Bulk, Machine, Model, Modelled, Order, Staged, Step, Traits, fill};
use crate::diagnose::causes::tail;
use crate::ops::catalogue::product::transposed as turned;
use crate::ops::window::Window;
use crate::{Call, Op, Tensor};

/// A matrix of this many elements does not stay in the cache while its columns are read.
const GATHERED: usize = 1 << 16;

/// Where an output's terms lie.
enum Walk {
    Row,
    /// With b column by column, unless it lies so or is too small for that to pay.
    Product(Product, Vec<f32>),
    Patch(Window),
}

pub(super) fn of(call: &Call) -> Modelled<'_> {
    let (op, bias) = (call.op(), call.input("bias").is_some());
    let mut variants = if bias { vec![NoBias, BiasTwice] } else { Vec::new() };
    let (walk, terms, channels) = match op {
        _ if op.is_product() && op.domain() != "convolution" => {
            let [n, k] = call.numbers(["n", "k"]);
            variants.extend(bias.then_some(BiasByRow));
            let (m, transposed) =
                (call.find_number("m").unwrap_or(1), call.find_number("transpose_b") == Some(1));
            let gathers = !transposed && m > 1 && k * n >= GATHERED;
            let columns = if gathers { turned(call.floats("b"), k, n) } else { Vec::new() };
            (Walk::Product(Product { m, n, transposed }, columns), k, 0)
        }
        _ if op.domain() == "convolution" => {
            let window = Window::new(call, &call.shape("weight")[2..]);
            variants.extend([EdgePadding, ReflectedPadding, WrappedPadding, RowsRunOn]);
            variants.extend([PaddedAfter, FlippedKernel]);
            let (terms, channels) = (window.channels * window.taps(), window.channels);
            (Walk::Patch(window), terms, channels)
        }
        _ => (Walk::Row, call.numbers(["cols"])[0], 0),
    };
    match op {
        Op::FusedMatmulBiasRelu => variants.extend([OtherOp(Op::Matmul), ReluBeforeBias, DropsNan]),
        Op::ReduceSum => variants.push(OtherOp(Op::ReduceMean)),
        Op::ReduceMean => variants.extend([OtherOp(Op::ReduceSum), Unbiased]),
        _ => {}
    }
    let traits = Traits {
        terms,
        run: terms,
        work: terms,
        sums: true,
        order: if op == Op::CompensatedSum { Order::Neumaier } else { Order::Forward },
        fuses: !matches!(walk, Walk::Row),
        divides: op == Op::ReduceMean,
        bias,
        channels,
        variants,
        groupings: if op == Op::ReduceMean { &["divides each term before it adds"] } else { &[] },
        ..Traits::SINGLE
    };
    (Box::new(walk), traits)
}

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

/// Stages a convolution's terms, and returns the output's filter.
fn patch(m: &Machine, window: &Window, staged: &mut Staged) -> usize {
    let Traits { terms, channels, .. } = *m.traits;
    let (x, weight) = (m.input("x"), m.input("weight"));
    let (sources, starts) = (sources(m, window, staged.unit), window.starts(staged.unit));
    let (taps, block) = (window.taps(), m.settings.channels);
    let places = tail::places(m.settings.tail, terms).map(|term| {
        let term = term?;
        let first = term / (block * taps) * block;
        let (within, width) =
            (term - first * taps, block.min(channels.saturating_sub(first)).max(1));
        let (channel, tap) = (first + within % width, within / width % taps);
        let (plane, kernel) = starts(channel);
        let from = if m.is(FlippedKernel) { taps - 1 - tap } else { tap };
        let source = sources[tap].map(|source| plane + source);
        // A transposed convolution has no terms at all where its window misses the input.
        (source.is_some() || !window.is_transposed).then_some((source, kernel + from))
    });
    staged.a.clear();
    staged.b.clear();
    for place in places {
        staged.a.push(place.and_then(|(source, _)| source).map_or(0.0, |at| x.at(at)));
        staged.b.push(place.map_or(0.0, |(_, at)| weight.at(at)));
    }
    window.filter_of(staged.unit)
}

impl Model for Walk {
    fn stage(&self, m: &Machine, unit: usize, staged: &mut Staged) {
        let k = m.traits.terms;
        let line = |buffer: &mut Vec<f64>, name, first: usize, step: usize| {
            if let Some(loaded) = m.loaded_line(name, first, step, k) {
                return loaded.clone_into(buffer);
            }
            let (input, places) = (m.input(name), tail::places(m.settings.tail, k));
            if step == 1 && m.settings.tail.is_none() {
                buffer.clear();
                return input.append(first..first + k, buffer);
            }
            fill(buffer, places.map(|term| term.map_or(0.0, |term| input.at(first + term * step))));
        };
        let bias_at = match *self {
            Walk::Row => {
                line(&mut staged.a, "x", unit * k, 1);
                if m.settings.grouping.is_some() {
                    staged.a.iter_mut().for_each(|x| *x = m.div(*x, k as f64));
                }
                return;
            }
            Walk::Product(Product { m: rows, n, transposed }, ref columns) => {
                let (row, col) = (unit / n, unit % n);
                line(&mut staged.a, "a", row * k, 1);
                let (first, step) = if transposed { (col * k, 1) } else { (col, n) };
                let matrix = row / rows * k * n;
                let column = columns.get(matrix + col * k..).and_then(|it| it.get(..k));
                let column = column.filter(|_| m.settings.tail.is_none() && !m.is_preloaded());
                staged.b.clear();
                if column.and_then(|it| m.input("b").append_gathered(it, &mut staged.b)).is_none() {
                    line(&mut staged.b, "b", matrix + first, step);
                }
                if m.is(BiasByRow) { row } else { col }
            }
            Walk::Patch(ref window) => patch(m, window, staged),
        };
        staged.extra = m.optional("bias").filter(|_| !m.is(NoBias)).map(|bias| bias.at(bias_at));
    }

    fn finish(&self, m: &Machine, staged: &Staged, _: Range<usize>, out: &mut Vec<f64>) {
        let Staged { a, b, extra: bias, .. } = staged;
        out.push(result(
            m,
            *bias,
            |bias| if m.traits.fuses { m.dot(a, b, bias) } else { m.sum(a) },
        ));
    }

    fn in_bulk<'m>(&'m self, m: &'m Machine) -> Option<Bulk<'m>> {
        let (Walk::Product(product, _), true) = (self, m.sums_in_tiles()) else { return None };
        Some(Box::new(move |target: &Tensor| {
            let (biases, is_by_row) =
                (m.optional("bias").filter(|_| !m.is(NoBias)), m.is(BiasByRow));
            let bias =
                |row, col| biases.as_ref().map(|it| it.at(if is_by_row { row } else { col }));
            let starts = |row, col| m.starts(bias(row, col).filter(|_| !m.is(ReluBeforeBias)));
            let stored =
                |row, col, sum| m.store(result(m, bias(row, col), |bias| m.biased(sum, bias)));
            m.product_mismatch(*product, (&starts, &stored), target)
        }))
    }
}

/// One output before its store. `sum` adds up its terms, with a bias if it is given one.
fn result(m: &Machine, bias: Option<f64>, sum: impl FnOnce(Option<f64>) -> f64) -> f64 {
    let op = if let Some(OtherOp(op)) = m.settings.variant { op } else { m.call.op() };
    let relu = |x: f64| if x < 0.0 || (x.is_nan() && m.is(DropsNan)) { 0.0 } else { x };
    if m.is(ReluBeforeBias) {
        return m.add(relu(sum(None)), bias.unwrap_or(0.0));
    }
    let sum = sum(bias);
    let sum = bias.filter(|_| m.is(BiasTwice)).map_or(sum, |bias| m.add(sum, bias));
    match op {
        Op::ReduceMean if m.settings.grouping.is_none() => {
            let count = tail::count(m.settings.tail, m.traits.terms) - f64::from(m.is(Unbiased));
            m.div(m.stored(Step::Main, sum), count)
        }
        Op::FusedMatmulBiasRelu => relu(sum),
        _ => sum,
    }
}
