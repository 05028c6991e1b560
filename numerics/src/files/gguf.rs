//! GGUF: metadata, a list of tensors, and then their bytes. A quantised tensor is read as its blocks.

use std::io::{self, Read, Seek};

use congruence_schema::Dtype;

use super::layout::MAX_RANK;
use super::source::take;
use super::{Contents, Element, Entry, Layout, Refusal, Result, Source, quoted};

pub(super) const MAGIC: &[u8] = b"GGUF";

/// ggml's own limit on a name is 64 bytes, and on a key 65,535.
const MAX_NAME: u64 = 1 << 16;

/// The codes of two types of metadata.
const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// A format's name, and the values and the bytes of one block.
type Blocks = (&'static str, usize, usize);

fn element(code: u32) -> std::result::Result<Element, Blocks> {
    Ok(Element::Stated(match code {
        0 => Dtype::Float32,
        1 => Dtype::Float16,
        24 => Dtype::Int8,
        25 => Dtype::Int16,
        26 => Dtype::Int32,
        27 => Dtype::Int64,
        28 => Dtype::Float64,
        30 => Dtype::Bfloat16,
        2 => return Err(("q4_0", 32, 18)),
        3 => return Err(("q4_1", 32, 20)),
        6 => return Err(("q5_0", 32, 22)),
        7 => return Err(("q5_1", 32, 24)),
        8 => return Err(("q8_0", 32, 34)),
        10 => return Err(("q2_k", 256, 84)),
        11 => return Err(("q3_k", 256, 110)),
        12 => return Err(("q4_k", 256, 144)),
        13 => return Err(("q5_k", 256, 176)),
        14 => return Err(("q6_k", 256, 210)),
        39 => return Err(("mxfp4", 32, 17)),
        _ => return Ok(Element::Unsupported(format!("blocks of ggml's type {code}"))),
    }))
}

pub(super) fn open(mut source: Source) -> Result<Contents> {
    source.bytes.seek(io::SeekFrom::Start(MAGIC.len() as u64))?;
    let mut header = Header(&mut source);
    let version = header.word()?;
    if !(2..=3).contains(&version) {
        let what = if version.swap_bytes() <= 3 {
            "big-endian".to_owned()
        } else {
            format!("of version {version}")
        };
        return Err(Refusal::new(
            format!("is a GGUF file {what}"),
            "save it as a little-endian file of version 3",
        ));
    }
    let (count, keys, mut alignment) = (header.long()?, header.long()?, 32);
    for _ in 0..keys {
        match (&*header.name()?, header.word()?) {
            ("general.alignment", 4) => alignment = header.word()?.into(),
            (_, kind) => header.skip(kind, 1, true)?,
        }
    }
    let (mut tensors, mut entries) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let (name, shape, code, offset) =
            (header.name()?, header.shape()?, header.word()?, header.long()?);
        let (layout, blocks) = match (element(code), shape.split_last()) {
            (Ok(element), _) => (Layout::new(element, shape.clone())?, None),
            (Err((format, values, bytes)), Some((last, leading))) if last % values == 0 => {
                let row = (last / values).saturating_mul(bytes);
                (
                    Layout::new(Element::Stated(Dtype::Uint8), [leading, &[row]].concat())?,
                    Some(format),
                )
            }
            _ => {
                return Err(Refusal::damaged(format!(
                    "the rows of {} are not whole blocks",
                    quoted(&name)
                )));
            }
        };
        let entry = layout.entry(Some(name));
        let dtype = blocks.map_or(entry.dtype, |_| Some(Dtype::Float32));
        entries.push(Entry { dtype, shape: Some(shape), is_in_blocks: blocks.is_some(), ..entry });
        tensors.push((layout, blocks, offset));
    }
    let start = source.bytes.stream_position()?.checked_next_multiple_of(alignment);
    let start = start.ok_or_else(|| Refusal::damaged("its alignment is zero"))?;
    let ends =
        tensors.iter().map(|(layout, _, offset)| offset.saturating_add(layout.span().unwrap_or(0)));
    let (promised, held) = (ends.max().unwrap_or(0), source.length.saturating_sub(start));
    if promised > held {
        return Err(Refusal::broken_promise(promised, held));
    }
    Ok(Contents::new(entries, move |position, hints, may_map| {
        let (layout, blocks, offset) = &tensors[position];
        // A block's bytes are no fp8, whatever --dtype says.
        let hints = if blocks.is_some() { &super::Hints::default() } else { hints };
        let mut loaded =
            layout.load_from(&mut source, start + offset, hints, may_map && blocks.is_none())?;
        loaded.blocks = *blocks;
        Ok(loaded)
    }))
}

struct Header<'a>(&'a mut Source);

impl Header<'_> {
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.bytes.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn word(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn long(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn name(&mut self) -> Result<String> {
        match self.long()? {
            length @ ..=MAX_NAME => {
                Ok(String::from_utf8_lossy(&take(&mut self.0.bytes, length)?).into_owned())
            }
            length => Err(Refusal::damaged(format!("a name is {length} bytes long"))),
        }
    }

    /// The file has the innermost axis first.
    fn shape(&mut self) -> Result<Vec<usize>> {
        let rank = self.word()? as usize;
        if rank > MAX_RANK {
            return Err(Refusal::damaged(format!("a tensor has {rank} axes")));
        }
        let lengths: Vec<u64> = (0..rank).map(|_| self.long()).collect::<Result<_>>()?;
        Ok(lengths.into_iter().rev().map(|length| length as usize).collect())
    }

    /// Passes over so many values of one type. ggml reads no array of arrays either.
    fn skip(&mut self, kind: u32, count: u64, may_nest: bool) -> Result<()> {
        let size = match kind {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            10..=12 => 8,
            STRING => {
                return (0..count)
                    .try_for_each(|_| self.long().and_then(|length| self.skip(0, length, false)));
            }
            ARRAY if may_nest => {
                let (kind, count) = (self.word()?, self.long()?);
                return self.skip(kind, count, false);
            }
            _ => return Err(Refusal::damaged(format!("its metadata has the type {kind}"))),
        };
        let length = count.saturating_mul(size);
        match io::copy(&mut (&mut self.0.bytes).take(length), &mut io::sink())? == length {
            true => Ok(()),
            false => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
        }
    }
}
