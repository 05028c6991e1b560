//! Reads a pickle as a graph of plain data. A call is recorded, never made.

use std::collections::HashMap;

use super::opcodes::{Fault, Id, Node, Op, Opcodes};
use crate::files::error::{Refusal, Result};

/// An instruction adds at most one node, so this bounds the memory too.
const MAX_INSTRUCTIONS: usize = 1 << 23;

/// The nodes of a pickle, and which is the root. `admit` may refuse each global as it is named,
/// but for the class of a tensor, which changes none of its elements.
pub(super) fn parse<'a>(
    bytes: &'a [u8],
    admit: fn(&str, &str) -> Result<()>,
) -> Result<(Vec<Node<'a>>, Id)> {
    if !matches!(bytes, [0x80, 2..=5, ..]) {
        return Err(Refusal::new(
            "is not pickled with one of the protocols 2 to 5",
            "save it again with torch.save's default pickle_protocol",
        ));
    }
    let mut opcodes = Opcodes(bytes);
    let mut machine = Machine::default();
    for _ in 0..MAX_INSTRUCTIONS {
        let op = opcodes.next().map_err(|fault| match fault {
            Fault::Cut => Refusal::damaged("its pickle ends too early"),
            Fault::Unknown(code) => {
                Refusal::damaged(format!("its pickle has the unexpected opcode {code:#04x}"))
            }
        })?;
        let malformed = || Refusal::damaged("its pickle is malformed");
        if let Op::Stop = op {
            return match (&machine.stack[..], &machine.marks[..], opcodes.0) {
                (&[root], [], []) => Ok((machine.nodes, root)),
                _ => Err(malformed()),
            };
        }
        let is_global = matches!(op, Op::Push(Node::Global(..)) | Op::StackGlobal);
        machine.step(op).ok_or_else(malformed)?;
        if let (true, Some(Node::Global(module, name))) = (is_global, machine.nodes.last())
            && !machine.names_a_subclass()
        {
            admit(module, name)?;
        }
    }
    Err(Refusal::too_large(format!("its pickle has over {MAX_INSTRUCTIONS} instructions")))
}

#[derive(Default)]
struct Machine<'a> {
    nodes: Vec<Node<'a>>,
    stack: Vec<Id>,
    /// The height of the stack at each open mark.
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl<'a> Machine<'a> {
    /// `None` if the instruction makes no sense here.
    fn step(&mut self, op: Op<'a>) -> Option<()> {
        match op {
            Op::Skip | Op::Stop => {}
            Op::Mark => self.marks.push(self.stack.len()),
            Op::Pop => drop(self.pop(Some(1))?),
            Op::PopToMark => drop(self.pop(None)?),
            Op::Duplicate => self.stack.push(self.top()?),
            Op::Push(node) => self.push(node),
            Op::FrozenSet => {
                let items = self.pop(None)?;
                self.push(Node::Set(items));
            }
            Op::Tuple(count) => {
                let items = self.pop(count)?;
                self.push(Node::Sequence(items));
            }
            Op::Append(count) | Op::SetItems(count) => {
                let (items, top) = (self.pop(count)?, self.top()?);
                match (op, &mut self.nodes[top]) {
                    (Op::Append(_), Node::Sequence(all) | Node::Set(all)) => all.extend(items),
                    (Op::SetItems(_), Node::Dict(all)) if items.len() % 2 == 0 => all.extend(items),
                    _ => return None,
                }
            }
            Op::Put(key) => {
                self.memo.insert(key.unwrap_or(self.memo.len() as u64), self.top()?);
            }
            Op::Get(key) => self.stack.push(*self.memo.get(&key)?),
            Op::StackGlobal => match self.pop_two()?.map(|id| &self.nodes[id]) {
                [&Node::Str(module), &Node::Str(name)] => self.push(Node::Global(module, name)),
                _ => return None,
            },
            Op::Reduce | Op::NewObject => {
                let [function, arguments] = self.pop_two()?;
                self.push(match (&self.nodes[function], &self.nodes[arguments]) {
                    (Node::Global("collections", "OrderedDict"), Node::Sequence(items))
                        if items.is_empty() =>
                    {
                        Node::Dict(Vec::new())
                    }
                    _ => Node::Call { function, arguments },
                });
            }
            // A state dict has its modules' versions as an attribute. Nothing else may have state.
            Op::Build => {
                let (state, top, key) = (self.pop(Some(1))?[0], self.top()?, self.nodes.len());
                self.nodes.push(Node::Attributes);
                let Node::Dict(items) = &mut self.nodes[top] else { return None };
                items.extend([key, state]);
            }
            Op::PersistentId => {
                let key = self.pop(Some(1))?[0];
                self.push(Node::Persistent(key));
            }
        }
        Some(())
    }

    /// Whether the top of the stack is the second argument of the call that gives a tensor its class.
    fn names_a_subclass(&self) -> bool {
        let (height, retype) = (self.stack.len(), ("torch._tensor", "_rebuild_from_type_v2"));
        height >= 3
            && self.floor() == height - 2
            && matches!(self.nodes[self.stack[height - 3]], Node::Global(module, name) if (module, name) == retype)
    }

    fn push(&mut self, node: Node<'a>) {
        self.stack.push(self.nodes.len());
        self.nodes.push(node);
    }

    fn top(&self) -> Option<Id> {
        self.stack.get(self.floor()..)?.last().copied()
    }

    /// So many items from above the mark, or all of them and the mark too.
    fn pop(&mut self, count: Option<usize>) -> Option<Vec<Id>> {
        let from = match count {
            Some(count) => self.stack.len().checked_sub(count).filter(|&at| at >= self.floor())?,
            None => self.marks.pop()?,
        };
        Some(self.stack.drain(from..).collect())
    }

    fn pop_two(&mut self) -> Option<[Id; 2]> {
        self.pop(Some(2))?.try_into().ok()
    }

    fn floor(&self) -> usize {
        self.marks.last().copied().unwrap_or(0)
    }
}
