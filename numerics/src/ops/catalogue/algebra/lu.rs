//! Gaussian elimination with partial pivoting, as LAPACK's getrf stores it.

use congruence_schema::Suite;

use super::{DENSE, Definition, all_finite, given, nightly, quick, roundings};
use crate::draw::{Fill, Structure, Template, with_each};
use crate::float::matrix::{LAST_STEPS, Matrix, misfit};
use crate::float::{ROUNDOFF, UNDERFLOW};
use crate::{Attribute, Call, Tensor, Truth};

/// How many times the roundings of its own sum an element of a remainder may be off. Earlier ones add to those.
const INHERITED: f64 = 16.0;

pub(in crate::ops) const OPS: &[Definition] = &[Definition {
    name: "lu_factor",
    meaning: "L below the diagonal and U on and above it, where L·U is a with each row i swapped in turn with row pivots[i]. L has ones on its diagonal, and no larger element.",
    outputs: &["lu[rows..., n, m]", "pivots[rows..., n]: int32"],
    scratch: &["work[rows..., n, wide]"],
    attributes: &[Attribute::switch("one_based", false)],
    sizes: &[("terms", "n"), ("steps", "n"), ("wide", "m + 1")],
    // The last column keeps the pivots.
    formula: "var work = a[@rows, @n, @wide]
        for steps {
            size = where(@terms < @steps, -1, abs(work[@rows, @terms, @steps]))
            pivot = max(@steps, first(size == max(size, terms), terms) % n)
            for m {
                held = work[@rows, @steps, @m]
                work[@rows, @steps, @m] = work[@rows, pivot, @m]
                work[@rows, pivot, @m] = held
            }
            work[@rows, @steps, m] = pivot
            head = work[@rows, @steps, @steps]
            for n { if @n > @steps and head != 0 {
                factor = work[@rows, @n, @steps] / head
                reduced = work - factor * work[@rows, @steps, @wide]
                work = where(@wide == @steps, factor, where(@steps < @wide and @wide < m, reduced, work))
            } }
        }
        lu = work[@rows, @n, @m]
        pivots = whole(work[@rows, @n, m]) + one_based",
    look_alikes: &[
        ("does not pivot", "max(@steps, first(size == max(size, terms), terms) % n) => @steps"),
        ("pivots on the largest value, and not the largest size", "-1, abs(work[@rows, @terms, @steps]) => -inf, work[@rows, @terms, @steps]"),
        ("swaps only the rest of a row, as LINPACK does", "for m { => for m { if @m >= @steps {
            @m] = held => @m] = held }"),
        ("factors the transpose, as a column-major kernel does", "a[@rows, @n, @wide] => a[@rows, @wide, @n]"),
    ],
    check: all_finite,
    residual: Some(residual),
    together: Some(in_pivots_order),
    right_answers: Some(right_pivots),
    ties: Some(["take other pivots of the same size, to within rounding", "Either is right. To have the same factors, take the first of equal pivots."]),
    quick: || quick(general),
    nightly: || with_each(nightly(general), "one_based", &[true, false]),
    ..DENSE
}];

/// L, and L·U.
fn multiplied(n: usize, found: &[Truth]) -> (Matrix, Matrix) {
    let packed = Matrix { cols: n, elements: found.to_vec() };
    let lower = packed.map(|i, j, it| if i > j { it } else { Truth::exact(i == j) });
    let product = lower.times(&packed.keeping(|i, j| i <= j), roundings(n));
    (lower, product)
}

fn in_pivots_order(call: &Call, number: usize, [found, pivots]: [&[Truth]; 2]) -> f64 {
    let (a, [n, base]) = (given(call, number), call.numbers(["n", "one_based"]));
    let mut order = Vec::from_iter(0..n);
    for (step, pivot) in pivots.iter().enumerate() {
        order.swap(step, ((pivot.value - base as f64) as usize).min(n - 1));
    }
    multiplied(n, found).1.misfit(&a.map(|i, j, _| a[[order[i], j]]))
}

/// Theorem 9.3. Each row of L·U must be another of a's, which shows the order that the pivots gave.
fn residual(call: &Call, number: usize, found: &[Truth]) -> f64 {
    let a = given(call, number);
    let (lower, product) = multiplied(a.cols, found);
    let excess = |it: &Truth| (it.value.abs() - 1.0) / (it.allowance + LAST_STEPS * ROUNDOFF);
    let (mut worst, mut left) =
        (lower.elements.iter().map(excess).fold(0.0, f64::max), Vec::from_iter(0..a.cols));
    for i in 0..a.cols {
        let shares = left.iter().map(|&other| misfit(product.row(i), a.row(other))).enumerate();
        let (at, share) = shares.min_by(|a, b| a.1.total_cmp(&b.1)).expect("a row is left");
        worst = worst.max(share);
        left.swap_remove(at);
    }
    worst
}

/// Eliminates with the output's own pivots. Each is right if rounding could make it the largest.
fn right_pivots(call: &Call, pivots: &Tensor, _: &Tensor) -> Vec<bool> {
    let [rows, n, base] = call.numbers(["rows", "n", "one_based"]);
    let of_matrix = |number: usize| {
        let mut work = given(call, number);
        (0..n).map(move |step| {
            let named = pivots.value(number * n + step) - base as f64;
            let [least, most] =
                [-1.0, 1.0].map(|side| move |it: Truth| it.value.abs() + side * it.allowance);
            let best = (step..n)
                .max_by(|&a, &b| least(work[[a, step]]).total_cmp(&least(work[[b, step]])))
                .unwrap_or(step);
            let is_right = (step as f64..n as f64).contains(&named)
                && most(work[[named as usize, step]]) >= least(work[[best, step]]);
            let pivot = if is_right { named as usize } else { best };
            (0..n).for_each(|j| work.elements.swap(step * n + j, pivot * n + j));
            let head = work[[step, step]];
            for i in step + 1..n {
                // A pivot that is all rounding leaves any multiplier up to 1.
                let is_noise = least(head) <= 0.0;
                let factor = if is_noise { 0.0 } else { work[[i, step]].value / head.value };
                let doubt = if is_noise {
                    1.0
                } else {
                    ((work[[i, step]].allowance + factor.abs() * head.allowance)
                        / most(head)
                        / INHERITED)
                        .min(1.0)
                };
                for j in step + 1..n {
                    let (above, own) = (work[[step, j]].value, &mut work[[i, j]]);
                    let size = own.value.abs() + (factor * above).abs();
                    own.allowance += INHERITED * LAST_STEPS * (ROUNDOFF * size + UNDERFLOW)
                        + doubt * above.abs();
                    own.value -= factor * above;
                }
            }
            is_right
        })
    };
    (0..rows).flat_map(of_matrix).collect()
}

fn general(suite: Suite, rows: usize, n: usize) -> Template {
    Template::new(suite).filled("a", &[rows, n, n], Fill::Matrices(suite, Structure::General))
}
