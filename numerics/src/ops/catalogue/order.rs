//! Ops that go by the order of a row's elements. NaN is the largest of all, and equal values go by index.

use std::cmp::Ordering;
use std::collections::HashSet;

use congruence_schema::Suite::{self, Normal, Ragged, Special, Wide};

use super::reduce::LIGHT_REDUCTION;
use super::{AXIS, Definition, Rounds, rows};
use crate::draw::{
    Fill, Lines, Template, few_nightly, few_quick, over_two_axes, populous, with_each,
};
use crate::float::{ROUNDOFF, Rules};
use crate::tensor::same_value;
use crate::{Attribute, Call, Kind, Tensor, Truth};

const K: Attribute = Attribute::required("k");

const K_FITS: (&str, &str) =
    ("k <= cols", "k must be at most the {cols} elements of a row, not {k}");

/// So few values that most rows have equal ones.
const COARSE: Fill = Fill::Each(|stream, _| (4.0 * stream.sample()).round() / 4.0);

const PLACE: Definition = Definition {
    domain: "order",
    outputs: &["out[rows...]: int32"],
    right_answers: Some(right_indices),
    quick: || {
        let tied = Template::new(Ragged).filled("x", &[1_003, 19], COARSE);
        [few_quick(rows::reduced), vec![tied, rows::along_middle(Ragged, [31, 19, 35], 0.0)]]
            .concat()
    },
    ..LIGHT_REDUCTION
};

