//! The default where there is no truth: the two sides may be as far apart as two correct kernels are,
//! measured against the size of the data.

use std::collections::HashSet;

use congruence_schema::Real;
use rayon::prelude::*;

use super::{Blur, Pair, Survey, Tolerance};
use crate::tensor::places::{Places, spread};
use crate::tensor::regions::{self, summable};
use crate::{Format, Tensor};

/// How many standard errors make a lean certain. Chance gets there less than once in a billion times.
const CERTAIN: f64 = 6.5;

/// A row or a column needs this many nonzero values to have a scale of its own.
const FEWEST: usize = 16;

/// About so many values give the scales, and as many show a lean, however large the output is.
const SAMPLE: usize = 1 << 19;

/// What two correct kernels of one dtype stay within, as shares of an element's size.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    /// In any one element.
    element: f64,
    /// In root mean square over the whole output. A region may have twice that.
    rms: f64,
    /// As one factor over the whole output.
    lean: f64,
    /// The standard deviation of a factor that one row has to itself, as a rounded sum gives.
    row_factor: f64,
}

impl Limits {
    pub(super) fn of(format: Format) -> Self {
        let shares = match format {
            // The order of a long sum decides: one f32 accumulator errs by 76 roundings over 65,536 terms.
            Format::F32 | Format::Tf32 => [2048.0, 256.0, 32.0, 32.0],
            // Solvers and iterations lose many digits, and f32 arithmetic loses more.
            Format::F64 => [2048.0, 256.0, 32.0, 32.0].map(|it| it * 65_536.0),
            // Roundings between steps leave two kernels up to 0.7 apart, and narrow sums twice that.
            Format::F16 | Format::Bf16 => [16.0, 1.05, 0.3, 0.6],
            // Nothing is stored in fp8 between steps.
            Format::E4m3 | Format::E5m2 => [3.0, 0.5, 0.1, 0.05],
        };
        let [element, rms, lean, row_factor] = shares.map(|share| share * format.epsilon() / 2.0);
        Self { element, rms, lean, row_factor }
    }

    pub(super) fn lean(self) -> f64 {
        self.lean
    }

    /// A relative gap that passes every test, however many elements have it.
    pub(super) fn harmless(self) -> f64 {
        self.lean / 2.0
    }
}

/// Why two outputs are further apart than that.
#[derive(Debug)]
pub(crate) struct Miss {
    /// How many elements are at fault.
    pub count: usize,
    pub sentence: String,
    /// The factor by which the candidate is off, if that is what it missed by.
    pub factor: Option<f64>,
}

/// The size of the reference's values around each element. A sum that cancels has the error of those.
struct Scales {
    rows: Vec<f64>,
    /// How many times the usual size each column is. It is empty if the rows are too few to tell.
    columns: Vec<f64>,
    cols: usize,
    format: Format,
}

/// The values of a sample lie in runs of this many, which share a cache line.
const RUN: usize = 16;

/// So many runs from all over a row.
fn sampled(cols: usize, runs: usize) -> impl Iterator<Item = usize> {
    spread(cols.div_ceil(RUN), runs).flat_map(move |run| run * RUN..cols.min((run + 1) * RUN))
}

summable! {
    Sizes {
        sum,
        count,
    }
}

impl Sizes {
    #[inline]
    fn of(x: f64) -> Self {
        if x != 0.0 && x.is_finite() { Self { sum: x.abs(), count: 1.0 } } else { Self::default() }
    }

    fn over(values: impl Iterator<Item = f64>) -> Self {
        let mut sizes = Self::default();
        values.for_each(|x| sizes += Self::of(x));
        sizes
    }

    fn mean(self) -> Option<f64> {
        (self.count >= FEWEST as f64).then(|| self.sum / self.count)
    }
}

