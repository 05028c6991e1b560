//! Splits a pickle of protocol 2 to 5 into its instructions.

/// A node's place in the graph. The memo shares nodes by it, so nothing is ever copied.
pub(super) type Id = usize;

#[derive(Debug)]
pub(super) enum Node<'a> {
    /// Bytes, or an integer of over 128 bits.
    Leaf,
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(&'a str),
    /// A list or a tuple.
    Sequence(Vec<Id>),
    Set(Vec<Id>),
    /// Keys and values by turns.
    Dict(Vec<Id>),
    /// The key under which a dict has its own attributes.
    Attributes,
    /// A module and a name in it.
    Global(&'a str, &'a str),
    Call {
        function: Id,
        arguments: Id,
    },
    /// A reference to something kept outside the pickle.
    Persistent(Id),
}

/// An instruction. Those that differ only in how they encode an argument are one.
#[derive(Debug)]
pub(super) enum Op<'a> {
    /// The protocol number or a frame, neither of which changes the result.
    Skip,
    Stop,
    Mark,
    Pop,
    PopToMark,
    Duplicate,
    /// A constant, a global or an empty container.
    Push(Node<'a>),
    /// A set of all the items since the mark.
    FrozenSet,
    /// A tuple of so many items, or of all since the mark.
    Tuple(Option<usize>),
    /// Adds so many items to a list or a set, or all since the mark.
    Append(Option<usize>),
    /// Adds so many keys and values to a dict, or all since the mark.
    SetItems(Option<usize>),
    /// Remembers the top of the stack under this number, or under the next.
    Put(Option<u64>),
    Get(u64),
    StackGlobal,
    Reduce,
    NewObject,
    Build,
    PersistentId,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Fault {
    Cut,
    Unknown(u8),
}

/// The bytes that are left.
pub(super) struct Opcodes<'a>(pub &'a [u8]);

impl<'a> Opcodes<'a> {
    pub fn next(&mut self) -> Result<Op<'a>, Fault> {
        Ok(match self.bytes(1)?[0] {
            0x80 => self.bytes(1).map(|_| Op::Skip)?,
            0x95 => self.bytes(8).map(|_| Op::Skip)?,
            b'.' => Op::Stop,
            b'(' => Op::Mark,
            b'0' => Op::Pop,
            b'1' => Op::PopToMark,
            b'2' => Op::Duplicate,
            0x88 => Op::Push(Node::Bool(true)),
            0x89 => Op::Push(Node::Bool(false)),
            b'K' => Op::Push(Node::Int(self.unsigned(1)?.into())),
            b'M' => Op::Push(Node::Int(self.unsigned(2)?.into())),
            b'J' => Op::Push(signed(self.bytes(4)?)),
            0x8a => Op::Push(signed(self.counted(1)?)),
            0x8b => Op::Push(signed(self.counted(4)?)),
            0x8c | b'U' => Op::Push(string(self.counted(1)?)),
            b'X' | b'T' => Op::Push(string(self.counted(4)?)),
            0x8d => Op::Push(string(self.counted(8)?)),
            b'N' => Op::Push(Node::None),
            b'G' => Op::Push(Node::Float(f64::from_bits(self.unsigned(8)?.swap_bytes()))),
            b'C' => self.counted(1).map(|_| Op::Push(Node::Leaf))?,
            b'B' => self.counted(4).map(|_| Op::Push(Node::Leaf))?,
            0x8e | 0x96 => self.counted(8).map(|_| Op::Push(Node::Leaf))?,
            b']' => Op::Push(Node::Sequence(Vec::new())),
            0x8f => Op::Push(Node::Set(Vec::new())),
            0x91 => Op::FrozenSet,
            b'}' => Op::Push(Node::Dict(Vec::new())),
            b')' => Op::Tuple(Some(0)),
            code @ 0x85..=0x87 => Op::Tuple(Some(usize::from(code - 0x84))),
            b't' => Op::Tuple(None),
            b'a' => Op::Append(Some(1)),
            b'e' | 0x90 => Op::Append(None),
            b's' => Op::SetItems(Some(2)),
            b'u' => Op::SetItems(None),
            b'q' => Op::Put(Some(self.unsigned(1)?)),
            b'r' => Op::Put(Some(self.unsigned(4)?)),
            0x94 => Op::Put(None),
            b'h' => Op::Get(self.unsigned(1)?),
            b'j' => Op::Get(self.unsigned(4)?),
            b'c' => Op::Push(Node::Global(self.line()?, self.line()?)),
            0x93 => Op::StackGlobal,
            b'R' => Op::Reduce,
            0x81 => Op::NewObject,
            b'b' => Op::Build,
            b'Q' => Op::PersistentId,
            code => return Err(Fault::Unknown(code)),
        })
    }

    fn bytes(&mut self, count: usize) -> Result<&'a [u8], Fault> {
        self.0.split_off(..count).ok_or(Fault::Cut)
    }

    fn unsigned(&mut self, width: usize) -> Result<u64, Fault> {
        Ok(self.bytes(width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Bytes that follow their own count.
    fn counted(&mut self, width: usize) -> Result<&'a [u8], Fault> {
        let count = self.unsigned(width)?;
        self.bytes(usize::try_from(count).map_err(|_| Fault::Cut)?)
    }

    fn line(&mut self) -> Result<&'a str, Fault> {
        let end = self.0.iter().position(|&byte| byte == b'\n').ok_or(Fault::Cut)?;
        str::from_utf8(&self.bytes(end + 1)?[..end]).map_err(|_| Fault::Unknown(b'c'))
    }
}

fn signed(bytes: &[u8]) -> Node<'static> {
    if bytes.len() > 16 {
        return Node::Leaf;
    }
    let sign = bytes.last().map_or(0, |&top| i128::from(top as i8) >> 7);
    Node::Int(bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i128::from(byte)))
}

fn string(bytes: &[u8]) -> Node<'_> {
    str::from_utf8(bytes).map_or(Node::Leaf, Node::Str)
}

/// Whether these bytes are a pickle, or unless they are `whole` the start of one.
pub fn is_pickle(bytes: &[u8], whole: bool) -> bool {
    let mut opcodes = Opcodes(bytes);
    loop {
        match opcodes.next() {
            // Several pickles may follow one another.
            Ok(Op::Stop) => return matches!(opcodes.0, [] | [0x80, 2..=5, ..]),
            Ok(_) => {}
            Err(Fault::Cut) => return !whole,
            Err(Fault::Unknown(_)) => return false,
        }
    }
}
