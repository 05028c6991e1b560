//! Adds terms in a tree's order, to see whether that gives a kernel's bits.

use congruence_numerics::Case;
use serde::Serialize;

use super::tree::Tree;

/// How each step of a sum rounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Arithmetic {
    /// Every product and every sum is rounded to f32.
    F32,
    /// A product goes into its sum unrounded.
    F32Fused,
    /// The sum is held in f64, and so is each product.
    F64,
    /// The sum is held in f64, and each product is rounded to f32.
    F64OfF32Products,
}

impl Arithmetic {
    pub(super) const ALL: [Self; 4] =
        [Self::F32, Self::F32Fused, Self::F64, Self::F64OfF32Products];

    pub(super) fn is_wide(self) -> bool {
        matches!(self, Self::F64 | Self::F64OfF32Products)
    }

    /// The sum of `a[i] * b[i]`.
    pub(super) fn sum(self, tree: &Tree, a: &[f32], b: &[f32]) -> f32 {
        self.part(tree, a, b) as f32
    }

    fn part(self, tree: &Tree, a: &[f32], b: &[f32]) -> f64 {
        let rounded = |x: f64| if self.is_wide() { x } else { f64::from(x as f32) };
        let add = |sum: f64, next: &Tree| match next {
            &Tree::Term(at) if self == Self::F32Fused => a[at].mul_add(b[at], sum as f32).into(),
            // f64 has over twice the digits of f32, so rounding twice is rounding once.
            _ => rounded(sum + self.part(next, a, b)),
        };
        match tree {
            &Tree::Term(at) if self == Self::F64 => f64::from(a[at]) * f64::from(b[at]),
            &Tree::Term(at) => (a[at] * b[at]).into(),
            Tree::Chain(parts) => parts[1..].iter().fold(self.part(&parts[0], a, b), add),
            Tree::AtOnce(parts) => rounded(parts.iter().map(|it| self.part(it, a, b)).sum()),
        }
    }
}

/// Normal samples.
pub(super) fn normal(name: &str, count: usize, seed: u64) -> Vec<f32> {
    let drawn = Case::samples(["probe", name], count, seed);
    drawn.values().map(|x| x as f32).collect()
}

/// Terms of very different sizes that cancel in pairs, so that the result is nothing but rounding.
/// Normal samples would not show the order of a sum that is held in f64.
pub(super) fn cancelling(count: usize, seed: u64) -> Vec<f32> {
    let [mut terms, scales, ranks] = ["terms", "scales", "ranks"].map(|it| normal(it, count, seed));
    let mut places: Vec<usize> = (0..count).collect();
    places.sort_by(|&a, &b| ranks[a].total_cmp(&ranks[b]));
    for pair in places.chunks_exact(2) {
        terms[pair[0]] *= 2_f32.powi((scales[pair[0]] * 20.0).clamp(-50.0, 50.0) as i32);
        terms[pair[1]] = -terms[pair[0]];
    }
    terms
}
