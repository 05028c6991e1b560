//! An input or the output was read with other strides.

use std::ops::Range;

use congruence_schema::CauseName::{self, IndexError, Layout};
use itertools::{Itertools, iproduct};

use super::index_error;
use crate::Call;
use crate::diagnose::{Account, Choice, ENOUGH_BITS, Finding, Mismatch, View, counted};
use crate::float::simd::widest;
use crate::tensor::decode::{RUN, in_parts};

const REMEDY: &str = "Check the strides and leading dimensions that the kernel assumes, and make each tensor contiguous before it is passed or saved.";

/// An input that is walked wrongly.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::diagnose) struct Misread {
    pub input: &'static str,
    pub view: View,
    cause: CauseName,
}

impl Misread {
    pub(in crate::diagnose) fn account(&self) -> Account {
        let remedy = if self.cause == Layout { REMEDY } else { index_error::REMEDY };
        Account::new(self.cause, format!("reads {} {}", self.input, self.view.manner), remedy)
    }
}

pub(super) fn choices(call: &Call) -> Vec<Choice> {
    let lengths: Vec<usize> = call.inputs().flat_map(|(_, input)| input.shape().to_vec()).collect();
    let mut all = Vec::new();
    for (input, tensor) in call.inputs().filter(|(_, tensor)| tensor.len() > 1) {
        let misread = |cause| move |view| Choice::Misread(Misread { input, view, cause });
        all.extend(views(tensor.shape(), &lengths).into_iter().map(misread(Layout)));
        all.extend(index_error::views(tensor.shape()).into_iter().map(misread(IndexError)));
    }
    all
}

/// Every other order of the axes, and rows at another pitch. `lengths` may be mistaken for that.
fn views(shape: &[usize], lengths: &[usize]) -> Vec<View> {
    let long: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    let mut orders = vec![(0..shape.len()).collect::<Vec<_>>()];
    // Past five axes the orders are too many, so only the last five move.
    let long = &long[long.len().saturating_sub(5)..];
    for (count, &next) in long.iter().enumerate() {
        for (mut order, &earlier) in iproduct!(orders.clone(), &long[..count]) {
            order.swap(earlier, next);
            orders.push(order);
        }
    }
    let mut views: Vec<View> =
        orders[1..].iter().flat_map(|order| View::permuted(shape, order)).collect();
    let (len, cols) = (shape.iter().product::<usize>(), shape.last().copied().unwrap_or(1));
    if cols > 1 && len > cols {
        let padded = (1..=8).map(|power| cols.next_multiple_of(1 << power));
        let near = cols.saturating_sub(4).max(1)..=cols + 4;
        let pitches = lengths.iter().copied().chain(padded).chain(near).filter(|&it| it != cols);
        views.extend(pitches.sorted().dedup().map(|pitch| View::pitched(len, cols, pitch)));
    }
    views
}

/// The output holds the right values with other strides.
pub(super) fn inspect(mismatch: &Mismatch) -> Option<Finding> {
    let (len, cols) = (mismatch.len(), mismatch.cols());
    let mut all = views(mismatch.shape(), mismatch.shape());
    // A flat dump, or the last axis, may be a matrix that was never given its shape.
    for rows in (2..cols.min(4096)).filter(|rows| cols % rows == 0 && (len == cols || *rows == 2)) {
        all.extend(if len == cols {
            View::permuted(&[rows, cols / rows], &[1, 0])
        } else {
            View::permuted(&[len / cols, rows, cols / rows], &[0, 2, 1])
        });
    }
    let gathered = all.iter().find_map(|view| {
        let found = mismatch.test_view(view)?;
        Some(mismatch.matched(Layout, &format!("read {}", view.manner), found, REMEDY))
    });
    let written_apart = |pitch: usize| {
        let found = mismatch.test(|at| {
            (at % pitch < cols).then(|| mismatch.baseline.value(at / pitch * cols + at % pitch))
        })?;
        let how = format!("written with rows {pitch} elements apart in place of {cols}");
        Some(mismatch.matched(Layout, &how, found, REMEDY))
    };
    let pitches = (1..=8).map(|power| cols.next_multiple_of(1 << power)).chain([cols + 1]);
    gathered.or_else(|| pitches.filter(|&pitch| pitch > cols && len > cols).find_map(written_apart))
}

/// The wrong elements hold each other's values, in no order that strides give.
pub(super) fn inspect_permutation(mismatch: &Mismatch) -> Option<Finding> {
    let key =
        |bits: u64| bits.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(bits | 1);
    let digest = |side: &crate::Tensor| {
        let part = |places: Range<usize>| {
            let (mut values, mut sum) = ([0.0; RUN], 0_u64);
            for from in places.clone().step_by(RUN) {
                let values = &mut values[..RUN.min(places.end - from)];
                side.decode(from, values);
                widest(
                    #[inline(always)]
                    || {
                        for x in &*values {
                            sum = sum.wrapping_add(key(x.to_bits()));
                        }
                    },
                );
            }
            sum
        };
        in_parts(side.len(), 1, part).into_iter().fold(0, u64::wrapping_add)
    };
    let bits = mismatch.bits_each(true, 1);
    let telling = mismatch.wrong.len() as f64 * bits >= ENOUGH_BITS && bits > 2.0;
    (telling && !mismatch.faint && digest(mismatch.suspect) == digest(mismatch.baseline))
        .then_some(())?;
    let evidence = format!(
        "The {} holds exactly the values of {}, with {} in other places.{}",
        mismatch.side,
        mismatch.against,
        counted(mismatch.wrong.len(), "element"),
        index_error::example(mismatch),
    );
    let remedy = "Check the tiling, swizzle or packing that the output is stored in.";
    Some(mismatch.likely(Layout, evidence, remedy))
}
