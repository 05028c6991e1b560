//! The orders in which real kernels add up terms.

use std::fmt;
use std::ops::Range;

/// The terms of one sum, and the arithmetic that adds them.
pub(super) trait Terms {
    type Sum: Copy;

    const ZERO: Self::Sum;

    fn len(&self) -> usize;

    /// What the accumulator that takes the first term starts from.
    fn start(&self) -> Self::Sum;

    /// What the sum of the blocks starts from.
    fn carry(&self) -> Self::Sum;

    /// Takes one term into an accumulator.
    fn step(&self, sum: Self::Sum, at: usize) -> Self::Sum;

    /// Takes consecutive terms into an accumulator, one by one.
    fn steps(&self, sum: Self::Sum, terms: Range<usize>) -> Self::Sum {
        terms.fold(sum, |sum, at| self.step(sum, at))
    }

    /// Adds two partial sums.
    fn join(&self, a: Self::Sum, b: Self::Sum) -> Self::Sum;
}

/// Terms whose sums are single numbers.
pub(super) trait Numbers:
    Terms<Sum: Into<f64> + std::ops::Neg<Output = <Self as Terms>::Sum>>
{
    /// Takes several terms into an accumulator with one rounding.
    fn gulp(&self, sum: Self::Sum, terms: Range<usize>) -> Self::Sum;
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(in crate::diagnose) enum Order {
    /// First to last, as the reference does.
    #[default]
    Forward,
    /// Last to first.
    Reversed,
    /// Halved again and again, down to runs of `leaf` terms. The first half is rounded down or up.
    Halves { leaf: usize, up: bool },
    /// NumPy's pairwise sum.
    Numpy,
    /// PyTorch's sum on a CPU whose vectors hold `width` floats.
    Cascade { width: usize },
    /// In strided accumulators.
    Lanes(Lanes),
    /// Consecutive blocks, each summed by itself.
    Blocks { cut: Cut, within: Option<Lanes>, fold: Fold },
    /// `size` terms at a time, with one rounding for each group, as matrix units work.
    Gulps { size: usize },
    /// By the terms' values.
    Sorted { descending: bool },
    /// With each addition's error taken off the next term.
    Kahan,
    /// With those errors summed apart, and added last.
    Neumaier,
    /// With no rounding until the end.
    Exact,
}

/// Accumulators that take turns, and are then folded into one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) struct Lanes {
    pub count: usize,
    /// How many consecutive terms each takes in its turn.
    pub run: usize,
    pub first: Option<(Bundle, Fold)>,
    pub last: Fold,
    /// Whether the terms past the last whole turn are added after the fold.
    pub scalar_rest: bool,
}

/// Which lanes are folded together before the rest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Bundle {
    /// So many neighbours.
    Warps(usize),
    /// Those at the same place in vectors of this width.
    Vectors(usize),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Fold {
    InOrder,
    /// The upper half onto the lower, until one is left.
    Halving,
    /// Each with its neighbour, until one is left.
    Pairs,
}

/// Where blocks end.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Cut {
    Every(usize),
    /// The same, but a rest of under two blocks is halved, to a multiple of the second number.
    Balanced(usize, usize),
    /// Into so many parts, with the odd terms spread evenly or given to the first or the last.
    Parts(usize, Odd),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::diagnose) enum Odd {
    Spread,
    First,
    Last,
}

impl Order {
    pub(in crate::diagnose) fn lanes(count: usize, fold: Fold) -> Self {
        Self::Lanes(Lanes::new(count, fold))
    }

    pub(in crate::diagnose) fn blocks(cut: Cut, fold: Fold) -> Self {
        Self::Blocks { cut, within: None, fold }
    }

    /// Whether it needs more of its terms than to add them.
    pub(super) fn looks_at_values(self) -> bool {
        use Order::*;
        matches!(self, Gulps { .. } | Sorted { .. } | Kahan | Neumaier | Exact)
    }

    /// The sum, unless it [looks at values](Order::looks_at_values).
    pub(super) fn blind_sum<T: Terms>(self, terms: &T) -> Option<T::Sum> {
        let all = 0..terms.len();
        Some(match self {
            Self::Forward => run(terms, all),
            Self::Reversed => all.rev().fold(terms.start(), |sum, at| terms.step(sum, at)),
            Self::Halves { leaf, up } => halves(terms, all, leaf, up),
            Self::Numpy => numpy(terms, all),
            Self::Cascade { width } => cascade(terms, width),
            Self::Lanes(lanes) => lanes.sum(terms, all),
            Self::Blocks { cut, within, fold } => {
                let block = |part| match within {
                    Some(lanes) => lanes.sum(terms, part),
                    None => run(terms, part),
                };
                let mut sums: Vec<T::Sum> = cut.of(terms.len()).map(block).collect();
                sums[0] = terms.join(terms.carry(), sums[0]);
                fold.of(terms, &mut sums)
            }
            Self::Gulps { .. }
            | Self::Sorted { .. }
            | Self::Kahan
            | Self::Neumaier
            | Self::Exact => return None,
        })
    }

