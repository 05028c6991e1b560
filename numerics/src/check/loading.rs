//! Files as a command line names them: `FILE`, `FILE:TENSOR`, and for an input `NAME=FILE@SHAPE`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Op;
use congruence_schema::{Attributes, Dtype, UnknownName};

use super::{CheckError, FileCheck, refuse};
use crate::files::{Entry, Hints, Loaded, SavedAs, Stamp, TensorFile};
use crate::ir::{self, Element, TensorSpec};
use crate::{Call, Tensor, parse_shape};

/// An open file, and the entries that were asked for.
pub(super) struct Opened {
    pub path: PathBuf,
    file: TensorFile,
    pub chosen: Vec<usize>,
    /// The names of the values that were asked for, and will not be read.
    pub left_out: Vec<String>,
    /// What the reference calls each entry, if that differs.
    pub aliases: Vec<String>,
}

impl Opened {
    /// A path that exists is taken as it is. Otherwise what follows a colon may name a tensor.
    pub(super) fn new(named: &Path) -> Result<Self, CheckError> {
        let text = named.to_str().filter(|_| !named.exists()).unwrap_or_default();
        let mut splits =
            text.match_indices(':').map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
        let (path, name) = splits.find(|(path, _)| path.is_file()).unwrap_or((named, None));
        let file = TensorFile::open(path)?;
        file.stamps().iter().for_each(Stamp::settle);
        let (chosen, left_out) = ((0..file.entries().len()).collect(), file.left_out().to_vec());
        let mut opened =
            Self { path: path.to_owned(), file, chosen, left_out, aliases: Vec::new() };
        if let Some(name) = name {
            let Some(&found) = opened.chosen.iter().find(|&&at| opened.name(at) == name) else {
                return refuse(
                    format!("{} holds no tensor named {name:?}", path.display()),
                    opened.listing(),
                );
            };
            (opened.chosen, opened.left_out) = (vec![found], Vec::new());
        }
        Ok(opened)
    }

    /// Says whether large tensors stay in the file.
    pub(super) fn mapping(mut self, mapped: bool) -> Self {
        if mapped {
            self.file.map_large_tensors();
        }
        self
    }

    pub(super) fn entry(&self, at: usize) -> &Entry {
        &self.file.entries()[at]
    }

    pub(super) fn name(&self, at: usize) -> &str {
        self.aliases.get(at).or(self.entry(at).name.as_ref()).map_or("", String::as_str)
    }

    pub(super) fn names(&self) -> Vec<&str> {
        (0..self.file.entries().len()).map(|at| self.name(at)).collect()
    }

    pub(super) fn is_plain(&self, at: usize) -> bool {
        self.entry(at).saved_as != SavedAs::Tensor
    }

    /// Its only entry, or the only tensor among plain numbers.
    pub(super) fn only_tensor(&self) -> Option<usize> {
        let mut tensors = self.chosen.iter().filter(|&&at| !self.is_plain(at));
        match (&self.chosen[..], tensors.next(), tensors.next()) {
            (&[at], ..) | (_, Some(&at), None) => Some(at),
            _ => None,
        }
    }

    /// Keeps the entries that `wanted` picks, and adds the others' names to those left out.
    pub(super) fn keep(&mut self, wanted: impl Fn(&Self, usize) -> bool) {
        let (kept, others): (_, Vec<_>) = self.chosen.iter().partition(|&&at| wanted(self, at));
        let names: Vec<_> = others.into_iter().map(|at| self.name(at).to_owned()).collect();
        self.left_out.extend(names);
        self.chosen = kept;
    }

    /// Of inputs, leaves out the plain numbers beside tensors, but for those that are `named`.
    fn keep_inputs(&mut self, named: &[&str]) {
        if self.chosen.len() > 1 {
            self.keep(|opened, at| !opened.is_plain(at) || named.contains(&opened.name(at)));
        }
    }

