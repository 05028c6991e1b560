//! A compiled formula: the steps that each thread takes.

use congruence_schema::Dtype;

use super::Function;

/// A value's place in [`Kernel::values`].
pub type Id = usize;

/// What a value is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Type {
    /// An f32.
    Real,
    /// An i32.
    Whole,
    /// True or false.
    Bool,
    /// A u32, whose arithmetic wraps.
    Word,
    /// An i64. A kernel has two words in its place.
    Int64,
    /// A u64, likewise.
    Uint64,
}

impl Type {
    pub(crate) fn is_long(self) -> bool {
        matches!(self, Self::Int64 | Self::Uint64)
    }

    pub(super) fn wraps(self) -> bool {
        self == Self::Word || self.is_long()
    }
}

/// How a value follows from its operands. Arithmetic and comparisons take reals, whole numbers or words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    /// A real constant, as the bits of an f64.
    Real(u64),
    /// A whole constant, the bits of a word, or a truth value as 0 or 1.
    Whole(i32),
    /// One of [`Kernel::parameters`].
    Parameter(usize),
    /// The number of the thread.
    Thread,
    /// The position along an axis, which in a kernel is a loop's counter.
    Position(usize),
    /// How many positions of an axis, whose length is its operand, one thread keeps variables for.
    Tile,
    /// An input's element at an offset. With a second operand that is false, it is zero.
    Load(usize),
    /// A variable, and how often it had changed. Its operand, if any, is a place in the tile.
    Read(usize, usize),
    /// The result of a [`Step::Reduce`].
    Reduce(Reduction),
    /// A math function.
    Call(&'static Function),
    /// a + b.
    Add,
    /// a − b.
    Sub,
    /// a · b.
    Mul,
    /// a / b. Of whole numbers it rounds toward zero, and is zero unless b is positive.
    Div,
    /// What that division leaves, or zero unless b is positive.
    Rem,
    /// −a.
    Neg,
    /// |a|.
    Abs,
    /// √a.
    Sqrt,
    /// The larger real. In `strict` a NaN wins, and of equal values the earlier does.
    Max,
    /// a < b.
    Less,
    /// a ≤ b.
    AtMost,
    /// a = b.
    Equal,
    /// Whether a is NaN.
    IsNan,
    /// 0 ≤ a < b.
    Inside,
    /// a and b.
    And,
    /// a or b.
    Or,
    /// Not a.
    Not,
    /// b if a, and else c.
    Select,
    /// A whole number as a real.
    ToReal,
    /// The same, for the count that a mean divides by.
    Count,
    /// The bits that a real has in a dtype. An integer dtype cuts it toward zero, saturates, and takes NaN to 0.
    Encode(Dtype),
    /// The real that these bits are in a dtype.
    Decode(Dtype),
    /// A real's bits.
    Bits,
    /// The real that has these bits.
    FromBits,
    /// The bits that a and b share.
    BitAnd,
    /// The bits that either has.
    BitOr,
    /// The bits that only one has.
    BitXor,
    /// A whole number's bits as a word, or a word's as a whole number.
    Cast,
    /// A 64-bit integer, from its low word and its high one. No kernel has it.
    Pair,
    /// a · 2^b, for the lowest five bits of b.
    ShiftLeft,
    /// a / 2^b, rounded down.
    ShiftRight,
    /// An element of the flattened table of exp.
    ExpTable,
}

/// How the terms along some axes become one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// From +0, first term to last.
    Sum,
    /// [`Operation::Max`], from the first term on.
    Max,
    /// The least of whole numbers.
    Least,
    /// The sum of whole numbers that are each 0 or 1.
    Tally,
}

/// One value.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Node {
    /// How it is made.
    pub operation: Operation,
    /// What it is made of.
    pub operands: Vec<Id>,
    /// What it is.
    pub kind: Type,
}

/// A scalar that a kernel is given.
#[derive(Debug, Clone, PartialEq)]
pub struct Parameter {
    /// The name of a real attribute, or an expression over sizes.
    pub text: String,
    /// Real or whole.
    pub kind: Type,
}

/// A value that a loop carries.
#[derive(Debug, Clone)]
pub struct Variable {
    /// Its name in the formula.
    pub name: String,
    /// What it is.
    pub kind: Type,
    /// Whether it has a value for each place in a tile.
    pub is_tiled: bool,
}

/// One step of a thread.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Step {
    /// Computes a value.
    Let(Id),
    /// Computes a value by the loops of `body`, the innermost of which ends in an `Accumulate`.
    Reduce { value: Id, body: Vec<Step> },
    /// Gives the reduction `value` one more term. `counters` are those of its loops.
    Accumulate { value: Id, term: Id, counters: Vec<Id> },
    /// Counts up to `length`, along an axis whose whole length is the parameter `size`.
    For { counter: Id, length: Id, size: usize, body: Vec<Step> },
    /// Takes its steps only in the threads where a condition holds.
    If { condition: Id, body: Vec<Step> },
    /// Brings a variable into being. It is assigned before it is read.
    Declare(usize),
    /// Changes a variable, or its value at a place in the tile.
    Assign { variable: usize, place: Option<Id>, value: Id },
    /// Writes an output's element at an offset.
    Store { output: usize, offset: Id, value: Id },
}

