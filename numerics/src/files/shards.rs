//! A checkpoint in shards: a JSON index whose `weight_map` gives each tensor's file.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::json::MAX_JSON_BYTES;
use super::sniff::Kind;
use super::{Contents, Refusal, Result, Source, Stamp, open_zip, quoted, safetensors, sniff};

const MAX_SHARDS: usize = 10_000;

/// Each tensor's name, and its shard's.
type WeightMap = BTreeMap<String, String>;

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

/// Lists every tensor of every shard, whether or not the map names it, and adds their stamps.
pub(super) fn open(index: &Path, map: &WeightMap, stamps: &mut Vec<Stamp>) -> Result<Contents> {
    let names: BTreeSet<&String> = map.values().collect();
    if names.len() > MAX_SHARDS {
        return Err(Refusal::too_large(format!("it names over {MAX_SHARDS} shards")));
    }
    let find = |name: &&String| Shard::find(index, name).map_err(|it| it.in_shard(name));
    let shards: Vec<Shard> = names.iter().map(find).collect::<Result<_>>()?;
    // Each tensor's place is its shard, and its position there.
    let (mut entries, mut places) = (Vec::new(), Vec::new());
    let (mut left_out, mut keeps_saved_order) = (BTreeSet::new(), true);
    for (at, shard) in shards.iter().enumerate() {
        let contents = shard.open().map_err(|refusal| refusal.in_shard(&shard.name))?;
        places.extend((0..contents.entries.len()).map(|position| (at, position)));
        entries.extend(contents.entries);
        left_out.extend(contents.left_out);
        keeps_saved_order &= contents.keeps_saved_order;
        stamps.push(shard.stamp.clone());
    }
    let homes = places.iter().map(|&(at, _)| &shards[at].name);
    let held: HashSet<_> = entries.iter().map(|entry| entry.name.as_ref()).zip(homes).collect();
    if let Some((name, shard)) = map.iter().find(|&(name, it)| !held.contains(&(Some(name), it))) {
        let help = "save the index and its shards together again";
        return Err(Refusal::new(format!("lacks {}", quoted(name)), help).in_shard(shard));
    }
    // Only the shard that was read last is open, since there may be more than a process can open.
    let mut last = None;
    let contents = Contents::new(entries, move |position, hints, may_map| {
        let (at, position) = places[position];
        let shard = &shards[at];
        let mut contents = match last.take().filter(|(open, _)| *open == at) {
            Some((_, contents)) => contents,
            None => shard.open().map_err(|refusal| refusal.in_shard(&shard.name))?,
        };
        let loaded = (contents.read)(position, hints, may_map);
        last = Some((at, contents));
        shard.stamp.check().map_err(|refusal| refusal.in_shard(&shard.name)).and(loaded)
    });
    Ok(Contents { left_out: Vec::from_iter(left_out), keeps_saved_order, ..contents })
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

    fn open(&self) -> Result<Contents> {
        let mut source = Source::open(&self.path)?;
        let contents = match sniff::kind(&self.path, &mut source)? {
            Kind::Safetensors => safetensors::open(source)?,
            Kind::Zip => open_zip(source)?,
            _ => return Err(not_a_shard()),
        };
        // The positions that were listed hold only for the same file.
        self.stamp.check().map(|()| contents)
    }
}

fn not_a_shard() -> Refusal {
    Refusal::new("is no safetensors or torch.save file", "save or copy the checkpoint again")
}
