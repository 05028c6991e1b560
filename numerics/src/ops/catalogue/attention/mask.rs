//! Attention's mask, which broadcasts to the scores, and its heads, which may share their keys.

use super::Inputs;
use crate::Call;
use crate::ops::geometry::Sizes;
use crate::tensor::{index_of, position_of};

/// The shape of the scores, if q and k have one.
fn scores(q: &[usize], k: &[usize]) -> Option<Vec<usize>> {
    Some([q.split_last()?.1, &[*k.iter().nth_back(1)?]].concat())
}

fn broadcasts(mask: &[usize], scores: &[usize]) -> bool {
    let fits = |(&given, &full): (&usize, &usize)| given == 1 || given == full;
    mask.len() <= scores.len() && mask.iter().rev().zip(scores.iter().rev()).all(fits)
}

/// The length of each axis of the scores with that of the mask along it, the last first.
fn beside<'a>(scores: &'a [usize], mask: &'a [usize]) -> impl Iterator<Item = (usize, usize)> + 'a {
    scores.iter().rev().copied().zip(mask.iter().rev().copied().chain(std::iter::repeat(1)))
}

/// Whether a mask repeats along an axis between two that it has, which no kernel's sizes can describe.
fn has_gaps(mask: &[usize], scores: &[usize]) -> bool {
    let leading = Vec::from_iter(beside(scores, mask).skip(2).filter(|&(full, _)| full > 1));
    leading.chunk_by(|a, b| (a.1 == 1) == (b.1 == 1)).filter(|run| run[0].1 > 1).count() > 1
}

/// Gives such a mask a matrix for each head.
pub(super) fn expand_mask(inputs: &mut Inputs) -> Result<(), String> {
    let scores =
        inputs.get("q").zip(inputs.get("k")).and_then(|(q, k)| scores(q.shape(), k.shape()));
    if let (Some(scores), Some(mask)) = (scores, inputs.get_mut("mask"))
        && broadcasts(mask.shape(), &scores)
        && has_gaps(mask.shape(), &scores)
    {
        let whole = [&scores[..scores.len() - 2], &mask.shape()[mask.shape().len() - 2..]].concat();
        *mask = mask.broadcast_to(&whole).map_err(|error| error.to_string())?;
    }
    Ok(())
}

/// How a kernel finds its way in a mask that broadcasts: the columns and rows of each matrix, and
/// how many heads in a row share one. The matrices then repeat. Last come the heads of one sequence.
pub(super) fn mask_sizes(sizes: &Sizes) -> Result<Vec<Vec<usize>>, String> {
    let [heads, shared] = ["heads", "kv_heads"].map(|name| sizes.axes_of(name).split_last());
    if let (Some((own, batch)), Some((fewer, same))) = (heads, shared.or(Some((&1, &[]))))
        && (own % fewer != 0 || (batch != same && batch.iter().chain(same).any(|&it| it > 1)))
    {
        let [q, k] = ["q", "k"].map(|name| sizes.shape(name).unwrap_or_default());
        return Err(format!(
            "k must have the leading axes of q {q:?}, with heads that divide its {own}, and is {k:?}"
        ));
    }
    let [q, k, mask] = ["q", "k", "mask"].map(|name| sizes.shape(name).unwrap_or_default());
    let scores = scores(q, k).ok_or("k must have as many axes as q")?;
    if !broadcasts(mask, &scores) || has_gaps(mask, &scores) {
        return Err(format!("mask must broadcast to {scores:?}, which {mask:?} does not"));
    }
    let mut axes = beside(&scores, mask);
    let matrix = Vec::from_iter(axes.by_ref().take(2).map(|(_, own)| own));
    let sharing = axes.take_while(|&(_, own)| own == 1).map(|(full, _)| full).product();
    Ok([matrix, vec![sharing, heads.map_or(1, |it| *it.0)]]
        .concat()
        .into_iter()
        .map(|size| vec![size])
        .collect())
}

impl Call {
    /// Where a query's row of attention's mask begins, and the step from one key to the next.
    pub(crate) fn mask_row(&self, query: usize) -> Option<(usize, usize)> {
        let (mask, q) = (self.input("mask")?.shape(), self.shape("q"));
        let first_key = [index_of(query, &q[..q.len() - 1]), vec![0]].concat();
        let step = usize::from(mask.last().is_some_and(|&keys| keys > 1));
        Some((position_of(&first_key, mask), step))
    }
}