/// A compiled formula. It is not optimised: each value is only computed outside the loops that it does
/// not depend on.
#[derive(Debug, Clone, Default)]
pub struct Kernel {
    /// Its scalars.
    pub parameters: Vec<Parameter>,
    /// Its values.
    pub values: Vec<Node>,
    /// What the formula calls each value, if anything.
    pub names: Vec<Option<String>>,
    /// Its variables.
    pub variables: Vec<Variable>,
    /// What each thread does.
    pub steps: Vec<Step>,
    /// The parameters that are the lengths of the axes which are shared out among threads.
    pub thread_axes: Vec<usize>,
    /// The parameter that is the length of one more such axis, which is shared out in tiles.
    pub tiled_axis: Option<usize>,
    /// Whether each thread writes one run of each output, after that of the thread before.
    pub(crate) is_contiguous: bool,
    /// The input that is the tensor which it writes, if it changes that in place.
    pub(crate) changing: Option<usize>,
    /// The axes whose lengths or positions enter the arithmetic, or pick an element.
    pub(crate) counted_axes: Vec<String>,
    /// The axes of the first output, as the formula's result has them if they were not declared.
    pub(crate) result_axes: Vec<String>,
}

impl Kernel {
    /// Whether any of its values is made so.
    pub fn has(&self, is_it: impl Fn(Operation) -> bool) -> bool {
        self.values.iter().any(|node| is_it(node.operation))
    }

    /// Whether any real value is made so.
    pub(crate) fn has_real(&self, is_it: impl Fn(Operation) -> bool) -> bool {
        self.values.iter().any(|node| node.kind == Type::Real && is_it(node.operation))
    }

    /// Whether it does any arithmetic, or only selects, moves and negates values.
    pub(crate) fn rounds(&self) -> bool {
        use Operation::*;
        self.has_real(|operation| match operation {
            Add | Sub | Mul | Div | Sqrt | ToReal | Reduce(Reduction::Sum) => true,
            Call(function) => function.rounds(),
            _ => false,
        })
    }

    /// How many threads the interpreter runs.
    pub(crate) fn threads(&self, sizes: &[i32]) -> usize {
        self.thread_axes.iter().map(|&size| sizes[size] as usize).product()
    }

    /// Each innermost loop of a thread: how often its body runs, how long the loop itself is, and
    /// what the body costs. The thread's own steps count as a loop of one turn.
    pub(crate) fn loops(&self, sizes: &[i32]) -> Vec<Loop> {
        let mut loops = Vec::new();
        let cost = self.cost(&self.steps, sizes, 1, &mut loops);
        loops.push(Loop { turns: 1, length: 1, cost, is_serial: false });
        loops
    }

    /// The operations of some steps, but for those in loops, which are added to `loops`.
    fn cost(&self, steps: &[Step], sizes: &[i32], turns: usize, loops: &mut Vec<Loop>) -> usize {
        let each = steps.iter().map(|step| match step {
            Step::Let(value) => self.values[*value].cost(),
            Step::Reduce { body, .. } | Step::If { body, .. } => {
                self.cost(body, sizes, turns, loops)
            }
            Step::For { size, body, .. } => {
                let length = sizes[*size] as usize;
                let turns = turns.saturating_mul(length);
                let cost = self.cost(body, sizes, turns, loops);
                let is_serial =
                    body.iter().any(|it| matches!(it, Step::Assign { .. } | Step::If { .. }));
                loops.extend((cost > 0).then_some(Loop { turns, length, cost, is_serial }));
                0
            }
            Step::Accumulate { .. } | Step::Store { .. } => 1,
            Step::Assign { value, .. } => (self.values[*value].kind != Type::Real).into(),
            _ => 0,
        });
        each.sum()
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Loop {
    pub turns: usize,
    pub length: usize,
    pub cost: usize,
    /// Whether the interpreter takes one turn of it at a time.
    pub is_serial: bool,
}

impl Node {
    /// Roughly how many operations on floats or words it takes.
    pub(super) fn cost(&self) -> usize {
        use Operation::*;
        match (self.operation, self.kind) {
            (Call(function), _) if function.rounds() => 16,
            (Add | Sub | Mul | Div | Sqrt | Max | Select | Call(_) | Reduce(_), Type::Real) => 1,
            (Add | Sub | Mul | Div | Rem | BitAnd | BitOr | BitXor, Type::Word) => 1,
            _ => 0,
        }
    }
}
