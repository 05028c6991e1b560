//! How a kernel adds, multiplies and calls its math library.
//!
//! Values are held as f64 and rounded after each step. For one f32 operation that gives the bits
//! of the hardware, so one body serves both widths.

use congruence_numerics::{Format, Rounding, math};

use crate::random::Random;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Kernel {
    /// The format of its registers: f32 or f64.
    pub work: Format,
    pub order: Order,
    pub fma: bool,
    pub library: Library,
    pub stores: Stores,
    pub bug: Option<Bug>,
}

/// The values that a kernel stores in its 16-bit dtype between steps, as one bit for each [`Step`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stores(pub Format, pub u64);

#[derive(Clone, Copy)]
pub enum Step {
    /// A masked logit, a scaled score, or a norm's mean.
    Argument,
    /// That less its peak or its mean, or a score before it is scaled.
    Shifted,
    /// An exponential, a square, a sine, or any step of an activation.
    Term,
    Total,
    /// A logarithm, a deviation, or a normalised weight.
    Factor,
    /// A result before its weight, or before it is added to.
    Product,
}

/// Every one of these is correct.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    /// Attention streams, one key at a time. In the orders of other sums it takes three passes.
    Sequential,
    Reversed,
    BiasFirst,
    /// Interleaved accumulators, added up in turn.
    Lanes(usize),
    /// Strided threads, a shuffle-down in each warp, then one over the warps.
    Warps(usize),
    Blocks(usize),
    SplitK(usize),
    /// Halves, down to runs of this length.
    Pairwise(usize),
    Shuffled(u64),
    RandomTree(u64),
    /// Attention over blocks of keys, rescaled at each new peak.
    Streaming(usize),
    /// Attention as a softmax and then a product, each summed from first to last.
    ThreePass,
    /// Exact groups of products, into an accumulator that cuts toward zero.
    TensorCore(usize),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Library {
    /// The reference's functions, so that they add no difference of their own.
    Reference,
    Libm,
    RoundedOnce,
    Reciprocal,
    /// A GPU's fast functions: exp2(x · log2 e), a reciprocal in place of a division, and x · rsqrt(x).
    Fast,
}

/// A fault inside the kernel's body. Faults of loads and stores are applied around it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Bug {
    WholeTilesOnly(usize),
    SkipsFirst,
    SkipsLast,
    /// Loads past the end are clamped, and not masked.
    RepeatsLast(usize),
    ReadsNextRow(usize),
    Accumulator(Format),
    HalfSquares,
    /// The formula as a textbook prints it.
    Textbook,
    MaxIgnoresNan,
    EpsOutsideRoot,
    UnbiasedVariance,
    ReplicatedPadding,
    ReflectedPadding,
    ZeroPadding,
    CausalFromBottomRight,
    MaskedRowDividesByZero,
}

/// Two factors. A plain sum's second is 1.
pub type Term = (f64, f64);

impl Kernel {
    pub fn plain(work: Format) -> Self {
        let (order, library, stores) = (Order::Sequential, Library::Reference, Stores(work, 0));
        Self { work, order, fma: false, library, stores, bug: None }
    }

    pub fn stores(&self, step: Step) -> bool {
        self.stores.1 >> step as u8 & 1 == 1
    }

    pub fn after(&self, step: Step, x: f64) -> f64 {
        if self.stores(step) { self.stores.0.round(self.round(x)) } else { self.round(x) }
    }

    pub fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    pub fn round(&self, x: f64) -> f64 {
        self.work.round(x)
    }

    pub fn multiply_add(&self, a: f64, b: f64, c: f64) -> f64 {
        match (self.fma, self.work) {
            (false, _) => self.round(self.round(a * b) + c),
            (true, Format::F64) => libm::fma(a, b, c),
            (true, _) => libm::fmaf(a as f32, b as f32, c as f32).into(),
        }
    }

    pub fn divide(&self, a: f64, b: f64) -> f64 {
        self.round(if matches!(self.library, Library::Reciprocal | Library::Fast) {
            a * self.round(1.0 / b)
        } else {
            a / b
        })
    }

    pub fn larger(&self, a: f64, b: f64) -> f64 {
        let keeps_nan = !self.has(Bug::MaxIgnoresNan);
        if b > a || (if keeps_nan { b } else { a }).is_nan() { b } else { a }
    }

    /// One function, from whichever library the kernel links.
    pub fn function(
        &self,
        x: f64,
        reference: fn(f32) -> f32,
        single: fn(f32) -> f32,
        double: fn(f64) -> f64,
    ) -> f64 {
        match (self.work, self.library) {
            (Format::F64, _) | (_, Library::RoundedOnce) => self.round(double(x)),
            (_, Library::Libm) => single(x as f32).into(),
            _ => reference(x as f32).into(),
        }
    }

    pub fn exp(&self, x: f64) -> f64 {
        if self.library == Library::Fast {
            return libm::exp2f(x as f32 * std::f32::consts::LOG2_E).into();
        }
        self.function(x, math::exp, libm::expf, libm::exp)
    }

