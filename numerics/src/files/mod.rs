//! Tensor files: npy, npz, safetensors, `torch.save`, their shards, GGUF, ONNX, text, JSON and raw bytes.
//!
//! A misread could make two different tensors agree, so what is in doubt is refused, and what is
//! assumed is returned as a note. Nothing in a file is ever executed.

mod archive;
mod brackets;
mod coarse;
mod coding;
mod element;
mod error;
mod gguf;
mod json;
mod labels;
mod layout;
mod members;
mod npy;
mod npz;
mod number;
mod onnx;
mod order;
mod printed;
mod raw;
mod safetensors;
mod shards;
mod sniff;
mod source;
mod stamp;
mod text;
mod torch;

use std::fmt;
use std::path::{Path, PathBuf};

use congruence_schema::Dtype;

use self::archive::Archive;
pub use self::coarse::Coarse;
use self::coding::Coding;
use self::element::Element;
pub use self::error::FileError;
use self::error::{Refusal, Result, quoted};
use self::layout::Layout;
use self::members::Members;
pub use self::npy::write_npy;
use self::number::Number;
pub(crate) use self::shards::shards_of;
use self::sniff::Kind;
use self::source::Source;
pub use self::stamp::FileVersion;
pub(crate) use self::stamp::Stamp;
use crate::Tensor;

const AS_PAIRS: &str =
    "holds complex numbers, and is read with their real and imaginary parts along one more axis";

/// An open file. Of a binary format only the headers are held, so a large dump can be compared one
/// tensor at a time.
pub struct TensorFile {
    path: PathBuf,
    /// With its entries in listing order.
    contents: Contents,
    /// Where each entry comes in the file, which is how its format knows it.
    positions: Vec<usize>,
    may_map: bool,
    /// Of the file and of its shards. A pipe has none.
    stamps: Vec<Stamp>,
}

/// What a file says about one of its tensors.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry {
    /// `None` where the file is one bare tensor.
    pub name: Option<String>,
    /// `None` where the file states no dtype, or one that cannot be read.
    pub dtype: Option<Dtype>,
    /// `None` for raw bytes. For text and JSON, what the lines or the nesting give.
    pub shape: Option<Vec<usize>>,
    /// The shapes of a table's less likely readings, where a row or column may be labels or data.
    pub other_shapes: Vec<Vec<usize>>,
    /// Int64 or bool, for a named JSON array that states no dtype and is all spelled so.
    pub exact_dtype: Option<Dtype>,
    /// What was saved.
    pub saved_as: SavedAs,
    /// Whether it is in one of ggml's block formats. Its dtype and its shape are then those of its values.
    pub is_in_blocks: bool,
}

/// What an [`Entry`] was before it was saved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SavedAs {
    /// A tensor or an array.
    #[default]
    Tensor,
    /// A plain number or a list of them, whose dtype is only that of Python's or JSON's numbers.
    Number,
    /// The same, as an attribute of a tensor.
    Attribute,
}

/// What is known about a tensor from outside its file.
#[derive(Debug, Default, Clone)]
pub struct Hints {
    /// The user's `--dtype`. A stated dtype stands, unless it is an integer that carries the bits
    /// of this 16-bit or 8-bit float.
    pub dtype: Option<Dtype>,
    /// The other file's dtype: the last resort of text, JSON and raw bytes, always with a note.
    pub fallback_dtype: Option<Dtype>,
    /// The user's `--shape`, or the other file's. Only text, JSON and raw bytes take it.
    pub shape: Option<Vec<usize>>,
    /// Whether the bytes of a packed type are wanted, and not the values that they stand for.
    pub packed: bool,
}

/// A tensor that was read.
#[derive(Debug, Clone)]
pub struct Loaded {
    /// Its elements, row-major and little-endian however they were stored.
    pub tensor: Tensor,
    /// Everything that was assumed, as whole sentences that name the file.
    pub notes: Vec<String>,
    /// Set when text has too few digits to pin down the elements' bits.
    pub coarse: Option<Coarse>,
    /// The strides that it was saved with, in elements, unless they are row-major.
    pub saved_strides: Option<Vec<usize>>,
    /// The ggml format, if the tensor is the bytes of such blocks. The op `dequantize_ggml` gives their values.
    pub blocks: Option<&'static str>,
}

impl Loaded {
    fn new(tensor: Tensor, notes: Vec<String>) -> Self {
        Self { tensor, notes, coarse: None, saved_strides: None, blocks: None }
    }
}