    /// A note that names what is left out. `fate` ends it, as in "not compared".
    pub(super) fn note_left_out(&self, fate: &str) -> Option<String> {
        const MOST: usize = 40;
        let names: Vec<_> = self.left_out.iter().take(MOST).map(|it| format!("{it:?}")).collect();
        let more = match self.left_out.len() - names.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let file = self.path.file_name().unwrap_or_default().display();
        (!names.is_empty()).then(|| format!("In {file} and {fate}: {}{more}.", names.join(", ")))
    }

    pub(super) fn stamps(&self) -> &[Stamp] {
        self.file.stamps()
    }

    pub(super) fn keeps_saved_order(&self) -> bool {
        self.file.keeps_saved_order()
    }

    pub(super) fn by_name(&self) -> BTreeMap<String, usize> {
        self.chosen.iter().map(|&at| (self.name(at).to_owned(), at)).collect()
    }

    /// A few of its names, for a message.
    pub(super) fn listing(&self) -> String {
        let names: Vec<String> =
            self.chosen.iter().take(8).map(|&at| format!("{:?}", self.name(at))).collect();
        let more = if self.chosen.len() > names.len() {
            format!(" and {} more", self.chosen.len() - names.len())
        } else {
            String::new()
        };
        match self.file.entries() {
            [Entry { name: None, .. }] => {
                format!("{} holds one tensor with no name", self.path.display())
            }
            _ => format!("{} holds {}{more}", self.path.display(), names.join(", ")),
        }
    }

    pub(super) fn read(&mut self, at: usize, hints: &Hints) -> Result<Loaded, CheckError> {
        let mut loaded = self.file.read(at, hints)?;
        if let Some(format) = loaded.blocks.take_if(|_| !hints.packed) {
            let (inputs, attributes) =
                ([("x".to_owned(), loaded.tensor)].into(), in_format(format));
            loaded.tensor = Call::of_stored(Op::DequantizeGgml, inputs, &attributes)?.reference();
        }
        Ok(loaded)
    }
}

fn in_format(format: &str) -> Attributes {
    [("format".to_owned(), format.into())].into()
}

/// Every tensor of a file that is named like an input, each with a name for messages.
pub(super) fn read_each(
    given: &Path,
    dtype: Option<Dtype>,
    notes: &mut Vec<String>,
) -> Result<Vec<(String, Tensor)>, CheckError> {
    let (_, path, shape) = input_parts(given);
    let mut opened = Opened::new(&path)?;
    opened.keep_inputs(&[]);
    let (hints, is_one) = (
        Hints {
            dtype: dtype
                .filter(|_| opened.chosen.iter().all(|&at| opened.entry(at).dtype.is_none())),
            shape,
            ..Hints::default()
        },
        opened.chosen.len() == 1,
    );
    let places = opened.chosen.clone();
    let read = |at| {
        let Loaded { tensor, notes: own, .. } = opened.read(at, &hints)?;
        notes.extend(own);
        let name = if is_one {
            path.display().to_string()
        } else {
            format!("{}:{}", path.display(), opened.name(at))
        };
        Ok((
            name,
            hints
                .shape
                .as_ref()
                .map_or(Ok(tensor.clone()), |shape| shaped(tensor, shape, &path))?,
        ))
    };
    places.into_iter().map(read).collect()
}

