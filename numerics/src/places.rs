//! A set of positions in a tensor, at one bit each.

use rayon::prelude::*;

/// The positions in one word.
pub(crate) const WORD: usize = 64;

/// How many words share one running count.
const SPAN: usize = 64;

#[derive(Debug, Clone, Default)]
pub(crate) struct Places {
    words: Vec<u64>,
    /// How many positions there are up to the end of each span.
    counts: Vec<usize>,
}

impl Places {
    /// Bit b of word w stands for position 64w + b.
    pub(crate) fn new(words: Vec<u64>) -> Self {
        let ones = |span: &[u64]| span.iter().map(|word| word.count_ones() as usize).sum();
        let mut counts: Vec<usize> = words.par_chunks(SPAN).with_min_len(256).map(ones).collect();
        for at in 1..counts.len() {
            counts[at] += counts[at - 1];
        }
        Self { words, counts }
    }

    /// Every position under `len` that passes a test.
    pub(crate) fn under(len: usize, test: impl Fn(usize) -> bool + Sync) -> Self {
        let word = |word: usize| {
            let places = word * WORD..len.min((word + 1) * WORD);
            places.rev().fold(0, |mask, at| mask << 1 | u64::from(test(at)))
        };
        Self::new((0..len.div_ceil(WORD)).into_par_iter().map(word).collect())
    }

    /// Those of its positions that pass a test.
    pub(crate) fn filter(&self, test: impl Fn(usize) -> bool + Sync) -> Self {
        let word = |(word, &mask): (usize, &u64)| {
            let kept = ones(mask).filter(|bit| test(word * WORD + bit));
            kept.fold(0, |mask, bit| mask | 1 << bit)
        };
        Self::new(self.words.par_iter().enumerate().map(word).collect())
    }

    /// From positions in ascending order.
    pub(crate) fn listed(places: impl IntoIterator<Item = usize>) -> Self {
        let mut words = Vec::new();
        for at in places {
            words.resize(at / WORD + 1, 0);
            words[at / WORD] |= 1 << (at % WORD);
        }
        Self::new(words)
    }

    /// The positions that are in one of the two, and not in both.
    pub(crate) fn toggled(&self, other: &Self) -> Self {
        let count = self.words.len().max(other.words.len());
        Self::new((0..count).map(|word| self.word(word) ^ other.word(word)).collect())
    }

    pub(crate) fn len(&self) -> usize {
        self.counts.last().copied().unwrap_or(0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(crate) fn contains(&self, at: usize) -> bool {
        self.word(at / WORD) >> (at % WORD) & 1 == 1
    }

    /// Its positions in one word, in order.
    pub(crate) fn in_word(&self, word: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        ones(self.word(word)).map(move |bit| word * WORD + bit)
    }

    /// In order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.words.len()).flat_map(|word| self.in_word(word))
    }

    /// The position that has so many before it, which must be fewer than there are.
    pub(crate) fn nth(&self, rank: usize) -> usize {
        let span = self.counts.partition_point(|&count| count <= rank);
        let mut left = rank - span.checked_sub(1).map_or(0, |before| self.counts[before]);
        let mut word = span * SPAN;
        while let Some(rest) = left.checked_sub(self.words[word].count_ones() as usize) {
            (left, word) = (rest, word + 1);
        }
        self.in_word(word).nth(left).expect("the word has more than are left")
    }

    #[inline]
    fn word(&self, word: usize) -> u64 {
        self.words.get(word).copied().unwrap_or(0)
    }
}

/// The bits that are set, lowest first.
#[inline]
pub(crate) fn ones(mut mask: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_as_the_list_of_its_positions() {
        let test = |at: usize| at % 7 == 3 && !(5_000..14_000).contains(&at);
        let list: Vec<usize> = (0..20_001).filter(|&at| test(at)).collect();
        for places in [Places::under(20_001, test), Places::listed(list.clone())] {
            assert_eq!(Vec::from_iter(places.iter()), list);
            assert_eq!(Vec::from_iter((0..places.len()).map(|rank| places.nth(rank))), list);
            assert!((0..30_000).all(|at| places.contains(at) == list.contains(&at)));
            let odd = places.toggled(&places.filter(|at| at % 2 == 0));
            assert!(odd.iter().eq(list.iter().copied().filter(|at| at % 2 == 1)));
        }
    }
}