impl Scales {
    /// With every column as large as the others.
    fn of(stock: &Tensor, format: Format) -> Self {
        let (len, cols) = (stock.len(), stock.shape().last().copied().unwrap_or(1));
        let runs = (SAMPLE / (len / cols) / RUN).max(2 * FEWEST / RUN);
        let row =
            |row: usize| Sizes::over(sampled(cols, runs).map(|col| stock.value(row * cols + col)));
        let sizes: Vec<Sizes> =
            (0..len / cols).into_par_iter().with_min_len(256).map(row).collect();
        let mut all = Sizes::default();
        sizes.iter().for_each(|&row| all += row);
        let overall = all.sum / all.count.max(1.0);
        let mut rows: Vec<f64> =
            sizes.into_iter().map(|row| row.mean().unwrap_or(overall)).collect();

        // A few huge values must not set the scale of the rest.
        let relative = |at: usize| stock.value(at).abs() / rows[at / cols];
        let mut sample = Vec::from_iter(spread(len, 4096).map(relative).filter(|x| x.is_normal()));
        let high = sample.len() * 9 / 10;
        // It is seldom under 1, and then need not be found.
        let usual = match sample.iter().filter(|&&x| x < 1.0).count() > high {
            true => *sample.select_nth_unstable_by(high, f64::total_cmp).1,
            false => 1.0,
        };
        rows.iter_mut().for_each(|row| *row *= usual);
        Self { rows, columns: Vec::new(), cols, format }
    }

    fn least(&self) -> f64 {
        self.rows.iter().fold(f64::INFINITY, |least, &row| row.min(least))
    }

    /// Finds the columns that are larger than the others, if the rows are enough to tell.
    fn measure_columns(&mut self, stock: &Tensor) {
        let (rows, cols) = (&self.rows, self.cols);
        let column = |col: usize| {
            let values =
                spread(rows.len(), 64).map(|row| stock.value(row * cols + col) / rows[row]);
            Sizes::over(values).mean().map_or(1.0, |size| size.max(1.0))
        };
        if rows.len() >= FEWEST {
            self.columns = (0..cols).into_par_iter().map(column).collect();
        }
    }

    /// What a gap at this element, whose reference value is given, is measured against.
    #[inline]
    fn size(&self, at: usize, value: f64) -> f64 {
        let around = self.rows[at / self.cols] * self.columns.get(at % self.cols).unwrap_or(&1.0);
        // Subnormals round as the least normal value does.
        value.abs().max(around).max(self.format.least_normal())
    }
}

summable! {
    /// Gaps, each over its element's size.
    Gaps {
        count,
        squares,
    }
}

summable! {
    /// The products of those with the reference's values, their squares, and the values' own squares.
    Products {
        along,
        along_squares,
        information,
    }
}

/// No element of this reference is measured against less.
pub(super) fn least_scale(stock: &Tensor, format: Format) -> f64 {
    Scales::of(stock, format).least()
}

