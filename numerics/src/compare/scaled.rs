//! The default where there is no truth: the two sides may be as far apart as two correct kernels are,
//! measured against the size of the data.

use std::collections::HashSet;
use std::ops::Range;

use congruence_schema::Real;
use rayon::prelude::*;

use super::survey::Shares;
use super::{Blur, Pair, Survey, Tolerance, gap};
use crate::float::simd::widest;
use crate::tensor::decode::{RUN, in_parts, runs};
use crate::tensor::places::{Places, WORD, spread};
use crate::tensor::regions::{self, summable};
use crate::{Format, Tensor};

/// How many standard errors make a lean certain. Chance gets there less than once in a billion times.
const CERTAIN: f64 = 6.5;

/// A row or a column needs this many nonzero values to have a scale of its own.
const FEWEST: usize = 16;

/// About so many values give the scales, and as many show a lean, however large the output is.
const SAMPLE: usize = 1 << 19;

/// How many rows give the overall size, unless they hold too few values.
const SAMPLED_ROWS: usize = 1 << 14;

/// Few elements can all be unlucky, so each region counts as if it had so many more.
const SPARE: f64 = 16.0;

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
struct Scales<'a> {
    stock: &'a Tensor,
    /// Each row's. Of very many rows it is empty until they are measured.
    rows: Vec<f64>,
    /// How many times the usual size each column is. It is empty if the rows are too few to tell.
    columns: Vec<f64>,
    cols: usize,
    /// How many runs of each row are looked at.
    runs: usize,
    /// The mean of a row that has too few values for one of its own.
    overall: f64,
    /// What each mean is multiplied by.
    usual: f64,
    least_normal: f64,
}

/// The values of a sample lie in runs of this many, which share a cache line.
const LINE: usize = 16;

/// So many runs from all over a row.
fn sampled(cols: usize, runs: usize) -> impl Iterator<Item = Range<usize>> {
    spread(cols.div_ceil(LINE), runs).map(move |run| run * LINE..cols.min((run + 1) * LINE))
}

summable! {
    Sizes {
        sum,
        count,
    }
}

impl Sizes {
    #[inline(always)]
    fn of(x: f64) -> Self {
        let counts = (x != 0.0) & (x.abs() < f64::INFINITY);
        Self { sum: if counts { x.abs() } else { 0.0 }, count: f64::from(counts) }
    }

    fn mean(self) -> Option<f64> {
        (self.count >= FEWEST as f64).then(|| self.sum / self.count)
    }
}

impl<'a> Scales<'a> {
    /// With every column as large as the others.
    fn of(stock: &'a Tensor, format: Format) -> Self {
        let (len, cols) = (stock.len(), stock.shape().last().copied().unwrap_or(1));
        let runs = (SAMPLE / (len / cols) / LINE).max(2 * FEWEST / LINE);
        let (rows, columns, least_normal) = (Vec::new(), Vec::new(), format.least_normal());
        let mut scales =
            Self { stock, rows, columns, cols, runs, overall: 0.0, usual: 1.0, least_normal };
        let rows = Vec::from_iter(spread(len / cols, SAMPLED_ROWS));
        let sizes: Vec<Sizes> =
            rows.par_iter().with_min_len(256).map(|&row| scales.sizes(row)).collect();
        let mut all = Sizes::default();
        sizes.iter().for_each(|&row| all += row);
        // Some rows say little of a sparse output, and may miss every value that it has.
        if rows.len() < len / cols && all.count < (SAMPLED_ROWS / 4) as f64 {
            let part = |rows: Range<usize>| {
                let mut sum = Sizes::default();
                rows.for_each(|row| sum += scales.sizes(row));
                sum
            };
            all = Sizes::default();
            in_parts(len / cols, 1, part).into_iter().for_each(|part| all += part);
        }
        scales.overall = all.sum / all.count.max(1.0);
        if rows.len() == len / cols {
            scales.rows =
                sizes.into_iter().map(|row| row.mean().unwrap_or(scales.overall)).collect();
        }

        // A few huge values must not set the scale of the rest.
        let relative = |at: usize| stock.value(at).abs() / scales.row(at / cols);
        let mut sample = Vec::from_iter(spread(len, 4096).map(relative).filter(|x| x.is_normal()));
        let high = sample.len() * 9 / 10;
        // It is seldom under 1, and then need not be found.
        if sample.iter().filter(|&&x| x < 1.0).count() > high {
            scales.usual = *sample.select_nth_unstable_by(high, f64::total_cmp).1;
            scales.rows.iter_mut().for_each(|row| *row *= scales.usual);
        }
        scales
    }

