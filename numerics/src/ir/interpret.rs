//! Runs a kernel in any arithmetic: f32, a value with its bound, or a replay's.
//!
//! Many threads take each step together, so a value is a list with one lane for each. The innermost
//! loops also take several turns at once, whose lanes follow one another. A shorter list repeats.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::lanes::{IN_DOUBT, TRUE, each, each_pair, folded, is_run, of_wholes, repeated};
use super::{Function, Id, Kernel, Node, Operation, Reduction, Step, Type};
use crate::Tensor;
use crate::float::math::constants::EXP_TABLE;
use crate::tensor::{saturating_bits, value_of};

/// About how many lanes a step takes. They fit a core's first cache.
const LANES: usize = 1_024;

/// The threads that run together in a kernel with variables, whose loops take one turn at a time.
const CARRYING_THREADS: Range<usize> = 64..256;

/// Threads that read each input's element this often are best taken many at a time, as they read neighbours.
const SHARED_READS: usize = 8;

/// The most terms of those threads' sums, all of which a bound holds in memory.
const HELD_TERMS: usize = 1 << 20;

/// What a kernel is run on.
pub(crate) struct Arguments<'a> {
    /// Each is in the dtype that `Element::held_as` gives.
    pub inputs: Vec<Option<&'a Tensor>>,
    /// The value of each parameter that is whole.
    pub sizes: Vec<i32>,
}

/// How reals are held and combined.
pub(crate) trait Arithmetic {
    type Real: Copy + Send + Sync;
    /// A sum that is under way.
    type Sum: Clone + Default;

    fn constant(&self, x: f64) -> Self::Real;
    fn attribute(&self, name: &str) -> Self::Real;
    /// An offset outside the input gives zero.
    fn load(&self, input: usize, offsets: &[i32]) -> Vec<Self::Real>;
    /// An operation from one real to another.
    fn unary(&self, operation: Operation, x: &[Self::Real]) -> Vec<Self::Real>;
    fn binary(&self, operation: Operation, a: &[Self::Real], b: &[Self::Real]) -> Vec<Self::Real>;
    /// A function of one argument ignores the second.
    fn call(&self, function: &Function, x: &[Self::Real], y: &[Self::Real]) -> Vec<Self::Real>;
    fn add_to(&self, sum: &mut Self::Sum, term: Self::Real);
    fn total(&self, sum: Self::Sum) -> Self::Real;
    /// The value that comparisons go by.
    fn value(x: Self::Real) -> f64;

    /// The count that a mean divides by.
    fn count(&self, count: i32) -> Self::Real {
        self.constant(count.into())
    }

    /// Whether rounding could make a comparison of these come out the other way.
    fn is_close(&self, _: Self::Real, _: Self::Real) -> bool {
        false
    }

    /// The value that a comparison chose, where it could have chosen the other.
    fn either(&self, chosen: Self::Real, _other: Self::Real) -> Self::Real {
        chosen
    }

    fn bits(x: Self::Real) -> i32 {
        (Self::value(x) as f32).to_bits().cast_signed()
    }

    fn with_bits(&self, bits: i32) -> Self::Real {
        self.constant(f32::from_bits(bits.cast_unsigned()).into())
    }

    /// An integer's 32 bits, as a tensor that is being written holds them.
    fn holding(whole: i32) -> Self::Real;

    fn held(x: Self::Real) -> i32 {
        Self::value(x) as i32
    }
}

/// One output of a kernel, or a part of one.
pub(crate) struct Interpreter<'a, A: Arithmetic> {
    kernel: &'a Kernel,
    arguments: &'a Arguments<'a>,
    arithmetic: &'a A,
    /// What earlier passes wrote. These are the inputs that follow the op's own.
    scratch: &'a [Vec<A::Real>],
    output: usize,
    /// The part of the output that is written, and its offset.
    out: (&'a mut [A::Real], usize),
    threads: Range<usize>,
    /// The lanes of each value, and then those of each variable at each place.
    reals: Vec<Vec<A::Real>>,
    wholes: Vec<Vec<i32>>,
    sums: Vec<Vec<A::Sum>>,
    /// When each value was last computed, by `clock`, or zero. It stands until an operand is newer.
    computed: Vec<u64>,
    clock: u64,
    /// Which threads take the branches that are open.
    taking: Option<Vec<i32>>,
}

