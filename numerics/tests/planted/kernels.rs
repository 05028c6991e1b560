//! The ops as plain loops. With no bug and no other order, they give the reference's bits.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use congruence_numerics::{Format, Op, math};

use crate::arithmetic::{Bug, Kernel, Library, Order, Step, Stores};
use crate::problem::Problem;

impl Kernel {
    /// The output before the store rounds it to the dtype.
    pub fn run(&self, p: &Problem) -> Vec<f64> {
        let output = match p.op {
            Op::Add | Op::Mul | Op::Div => {
                let pairs = p.values("a").iter().zip(p.values("b"));
                let combine = |(&a, &b): (&f64, &f64)| match p.op {
                    Op::Add => self.round(a + b),
                    Op::Mul => self.round(a * b),
                    _ => self.divide(a, b),
                };
                pairs.map(combine).collect()
            }
            Op::ReduceSum | Op::ReduceMean | Op::ReduceMax => self.reduce(p),
            Op::Softmax | Op::LogSoftmax => {
                let masked = |(at, &x)| {
                    p.optional("mask", at).map_or(x, |mask| self.after(Step::Argument, x + mask))
                };
                let x: Vec<f64> = p.values("x").iter().enumerate().map(masked).collect();
                x.chunks(p.shape("x")[1]).flat_map(|row| self.softmax(row, p.op)).collect()
            }
            Op::LayerNorm | Op::RmsNorm | Op::GroupNorm => self.norm(p),
            Op::Matmul | Op::Vecmat | Op::FusedMatmulBiasRelu => self.product(p),
            Op::Conv2d | Op::Conv3d | Op::ConvTranspose2d | Op::MaxPool2d | Op::Upsample => {
                self.windows(p)
            }
            Op::Embed => {
                let rows: Vec<_> = p.values("table").chunks(p.shape("table")[1]).collect();
                p.values("ids").iter().flat_map(|&id| rows[id as usize]).copied().collect()
            }
            Op::Rope => self.rope(p),
            Op::Attention => self.attention(p),
            _ => p.values("x").iter().map(|&x| self.round(self.unary(p, x))).collect::<Vec<_>>(),
        };
        // Hosts disagree on the sign of a fresh NaN.
        output.into_iter().map(|y| if y.is_nan() { f64::NAN } else { y }).collect()
    }

