//! Little-endian elements with no header.

use congruence_schema::Dtype;

use super::{Contents, Element, Entry, Layout, Loaded, Refusal, Source, element};

/// `named` is the dtype that the file's extension suggests.
pub(super) fn open(mut source: Source, named: Option<Dtype>, like_text: bool) -> Contents {
    Contents::new(vec![Entry::default()], move |_, hints, may_map| {
        if let (Some(named), None) = (named, hints.dtype)
            && hints.fallback_dtype != Some(named)
        {
            return Err(Refusal::new(
                format!("states no dtype, though its name suggests {named}"),
                format!("if that is right, add --dtype {named}"),
            ));
        }
        let mut notes = Vec::new();
        let dtype = element::unstated(hints, &mut notes)?;
        let (length, size) = (source.length, dtype.size() as u64);
        let flat = || vec![usize::try_from(length / size).unwrap_or(usize::MAX)];
        let layout = Layout::new(Element::Stated(dtype), hints.shape.clone().unwrap_or_else(flat))?;
        let (shape, needed) = (&layout.shape, layout.span().unwrap_or_default());
        if needed != length {
            let but = match hints.shape {
                Some(_) => format!("but {dtype} of shape {shape:?} takes {needed}"),
                None => format!("which is not a multiple of the {size} that one {dtype} takes"),
            };
            return Err(Refusal::new(
                format!("holds {length} bytes, {but}"),
                "check --dtype and --shape, and that the file has no header",
            ));
        }
        notes.push(format!("has no header, so it is read as little-endian with shape {shape:?}"));
        if like_text {
            notes.push("looks like text; if it is, rename it to end in .txt".to_owned());
        }
        let loaded = layout.load_from(&mut source, 0, hints, may_map)?;
        Ok(Loaded { notes, ..loaded })
    })
}