impl FileCheck {
    /// Reads the inputs of a call whose result is like `output`. With it come those inputs that were
    /// printed with too few digits, in words.
    pub(super) fn call(
        &self,
        op: Op,
        (element, candidate): (Option<Element>, &Loaded),
        notes: &mut Vec<String>,
        stamps: &mut Vec<Stamp>,
    ) -> Result<(Call, Vec<String>), CheckError> {
        let (output, mut coarse, mut blocks) = (&candidate.tensor, Vec::new(), None);
        // What the files show, unless it is given.
        let mut attributes = candidate.blocks.map(in_format).unwrap_or_default();
        if let Some(Element::Chosen(name)) = element {
            attributes.insert(name.to_owned(), output.dtype().as_str().into());
        }
        let (known, mut inputs) = (op.signature().inputs, BTreeMap::new());
        let names = || known.iter().map(|input| input.name);
        let order = format!(
            "{op} takes {}; write NAME=FILE to pass over an optional one",
            names().collect::<Vec<_>>().join(", ")
        );
        for given in &self.inputs {
            let (name, path, shape) = input_parts(given);
            let mut opened = Opened::new(&path)?;
            stamps.extend_from_slice(opened.stamps());
            opened.keep_inputs(&Vec::from_iter(names()));
            notes.extend(opened.note_left_out("not used"));
            let wanted = |name: &str| known.iter().find(|input| input.name == name);
            let assigned: Vec<(&TensorSpec, usize)> = match (name, &opened.chosen[..]) {
                (Some(name), &[at]) => match wanted(name) {
                    Some(input) => vec![(input, at)],
                    None => {
                        return refuse(
                            UnknownName::new("input", name, names())
                                .to_string()
                                .lines()
                                .next()
                                .unwrap_or_default(),
                            order,
                        );
                    }
                },
                (None, &[at]) => {
                    match known.iter().find(|input| !inputs.contains_key(input.name)) {
                        Some(input) => vec![(input, at)],
                        None => {
                            return refuse(
                                format!("{} is one input too many", path.display()),
                                order,
                            );
                        }
                    }
                }
                // One archive may hold them all, under the op's own names.
                (_, all) => match all
                    .iter()
                    .map(|&at| Some((wanted(opened.name(at))?, at)))
                    .collect::<Option<_>>()
                {
                    Some(assigned) if name.is_none() => assigned,
                    _ => {
                        return refuse(
                            opened.listing(),
                            format!("pick one with {}:NAME; {order}", opened.path.display()),
                        );
                    }
                },
            };
            for (input, at) in assigned {
                let (dtype, fallback_dtype) = match input.element {
                    Element::Fixed(dtype) => (None, dtype),
                    Element::Chosen(name) => {
                        let given =
                            self.attributes.get(name).and_then(|it| it.to_string().parse().ok());
                        (given, given.unwrap_or(Dtype::Int8))
                    }
                    _ => (
                        self.dtype,
                        Some(output.dtype()).filter(|it| it.is_float()).unwrap_or(Dtype::Float32),
                    ),
                };
                let packed = input.element == Element::Fixed(Dtype::Uint8);
                let hints = Hints {
                    dtype,
                    fallback_dtype: Some(fallback_dtype),
                    shape: shape.clone(),
                    packed,
                };
                let mut loaded = opened.read(at, &hints)?;
                notes.append(&mut loaded.notes);
                coarse.extend(loaded.coarse.map(|it| format!("the input {} has {it}", input.name)));
                attributes.extend(loaded.blocks.map(in_format).unwrap_or_default());
                if (op, input.name) == (Op::Matmul, "b") && opened.entry(at).is_in_blocks {
                    let packed = opened.read(at, &Hints { packed: true, ..hints })?;
                    blocks = packed.blocks.map(|format| (format, packed.tensor));
                }
                let (unstated, flat) =
                    (opened.entry(at).dtype.is_none(), loaded.tensor.shape().len() == 1);
                let like_output = unstated
                    && flat
                    && loaded.tensor.len() == output.len()
                    && output.shape().len() > 1;
                let tensor = match &shape {
                    Some(shape) => shaped(loaded.tensor, shape, &opened.path)?,
                    None if like_output
                        && (matches!(input.name, "x" | "a" | "b")
                            || input.axes == op.signature().outputs[0].axes) =>
                    {
                        notes.push(format!(
                            "The input {} states no shape, and was given the outputs'.",
                            input.name
                        ));
                        shaped(loaded.tensor, output.shape(), &opened.path)?
                    }
                    None => loaded.tensor,
                };
                if inputs.insert(input.name.to_owned(), tensor).is_some() {
                    return refuse(format!("the input {} was given twice", input.name), order);
                }
            }
        }
        attributes.extend(self.attributes.clone());
        let twin = blocks.and_then(|(format, b)| {
            let inputs = inputs.clone().into_iter().chain([("b".to_owned(), b)]).collect();
            Call::of_stored(Op::MatmulGgml, inputs, &in_format(format)).ok()
        });
        let mut call = Call::of_stored(op, inputs, &attributes)?;
        call.encoded = twin.filter(|_| call.find_number("transpose_b") == Some(1)).map(Arc::new);
        Ok((call, coarse))
    }
}

