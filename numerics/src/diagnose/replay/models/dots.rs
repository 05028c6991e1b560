//! Ops in which each output is one sum or dot product.

use std::ops::Range;

use crate::Op;

use super::window::{PADDINGS, Window};
use super::{Machine, Model, Order, Staged, Step, Traits, Variant, fill};
use crate::Call;
use crate::diagnose::causes::tail;

pub(super) struct Dots {
    op: Op,
    walk: Walk,
    traits: Traits,
}

/// Where an output's terms lie.
enum Walk {
    Row,
    Product { n: usize, transposed: bool },
    Patch { window: Window, filters: usize },
}

impl Dots {
    pub(super) fn new(call: &Call) -> Self {
        let (op, bias) = (call.op(), call.input("bias").is_some());
        let mut variants =
            if bias { vec![Variant::NoBias, Variant::BiasTwice] } else { Vec::new() };
        let (walk, terms, channels) = match op {
            Op::Matmul | Op::Vecmat | Op::FusedMatmulBiasRelu => {
                let [n, k] = call.numbers(["n", "k"]);
                variants.extend(bias.then_some(Variant::BiasByRow));
                (Walk::Product { n, transposed: call.find_number("transpose_b") == Some(1) }, k, 0)
            }
            Op::Conv2d | Op::Conv3d | Op::ConvTranspose2d => {
                let window =
                    Window::new(call, &call.shape("weight")[2..], op == Op::ConvTranspose2d);
                let (channels, filters) = (call.shape("x")[1], call.output_shape()[1]);
                variants.extend(
                    PADDINGS.into_iter().chain([Variant::PaddedAfter, Variant::FlippedKernel]),
                );
                let terms = channels * window.taps();
                (Walk::Patch { window, filters }, terms, channels)
            }
            _ => (Walk::Row, call.numbers(["cols"])[0], 0),
        };
        match op {
            Op::FusedMatmulBiasRelu => variants.extend([
                Variant::OtherOp(Op::Matmul),
                Variant::ReluBeforeBias,
                Variant::DropsNan,
            ]),
            Op::ReduceSum => variants.push(Variant::OtherOp(Op::ReduceMean)),
            Op::ReduceMean => variants.extend([Variant::OtherOp(Op::ReduceSum), Variant::Unbiased]),
            _ => {}
        }
        let traits = Traits {
            terms,
            work: terms,
            sums: true,
            order: if op == Op::CompensatedSum { Order::Neumaier } else { Order::Forward },
            fuses: !matches!(walk, Walk::Row),
            divides: op == Op::ReduceMean,
            bias,
            channels,
            variants,
            groupings: if op == Op::ReduceMean {
                &["divides each term before it adds"]
            } else {
                &[]
            },
            ..Traits::SINGLE
        };
        Self { op, walk, traits }
    }

    /// Stages a convolution's terms, and returns the output's filter.
    fn patch(&self, m: &Machine, window: &Window, filters: usize, staged: &mut Staged) -> usize {
        let Traits { terms, channels, .. } = self.traits;
        let (x, weight) = (m.input("x"), m.input("weight"));
        let ((plane, sources), taps) = (window.over(m, staged.unit), window.taps());
        let (image, filter, size, block) =
            (plane / filters, plane % filters, window.plane(), m.settings.channels);
        // A transposed convolution has no terms at all where its window misses the input.
        let transposed = self.op == Op::ConvTranspose2d;
        let places = tail::places(m.settings.tail, terms).map(|term| {
            let term = term?;
            let first = term / (block * taps) * block;
            let (within, width) =
                (term - first * taps, block.min(channels.saturating_sub(first)).max(1));
            let (channel, tap) = (first + within % width, within / width % taps);
            let kernel =
                if transposed { channel * filters + filter } else { filter * channels + channel };
            let from = if m.is(Variant::FlippedKernel) { taps - 1 - tap } else { tap };
            let source = sources[tap].map(|source| (image * channels + channel) * size + source);
            (source.is_some() || !transposed).then_some((source, kernel * taps + from))
        });
        staged.a.clear();
        staged.b.clear();
        for place in places {
            staged.a.push(place.and_then(|(source, _)| source).map_or(0.0, |at| x.at(at)));
            staged.b.push(place.map_or(0.0, |(_, at)| weight.at(at)));
        }
        filter
    }
}

impl Model for Dots {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    fn stage(&self, m: &Machine, unit: usize, staged: &mut Staged) {
        let k = self.traits.terms;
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
        let bias_at = match self.walk {
            Walk::Row => {
                line(&mut staged.a, "x", unit * k, 1);
                if m.settings.grouping.is_some() {
                    staged.a.iter_mut().for_each(|x| *x = m.div(*x, k as f64));
                }
                return;
            }
            Walk::Product { n, transposed } => {
                let (row, col) = (unit / n, unit % n);
                line(&mut staged.a, "a", row * k, 1);
                let (first, step) = if transposed { (col * k, 1) } else { (col, n) };
                line(&mut staged.b, "b", first, step);
                if m.is(Variant::BiasByRow) { row } else { col }
            }
            Walk::Patch { ref window, filters } => self.patch(m, window, filters, staged),
        };
        staged.extra =
            m.optional("bias").filter(|_| !m.is(Variant::NoBias)).map(|bias| bias.at(bias_at));
    }

    fn finish(&self, m: &Machine, staged: &Staged, _: Range<usize>, out: &mut Vec<f64>) {
        let Staged { a, b, extra: bias, .. } = staged;
        let op = if let Some(Variant::OtherOp(op)) = m.settings.variant { op } else { self.op };
        let relu =
            |x: f64| if x < 0.0 || (x.is_nan() && m.is(Variant::DropsNan)) { 0.0 } else { x };
        let count =
            tail::count(m.settings.tail, self.traits.terms) - f64::from(m.is(Variant::Unbiased));
        if m.is(Variant::ReluBeforeBias) {
            return out.push(m.add(relu(m.dot(a, b, None)), bias.unwrap_or(0.0)));
        }
        let sum = if self.traits.fuses { m.dot(a, b, *bias) } else { m.sum(a) };
        let sum = bias.filter(|_| m.is(Variant::BiasTwice)).map_or(sum, |bias| m.add(sum, bias));
        out.push(match op {
            Op::ReduceMean if m.settings.grouping.is_none() => {
                m.div(m.stored(Step::Main, sum), count)
            }
            Op::FusedMatmulBiasRelu => relu(sum),
            _ => sum,
        });
    }
}
