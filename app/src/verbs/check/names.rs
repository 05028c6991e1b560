//! What `--rename` and `--order` say of a dump's names.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};

const MAX_BYTES: u64 = 16 << 20;

fn text_of(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("{} cannot be read", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{} has over 16 MiB of names", path.display());
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub fn renamings(given: &str) -> anyhow::Result<Vec<(String, String)>> {
    if let Some((old, new)) = given.split_once('=').filter(|_| !Path::new(given).exists()) {
        return Ok(vec![(old.trim().to_owned(), new.trim().to_owned())]);
    }
    let pairs: BTreeMap<String, String> = serde_json::from_str(&text_of(Path::new(given))?)
        .with_context(|| format!("{given} is no JSON object from names to names"))?;
    Ok(pairs.into_iter().collect())
}

pub fn order(path: &Path) -> anyhow::Result<Vec<String>> {
    let text = text_of(path)?;
    let names: Vec<String> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(&text)
            .with_context(|| format!("{} is no JSON list of names", path.display()))?,
        false => text.split(['\r', '\n']).map(|line| line.trim().to_owned()).collect(),
    };
    let names = Vec::from_iter(names.into_iter().filter(|name| !name.is_empty()));
    ensure!(!names.is_empty(), "{} lists no name", path.display());
    Ok(names)
}
