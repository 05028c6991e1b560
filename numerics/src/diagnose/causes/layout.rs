//! An input or the output was read with other strides.

use congruence_schema::CauseName::{self, IndexError, Layout};

use super::index_error;
use crate::Call;
use crate::diagnose::finding::Finding;
use crate::diagnose::mismatch::Mismatch;
use crate::diagnose::replay::{Account, Choice};
use crate::diagnose::view::View;
use crate::diagnose::{ENOUGH_BITS, counted};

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
        Account {
            cause: self.cause,
            does: format!("reads {} {}", self.input, self.view.manner),
            remedy,
        }
    }
}

pub(super) fn choices(call: &Call) -> Vec<Choice> {
    let lengths: Vec<usize> = call.inputs().flat_map(|(_, input)| input.shape().to_vec()).collect();
    let mut all = Vec::new();
    for (input, tensor) in call.inputs().filter(|(_, tensor)| tensor.len() > 1) {
        let strided = views(tensor.shape(), &lengths).into_iter().map(|view| (view, Layout));
        let displaced =
            index_error::views(tensor.shape()).into_iter().map(|view| (view, IndexError));
        all.extend(
            strided
                .chain(displaced)
                .map(|(view, cause)| Choice::Misread(Misread { input, view, cause })),
        );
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
        let swapped = |order: &Vec<usize>, &earlier: &usize| {
            let mut order = order.clone();
            order.swap(earlier, next);
            order
        };
        let more = orders
            .iter()
            .flat_map(|order| long[..count].iter().map(move |earlier| swapped(order, earlier)));
        orders.extend(more.collect::<Vec<_>>());
    }
    let mut views: Vec<View> =
        orders[1..].iter().flat_map(|order| View::permuted(shape, order)).collect();
    let (len, cols) = (shape.iter().product::<usize>(), shape.last().copied().unwrap_or(1));
    if cols > 1 && len > cols {
        let padded = (1..=8).map(|power| cols.next_multiple_of(1 << power));
        let mut pitches: Vec<usize> = lengths
            .iter()
            .copied()
            .chain(padded)
            .chain(cols.saturating_sub(4).max(1)..=cols + 4)
            .collect();
        pitches.sort_unstable();
        pitches.dedup();
        views.extend(
            pitches
                .into_iter()
                .filter(|&pitch| pitch != cols)
                .map(|pitch| View::pitched(len, cols, pitch)),
        );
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
        let found = mismatch
            .test(|at| view.source(at, len).map(|source| mismatch.baseline.value(source)))?;
        Some(mismatch.matched(Layout, &format!("read {}", view.manner), found, REMEDY))
    });
    let written_apart = |pitch: usize| {
        let found = mismatch.test(|at| {
            (at % pitch < cols).then(|| mismatch.baseline.value(at / pitch * cols + at % pitch))
        })?;
        Some(mismatch.matched(
            Layout,
            &format!("written with rows {pitch} elements apart in place of {cols}"),
            found,
            REMEDY,
        ))
    };
    let pitches = (1..=8).map(|power| cols.next_multiple_of(1 << power)).chain([cols + 1]);
    gathered.or_else(|| pitches.filter(|&pitch| pitch > cols && len > cols).find_map(written_apart))
}

/// The wrong elements hold each other's values, in no order that strides give.
pub(super) fn inspect_permutation(mismatch: &Mismatch) -> Option<Finding> {
    let key =
        |bits: u64| bits.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(bits | 1);
    let digest = |side: &crate::Tensor| {
        side.values().fold(0_u64, |sum, x| sum.wrapping_add(key(x.to_bits())))
    };
    let telling = mismatch.wrong.len() as f64 * mismatch.bits_each(true, 1) >= ENOUGH_BITS
        && !mismatch.is_faint();
    (telling
        && mismatch.bits_each(true, 1) > 2.0
        && digest(mismatch.suspect) == digest(mismatch.baseline))
    .then(|| {
        let evidence = format!(
            "The {} holds exactly the values of {}, with {} in other places.{}",
            mismatch.side,
            mismatch.against,
            counted(mismatch.wrong.len(), "element"),
            index_error::example(mismatch).unwrap_or_default(),
        );
        Finding::likely(
            Layout,
            mismatch.side,
            mismatch.largest_error(),
            evidence,
            "Check the tiling, swizzle or packing that the output is stored in.",
        )
    })
}
