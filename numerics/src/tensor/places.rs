//! A set of positions in a tensor, at one bit each.

use std::ops::{BitAnd, Range};

use bytemuck::Pod;
use rayon::prelude::*;

use super::Tensor;
use super::decode::RUN;
use crate::Format;
use crate::float::simd::widest;

/// The positions in one word.
pub(crate) const WORD: usize = 64;

/// The words in one block.
pub(crate) const BLOCK: usize = 1 << 15;

/// How many words share one running count.
const SPAN: usize = 64;

/// Fewer positions than this in a run are tested one by one.
const SPARSE: u32 = 32;

#[derive(Debug, Clone, Default)]
pub(crate) struct Places {
    blocks: Vec<Block>,
    /// How many positions there are up to the end of each block.
    counts: Vec<usize>,
}

/// A stretch that one thread makes. It takes no memory if it has no position.
#[derive(Debug, Clone, Default)]
pub(crate) struct Block {
    words: Vec<u64>,
    /// How many positions there are up to the end of each span.
    counts: Vec<usize>,
}

impl Block {
    /// Bit b of word w stands for position 64w + b. Words that are missing at the end are zero.
    pub(crate) fn new(words: Vec<u64>) -> Self {
        let ones = |span: &[u64]| {
            widest(
                #[inline(always)]
                || {
                    let mut count = 0;
                    for word in span {
                        count += word.count_ones() as usize;
                    }
                    count
                },
            )
        };
        let counts = running(words.chunks(SPAN).map(ones));
        if total(&counts) == 0 { Self::default() } else { Self { words, counts } }
    }
}

impl Places {
    pub(crate) fn new(blocks: Vec<Block>) -> Self {
        Self { counts: running(blocks.iter().map(|block| total(&block.counts))), blocks }
    }

    /// Every position under `len` that passes a test.
    pub(crate) fn under(len: usize, test: impl Fn(usize) -> bool + Sync) -> Self {
        let word = |word: usize| {
            let places = word * WORD..len.min((word + 1) * WORD);
            places.rev().fold(0, |mask, at| mask << 1 | u64::from(test(at)))
        };
        let words = len.div_ceil(WORD);
        let block = |first: usize| {
            Block::new((first..words.min(first + BLOCK)).into_par_iter().map(word).collect())
        };
        Self::new((0..words).step_by(BLOCK).map(block).collect())
    }

    /// The positions at which a tensor has these bits.
    pub(crate) fn holding(tensor: &Tensor, bits: u64) -> Self {
        Self::within(tensor, u64::MAX, [bits; 2])
    }

    /// The positions at which a float tensor has a finite value that is not zero.
    pub(crate) fn with_content(tensor: &Tensor, format: Format) -> Self {
        Self::within(tensor, !format.encode(-0.0), [1, format.encode(format.greatest())])
    }