impl<'a, A: Arithmetic> Interpreter<'a, A> {
    /// Fills a whole output, on every core.
    pub(crate) fn fill(
        kernel: &Kernel,
        arguments: &Arguments,
        (arithmetic, scratch): (&A, &[Vec<A::Real>]),
        output: usize,
        out: &mut [A::Real],
    ) where
        A: Sync,
    {
        let threads = kernel.threads(&arguments.sizes);
        let loops = kernel.loops(&arguments.sizes);
        let longest = loops.iter().map(|it| it.length).max().unwrap_or(1);
        let turns = loops.iter().map(|it| it.turns).max().unwrap_or(1);
        let elements: usize = arguments.inputs.iter().flatten().map(|it| it.len()).sum();
        let elements = elements + scratch.iter().map(Vec::len).sum::<usize>();
        // Where each thread has outputs of its own, no grouping changes a bit.
        let share = threads.div_ceil(rayon::current_num_threads());
        let share = if kernel.is_contiguous { share } else { 1 };
        let together = if !kernel.variables.is_empty() || kernel.changing.is_some() {
            share.clamp(CARRYING_THREADS.start, CARRYING_THREADS.end)
        } else if turns.saturating_mul(threads) >= SHARED_READS * elements
            && LANES / longest < CARRYING_THREADS.start
        {
            share.min(HELD_TERMS / turns).clamp((LANES / longest).max(1), LANES)
        } else {
            (LANES / longest).max(1)
        };
        let run = |first: usize, out: &mut [A::Real], start: usize| {
            let threads = first..threads.min(first + together);
            let (arithmetic, out) = ((arithmetic, scratch), (out, start));
            Interpreter::run(kernel, arguments, arithmetic, output, threads, out);
        };
        let part = together * (out.len() / threads);
        let run_part = |(at, out): (usize, &mut [A::Real])| run(at * together, out, at * part);
        if !kernel.is_contiguous {
            (0..threads).step_by(together).for_each(|first| run(first, out, 0));
        } else if turns.saturating_mul(threads) <= 8 * LANES {
            // So little is not worth waking a thread, and a sweep's pieces are on every core already.
            out.chunks_mut(part).enumerate().for_each(run_part);
        } else {
            out.par_chunks_mut(part).enumerate().for_each(run_part);
        }
    }

