//! Scaled dot-product attention.

use std::collections::BTreeSet;
use std::ops::Range;

use super::super::machine::Operand;
use super::select::{CAUSAL_EDGES, hides};
use super::softmax::{total, weight};
use super::{
    Formula, Machine, Model, Modelled, Staged, Step, Traits, Variant, adjusted, fill, larger, peak,
};
use crate::Call;
use crate::diagnose::causes::tail;
use crate::ir::each;
use crate::ops::catalogue::attention::{alibi, visible};

/// The grouping of a kernel that has the whole row of weights and has not divided them.
const DIVIDES_LAST: usize = 0;

struct Attention;

pub(super) fn of(call: &Call) -> Modelled<'_> {
    let [keys, dim, dim_v, causal] = call.numbers(["seq_k", "dim", "dim_v", "causal"]);
    let scales = [1.0, 1.0 / dim as f64, (dim as f64).sqrt().recip(), (dim as f64).sqrt()];
    let mut variants: Vec<Variant> = scales.map(Variant::LogitScale).into();
    variants.extend((causal < 2).then_some(Variant::Causal(causal == 0)));
    variants.extend([Variant::BaseTwo, Variant::MaskedRowIsNan]);
    let rests: BTreeSet<usize> = [1, dim % 4, dim % 8, dim % 16, dim % 32].into();
    variants
        .extend(rests.into_iter().filter(|rest| (1..dim).contains(rest)).map(Variant::ShortScores));
    if causal == 1 {
        variants.extend(CAUSAL_EDGES);
    }
    if call.input("mask").is_some() {
        let edges = [1, -1].map(|by| [true, false].map(|shows| Variant::MaskEdge { by, shows }));
        variants.extend([Variant::NoMask].iter().chain(edges.as_flattened()));
    }
    let traits = Traits {
        unit: dim_v,
        terms: keys,
        work: keys * (dim + dim_v + 64),
        sums: true,
        fuses: true,
        divides: true,
        functions: true,
        variants,
        adjustable: vec![Variant::LogitScale(call.wide_real("scale"))],
        formulas: &[Formula::NoShift, Formula::ThreePass],
        groupings: &[
            "never rescales its sums, and divides last",
            "scales q before the product",
            "scales q and k by √scale",
        ],
        ..Traits::SINGLE
    };
    (Box::new(Attention), traits)
}

/// The row of k and v at which a query's keys begin.
fn first_key(call: &Call, query: usize) -> usize {
    let [heads, kv_heads, queries, keys] = call.numbers(["heads", "kv_heads", "seq_q", "seq_k"]);
    query / queries / (heads / kv_heads) * keys
}

impl Model for Attention {
    /// `a` is the query, and `b` the keys, one after another.
    fn stage(&self, m: &Machine, unit: usize, staged: &mut Staged) {
        let [keys, dim] = m.call.numbers(["seq_k", "dim"]);
        let (q, k, first) = (m.input("q"), m.input("k"), first_key(m.call, unit));
        let scale = adjusted(m, "scale");
        let [on_q, on_k, after] = match m.settings.grouping {
            Some(1) => [scale, 1.0, 1.0],
            Some(2) => [scale.sqrt(), scale.sqrt(), 1.0],
            _ => [1.0, 1.0, scale],
        }
        .map(|factor| m.attribute(factor));
        let query = (0..dim).map(|at| m.stored(Step::Factors, m.mul(q.at(unit * dim + at), on_q)));
        fill(&mut staged.a, query);
        staged.b.clear();
        for key in tail::kept(m.settings.tail, keys) {
            match key {
                Some(key) => k.append((first + key) * dim..(first + key + 1) * dim, &mut staged.b),
                None => staged.b.resize(staged.b.len() + dim, 0.0),
            }
        }
        if on_k != 1.0 {
            staged.b.iter_mut().for_each(|k| *k = m.stored(Step::Factors, m.mul(*k, on_k)));
        }
        staged.extra = Some(after);
    }

