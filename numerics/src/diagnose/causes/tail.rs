//! A reduction dropped terms or took in extra ones.

use std::collections::BTreeSet;

use congruence_schema::CauseName::{self, ScaleOrOffset};

use crate::Tensor;
use crate::diagnose::{Account, Choice, Finding, Mismatch, Traits, counted, percent, spread};

pub(super) const REMEDY: &str = "Check the loop bounds where the length is no multiple of the vector or tile: handle the rest, and mask padding lanes with a value that cannot count.";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Tail {
    /// The last so many terms are left out. A mean divides by the terms that it took, if `true`.
    Short(usize, bool),
    /// The terms from one place to before another are left out.
    Gap(usize, usize),
    /// So many zeros are loaded after the last term. A mean counts them, if `true`.
    Zeros(usize, bool),
    /// So many lanes of a softmax hold zero once the maximum has been subtracted.
    ShiftedZeros(usize),
    /// It reads on, into whatever follows in memory.
    Overrun(usize),
    /// Loads past the end are clamped to the last term.
    Repeats(usize),
}

/// For each step of a reduction over `len` terms, the term that it takes. `None` is a zero.
pub(in crate::diagnose) fn places(
    tail: Option<Tail>,
    len: usize,
) -> impl Iterator<Item = Option<usize>> {
    use Tail::*;
    let steps = match tail {
        None | Some(Gap(..)) => len,
        Some(Short(count, _)) => len - count,
        Some(Zeros(count, _) | ShiftedZeros(count) | Overrun(count) | Repeats(count)) => {
            len + count
        }
    };
    (0..steps).map(move |at| match tail {
        None | Some(Tail::Overrun(_)) => Some(at),
        Some(Tail::Gap(from, to)) => Some(at).filter(|at| !(from..to).contains(at)),
        Some(Tail::Repeats(_)) => Some(at.min(len - 1)),
        _ => Some(at).filter(|&at| at < len),
    })
}

/// The same with a gap closed up, for a reduction in which a zero would count.
pub(in crate::diagnose) fn kept(
    tail: Option<Tail>,
    len: usize,
) -> impl Iterator<Item = Option<usize>> {
    places(tail, len).filter(move |place| place.is_some() || !matches!(tail, Some(Tail::Gap(..))))
}

/// What a mean divides by.
pub(in crate::diagnose) fn count(tail: Option<Tail>, len: usize) -> f64 {
    match tail {
        Some(Tail::Short(count, true)) => (len - count) as f64,
        Some(Tail::Zeros(count, true)) => (len + count) as f64,
        _ => len as f64,
    }
}

impl Tail {
    pub(in crate::diagnose) fn account(self) -> Account {
        let does = match self {
            Self::Short(1, _) => "leaves out the last term of each reduction".to_owned(),
            Self::Short(count, _) => {
                format!("leaves out the last {} of each reduction", counted(count, "term"))
            }
            Self::Gap(from, to) if to == from + 1 => {
                format!("leaves out term {from} of each reduction")
            }
            Self::Gap(from, to) => {
                format!("leaves out terms {from} to {} of each reduction", to - 1)
            }
            Self::Zeros(count, false) => {
                format!("lets {} of padding into each reduction", counted(count, "zero"))
            }
            Self::Zeros(count, true) => {
                format!("counts {} of padding in each reduction", counted(count, "zero"))
            }
            Self::ShiftedZeros(count) => {
                format!("adds exp(0) for {} in each row", counted(count, "padding lane"))
            }
            Self::Overrun(count) => {
                format!("reads {} past the end of each reduction", counted(count, "term"))
            }
            Self::Repeats(count) => {
                format!("takes the last term of each reduction {} more", counted(count, "time"))
            }
        };
        Account { cause: CauseName::Tail, does, remedy: REMEDY }
    }
}

