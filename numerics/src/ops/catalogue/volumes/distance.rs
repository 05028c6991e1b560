//! The exact Euclidean distance transform, one axis after another (Saito and Toriwaki, 1994).

use congruence_schema::Suite;
use itertools::Itertools;
use rayon::prelude::*;

use super::{
    Definition, RANK, SEGMENTATION, SIDES, SPACING, anisotropic, check_spacing, nightly, quick,
    scan, spacings,
};
use crate::draw::{Pixels, Template};
use crate::float::{ROUNDOFF, Rules};
use crate::{Call, Truth};

/// Past any squared distance. It is finite because WGSL leaves arithmetic on infinities undefined.
const FAR: f32 = 1e30;

/// Up to so many steps along each axis, the distances that a grid has are listed.
const SHORT: usize = 48;

/// Lines that give the distance `apart` to the nearest place where a condition on `@columns` holds. The scratch
/// tensors `across` and `down` have some axes before the volume's.
macro_rules! nearest {
    ($is_seed:literal, $before:literal) => {
        concat!(
            "across = min(where(",
            $is_seed,
            ", 0, 1e30) + square((@width - @columns) * spacing_width), columns)
            down = min(across[",
            $before,
            "@depth, @lines, @width] + square((@height - @lines) * spacing_height), lines)
            apart = sqrt(min(down[",
            $before,
            "@slices, @height, @width] + square((@depth - @slices) * spacing_depth), slices))\n"
        )
    };
}

pub(in crate::ops) const OPS: &[Definition] = &[Definition {
    name: "distance_transform",
    meaning: "The Euclidean distance from each element of an image or a volume to the nearest zero, between their centres. Nothing past an edge counts.",
    inputs: &["x[depth..., height, width]: bool"],
    outputs: &["out[depth..., height, width]"],
    scratch: &["across[depth..., height, width]", "down[depth..., height, width]"],
    attributes: &SPACING,
    sizes: &[("slices", "depth"), ("lines", "height"), ("columns", "width")],
    measure: Some(RANK),
    check: |call| match call.wholes("x").contains(&0) {
        true => check_spacing(call),
        false => Err("x has no zero, so no element has a distance to one".to_owned()),
    },
    formula: concat!(nearest!("x[@depth, @height, @columns] == 0", ""), "apart"),
    look_alikes: &[
        ("gives the square of each distance", "sqrt(min => (min"),
        ("measures to the nearest element that is not zero", "== 0 => != 0"),
        ("gives the city-block distance", "square( => abs(
            sqrt(min => (min"),
        ("takes each slice by itself", "square((@depth - @slices) * spacing_depth) => where(@depth == @slices, 0, 1e30)"),
        ("takes what lies past an edge as zeros", "apart = sqrt => inward = min(min(@height + 1, height - @height) * spacing_height, min(@width + 1, width - @width) * spacing_width); apart = min(where(rank == 3, min(inward, min(@depth + 1, depth - @depth) * spacing_depth), inward), sqrt
            slices)) => slices)))"),
        ("has the spacings in reverse order", "* spacing_width => * (spacing_depth)
            * spacing_depth => * spacing_width"),
    ],
    direct: Some(|call| in_f32(call, &zeros(call))),
    truth: Some(|call, rules| truths(call, &zeros(call), rules)),
    image_axes: 3,
    quick: || [quick(mask), vec![anisotropic(mask(Suite::Ragged, &[5, 13, 17]))]].concat(),
    nightly: || nightly(|suite, shape| if suite == Suite::Wide { anisotropic(mask(suite, shape)) } else { mask(suite, shape) }),
    ..SEGMENTATION
}];

fn zeros(call: &Call) -> Vec<bool> {
    call.wholes("x").iter().map(|&it| it == 0).collect()
}

/// Takes squared distances through a pass along each axis. `line` is given a line's values and their spacing.
fn swept<T: Copy + Send + Sync>(
    call: &Call,
    mut squares: Vec<T>,
    line: fn(&[T], f32) -> Vec<T>,
) -> Vec<T> {
    let mut stride = 1;
    for (side, spacing) in call.numbers(SIDES).into_iter().zip(spacings(call)).rev() {
        squares.par_chunks_mut(side * stride).filter(|_| side > 1).for_each(|block| {
            let column = |first: usize| {
                line(&Vec::from_iter(block[first..].iter().step_by(stride).copied()), spacing)
            };
            let columns: Vec<_> = (0..stride).into_par_iter().map(column).collect();
            block
                .iter_mut()
                .enumerate()
                .for_each(|(at, slot)| *slot = columns[at % stride][at / stride]);
        });
        stride *= side;
    }
    squares
}

/// The formula's distances to the nearest seed. Each search goes outward until no further place could be nearer.
pub(super) fn in_f32(call: &Call, seeds: &[bool]) -> Vec<f32> {
    let line = |given: &[f32], spacing: f32| {
        let least = given.iter().copied().fold(FAR, f32::min);
        let nearest = |at: usize| {
            let mut best = given[at];
            for steps in 1..given.len() {
                let square = (steps as f32 * spacing).powi(2);
                if least + square >= best {
                    break;
                }
                let sides =
                    [at.wrapping_sub(steps), at + steps].into_iter().filter_map(|it| given.get(it));
                best = sides.fold(best, |best, it| best.min(it + square));
            }
            best
        };
        (0..given.len()).map(nearest).collect()
    };
    let squares = seeds.iter().map(|&is_seed| if is_seed { 0.0 } else { FAR }).collect();
    swept(call, squares, line).into_iter().map(f32::sqrt).collect()
}

/// The lower envelope of parabolas (Felzenszwalb and Huttenlocher, 2012).
fn envelope(given: &[f64], spacing: f32) -> Vec<f64> {
    let square = f64::from(spacing).powi(2);
    // Each parabola that is lowest somewhere, and where that starts.
    let mut lowest = Vec::<(usize, f64)>::new();
    for at in (0..given.len()).filter(|&at| given[at].is_finite()) {
        let meets = |other: usize| {
            ((given[at] - given[other]) / square / (at - other) as f64 + (at + other) as f64) / 2.0
        };
        while lowest.pop_if(|&mut (other, from)| meets(other) <= from).is_some() {}
        lowest.push((at, lowest.last().map_or(f64::NEG_INFINITY, |&(other, _)| meets(other))));
    }
    let mut rest = &lowest[..];
    let nearest = |at: usize| {
        while rest.get(1).is_some_and(|next| next.1 < at as f64) {
            rest = &rest[1..];
        }
        rest.first().map_or(f64::INFINITY, |&(other, _)| {
            given[other] + square * (at.abs_diff(other) as f64).powi(2)
        })
    };
    (0..given.len()).map(nearest).collect()
}

/// A square takes six roundings. Unless every spacing is a power of two, a kernel that meets parabolas in f32 may also
/// take a seed that is nearest only to within two roundings of the volume's own squared size. Its distance is
/// still one that the grid has, and the short ones among those lie far apart.
pub(super) fn truths(call: &Call, seeds: &[bool], rules: Rules) -> Vec<Truth> {
    let axes = Vec::from_iter(call.numbers(SIDES).into_iter().zip(spacings(call)));
    let square = |steps: usize, spacing: f32| (steps as f64 * f64::from(spacing)).powi(2);
    let is_exact = axes.iter().all(|it| it.1.to_bits() << 9 == 0);
    let doubt = if is_exact {
        0.0
    } else {
        2.0 * ROUNDOFF * axes.iter().map(|&(side, it)| square(side - 1, it)).sum::<f64>()
    };
    let along = |&(side, spacing): &(usize, f32)| {
        (0..side.min(SHORT)).map(move |steps| square(steps, spacing))
    };
    let mut short = Vec::from_iter(
        axes.iter().map(along).multi_cartesian_product().map(|it| it.iter().sum::<f64>()),
    );
    short.sort_unstable_by(f64::total_cmp);
    let listed = axes
        .iter()
        .filter(|it| it.0 > SHORT)
        .map(|it| square(SHORT, it.1))
        .fold(f64::INFINITY, f64::min);
    // One that subtracts places in the spacing's units rounds both of them.
    let moved = (2.0 * ROUNDOFF * doubt).sqrt();
    let misjudged = |own: f64| match own + doubt {
        most if most < listed && doubt > 0.0 => {
            (short[short.partition_point(|&it| it <= most) - 1] - own).max(0.0)
        }
        _ => doubt,
    };
    let squares = seeds.iter().map(|&is_seed| if is_seed { 0.0 } else { f64::INFINITY }).collect();
    let truth = |square: f64| match square {
        0.0 => Truth::exact(0.0),
        _ => rules
            .sqrt(Truth::exact(square).roundings(6.0).widened(misjudged(square)))
            .widened(moved),
    };
    swept(call, squares, envelope).into_par_iter().map(truth).collect()
}

fn mask(suite: Suite, shape: &[usize]) -> Template {
    scan(suite, "x", shape, Pixels::Mask)
}