/// What a format finds in an open file.
struct Contents {
    entries: Vec<Entry>,
    /// The names of what it holds besides numbers, such as strings.
    left_out: Vec<String>,
    /// Whether the order of the entries is the one in which they were saved.
    keeps_saved_order: bool,
    read: Box<ReadTensor>,
}

/// Reads the tensor at a position. With the flag it may map a large one, if that lies in the file as
/// it would in memory. Its notes are predicates, which lack their subject.
type ReadTensor = dyn FnMut(usize, &Hints, bool) -> Result<Loaded> + Send;

impl Contents {
    fn new(
        entries: Vec<Entry>,
        read: impl FnMut(usize, &Hints, bool) -> Result<Loaded> + Send + 'static,
    ) -> Self {
        Self { entries, left_out: Vec::new(), keeps_saved_order: true, read: Box::new(read) }
    }
}

impl TensorFile {
    /// Recognises a file's format and lists its tensors.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        Self::try_open(path).map_err(|refusal| refusal.about(subject(path, None)))
    }

    fn try_open(path: &Path) -> Result<Self> {
        let mut stamps = Vec::from_iter(Stamp::of(path));
        let mut source = Source::open(path)?;
        let mut contents = match sniff::kind(path, &mut source)? {
            Kind::Npy => npy::open(source)?,
            Kind::Zip => open_zip(source)?,
            Kind::Safetensors => safetensors::open(source)?,
            Kind::Gguf => gguf::open(source)?,
            Kind::Onnx { is_model } => onnx::open(source, is_model)?,
            Kind::Text { is_csv } => text::open(source, is_csv)?,
            Kind::Json => {
                let text = source.text(json::MAX_JSON_BYTES)?;
                match shards::weight_map(&text) {
                    Some(map) => shards::open(path, &map, &mut stamps)?,
                    None => json::open(text)?,
                }
            }
            Kind::Raw { named, like_text } => raw::open(source, named, like_text),
        };
        let saved = &contents.entries;
        if saved.is_empty() {
            return Err(Refusal::new("holds no tensor", "check what was passed to the save call"));
        }
        let names: Vec<_> = saved.iter().map(|entry| entry.name.as_deref().unwrap_or("")).collect();
        let positions = order::positions(&names, contents.keeps_saved_order)?;
        contents.entries = positions.iter().map(|&position| saved[position].clone()).collect();
        contents.keeps_saved_order &= positions.is_sorted();
        Ok(Self { path: path.to_owned(), contents, positions, may_map: false, stamps })
    }

    /// Its tensors. There is at least one, and no two have the same name.
    pub fn entries(&self) -> &[Entry] {
        &self.contents.entries
    }

    /// Whether the entries are in the order in which they were saved, and not sorted by name.
    pub fn keeps_saved_order(&self) -> bool {
        self.contents.keeps_saved_order
    }

    /// From now on, large tensors are mapped where the format allows, and may be past the limit.
    pub(crate) fn map_large_tensors(&mut self) {
        self.may_map = true;
    }

    /// The names of the values that are no entries because they hold no number, such as strings.
    pub fn left_out(&self) -> &[String] {
        &self.contents.left_out
    }

    /// How its files were when they were opened.
    pub(crate) fn stamps(&self) -> &[Stamp] {
        &self.stamps
    }

    /// Reads the tensor at this index of [`TensorFile::entries`].
    ///
    /// # Panics
    /// If there is no such entry.
    pub fn read(&mut self, entry: usize, hints: &Hints) -> Result<Loaded, FileError> {
        let tensor = subject(&self.path, self.entries()[entry].name.as_deref());
        let loaded = (self.contents.read)(self.positions[entry], hints, self.may_map);
        // A change comes before any refusal, since it may be the cause.
        self.stamps.first().map_or(Ok(()), Stamp::verify)?;
        let mut loaded = loaded.map_err(|refusal| refusal.about(tensor.clone()))?;
        loaded.notes = loaded.notes.iter().map(|note| format!("{tensor} {note}.")).collect();
        Ok(loaded)
    }
}

impl fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("TensorFile");
        fields.field("path", &self.path).field("entries", &self.entries()).finish_non_exhaustive()
    }
}

fn open_zip(source: Source) -> Result<Contents> {
    let archive = archive::Archive::open(source)?;
    match torch::folder(&archive) {
        Some(folder) => torch::open(archive, folder),
        None => npz::open(archive),
    }
}

/// What a message is about: a file, or one tensor in it.
fn subject(path: &Path, name: Option<&str>) -> String {
    match name {
        Some(name) => format!("{} in {}", error::quoted(name), path.display()),
        None => path.display().to_string(),
    }
}