pub(super) fn choices(traits: &Traits) -> Vec<Choice> {
    let (len, tiles) = (traits.terms, (1..=12).map(|power| 1_usize << power));
    let short: BTreeSet<usize> =
        (1..=8).chain(tiles.clone().flat_map(|tile| [tile, len % tile])).collect();
    let extra: BTreeSet<usize> = (1..=8)
        .chain(tiles.filter(|&tile| tile < 8 * len).map(|tile| len.next_multiple_of(tile) - len))
        .collect();
    let means: &[bool] =
        if traits.divides && !traits.functions { &[false, true] } else { &[false] };
    let mut all = Vec::new();
    for count in short.into_iter().filter(|count| (1..len).contains(count)) {
        all.extend(means.iter().map(|&counted| Tail::Short(count, counted)));
        all.extend(count.is_power_of_two().then_some(Tail::Gap(0, count)));
    }
    all.extend(all_remainder(traits));
    for count in extra.into_iter().filter(|&count| count > 0 && len > 0) {
        all.extend(means.iter().map(|&counted| Tail::Zeros(count, counted)));
        all.extend([Tail::Overrun(count), Tail::Repeats(count)]);
        all.extend(traits.functions.then_some(Tail::ShiftedZeros(count)));
    }
    all.into_iter().map(Choice::Tail).collect()
}

/// Every term is left out, if a sum is so short that a loop over whole vectors or tiles never runs.
pub(in crate::diagnose) fn all_remainder(traits: &Traits) -> Option<Tail> {
    let is_ragged = traits.terms < 64 && !traits.terms.is_multiple_of(8);
    (traits.only_sums() && is_ragged).then_some(Tail::Short(traits.terms, false))
}

/// The runs of terms whose sums come nearest to what is missing: last terms, first terms, and
/// aligned blocks.
pub(in crate::diagnose) fn summing_to(
    terms: impl Iterator<Item = f64>,
    missing: f64,
) -> Vec<Choice> {
    let running = terms.scan(0.0, |sum, term| {
        *sum += term;
        Some(*sum)
    });
    let before: Vec<f64> = [0.0].into_iter().chain(running).collect();
    let len = before.len() - 1;
    let nearest = |runs: &mut dyn Iterator<Item = (usize, usize)>| {
        runs.min_by_key(|&(from, to)| (before[to] - before[from] - missing).abs().to_bits())
    };
    let blocks = (0..len.max(1).ilog2()).filter_map(|power| {
        nearest(&mut (0..len >> power).map(|block| (block << power, (block + 1) << power)))
    });
    let ends =
        [nearest(&mut (1..len).map(|from| (from, len))), nearest(&mut (1..len).map(|to| (0, to)))];
    let tail =
        |(from, to)| if to == len { Tail::Short(len - from, false) } else { Tail::Gap(from, to) };
    ends.into_iter().flatten().chain(blocks).map(tail).map(Choice::Tail).collect()
}

/// Whether the baseline's rows are probabilities (`false`) or their logarithms (`true`).
pub(super) fn probability_rows(mismatch: &Mismatch) -> Option<bool> {
    let slack = 1e-4 + 2.0 * mismatch.format?.epsilon();
    [false, true].into_iter().find(|&logarithmic| {
        let is_whole = |at| (row_mass(mismatch.baseline, at, logarithmic) - 1.0).abs() < slack;
        mismatch.cols() > 1 && mismatch.some_wrong(16).all(is_whole)
    })
}

/// The sum of the probabilities in the row that holds a position.
pub(super) fn row_mass(side: &Tensor, at: usize, logarithmic: bool) -> f64 {
    mass(side, at, (side.shape().last().copied().unwrap_or(1), 1), logarithmic)
}

/// The same along any axis, given its length and its stride.
pub(super) fn mass(side: &Tensor, at: usize, axis: (usize, usize), logarithmic: bool) -> f64 {
    let (length, stride) = axis;
    let first = at - at / stride % length * stride;
    let line = (0..length).map(|step| side.value(first + step * stride));
    line.map(|x| if logarithmic { libm::exp(x) } else { x }).sum()
}

/// Rows of probabilities that are each off by their own factor, all in one direction.
pub(super) fn behind(mismatch: &Mismatch, scale: &Finding) -> Option<Finding> {
    let logarithmic = probability_rows(mismatch).filter(|_| scale.cause == ScaleOrOffset)?;
    let sum = |at| row_mass(mismatch.suspect, at, logarithmic);
    let sums = mismatch.some_wrong(64).map(sum);
    let (least, most) = (sums.clone().fold(f64::INFINITY, f64::min), sums.fold(0.0, f64::max));
    let what = if most < 1.0 { "extra terms joined" } else { "terms are missing from" };
    let renormalised = |at: usize| {
        let (right, sum) = (mismatch.baseline.value(at), sum(at));
        mismatch.explains(at, if logarithmic { right + libm::log(sum) } else { right * sum })
    };
    // One factor for every row is a scale and nothing more.
    let varies =
        most - least > (0.1 * (most - 1.0).abs()).max(2.0 * most * mismatch.format?.epsilon());
    let fits = 2 * mismatch.some_wrong(64).filter(|&at| renormalised(at)).count()
        > mismatch.some_wrong(64).count();
    ((most < 1.0 || least > 1.0) && varies && fits && !scale.proven).then(|| {
        let evidence = format!("The probabilities in a row of the {} sum to {least:.5} to {most:.5}, not 1, so {what} the denominator.", mismatch.side);
        Finding::likely(CauseName::Tail, mismatch.side, scale.size, evidence, REMEDY)
    })
}

