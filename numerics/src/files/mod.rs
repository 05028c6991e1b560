//! Tensor files: npy, npz, safetensors, `torch.save`, their shards, text, JSON and raw bytes.
//!
//! A misread could make two different tensors agree, so what is in doubt is refused, and what is
//! assumed is returned as a note. Nothing in a file is ever executed.

mod archive;
mod brackets;
mod coarse;
mod element;
mod error;
mod json;
mod labels;
mod layout;
mod members;
mod npy;
mod npz;
mod number;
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

pub use coarse::Coarse;
pub use error::FileError;
use error::{Refusal, Result};
pub use npy::write_npy;
pub(crate) use shards::shards_of;
use sniff::Kind;
use source::Source;
pub use stamp::FileVersion;
pub(crate) use stamp::Stamp;

use crate::Tensor;

/// An open file. Of a binary format only the headers are held, so a large dump can be compared one
/// tensor at a time.
pub struct TensorFile {
    path: PathBuf,
    entries: Vec<Entry>,
    /// Where each entry comes in the file, which is how the reader knows it.
    positions: Vec<usize>,
    reader: Box<dyn Reader>,
    keeps_saved_order: bool,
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
}

impl Loaded {
    fn new(tensor: Tensor, notes: Vec<String>) -> Self {
        Self { tensor, notes, coarse: None, saved_strides: None }
    }
}

/// One format's view of an open file.
trait Reader: Send {
    /// The tensors, in the order in which they were saved.
    fn entries(&self) -> Vec<Entry>;

    /// Reads one of those. Its notes are predicates, which lack their subject.
    fn read(&mut self, position: usize, hints: &Hints) -> Result<Loaded>;

    /// From now on it maps large tensors, if they lie in the file as they would in memory.
    fn map_large_tensors(&mut self) {}

    /// The names of what it holds besides numbers, such as strings.
    fn left_out(&self) -> &[String] {
        &[]
    }

    /// Whether the order of its entries is the one in which they were saved.
    fn keeps_saved_order(&self) -> bool {
        true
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
        let reader: Box<dyn Reader> = match sniff::kind(path, &mut source)? {
            Kind::Npy => Box::new(npy::Npy::open(source)?),
            Kind::Zip => open_zip(source)?,
            Kind::Safetensors => Box::new(safetensors::Safetensors::open(source)?),
            Kind::Text { is_csv } => Box::new(text::open(source, is_csv)?),
            Kind::Json => {
                let text = source.text(json::MAX_JSON_BYTES)?;
                match shards::weight_map(&text) {
                    Some(map) => Box::new(shards::Shards::open(path, &map, &mut stamps)?),
                    None => Box::new(json::open(text)?),
                }
            }
            Kind::Raw { named, like_text } => Box::new(raw::Raw { source, named, like_text }),
        };
        let saved = reader.entries();
        if saved.is_empty() {
            return Err(Refusal::new("holds no tensor", "check what was passed to the save call"));
        }
        let names: Vec<_> = saved.iter().map(|entry| entry.name.as_deref().unwrap_or("")).collect();
        let positions = order::positions(&names, reader.keeps_saved_order())?;
        let keeps_saved_order = reader.keeps_saved_order() && positions.is_sorted();
        let entries = positions.iter().map(|&position| saved[position].clone()).collect();
        Ok(Self { path: path.to_owned(), entries, positions, reader, keeps_saved_order, stamps })
    }

    /// Its tensors. There is at least one, and no two have the same name.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Whether the entries are in the order in which they were saved, and not sorted by name.
    pub fn keeps_saved_order(&self) -> bool {
        self.keeps_saved_order
    }

    /// From now on, large tensors are mapped where the format allows, and may be past the limit.
    pub(crate) fn map_large_tensors(&mut self) {
        self.reader.map_large_tensors();
    }

    /// The names of the values that are no entries because they hold no number, such as strings.
    pub fn left_out(&self) -> &[String] {
        self.reader.left_out()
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
        let tensor = subject(&self.path, self.entries[entry].name.as_deref());
        let loaded = self.reader.read(self.positions[entry], hints);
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
        fields.field("path", &self.path).field("entries", &self.entries).finish_non_exhaustive()
    }
}

fn open_zip(source: Source) -> Result<Box<dyn Reader>> {
    let archive = archive::Archive::open(source)?;
    Ok(match torch::folder(&archive) {
        Some(folder) => Box::new(torch::Torch::open(archive, &folder)?),
        None => Box::new(npz::Npz::open(archive)?),
    })
}

/// What a message is about: a file, or one tensor in it.
fn subject(path: &Path, name: Option<&str>) -> String {
    match name {
        Some(name) => format!("{} in {}", error::quoted(name), path.display()),
        None => path.display().to_string(),
    }
}