/// The first limit that two outputs of a float format miss.
pub(super) fn miss(pair: Pair, survey: &Survey, format: Format, blur: Blur) -> Option<Miss> {
    let limits = Limits::of(format);
    if !survey.difference.crossed {
        return None;
    }
    let mut scales = Scales::of(pair.stock, format);
    // The survey's figures bound every gap, which spares two outputs that nearly agree any further pass.
    let usual =
        Tolerance::usual(pair.ours.dtype()).line(pair.ours.dtype()).map_or(0.0, |line| line.rel);
    let rest_max = survey.difference.rest_max;
    let widest = if survey.difference.widest_gap().is_finite() {
        usual + rest_max / scales.least()
    } else {
        f64::INFINITY
    };
    if widest <= limits.lean {
        return None;
    }
    let is_near = widest <= limits.rms;
    if !is_near {
        scales.measure_columns(pair.stock);
    }
    let gap = |at: usize| {
        let value = pair.stock.value(at);
        (pair.gap(at) - blur.at(value)).max(0.0)
            / if value.is_finite() { scales.size(at, value) } else { 1.0 }
    };
    let far = if is_near {
        Places::default()
    } else {
        survey.apart.filter(|at| gap(at) > limits.element)
    };
    if !far.is_empty() {
        let sentence = format!(
            "A difference may be {} of the size of the values around it.",
            Real(limits.element)
        );
        return Some(Miss { count: far.len(), sentence, factor: None });
    }

    let products = |at: usize| {
        let (ours, stock) = (pair.ours.value(at), pair.stock.value(at));
        if !stock.is_finite() {
            return Products::default();
        }
        let value = stock / scales.size(at, stock);
        let along = gap(at).copysign(ours - stock) * value;
        Products { along, along_squares: along * along, information: value * value }
    };
    if let Some(factor) = lean(pair, limits, products) {
        let sentence = format!(
            "The candidate is too {} by {} of its size, throughout. Rounding has no such direction.",
            if factor > 1.0 { "large" } else { "small" },
            Real((factor - 1.0).abs()),
        );
        return Some(Miss { count: pair.len(), sentence, factor: Some(factor) });
    }
    (!is_near).then_some(())?;
    let gaps = |at: usize| match survey.apart.contains(at) {
        true => Gaps { count: 1.0, squares: gap(at).powi(2) },
        // Exact zeros, as a mask or a relu leaves, would thin the errors out.
        false => Gaps { count: Sizes::of(pair.stock.value(at)).count, squares: 0.0 },
    };
    let sums = regions::sums(pair.ours.shape(), gaps);
    // Few elements can all be unlucky.
    let over = |gaps: &Gaps| gaps.squares / (limits.rms * limits.rms * (gaps.count + 16.0));
    let whole = regions::highest_scoring(&sums[..1], over);
    let local = regions::highest_scoring(&sums[1..], |gaps| over(gaps) / 4.0)
        .max_by(|a, b| a.1.total_cmp(&b.1));
    let (region, _) = whole.chain(local).next()?;
    let mut total = Gaps::default();
    region.members().for_each(|at| total += gaps(at));
    let sentence = format!(
        "In {region}, the RMS difference is {} of the size of the values, and two correct kernels stay within {}.",
        Real((total.squares / total.count).sqrt()),
        Real(if region.is_whole() { limits.rms } else { 2.0 * limits.rms }),
    );
    Some(Miss { count: region.members().count(), sentence, factor: None })
}

/// The factor between the two sides, if it is certain to be further from 1 than rounding leaves it.
fn lean(pair: Pair, limits: Limits, products: impl Fn(usize) -> Products + Sync) -> Option<f64> {
    let (len, cols) = (pair.len(), pair.stock.shape().last().copied().unwrap_or(1));
    let rows = Vec::from_iter(spread(len / cols, (SAMPLE / cols).max(256)));
    let runs = (SAMPLE / rows.len()).div_ceil(RUN);
    let row = |&row: &usize| {
        let mut sums = Products::default();
        sampled(cols, runs).for_each(|col| sums += products(row * cols + col));
        sums
    };
    let rows: Vec<Products> = rows.par_iter().map(row).collect();
    let mut all = Products::default();
    rows.iter().for_each(|&row| all += row);
    let slope = all.along / all.information;

    // Equal values round alike, and are one piece of evidence.
    let sample = spread(len, 4096).map(|at| [pair.ours.bits(at), pair.stock.bits(at)]);
    let distinct = sample.collect::<HashSet<_>>().len();
    let repeats = if distinct < 256 { len.min(SAMPLE) / distinct } else { 1 } as f64;
    // A flat output has no rows, unless it is one row of probabilities.
    let is_flat = rows.len() == 1 && pair.stock.shape().len() < 2;
    let has_rows = !is_flat || (pair.stock.values().sum::<f64>() - 1.0).abs() < 0.05;
    let shared =
        rows.iter().filter(|_| has_rows).map(|row| (limits.row_factor * row.information).powi(2));
    let error = (repeats * all.along_squares + shared.sum::<f64>()).sqrt() / all.information;
    (slope.abs() > limits.lean + CERTAIN * error).then_some(1.0 + slope)
}
