//! From statements to a graph and its effects, and from those to a kernel.

use std::collections::HashMap;

use itertools::Itertools;

use super::graph::{Dimension, Effect, Graph, MAX_AXES, Set, set_of};
use super::syntax::{Expression, Parsed, Statement, Word, mistake, statements};
use super::{Id, Kernel, Node, Operation, TensorSpec, Type, Variable, in_place, schedule};

/// The most operations in a formula, of which a math function counts as 16. Drivers take minutes to
/// compile a `strict` shader of many more.
const MAX_COST: usize = 256;

/// The most loops. Some drivers cut a shader short after 65,535 turns of them all.
const MAX_LOOPS: usize = 24;

/// How far math functions are replaced by their formulas.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Expansion {
    /// Not at all.
    #[default]
    None,
    /// Down to the functions of a platform's math library, as a plain port writes them.
    Textbook,
    /// Down to IEEE arithmetic and bits, which give the reference's results anywhere.
    Strict,
}

/// What a formula may mention.
#[derive(Clone, Copy, Default)]
pub(crate) struct Interface<'a> {
    pub inputs: &'a [TensorSpec],
    /// One that has no axes takes those of its value.
    pub outputs: &'a [TensorSpec],
    /// The attributes, and then the sizes.
    pub scalars: &'a [(&'static str, Type)],
    /// The ops that it may call.
    pub ops: &'a [Callee],
    /// Whether the formula is a user's, and so held to the limits.
    pub is_limited: bool,
    /// With this, `outputs` is the one tensor that is wanted, and the formula's others are plain values.
    pub pass: Option<Pass>,
    /// Whether the tensors lie as a device has them: all scratch in one buffer.
    pub is_on_device: bool,
    /// Whether there the last axis of a tensor's rows has `inner` elements between its own.
    pub has_axis: bool,
}

/// One of the kernels of a formula that runs in several.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    /// How many of the last inputs are scratch tensors, which earlier passes wrote.
    pub scratch: usize,
    pub writes_scratch: bool,
}