    fn sizes(&self, row: usize) -> Sizes {
        let (mut sizes, mut values) = (Sizes::default(), [0.0; LINE]);
        for run in sampled(self.cols, self.runs) {
            let values = &mut values[..run.len()];
            self.stock.decode(row * self.cols + run.start, values);
            values.iter().for_each(|&x| sizes += Sizes::of(x));
        }
        sizes
    }

    fn row(&self, row: usize) -> f64 {
        let mean = || if self.cols < FEWEST { None } else { self.sizes(row).mean() };
        self.rows.get(row).copied().unwrap_or_else(|| self.usual * mean().unwrap_or(self.overall))
    }

    /// Measures every row, and returns the least scale.
    fn measure_rows(&mut self) -> f64 {
        if self.rows.is_empty() && self.cols >= FEWEST {
            let rows = (0..self.stock.len() / self.cols).into_par_iter();
            self.rows = rows.map(|row| self.row(row)).collect();
        }
        self.rows.iter().fold(self.row(0), |least, &row| row.min(least))
    }

    /// How many times the usual size each column of some short runs is, or nothing if the rows are too few to tell.
    fn column_sizes<const MOST: usize>(&self, runs: &[Range<usize>]) -> Vec<f64> {
        let (stock, cols) = (self.stock, self.cols);
        let rows = Vec::from_iter(spread(stock.len() / cols, 64).map(|row| (row, self.row(row))));
        let len = if rows.len() < FEWEST { 0 } else { runs.iter().map(Range::len).sum() };
        let mut sizes = vec![0.0; len];
        let fill = |(out, run): (&mut [f64], &Range<usize>)| {
            let [mut values, mut sums, mut counts] = [[0.0; MOST]; 3];
            for (row, scale) in &rows {
                stock.decode(row * cols + run.start, &mut values[..run.len()]);
                widest(
                    #[inline(always)]
                    || {
                        for at in 0..MOST {
                            let Sizes { sum, count } = Sizes::of(values[at] / scale);
                            (sums[at], counts[at]) = (sums[at] + sum, counts[at] + count);
                        }
                    },
                );
            }
            for (out, (sum, count)) in out.iter_mut().zip(sums.into_iter().zip(counts)) {
                *out = Sizes { sum, count }.mean().map_or(1.0, |size| size.max(1.0));
            }
        };
        sizes.par_chunks_mut(MOST).zip(runs).with_min_len(4096 / MOST).for_each(fill);
        sizes
    }

    /// Finds the columns that are larger than the others, unless it has.
    fn measure_columns(&mut self) {
        if self.columns.is_empty() {
            self.columns = self.column_sizes::<RUN>(&Vec::from_iter(runs(0..self.cols)));
        }
    }

    /// What a gap is measured against, given the reference's value and the size of those around it.
    #[inline(always)]
    fn size(&self, value: f64, around: f64) -> f64 {
        // Subnormals round as the least normal value does.
        let size = value.abs().max(around).max(self.least_normal);
        if value.is_finite() { size } else { 1.0 }
    }