    fn finish(&self, m: &Machine, staged: &Staged, cols: Range<usize>, out: &mut Vec<f64>) {
        let [queries, keys, dim, dim_v, causal, window] =
            m.call.numbers(["seq_q", "seq_k", "dim", "dim_v", "causal", "window"]);
        let position = (staged.unit % queries) as isize
            + if causal == 2 { keys as isize - queries as isize } else { 0 };
        let (softcap, alibi) =
            (m.attribute(m.call.wide_real("softcap")), alibi(m.call, staged.unit));
        // The look-alikes move only a diagonal that starts at the first key.
        let seen = visible(position, keys, causal == 2, window);
        let (causal, taken) = match m.settings.variant {
            Some(Variant::Causal(causal)) => (causal, dim),
            Some(Variant::ShortScores(rest)) => (causal == 1, dim - rest),
            _ => (causal == 1, dim),
        };
        let mask = m.optional("mask").filter(|_| !m.is(Variant::NoMask));
        let (mask, first_key) =
            (mask.zip(m.call.mask_row(staged.unit)), first_key(m.call, staged.unit));
        let block =
            if let Some(Formula::Blocked(block)) = m.settings.formula { Some(block) } else { None };
        let scored = |(key, row): (Option<usize>, &[f64])| {
            let is_hidden =
                causal && hides(m, [staged.unit % queries, key.unwrap_or(keys)], [queries, keys]);
            if is_hidden || key.is_some_and(|key| key < keys && !seen.contains(&key)) {
                return None;
            }
            let (q, k) = (&staged.a[..taken], &row[..taken]);
            let product = if block.is_some() { m.wide_dot(q, Some(k)) } else { m.dot(q, k, None) };
            let scaled = m.mul(m.stored(Step::Product, product), staged.extra.unwrap_or(1.0));
            let capped =
                if softcap > 0.0 { m.mul(softcap, m.tanh(m.div(scaled, softcap))) } else { scaled };
            let score = m.stored(Step::Logit, capped);
            let mask = mask.as_ref().zip(key);
            let mask = mask.map(|((mask, (first, step)), key)| {
                let at = |key: usize| mask.at(first + key * step);
                let Some(Variant::MaskEdge { by, shows }) = m.settings.variant else {
                    return at(key);
                };
                let other = at(key.saturating_add_signed(by).min(keys - 1));
                if shows { at(key).max(other) } else { at(key).min(other) }
            });
            let slope = alibi.as_ref().zip(key).map(|(alibi, key)| m.fit(alibi(key)));
            let mask = slope.map(|slope| m.add(mask.unwrap_or(0.0), slope)).or(mask);
            Some(Key {
                score: mask.map_or(score, |mask| m.stored(Step::Logit, m.add(score, mask))),
                value: key.map(|key| (first_key + key) * dim_v),
            })
        };
        let [own_heads] = m.call.numbers(["own_heads"]);
        let sink = m
            .optional("sinks")
            .map(|it| Some(Key { score: it.at(staged.unit / queries % own_heads), value: None }));
        let scored = tail::kept(m.settings.tail, keys).zip(staged.b.chunks(dim)).map(scored);
        let keys = sink.into_iter().chain(scored).collect();
        let query = Query { m, keys, v: m.input("v"), cols };
        out.extend(match (block, m.settings.formula) {
            (Some(block), _) => query.in_blocks(block),
            (_, None) if m.settings.grouping != Some(DIVIDES_LAST) => query.streamed(),
            _ => query.in_passes(),
        });
    }
}

/// One query's scores, and the columns of v that they weigh.
struct Query<'m> {
    m: &'m Machine<'m>,
    /// Those that `causal` hides are `None`.
    keys: Vec<Option<Key>>,
    v: Operand<'m>,
    cols: Range<usize>,
}

struct Key {
    score: f64,
    /// Where its row of v begins. Padding has none.
    value: Option<usize>,
}

