//! Faults of addressing, loop bounds and definition, and differences that have no cause.

use congruence_numerics::Op;
use congruence_numerics::{Format, POISON};

use crate::arithmetic::Bug;
use crate::plant::*;
use crate::problem::Array;

/// Ops whose output has more than one axis.
const GRIDS: Families = &[
    ONE_ROUNDING,
    FUNCTIONS,
    SOFTMAXES,
    NORMS,
    &[Op::Matmul],
    CONVS,
    &[Op::Rope, Op::Attention, Op::MaxPool2d],
];
/// A wrong divisor scales its row, and the table puts that name later.
const SCALES_ROWS: &[&str] = &["scale_or_offset"];

#[rustfmt::skip]
pub fn plants() -> Vec<Plant> {
    vec![
        plant("unwritten_output", "grid rounded down", EVERY, |b| {
            let (fill, tile, count) = (fill(b), b.pick(&[4, 32, 256]), b.healthy().len());
            let end = if count > tile { (count - 1) / tile * tile } else { count - 1 };
            b.then(|_, at, y| if at < end { y } else { fill })
        }).even_without_op(),
        plant("unwritten_output", "edge columns skipped", GRIDS, |b| {
            let (fill, tile, cols) = (fill(b), b.pick(&[4, 8, 16]), b.output().cols());
            let end = if cols > tile { (cols - 1) / tile * tile } else { cols - 1 };
            b.then(|_, at, y| if at % cols < end { y } else { fill })
        }).even_without_op(),
        plant("unwritten_output", "a block never ran", EVERY, |b| {
            let (fill, size, block) = (fill(b), b.healthy().len().div_ceil(8), b.pick(&[0, 1, 4]));
            b.then(|_, at, y| if at / size == block { fill } else { y })
        }).even_without_op(),

        plant("wrong_variant", "the other gelu", &[&[Op::GeluErf, Op::GeluTanh]], |b| {
            b.misreading(|p| p.op = if p.op == Op::GeluErf { Op::GeluTanh } else { Op::GeluErf })
        }),
        plant("wrong_variant", "eps outside the root", &[NORMS], |b| {
            narrow_rows(b);
            b.with(Bug::EpsOutsideRoot)
        }).brings(SCALES_ROWS),
        plant("wrong_variant", "another eps", &[NORMS], |b| {
            narrow_rows(b);
            let eps = b.pick(&[1e-3, 1e-5, 1e-6, 1e-12]);
            b.misreading(|p| p.attributes["eps"] = eps.into())
        }).brings(SCALES_ROWS),
        plant("wrong_variant", "unbiased variance", &[&[Op::LayerNorm, Op::GroupNorm]], |b| {
            b.with(Bug::UnbiasedVariance)
        }).brings(SCALES_ROWS),
        plant("wrong_variant", "the other rope layout", &[&[Op::Rope]], |b| {
            let other = if b.problem.attributes["layout"] == "half" { "interleaved" } else { "half" };
            b.misreading(|p| p.attributes["layout"] = other.into())
        }).brings(&["layout"]),
        plant("wrong_variant", "padding mode", &[&[Op::Conv2d, Op::Conv2d, Op::Conv3d, Op::MaxPool2d]], |b| {
            b.problem.attributes["padding"] = 1.into();
            let mode = b.random.pick(&[Bug::ReplicatedPadding, Bug::ReflectedPadding]);
            b.with(if b.problem.op == Op::MaxPool2d { Bug::ZeroPadding } else { mode })
        }),
        plant("wrong_variant", "causal from the bottom right", &[&[Op::Attention]], |b| {
            b.problem.attributes["causal"] = true.into();
            b.with(Bug::CausalFromBottomRight)
        }).brings(&["tail", "index_error"]),

        plant("layout", "input read column-major", EVERY, |b| b.misloading(Array::column_major)),
        plant("layout", "output written column-major", GRIDS, |b| {
            let output = b.output();
            transposed(&output.values, output.last_two())
        }).even_without_op(),
        plant("layout", "input read channels-last", &[CONVS, &[Op::MaxPool2d, Op::GroupNorm]], |b| {
            b.misloading(|x| transposed(&x.values, (x.shape[2..].iter().product(), x.shape[1])))
        }),
        plant("layout", "output written channels-last", &[CONVS, &[Op::MaxPool2d, Op::Upsample]], |b| {
            let y = b.output();
            transposed(&y.values, (y.shape[1], y.shape[2..].iter().product()))
        }).even_without_op(),
        plant("layout", "wrong row pitch", &[SUMS, SOFTMAXES, PRODUCTS, FUNCTIONS], |b| {
            let short = b.pick(&[1, 2]);
            b.misloading(|x| x.gathered(|at| at - at / x.cols() * short))
        }).or(&["index_error"]),

        plant("index_error", "output shifted", EVERY, |b| {
            let (by, y) = (b.pick(&[1, -1, 2, -4]), b.output());
            y.gathered(|at| at.saturating_add_signed(by))
        }).even_without_op(),
        plant("index_error", "output a row off", GRIDS, |b| {
            let y = b.output();
            y.gathered(|at| (at + y.cols()) % y.values.len())
        }).even_without_op(),
        plant("index_error", "neighbouring lanes swapped", EVERY, |b| {
            b.output().gathered(|at| at ^ 1)
        }).even_without_op(),
        plant("index_error", "input shifted", ROUNDING, |b| {
            let by = b.pick(&[1, -1]);
            b.misloading(|x| x.gathered(|at| at.saturating_add_signed(by)))
        }),
        plant("index_error", "positions counted from one", &[&[Op::Rope, Op::Embed]], |b| {
            b.misreading(|p| match p.op {
                Op::Rope => p.attributes["offset"] = (p.whole("offset") + 1).into(),
                _ => p.edit("ids", |_, id| id + 1.0),
            })
        }),

        plant("tail", "whole tiles only", SUMMING, |b| {
            let tile = b.random.pick(&[4, 8, 16, 32]);
            b.with(Bug::WholeTilesOnly(tile))
        }).brings(SCALES_ROWS),
        plant("tail", "loop off by one", &[SUMS, &[Op::ReduceMax], SOFTMAXES, NORMS, PRODUCTS, CONVS], |b| {
            let end = b.random.pick(&[Bug::SkipsFirst, Bug::SkipsLast, Bug::SkipsLast]);
            b.with(end)
        }).brings(SCALES_ROWS),
        plant("tail", "clamped loads counted", &[SUMS, SOFTMAXES, NORMS, PRODUCTS], |b| {
            let tile = b.random.pick(&[4, 8]);
            b.with(Bug::RepeatsLast(tile))
        }).brings(SCALES_ROWS),
        plant("tail", "runs into the next row", &[SUMS, &[Op::ReduceSum, Op::ReduceMax]], |b| {
            let extra = b.random.between(1, 4);
            b.with(Bug::ReadsNextRow(extra))
        }),

        plant("scale_or_offset", "scaled", EVERY, |b| {
            let any = b.random.uniform(0.3, 3.0);
            let (factor, kernel) = (b.pick(&[0.5, 2.0, -1.0, 1.001, any, any]), b.kernel);
            b.then(|_, _, y| kernel.round(y * kernel.round(factor)))
        }).even_without_op(),
        plant("scale_or_offset", "offset", EVERY, |b| {
            let any = b.random.normal();
            let (offset, kernel) = (b.pick(&[1.0, -0.01, any]), b.kernel);
            b.then(|_, _, y| kernel.round(y + kernel.round(offset)))
        }).even_without_op(),
        plant("scale_or_offset", "each row its own", &[SOFTMAXES, NORMS, &[Op::Matmul, Op::Attention]], |b| {
            let (cols, scaled, mut by) = (b.output().cols(), b.pick(&["scale", "offset"]), 0.0);
            b.then(|random, at, y| {
                by = if at % cols == 0 { random.uniform(0.5, 1.5) } else { by };
                if scaled == "scale" { y * by } else { y + by }
            })
        }).even_without_op(),

        plant("unexplained", "unrelated data", EVERY, |b| {
            let mut other = b.problem.clone();
            other.refill(&mut b.random);
            // Another mask would put infinities on one side, and those do suggest a cause.
            other.inputs.extend(b.problem.inputs.get("mask").map(|mask| ("mask", mask.clone())));
            b.kernel.run(&other)
        }).even_without_op(),
        plant("unexplained", "random noise", EVERY, |b| {
            // Noise as small as the dtype's rounding would be a fair likeness of several causes.
            let size = b.pick(&[0.3_f64, 0.03, 0.003]).max(8.0 * b.problem.format().epsilon());
            let sizes = b.healthy().into_iter().filter(|y| y.is_finite()).map(f64::abs);
            let size = size * sizes.fold(0.0, f64::max);
            b.then(|random, _, y| y + size * random.normal())
        }).even_without_op(),
    ]
}