    pub(super) fn sum<T: Numbers>(self, terms: &T) -> T::Sum {
        let all = 0..terms.len();
        self.blind_sum(terms).unwrap_or_else(|| match self {
            Self::Gulps { size } => Cut::Every(size)
                .of(terms.len())
                .fold(terms.start(), |sum, part| terms.gulp(sum, part)),
            Self::Sorted { descending } => {
                let key =
                    |term: T::Sum| -> f64 { term.into() * if descending { -1.0 } else { 1.0 } };
                let mut sorted: Vec<T::Sum> = all.map(|at| terms.step(T::ZERO, at)).collect();
                sorted.sort_unstable_by(|&a, &b| key(a).total_cmp(&key(b)));
                sorted.into_iter().fold(terms.start(), |sum, term| terms.join(sum, term))
            }
            Self::Kahan => kahan(terms),
            Self::Neumaier => neumaier(terms),
            _ => terms.gulp(terms.start(), all),
        })
    }
}

impl Lanes {
    pub(in crate::diagnose) const fn new(count: usize, last: Fold) -> Self {
        Self { count, run: 1, first: None, last, scalar_rest: false }
    }

    fn sum<T: Terms>(self, terms: &T, part: Range<usize>) -> T::Sum {
        let rest = if self.scalar_rest { part.len() % (self.count * self.run) } else { 0 };
        // Lanes with no term are zeros, and to add more than a few of those changes nothing.
        let enough =
            if self.first.is_none() { 2 * part.len().next_power_of_two() } else { self.count };
        let mut sums = vec![T::ZERO; self.count.min(enough)];
        sums[0] = start(terms, part.start);
        // Both numbers are powers of two.
        let (shift, mask) = (self.run.ilog2(), self.count - 1);
        for (turn, at) in (part.start..part.end - rest).enumerate() {
            let lane = &mut sums[turn >> shift & mask];
            *lane = terms.step(*lane, at);
        }
        let mut sums = match self.first {
            None => sums,
            Some((Bundle::Warps(size), fold)) => {
                sums.chunks_mut(size).map(|warp| fold.of(terms, warp)).collect()
            }
            Some((Bundle::Vectors(width), fold)) => {
                let column =
                    |lane| sums.iter().skip(lane).step_by(width).copied().collect::<Vec<_>>();
                (0..width).map(|lane| fold.of(terms, &mut column(lane))).collect()
            }
        };
        (part.end - rest..part.end)
            .fold(self.last.of(terms, &mut sums), |sum, at| terms.step(sum, at))
    }
}

impl Fold {
    fn of<T: Terms>(self, terms: &T, sums: &mut [T::Sum]) -> T::Sum {
        if self == Self::InOrder {
            return sums[1..].iter().fold(sums[0], |sum, &next| terms.join(sum, next));
        }
        let mut count = sums.len();
        while count > 1 {
            let half =
                if self == Self::Pairs { count.div_ceil(2) } else { count.next_power_of_two() / 2 };
            for at in 0..half {
                let (a, b) =
                    if self == Self::Pairs { (2 * at, 2 * at + 1) } else { (at, at + half) };
                sums[at] = if b < count { terms.join(sums[a], sums[b]) } else { sums[a] };
            }
            count = half;
        }
        sums[0]
    }
}

impl Cut {
    fn of(self, len: usize) -> impl Iterator<Item = Range<usize>> {
        let mut from = 0;
        (1..).map_while(move |part: usize| {
            let left = len - from;
            let to = match self {
                Self::Balanced(size, step) if left > size && left < 2 * size => {
                    from + (left / 2).next_multiple_of(step)
                }
                Self::Every(size) | Self::Balanced(size, _) => from + size,
                Self::Parts(count, _) if part >= count => len,
                Self::Parts(count, Odd::Spread) => part * len / count,
                Self::Parts(count, Odd::First) => part * (len / count) + part.min(len % count),
                Self::Parts(count, Odd::Last) => part * (len / count),
            };
            let block = from..to.min(len);
            from = block.end;
            (left > 0 || part == 1).then_some(block)
        })
    }
}

fn start<T: Terms>(terms: &T, at: usize) -> T::Sum {
    if at == 0 { terms.start() } else { T::ZERO }
}

fn run<T: Terms>(terms: &T, part: Range<usize>) -> T::Sum {
    terms.steps(start(terms, part.start), part)
}

fn halves<T: Terms>(terms: &T, part: Range<usize>, leaf: usize, up: bool) -> T::Sum {
    if part.len() <= leaf {
        return run(terms, part);
    }
    let middle = part.start + (part.len() + usize::from(up)) / 2;
    let [a, b] = [part.start..middle, middle..part.end].map(|half| halves(terms, half, leaf, up));
    terms.join(a, b)
}

fn numpy<T: Terms>(terms: &T, part: Range<usize>) -> T::Sum {
    if part.len() <= 128 {
        return Lanes { scalar_rest: true, ..Lanes::new(8, Fold::Pairs) }.sum(terms, part);
    }
    let middle = part.start + part.len() / 16 * 8;
    terms.join(numpy(terms, part.start..middle), numpy(terms, middle..part.end))
}