    fn unary(&self, p: &Problem, x: f64) -> f64 {
        use libm::{erfc, erff, exp, expf, log1p, log1pf, tanh, tanhf};
        let (r, textbook) = (|x| self.round(x), self.has(Bug::Textbook));
        let is_spelt_out = self.library == Library::Fast || self.stores(Step::Term);
        match p.op {
            Op::Abs => x.abs(),
            Op::Neg => -x,
            Op::Relu => self.larger(x, 0.0),
            Op::LeakyRelu if x > 0.0 => x,
            Op::LeakyRelu => x * p.real("slope"),
            Op::Clamp => -self.larger(-self.larger(x, p.real("min")), -p.real("max")),
            Op::Scale => x * p.real("factor"),
            Op::Sqrt if self.library == Library::Fast && x > 0.0 => x * r(x.sqrt().recip()),
            Op::Sqrt => x.sqrt(),
            Op::Exp => self.exp(x),
            Op::Log => self.log(x),
            Op::Tanh if textbook => r(self.exp(2.0 * x) - 1.0) / r(self.exp(2.0 * x) + 1.0),
            Op::Sigmoid if textbook => self.exp(x) / r(1.0 + self.exp(x)),
            Op::Softplus if textbook => self.log(r(1.0 + self.exp(x))),
            Op::Sigmoid | Op::Silu | Op::Mish | Op::GeluErf | Op::GeluTanh if is_spelt_out => {
                self.spelt_out(p.op, x)
            }
            Op::Tanh => self.function(x, math::tanh, tanhf, tanh),
            Op::Sigmoid => self.function(
                x,
                math::sigmoid,
                |x| 1.0 / (1.0 + expf(-x)),
                |x| 1.0 / (1.0 + exp(-x)),
            ),
            Op::Silu => {
                self.function(x, math::silu, |x| x / (1.0 + expf(-x)), |x| x / (1.0 + exp(-x)))
            }
            Op::Softplus => {
                self.function(x, math::softplus, |x| log1pf(expf(x)), |x| log1p(exp(x)))
            }
            Op::Mish => self.function(
                x,
                math::mish,
                |x| x * tanhf(log1pf(expf(x))),
                |x| x * tanh(log1p(exp(x))),
            ),
            Op::GeluErf => self.function(
                x,
                math::gelu_erf,
                |x| 0.5 * x * (1.0 + erff(x * FRAC_1_SQRT_2 as f32)),
                |x| 0.5 * x * erfc(-x * FRAC_1_SQRT_2),
            ),
            Op::GeluTanh => self.function(
                x,
                math::gelu_tanh,
                |x| 0.5 * x * (1.0 + tanhf(0.797_884_6 * (x + 0.044715 * x * x * x))),
                |x| x / (1.0 + exp(-2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x))),
            ),
            other => unreachable!("{other} has no kernel"),
        }
    }

    /// An activation as model code writes it, one call for each step.
    fn spelt_out(&self, op: Op, x: f64) -> f64 {
        let s = |x| self.after(Step::Term, x);
        let sigmoid = || s(self.divide(1.0, self.round(1.0 + self.exp(-x))));
        let gated = |gate: f64| s(0.5 * x) * s(1.0 + s(gate));
        match op {
            Op::Sigmoid => sigmoid(),
            Op::Silu => x * sigmoid(),
            Op::Mish => x * s(libm::tanh(s(if x > 20.0 { x } else { libm::log1p(self.exp(x)) }))),
            Op::GeluErf => gated(libm::erf(s(x * FRAC_1_SQRT_2))),
            _ => gated(libm::tanh(s(FRAC_2_PI.sqrt() * s(x + s(0.044715 * s(x * x * x)))))),
        }
    }

    fn peak(&self, values: impl IntoIterator<Item = f64>) -> f64 {
        values.into_iter().fold(f64::NEG_INFINITY, |a, b| self.larger(a, b))
    }

    /// x · weight + rest, whose product may be stored.
    fn weighted(&self, x: f64, weight: f64, rest: f64) -> f64 {
        match self.stores(Step::Product) {
            true => self.round(self.after(Step::Product, x * weight) + rest),
            false => self.multiply_add(x, weight, rest),
        }
    }

    fn reduce(&self, p: &Problem) -> Vec<f64> {
        let (x, cols) = (p.values("x"), p.shape("x")[1]);
        let extra = if let Some(Bug::ReadsNextRow(extra)) = self.bug { extra } else { 0 };
        let rows = (0..x.len()).step_by(cols).map(|at| &x[at..x.len().min(at + cols + extra)]);
        rows.map(|row| match p.op {
            Op::ReduceSum => self.sum(row),
            Op::ReduceMean => self.divide(self.after(Step::Total, self.sum(row)), cols as f64),
            _ => self.peak(self.visited(row.to_vec())),
        })
        .collect()
    }

    fn softmax(&self, row: &[f64], op: Op) -> Vec<f64> {
        let peak = if self.has(Bug::Textbook) { 0.0 } else { self.peak(row.iter().copied()) };
        let shifted = row.iter().map(|x| self.after(Step::Shifted, x - peak));
        let powers: Vec<f64> =
            shifted.clone().map(|x| self.after(Step::Term, self.exp(x))).collect();
        let total = self.after(Step::Total, self.sum(&powers));
        match op {
            Op::LogSoftmax => {
                shifted.map(|x| self.round(x - self.after(Step::Factor, self.log(total)))).collect()
            }
            _ => powers.iter().map(|&power| self.divide(power, total)).collect(),
        }
    }

    fn norm(&self, p: &Problem) -> Vec<f64> {
        let (r, eps) = (|x| self.round(x), p.real("eps"));
        let (cols, spatial) = match *p.shape("x") {
            [_, channels, spatial] => (channels / p.whole("groups") * spatial, spatial),
            ref shape => (shape[1], 1),
        };
        let square = |&x: &f64| match self.bug {
            Some(Bug::HalfSquares) => (Format::F16.round(x * x), 1.0),
            _ if self.stores(Step::Term) => (self.after(Step::Term, x * x), 1.0),
            _ => (x, x),
        };
        let count = (cols - usize::from(self.has(Bug::UnbiasedVariance))) as f64;
        let mean_square = |x: &[f64]| {
            self.after(Step::Total, self.dot(x.iter().map(square).collect(), None) / count)
        };
        let normal = p.values("x").chunks(cols).flat_map(|row| {
            let mean = if p.op == Op::RmsNorm {
                0.0
            } else {
                self.after(Step::Argument, self.sum(row) / cols as f64)
            };
            let centred: Vec<f64> =
                row.iter().map(|x| self.after(Step::Shifted, x - mean)).collect();
            let variance = match self.bug {
                Some(Bug::Textbook) => r(mean_square(row) - r(mean * mean)).max(0.0),
                _ => mean_square(&centred),
            };
            let deviation = match self.bug {
                Some(Bug::EpsOutsideRoot) => r(r(variance.sqrt()) + eps),
                _ => self.after(Step::Factor, self.after(Step::Total, variance + eps).sqrt()),
            };
            centred.into_iter().map(move |x| self.divide(x, deviation))
        });
        let affine = |(at, y): (usize, f64)| {
            let weight = p.optional("weight", at / spatial).unwrap_or(1.0);
            let bias = p.optional("bias", at / spatial).unwrap_or(-0.0);
            self.weighted(self.after(Step::Product, y), weight, bias)
        };
        normal.enumerate().map(affine).collect()
    }

    fn product(&self, p: &Problem) -> Vec<f64> {
        let (a, b, k) = (p.values("a"), p.values("b"), *p.shape("a").last().unwrap());
        let n = b.len() / k;
        let (down, across) = if p.attributes["transpose_b"] == true { (1, k) } else { (n, 1) };
        let element = |at: usize| {
            let terms = (0..k).map(|i| (a[at / n * k + i], b[i * down + at % n * across]));
            let y = self.dot(terms.collect(), p.optional("bias", at));
            if p.op == Op::FusedMatmulBiasRelu { self.larger(y, 0.0) } else { y }
        };
        (0..a.len() / k * n).map(element).collect()
    }

    /// Every op that slides over an image.
    fn windows(&self, p: &Problem) -> Vec<f64> {
        let (x, shape, out) = (p.values("x"), p.shape("x"), p.call().output_shape().to_vec());
        let (axes, area) = (shape.len() - 2, shape[2..].iter().product::<usize>());
        let side = match p.op {
            Op::Upsample => 1,
            Op::MaxPool2d => p.whole("kernel"),
            _ => p.shape("weight")[2],
        };
        let taps = side.pow(axes as u32);
        let source = |place: usize, tap: usize, length: usize| -> Option<usize> {
            if p.op == Op::Upsample {
                return Some(place / p.whole("factor"));
            }
            let (stride, padding) = (p.whole("stride"), p.whole("padding"));
            if p.op == Op::ConvTranspose2d {
                let reach = (place + padding).checked_sub(tap)?;
                return (reach % stride == 0 && reach / stride < length).then_some(reach / stride);
            }
            let (at, last) = ((place * stride + tap) as i64 - padding as i64, length as i64 - 1);
            let at = match self.bug {
                Some(Bug::ReplicatedPadding) => at.clamp(0, last),
                Some(Bug::ReflectedPadding) => last - (last - at.abs()).abs(),
                _ => at,
            };
            (0..=last).contains(&at).then_some(at as usize)
        };
        let element = |at: usize| {
            let index = unravel(at, &out);
            let offset = |tap: usize| {
                let mut steps = unravel(tap, &vec![side; axes]).into_iter().zip(2..);
                steps.try_fold(0, |offset, (tap, axis)| {
                    Some(offset * shape[axis] + source(index[axis], tap, shape[axis])?)
                })
            };
            let offsets: Vec<_> = (0..taps).map(offset).collect();
            let load = |channel: usize, tap: usize| {
                offsets[tap].map(|offset| x[(index[0] * shape[1] + channel) * area + offset])
            };
            if let Op::MaxPool2d | Op::Upsample = p.op {
                let outside = if self.has(Bug::ZeroPadding) { 0.0 } else { f64::NEG_INFINITY };
                return self.peak((0..taps).map(|tap| load(index[1], tap).unwrap_or(outside)));
            }
            let terms = (0..shape[1] * taps).filter_map(|term| {
                let (channel, tap) = (term / taps, term % taps);
                let (value, filter) = match p.op {
                    Op::ConvTranspose2d => (load(channel, tap)?, channel * out[1] + index[1]),
                    _ => (load(channel, tap).unwrap_or(0.0), index[1] * shape[1] + channel),
                };
                Some((value, p.values("weight")[filter * taps + tap]))
            });
            self.dot(terms.collect(), p.optional("bias", index[1]))
        };
        (0..out.iter().product()).map(element).collect()
    }

    fn rope(&self, p: &Problem) -> Vec<f64> {
        let (mut y, heads, dim) = (p.values("x").to_vec(), p.shape("x")[1], p.shape("x")[2]);
        let interleaved = p.attributes["layout"] == "interleaved";
        for (row, y) in y.chunks_mut(dim).enumerate() {
            for pair in 0..dim / 2 {
                let exponent = self.round(-2.0 * pair as f64 / dim as f64);
                let frequency = match self.work {
                    Format::F64 => libm::pow(p.real("base"), exponent),
                    _ => math::power(p.real("base") as f32, exponent as f32).into(),
                };
                let angle = self.round((row / heads + p.whole("offset")) as f64 * frequency);
                let sin = self.function(angle, |x| math::sin_cos(x).0, libm::sinf, libm::sin);
                let cos = self.function(angle, |x| math::sin_cos(x).1, libm::cosf, libm::cos);
                let (i, j) =
                    if interleaved { (2 * pair, 2 * pair + 1) } else { (pair, pair + dim / 2) };
                let (a, b) = (y[i], y[j]);
                let [sin, cos] = [sin, cos].map(|wave| self.after(Step::Term, wave));
                y[i] = self.weighted(a, cos, -self.after(Step::Product, b * sin));
                y[j] = self.weighted(a, sin, self.after(Step::Product, b * cos));
            }
        }
        y
    }

    fn attention(&self, p: &Problem) -> Vec<f64> {
        let (queries, keys, dim) = (p.shape("q")[1], p.shape("k")[1], p.shape("q")[2]);
        let lead = if self.has(Bug::CausalFromBottomRight) { keys } else { queries };
        // A loop with a wrong end is one loop, here the one over the head's dimension.
        let rest = Self { bug: self.bug.filter(|bug| matches!(bug, Bug::Accumulator(_))), ..*self };
        let attend = |(row, query): (usize, &[f64])| {
            let head = |name| p.values(name).chunks(dim).skip(row / queries * keys).take(keys);
            let causal = p.attributes["causal"] == true;
            let hidden = |key: usize| causal && key + queries > row % queries + lead;
            let score = |(key, k): (usize, &[f64])| {
                if hidden(key) {
                    return f64::NEG_INFINITY;
                }
                let dot = self.dot(query.iter().copied().zip(k.iter().copied()).collect(), None);
                let mask = p.optional("mask", row * keys + key).unwrap_or(0.0);
                self.after(Step::Argument, self.after(Step::Shifted, dot) * p.real("scale")) + mask
            };
            let scores: Vec<f64> = head("k").enumerate().map(score).collect();
            let unseen = scores.iter().all(|&score| score == f64::NEG_INFINITY);
            if unseen && !self.has(Bug::MaskedRowDividesByZero) {
                return vec![0.0; dim];
            }
            // Model code takes the softmax in f32, and stores its result.
            let weights =
                Self { stores: Stores(self.work, 0), ..rest }.softmax(&scores, Op::Softmax);
            let weights: Vec<f64> =
                weights.iter().map(|&it| self.after(Step::Factor, it)).collect();
            let mix = |column: usize| {
                let values =
                    head("v").enumerate().map(|(key, v)| if hidden(key) { 0.0 } else { v[column] });
                match self.order {
                    Order::Sequential => rest.stream(&scores, values, 1),
                    Order::Streaming(block) => rest.stream(&scores, values, block),
                    _ => rest.dot(weights.iter().copied().zip(values).collect(), None),
                }
            };
            (0..dim).map(mix).collect()
        };
        p.values("q").chunks(dim).enumerate().flat_map(attend).collect()
    }

    fn stream(&self, scores: &[f64], mut values: impl Iterator<Item = f64>, block: usize) -> f64 {
        // A finite start keeps a block of masked keys from giving ∞ − ∞.
        let (mut peak, mut total, mut mixed) = (f64::from(f32::MIN), 0.0, 0.0);
        for scores in scores.chunks(block) {
            let higher = self.peak(scores.iter().copied()).max(peak);
            let decay = self.exp(self.round(peak - higher));
            (peak, total, mixed) = (higher, self.round(total * decay), self.round(mixed * decay));
            for (score, value) in scores.iter().zip(&mut values) {
                let weight = self.exp(self.round(score - peak));
                total = self.held(self.round(total + weight));
                mixed =
                    self.held(self.multiply_add(self.after(Step::Factor, weight), value, mixed));
            }
        }
        self.divide(mixed, total)
    }
}

fn unravel(mut at: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (coordinate, length) in index.iter_mut().zip(shape).rev() {
        (*coordinate, at) = (at % length, at / length);
    }
    index
}