/// Each element's place in its sorted row, given a condition for the largest to come first.
macro_rules! ranks {
    ($descending:literal) => {
        concat!(
            "other = x[@rows, @others]
            is_lower = other < x or (isnan(x) and not isnan(other))
            is_level = other == x or (isnan(x) and isnan(other))
            is_earlier = (is_level and @others < @cols) or (not is_level and is_lower != (",
            $descending,
            "))
            ranks = sum(where(is_earlier, 1.0, 0.0), others)\n"
        )
    };
}

pub(super) const OPS: &[Definition] = &[
    Definition {
        name: "argmax",
        meaning: "The index of the first maximum along an axis. NaN is the largest of all.",
        formula: "first(x == max(x) or isnan(x))",
        look_alikes: &[
            ("takes the largest magnitude", "first(abs(x) == max(abs(x)) or isnan(x))"),
            ("nan_dropped: passes over NaN", "first(x == max(where(isnan(x), -inf, x)))"),
        ],
        ..PLACE
    },
    Definition {
        name: "argmin",
        meaning: "The index of the first minimum along an axis. NaN is the least of all.",
        formula: "first(x == min(x) or isnan(x))",
        look_alikes: &[(
            "nan_dropped: passes over NaN",
            "first(x == min(where(isnan(x), inf, x)))",
        )],
        ..PLACE
    },
    Definition {
        name: "topk",
        meaning: "The k largest values along an axis, largest first, and their indices. NaN is the largest of all.",
        domain: "order",
        inputs: &["x[rows..., cols]"],
        outputs: &["values[rows..., k]", "indices[rows..., k]: int32"],
        attributes: &[K, AXIS],
        quiet: &["axis"],
        requires: &[K_FITS],
        // Each turn takes the largest of what comes after the last in order. Equal values go by index.
        formula: "var last = 0.0
        var taken = 0
        for k {
            is_lower = x < last or (isnan(last) and not isnan(x))
            is_level = x == last or (isnan(last) and isnan(x))
            is_left = @k == 0 or is_lower or (is_level and @cols > taken)
            top = max(where(is_left, x, -inf))
            indices = first(is_left and (x == top or (isnan(top) and isnan(x))))
            values = x[@rows, indices]
            last = values
            taken = indices
        }",
        right_answers: Some(right_indices),
        quick: || {
            vec![
                case(Normal, 256, 256, 8),
                case(Ragged, 1_001, 33, 1),
                case(Ragged, 67, 17, 17),
                case(Ragged, 129, 2_049, 9),
                rows::along_middle(Ragged, [9, 19, 35], 0.0).attribute("k", 5),
            ]
        },
        nightly: || {
            over_two_axes((259, 131), |suite, rows, cols| {
                case(suite, populous(rows) / 3 + 1, cols, cols.min(5))
            })
        },
        look_alikes: &[("takes equal values only once", "@cols > taken => taken < 0")],
        ..Definition::DEFAULT
    },
    Definition {
        name: "sort",
        meaning: "The values along an axis in order, and their indices. NaN is the largest of all.",
        domain: "order",
        inputs: &["x[rows..., cols]"],
        outputs: &["values[rows..., cols]", "indices[rows..., cols]: int32"],
        scratch: &["ranks[rows..., cols]"],
        attributes: &[AXIS, Attribute::switch("descending", false)],
        quiet: &["axis"],
        sizes: &[("others", "cols")],
        formula: concat!(
            ranks!("descending"),
            "place = first(ranks[@rows, @others] == @cols, others)
        values = x[@rows, place]
        indices = place"
        ),
        look_alikes: &[
            (
                "gives each element's rank in place of its index",
                "indices = place => indices = whole(ranks)",
            ),
            ("sorts by magnitude", "other < x => abs(other) < abs(x)"),
        ],
        direct: Some(sorted),
        right_answers: Some(right_indices),
        rounds: Rounds::Never,
        quick: || {
            let tied = Template::new(Ragged).filled("x", &[67, 19], COARSE);
            let more = vec![tied, rows::along_middle(Ragged, [3, 19, 35], 0.0)];
            with_each([few_quick(unlimited), more].concat(), "descending", &[false, true])
        },
        nightly: || with_each(few_nightly(unlimited), "descending", &[true, false, false]),
        ..Definition::DEFAULT
    },
    Definition {
        name: "top_p",
        meaning: "The logits x, with −∞ in place of all but the fewest largest whose probabilities sum to p.",
        domain: "order",
        inputs: &["x[rows..., cols]"],
        outputs: &["out[rows..., cols]"],
        scratch: &["weights[rows..., cols]"],
        attributes: &[Attribute { name: "p", kind: Kind::Real { least: 0.0, default: None } }],
        sizes: &[("halvings", "40")],
        // A search for the threshold needs no sort.
        formula: "weights = exp(x - max(x))
        due = p * sum(weights)
        var low = 0.0
        var high = 1.0
        for halvings {
            middle = 0.5 * (low + high)
            is_enough = sum(where(weights > middle, weights, 0)) >= due
            low = where(is_enough, middle, low)
            high = where(is_enough, high, middle)
        }
        out = where(weights > low or weights == 1, x, -inf)",
        look_alikes: &[(
            "drops the element that reaches p",
            "weights > low or => weights > high or",
        )],
        truth: Some(nucleus),
        rounds: Rounds::Never,
        quick: || with_each(few_quick(logits), "p", &[0.9, 0.75]),
        nightly: || with_each(few_nightly(logits), "p", &[0.95, 0.8]),
        ..Definition::DEFAULT
    },
    Definition {
        name: "route_experts",
        meaning: "The k experts with the largest logits x, largest first, and their weights. With normalize those sum to 1.",
        domain: "order",
        inputs: &["x[rows..., cols]"],
        outputs: &["weights[rows..., k]", "indices[rows..., k]: int32"],
        scratch: &["ranks[rows..., cols]", "picks[rows..., k]", "shares[rows..., k]"],
        attributes: &[
            K,
            Attribute::choice("scoring", &["softmax", "sigmoid"]),
            Attribute::switch("normalize", true),
        ],
        sizes: &[("others", "cols")],
        requires: &[K_FITS],
        formula: concat!(
            ranks!("1 > 0"),
            "picks = first(ranks == @k)
        logit = x[@rows, whole(picks)]
        shares = where(scoring == 0, exp(logit - max(x)) / sum(exp(x - max(x))), sigmoid(logit))
        weights = where(normalize, shares / sum(shares, k), shares)
        indices = whole(picks)"
        ),
        look_alikes: &[(
            "gives the logits in place of the weights",
            "where(normalize, shares / sum(shares, k), shares) => logit",
        )],
        right_answers: Some(right_indices),
        quick: || {
            let cases = with_each(few_quick(routed), "scoring", &["softmax", "sigmoid"]);
            [cases, vec![routed(Ragged, 35, 9).attribute("normalize", false)]].concat()
        },
        nightly: || few_nightly(routed),
        ..Definition::DEFAULT
    },
];

fn unlimited(suite: Suite, rows: usize, cols: usize) -> Template {
    Template::new(suite).terms("x", &[rows, cols], Lines::unlimited(cols))
}

/// Any wider, and nearly every row would have one element that counts.
fn logits(suite: Suite, rows: usize, cols: usize) -> Template {
    rows::plain(suite, rows, cols).in_suite(
        Wide,
        "x",
        Fill::Wide(Lines { ceiling: 16.0, ..Lines::of(cols) }),
    )
}

fn routed(suite: Suite, rows: usize, experts: usize) -> Template {
    let case = rows::plain(suite, rows + 256, experts.min(67)).attribute("k", 4);
    // Where the weights of two logits round alike, a kernel may order them either way.
    case.in_suite(Wide, "x", Fill::Normal { mean: 0.0, deviation: 8.0 })
        .in_suite(Special, "x", COARSE)
}

fn ascending(a: f32, b: f32) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

fn sorted(call: &Call) -> Vec<f32> {
    let is_descending = call.numbers(["descending"]) == [1];
    rows::each(call, |_, row| {
        let mut places = Vec::from_iter(0..row.len());
        places.sort_by(|&a, &b| {
            if is_descending { ascending(row[b], row[a]) } else { ascending(row[a], row[b]) }
        });
        let result =
            |at: usize| if call.gives_wholes() { f32::from_bits(at as u32) } else { row[at] };
        places.into_iter().map(result).collect()
    })
}

/// An element is kept if the larger ones have less than p. Either answer is right where a sum in f32, or
/// another order of equal elements, could decide that.
fn nucleus(call: &Call, _: Rules) -> Vec<Truth> {
    let p = f64::from(call.real("p"));
    rows::each(call, |_, row| {
        let mut places = Vec::from_iter(0..row.len());
        places.sort_by(|&a, &b| ascending(row[b], row[a]));
        let weight = |at: &usize| libm::exp(f64::from(row[*at]) - f64::from(row[places[0]]));
        let total: f64 = places.iter().map(weight).sum();
        let doubt = ROUNDOFF * (64.0 + 8.0 * (row.len() as f64).sqrt());
        let (mut truths, mut above) = (vec![Truth::UNDEFINED; row.len()], 0.0);
        for level in
            places.chunk_by(|a, b| (weight(a) - weight(b)).abs() <= 8.0 * ROUNDOFF * weight(a))
        {
            let share = weight(&level[0]) / total;
            let before_last = above + share * (level.len() - 1) as f64;
            for &at in level.iter().filter(|_| total.is_finite()) {
                if before_last == 0.0 || before_last < p - doubt {
                    truths[at] = Truth::exact(row[at]);
                } else if above > p + doubt || row[at] == f32::NEG_INFINITY {
                    truths[at] = Truth::exact(f64::NEG_INFINITY);
                }
            }
            above = before_last + share;
        }
        truths
    })
}

fn case(suite: Suite, rows: usize, cols: usize, k: usize) -> Template {
    Template::new(suite).terms("x", &[rows, cols], Lines::unlimited(cols)).attribute("k", k as u32)
}

/// Any index of an equal value is right, once.
fn right_indices(call: &Call, indices: &Tensor, reference: &Tensor) -> Vec<bool> {
    let ([rows, cols], x) = (call.numbers(["rows", "cols"]), call.floats("x"));
    let k = reference.len() / rows;
    let agreeing = indices.values().enumerate().filter(|&(at, index)| index == reference.value(at));
    let mut taken: HashSet<usize> =
        agreeing.map(|(at, index)| at / k * cols + index as usize).collect();
    let is_right = |(at, index): (usize, f64)| {
        let [own, right] = [index, reference.value(at)]
            .map(|index| (at / k * cols).saturating_add(index as usize));
        (0.0..cols as f64).contains(&index)
            && (own == right || (same_value(x[own].into(), x[right].into()) && taken.insert(own)))
    };
    indices.values().enumerate().map(is_right).collect()
}