    /// Those at which the bits under a mask lie between two limits, or at one.
    fn within(tensor: &Tensor, mask: u64, [least, most]: [u64; 2]) -> Self {
        fn of<W: Pod + Ord + Sync + BitAnd<Output = W>>(
            bytes: &[u8],
            bits: [u64; 3],
        ) -> Vec<Block> {
            let [mask, least, most]: [W; 3] = bits
                .map(|bits| bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<W>()]));
            let run = |words: &[W]| {
                widest(
                    #[inline(always)]
                    || {
                        let mut flags = [0; RUN];
                        for (flag, &word) in flags.iter_mut().zip(words) {
                            *flag = u8::from((word & mask >= least) & (word & mask <= most));
                        }
                        packed(&flags)
                    },
                )
            };
            let blocks = bytemuck::cast_slice(bytes).par_chunks(BLOCK * WORD);
            blocks.map(|words| Block::new(words.chunks(RUN).flat_map(run).collect())).collect()
        }
        let bits = [mask, least, most];
        Self::new(match tensor.dtype().size() {
            1 => of::<u8>(tensor.bytes(), bits),
            2 => of::<u16>(tensor.bytes(), bits),
            4 => of::<u32>(tensor.bytes(), bits),
            _ => of::<u64>(tensor.bytes(), bits),
        })
    }

    /// Those of its positions that pass a test.
    pub(crate) fn filter(&self, test: impl Fn(usize) -> bool + Sync) -> Self {
        let block = |(nth, block): (usize, &Block)| {
            let words = (nth * BLOCK..nth * BLOCK + block.words.len()).into_par_iter();
            Block::new(words.map(|word| self.kept(word, &test)).collect())
        };
        Self::new(self.blocks.iter().enumerate().map(block).collect())
    }

    /// The same, for a test of the values of two tensors. It is vectorised if the test is inlined and has no branch.
    pub(crate) fn filter_values(
        &self,
        [a, b]: [&Tensor; 2],
        test: impl Fn(f64, f64) -> bool + Sync,
    ) -> Self {
        let run = |values: &mut [[f64; RUN]; 2], from: usize, words: &mut [u64]| {
            if words.iter().map(|word| word.count_ones()).sum::<u32>() < SPARSE {
                let test = |at| test(a.value(at), b.value(at));
                let numbered = words.iter_mut().zip(from / WORD..);
                return numbered.for_each(|(mask, word)| *mask = self.kept(word, test));
            }
            let (count, [x, y]) = (RUN.min(a.len() - from), values);
            a.decode(from, &mut x[..count]);
            b.decode(from, &mut y[..count]);
            let masks = widest(
                #[inline(always)]
                || {
                    let mut flags = [0; RUN];
                    for at in 0..RUN {
                        flags[at] = u8::from(test(x[at], y[at]));
                    }
                    packed(&flags)
                },
            );
            words.iter_mut().zip(masks).for_each(|(word, mask)| *word &= mask);
        };
        let block = |(nth, block): (usize, &Block)| {
            let (mut words, mut values) = (block.words.clone(), [[0.0; RUN]; 2]);
            for (words, from) in
                words.chunks_mut(RUN / WORD).zip((nth * BLOCK * WORD..).step_by(RUN))
            {
                run(&mut values, from, words);
            }
            Block::new(words)
        };
        Self::new(self.blocks.par_iter().enumerate().map(block).collect())
    }

    /// The same as [`Places::filter`], within some words in ascending order.
    pub(crate) fn filter_in(&self, words: &[usize], test: impl Fn(usize) -> bool) -> Self {
        let mut blocks = vec![Vec::new(); self.blocks.len()];
        for &word in words {
            if let mask @ 1.. = self.kept(word, &test) {
                blocks[word / BLOCK].resize(word % BLOCK, 0);
                blocks[word / BLOCK].push(mask);
            }
        }
        Self::new(blocks.into_iter().map(Block::new).collect())
    }

    /// The positions that are in one of the two, and not in both.
    pub(crate) fn toggled(&self, other: &Self) -> Self {
        self.combined(other, |a, b| a ^ b)
    }

    /// The positions that are in both.
    pub(crate) fn shared(&self, other: &Self) -> Self {
        self.combined(other, |a, b| a & b)
    }

    fn combined(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        let block = |nth: usize| {
            let (mut words, others) = (self.words_of(nth).to_vec(), other.words_of(nth));
            words.resize(words.len().max(others.len()), 0);
            let (both, rest) = words.split_at_mut(others.len());
            both.iter_mut().zip(others).for_each(|(word, &other)| *word = combine(*word, other));
            rest.iter_mut().for_each(|word| *word = combine(*word, 0));
            Block::new(words)
        };
        Self::new((0..self.blocks.len().max(other.blocks.len())).map(block).collect())
    }

    /// Whether it has every position of a range.
    pub(crate) fn covers(&self, range: Range<usize>) -> bool {
        let whole = range.start.div_ceil(WORD)..range.end / WORD;
        let ends = (range.clone().take(WORD)).chain(range.rev().take(WORD));
        ends.into_iter().all(|at| self.contains(at))
            && whole.into_iter().all(|word| self.word(word) == u64::MAX)
    }

    pub(crate) fn len(&self) -> usize {
        total(&self.counts)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(crate) fn contains(&self, at: usize) -> bool {
        self.word(at / WORD) >> (at % WORD) & 1 == 1
    }

    /// The word of the positions from any one on.
    #[inline]
    pub(crate) fn word_from(&self, at: usize) -> u64 {
        let [low, high] = [0, 1].map(|next| u128::from(self.word(at / WORD + next)));
        ((high << WORD | low) >> (at % WORD)) as u64
    }

    /// In order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        let words = |nth: usize| self.words_of(nth).iter().zip(nth * BLOCK..);
        let places = |(&mask, word): (&u64, usize)| ones(mask).map(move |bit| word * WORD + bit);
        (0..self.blocks.len()).flat_map(words).flat_map(places)
    }

    /// The position that has so many before it, which must be fewer than there are.
    pub(crate) fn nth(&self, rank: usize) -> usize {
        let (block, left) = locate(&self.counts, rank);
        let Block { words, counts } = &self.blocks[block];
        let (span, mut left) = locate(counts, left);
        let mut word = span * SPAN;
        while let Some(rest) = left.checked_sub(words[word].count_ones() as usize) {
            (left, word) = (rest, word + 1);
        }
        let bit = ones(words[word]).nth(left).expect("the word has more than are left");
        (block * BLOCK + word) * WORD + bit
    }

    fn kept(&self, word: usize, test: impl Fn(usize) -> bool) -> u64 {
        let kept = ones(self.word(word)).filter(|bit| test(word * WORD + bit));
        kept.fold(0, |mask, bit| mask | 1 << bit)
    }

    #[inline]
    fn word(&self, word: usize) -> u64 {
        self.words_of(word / BLOCK).get(word % BLOCK).copied().unwrap_or(0)
    }

    #[inline]
    fn words_of(&self, block: usize) -> &[u64] {
        self.blocks.get(block).map_or(&[], |block| &block.words)
    }
}

