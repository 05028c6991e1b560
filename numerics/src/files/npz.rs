//! NumPy's `.npz`: a ZIP archive of npy files.

use super::{Archive, Contents, Refusal, Result, npy, quoted};

pub(super) fn open(mut archive: Archive) -> Result<Contents> {
    let (mut entries, mut arrays) = (Vec::new(), Vec::new());
    for member in 0..archive.members.len() {
        let (path, size) = (&archive.members[member].name, archive.members[member].size);
        if path.ends_with('/') && size == 0 {
            continue;
        }
        let Some(name) = path.strip_suffix(".npy").map(str::to_owned) else {
            return Err(Refusal::new(
                format!("is a ZIP archive with {} in it, which is not an npy", quoted(path)),
                "unpack it, or save the tensors with np.savez or torch.save",
            ));
        };
        let (layout, start) = npy::header(&mut archive.peek(member)?, size)?;
        entries.push(layout.entry(Some(name)));
        arrays.push((layout, member, start));
    }
    Ok(Contents::new(entries, move |position, hints, _| {
        let (layout, member, start) = &arrays[position];
        layout.load(hints, |span| archive.bytes_at(*member, *start, span))
    }))
}
