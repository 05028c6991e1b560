//! NumPy's `.npz`: a ZIP archive of npy files.

use super::archive::Archive;
use super::error::{Refusal, Result, quoted};
use super::npy::Header;
use super::{Entry, Hints, Loaded, Reader};

pub(super) struct Npz {
    archive: Archive,
    arrays: Vec<Array>,
}

struct Array {
    name: String,
    member: usize,
    header: Header,
}

impl Npz {
    pub fn open(mut archive: Archive) -> Result<Self> {
        let mut arrays = Vec::new();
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
            let header = Header::read(&mut archive.peek(member)?, size)?;
            arrays.push(Array { name, member, header });
        }
        Ok(Self { archive, arrays })
    }
}

impl Reader for Npz {
    fn entries(&self) -> Vec<Entry> {
        self.arrays
            .iter()
            .map(|array| array.header.layout.entry(Some(array.name.clone())))
            .collect()
    }

    fn read(&mut self, position: usize, hints: &Hints) -> Result<Loaded> {
        let Array { member, header, .. } = &self.arrays[position];
        header.layout.load(hints, |span| self.archive.bytes_at(*member, header.data_start, span))
    }
}
