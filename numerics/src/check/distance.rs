//! How far a model's tensor is from its reference, and how fast that may grow from one to the next.

use itertools::Itertools;

use crate::{Format, Tensor};

/// A row or a column needs this many values to have a size of its own.
const FEWEST: usize = 16;

/// A row or a column of zeros is no carried error, if it has lost so many sizeable values, and half of all.
const FEWEST_BLANK: usize = 4;

/// How far a tensor is from its reference. Each figure is a share of the values' size.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Distance {
    pub rms: f64,
    /// The RMS of the worst row or column.
    pub line: f64,
    pub element: f64,
    /// One factor over the whole, beyond what chance gives.
    pub lean: f64,
}

impl Distance {
    /// An element's size is its own, or the RMS of its row or column, or of the median one.
    pub(super) fn of(stock: &Tensor, ours: &Tensor, rms: f64) -> Self {
        let len = stock.len();
        let cols = stock.shape().last().copied().filter(|&it| it >= FEWEST).unwrap_or(len);
        let has_columns = len / cols >= FEWEST;
        let means = |square: &dyn Fn(usize) -> f64| {
            let mut lines = [vec![0.0; len / cols], vec![0.0; if has_columns { cols } else { 0 }]];
            for at in 0..len {
                let square = square(at);
                lines[0][at / cols] += square / cols as f64;
                if has_columns {
                    lines[1][at % cols] += square / (len / cols) as f64;
                }
            }
            lines
        };
        let value = |at| Some(stock.value(at)).filter(|it| it.is_finite()).unwrap_or(0.0);
        let [rows, columns] = means(&|at| value(at).powi(2));
        let live =
            Vec::from_iter(rows.iter().filter(|&&it| it > 0.0).sorted_by(|a, b| a.total_cmp(b)));
        let usual = live.get(live.len() / 2).map_or(f64::MIN_POSITIVE, |&&it| it);
        let size = |at: usize| {
            let around = rows[at / cols].max(columns.get(at % cols).map_or(0.0, |&it| it));
            value(at).abs().max(around.max(usual).sqrt())
        };
        let gap = |at: usize| match (ours.value(at), stock.value(at)) {
            (x, y) if x == y || (x.is_nan() && y.is_nan()) => 0.0,
            (x, y) if (x - y).is_finite() => (x - y) / size(at),
            _ => f64::INFINITY,
        };
        let (mut element, mut along, mut squares, mut information) = (0.0_f64, 0.0, 0.0, 0.0);
        for (gap, value) in (0..len).map(|at| (gap(at), value(at) / size(at))) {
            element = element.max(gap.abs());
            along += gap * value;
            squares += (gap * value).powi(2);
            information += value * value;
        }
        let line = means(&|at| gap(at).powi(2)).concat().into_iter().fold(0.0, f64::max).sqrt();
        let is_blank = |start: usize, step: usize, count: usize| {
            let line = || (start..).step_by(step).take(count);
            line().all(|at| ours.value(at) == 0.0)
                && line().filter(|&at| gap(at).abs() > 0.25).count() >= FEWEST_BLANK.max(count / 2)
        };
        let is_unwritten = (0..cols).any(|col| is_blank(col, cols, len / cols))
            || (0..len / cols).any(|row| is_blank(row * cols, 1, cols));
        let line = if is_unwritten { f64::INFINITY } else { line };
        let lean = (along.abs() - 3.0 * squares.sqrt()) / information;
        Self { rms, line, element, lean: lean.max(0.0) }
    }

    /// What the first tensor of a dtype is taken to carry, since a dump leaves steps out. In 16 bits
    /// that is about what `scaled` allows one kernel. In f32 it is a quarter, as those limits are
    /// for the longest sums.
    pub(super) fn least(format: Format) -> Self {
        let [rms, line, element] = match format {
            Format::F32 | Format::Tf32 => [64.0, 128.0, 512.0],
            Format::F64 => [64.0, 128.0, 512.0].map(|it| it * 65_536.0),
            Format::F16 | Format::Bf16 => [1.05, 2.1, 16.0],
            Format::E4m3 | Format::E5m2 => [0.25, 0.5, 1.5],
        }
        .map(|roundings| roundings * format.epsilon() / 2.0);
        Self { rms, line, element, lean: 0.0 }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self {
            rms: self.rms.max(other.rms),
            line: self.line.max(other.line),
            element: self.element.max(other.element),
            lean: 0.0,
        }
    }

    /// What the next tensor may have. A small error can grow several times at a cancellation. A large
    /// one is the sum of many, and has no such luck. A norm can magnify one row or column more than
    /// the whole.
    pub(super) fn grown(self, least: Self) -> Self {
        let grown =
            |times: f64, before: f64, least: f64| (times * before).min(2.5 * before + 16.0 * least);
        Self {
            rms: grown(8.0, self.rms, least.rms).min(64.0 * least.rms).min(0.2),
            line: grown(12.0, self.line, least.line),
            element: grown(8.0, self.element, least.element),
            lean: self.rms + least.rms,
        }
    }

    pub(super) fn admits(self, it: Self) -> bool {
        it.rms <= self.rms
            && it.line <= self.line
            && it.element <= self.element
            && it.lean <= self.lean
    }
}
