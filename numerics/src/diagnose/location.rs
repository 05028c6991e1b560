//! Where the wrong elements lie: in which rows, heads, tiles or range of values.

use congruence_schema::Real;
use itertools::Itertools;

use super::{Mismatch, percent};
use crate::tensor::places::spread;
use crate::tensor::regions::{self, summable};

/// The share of the wrong elements that a place must hold.
const MOST: f64 = 0.95;

/// A place that is more of the output than this says nothing.
const WIDEST: f64 = 0.7;

summable! {
    Counts {
        wrong,
        all,
    }
}

/// Words that follow "lie", unless the wrong elements are all over the output.
pub(super) fn of(mismatch: &Mismatch) -> Option<String> {
    let places = [in_regions(mismatch), in_a_range(mismatch)].into_iter().flatten();
    let (share, place) = places.min_by(|a, b| a.0.total_cmp(&b.0))?;
    (share <= WIDEST).then_some(place)
}

/// The same, if they lie in some regions and not in a range of values.
pub(super) fn in_part(mismatch: &Mismatch) -> Option<String> {
    of(mismatch).filter(|place| place.starts_with("in "))
}

/// The regions of one partition that hold them, and what that description costs as a share of the output.
fn in_regions(mismatch: &Mismatch) -> Option<(f64, String)> {
    let (wrong, len) = (mismatch.wrong.len() as f64, mismatch.len() as f64);
    (MOST * wrong <= WIDEST * len).then_some(())?;
    let counts = |at| Counts { wrong: f64::from(mismatch.wrong.contains(at)), all: 1.0 };
    let sums = regions::sums(mismatch.shape(), counts);
    let cover = |(partition, counts): &(regions::Partition, Vec<Counts>)| {
        let mut numbers = counts.iter().positions(|it| it.wrong > 0.0).collect_vec();
        numbers.sort_by(|&a, &b| counts[b].wrong.total_cmp(&counts[a].wrong));
        let (fullest, mut taken, mut kept) =
            (counts[*numbers.first()?].wrong, Counts::default(), 0);
        // Past the share that must be held, a region joins only if it is as plainly at fault.
        while let Some(&next) = numbers.get(kept)
            && (taken.wrong < MOST * wrong || 8.0 * counts[next].wrong > fullest)
        {
            taken += counts[next];
            kept += 1;
        }
        numbers.truncate(kept);
        numbers.sort_unstable();
        // Scattered elements fit some list of regions too, which says nothing.
        let runs = numbers.chunk_by(|a, b| a + 1 == *b).count() as f64;
        (taken.wrong >= 4.0 * runs).then_some(())?;
        let mut place = format!("in {}", partition.name(&numbers));
        if taken.wrong < wrong {
            place += &format!(", but for {}", percent(1.0 - taken.wrong / wrong));
        }
        Some((taken.all / len * (1.0 + runs.ln() / 4.0), place))
    };
    sums.iter().skip(1).filter_map(cover).min_by(|a, b| a.0.total_cmp(&b.0))
}

/// The range of arguments, or else of right values, that holds them, and its share of the output.
fn in_a_range(mismatch: &Mismatch) -> Option<(f64, String)> {
    let unary = mismatch.comparison.call.filter(|call| call.is_unary());
    let x = unary.and_then(|call| call.inputs().next());
    let (name, values) = x.unwrap_or(("the right value", mismatch.baseline));
    (mismatch.wrong.len() >= 8).then_some(())?;
    let range = |size: fn(f64) -> f64, subject: String| {
        let ends = |places: &mut dyn Iterator<Item = usize>| {
            let sizes = places.map(|at| size(values.value(at))).filter(|x| x.is_finite());
            sizes.minmax_by(f64::total_cmp).into_option()
        };
        let share = |(least, most): (f64, f64)| {
            let sample = spread(mismatch.len(), 4096).map(|at| size(values.value(at)));
            sample.clone().filter(|x| (least..=most).contains(x)).count() as f64
                / sample.count() as f64
        };
        // More elements can only widen the range.
        ends(&mut mismatch.some_wrong(256)).is_none_or(|it| share(it) <= WIDEST).then_some(())?;
        let (least, most) = ends(&mut mismatch.wrong())?;
        let share = share((least, most));
        Some((share, format!("where {subject} is from {} to {}", Real(least), Real(most))))
    };
    let ranges = [range(|x| x, name.to_owned()), range(f64::abs, format!("the size of {name}"))];
    ranges.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0))
}
