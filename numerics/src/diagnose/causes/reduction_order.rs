//! The same terms in another order.

use congruence_schema::CauseName::{ApproximateFunction, ReductionOrder};
use itertools::iproduct;

use crate::Format;
use crate::compare::Pair;
use crate::diagnose::replay::order::Fold::{Halving, InOrder, Pairs};
use crate::diagnose::replay::order::{Bundle, Cut, Fold, Lanes, Odd, Order};
use crate::diagnose::{Account, Choice, Comparison, Finding, Traits, spread};

const REMEDY: &str = "Neither order is a bug. For the same bits, sum in the same order on both sides; otherwise hold both to the bound.";

const FOLDS: [Fold; 3] = [Halving, InOrder, Pairs];

/// Where a dot product's bias goes, if not last.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Bias {
    First,
    BeforeBlocks,
}

impl Bias {
    pub(in crate::diagnose) fn account(self) -> Account {
        account(match self {
            Self::First => "starts from the bias",
            Self::BeforeBlocks => "adds each block's sum to the bias",
        })
    }
}

pub(in crate::diagnose) fn account(does: impl Into<String>) -> Account {
    Account::new(ReductionOrder, does, REMEDY)
}

pub(in crate::diagnose) fn channels(block: usize) -> Account {
    account(format!("takes {block} channels at each kernel position"))
}

/// Wider arithmetic, or other brackets, is blamed on whatever rounds most in the op.
fn by_op(traits: &Traits, does: &str, remedy: &'static str) -> Account {
    Account::new(if traits.sums { ReductionOrder } else { ApproximateFunction }, does, remedy)
}

pub(in crate::diagnose) fn wide(traits: &Traits) -> Account {
    let remedy =
        "Neither is a bug: f32 arithmetic cannot give the bits of f64. Hold both to the bound.";
    by_op(traits, "computes in f64 and rounds once", remedy)
}

pub(in crate::diagnose) fn single_attributes(traits: &Traits) -> Account {
    let remedy =
        "Neither is a bug. For the same bits, pass the attribute in one type on both sides.";
    by_op(traits, "rounds its attributes to f32", remedy)
}

pub(in crate::diagnose) fn regrouped(traits: &Traits, grouping: usize) -> Account {
    let does = traits.groupings[grouping];
    let remedy = "Both forms are correct. For the same bits, write the formula with the same brackets on both sides.";
    // A reciprocal or an rsqrt is another way to divide.
    if does.starts_with("multiplies") {
        Account::new(ApproximateFunction, does, remedy)
    } else {
        by_op(traits, does, remedy)
    }
}

pub(super) fn biases(traits: &Traits) -> Vec<Choice> {
    let others = [Bias::First, Bias::BeforeBlocks].into_iter();
    others.filter(|_| traits.bias).map(Choice::Bias).collect()
}

/// A convolution's other walks: channels last, and channels in blocks.
pub(in crate::diagnose) fn walks(traits: &Traits) -> Vec<Choice> {
    let blocks = [8, 16, 4, 32].into_iter().filter(|&block| block < traits.channels);
    let blocks = [traits.channels].into_iter().chain(blocks);
    blocks.filter(|&block| block > 1).map(Choice::Channels).collect()
}

/// The orders to try on every recipe, and the many more to try on the likeliest.
pub(in crate::diagnose) fn orders(traits: &Traits) -> (Vec<Choice>, Vec<Choice>) {
    let len = if traits.sums { traits.terms } else { 0 };
    let [common, rare] = [common(len), rare(len)]
        .map(|orders| orders.into_iter().filter(|&order| len > 1 && order != traits.order));
    let common: Vec<Choice> = common.map(Choice::Order).collect();
    let rare = rare.map(Choice::Order).filter(|order| !common.contains(order)).collect();
    (common, rare)
}

fn powers(below: usize) -> impl Iterator<Item = usize> + Clone {
    [32, 8, 4, 16, 256, 64, 128, 2, 512, 1024].into_iter().filter(move |&power| power < below)
}

/// Consecutive blocks of one size, added in order.
fn blocks(size: usize) -> Order {
    Order::blocks(Cut::Every(size), InOrder)
}

