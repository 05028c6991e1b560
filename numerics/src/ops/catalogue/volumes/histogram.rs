//! The joint histogram of two images, and the mutual information that registration takes from it.

use std::ops::{Range, RangeInclusive};

use congruence_schema::Suite::{self, Cancelling, Normal, Ragged, Special, Wide};
use itertools::iproduct;

use super::super::held;
use super::{Definition, IMAGE, check_finite};
use crate::draw::{Fill, Template, VALUE_SUITES, with_each};
use crate::float::{ROUNDOFF, Rules, likely_sum};
use crate::{Attribute, Call, Tensor, Truth};

const RANGES: [[&str; 3]; 2] = [["a", "low_a", "high_a"], ["b", "low_b", "high_b"]];

pub(in crate::ops) const OPS: &[Definition] = &[
    Definition {
        name: "joint_histogram",
        meaning: "How many voxels have a in each row's bin and b in each column's, as NumPy's histogram2d counts them. A bin holds its lower edge, and the last both. What is outside a range, or NaN, is left out.",
        inputs: &["a[voxels...]", "b[voxels...]"],
        outputs: &["out[bins, columns]: int32"],
        scratch: &["cells[voxels...]: int32"],
        attributes: &[
            Attribute::whole("bins", 1, 32),
            Attribute::real("low_a", 0.0),
            Attribute::real("high_a", 1.0),
            Attribute::real("low_b", 0.0),
            Attribute::real("high_b", 1.0),
        ],
        sizes: &[("columns", "bins")],
        check: |call| match RANGES.iter().find(|[_, low, high]| !(1e-18..1e18).contains(&(call.real(high) - call.real(low)))) {
            Some([_, low, high]) => Err(format!("{high} must be over {low}, by 1e-18 to 1e18")),
            None => Ok(()),
        },
        formula: "row = min(whole((a - low_a) * (bins / (high_a - low_a))), bins - 1)
            column = min(whole((b - low_b) * (bins / (high_b - low_b))), bins - 1)
            is_in = not (isnan(a) or isnan(b)) and a >= low_a and a <= high_a and b >= low_b and b <= high_b
            cells = where(is_in, row * bins + column, -1)
            count(cells == @bins * bins + @columns, voxels)",
        look_alikes: &[
            ("layout: has b along the rows", "row * bins + column => column * bins + row"),
            ("leaves out a value at the top of its range", "<= high_ => < high_"),
            ("counts what is outside a range in the nearest bin", "is_in, row * bins + column => not (isnan(a) or isnan(b)), max(row, 0) * bins + max(column, 0)"),
            ("scales by bins − 1", "(bins / => ((bins - 1) /"),
            ("rounds to the nearest of bins − 1 steps", "(bins / => ((bins - 1) /
                whole(( => whole(0.5 + ("),
        ],
        direct: Some(tallies),
        right_answers: Some(right_counts),
        ties: Some(["put a value that is within rounding of an edge in different bins", "Either is right. To have the same counts, multiply by bins / (high − low) in f32."]),
        image_axes: 2,
        quick: || vec![paired(Normal, &[4, 16, 32]), paired(Ragged, &[37, 41]).attributes(&[("low_a", -0.3), ("high_b", 0.9)]).attribute("bins", 33)],
        nightly: || {
            let [wide, special, near] = VALUE_SUITES.map(|suite| paired(suite, &[7, 9, 23]));
            let few = paired(Ragged, &[5, 7, 9]).attribute("bins", 3);
            vec![few, wide, special, near.attributes(&[("low_a", 1e-7), ("high_b", 1.000_000_1)])]
        },
        ..IMAGE
    },
    Definition {
        name: "mutual_information",
        meaning: "H(a) + H(b) − H(a, b) in nats, from a joint histogram of counts or weights. With `normalized` it is Studholme's (H(a) + H(b)) / H(a, b).",
        inputs: &["counts[rows..., n, m]"],
        outputs: &["out[rows...]"],
        attributes: &[Attribute::switch("normalized", false)],
        check: check_counts,
        formula: "total = sum(counts, n, m)
            in_row = sum(counts, m)
            in_column = sum(counts, n)
            apart = sum(where(in_row > 0, in_row / total * -log(in_row / total), 0), n) +
                sum(where(in_column > 0, in_column / total * -log(in_column / total), 0), m)
            joint = sum(where(counts > 0, counts / total * -log(counts / total), 0), n, m)
            where(normalized, apart / joint, apart - joint)",
        look_alikes: &[
            ("scale_or_offset: measures in bits", "-log( => -log2("),
            ("normalises by the mean of the two entropies", "where(normalized, apart / joint, apart - joint) => 2 * (apart - joint) / apart"),
            ("nan_introduced: takes the logarithm of an empty bin", "counts > 0 => counts >= 0"),
        ],
        truth: Some(information),
        quick: || vec![counted(Normal, [1_024, 4, 4]), counted(Ragged, [1_003, 3, 5]).attribute("normalized", true), counted(Ragged, [5, 33, 31])],
        nightly: || with_each(VALUE_SUITES.map(|suite| counted(suite, [1_001, 5, 3])).into(), "normalized", &[false, false, true]),
        ..IMAGE
    },
];

/// The bins that a value inside its range may go in, from that range and the count of bins.
type Binning = fn(f32, [f32; 2], usize) -> RangeInclusive<usize>;

fn in_f32(x: f32, [low, high]: [f32; 2], bins: usize) -> RangeInclusive<usize> {
    let bin = ((x - low) * (bins as f32 / (high - low))) as usize;
    bin..=bin
}

/// A kernel may scale the value, divide it or search among edges. On an edge of bins whose width is a power of two,
/// every way is exact.
fn in_any_way(x: f32, range: [f32; 2], bins: usize) -> RangeInclusive<usize> {
    let [x, low, high] = [x, range[0], range[1]].map(f64::from);
    let width = (high - low) / bins as f64;
    let place = (x - low) / width;
    let is_exact =
        width.to_bits() << 12 == 0 && place.fract() == 0.0 && (low / width).fract() == 0.0;
    let doubt = if is_exact { 0.0 } else { 6.0 * ROUNDOFF * (place + low.abs() / width) };
    (place - doubt) as usize..=(place + doubt) as usize
}

/// The rows and the columns that each voxel may go in, unless it is out of range.
fn cells(call: &Call, binning: Binning) -> impl Iterator<Item = [Range<usize>; 2]> {
    let ([bins], ranges) =
        (call.numbers(["bins"]), RANGES.map(|[_, low, high]| [call.real(low), call.real(high)]));
    let bins_of = move |x: f32, range @ [low, high]: [f32; 2]| {
        let (first, last) =
            (low..=high).contains(&x).then(|| binning(x, range, bins))?.into_inner();
        Some(first.min(bins - 1)..last.min(bins - 1) + 1)
    };
    let voxels = call.floats("a").iter().zip(call.floats("b"));
    voxels.filter_map(move |(&a, &b)| Some([bins_of(a, ranges[0])?, bins_of(b, ranges[1])?]))
}

fn tallies(call: &Call) -> Vec<f32> {
    let ([bins], mut counts) = (call.numbers(["bins"]), vec![0; call.output_len()]);
    cells(call, in_f32).for_each(|[row, col]| counts[row.start * bins + col.start] += 1);
    held(call, counts)
}

/// Each cell has what must be in it and no more than may be. So that each voxel is counted once, the same holds of
/// the first so many rows together, and of the columns.
fn right_counts(call: &Call, output: &Tensor, reference: &Tensor) -> Vec<bool> {
    let [bins] = call.numbers(["bins"]);
    let mut limits = vec![[0.0; 2]; bins * bins];
    // For each row and each column: the voxels whose last bin it is, the output's, and those whose first it is.
    let mut lines = [(); 2].map(|()| vec![[0.0; 3]; bins]);
    for [rows, cols] in cells(call, in_any_way) {
        limits[rows.start * bins + cols.start][0] += f64::from(rows.len() * cols.len() == 1);
        for (line, own) in lines.iter_mut().zip([&rows, &cols]) {
            line[own.end - 1][0] += 1.0;
            line[own.start][2] += 1.0;
        }
        iproduct!(rows, cols).for_each(|(row, col)| limits[row * bins + col][1] += 1.0);
    }
    for (at, count) in output.values().enumerate() {
        lines[0][at / bins][1] += count;
        lines[1][at % bins][1] += count;
    }
    let add = |sums: [f64; 3], line: &[f64; 3]| {
        Some([0, 1, 2].map(|at| sums[at] + line[at])).filter(|it| it.is_sorted())
    };
    let adds_up = lines.iter().all(|line| line.iter().try_fold([0.0; 3], add).is_some());
    let is_right = |(at, count): (usize, f64)| {
        count == reference.value(at) || adds_up && (limits[at][0]..=limits[at][1]).contains(&count)
    };
    output.values().enumerate().map(is_right).collect()
}

/// The three entropies, each with the likely error of its sums. Σ p · log(p / (pa · pb)) errs by less.
fn information(call: &Call, rules: Rules) -> Vec<Truth> {
    let [n, m, normalized] = call.numbers(["n", "m", "normalized"]);
    let of_histogram = |counts: &[f32]| {
        let sum = |places: &mut dyn Iterator<Item = usize>| {
            likely_sum(&Vec::from_iter(places.map(|at| counts[at].into())))
        };
        let total = sum(&mut (0..n * m));
        let entropy = |weights: &mut dyn Iterator<Item = Truth>| {
            let shares = weights.filter(|it| it.value > 0.0).map(|it| rules.quotient(it, total));
            let (terms, errors): (Vec<_>, Vec<_>) =
                shares.map(|p| p * -rules.log(p)).map(|it| (it.value, it.allowance)).unzip();
            likely_sum(&terms).widened(errors.iter().sum())
        };
        let apart = entropy(&mut (0..n).map(|row| sum(&mut (row * m..(row + 1) * m))))
            + entropy(&mut (0..m).map(|col| sum(&mut (col..n * m).step_by(m))));
        match entropy(&mut counts.iter().map(|&it| Truth::exact(it))) {
            joint if normalized == 0 && (apart - joint).allowance.is_finite() => apart - joint,
            joint if joint.value > joint.allowance => rules.quotient(apart, joint),
            _ => Truth::UNDEFINED,
        }
    };
    call.floats("counts").chunks(n * m).map(of_histogram).collect()
}

fn check_counts(call: &Call) -> Result<(), String> {
    check_finite(call, "counts")?;
    let is_fit =
        |counts: &[f32]| counts.iter().all(|&it| it >= 0.0) && counts.iter().any(|&it| it > 0.0);
    match call
        .floats("counts")
        .chunks(call.numbers(["n", "m"]).iter().product())
        .position(|it| !is_fit(it))
    {
        Some(row) => Err(format!("histogram {row} is empty, or has a count under zero")),
        None => Ok(()),
    }
}

/// Both images follow one ramp, and some of each is out of range. Special values are on edges, or not finite, and
/// those that cancel are near edges.
fn paired(suite: Suite, shape: &[usize]) -> Template {
    let fill = match suite {
        Special => Fill::Each(|stream, _| {
            let edge = stream.below(33) as f64 / 32.0;
            stream.pick(&[edge, edge, edge, edge, edge, edge, -0.0, 1.0, f64::NAN, f64::INFINITY])
        }),
        Wide => Fill::Each(|stream, _| stream.power_of_two(-12..=1) * stream.sample().abs()),
        Cancelling => Fill::Each(|stream, _| stream.below(33) as f64 / 32.0 * stream.near_one()),
        _ => Fill::Each(|stream, at| (at % 97) as f64 / 96.0 + stream.sample() / 8.0),
    };
    Template::new(suite).filled("a", shape, fill).filled("b", shape, fill)
}

/// Most of the weight is near the diagonal. Where the suite cancels, the images are nearly independent.
fn counted(suite: Suite, shape: [usize; 3]) -> Template {
    let counts =
        match suite {
            Wide => Fill::Each(|stream, _| stream.power_of_two(-10..=14)),
            Cancelling => Fill::Each(|stream, _| (100.0 + 10.0 * stream.sample()).round()),
            Special => Fill::Sized(|stream, numbers, count| {
                let len = numbers("n") * numbers("m");
                (0..count)
                    .map(|at| {
                        if at % len == 0 {
                            1.0
                        } else {
                            stream.pick(&[0.0, 0.0, 0.0, 1.0, 1_000.0])
                        }
                    })
                    .collect()
            }),
            _ => Fill::Sized(|stream, numbers, count| {
                let [n, m] = ["n", "m"].map(numbers);
                let apart = |at: usize| (at / m % n) as f64 / n as f64 - (at % m) as f64 / m as f64;
                (0..count)
                    .map(|at| {
                        ((1.0 + 200.0 * stream.uniform()) * libm::exp(-24.0 * apart(at).powi(2)))
                            .floor()
                    })
                    .collect()
            }),
        };
    Template::new(suite).filled("counts", &shape, counts)
}
