//! Scaled dot-product attention.

use std::collections::BTreeSet;
use std::ops::Range;

use super::select::hides;
use super::softmax::weight;
use super::{Formula, Machine, Model, Staged, Traits, Variant, fill, peak, real};
use crate::Call;
use crate::diagnosis::causes::tail;
use crate::tensor::{index_of, strides};

pub(super) struct Attention<'a> {
    call: &'a Call,
    traits: Traits,
}

impl<'a> Attention<'a> {
    pub(super) fn new(call: &'a Call) -> Self {
        let [keys, dim, dim_v, causal] = call.numbers(["seq_k", "dim", "dim_v", "causal"]);
        let scales = [1.0, 1.0 / dim as f64, (dim as f64).sqrt().recip(), (dim as f64).sqrt()];
        let mut variants: Vec<Variant> = scales.map(Variant::LogitScale).into();
        variants.extend([Variant::Causal(causal == 0), Variant::BaseTwo, Variant::MaskedRowIsNan]);
        let rests: BTreeSet<usize> = [1, dim % 4, dim % 8, dim % 16, dim % 32].into();
        variants.extend(
            rests.into_iter().filter(|rest| (1..dim).contains(rest)).map(Variant::ShortScores),
        );
        if causal == 1 {
            variants.extend([
                Variant::Diagonal(1),
                Variant::Diagonal(-1),
                Variant::FromTheEnd,
                Variant::MasksThePast,
            ]);
        }
        variants.extend(call.input("mask").map(|_| Variant::NoMask));
        let traits = Traits {
            unit: dim_v,
            terms: keys,
            work: keys * (dim + dim_v + 64),
            sums: true,
            fuses: true,
            divides: true,
            functions: true,
            variants,
            attribute: Some((Variant::LogitScale, real(call, "scale"))),
            formulas: &[Formula::NoShift],
            groupings: &[
                "divides by the sum last",
                "scales q before the product",
                "scales q and k by √scale",
            ],
            ..Traits::SINGLE
        };
        Self { call, traits }
    }

    /// Where a query's row of the mask begins, and the step from key to key.
    fn mask_row(&self, query: usize) -> Option<(usize, usize)> {
        let (mask, q) = (self.call.input("mask")?.shape(), self.call.shape("q"));
        let index = index_of(query, &q[..q.len() - 1]);
        let axes = mask.iter().zip(strides(mask)).rev().skip(1).zip(index.into_iter().rev());
        let first = axes.map(|((length, stride), index)| index % length * stride).sum();
        Some((first, usize::from(mask.last().is_some_and(|&keys| keys > 1))))
    }
}

impl Model for Attention<'_> {
    fn traits(&self) -> &Traits {
        &self.traits
    }

    /// `a` is the query, and `b` the keys, one after another.
    fn stage(&self, m: &Machine, unit: usize, staged: &mut Staged) {
        let [queries, keys, dim] = self.call.numbers(["seq_q", "seq_k", "dim"]);
        let (q, k, first) = (m.input("q"), m.input("k"), unit / queries * keys);
        let scale = if let Some(Variant::LogitScale(scale)) = m.dials.variant {
            scale
        } else {
            real(self.call, "scale")
        };
        let [on_q, on_k, after] = match m.dials.grouping {
            Some(1) => [scale, 1.0, 1.0],
            Some(2) => [scale.sqrt(), scale.sqrt(), 1.0],
            _ => [1.0, 1.0, scale],
        }
        .map(|factor| m.attribute(factor));
        fill(&mut staged.a, (0..dim).map(|at| m.mul(q.at(unit * dim + at), on_q)));
        staged.b.clear();
        for key in tail::kept(m.dials.tail, keys) {
            let element = |at| key.map_or(0.0, |key| m.mul(k.at((first + key) * dim + at), on_k));
            staged.b.extend((0..dim).map(element));
        }
        staged.extra = Some(after);
    }

    fn finish(&self, m: &Machine, staged: &Staged, span: Range<usize>, out: &mut Vec<f64>) {
        let [queries, keys, dim, dim_v, causal] =
            self.call.numbers(["seq_q", "seq_k", "dim", "dim_v", "causal"]);
        let causal =
            if let Some(Variant::Causal(causal)) = m.dials.variant { causal } else { causal == 1 };
        let mask =
            m.optional("mask").filter(|_| !m.is(Variant::NoMask)).zip(self.mask_row(staged.unit));
        let kept: Vec<Option<usize>> = tail::kept(m.dials.tail, keys).collect();
        let taken =
            if let Some(Variant::ShortScores(rest)) = m.dials.variant { dim - rest } else { dim };
        let logit = |(key, row): (&Option<usize>, &[f64])| {
            let key = key.unwrap_or(keys);
            if causal && hides(m, [staged.unit % queries, key], [queries, keys]) {
                return f64::NEG_INFINITY;
            }
            let score =
                m.mul(m.dot(&staged.a[..taken], &row[..taken], None), staged.extra.unwrap_or(1.0));
            let mask = mask.as_ref().filter(|_| key < keys);
            mask.map_or(score, |(mask, (first, step))| m.add(score, mask.at(first + key * step)))
        };
        let mut weights: Vec<f64> = kept.iter().zip(staged.b.chunks(dim)).map(logit).collect();
        let top = peak(&weights);
        if top == f64::NEG_INFINITY && !m.is(Variant::MaskedRowIsNan) {
            return out.extend(span.map(|_| 0.0));
        }
        let shift = if m.dials.formula == Some(Formula::NoShift) { 0.0 } else { top };
        weights.iter_mut().for_each(|logit| *logit = weight(m, *logit, shift));
        let (sum, divides_last) = (m.sum(&weights), m.dials.grouping == Some(0));
        if sum == 0.0 {
            m.note_left_range();
        }
        for weight in &mut weights {
            *weight = m.between_steps(if divides_last { *weight } else { m.div(*weight, sum) });
        }
        let (v, first, mut column) = (m.input("v"), staged.unit / queries * keys, Vec::new());
        out.extend(span.map(|col| {
            let value =
                |key: &Option<usize>| key.map_or(0.0, |key| v.at((first + key) * dim_v + col));
            fill(&mut column, kept.iter().map(value));
            let mixed = m.dot(&weights, &column, None);
            if divides_last { m.div(mixed, sum) } else { mixed }
        }));
    }
}