/// What the buffer held before the kernel ran. The poison's payload needs 32 bits.
fn fill(b: &mut Bench) -> f64 {
    let poisoned = b.problem.format() == Format::F32 && b.pick(&["zeros", "poison"]) == "poison";
    if poisoned { Format::F32.decode(POISON.into()) } else { 0.0 }
}

/// Eps matters where the variance is small.
fn narrow_rows(b: &mut Bench) {
    let spread = b.pick(&[1.0, 0.1, 0.01]);
    b.feed(|_, _, x| x * spread);
}

/// Transposes each matrix of this many rows and columns.
fn transposed(values: &[f64], (rows, cols): (usize, usize)) -> Vec<f64> {
    let flip = |matrix: &[f64]| -> Vec<f64> {
        (0..rows * cols).map(|at| matrix[at % rows * cols + at / rows]).collect()
    };
    values.chunks(rows * cols).flat_map(flip).collect()
}

impl Array {
    fn cols(&self) -> usize {
        *self.shape.last().unwrap()
    }

    fn last_two(&self) -> (usize, usize) {
        (self.shape[self.shape.len() - 2], self.cols())
    }

    fn column_major(&self) -> Vec<f64> {
        let (rows, cols) = self.last_two();
        transposed(&self.values, (cols, rows))
    }

    /// Each element from another position. One past the end gives the last.
    fn gathered(&self, source: impl Fn(usize) -> usize) -> Vec<f64> {
        let last = self.values.len() - 1;
        (0..=last).map(|at| self.values[source(at).min(last)]).collect()
    }
}
