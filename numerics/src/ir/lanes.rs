//! Operations on lists with one lane for each thread. A shorter list repeats.

use std::borrow::Cow;

use super::{Operation, Type};
use crate::float::simd::{tabulated, widest};

/// How many neighbouring lanes of a load are looked at together.
const GROUP: usize = 16;

/// A truth value has these two bits.
pub(super) const TRUE: i32 = 1;
pub(super) const IN_DOUBT: i32 = 2;

#[inline(always)]
pub(crate) fn each<T: Copy, R>(x: &[T], function: impl Fn(T) -> R) -> Vec<R> {
    x.iter().map(|&x| function(x)).collect()
}

#[inline(always)]
pub(crate) fn each_pair<T: Copy, R>(a: &[T], b: &[T], function: impl Fn(T, T) -> R) -> Vec<R> {
    a.iter().zip(b).map(|(&a, &b)| function(a, b)).collect()
}

#[inline]
pub(super) fn repeated<T: Copy>(lanes: &[T], len: usize) -> Cow<'_, [T]> {
    match lanes {
        _ if lanes.len() == len => Cow::Borrowed(lanes),
        &[only] => Cow::Owned(vec![only; len]),
        _ => Cow::Owned(lanes.repeat(len / lanes.len())),
    }
}

/// An operation on two truth values, whole numbers or words. `kind` is that of the first.
pub(super) fn of_wholes(operation: Operation, kind: Type, a: &[i32], b: &[i32]) -> Vec<i32> {
    use Operation::*;
    let both = || [a, b].map(|it| repeated(it, a.len().max(b.len())));
    macro_rules! pairs {
        ($function:expr) => {
            broadcast(a, b, $function)
        };
    }
    macro_rules! unsigned {
        ($function:expr) => {
            pairs!(|a, b| u32::cast_signed($function(a.cast_unsigned(), b.cast_unsigned())))
        };
    }
    match (operation, kind) {
        (Div, Type::Word) => unsigned!(|a: u32, b| a.checked_div(b).unwrap_or(0)),
        (Rem, Type::Word) => unsigned!(|a: u32, b| a.checked_rem(b).unwrap_or(0)),
        (Less, Type::Word) | (Inside, _) => unsigned!(|a, b| u32::from(a < b)),
        (AtMost, Type::Word) => unsigned!(|a, b| u32::from(a <= b)),
        (ShiftRight, Type::Word) => unsigned!(u32::wrapping_shr),
        (Add, _) => pairs!(i32::wrapping_add),
        (Sub, _) => pairs!(i32::wrapping_sub),
        (Mul, _) => pairs!(i32::wrapping_mul),
        (Div, _) => tabulated(
            both().each_ref().map(|it| &it[..]),
            #[inline(always)]
            |[a, b]| divided(a, b).0,
        ),
        (Rem, _) => tabulated(
            both().each_ref().map(|it| &it[..]),
            #[inline(always)]
            |[a, b]| divided(a, b).1,
        ),
        (Less, _) => pairs!(|a, b| (a < b).into()),
        (AtMost, _) => pairs!(|a, b| (a <= b).into()),
        (Equal, _) => pairs!(|a, b| (a == b).into()),
        (And, _) => pairs!(|a, b| a & b | (a | b) & IN_DOUBT),
        (Or | BitOr, _) => pairs!(|a, b| a | b),
        (BitAnd, _) => pairs!(|a, b| a & b),
        (BitXor, _) => pairs!(|a, b| a ^ b),
        (ShiftLeft, _) => pairs!(|a, by| a << (by & 31)),
        (ShiftRight, _) => pairs!(|a, by| a >> (by & 31)),
        _ => unreachable!("{operation:?} makes no whole number of whole numbers"),
    }
}

/// As [`each_pair`], where either list may be the shorter.
#[inline(always)]
fn broadcast(a: &[i32], b: &[i32], function: impl Fn(i32, i32) -> i32) -> Vec<i32> {
    let (period, len) = (a.len().min(b.len()), a.len().max(b.len()));
    if let (&[a], &[b]) = (a, b) {
        return vec![function(a, b)];
    }
    if len < 4 * GROUP || (2..GROUP).contains(&period) {
        return each_pair(&repeated(a, len), &repeated(b, len), function);
    }
    let mut all = vec![0; len];
    let out = &mut all[..];
    widest(
        #[inline(always)]
        move || match (a, b) {
            (_, &[b]) => {
                for (out, &a) in out.iter_mut().zip(a) {
                    *out = function(a, b);
                }
            }
            (&[a], _) => {
                for (out, &b) in out.iter_mut().zip(b) {
                    *out = function(a, b);
                }
            }
            _ => {
                for (out, from) in out.chunks_mut(period).zip((0..).step_by(period)) {
                    let (a, b) =
                        (&a[from % a.len()..][..out.len()], &b[from % b.len()..][..out.len()]);
                    for at in 0..out.len() {
                        out[at] = function(a[at], b[at]);
                    }
                }
            }
        },
    );
    all
}

