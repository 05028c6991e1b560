//! The usual ways to accumulate in a narrow type.
//!
//! Their errors depend on the order, so each is tried in the orders that it is used with. The roundings
//! of f32 beneath them seldom matter, and a near match is enough to recognise one.

use crate::Op;

use super::order::{Cut, Fold, Lanes, Order};
use super::recipe::{Account, Choice, Recipe};
use super::replayer::Replayer;
use super::steps;
use crate::Format;
use crate::diagnose::causes::reduced_precision::Held;
use crate::diagnose::causes::reduction_order;

/// With fewer blocks, a narrow accumulator rounds no more often than the steps of a correct kernel.
const FEWEST_BLOCKS: usize = 4;

/// `is_wrong` says whether the output has failed. If not, only attention's noise is wide enough to hide one.
pub(super) fn recipes(replayer: &Replayer, is_wrong: bool) -> Vec<Recipe> {
    let traits = replayer.traits();
    let formats = match replayer.steps.unwrap_or(replayer.format) {
        format @ (Format::F16 | Format::Bf16) => vec![format],
        _ if is_wrong => vec![Format::F16, Format::Bf16],
        _ => Vec::new(),
    };
    let mut all = Vec::new();
    for &format in formats.iter().filter(|_| traits.sums) {
        if replayer.call.op() == Op::Attention {
            let blocks = steps::KEY_BLOCKS.into_iter().chain([1]);
            for block in blocks.filter(|block| block * FEWEST_BLOCKS <= traits.terms) {
                let flash = steps::flash(format, block);
                for base in [flash.without(&flash.0[0]), flash] {
                    all.extend(
                        [Held::Carry, Held::Accumulator]
                            .map(|held| base.with([&Choice::Held(held, format)])),
                    );
                }
            }
        } else if is_wrong {
            let walks = reduction_order::walks(traits).into_iter().take(1);
            for base in [Recipe::default()].into_iter().chain(walks.map(|walk| Recipe(vec![walk])))
            {
                let each = sums(traits.terms).into_iter();
                all.extend(each.map(|(held, order)| {
                    base.with(&[Choice::Held(held, format), Choice::Order(order)])
                }));
            }
        }
    }
    if is_wrong && traits.only_sums() && traits.fuses {
        for (bits, size) in (11..=18).flat_map(|bits| [(bits, 32), (bits, 16)]) {
            all.push(Recipe(vec![
                Choice::Held(Held::Cut(bits), Format::F32),
                Choice::Order(Order::Gulps { size }),
            ]));
        }
    }
    all
}

fn sums(len: usize) -> Vec<(Held, Order)> {
    let powers =
        |least: u32| (least..=12).map(|power| 1_usize << power).filter(move |&power| power < len);
    let blocks = |size| Order::Blocks { cut: Cut::Every(size), within: None, fold: Fold::InOrder };
    let mut all = vec![(Held::Products, Order::Forward)];
    for held in [Held::Accumulator, Held::Terms] {
        all.extend([Order::Forward, Order::Reversed].map(|order| (held, order)));
        all.extend([Order::Halves { leaf: 1, up: false }].map(|order| (held, order)));
        all.extend(powers(1).map(|count| (held, Order::Lanes(Lanes::new(count, Fold::Halving)))));
    }
    for held in [Held::Lanes, Held::Splits] {
        all.extend(powers(1).map(|count| (held, Order::Lanes(Lanes::new(count, Fold::InOrder)))));
    }
    let mut sizes: Vec<usize> =
        powers(2).chain((2..=8).chain([16, 32]).map(|parts| len.div_ceil(parts))).collect();
    sizes.sort_unstable();
    sizes.dedup();
    for held in [Held::Splits, Held::Partials, Held::Carry, Held::Lanes] {
        all.extend(sizes.iter().map(|&size| (held, blocks(size))));
    }
    all
}

/// A recipe's fault, with the order that it was found in.
pub(super) fn account(replayer: &Replayer, recipe: &Recipe) -> Account {
    let fault = recipe.0.iter().find(|choice| !choice.is_benign()).unwrap_or(&recipe.0[0]);
    let mut account = replayer.account_of(fault, false);
    let order =
        recipe.0.iter().find(|choice| matches!(choice, Choice::Order(_) | Choice::Formula(_)));
    account.does.extend(order.map(|order| format!(", and {}", replayer.account(order).does)));
    account
}
