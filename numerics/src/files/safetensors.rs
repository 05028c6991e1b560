//! safetensors: the length of a JSON header, the header, then every tensor's bytes end to end.

use congruence_schema::Dtype;
use serde::Deserialize;

use super::{
    AS_PAIRS, Coding, Contents, Element, Layout, Members, Refusal, Result, Source, quoted,
};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

#[derive(Deserialize)]
struct Described {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

/// Whether a file starts with a length and a JSON object, which is all the magic there is.
pub(super) fn starts(head: &[u8]) -> bool {
    let Some((size, header)) = head.split_first_chunk() else { return false };
    let size = u64::from_le_bytes(*size);
    let mut header = header.iter().take(size.min(16) as usize);
    (2..=MAX_HEADER_BYTES).contains(&size)
        && header.next() == Some(&b'{')
        && header.all(|&byte| byte >= b' ' || byte.is_ascii_whitespace())
}

pub(super) fn open(mut source: Source) -> Result<Contents> {
    let size = source.bytes_at(0, 8)?.iter().rev().fold(0, |size, &byte| size << 8 | byte as u64);
    let header = source.bytes_at(8, size)?;
    let unreadable = |error| Refusal::damaged(format!("its header is not valid ({error})"));
    let Members(members) = serde_json::from_slice(&header).map_err(unreadable)?;
    let (mut tensors, mut ranges, mut metadata, mut complex) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (name, value) in members {
        if name == "__metadata__" {
            let strings = serde_json::from_str(value.get()).map_or(Vec::new(), |Members(it)| it);
            metadata.extend(strings.iter().map(|(key, _)| format!("{name}.{key}")));
            continue;
        }
        let Described { dtype, mut shape, data_offsets: (start, end) } =
            serde_json::from_str(value.get()).map_err(unreadable)?;
        match (&*dtype, shape.last_mut()) {
            ("C64", _) => {
                shape.push(2);
                complex.push(tensors.len());
            }
            ("F4", Some(last)) if *last % 2 == 0 => *last /= 2,
            ("F4", _) => {
                return Err(Refusal::damaged(format!(
                    "the rows of {} are not whole bytes",
                    quoted(&name)
                )));
            }
            _ => {}
        }
        let layout = Layout::new(element(&dtype), shape)?;
        if end < start || layout.span().is_some_and(|span| span != end - start) {
            let offsets = format!("the offsets {start}..{end} of {}", quoted(&name));
            return Err(Refusal::damaged(format!("{offsets} do not fit its dtype and shape")));
        }
        ranges.push((start, end));
        tensors.push((name, layout, start.saturating_add(8 + size)));
    }
    ranges.sort_unstable();
    let promised = (ranges.into_iter())
        .try_fold(0, |reached, (start, end)| (start == reached).then_some(end))
        .ok_or_else(|| Refusal::damaged("its tensors overlap or leave a gap"))?;
    let held = source.length.saturating_sub(8 + size);
    if promised != held {
        return Err(Refusal::broken_promise(promised, held));
    }
    let entries = tensors.iter().map(|(name, layout, _)| layout.entry(Some(name.clone())));
    let contents = Contents::new(entries.collect(), move |position, hints, may_map| {
        let (_, layout, start) = &tensors[position];
        let mut loaded = layout.load_from(&mut source, *start, hints, may_map)?;
        loaded.notes.extend(complex.binary_search(&position).ok().map(|_| AS_PAIRS.to_owned()));
        Ok(loaded)
    });
    Ok(Contents { left_out: metadata, keeps_saved_order: false, ..contents })
}

fn element(dtype: &str) -> Element {
    Element::Stated(match dtype {
        "F64" => Dtype::Float64,
        "F32" | "C64" => Dtype::Float32,
        "F16" => Dtype::Float16,
        "BF16" => Dtype::Bfloat16,
        "F8_E4M3" => Dtype::Float8E4m3,
        "F8_E5M2" => Dtype::Float8E5m2,
        "I64" => Dtype::Int64,
        "I32" => Dtype::Int32,
        "I16" => Dtype::Int16,
        "I8" => Dtype::Int8,
        "U64" => Dtype::Uint64,
        "U32" => Dtype::Uint32,
        "U16" => Dtype::Uint16,
        "U8" => Dtype::Uint8,
        "BOOL" => Dtype::Bool,
        "F8_E8M0" => return Element::Coded(Coding::E8m0),
        "F8_E4M3FNUZ" => return Element::Coded(Coding::E4m3Fnuz),
        "F8_E5M2FNUZ" => return Element::Coded(Coding::E5m2Fnuz),
        "F4" => return Element::Coded(Coding::E2m1),
        _ => return Element::Unsupported(format!("elements of type {}", quoted(dtype))),
    })
}