/// An op, as a formula calls it.
#[derive(Clone)]
pub(crate) struct Callee {
    pub name: &'static str,
    /// Its inputs, and whether each is optional.
    pub inputs: Vec<(&'static str, bool)>,
    /// Its attributes, with their defaults.
    pub attributes: Vec<(&'static str, Option<f64>)>,
    pub formula: &'static str,
    pub is_built_in: bool,
}

/// What a name of the formula's own stands for.
#[derive(Debug, Clone, Copy)]
pub(super) enum Local {
    Value(Id),
    Variable(usize),
    /// A variable of 64 bits, which is this one and the next.
    Long(usize, Type),
}

#[derive(Default)]
pub(super) struct Lowering<'a> {
    pub interface: Interface<'a>,
    pub expansion: Expansion,
    pub graph: Graph,
    pub locals: HashMap<String, Local>,
    /// The results of the calls so far, since ops that each call the last twice would take forever.
    pub calls: HashMap<(String, Vec<Id>), Id>,
    /// Whether this is the body of a function or of another op, which sees only its own names.
    pub is_called: bool,
    /// Whether this is the body of a math function, which may work on bits.
    pub in_library: bool,
    pub depth: usize,
    /// The two parts of each axis that is split or tiled.
    pub splits: HashMap<usize, [usize; 2]>,
    /// The axis of the tiles, and that of the places in one.
    pub tile: Option<[usize; 2]>,
    pub counted_axes: Vec<String>,
    /// How often each variable has changed.
    pub versions: Vec<usize>,
    /// The effects so far of the innermost block, and that block.
    pub effects: Vec<Effect>,
    pub block: Set,
    /// The axes that the enclosing loops run along.
    pub looped: Set,
    /// Each value that is assigned or tested, with its place and the axes that it may have there.
    pub uses: Vec<(usize, Id, Set)>,
    /// The place among the inputs of the tensor that this pass changes in place.
    pub changing: Option<usize>,
    /// The axes of each output that has been stored.
    stored: Vec<Option<Vec<usize>>>,
    result_axes: Vec<String>,
}

pub(crate) fn compile(formula: &str, interface: Interface, expansion: Expansion) -> Parsed<Kernel> {
    let (all, stored) = (statements(formula)?, vec![None; interface.outputs.len()]);
    let mut lowering = Lowering { interface, expansion, stored, ..Lowering::default() };
    let (statements, is_in_place) = in_place::of_pass(&all, lowering.scratch(), interface);
    let inputs = [interface.inputs, interface.outputs].concat();
    if is_in_place {
        let pass = interface.pass.map(|it| Pass { scratch: it.scratch + 1, ..it });
        lowering.interface = Interface { inputs: &inputs, pass, ..interface };
        lowering.changing = Some(interface.inputs.len());
    }
    statements.iter().try_for_each(|statement| lowering.split(statement))?;
    for statement in statements {
        if interface.pass.is_none() || is_in_place || lowering.stored[0].is_none() {
            lowering.statement(statement)?;
        }
    }
    if interface.pass.is_some() && !is_in_place {
        lowering.drop_unused_loops();
    }
    let kernel = lowering.kernel()?;
    let cost: usize = kernel.values.iter().map(Node::cost).sum();
    let loops = kernel.values.iter().filter(|it| matches!(it.operation, Operation::Position(_)));
    let is_read = |at: usize| kernel.has(|operation| operation == Operation::Load(at));
    if !interface.is_limited {
        Ok(kernel)
    } else if expansion == Expansion::None && cost > MAX_COST {
        let counts = "counting 16 for a math function";
        mistake(0, format!("it has {cost} operations, {counts}, and the limit is {MAX_COST}"))
    } else if loops.count() > MAX_LOOPS {
        mistake(0, format!("it has over {MAX_LOOPS} loops and reductions"))
    } else if let Some(at) = (0..interface.inputs.len()).find(|&at| !is_read(at)) {
        mistake(0, format!("no output depends on the input {}", interface.inputs[at].name))
    } else {
        Ok(kernel)
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn dimension(
        &mut self,
        at: usize,
        name: &str,
        length: Option<(Id, usize)>,
    ) -> Parsed<usize> {
        if self.graph.dimensions.len() == MAX_AXES {
            return mistake(at, format!("it has over {MAX_AXES} axes and blocks"));
        }
        self.graph.dimensions.push(Dimension { name: name.to_owned(), length });
        Ok(self.graph.dimensions.len() - 1)
    }

    /// Splits an axis as a statement asks, before anything depends on it.
    fn split(&mut self, statement: &Statement) -> Parsed<()> {
        let (at, axis, parts) = match *statement {
            Statement::Split([whole, outer, inner]) => {
                (whole.0, self.axis(whole)?, [self.axis(outer)?, self.axis(inner)?])
            }
            Statement::Variable(_, Some(along), _) => {
                let axis = self.axis(along)?;
                match self.tile {
                    Some(parts) if self.splits.get(&axis) == Some(&parts) => return Ok(()),
                    Some(_) => return mistake(along.0, "variables run along only one axis"),
                    None => (along.0, axis, self.tiled(along)?),
                }
            }
            _ => return Ok(()),
        };
        let taken = self.splits.iter().flat_map(|(&whole, &[outer, inner])| [whole, outer, inner]);
        let all = [axis, parts[0], parts[1]];
        if set_of(&all).count_ones() < 3 || set_of(&all) & set_of(&Vec::from_iter(taken)) != 0 {
            return mistake(at, "an axis is split once, into two others");
        }
        self.splits.insert(axis, parts);
        Ok(())
    }

    /// The axis of the tiles, and that of the places in one. The last tile may be short.
    fn tiled(&mut self, (at, name): Word) -> Parsed<[usize; 2]> {
        use Operation::*;
        let (size, parameter) = self.graph.parameter(name, Type::Whole);
        let (tile, one) = (self.graph.add(Tile, &[size], Type::Whole), self.graph.whole(1));
        let last = self.graph.on_wholes(Sub, size, one);
        let before = self.graph.on_wholes(Div, last, tile);
        let count = self.graph.on_wholes(Add, before, one);
        let tiles = self.dimension(at, &format!("{name}_tile"), Some((count, parameter)))?;
        let position = self.graph.position(tiles);
        let first = self.graph.on_wholes(Mul, position, tile);
        let left = self.graph.on_wholes(Sub, size, first);
        let is_short = self.graph.add(Less, &[left, tile], Type::Bool);
        let length = self.graph.add(Select, &[is_short, left, tile], Type::Whole);
        let parts = [tiles, self.dimension(at, name, Some((length, parameter)))?];
        Ok(*self.tile.insert(parts))
    }

    pub(super) fn statement(&mut self, statement: &Statement) -> Parsed<()> {
        match statement {
            Statement::Assign((at, name), value) | Statement::Variable((at, name), None, value)
                if self.is_changing(name) =>
            {
                let value = self.expression(value)?;
                self.stored[0] = None;
                self.store(*at, 0, value)
            }
            Statement::Put(name, indices, value) => self.put(*name, indices, value),
            Statement::Assign(name, value) => self.assign(*name, value),
            Statement::Result(value) => {
                self.assign((value.at, self.interface.outputs[0].name), value)
            }
            Statement::Split([(at, _), ..]) | Statement::Variable((at, _), Some(_), _)
                if self.block != 0 =>
            {
                mistake(*at, "this belongs outside any loop")
            }
            Statement::Split(_) => Ok(()),
            Statement::Variable(word @ (_, name), along, value) => {
                let first = self.expression(value)?;
                self.check_unused(*word)?;
                let (variable, kind) = (self.versions.len(), self.graph.kind(first));
                let is_tiled = along.is_some();
                if is_tiled && kind.is_long() {
                    return mistake(word.0, "a variable along an axis has at most 32 bits");
                }
                for half in self.graph.halves(first) {
                    let (name, kind) = ((*name).to_owned(), self.graph.kind(half));
                    self.effects.push(Effect::Declare(self.versions.len()));
                    self.graph.variables.push(Variable { name, kind, is_tiled });
                    self.versions.push(0);
                }
                let local = if kind.is_long() {
                    Local::Long(variable, kind)
                } else {
                    Local::Variable(variable)
                };
                self.locals.insert((*name).to_owned(), local);
                self.change(value.at, (variable, kind), first)
            }
            Statement::For(name, body) => {
                let axis = self.plain_axis(*name)?;
                let looped = self.looped;
                self.looped |= 1 << axis;
                let (block, body) = self.block(name.0, body)?;
                self.looped = looped;
                self.effects.push(Effect::For { axis, block, body });
                Ok(())
            }
            Statement::If(test, body) => {
                let condition = self.typed(test, Type::Bool)?;
                self.uses.push((test.at, condition, self.looped));
                let (block, body) = self.block(test.at, body)?;
                self.effects.push(Effect::If { condition, block, body });
                Ok(())
            }
        }
    }

    fn block(&mut self, at: usize, body: &[Statement]) -> Parsed<(usize, Vec<Effect>)> {
        let block = self.dimension(at, "", None)?;
        let outer = (std::mem::take(&mut self.effects), self.locals.clone(), self.block);
        self.block = 1 << block;
        body.iter().try_for_each(|statement| self.statement(statement))?;
        let effects = std::mem::take(&mut self.effects);
        (self.effects, self.locals, self.block) = outer;
        Ok((block, effects))
    }

    fn assign(&mut self, word @ (at, name): Word, expression: &Expression) -> Parsed<()> {
        if !self.is_called && self.scratch().iter().any(|it| it.name == name) {
            return Ok(());
        }
        let value = self.expression(expression)?;
        match self.locals.get(name) {
            Some(&Local::Variable(variable)) => {
                let kind = self.graph.variables[variable].kind;
                return self.change(expression.at, (variable, kind), value);
            }
            Some(&Local::Long(low, kind)) => return self.change(expression.at, (low, kind), value),
            _ => {}
        }
        let mut outputs = self.interface.outputs.iter();
        match outputs.position(|output| output.name == name).filter(|_| !self.is_called) {
            Some(output) => self.store(at, output, value)?,
            // It is another pass's output.
            None if self.interface.pass.is_some() && self.reads_a_tile(value) => return Ok(()),
            None if self.reads_a_tile(value) => {
                return mistake(at, "a variable along an axis is read only where one is assigned");
            }
            None => self.check_unused(word)?,
        }
        self.hold(at, value)?;
        self.graph.names.entry(value).or_insert_with(|| name.to_owned());
        self.locals.insert(name.to_owned(), Local::Value(value));
        Ok(())
    }

    /// Such a value would be computed later, when the variable may have changed.
    fn reads_a_tile(&self, value: Id) -> bool {
        self.reads(value).any(|node| !node.operands.is_empty())
    }

    /// The readings of variables that a value is made of.
    fn reads(&self, value: Id) -> impl Iterator<Item = &Node> {
        let parts = self.graph.parts_of([value]).into_iter().map(|id| &self.graph.nodes[id]);
        parts.filter(|node| matches!(node.operation, Operation::Read(..)))
    }

    /// The scratch tensors that earlier passes wrote.
    pub(super) fn scratch(&self) -> &'a [TensorSpec] {
        let Interface { inputs, pass, .. } = self.interface;
        &inputs[inputs.len() - pass.map_or(0, |pass| pass.scratch)..]
    }

    /// A pass whose result reads no variable needs none of the loops before it.
    fn drop_unused_loops(&mut self) {
        if let Some(&Effect::Store { value, .. }) = self.effects.last()
            && self.reads(value).next().is_none()
        {
            self.effects.drain(..self.effects.len() - 1);
            self.uses.drain(..self.uses.len() - 1);
            self.tile = None;
        }
    }

    fn check_unused(&self, (at, name): Word) -> Parsed<()> {
        if self.is_called || !self.known_names().contains(&name) {
            return Ok(());
        }
        mistake(at, format!("the name {name} is taken\nhelp: only a `var` can change"))
    }

    fn change(&mut self, at: usize, (first, kind): (usize, Type), value: Id) -> Parsed<()> {
        let is_tiled = self.graph.variables[first].is_tiled;
        let value = self.converted(at, value, kind)?;
        let along = self.tile.filter(|_| is_tiled).map(|[_, places]| places);
        self.uses.push((at, value, self.looped | set_of(along.as_slice())));
        for (variable, value) in (first..).zip(self.graph.halves(value)) {
            self.versions[variable] += 1;
            self.effects.push(Effect::Assign { variable, along, value });
        }
        Ok(())
    }

    fn store(&mut self, at: usize, output: usize, value: Id) -> Parsed<()> {
        let tensor @ TensorSpec { name, element, axes, .. } = &self.interface.outputs[output];
        if self.stored[output].is_some() {
            let help = "give each earlier line a name, as in `y = ...`";
            return mistake(at, format!("{name} has its value already\nhelp: {help}"));
        }
        let sizes = match axes {
            Some(axes) => axes.iter().map(|axis| axis.size).collect(),
            None => self.axes_of(value),
        };
        if output == 0 {
            self.result_axes = sizes.iter().map(|&size| size.to_owned()).collect();
        }
        let (mut along, mut positions) = (Vec::new(), Vec::new());
        for &size in &sizes {
            let axis = self.axis((at, size))?;
            along.extend(self.parts(axis));
            positions.push(self.position(axis));
        }
        if set_of(&along).count_ones() as usize != along.len() {
            return mistake(at, format!("two axes of {name} have one name"));
        }
        let is_scratch = self.interface.pass.is_some_and(|pass| pass.writes_scratch);
        let offset = self.place_in(tensor, is_scratch, &sizes, &positions);
        let value = self.converted(at, value, element.kind())?;
        self.uses.push((at, value, self.looped | set_of(&along)));
        self.stored[output] = Some(along.clone());
        self.effects.push(Effect::Store { output, along, offset, value });
        Ok(())
    }

    /// The inputs' axes that a value depends on, in the order of the input that has most of them.
    fn axes_of(&mut self, value: Id) -> Vec<&'static str> {
        let (depends, dimensions) = (self.graph.depends[value], &self.graph.dimensions);
        let has = |size: &&str| {
            let axis = dimensions.iter().position(|it| it.name == *size);
            axis.is_some_and(|axis| set_of(&self.parts(axis)) & depends != 0)
        };
        let of_input = |it: &TensorSpec| it.each_axis().map(|it| it.size).filter(has).collect_vec();
        let lists = self.interface.inputs.iter().map(of_input);
        lists.sorted_by_key(|list| std::cmp::Reverse(list.len())).flatten().unique().collect()
    }

