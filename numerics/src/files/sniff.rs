//! Tells a file's format from its first bytes, and failing that from its name.

use std::path::Path;

use congruence_schema::Dtype;

use super::{Refusal, Result, Source, gguf, npy, safetensors, torch};

const HEAD_BYTES: u64 = 4096;

/// The pickled integer with which `torch.save` began its files before it wrote ZIP.
const LEGACY_TORCH: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

const UNPACK: &str = "decompress it first";
const CONVERT: &str = "load the tensor in Python and save it with np.save";

/// Formats that are known and not read: their first bytes, their name, and what to do.
const FOREIGN: &[(&[u8], &str, &str)] = &[
    (b"\x1f\x8b\x08\x00", "compressed with gzip", UNPACK),
    (b"\x1f\x8b\x08\x08", "compressed with gzip", UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (b"\x89HDF\r\n\x1a\n", "an HDF5 file", CONVERT),
    (b"MATLAB ", "a MATLAB file", CONVERT),
    (b"version https://git-lfs", "a Git LFS pointer, not the data", "run `git lfs pull`"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Npy,
    Zip,
    Safetensors,
    Gguf,
    Onnx {
        is_model: bool,
    },
    Text {
        /// Whether it is named as a table that pandas may have written.
        is_csv: bool,
    },
    Json,
    Raw {
        /// The dtype that an extension such as `.f32` suggests.
        named: Option<Dtype>,
        like_text: bool,
    },
}

pub(super) fn kind(path: &Path, source: &mut Source) -> Result<Kind> {
    let head = source.bytes_at(0, source.length.min(HEAD_BYTES))?;
    if head.starts_with(npy::MAGIC) {
        return Ok(Kind::Npy);
    }
    if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") {
        return Ok(Kind::Zip);
    }
    if head.starts_with(gguf::MAGIC) {
        return Ok(Kind::Gguf);
    }
    if safetensors::starts(&head) {
        return Ok(Kind::Safetensors);
    }
    if let Some((_, what, help)) = FOREIGN.iter().find(|(magic, ..)| head.starts_with(magic)) {
        return Err(Refusal::new(format!("is {what}"), *help));
    }
    if matches!(head[..], [0x80, 2..=5, ..]) {
        if head.windows(LEGACY_TORCH.len()).take(16).any(|bytes| bytes == LEGACY_TORCH) {
            return Err(Refusal::new(
                "is in the legacy torch.save format, from before ZIP",
                "save it again: torch.save(torch.load(old, weights_only=True), new)",
            ));
        }
        // One raw file in 16,000 starts like a pickle, so the rest must look like one too.
        let whole = head.len() as u64 == source.length;
        if source.bytes_at(source.length - 1, 1)? == b"." && torch::is_pickle(&head, whole) {
            return Err(plain_pickle());
        }
    }
    by_name(&path.extension().unwrap_or_default().to_string_lossy().to_lowercase(), &head)
}

fn by_name(extension: &str, head: &[u8]) -> Result<Kind> {
    let text = encoding_rs::UTF_8.decode(head).0;
    let like_text = is_text(&text);
    let like_json = text.trim_start().starts_with('{');
    let named = extension.replace("fp", "f").parse().ok();
    Ok(match extension {
        "npy" | "npz" | "pt" | "pth" | "ckpt" | "zip" | "safetensors" | "gguf" => {
            return Err(Refusal::damaged(format!("it does not start as a .{extension} file does")));
        }
        "pkl" | "pickle" => return Err(plain_pickle()),
        "onnx" | "pb" => Kind::Onnx { is_model: extension == "onnx" },
        "json" => Kind::Json,
        "bin" | "raw" => Kind::Raw { named, like_text },
        _ if named.is_some() => Kind::Raw { named, like_text },
        "txt" | "csv" | "tsv" if text.contains('\0') => {
            return Err(Refusal::new(
                "is named as text, but holds zero bytes",
                "save it as UTF-8, or if it is raw bytes rename it to end in .bin",
            ));
        }
        "txt" | "csv" | "tsv" if !like_json => Kind::Text { is_csv: extension != "txt" },
        _ if like_text && like_json => Kind::Json,
        _ if like_text => Kind::Text { is_csv: false },
        "" | "dat" | "data" | "dump" | "out" | "buf" => Kind::Raw { named, like_text },
        _ => {
            return Err(Refusal::new(
                "is not npy, npz, safetensors, torch.save, GGUF, ONNX, text or JSON",
                "if it is raw bytes with no header, rename it to end in .bin",
            ));
        }
    })
}

/// Whether it is printable and mostly ASCII, as numbers under a heading in any language are.
fn is_text(text: &str) -> bool {
    let foreign = text.chars().filter(|character| !character.is_ascii()).count();
    text.chars().all(|character| !character.is_control() || character.is_ascii_whitespace())
        && foreign * 5 <= text.chars().count()
}

fn plain_pickle() -> Refusal {
    Refusal::new(
        "is a plain pickle, which cannot be loaded without running code",
        "save the tensors again with torch.save, np.save or np.savez",
    )
}
