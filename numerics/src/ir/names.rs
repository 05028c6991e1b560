//! What the names in a formula stand for: tensors, axes, sizes, attributes and its own values.

use congruence_schema::UnknownName;

use super::graph::Effect;
use super::lower::{Interface, Local, Lowering};
use super::syntax::{Expression, Parsed, Term, Word, mistake};
use super::{Id, Operation, TensorSpec, Type, Variable, library};

const CONSTANTS: [(&str, f64); 3] =
    [("inf", f64::INFINITY), ("nan", f64::NAN), ("pi", std::f64::consts::PI)];

impl Lowering<'_> {
    pub(super) fn known_names(&self) -> Vec<&str> {
        let inputs = self.interface.inputs.iter().map(|input| input.name);
        let scalars = self.interface.scalars.iter().map(|scalar| scalar.0);
        let mut locals = Vec::from_iter(self.locals.keys().map(String::as_str));
        locals.sort_unstable();
        inputs.chain(scalars).chain(locals).chain(CONSTANTS.map(|constant| constant.0)).collect()
    }

    pub(super) fn name(&mut self, (at, name): Word) -> Parsed<Id> {
        match self.locals.get(name) {
            Some(&Local::Value(value)) => return Ok(value),
            Some(&Local::Variable(variable)) => return Ok(self.read(variable)),
            Some(&Local::Long(low, kind)) => {
                let words = [low, low + 1].map(|it| self.read(it));
                return Ok(self.graph.pair(words, kind));
            }
            None => {}
        }
        let input = self.interface.inputs.iter().position(|input| input.name == name);
        let scalar = self.interface.scalars.iter().find(|scalar| scalar.0 == name);
        let own = library::constant(name).filter(|_| self.in_library).map(|it| it[0].into());
        let constant = own.or(CONSTANTS.iter().find(|it| it.0 == name).map(|it| it.1));
        match (input.filter(|_| !self.is_called), scalar.filter(|_| !self.is_called), constant) {
            (Some(input), ..) => self.element(at, input),
            (_, Some(&(_, kind)), _) => Ok(self.scalar(name, kind)),
            (.., Some(constant)) => Ok(self.graph.real(constant)),
            _ => mistake(at, UnknownName::new("name", name, self.known_names())),
        }
    }

    fn scalar(&mut self, name: &str, kind: Type) -> Id {
        self.counted_axes.push(name.to_owned());
        let given = if kind == Type::Real { Type::Real } else { Type::Whole };
        let (value, _) = self.graph.parameter(name, given);
        if kind == Type::Bool { self.is_positive(value) } else { value }
    }

    fn is_positive(&mut self, whole: Id) -> Id {
        let zero = self.graph.whole(0);
        self.graph.add(Operation::Less, &[zero, whole], Type::Bool)
    }

    fn read(&mut self, variable: usize) -> Id {
        let Variable { kind, is_tiled, .. } = self.graph.variables[variable];
        let place = self.tile.filter(|_| is_tiled).map(|[_, places]| self.graph.position(places));
        let read = Operation::Read(variable, self.versions[variable]);
        let value = self.graph.add_within(self.block, read, place.as_slice(), kind);
        self.effects.extend(place.is_none().then_some(Effect::Read(value)));
        value
    }

    /// Whether a name is that of a size or of a whole attribute.
    pub(super) fn is_size(&self, name: &str) -> bool {
        !self.is_called && self.interface.scalars.contains(&(name, Type::Whole))
    }

    /// The axis whose length is this size.
    pub(super) fn axis(&mut self, (at, name): Word) -> Parsed<usize> {
        if !self.is_size(name) {
            let sizes = self.interface.scalars.iter().filter(|it| it.1 == Type::Whole);
            return mistake(at, UnknownName::new("axis", name, sizes.map(|it| it.0)));
        }
        self.axis_of_size(at, name)
    }

    fn axis_of_size(&mut self, at: usize, size: &str) -> Parsed<usize> {
        if let Some(axis) = self.graph.dimensions.iter().position(|it| it.name == size) {
            return Ok(axis);
        }
        let length = self.graph.parameter(size, Type::Whole);
        self.dimension(at, size, Some(length))
    }

    /// An axis that a loop or a reduction can run along.
    pub(super) fn plain_axis(&mut self, word: Word) -> Parsed<usize> {
        let axis = self.axis(word)?;
        self.unsplit(word.0, axis)
    }

    /// The last axis of the first input, which a reduction takes unless it names others.
    pub(super) fn last_axis(&mut self, at: usize) -> Parsed<usize> {
        let last = self.interface.inputs.first().and_then(|input| input.axes.as_ref()?.last());
        let Some(last) = last else { return mistake(at, "the first input has no axis to reduce") };
        let axis = self.axis_of_size(at, last.size)?;
        self.unsplit(at, axis)
    }

    fn unsplit(&self, at: usize, axis: usize) -> Parsed<usize> {
        if self.splits.contains_key(&axis) {
            return mistake(at, "nothing runs along an axis that is split, or that a variable has");
        }
        Ok(axis)
    }

    /// The axes that loops and threads run along in its place.
    pub(super) fn parts(&self, axis: usize) -> Vec<usize> {
        self.splits.get(&axis).map_or(vec![axis], |parts| parts.to_vec())
    }

    pub(super) fn position(&mut self, axis: usize) -> Id {
        let Some(&parts @ [outer, inner]) = self.splits.get(&axis) else {
            return self.graph.position(axis);
        };
        let step = match self.tile == Some(parts) {
            true => self.graph.add(Operation::Tile, &[self.graph.length(axis).0], Type::Whole),
            false => self.graph.length(inner).0,
        };
        let (outer, inner) = (self.graph.position(outer), self.graph.position(inner));
        let first = self.graph.on_wholes(Operation::Mul, outer, step);
        self.graph.on_wholes(Operation::Add, first, inner)
    }

    /// The place of an element in row-major order.
    fn offset(&mut self, sizes: &[&str], indices: &[Id]) -> Id {
        let Some((&first, rest)) = indices.split_first() else { return self.graph.whole(0) };
        sizes[1..].iter().zip(rest).fold(first, |outer, (size, &index)| {
            let (length, _) = self.graph.parameter(size, Type::Whole);
            let start = self.graph.on_wholes(Operation::Mul, outer, length);
            self.graph.on_wholes(Operation::Add, start, index)
        })
    }

    /// Where a tensor has the first word of the element at some indices, which go with its own axes.
    pub(super) fn place_in(
        &mut self,
        tensor: &TensorSpec,
        is_scratch: bool,
        sizes: &[&str],
        indices: &[Id],
    ) -> Id {
        use Operation::*;
        let Interface { is_on_device, has_axis, .. } = self.interface;
        if is_on_device && has_axis && !is_scratch && tensor.has_rows() {
            let (inner, _) = self.graph.parameter("inner", Type::Whole);
            let [outer, within] = [Div, Rem].map(|it| self.graph.on_wholes(it, indices[0], inner));
            return self.offset(&["", sizes[1], "inner"], &[outer, indices[1], within]);
        }
        let mut offset = self.offset(sizes, indices);
        if tensor.element.kind().is_long() {
            offset = self.graph.on_wholes(Add, offset, offset);
        }
        if is_on_device && is_scratch {
            let (start, _) = self.graph.parameter(&format!("{}_start", tensor.name), Type::Whole);
            return self.graph.on_wholes(Add, start, offset);
        }
        let Some((switch, axes)) = &tensor.switched else { return offset };
        let others = Vec::from_iter(axes.iter().map(|axis| axis.size));
        let index_of = |size: &&str| sizes.iter().position(|it| it == size).map(|at| indices[at]);
        let other = self.offset(&others, &Vec::from_iter(others.iter().filter_map(index_of)));
        let is_on = self.scalar(switch, Type::Bool);
        self.graph.add(Select, &[is_on, other, offset], Type::Whole)
    }

    fn is_scratch(&self, input: usize) -> bool {
        input + self.scratch().len() >= self.interface.inputs.len()
    }

    /// A tensor's bare name: its element at the current position.
    fn element(&mut self, at: usize, input: usize) -> Parsed<Id> {
        let inputs = self.interface.inputs;
        let TensorSpec { name, axes, .. } = &inputs[input];
        let like = if axes.is_some() { &inputs[input] } else { &inputs[0] };
        let sizes = Vec::from_iter(like.each_axis().map(|axis| axis.size));
        let mut positions = Vec::new();
        for size in &sizes {
            let axis = self.axis_of_size(at, size)?;
            positions.push(self.position(axis));
        }
        let mut offset = self.place_in(like, self.is_scratch(input), &sizes, &positions);
        if axes.is_none() {
            let (len, _) = self.graph.parameter(&format!("{name}_len"), Type::Whole);
            offset = self.graph.on_wholes(Operation::Rem, offset, len);
        }
        Ok(self.load(input, offset, Vec::new()))
    }

    /// `x[i, j]`, which is zero outside the tensor.
    pub(super) fn indexed(&mut self, name: Word, indices: &[Expression]) -> Parsed<Id> {
        let (input, offset, guards) = self.located(name, indices)?;
        Ok(self.load(input, offset, guards))
    }

    /// The input that `x[i, j]` is of, its offset, and the conditions for it to lie inside.
    pub(super) fn located(
        &mut self,
        (at, name): Word,
        indices: &[Expression],
    ) -> Parsed<(usize, Id, Vec<Id>)> {
        let inputs = if self.is_called { &[] } else { self.interface.inputs };
        let Some(input) = inputs.iter().position(|input| input.name == name) else {
            return mistake(at, UnknownName::new("input", name, inputs.iter().map(|it| it.name)));
        };
        let sizes = Vec::from_iter(inputs[input].each_axis().map(|axis| axis.size));
        if sizes.len() != indices.len() {
            let axes = sizes.join(", ");
            return mistake(at, format!("{name} takes an index for each of [{axes}]"));
        }
        let (mut places, mut guards) = (Vec::new(), Vec::new());
        for (&size, index) in sizes.iter().zip(indices) {
            if index.term == Term::Position(size) {
                let axis = self.axis((index.at, size))?;
                places.push(self.position(axis));
                continue;
            }
            let (place, (length, _)) =
                (self.typed(index, Type::Whole)?, self.graph.parameter(size, Type::Whole));
            self.counted_axes.push(size.to_owned());
            guards.push(self.graph.add(Operation::Inside, &[place, length], Type::Bool));
            places.push(place);
        }
        let offset = self.place_in(&inputs[input], self.is_scratch(input), &sizes, &places);
        Ok((input, offset, guards))
    }

    fn load(&mut self, input: usize, offset: Id, mut guards: Vec<Id>) -> Id {
        guards.extend(self.is_given(input));
        let guard =
            guards.into_iter().reduce(|a, b| self.graph.add(Operation::And, &[a, b], Type::Bool));
        let kind = self.interface.inputs[input].element.kind();
        let load = |this: &mut Self, offset, kind| {
            let operands = &[&[offset], guard.as_slice()].concat();
            match this.changing == Some(input) {
                true => this.graph.add_anew(this.block, Operation::Load(input), operands, kind),
                false => this.graph.add(Operation::Load(input), operands, kind),
            }
        };
        if !kind.is_long() {
            return load(self, offset, kind);
        }
        let words = [offset, self.graph.next(offset)].map(|it| load(self, it, Type::Word));
        self.graph.pair(words, kind)
    }

    /// Whether an input was given, if it is optional.
    pub(super) fn is_given(&mut self, input: usize) -> Option<Id> {
        let TensorSpec { name, optional: true, .. } = &self.interface.inputs[input] else {
            return None;
        };
        let (len, _) = self.graph.parameter(&format!("{name}_len"), Type::Whole);
        Some(self.is_positive(len))
    }
}