impl Query<'_> {
    fn load_value(&self, key: &Key, row: &mut Vec<f64>) {
        row.clear();
        match key.value {
            Some(first) => self.v.append(first + self.cols.start..first + self.cols.end, row),
            None => row.resize(self.cols.len(), 0.0),
        }
    }

    /// Whether a query with this highest score is spared the division, because it sees no key.
    fn is_masked(&self, top: f64) -> bool {
        top == f64::NEG_INFINITY && !self.m.is(Variant::MaskedRowIsNan)
    }

    fn divided(&self, sums: Vec<f64>, total: f64, top: f64) -> Vec<f64> {
        if self.is_masked(top) { sums } else { each(&sums, |sum| self.m.div(sum, total)) }
    }

    /// The reference's form, which takes one key at a time. The order of sums is only the scores'.
    fn streamed(&self) -> Vec<f64> {
        let (mut top, mut total, mut sums) = (f64::NEG_INFINITY, 0.0, vec![0.0; self.cols.len()]);
        let (m, mut row) = (self.m, Vec::new());
        for key in self.keys.iter().flatten() {
            let next = larger(top, key.score);
            let shift = if next == f64::NEG_INFINITY { 0.0 } else { next };
            let (rescale, weight) = (weight(m, top, shift), weight(m, key.score, shift));
            total = m.rescale_and_add(total, rescale, weight, None);
            self.load_value(key, &mut row);
            m.rescale_and_add_row(&mut sums, rescale, m.stored(Step::Main, weight), &row);
            top = next;
        }
        self.divided(sums, total, top)
    }

    /// FlashAttention's form: a block of keys at a time, whose weights join the total before they are stored.
    fn in_blocks(&self, block: usize) -> Vec<f64> {
        let (m, cols) = (self.m, self.cols.len());
        let (mut top, mut total, mut sums) = (f64::NEG_INFINITY, 0.0, vec![0.0; cols]);
        let (mut weights, mut row, mut parts) = (Vec::new(), Vec::new(), vec![0.0; cols]);
        for keys in self.keys.chunks(block) {
            let next = keys.iter().flatten().map(|key| key.score).fold(top, larger);
            let shift = if next == f64::NEG_INFINITY { 0.0 } else { next };
            let rescale = weight(m, top, shift);
            fill(&mut weights, keys.iter().flatten().map(|key| weight(m, key.score, shift)));
            total = m.carried(m.add(m.mul(total, rescale), m.wide_dot(&weights, None)), true);
            parts.fill(0.0_f32);
            for (key, &weight) in keys.iter().flatten().zip(&weights) {
                self.load_value(key, &mut row);
                let weight = m.stored(Step::Main, weight) as f32;
                for (part, &value) in parts.iter_mut().zip(&row) {
                    *part += weight * value as f32;
                }
            }
            for (sum, &part) in sums.iter_mut().zip(&parts) {
                *sum = m.carried(m.add(m.mul(*sum, rescale), m.fit(part.into())), false);
            }
            top = next;
        }
        self.divided(sums, total, top)
    }

    /// The plain form: the maximum, the softmax, and the product. Hidden keys keep their places in the
    /// sums, as zeros.
    fn in_passes(&self) -> Vec<f64> {
        let (m, keys, cols) = (self.m, &self.keys, self.cols.len());
        let score = |key: &Option<Key>| key.as_ref().map_or(f64::NEG_INFINITY, |key| key.score);
        let mut weights: Vec<f64> = keys.iter().map(score).collect();
        let top = peak(&weights);
        if self.is_masked(top) {
            return vec![0.0; cols];
        }
        let shift = if m.settings.formula == Some(Formula::NoShift) { 0.0 } else { top };
        weights.iter_mut().for_each(|logit| *logit = weight(m, *logit, shift));
        let (sum, divides_last) = (total(m, &weights), m.settings.grouping == Some(DIVIDES_LAST));
        for weight in &mut weights {
            *weight =
                m.stored(Step::Main, if divides_last { *weight } else { m.div(*weight, sum) });
        }
        // The padding keeps the columns out of one another's cache sets.
        let pitch = keys.len() + 8;
        let (mut columns, mut row) = (vec![0.0; cols * pitch], Vec::new());
        for (at, key) in keys.iter().enumerate().filter_map(|(at, key)| Some((at, key.as_ref()?))) {
            self.load_value(key, &mut row);
            row.iter().enumerate().for_each(|(col, &value)| columns[col * pitch + at] = value);
        }
        let mix = |column: &[f64]| {
            let mixed = m.dot(&weights, &column[..keys.len()], None);
            if divides_last { m.div(mixed, sum) } else { mixed }
        };
        columns.chunks(pitch).map(mix).collect()
    }
}