    /// Threads share out the axes that every output has, and that no loop or reduction runs along.
    fn kernel(mut self) -> Parsed<Kernel> {
        let mut stored = Vec::new();
        for (axes, output) in self.stored.iter().zip(self.interface.outputs) {
            let unset = format!("it gives {} no value\nhelp: end it with the result", output.name);
            stored.push(axes.clone().map_or_else(|| mistake(0, unset), Ok)?);
        }
        let places = self.tile.map(|[_, places]| places);
        let used = self.graph.parts_of(self.uses.iter().map(|it| it.1));
        let reduced = used.iter().filter_map(|id| self.graph.reduced.get(id));
        let reduced = reduced.fold(0, |set, axes| set | set_of(axes));
        let serial = reduced | set_of(places.as_slice()) | loops_in(&self.effects);
        let shared = if self.changing.is_some() { 1 << stored[0][0] } else { Set::MAX };
        let common = stored.iter().fold(shared & !serial, |set, axes| set & set_of(axes));
        let threads =
            Vec::from_iter(stored[0].iter().copied().filter(|axis| common >> axis & 1 == 1));
        if self.tile.is_some_and(|[tiles, _]| threads.last() != Some(&tiles)) {
            return mistake(0, "a variable runs along the last axis of the outputs");
        }
        for &(at, value, allowed) in &self.uses {
            let loose = self.graph.depends[value] & !(allowed | common);
            let mut dimensions = self.graph.dimensions.iter().enumerate();
            let found = dimensions.find(|(axis, it)| loose >> axis & 1 == 1 && it.length.is_some());
            if let Some((_, Dimension { name, .. })) = found {
                let help = format!("help: reduce it, as in `sum(..., {name})`");
                return mistake(
                    at,
                    format!("this has a value for each of {name}, and no place for them\n{help}"),
                );
            }
        }
        let kernel = schedule::schedule(&mut self.graph, &self.effects, &threads, self.tile);
        Ok(Kernel {
            is_contiguous: stored.iter().all(|axes| axes.starts_with(&threads)),
            changing: self.changing,
            counted_axes: self.counted_axes,
            result_axes: self.result_axes,
            ..kernel
        })
    }
}

fn loops_in(effects: &[Effect]) -> Set {
    let of = |effect: &Effect| match effect {
        Effect::For { axis, body, .. } => 1 << axis | loops_in(body),
        Effect::If { body, .. } => loops_in(body),
        _ => 0,
    };
    effects.iter().map(of).fold(0, |all, set| all | set)
}