    /// Runs some threads, which write only within the part of the output that is given.
    pub(crate) fn run(
        kernel: &'a Kernel,
        arguments: &'a Arguments<'a>,
        (arithmetic, scratch): (&'a A, &'a [Vec<A::Real>]),
        output: usize,
        threads: Range<usize>,
        out: (&'a mut [A::Real], usize),
    ) {
        let places = kernel.tiled_axis.map_or(1, |size| arguments.sizes[size] as usize);
        let slots = kernel.values.len() + kernel.variables.len() * places;
        let (reals, wholes) = (vec![Vec::new(); slots], vec![Vec::new(); slots]);
        let (sums, taking) = (vec![Vec::new(); kernel.values.len()], None);
        Self {
            kernel,
            arguments,
            arithmetic,
            scratch,
            output,
            out,
            threads,
            reals,
            wholes,
            sums,
            computed: vec![0; kernel.values.len()],
            clock: 0,
            taking,
        }
        .steps(&kernel.steps, 1);
    }

    /// Takes `turns` turns of a loop at once.
    fn steps(&mut self, steps: &[Step], turns: usize) {
        let width = self.threads.len() * turns;
        for step in steps {
            match *step {
                Step::Let(value) => self.compute(value),
                Step::Declare(_) => {}
                Step::Reduce { value, ref body } => self.reduce(value, body),
                Step::Accumulate { value, term, .. } => self.accumulate(value, term, width),
                Step::For { counter, length, ref body, .. } => self.repeat(counter, length, body),
                Step::If { condition, ref body } => {
                    let (outer, own) =
                        (self.taking.take(), repeated(&self.wholes[condition], width));
                    let taking =
                        each_pair(outer.as_deref().unwrap_or(&own), &own, |a, b| a & b & TRUE);
                    let is_taken = taking.contains(&TRUE);
                    self.taking = Some(taking);
                    self.steps(if is_taken { body } else { &[] }, 1);
                    self.taking = outer;
                }
                Step::Assign { variable, place, value } => {
                    let slot = self.slot(variable, place);
                    match self.kernel.values[value].kind {
                        Type::Real => assign(&mut self.reals, slot, value, self.taking.as_deref()),
                        _ => assign(&mut self.wholes, slot, value, self.taking.as_deref()),
                    }
                }
                Step::Store { output, offset, value } if output == self.output => {
                    self.store(offset, value, width)
                }
                Step::Store { .. } => {}
            }
        }
    }

    fn slot(&self, variable: usize, place: Option<Id>) -> usize {
        let place = place.map_or(0, |place| self.wholes[place][0] as usize);
        self.kernel.values.len() + place * self.kernel.variables.len() + variable
    }

    fn repeat(&mut self, counter: Id, limit: Id, body: &[Step]) {
        let is_independent = body.iter().all(|step| match *step {
            Step::Let(value) => !matches!(self.kernel.values[value].operation, Operation::Read(..)),
            _ => matches!(step, Step::Accumulate { .. } | Step::Store { .. }),
        });
        let (threads, length) = (self.threads.len(), self.wholes[limit][0]);
        let at_once = if is_independent { (LANES / threads).max(1) } else { 1 };
        // A loop that is taken in one go keeps its counter, and so whatever depends on no outer loop.
        let is_counted =
            length as usize <= at_once && self.computed[counter] > self.computed[limit];
        if is_counted && length > 0 {
            return self.steps(body, length as usize);
        }
        for first in (0..length).step_by(at_once) {
            let turns = first..length.min(first.saturating_add(at_once as i32));
            let lanes = &mut self.wholes[counter];
            lanes.clear();
            if turns.len() == 1 || threads == 1 {
                lanes.extend(turns.clone());
            } else {
                turns.clone().for_each(|turn| lanes.resize(lanes.len() + threads, turn));
            }
            self.note_computed(counter);
            self.steps(body, turns.len());
        }
    }

    fn reduce(&mut self, value: Id, body: &[Step]) {
        let is_sum = self.kernel.values[value].operation == Operation::Reduce(Reduction::Sum);
        self.sums[value] = vec![A::Sum::default(); if is_sum { self.threads.len() } else { 0 }];
        (self.reals[value], self.wholes[value]) = Default::default();
        self.steps(body, 1);
        if is_sum {
            let sums = std::mem::take(&mut self.sums[value]).into_iter();
            self.reals[value] = sums.map(|sum| self.arithmetic.total(sum)).collect();
        }
        self.note_computed(value);
    }

    fn accumulate(&mut self, value: Id, term: Id, width: usize) {
        let (arithmetic, threads) = (self.arithmetic, self.threads.len());
        match self.kernel.values[value].operation {
            Operation::Reduce(Reduction::Sum) => {
                match (&mut self.sums[value][..], repeated(&self.reals[term], width)) {
                    ([sum], terms) => terms.iter().for_each(|&term| arithmetic.add_to(sum, term)),
                    (sums, terms) => terms.chunks(threads).for_each(|terms| {
                        for (sum, &term) in sums.iter_mut().zip(terms) {
                            arithmetic.add_to(sum, term);
                        }
                    }),
                }
            }
            Operation::Reduce(Reduction::Max) => {
                let larger = |a: &[A::Real], b: &[A::Real]| arithmetic.binary(Operation::Max, a, b);
                let terms = repeated(&self.reals[term], width);
                self.reals[value] = folded(&self.reals[value], &terms, threads, larger);
            }
            operation => {
                let is_least = operation == Operation::Reduce(Reduction::Least);
                let combined = |a: &[i32], b: &[i32]| match is_least {
                    true => each_pair(a, b, i32::min),
                    false => each_pair(a, b, i32::wrapping_add),
                };
                let terms = repeated(&self.wholes[term], width);
                self.wholes[value] = folded(&self.wholes[value], &terms, threads, combined);
            }
        }
    }

    fn store(&mut self, offset: Id, value: Id, width: usize) {
        let values = match self.kernel.values[value].kind {
            Type::Real => repeated(&self.reals[value], width),
            _ => each(&repeated(&self.wholes[value], width), A::holding).into(),
        };
        let (offsets, (out, start)) = (repeated(&self.wholes[offset], width), &mut self.out);
        if self.taking.is_none() && is_run(&offsets) {
            return out[offsets[0] as usize - *start..][..width].copy_from_slice(&values);
        }
        let taking = self.taking.as_deref().unwrap_or(&[TRUE]).iter().cycle();
        let stores = offsets.iter().zip(&*values).zip(taking);
        for ((&offset, &value), _) in stores.filter(|it| *it.1 == TRUE) {
            out[offset as usize - *start] = value;
        }
    }

    fn compute(&mut self, value: Id) {
        let node = &self.kernel.values[value];
        let reads_memory = match node.operation {
            Operation::Load(input) => self.kernel.changing == Some(input),
            operation => matches!(operation, Operation::Read(..)),
        };
        let newest = node.operands.iter().map(|&it| self.computed[it]).max().unwrap_or(0);
        if !reads_memory && self.computed[value] > newest {
            return;
        }
        self.note_computed(value);
        let len = |&id: &Id| self.reals[id].len().max(self.wholes[id].len());
        let len = node.operands.iter().map(len).max().unwrap_or(1);
        if let Operation::Read(variable, _) = node.operation {
            let slot = self.slot(variable, node.operands.first().copied());
            return match node.kind {
                Type::Real => assign(&mut self.reals, value, slot, None),
                _ => assign(&mut self.wholes, value, slot, None),
            };
        }
        match node.kind {
            Type::Real => self.reals[value] = self.real(node, len),
            _ => self.wholes[value] = self.whole(node, len),
        }
    }

    fn note_computed(&mut self, value: Id) {
        self.clock += 1;
        self.computed[value] = self.clock;
    }

    /// The offsets of a load, with −1 wherever its guard is false.
    fn offsets(&self, Node { operands, .. }: &Node, len: usize) -> Cow<'_, [i32]> {
        let offsets = repeated(&self.wholes[operands[0]], len);
        let Some(&guard) = operands.get(1) else { return offsets };
        let guards = repeated(&self.wholes[guard], len);
        each_pair(&offsets, &guards, |offset, guard| offset | ((guard & TRUE) - 1)).into()
    }

