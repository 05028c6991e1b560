//! Tensor files, from the fixtures that `make.py` writes and from bytes built here.

mod coarse;
mod corruption;
mod folders;
mod json;
mod numpy;
mod pandas;
mod plain;
mod recognition;
mod safetensors;
mod shards;
mod text;
mod torch;

use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};

use congruence_numerics::files::{FileError, Hints, Loaded, TensorFile};
use congruence_numerics::{CheckError, Dtype, Dump, FileCheck, FilesChecked, Tensor};
use congruence_schema::Outcome;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

type Tensors = Vec<(String, Loaded)>;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/fixtures")
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(fixtures().join(name)).unwrap()
}

/// `SAMPLE` in `make.py`.
fn sample() -> Tensor {
    Tensor::from_f32(&[2, 3], vec![0.5, -0.0, f32::INFINITY, -2.25, 1e-40, 0.3]).unwrap()
}

fn dtype(dtype: Dtype) -> Hints {
    Hints { dtype: Some(dtype), ..Hints::default() }
}

fn shaped(shape: &[usize]) -> Hints {
    Hints { shape: Some(shape.to_vec()), ..dtype(Dtype::Float32) }
}

/// Opens these bytes as a file of that name, which lasts as long as the folder.
fn open(name: &str, bytes: impl AsRef<[u8]>) -> Result<(TensorFile, tempfile::TempDir), FileError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    Ok((TensorFile::open(&path)?, folder))
}

fn read_all(name: &str, bytes: impl AsRef<[u8]>, hints: &Hints) -> Result<Tensors, FileError> {
    let (mut file, _folder) = open(name, bytes)?;
    let entries = file.entries().to_vec().into_iter().enumerate();
    entries.map(|(at, entry)| Ok((entry.name.unwrap_or_default(), file.read(at, hints)?))).collect()
}

#[track_caller]
fn read(name: &str, bytes: impl AsRef<[u8]>, hints: &Hints) -> Loaded {
    let mut all = read_all(name, bytes, hints).unwrap();
    assert_eq!(all.len(), 1);
    all.remove(0).1
}

fn read_fixture(name: &str) -> Tensors {
    read_all(name, fixture(name), &Hints::default()).unwrap()
}

/// Each tensor as `name [shape] [values]`.
fn listed(tensors: &Tensors) -> Vec<String> {
    tensors.iter().map(|(name, loaded)| format!("{name} {}", shown(loaded))).collect()
}

fn shown(loaded: &Loaded) -> String {
    format!("{:?} {:?}", loaded.tensor.shape(), loaded.tensor.values().collect::<Vec<_>>())
}

/// Checks that a file is refused in two lines that name it and hold this phrase.
#[track_caller]
fn refused(name: &str, bytes: impl AsRef<[u8]>, hints: &Hints, phrase: &str) {
    let message = read_all(name, bytes, hints).expect_err(phrase).to_string();
    let lines: Vec<_> = message.lines().collect();
    assert!(lines.len() == 2 && lines[0].contains(name), "{message}");
    assert!(lines[1].starts_with("help: ") && message.contains(phrase), "{message}");
}

#[track_caller]
fn noted(loaded: &Loaded, phrase: &str) {
    let found = loaded.notes.iter().any(|note| note.contains(phrase) && note.ends_with('.'));
    assert!(found, "no {phrase:?} in {:?}", loaded.notes);
}

/// Checks a fixture that holds 0, 1 and 96 under the name of each of its dtypes.
#[track_caller]
fn holds_each_dtype(name: &str, count: usize) {
    let tensors = read_fixture(name);
    assert_eq!(tensors.len(), count);
    for (name, loaded) in tensors {
        assert_eq!(loaded.tensor.dtype().as_str(), name);
        let last = if name == "bool" { 1.0 } else { 96.0 };
        assert_eq!(loaded.tensor.values().collect::<Vec<_>>(), [0.0, 1.0, last], "{name}");
    }
}

/// A scratch folder with these files.
fn folder_of(files: &[(&str, Vec<u8>)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

/// Checks the first two files, or the folders `r` and `c` if the files are in folders.
fn check_with(
    files: &[(&str, Vec<u8>)],
    set: impl FnOnce(&mut FileCheck),
) -> Result<FilesChecked, CheckError> {
    let folder = folder_of(files);
    let names = if files[0].0.contains('/') { ["r", "c"] } else { [files[0].0, files[1].0] };
    let mut check = FileCheck::new(folder.path().join(names[0]), folder.path().join(names[1]));
    set(&mut check);
    check.run()
}

#[track_caller]
fn dump_of(files: &[(&str, Vec<u8>)]) -> Dump {
    match check_with(files, |_| {}).unwrap() {
        FilesChecked::Many(dump) => dump,
        one => panic!("{one}"),
    }
}

/// Each tensor of a dump as `name outcome`.
fn outcomes(dump: &Dump) -> Vec<String> {
    let tensors = dump.tensors.iter();
    tensors.map(|it| format!("{} {}", it.cell.kernel, it.verdict().outcome())).collect()
}

fn npy(values: &[f32]) -> Vec<u8> {
    let (tensor, mut bytes) = (Tensor::from_f32(&[values.len()], values.to_vec()), Vec::new());
    congruence_numerics::files::write_npy(&tensor.unwrap(), &mut bytes).unwrap();
    bytes
}

/// A safetensors file of f32 scalars.
fn scalars(tensors: &[(&str, f32)]) -> Vec<u8> {
    let described = tensors.iter().enumerate().map(|(at, (name, _))| {
        let offsets = [4 * at, 4 * at + 4];
        format!(r#""{name}":{{"dtype":"F32","shape":[],"data_offsets":{offsets:?}}}"#)
    });
    let header = format!("{{{}}}", Vec::from_iter(described).join(","));
    let data = Vec::from_iter(tensors.iter().flat_map(|(_, value)| value.to_le_bytes()));
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|window| window == old).expect("it is there");
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

fn zipped(members: &[(impl AsRef<str>, Vec<u8>)], method: CompressionMethod) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let options = SimpleFileOptions::default().compression_method(method);
        zip.start_file(name.as_ref(), options).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn unzipped(bytes: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut zip = ZipArchive::new(Cursor::new(bytes)).unwrap();
    let member = |index| {
        let (mut file, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        (file.name().unwrap().into_owned(), bytes)
    };
    (0..ZipArchive::new(Cursor::new(bytes)).unwrap().len()).map(member).collect()
}