/// The quotient toward zero and the remainder, or zeros unless `b` is positive. Vectors cannot divide
/// integers, but the whole number nearest to the quotient in f64 is at most one too far.
#[inline(always)]
fn divided(a: i32, b: i32) -> (i32, i32) {
    let nearest = (f64::from(a) / f64::from(b) + (3_u64 << 51) as f64).to_bits() as i32;
    let left = a.wrapping_sub(nearest.wrapping_mul(b));
    let back = i32::from((a > 0) & (left < 0)) - i32::from((a < 0) & (left > 0));
    if b > 0 {
        (nearest.wrapping_sub(back), left.wrapping_add(back.wrapping_mul(b)))
    } else {
        (0, 0)
    }
}

/// Whether each offset follows the one before.
pub(super) fn is_run(offsets: &[i32]) -> bool {
    let steps = || offsets.iter().zip(&offsets[1..]).map(|(a, b)| b.wrapping_sub(*a));
    // The fold has no branch, so that it is vectorised.
    offsets[offsets.len() - 1].wrapping_sub(offsets[0]) as usize == offsets.len() - 1
        && steps().fold(0, |apart, step| apart | step ^ 1) == 0
}

/// The elements at some offsets, or zero outside. Neighbouring threads mostly read one element, or a run.
pub(super) fn gathered(given: &[f32], offsets: &[i32]) -> Vec<f32> {
    let (one, from) = (
        |at: i32| given.get(at as usize).copied().unwrap_or(0.0),
        |at: i32| given.get(at as usize..).unwrap_or_default(),
    );
    if offsets.len() < GROUP {
        return each(offsets, one);
    }
    if let Some(run) = from(offsets[0]).get(..offsets.len()).filter(|_| is_run(offsets)) {
        return run.to_vec();
    }
    let mut all = vec![0.0; offsets.len()];
    let ((groups, rest), (outs, last)) = (offsets.as_chunks::<GROUP>(), all.as_chunks_mut());
    widest(
        #[inline(always)]
        || {
            for (out, offsets) in outs.iter_mut().zip(groups) {
                let (mut unlike, mut apart) = (0, 0);
                for (lane, offset) in offsets.iter().enumerate() {
                    let step = offset.wrapping_sub(offsets[0]);
                    (unlike, apart) = (unlike | step, apart | step ^ lane as i32);
                }
                match from(offsets[0]).first_chunk() {
                    Some(run) if apart == 0 => *out = *run,
                    _ if unlike == 0 => *out = [one(offsets[0]); GROUP],
                    _ => out.iter_mut().zip(offsets).for_each(|(out, &at)| *out = one(at)),
                }
            }
        },
    );
    last.iter_mut().zip(rest).for_each(|(out, &at)| *out = one(at));
    all
}

/// Combines each thread's terms, and its result so far if there is one. Neighbours are combined first,
/// which keeps their order and lets each step take many lanes.
pub(super) fn folded<T: Copy>(
    so_far: &[T],
    terms: &[T],
    threads: usize,
    combine: impl Fn(&[T], &[T]) -> Vec<T>,
) -> Vec<T> {
    let mut turns = [so_far, terms].concat();
    while turns.len() > threads {
        let pairs = turns.chunks_exact(2 * threads);
        let half = |from: usize| match threads {
            1 => each(turns.as_chunks::<2>().0, |pair| pair[from]),
            _ => Vec::from_iter(pairs.clone().flat_map(|pair| &pair[from..][..threads]).copied()),
        };
        turns = [&combine(&half(0), &half(threads)), pairs.remainder()].concat();
    }
    turns
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_load_gives_each_lane_its_own_element_or_zero() {
        let given = Vec::from_iter((1..=100_u8).map(f32::from));
        let (runs, same) = ((-20..130).chain(90..110).chain(3..40), [7; 40].into_iter());
        let mixed = Vec::from_iter(runs.chain(same).chain([-1; 33]).chain((0..50).rev()));
        // The last has the ends of a run, and is none.
        let mut swapped = Vec::from_iter(0..64);
        swapped.swap(20, 21);
        for offsets in (0..17).map(|skip| &mixed[skip..]).chain([&mixed[20..90], &swapped]) {
            let due = |at: i32| if (0..100).contains(&at) { at as f32 + 1.0 } else { 0.0 };
            assert_eq!(super::gathered(&given, offsets), super::each(offsets, due));
        }
    }

    #[test]
    fn division_in_f64_gives_the_integers_own_results() {
        let near = |x: i32| (-3..=3).filter_map(move |by| x.checked_add(by));
        let sizes = [0, 7, 1_000, 46_341, 1 << 24, 715_827_883, 1 << 30, i32::MAX];
        let all = || sizes.into_iter().flat_map(|x| near(x).chain(near(-x)));
        for (a, b) in itertools::iproduct!(all(), all()) {
            assert_eq!(
                super::divided(a, b),
                if b > 0 { (a / b, a % b) } else { (0, 0) },
                "{a} {b}"
            );
        }
    }
}