    /// Reads a scratch tensor, which may be the one that this pass changes.
    fn written<T>(
        &self,
        input: usize,
        offsets: &[i32],
        take: impl Fn(Option<A::Real>) -> T,
    ) -> Vec<T> {
        let (values, start) = match self.kernel.changing == Some(input) {
            true => (&*self.out.0, self.out.1),
            false => (&self.scratch[input - self.arguments.inputs.len()][..], 0),
        };
        each(offsets, |at| take(values.get((at as usize).wrapping_sub(start)).copied()))
    }

    fn real(&self, node: &Node, len: usize) -> Vec<A::Real> {
        use Operation::*;
        let (arithmetic, operands) = (self.arithmetic, &node.operands);
        let real = |at: usize| repeated(&self.reals[operands[at]], len);
        let whole = || repeated(&self.wholes[operands[0]], len);
        match node.operation {
            Real(bits) => vec![arithmetic.constant(f64::from_bits(bits))],
            Parameter(at) => vec![arithmetic.attribute(&self.kernel.parameters[at].text)],
            Load(input) if input >= self.arguments.inputs.len() => {
                let zero = arithmetic.constant(0.0);
                self.written(input, &self.offsets(node, len), |x| x.unwrap_or(zero))
            }
            Load(input) if self.arguments.inputs[input].is_none() => vec![arithmetic.constant(0.0)],
            Load(input) => arithmetic.load(input, &self.offsets(node, len)),
            Call(function) => arithmetic.call(function, &real(0), &real(operands.len() - 1)),
            Neg | Abs | Sqrt => arithmetic.unary(node.operation, &real(0)),
            ToReal => each(&whole(), |x| arithmetic.constant(x.into())),
            Count => each(&whole(), |x| arithmetic.count(x)),
            Decode(dtype) => {
                each(&whole(), |bits| arithmetic.constant(value_of(dtype, bits as u64)))
            }
            FromBits => each(&whole(), |x| arithmetic.with_bits(x)),
            ExpTable => each(&whole(), |at| {
                let (entry, correction) = EXP_TABLE[(at as usize >> 1) % EXP_TABLE.len()];
                arithmetic.constant(if at & 1 == 0 { entry } else { correction }.into())
            }),
            Select => {
                let choose = |((&condition, &a), &b): ((&i32, &A::Real), &A::Real)| {
                    let (chosen, other) = if condition & TRUE == TRUE { (a, b) } else { (b, a) };
                    let is_certain = condition & IN_DOUBT == 0;
                    if is_certain { chosen } else { arithmetic.either(chosen, other) }
                };
                whole().iter().zip(&*real(1)).zip(&*real(2)).map(choose).collect()
            }
            operation => arithmetic.binary(operation, &real(0), &real(1)),
        }
    }