fn common(len: usize) -> Vec<Order> {
    let mut all = vec![Order::Forward, Order::Exact, Order::Reversed, Order::Numpy];
    all.extend([8, 16, 4, 1].map(|width| Order::Cascade { width }));
    all.extend([false, true].map(|up| Order::Halves { leaf: 1, up }));
    all.extend([Pairs, Halving].map(|fold| Order::blocks(Cut::Every(1), fold)));
    all.extend(iproduct!(powers(len), FOLDS).map(|(count, fold)| Order::lanes(count, fold)));
    all.extend(powers(len).chain([192, 384]).filter(|&size| size < len).map(blocks));
    all.extend([2, 4, 8].map(|count| blocks(len.div_ceil(count).max(1))));
    all.extend([Order::Kahan, Order::Neumaier]);
    all
}

fn rare(len: usize) -> Vec<Order> {
    let mut all = Vec::new();
    for count in powers(len) {
        let warps = [32, 64].into_iter().filter(|&size| size < count).map(Bundle::Warps);
        let widths = [8, 16, 4, 2].into_iter().filter(|&width| width < count && count <= 8 * width);
        let firsts = iproduct!(warps.chain(widths.map(Bundle::Vectors)), FOLDS).map(Some);
        for (first, last) in iproduct!([None].into_iter().chain(firsts), FOLDS) {
            // Only a GPU's threads load several terms at a time.
            let runs: &[usize] =
                if matches!(first, Some((Bundle::Vectors(_), _))) { &[1] } else { &[1, 4, 2, 8] };
            for &run in runs.iter().filter(|&&run| run * count < len || run == 1) {
                let lanes =
                    |scalar_rest| Order::Lanes(Lanes { count, run, first, last, scalar_rest });
                all.push(lanes(false));
                all.extend((!len.is_multiple_of(run * count)).then(|| lanes(true)));
            }
        }
    }
    for count in (2..=16).chain([32, 64, 128]).filter(|&count| count < len) {
        let mut cuts = vec![Cut::Every(len.div_ceil(count))];
        if !len.is_multiple_of(count) {
            cuts.extend([Odd::Spread, Odd::First, Odd::Last].map(|odd| Cut::Parts(count, odd)));
        }
        all.extend(iproduct!(cuts, FOLDS).map(|(cut, fold)| Order::blocks(cut, fold)));
    }
    for size in (2..=16).map(|step| 64 * step).filter(|&size| size < len) {
        all.extend([1, 4, 8, 16].map(|step| Order::blocks(Cut::Balanced(size, step), InOrder)));
    }
    for size in powers(len) {
        all.extend([Pairs, Halving].map(|fold| Order::blocks(Cut::Every(size), fold)));
        all.extend([false, true].map(|up| Order::Halves { leaf: size, up }));
        all.extend((size <= 32).then_some(Order::Gulps { size }));
        for (count, fold) in iproduct!(powers(size + 1), FOLDS) {
            let within = Some(Lanes::new(count, fold));
            all.push(Order::Blocks { cut: Cut::Every(size), within, fold: InOrder });
        }
    }
    let sizes = (3..1024).chain((11..20).map(|power| 1 << power));
    all.extend(sizes.filter(|&size| size < len).map(blocks));
    all
}

/// Whether the two sides of each row are one factor apart, but for a last rounding on each. Two
/// softmaxes are if they have the same exponentials, whatever their sums.
pub(super) fn differ_by_row_factors(pair: Pair, unit: usize, format: Format) -> bool {
    spread(pair.len() / unit, 256).all(|row| {
        let values =
            (row * unit..(row + 1) * unit).map(|at| (pair.ours.value(at), pair.stock.value(at)));
        let ratios = values.filter(|&(a, b)| a.min(b) >= format.least_normal()).map(|(a, b)| a / b);
        let (least, most) =
            (ratios.clone().fold(f64::INFINITY, f64::min), ratios.fold(0.0, f64::max));
        most - least <= 2.0 * format.epsilon()
    })
}

pub(super) fn presumed(comparison: &Comparison) -> Finding {
    let why = "as two orders of one sum would. None of the orders that were tried gives both";
    super::unexplained::by_extent(comparison, ReductionOrder, why, REMEDY)
}
