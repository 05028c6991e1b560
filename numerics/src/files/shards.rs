//! A checkpoint in shards: a JSON index whose `weight_map` gives each tensor's file.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::error::{Refusal, Result, quoted};
use super::json::MAX_JSON_BYTES;
use super::safetensors::Safetensors;
use super::sniff::{self, Kind};
use super::source::Source;
use super::{Entry, Hints, Loaded, Reader, Stamp, open_zip};

const MAX_SHARDS: usize = 10_000;

/// Each tensor's name, and its shard's.
type WeightMap = BTreeMap<String, String>;

pub(super) struct Shards {
    shards: Vec<Shard>,
    /// Each tensor, with its shard and its position there.
    tensors: Vec<(Entry, usize, usize)>,
    left_out: Vec<String>,
    keeps_saved_order: bool,
    may_map: bool,
    /// Only the shard that was read last is open, since there may be more than a process can open.
    open: Option<(usize, Box<dyn Reader>)>,
}

struct Shard {
    name: String,
    path: PathBuf,
    stamp: Stamp,
}

/// The map, if this JSON is an index.
pub(super) fn weight_map(json: &str) -> Option<WeightMap> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: WeightMap,
    }
    let json = Some(json).filter(|json| json.contains("\"weight_map\""))?;
    serde_json::from_str::<Index>(json).ok().map(|index| index.weight_map)
}

/// The files that this one names as its shards. There are none unless it is an index.
pub(crate) fn shards_of(index: &Path) -> BTreeSet<PathBuf> {
    let text = Source::open(index).and_then(|source| source.text(MAX_JSON_BYTES));
    let names = text.ok().and_then(|text| weight_map(&text)).unwrap_or_default();
    names.into_values().map(|name| index.with_file_name(name)).collect()
}

impl Shards {
    /// Lists every tensor of every shard, whether or not the map names it, and adds their stamps.
    pub fn open(index: &Path, map: &WeightMap, stamps: &mut Vec<Stamp>) -> Result<Self> {
        let names: BTreeSet<&String> = map.values().collect();
        if names.len() > MAX_SHARDS {
            return Err(Refusal::too_large(format!("it names over {MAX_SHARDS} shards")));
        }
        let find = |name: &&String| Shard::find(index, name).map_err(|it| it.in_shard(name));
        let shards: Vec<Shard> = names.iter().map(find).collect::<Result<_>>()?;
        let (mut tensors, mut left_out, mut keeps_saved_order) = (Vec::new(), Vec::new(), true);
        for (at, shard) in shards.iter().enumerate() {
            let reader = shard.open().map_err(|refusal| refusal.in_shard(&shard.name))?;
            let entries = reader.entries().into_iter().enumerate();
            tensors.extend(entries.map(|(position, entry)| (entry, at, position)));
            left_out.extend_from_slice(reader.left_out());
            keeps_saved_order &= reader.keeps_saved_order();
            stamps.push(shard.stamp.clone());
        }
        let held: HashSet<_> =
            tensors.iter().map(|(entry, at, _)| (entry.name.as_ref(), &shards[*at].name)).collect();
        if let Some((name, shard)) =
            map.iter().find(|&(name, it)| !held.contains(&(Some(name), it)))
        {
            let help = "save the index and its shards together again";
            return Err(Refusal::new(format!("lacks {}", quoted(name)), help).in_shard(shard));
        }
        left_out.sort();
        left_out.dedup();
        Ok(Self { shards, tensors, left_out, keeps_saved_order, may_map: false, open: None })
    }
}

impl Shard {
    fn find(index: &Path, name: &str) -> Result<Self> {
        let outside = || {
            Refusal::new("lies outside the index's folder", "keep the shards beside their index")
        };
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(name).components().all(descends) {
            return Err(outside());
        }
        let index = std::path::absolute(index)?;
        let path = index.with_file_name(name);
        let real = path.canonicalize()?;
        // In Hugging Face's cache the index and its shards are all links into one other folder.
        let homes =
            [index.with_file_name("").canonicalize()?, index.canonicalize()?.with_file_name("")];
        if !homes.iter().any(|home| real.starts_with(home)) {
            return Err(outside());
        }
        let stamp = Stamp::of(&path).ok_or_else(not_a_shard)?;
        Ok(Self { name: name.to_owned(), path, stamp })
    }

    fn open(&self) -> Result<Box<dyn Reader>> {
        let mut source = Source::open(&self.path)?;
        let reader = match sniff::kind(&self.path, &mut source)? {
            Kind::Safetensors => Box::new(Safetensors::open(source)?),
            Kind::Zip => open_zip(source)?,
            _ => return Err(not_a_shard()),
        };
        // The positions that were listed hold only for the same file.
        self.stamp.check().map(|()| reader)
    }
}

fn not_a_shard() -> Refusal {
    Refusal::new("is no safetensors or torch.save file", "save or copy the checkpoint again")
}

impl Reader for Shards {
    fn entries(&self) -> Vec<Entry> {
        self.tensors.iter().map(|(entry, ..)| entry.clone()).collect()
    }

    fn read(&mut self, position: usize, hints: &Hints) -> Result<Loaded> {
        let (_, at, position) = self.tensors[position];
        let shard = &self.shards[at];
        let mut reader = match self.open.take() {
            Some((open, reader)) if open == at => reader,
            _ => shard.open().map_err(|refusal| refusal.in_shard(&shard.name))?,
        };
        if self.may_map {
            reader.map_large_tensors();
        }
        let loaded = reader.read(position, hints);
        self.open = Some((at, reader));
        shard.stamp.check().map_err(|refusal| refusal.in_shard(&shard.name)).and(loaded)
    }

    fn map_large_tensors(&mut self) {
        self.may_map = true;
    }

    fn left_out(&self) -> &[String] {
        &self.left_out
    }

    fn keeps_saved_order(&self) -> bool {
        self.keeps_saved_order
    }
}