    fn whole(&self, node: &Node, len: usize) -> Vec<i32> {
        use Operation::*;
        let operands = &node.operands;
        if operands.first().is_some_and(|&first| self.kernel.values[first].kind == Type::Real) {
            return self.of_reals(node, len);
        }
        let whole = |at: usize| repeated(&self.wholes[operands[at]], len);
        match node.operation {
            Whole(value) => vec![value],
            Parameter(at) => vec![self.arguments.sizes[at]],
            Thread => self.threads.clone().map(|thread| thread as i32).collect(),
            // Here a tile is its whole axis.
            Tile => whole(0).into_owned(),
            Load(input) if input >= self.arguments.inputs.len() => {
                self.written(input, &self.offsets(node, len), |x| x.map_or(0, A::held))
            }
            Load(input) => {
                let given = self.arguments.inputs[input];
                let given: &[i32] = given.map_or(&[], |it| bytemuck::cast_slice(it.bytes()));
                each(&self.offsets(node, len), |at| given.get(at as usize).copied().unwrap_or(0))
            }
            Not => each(&whole(0), |a| a ^ TRUE),
            Cast => whole(0).into_owned(),
            Select => {
                let choose = |((condition, &a), &b): ((&i32, _), _)| {
                    if condition & TRUE == TRUE { a } else { b }
                };
                whole(0).iter().zip(&*whole(1)).zip(&*whole(2)).map(choose).collect()
            }
            other => {
                let [a, b] = [0, 1].map(|at| &self.wholes[operands[at]]);
                of_wholes(other, self.kernel.values[operands[0]].kind, a, b)
            }
        }
    }

    fn of_reals(&self, Node { operation, operands, .. }: &Node, len: usize) -> Vec<i32> {
        let [a, b] = [0, operands.len() - 1].map(|at| repeated(&self.reals[operands[at]], len));
        let told = |holds: bool, a, b| {
            i32::from(holds) + IN_DOUBT * i32::from(self.arithmetic.is_close(a, b))
        };
        match operation {
            Operation::Less => each_pair(&a, &b, |a, b| told(A::value(a) < A::value(b), a, b)),
            Operation::AtMost => each_pair(&a, &b, |a, b| told(A::value(a) <= A::value(b), a, b)),
            Operation::Equal => each_pair(&a, &b, |a, b| told(A::value(a) == A::value(b), a, b)),
            Operation::IsNan => each(&a, |x| A::value(x).is_nan().into()),
            &Operation::Encode(dtype) => each(&a, |x| {
                // Hardware picks the sign of a NaN.
                let x = if A::value(x).is_nan() { f64::NAN } else { A::value(x) };
                saturating_bits(dtype, x) as i32
            }),
            _ => each(&a, A::bits),
        }
    }
}

/// Copies one slot to another, in the lanes that are taking part.
fn assign<T: Copy>(slots: &mut [Vec<T>], to: usize, from: usize, taking: Option<&[i32]>) {
    let mut lanes = std::mem::take(&mut slots[to]);
    match taking.filter(|_| !lanes.is_empty()) {
        None => lanes.clone_from(&slots[from]),
        Some(taking) => {
            if lanes.len() < taking.len() {
                lanes = repeated(&lanes, taking.len()).into_owned();
            }
            let new = repeated(&slots[from], taking.len());
            for ((lane, &new), &takes) in lanes.iter_mut().zip(&*new).zip(taking) {
                *lane = if takes == TRUE { new } else { *lane };
            }
        }
    }
    slots[to] = lanes;
}
