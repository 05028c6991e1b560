//! The usual ways to accumulate in a narrow type.
//!
//! Their errors depend on the order, so each is tried in the orders that it is used with. The roundings
//! of f32 beneath them seldom matter, and a near match is enough to recognise one.

use itertools::{Itertools, iproduct};

use super::order::{Cut, Fold, Order};
use super::{Account, Choice, Recipe, Replayer, steps};
use crate::diagnose::causes::{Held, reduction_order};
use crate::{Format, Op};

/// With fewer blocks, a narrow accumulator rounds no more often than the steps of a correct kernel.
const FEWEST_BLOCKS: usize = 4;

/// `is_wrong` says whether the output has failed. If not, only attention's noise is wide enough to hide one.
pub(super) fn recipes(replayer: &Replayer, is_wrong: bool) -> Vec<Recipe> {
    let traits = &replayer.traits;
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
                let bases = [flash.without(&flash.0[0]), flash];
                for (base, held) in iproduct!(bases, [Held::Carry, Held::Accumulator]) {
                    all.push(base.with([&Choice::Held(held, format)]));
                }
            }
        } else if is_wrong {
            let walks = reduction_order::walks(traits).into_iter().take(1);
            let bases = [Recipe::default()].into_iter().chain(walks.map(|walk| Recipe(vec![walk])));
            for (base, (held, order)) in iproduct!(bases, sums(traits.terms)) {
                all.push(base.with(&[Choice::Held(held, format), Choice::Order(order)]));
            }
        }
    }
    if is_wrong && traits.only_sums() && traits.fuses {
        for (bits, size) in iproduct!(11..=18, [32, 16]) {
            let cut = Choice::Held(Held::Cut(bits), Format::F32);
            all.push(Recipe(vec![cut, Choice::Order(Order::Gulps { size })]));
        }
    }
    all
}

fn sums(len: usize) -> Vec<(Held, Order)> {
    let powers =
        |least: u32| (least..=12).map(|power| 1_usize << power).filter(move |&power| power < len);
    let lanes = |fold| powers(1).map(move |count| Order::lanes(count, fold));
    let plain = [Order::Forward, Order::Reversed, Order::Halves { leaf: 1, up: false }];
    let sizes = powers(2).chain((2..=8).chain([16, 32]).map(|parts| len.div_ceil(parts)));
    let blocks = sizes.sorted().dedup().map(|size| Order::blocks(Cut::Every(size), Fold::InOrder));
    let mut all = vec![(Held::Products, Order::Forward)];
    let chains = plain.into_iter().chain(lanes(Fold::Halving));
    all.extend(iproduct!([Held::Accumulator, Held::Terms], chains));
    all.extend(iproduct!([Held::Lanes, Held::Splits], lanes(Fold::InOrder)));
    all.extend(iproduct!([Held::Splits, Held::Partials, Held::Carry, Held::Lanes], blocks));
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