/// What missing or extra terms look like with no op: nearly every element is wrong, in a pattern.
pub(super) fn inspect(mismatch: &Mismatch) -> Option<Finding> {
    let is_everywhere = 10 * mismatch.wrong.len() >= 9 * mismatch.len();
    (is_everywhere && !mismatch.faint && mismatch.format.is_some()).then_some(())?;
    let evidence = low_rank(mismatch).or_else(|| missing_share(mismatch))?;
    Some(mismatch.likely(CauseName::Tail, evidence, REMEDY))
}

/// Each term of a matrix product is an outer product, so a few of them make an error of low rank.
fn low_rank(mismatch: &Mismatch) -> Option<String> {
    let rank = rank_of(mismatch, |(suspect, baseline)| suspect - baseline)?;
    // Repeated rows or columns give every difference a low rank.
    rank_of(mismatch, |(_, baseline)| baseline).is_none_or(|own| own > 2 * rank).then(|| {
        let terms = counted(rank, "term");
        format!(
            "The difference is a matrix of rank {rank}, as when a product loses or gains {terms}."
        )
    })
}

/// The rank of a sample of rows and columns, if it is at most half of what it could be.
fn rank_of(mismatch: &Mismatch, element: fn((f64, f64)) -> f64) -> Option<usize> {
    let cols = mismatch.cols();
    let line = |row: usize| {
        spread(cols, 64).map(|col| element(mismatch.values(row * cols + col))).collect()
    };
    let mut matrix: Vec<Vec<f64>> = spread(mismatch.len() / cols, 64).map(line).collect();
    let (most, mut first) = (matrix.len().min(matrix[0].len()) / 2, None);
    for rank in 0..=most {
        let cells = matrix.iter().enumerate().flat_map(|(row, line)| {
            line.iter().enumerate().map(move |(col, x)| (row, col, x.abs()))
        });
        let (row, col, size) =
            cells.max_by(|a, b| a.2.total_cmp(&b.2)).filter(|cell| cell.2.is_finite())?;
        let largest = *first.get_or_insert(size);
        if rank > 0 && size <= (16.0 * mismatch.noise(mismatch.typical)).min(largest / 32.0) {
            return Some(rank);
        }
        let pivot = matrix[row].clone();
        for line in &mut matrix {
            let factor = line[col] / pivot[col];
            line.iter_mut().zip(&pivot).for_each(|(x, pivot)| *x -= factor * pivot);
        }
    }
    None
}

/// What is dropped from a sum of independent terms is a part of the baseline, and none of the rest.
fn missing_share(mismatch: &Mismatch) -> Option<String> {
    let (mut count, mut missing, mut whole, mut shared) = (0.0, 0.0, 0.0, 0.0);
    for (suspect, baseline) in spread(mismatch.len(), 1 << 18).map(|at| mismatch.values(at)) {
        count += 1.0;
        missing += (baseline - suspect).powi(2);
        whole += baseline.powi(2);
        shared += (baseline - suspect) * baseline;
    }
    // A bias is independent of the rest too, and is the same all down a column.
    let (cols, rows) = (mismatch.cols(), mismatch.len() / mismatch.cols());
    let lack = |at: usize| mismatch.values(at).1 - mismatch.values(at).0;
    let column_mean = |col: usize| {
        spread(rows, 64).map(|row| lack(row * cols + col)).sum::<f64>() / rows.min(64) as f64
    };
    let by_column =
        spread(cols, 64).map(|col| column_mean(col).powi(2)).sum::<f64>() / cols.min(64) as f64;
    (rows < 8 || by_column < 0.5 * missing / count).then_some(())?;
    let share = missing / whole;
    (share < 0.4 && share * count > 60.0 && (shared / missing - 1.0).abs() < 0.3).then(|| {
        format!("What the {} lacks is independent of what it holds, as when each sum loses about {} of its terms.", mismatch.side, percent(share))
    })
}