/// Four vectors of accumulators. Each is emptied into the next of four levels after a fixed number
/// of steps, as an odometer carries.
fn cascade<T: Terms>(terms: &T, width: usize) -> T::Sum {
    let (vectors, rounds) = (terms.len() / width, terms.len() / width / 4);
    let power = (rounds.next_power_of_two().ilog2() / 4).max(4);
    let accumulator = |first: usize| {
        let mut levels = [start(terms, first), T::ZERO, T::ZERO, T::ZERO];
        for round in 1..=rounds {
            levels[0] = terms.step(levels[0], first + (round - 1) * 4 * width);
            for level in 0..(round.trailing_zeros() / power).min(3) as usize {
                levels[level + 1] = terms.join(levels[level + 1], levels[level]);
                levels[level] = T::ZERO;
            }
        }
        Fold::InOrder.of(terms, &mut levels)
    };
    let lane = |lane: usize| {
        let spare = (4 * rounds..vectors).map(|vector| vector * width + lane);
        let first = spare.fold(accumulator(lane), |sum, at| terms.step(sum, at));
        (1..4).fold(first, |sum, vector| terms.join(sum, accumulator(vector * width + lane)))
    };
    let scalars = (vectors * width..terms.len()).fold(T::ZERO, |sum, at| terms.step(sum, at));
    (0..width).fold(scalars, |sum, at| terms.join(sum, lane(at)))
}

fn kahan<T: Numbers>(terms: &T) -> T::Sum {
    let step = |(sum, excess): (T::Sum, T::Sum), at| {
        let term = terms.step(-excess, at);
        let next = terms.join(sum, term);
        (next, terms.join(terms.join(next, -sum), -term))
    };
    (0..terms.len()).fold((terms.start(), T::ZERO), step).0
}

fn neumaier<T: Numbers>(terms: &T) -> T::Sum {
    let outweighs = |a: T::Sum, b: T::Sum| f64::abs(a.into()) >= f64::abs(b.into());
    let (sum, lost) = (0..terms.len()).fold((terms.start(), T::ZERO), |(sum, lost), at| {
        let term = terms.step(T::ZERO, at);
        let (large, small) = if outweighs(sum, term) { (sum, term) } else { (term, sum) };
        let next = terms.join(sum, term);
        (next, terms.join(lost, terms.join(terms.join(large, -next), small)))
    });
    // After an infinity, what was lost is NaN, and outweighs nothing.
    if outweighs(lost, T::ZERO) { terms.join(sum, lost) } else { sum }
}

/// Words that follow "sums".
impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Forward => write!(f, "first to last"),
            Self::Reversed => write!(f, "last to first"),
            Self::Halves { leaf: 1, .. } => write!(f, "pairwise, by halves"),
            Self::Halves { leaf, .. } => write!(f, "by halves, down to runs of at most {leaf}"),
            Self::Numpy => write!(f, "as NumPy does, by halves down to 128 terms in 8 lanes"),
            Self::Cascade { width } => {
                write!(f, "as PyTorch's CPU sum does, in {} cascaded lanes", 4 * width)
            }
            Self::Lanes(lanes) => write!(f, "{lanes}"),
            Self::Blocks { cut, within, fold } => {
                match cut {
                    Cut::Every(1) => return write!(f, "as a tree, {fold}"),
                    Cut::Every(size) => write!(f, "in blocks of {size}"),
                    Cut::Balanced(size, _) => {
                        write!(f, "in blocks of {size}, the last two evened out")
                    }
                    Cut::Parts(count, _) => write!(f, "in {count} parts (split-k)"),
                }?;
                within.map_or(Ok(()), |lanes| write!(f, " (each {lanes})"))?;
                write!(f, ", added {fold}")
            }
            Self::Gulps { size } => {
                write!(f, "{size} terms at a time, rounding once for each group")
            }
            Self::Sorted { descending: false } => write!(f, "in ascending order"),
            Self::Sorted { descending: true } => write!(f, "in descending order"),
            Self::Kahan => write!(f, "with Kahan's compensation"),
            Self::Neumaier => write!(f, "with Neumaier's compensation"),
            Self::Exact => write!(f, "in higher precision, rounding once"),
        }
    }
}

impl fmt::Display for Lanes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in {} strided lanes", self.count)?;
        if self.run > 1 {
            write!(f, " that take {} terms at a time", self.run)?;
        }
        match self.first {
            None => write!(f, ", folded {}", self.last),
            Some((Bundle::Warps(size), fold)) => {
                write!(f, ", folded {fold} within each {size} and then {}", self.last)
            }
            Some((Bundle::Vectors(width), fold)) => {
                write!(f, ", folded {fold} to one vector of {width} and then {}", self.last)
            }
        }?;
        f.write_str(if self.scalar_rest { ", with the leftover terms last" } else { "" })
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InOrder => "in order",
            Self::Halving => "by halves",
            Self::Pairs => "by neighbouring pairs",
        })
    }
}