/// At most `count` positions under `len`, in order, and in step with no period of the data.
pub(crate) fn spread(len: usize, count: usize) -> impl Iterator<Item = usize> + Clone {
    let count = count.min(len);
    (0..count).map(move |at| {
        let (from, to) = (at * len / count, (at + 1) * len / count);
        from + (at.wrapping_mul(0x9e37_79b9) >> 8) % (to - from)
    })
}

fn running(counts: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut so_far = 0;
    let add = |count| {
        so_far += count;
        so_far
    };
    counts.map(add).collect()
}

fn total(running: &[usize]) -> usize {
    running.last().copied().unwrap_or(0)
}

/// Which of some running counts holds a rank, and the rank within it.
fn locate(running: &[usize], rank: usize) -> (usize, usize) {
    let part = running.partition_point(|&count| count <= rank);
    (part, rank - total(&running[..part]))
}

/// The words of a run, from a byte of 0 or 1 for each position.
#[inline(always)]
pub(crate) fn packed(flags: &[u8; RUN]) -> [u64; RUN / WORD] {
    let mut bytes = [0_u8; RUN / 8];
    for (byte, eight) in bytes.iter_mut().zip(flags.as_chunks().0) {
        // The product has the eight flags side by side in its top byte.
        *byte = (u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    }
    bytemuck::cast(bytes)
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
        // The second of three blocks is empty.
        let (len, hole) = (2 * BLOCK * WORD + 20_001, 15_000..2 * BLOCK * WORD + 9_000);
        let test = |at: usize| at % 7 == 3 && !hole.contains(&at);
        let list: Vec<usize> = (0..len).filter(|&at| test(at)).collect();
        let words = Vec::from_iter(0..len.div_ceil(WORD));
        let wider = Places::under(len, |at| at % 7 == 3);
        let values = (0..len).map(|at| f32::from(test(at))).collect();
        let values = &Tensor::from_f32(&[len], values).unwrap();
        let by_values = wider.filter_values([values; 2], |x, _| x > 0.0);
        let (held, lacking) = (Places::holding(values, 0x3f80_0000), Places::holding(values, 0));
        assert!(lacking.covers(hole.clone()) && lacking.covers(4..10) && !lacking.covers(4..11));
        assert!(
            !lacking.covers(hole.start - 7..hole.end) && !lacking.covers(hole.start..hole.end + 7)
        );
        let filtered =
            [wider.filter(test), wider.filter_in(&words, test), by_values, wider.shared(&held)];
        for places in filtered.into_iter().chain([Places::under(len, test)]) {
            assert_eq!(Vec::from_iter(places.iter()), list);
            assert_eq!(Vec::from_iter((0..places.len()).map(|rank| places.nth(rank))), list);
            assert!((0..len + 9_000).all(|at| places.contains(at) == (at < len && test(at))));
            let odd = places.toggled(&places.filter(|at| at % 2 == 0));
            assert!(odd.iter().eq(list.iter().copied().filter(|at| at % 2 == 1)));
        }
    }
}