    /// The gaps of up to [`RUN`] elements from a position on.
    fn gaps(&self, pair: Pair, blur: Blur, from: usize, out: &mut [Gaps]) {
        let (count, mut values) = (out.len(), [[0.0; RUN]; 4]);
        let [ours, stock, around, blurred] = values.each_mut().map(|it| &mut it[..count]);
        pair.ours.decode(from, ours);
        pair.stock.decode(from, stock);
        if blur.is_any() {
            blurred.iter_mut().zip(&*stock).for_each(|(by, &value)| *by = blur.at(value));
        }
        widest(
            #[inline(always)]
            || {
                let (mut row, mut col, mut done) = (from / self.cols, from % self.cols, 0);
                while done < count {
                    let (scale, end) = (self.row(row), count.min(done + self.cols - col));
                    around[done..end].fill(scale);
                    for (size, column) in
                        around[done..end].iter_mut().zip(self.columns.get(col..).unwrap_or(&[]))
                    {
                        *size *= column;
                    }
                    (row, col, done) = (row + 1, 0, end);
                }
                for at in 0..count {
                    let (gap, stock) = (gap(ours[at], stock[at]), stock[at]);
                    let share = (gap - blurred[at]).max(0.0) / self.size(stock, around[at]);
                    // Exact zeros, as a mask or a relu leaves, would thin the errors out.
                    let counts = (gap > 0.0) | ((stock != 0.0) & stock.is_finite());
                    out[at] =
                        Gaps { count: if counts { 1.0 } else { 0.0 }, squares: share * share };
                }
            },
        );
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
    Scales::of(stock, format).measure_rows()
}

/// The first limit that two outputs of a float format miss.
pub(super) fn miss(pair: Pair, survey: &Survey, format: Format, blur: Blur) -> Option<Miss> {
    let (limits, Shares { largest, squares, count }) = (Limits::of(format), survey.shares);
    if !survey.difference.crossed || largest <= limits.lean {
        return None;
    }
    let over = |gaps: &Gaps| gaps.squares / (limits.rms * limits.rms * (gaps.count + SPARE));
    // The survey's figures bound every gap, which spares two outputs that nearly agree any further pass.
    let is_whole_met = over(&Gaps { count: count as f64, squares }) <= 1.0;
    let is_even = is_whole_met && largest <= 2.0 * limits.rms;
    let (mut scales, dtype) = (Scales::of(pair.stock, format), pair.ours.dtype());
    let usual = Tolerance::usual(dtype).line(dtype).map_or(0.0, |line| line.rel);
    let least = if is_even { 0.0 } else { scales.measure_rows() };
    let widest = match survey.difference.widest_gap().is_finite() {
        true => largest.min(usual + survey.difference.rest_max / least),
        false => f64::INFINITY,
    };
    if widest <= limits.lean {
        return None;
    }
    let is_near = widest <= limits.rms;
    let doubtful = if widest > limits.element { pair.len() } else { 0 };
    if doubtful > 0 {
        scales.measure_columns();
    }
    let far_in = |run: &mut [Gaps; RUN], from: usize| {
        let run = &mut run[..RUN.min(pair.len() - from)];
        scales.gaps(pair, blur, from, run);
        let limit = limits.element * limits.element;
        run.iter().map(|it| usize::from(it.squares > limit)).sum::<usize>()
    };
    let runs = (0..doubtful).into_par_iter().step_by(RUN).with_min_len(64);
    let far: usize = runs.map_init(|| [Gaps::default(); RUN], far_in).sum();
    if far > 0 {
        let sentence = format!(
            "A difference may be {} of the size of the values around it.",
            Real(limits.element)
        );
        return Some(Miss { count: far, sentence, factor: None });
    }

    if let Some(factor) = lean(pair, limits, &scales, !is_near, blur) {
        let sentence = format!(
            "The candidate is too {} by {} of its size, throughout. Rounding has no such direction.",
            if factor > 1.0 { "large" } else { "small" },
            Real((factor - 1.0).abs()),
        );
        return Some(Miss { count: pair.len(), sentence, factor: Some(factor) });
    }
    let is_sparse =
        || is_whole_met && is_thinly_spread(pair, survey, format, widest / (2.0 * limits.rms));
    (!is_near && !is_even && !is_sparse()).then_some(())?;
    scales.measure_columns();
    let sums =
        regions::sums_of_runs(pair.ours.shape(), &|from, run| scales.gaps(pair, blur, from, run));
    let whole = regions::highest_scoring(&sums[..1], over);
    let local = regions::highest_scoring(&sums[1..], |gaps| over(gaps) / 4.0)
        .max_by(|a, b| a.1.total_cmp(&b.1));
    let (region, _) = whole.chain(local).next()?;
    let total = sums.iter().find(|it| it.0 == region.partition)?.1[region.number];
    let sentence = format!(
        "In {region}, the RMS difference is {} of the size of the values, and two correct kernels stay within {}.",
        Real((total.squares / total.count).sqrt()),
        Real(if region.is_whole() { limits.rms } else { 2.0 * limits.rms }),
    );
    Some(Miss { count: region.members().count(), sentence, factor: None })
}

/// Whether no region has enough differing elements to miss its limit, if each is so many times that limit.
/// In fp8 one step is over it, and this is quicker than measuring the gaps.
fn is_thinly_spread(pair: Pair, survey: &Survey, format: Format, times: f64) -> bool {
    let weight = (times * times).ceil();
    if weight * survey.apart.len() as f64 > pair.len() as f64 / 8.0 {
        return false;
    }
    let (content, weight) = (Places::with_content(pair.stock, format), weight as i64);
    let fill = |from: usize, run: &mut [i64]| {
        widest(
            #[inline(always)]
            || {
                for (run, from) in run.chunks_mut(WORD).zip((from..).step_by(WORD)) {
                    let (apart, content) = (survey.apart.word_from(from), content.word_from(from));
                    for (bit, excess) in run.iter_mut().enumerate() {
                        let own = if apart >> bit & 1 == 1 { weight } else { 0 };
                        *excess = own - ((apart | content) >> bit & 1) as i64;
                    }
                }
            },
        );
    };
    let sums = regions::sums_of_runs(pair.ours.shape(), &fill);
    sums.iter().all(|(_, sums)| sums.iter().all(|&excess| excess <= SPARE as i64))
}

/// The factor between the two sides, if it is certain to be further from 1 than rounding leaves it.
fn lean(pair: Pair, limits: Limits, scales: &Scales, by_columns: bool, blur: Blur) -> Option<f64> {
    let (len, cols) = (pair.len(), pair.stock.shape().last().copied().unwrap_or(1));
    let rows = Vec::from_iter(spread(len / cols, (SAMPLE / cols).max(256)));
    let runs = Vec::from_iter(sampled(cols, (SAMPLE / rows.len()).div_ceil(LINE)));
    let columns = if by_columns { scales.column_sizes::<LINE>(&runs) } else { Vec::new() };
    let row = |&row: &usize| {
        let (mut sums, scale, mut values) =
            (Products::default(), scales.row(row), [[0.0; LINE]; 2]);
        for (run, first) in runs.iter().zip((0..).step_by(LINE)) {
            let [ours, stock] = values.each_mut().map(|it| &mut it[..run.len()]);
            pair.ours.decode(row * cols + run.start, ours);
            pair.stock.decode(row * cols + run.start, stock);
            for ((&ours, &stock), at) in ours.iter().zip(&*stock).zip(first..) {
                if stock.is_finite() {
                    let size = scales.size(stock, scale * columns.get(at).unwrap_or(&1.0));
                    let blurred = if blur.is_any() { blur.at(stock) } else { 0.0 };
                    let (value, gap) = (stock / size, (gap(ours, stock) - blurred).max(0.0) / size);
                    let along = gap.copysign(ours - stock) * value;
                    sums += Products {
                        along,
                        along_squares: along * along,
                        information: value * value,
                    };
                }
            }
        }
        sums
    };
    let rows: Vec<Products> = rows.par_iter().map(row).collect();
    let mut all = Products::default();
    rows.iter().for_each(|&row| all += row);
    let slope = all.along / all.information;
    (slope.abs() > limits.lean).then_some(())?;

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