/// Reads `FILE`, `FILE:TENSOR` or `FILE@SHAPE` as the one input that is `wanted`, or an archive for
/// those of several that it holds by name. Data that states no dtype is taken for `dtype`.
pub fn read_inputs(
    given: &Path,
    wanted: &[&str],
    dtype: Dtype,
) -> Result<BTreeMap<String, Loaded>, CheckError> {
    let (_, path, shape) = input_parts(given);
    let mut opened = Opened::new(&path)?;
    opened.keep_inputs(wanted);
    let mut places = match (wanted, &opened.chosen[..]) {
        (&[name, ..], &[at]) if wanted.len() == 1 || opened.name(at).is_empty() => {
            BTreeMap::from([(name.to_owned(), at)])
        }
        _ => opened.by_name(),
    };
    places.retain(|name, _| wanted.contains(&name.as_str()));
    if places.is_empty() {
        let help = format!("give each of {} its own FILE or FILE:TENSOR", wanted.join(", "));
        return refuse(opened.listing(), help);
    }
    opened.keep(|_, at| places.values().any(|&used| used == at));
    let mut unused = opened.note_left_out("not used");
    let hints = Hints {
        fallback_dtype: Some(dtype),
        shape,
        packed: dtype == Dtype::Uint8,
        ..Hints::default()
    };
    let read = |(name, at)| {
        let mut loaded = opened.read(at, &hints)?;
        loaded.notes.extend(unused.take());
        if let Some(shape) = &hints.shape {
            loaded.tensor = shaped(loaded.tensor, shape, &opened.path)?;
        }
        Ok((name, loaded))
    };
    places.into_iter().map(read).collect()
}

pub(super) fn open_input(given: &Path) -> Result<Opened, CheckError> {
    Opened::new(&input_parts(given).1)
}

/// The input's name, the file, and the shape.
fn input_parts(given: &Path) -> (Option<&str>, PathBuf, Option<Vec<usize>>) {
    let Some(text) = given.to_str().filter(|_| !given.exists()) else {
        return (None, given.to_owned(), None);
    };
    let named = text.split_once('=').filter(|(name, _)| ir::is_name(name));
    let (name, rest) = named.map_or((None, text), |(name, rest)| (Some(name), rest));
    let with_shape = rest.rsplit_once('@').filter(|_| !Path::new(rest).exists());
    match with_shape.and_then(|(path, shape)| Some((path, parse_shape(shape).ok()?))) {
        Some((path, shape)) => (name, path.into(), Some(shape)),
        None => (name, rest.into(), None),
    }
}

/// A flat tensor takes the shape that the user gave. Any other must already have it.
pub(super) fn shaped(tensor: Tensor, shape: &[usize], path: &Path) -> Result<Tensor, CheckError> {
    let (stated, help) = (
        tensor.shape().to_vec(),
        "a shape is for raw or flat data, and must have as many elements",
    );
    match tensor.reshaped(shape) {
        Ok(tensor) if stated.len() == 1 || stated == shape => Ok(tensor),
        _ => refuse(format!("{} has shape {stated:?}, not {shape:?}", path.display()), help),
    }
}
