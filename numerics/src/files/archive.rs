//! The ZIP container of npz and `torch.save`, with limits on what it may inflate to.

use std::io::{self, Read, Seek, SeekFrom};

use zip::read::{ArchiveOffset, Config};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::error::{Refusal, Result, quoted};
use super::source::{Bytes, Source, take};

/// An archive may grow to this, or to [`MAX_GROWTH`] times its size if that is more.
const ALWAYS_ALLOWED_BYTES: u64 = 8 << 30;
const MAX_GROWTH: u64 = 16;

/// Deflate spends at least two bits on a run of 258 bytes.
const BEST_DEFLATE_RATIO: u64 = 1032;

pub(super) struct Archive {
    zip: ZipArchive<Box<dyn Bytes>>,
    pub members: Vec<Member>,
    /// The most bytes that its contents may take in all.
    limit: u64,
}

pub(super) struct Member {
    pub name: String,
    pub size: u64,
    stored: bool,
    verified: bool,
}

impl Archive {
    pub fn open(Source { mut bytes, length, .. }: Source) -> Result<Self> {
        // PyTorch puts 76 bytes after its directory. If the first entry is that long too, as it is in a file with a
        // name of 21 letters, the search for an offset takes the second entry for the first.
        let archive_offset = match ZipArchive::new(&mut bytes) {
            Ok(_) => ArchiveOffset::Detect,
            Err(_) => ArchiveOffset::Known(0),
        };
        let mut zip = ZipArchive::with_config(Config { archive_offset }, bytes)?;
        check_directory(&mut zip)?;
        let (mut members, mut packed, mut unpacked) = (Vec::new(), 0_u64, 0_u64);
        for index in 0..zip.len() {
            let entry = zip.by_index_data(index)?;
            let (name, size) = (entry.name()?.into_owned(), entry.size());
            let stored = entry.compression() == CompressionMethod::Stored;
            if entry.encrypted() || !stored && entry.compression() != CompressionMethod::Deflated {
                return Err(Refusal::new(
                    format!("has {} encrypted, or compressed by other than deflate", quoted(&name)),
                    "save it again with np.savez, np.savez_compressed or torch.save",
                ));
            }
            let ratio = if stored { 1 } else { BEST_DEFLATE_RATIO };
            packed = packed.saturating_add(entry.compressed_size());
            unpacked = unpacked.saturating_add(size);
            if packed > length || size > entry.compressed_size().saturating_mul(ratio) {
                let name = quoted(&name);
                return Err(Refusal::damaged(format!("{name} claims more than the file holds")));
            }
            members.push(Member { name, size, stored, verified: false });
        }
        let limit = length.saturating_mul(MAX_GROWTH).max(ALWAYS_ALLOWED_BYTES);
        let archive = Self { zip, members, limit };
        archive.check_total(unpacked)?;
        Ok(archive)
    }

    /// Refuses contents that would take this many bytes in all, if that is past the limit.
    pub fn check_total(&self, bytes: u64) -> Result<()> {
        let limit = self.limit;
        if bytes > limit {
            let detail = format!("it would inflate to {bytes} bytes, over the limit of {limit}");
            return Err(Refusal::too_large(detail));
        }
        Ok(())
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.zip.index_for_name(name)
    }

    /// A member from its start. Nothing read this way has passed the checksum yet.
    pub fn peek(&mut self, member: usize) -> Result<impl Read> {
        Ok(self.zip.by_index(member)?)
    }

    /// A part of a member, whose size and checksum are right.
    pub fn bytes_at(&mut self, member: usize, start: u64, length: u64) -> Result<Vec<u8>> {
        let Member { size, stored, verified, .. } = self.members[member];
        // Many views can share one large storage, which need not be summed again for each.
        if verified && stored {
            let mut reader = self.zip.by_index_seek(member)?;
            reader.seek(SeekFrom::Start(start))?;
            return take(&mut reader, length);
        }
        let mut reader = self.zip.by_index(member)?;
        let before = io::copy(&mut reader.by_ref().take(start), &mut io::sink())?;
        let bytes = take(&mut reader, length)?;
        // The reader compares the checksum at the end, and stops at the declared size.
        if !verified && before + length + io::copy(&mut reader, &mut io::sink())? != size {
            return Err(Refusal::damaged("a member is shorter than its header says"));
        }
        self.members[member].verified = true;
        Ok(bytes)
    }
}

/// Refuses a directory that hides or renames a member, which no checksum would show.
fn check_directory(zip: &mut ZipArchive<Box<dyn Bytes>>) -> Result<()> {
    if zip.has_duplicate_names() {
        return Err(Refusal::new(
            "holds two members with the same name",
            "save it again to a new file, with a name of its own for each tensor",
        ));
    }
    let entries = (0..zip.len()).filter_map(|index| zip.by_index_data(index).ok());
    if entries.map(|entry| entry.header_start()).min().is_some_and(|first| first != 0) {
        return Err(Refusal::new(
            "is damaged, or has data before its first ZIP member",
            "if it was saved twice on one handle, save once, with all the tensors in a dict",
        ));
    }
    Ok(zip.validate_header_consistency()?)
}

impl From<ZipError> for Refusal {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            error => Self::damaged(error),
        }
    }
}
