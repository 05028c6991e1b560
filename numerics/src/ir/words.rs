//! Integers that wrap: 32-bit words, and 64-bit integers as pairs of those.
//!
//! WGSL has no 64-bit type, so a pair exists only in the graph. Each operator on pairs is a formula on words in
//! the library, and a kernel sees only those. A tensor holds the low word first.

use super::Operation::{self, *};
use super::graph::Graph;
use super::lower::Lowering;
use super::syntax::{Parsed, mistake};
use super::{Id, Type};

impl Graph {
    /// The bits of a constant that is no real.
    pub(super) fn bits(&self, id: Id) -> Option<i32> {
        if let Whole(bits) = self.nodes[id].operation { Some(bits) } else { None }
    }

    pub(super) fn word(&mut self, bits: u32) -> Id {
        self.add(Whole(bits.cast_signed()), &[], Type::Word)
    }

    pub(super) fn pair(&mut self, halves: [Id; 2], kind: Type) -> Id {
        self.add(Pair, &halves, kind)
    }

    /// The two words of a pair, or any other value alone.
    pub(super) fn halves(&self, id: Id) -> Vec<Id> {
        if self.kind(id).is_long() { self.nodes[id].operands.clone() } else { vec![id] }
    }

    /// The offset of a high word, from that of its low one.
    pub(super) fn next(&mut self, offset: Id) -> Id {
        let one = self.whole(1);
        self.on_wholes(Add, offset, one)
    }

    /// The same 32 bits as a word, or as a whole number.
    fn cast(&mut self, id: Id, kind: Type) -> Id {
        match self.bits(id) {
            _ if self.kind(id) == kind => id,
            Some(bits) => self.add(Whole(bits), &[], kind),
            None => self.add(Cast, &[id], kind),
        }
    }

    /// Constants are combined here, since a shader compiler refuses those that overflow.
    fn on_bits(&mut self, operation: Operation, a: Id, b: Id) -> Id {
        let given = self.kind(a);
        let kind = if matches!(operation, Less | AtMost | Equal) { Type::Bool } else { given };
        match self.bits(a).zip(self.bits(b)) {
            Some((a, b)) => {
                let bits = super::lanes::of_wholes(operation, given, &[a], &[b])[0];
                self.add(Whole(bits), &[], kind)
            }
            None => self.add(operation, &[a, b], kind),
        }
    }
}

impl Lowering<'_> {
    /// Any integer as another, as C converts it.
    pub(super) fn as_integer(&mut self, at: usize, value: Id, kind: Type) -> Parsed<Id> {
        let value = match self.graph.kind(value) {
            Type::Bool | Type::Real => self.converted(at, value, Type::Whole)?,
            _ => value,
        };
        let halves = self.graph.halves(value);
        if !kind.is_long() {
            return Ok(self.graph.cast(halves[0], kind));
        }
        let high = match self.graph.kind(value) {
            Type::Word => self.graph.word(0),
            Type::Whole => {
                let places = self.graph.whole(31);
                self.graph.on_bits(ShiftRight, value, places)
            }
            _ => halves[1],
        };
        let words = [halves[0], high].map(|it| self.graph.cast(it, Type::Word));
        Ok(self.graph.pair(words, kind))
    }

    /// A binary operation on integers, which wraps. A shift takes only the low bits of its count.
    pub(super) fn on_integers(
        &mut self,
        at: usize,
        operation: Operation,
        a: Id,
        b: Id,
    ) -> Parsed<Id> {
        let is_shift = matches!(operation, ShiftLeft | ShiftRight);
        let (a, mut right, kind) = self.alike(at, a, if is_shift { a } else { b })?;
        if is_shift {
            right = self.as_integer(at, b, Type::Whole)?;
        }
        let name = match (operation, kind) {
            (_, Type::Real) => return mistake(at, "only integers have bits to shift or combine"),
            (_, Type::Whole | Type::Word) => return Ok(self.graph.on_bits(operation, a, right)),
            (BitAnd | BitOr | BitXor, _) => {
                let [a, b] = [a, right].map(|it| self.graph.halves(it));
                let words = [0, 1].map(|at| self.graph.on_bits(operation, a[at], b[at]));
                return Ok(self.graph.pair(words, kind));
            }
            (Add, _) => "long_sum",
            (Sub, _) => "long_difference",
            (Mul, _) => "long_product",
            (ShiftLeft, _) => "long_left",
            (ShiftRight, Type::Int64) => "long_signed_right",
            (ShiftRight, _) => "long_right",
            (Less, Type::Int64) => "long_signed_less",
            (Less, _) => "long_less",
            (Equal, _) => "long_equal",
            (AtMost, _) => {
                let is_more = self.on_integers(at, Less, right, a)?;
                return self.operator(at, "not", &[is_more]);
            }
            _ => {
                return mistake(at, "64-bit integers are not divided\nhelp: shift them, with `>>`");
            }
        };
        let (parameters, body) = super::library::formula(name, true).expect("the library has it");
        let result = self.inline(at, name, parameters.into_iter().zip([a, right]), body, true)?;
        if self.graph.kind(result).is_long() {
            self.as_integer(at, result, kind)
        } else {
            Ok(result)
        }
    }

    /// One of two words or pairs, which have one type.
    pub(super) fn select_words(&mut self, condition: Id, a: Id, b: Id) -> Id {
        if let Some(holds) = self.graph.bits(condition) {
            return if holds == 0 { b } else { a };
        }
        let (kind, halves) = (self.graph.kind(a), [a, b].map(|it| self.graph.halves(it)));
        let mut chosen = |at: usize| match [halves[0][at], halves[1][at]] {
            [a, b] if a == b => a,
            [a, b] => self.graph.add(Select, &[condition, a, b], Type::Word),
        };
        if kind == Type::Word {
            return chosen(0);
        }
        let words = [0, 1].map(chosen);
        self.graph.pair(words, kind)
    }

    /// The value of a function of integers, if there is one of this name.
    pub(super) fn of_integers(
        &mut self,
        at: usize,
        name: &str,
        values: &[Id],
    ) -> Parsed<Option<Id>> {
        Ok(Some(match (name, values) {
            ("int32", &[x]) => self.as_integer(at, x, Type::Whole)?,
            ("uint32", &[x]) => self.as_integer(at, x, Type::Word)?,
            ("int64", &[x]) => self.as_integer(at, x, Type::Int64)?,
            ("uint64", &[x]) => self.as_integer(at, x, Type::Uint64)?,
            ("high", &[x]) if self.in_library => self.graph.halves(x)[1],
            ("joined", &[low, high]) if self.in_library => {
                let words =
                    [self.as_integer(at, low, Type::Word)?, self.as_integer(at, high, Type::Word)?];
                self.graph.pair(words, Type::Uint64)
            }
            ("xor", &[first, _, ..]) => {
                values[1..].iter().try_fold(first, |a, &b| self.on_integers(at, BitXor, a, b))?
            }
            ("choose", &[place, ref others @ .., last]) => {
                others.iter().enumerate().try_rfold(last, |later, (nth, &value)| {
                    let nth = self.graph.whole(nth as i32);
                    let is_it = self.operator(at, "==", &[place, nth])?;
                    self.select(at, is_it, value, later)
                })?
            }
            _ => return Ok(None),
        }))
    }
}
