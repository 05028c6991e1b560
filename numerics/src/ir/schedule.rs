//! Puts each value of a graph in the outermost loop that it can be computed in.

use std::collections::HashMap;

use super::graph::{Effect, Graph, Set, set_of};
use super::{Id, Kernel, Node, Operation, Step, Type};

/// The steps of a loop or a branch, or of the thread itself.
#[derive(Default)]
struct Scope {
    /// The axes and the block that it opens.
    opens: Set,
    is_branch: bool,
    steps: Vec<Step>,
    /// The kernel's value for each of the graph's that was computed here.
    values: HashMap<Id, Id>,
}

struct Scheduler<'a> {
    graph: &'a mut Graph,
    kernel: Kernel,
    scopes: Vec<Scope>,
}

/// `threads` are the axes that are shared out, and `tile` the last of them if that is one of tiles.
pub(super) fn schedule(
    graph: &mut Graph,
    effects: &[Effect],
    threads: &[usize],
    tile: Option<[usize; 2]>,
) -> Kernel {
    let mut scheduler = Scheduler::new(graph, set_of(threads));
    let mut rest = scheduler.graph.add(Operation::Thread, &[], Type::Whole);
    for (place, &axis) in threads.iter().enumerate().rev() {
        let ((length, _), graph) = (scheduler.graph.length(axis), &mut *scheduler.graph);
        let along = if place == 0 { rest } else { graph.on_wholes(Operation::Rem, rest, length) };
        rest = graph.on_wholes(Operation::Div, rest, length);
        graph.names.insert(along, graph.dimensions[axis].name.clone());
        let (position, value) = (graph.position(axis), scheduler.value(along));
        scheduler.scopes[0].values.insert(position, value);
    }
    scheduler.effects(effects);
    let mut thread_axes =
        Vec::from_iter(threads.iter().map(|&axis| scheduler.graph.length(axis).1));
    let tiled_axis = tile.and_then(|_| thread_axes.pop());
    Kernel { thread_axes, tiled_axis, ..scheduler.finish() }
}

/// The steps of one value with no axes, which is the last of the kernel's.
pub(super) fn straight(graph: &mut Graph, result: Id) -> Kernel {
    let mut scheduler = Scheduler::new(graph, 0);
    scheduler.value(result);
    scheduler.finish()
}

impl<'a> Scheduler<'a> {
    fn new(graph: &'a mut Graph, opens: Set) -> Self {
        Self { graph, kernel: Kernel::default(), scopes: vec![Scope { opens, ..Scope::default() }] }
    }

    fn finish(mut self) -> Kernel {
        let (parameters, variables) = (self.graph.parameters.clone(), self.graph.variables.clone());
        Kernel { parameters, variables, steps: self.close(), ..self.kernel }
    }

    fn push(&mut self, step: Step) {
        self.scopes.last_mut().expect("the thread's scope stays open").steps.push(step);
    }

    fn close(&mut self) -> Vec<Step> {
        self.scopes.pop().expect("it was opened").steps
    }

    /// Makes a value of the kernel stand for one of the graph, in the innermost scope.
    fn define(&mut self, id: Id, operands: Vec<Id>) -> Id {
        let value = self.kernel.values.len();
        self.kernel.values.push(Node { operands, ..self.graph.nodes[id].clone() });
        self.kernel.names.push(self.graph.names.get(&id).cloned());
        self.scopes.last_mut().expect("the thread's scope stays open").values.insert(id, value);
        value
    }

    fn effects(&mut self, effects: &[Effect]) {
        for effect in effects {
            match *effect {
                Effect::Read(value) => drop(self.halves(value)),
                Effect::Declare(variable) => self.push(Step::Declare(variable)),
                Effect::Assign { variable, along, value } => {
                    self.loops(along.as_slice(), 0, &mut |scheduler, counters| {
                        let (value, place) = (scheduler.value(value), counters.first().copied());
                        scheduler.push(Step::Assign { variable, place, value });
                    });
                }
                Effect::Store { output, ref along, offset, value } => {
                    let open = self.scopes.iter().fold(0, |set, scope| set | scope.opens);
                    let along =
                        Vec::from_iter(along.iter().copied().filter(|axis| open >> axis & 1 == 0));
                    self.loops(&along, 0, &mut |scheduler, _| {
                        for (nth, value) in scheduler.halves(value).into_iter().enumerate() {
                            let offset =
                                if nth == 0 { offset } else { scheduler.graph.next(offset) };
                            let offset = scheduler.value(offset);
                            scheduler.push(Step::Store { output, offset, value });
                        }
                    });
                }
                Effect::For { axis, block, ref body } => {
                    self.loops(&[axis], 1 << block, &mut |scheduler, _| scheduler.effects(body));
                }
                Effect::If { condition, block, ref body } => {
                    let condition = self.value(condition);
                    let branch = Scope { opens: 1 << block, is_branch: true, ..Scope::default() };
                    self.scopes.push(branch);
                    self.effects(body);
                    let body = self.close();
                    self.push(Step::If { condition, body });
                }
            }
        }
    }

    /// Nests a loop for each axis around what `body` adds. It is given their counters.
    fn loops(&mut self, axes: &[usize], block: Set, body: &mut dyn FnMut(&mut Self, &[Id])) {
        let mut opened = Vec::new();
        for &axis in axes {
            let ((length, size), position) = (self.graph.length(axis), self.graph.position(axis));
            let length = self.value(length);
            self.scopes.push(Scope { opens: 1 << axis | block, ..Scope::default() });
            self.graph.names.insert(position, self.graph.dimensions[axis].name.clone());
            opened.push((self.define(position, Vec::new()), length, size));
        }
        body(self, &Vec::from_iter(opened.iter().map(|opened| opened.0)));
        for (counter, length, size) in opened.into_iter().rev() {
            let body = self.close();
            self.push(Step::For { counter, length, size, body });
        }
    }

    /// The kernel's values for both words of a pair, or for any other value.
    fn halves(&mut self, id: Id) -> Vec<Id> {
        self.graph.halves(id).into_iter().map(|half| self.value(half)).collect()
    }

    /// The kernel's value for one of the graph's. It is computed now unless it is in reach.
    fn value(&mut self, id: Id) -> Id {
        let depends = self.graph.depends[id];
        let mut depth =
            self.scopes.iter().rposition(|scope| scope.opens & depends != 0).unwrap_or(0);
        if let Some(&value) = self.scopes[depth..].iter().find_map(|scope| scope.values.get(&id)) {
            return value;
        }
        // Out of a branch it would be computed where it is not needed.
        while self.scopes.get(depth + 1).is_some_and(|scope| scope.is_branch) {
            depth += 1;
        }
        let inner = self.scopes.split_off(depth + 1);
        let operands = self.graph.nodes[id].operands.clone();
        let value = match self.graph.reduced.get(&id).cloned() {
            Some(axes) => self.reduce(id, operands[0], &axes),
            None => {
                let operands = operands.into_iter().map(|operand| self.value(operand)).collect();
                let value = self.define(id, operands);
                self.push(Step::Let(value));
                value
            }
        };
        self.scopes.extend(inner);
        value
    }

    fn reduce(&mut self, id: Id, term: Id, axes: &[usize]) -> Id {
        let value = self.define(id, Vec::new());
        self.scopes.push(Scope::default());
        self.loops(axes, 0, &mut |scheduler, counters| {
            let term = scheduler.value(term);
            scheduler.push(Step::Accumulate { value, term, counters: counters.to_vec() });
        });
        let body = self.close();
        self.push(Step::Reduce { value, body });
        value
    }
}