    pub fn log(&self, x: f64) -> f64 {
        self.function(x, math::log, libm::logf, libm::log)
    }

    /// The terms that its loop really visits.
    pub fn visited<T: Copy>(&self, mut terms: Vec<T>) -> Vec<T> {
        let count = terms.len();
        match (self.bug, terms.last().copied()) {
            (Some(Bug::WholeTilesOnly(tile)), _) if count > tile => {
                terms.truncate(count / tile * tile);
            }
            (Some(Bug::SkipsFirst), Some(_)) => drop(terms.remove(0)),
            (Some(Bug::SkipsLast), _) => drop(terms.pop()),
            (Some(Bug::RepeatsLast(tile)), Some(last)) => {
                terms.resize(count.next_multiple_of(tile), last);
            }
            _ => {}
        }
        terms
    }

    pub fn sum(&self, values: &[f64]) -> f64 {
        self.dot(values.iter().map(|&x| (x, 1.0)).collect(), None)
    }

    pub fn dot(&self, terms: Vec<Term>, bias: Option<f64>) -> f64 {
        let mut terms = self.visited(terms);
        let strided = |lanes: usize| -> Vec<f64> {
            (0..lanes).map(|lane| self.chain(terms.iter().skip(lane).step_by(lanes))).collect()
        };
        let in_turn = |parts: Vec<f64>| parts.into_iter().fold(0.0, |a, b| self.add(a, b));
        let blocks = |size: usize| terms.chunks(size.max(1)).map(|run| self.chain(run)).collect();
        let total = match self.order {
            Order::Sequential | Order::Streaming(_) | Order::ThreePass => self.chain(&terms),
            Order::Reversed => self.chain(terms.iter().rev()),
            Order::BiasFirst => return self.chain(bias.map(|b| (b, 1.0)).iter().chain(&terms)),
            Order::Lanes(lanes) => in_turn(strided(lanes)),
            Order::Warps(threads) => {
                let warps = strided(threads);
                let warps: Vec<f64> = warps.chunks(32).map(|w| self.shuffle_down(w)).collect();
                self.shuffle_down(&warps)
            }
            Order::Blocks(size) => in_turn(blocks(size)),
            Order::SplitK(parts) => in_turn(blocks(terms.len().div_ceil(parts))),
            Order::Pairwise(run) => self.tree(&terms, run, &mut |count| count / 2),
            Order::RandomTree(seed) => {
                let mut random = Random(seed);
                self.tree(&terms, 1, &mut |count| random.between(1, count - 1))
            }
            Order::TensorCore(group) => terms.chunks(group).fold(0.0, |sum, group| {
                let exact = sum + group.iter().map(|(a, b)| a * b).sum::<f64>();
                self.work.round_by(exact, Rounding::TowardZero)
            }),
            Order::Shuffled(seed) => {
                let mut random = Random(seed);
                (1..terms.len()).for_each(|at| terms.swap(at, random.between(0, at)));
                self.chain(&terms)
            }
        };
        bias.map_or(total, |bias| self.round(self.after(Step::Product, total) + bias))
    }

    pub fn held(&self, sum: f64) -> f64 {
        if let Some(Bug::Accumulator(narrow)) = self.bug { narrow.round(sum) } else { sum }
    }

    fn add(&self, a: f64, b: f64) -> f64 {
        self.held(self.round(a + b))
    }

    fn chain<'a>(&self, terms: impl IntoIterator<Item = &'a Term>) -> f64 {
        terms.into_iter().fold(0.0, |sum, &(a, b)| self.held(self.multiply_add(a, b, sum)))
    }

    fn shuffle_down(&self, lanes: &[f64]) -> f64 {
        let (low, high) = lanes.split_at(lanes.len() / 2);
        if low.is_empty() {
            return high[0];
        }
        self.shuffle_down(&low.iter().zip(high).map(|(&a, &b)| self.add(a, b)).collect::<Vec<_>>())
    }

    fn tree(&self, terms: &[Term], run: usize, cut: &mut dyn FnMut(usize) -> usize) -> f64 {
        if terms.len() <= run {
            return self.chain(terms);
        }
        let (left, right) = terms.split_at(cut(terms.len()));
        self.add(self.tree(left, run, cut), self.tree(right, run, cut))
    }
}

impl Order {
    /// One that tuned kernels use.
    pub fn usual(r: &mut Random) -> Self {
        let choices = [
            Self::Reversed,
            Self::Lanes(r.pick(&[2, 4, 8, 16])),
            Self::Warps(r.pick(&[4, 8, 32, 32, 64, 256])),
            Self::Blocks(r.pick(&[4, 8, 16, 32, 64])),
            Self::SplitK(r.between(2, 8)),
            Self::Pairwise(r.pick(&[1, 2, 8])),
        ];
        r.pick(&choices)
    }

    /// Now and then, one that no catalogue could hold.
    pub fn any(r: &mut Random) -> Self {
        let (usual, seed) = (Self::usual(r), r.next());
        r.pick(&[usual, usual, usual, usual, Self::Shuffled(seed), Self::RandomTree(seed)])
    }
}
