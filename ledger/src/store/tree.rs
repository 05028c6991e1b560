//! The RFC 6962 Merkle tree over the entries. `tlog_tiles` does the arithmetic.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use congruence_schema::Hash;
use sqlx::SqliteConnection;
use tlog_tiles::{HashReader, stored_hash_index};

use crate::store::rows::fixed;
use crate::store::{Problem, rows};

/// Some of the tree's hashes, by place. The library reads without waiting, so a first pass only notes
/// what it lacks.
#[derive(Default)]
struct Hashes {
    known: BTreeMap<u64, tlog_tiles::Hash>,
    lacking: RefCell<BTreeSet<u64>>,
}

impl HashReader for Hashes {
    fn read_hashes(&self, places: &[u64]) -> Result<Vec<tlog_tiles::Hash>, tlog_tiles::Error> {
        let read = |place: &u64| {
            self.known.get(place).copied().unwrap_or_else(|| {
                self.lacking.borrow_mut().insert(*place);
                tlog_tiles::EMPTY_HASH
            })
        };
        Ok(places.iter().map(read).collect())
    }
}

impl Hashes {
    async fn load(db: &mut SqliteConnection, places: Vec<u64>) -> Result<Self, Problem> {
        let query = "SELECT place, hash FROM json_each(?) JOIN tree ON place = value";
        let query = sqlx::query_as(query).bind(serde_json::json!(places).to_string());
        let rows: Vec<(u64, Vec<u8>)> = query.fetch_all(db).await?;
        if rows.len() != places.len() {
            return Err(Problem::Damaged("its Merkle tree lacks a hash".to_owned()));
        }
        let known = rows.iter().map(|(place, hash)| Ok((*place, tlog_tiles::Hash(fixed(hash)?))));
        Ok(Self { known: known.collect::<Result<_, Problem>>()?, ..Self::default() })
    }
}

/// The right edge of a tree: all that is needed to grow it, and to give its root.
#[derive(Default)]
pub(crate) struct Frontier {
    pub size: u64,
    hashes: Hashes,
}

impl Frontier {
    pub(crate) async fn load(db: &mut SqliteConnection, size: u64) -> Result<Self, Problem> {
        Ok(Self { size, hashes: Hashes::load(db, edge(size)).await? })
    }

    /// Adds a leaf. Returns the hashes that this completes, the leaf's own first, with their places.
    pub(crate) fn push(&mut self, leaf: Hash) -> Vec<(u64, Hash)> {
        let leaf = tlog_tiles::Hash(leaf.0);
        let made = tlog_tiles::stored_hashes_for_record_hash(self.size, leaf, &self.hashes);
        let made: Vec<_> = (stored_hash_index(0, self.size)..).zip(made.expect(READS)).collect();
        self.size += 1;
        let kept = edge(self.size);
        self.hashes.known.extend(made.last().copied());
        self.hashes.known.retain(|place, _| kept.contains(place));
        made.into_iter().map(|(place, hash)| (place, Hash(hash.0))).collect()
    }

    pub(crate) fn root(&self) -> Hash {
        Hash(tlog_tiles::tree_hash(self.size, &self.hashes).expect(READS).0)
    }
}

const READS: &str = "reading hashes from memory cannot fail";

fn edge(size: u64) -> Vec<u64> {
    tlog_tiles::sub_tree_index(0, size, Vec::new())
}

pub(crate) async fn store(db: &mut SqliteConnection, made: &[(u64, Hash)]) -> Result<(), Problem> {
    rows::insert(db, "INSERT INTO tree", made, |mut row, (place, hash)| {
        row.push_bind(*place as i64).push_bind(&hash.0[..]);
    })
    .await
}

/// The stored hashes from one place on.
pub(crate) async fn stored(
    db: &mut SqliteConnection,
    first: u64,
    count: usize,
) -> Result<BTreeMap<u64, Vec<u8>>, Problem> {
    let query = sqlx::query_as("SELECT place, hash FROM tree WHERE place >= ? ORDER BY 1 LIMIT ?");
    Ok(query.bind(first as i64).bind(count as i64).fetch_all(db).await?.into_iter().collect())
}

/// The audit path of each of these leaves in the tree of this size.
pub(crate) async fn proofs(
    db: &mut SqliteConnection,
    size: u64,
    leaves: &[u64],
) -> Result<Vec<Vec<Hash>>, Problem> {
    let wanted = {
        let none = Hashes::default();
        paths(&none, size, leaves)?;
        Vec::from_iter(none.lacking.take())
    };
    paths(&Hashes::load(db, wanted).await?, size, leaves)
}

fn paths(hashes: &Hashes, size: u64, leaves: &[u64]) -> Result<Vec<Vec<Hash>>, Problem> {
    let path = |&leaf: &u64| match tlog_tiles::prove_record(size, leaf, hashes) {
        Ok(path) => Ok(path.into_iter().map(|hash| Hash(hash.0)).collect()),
        Err(_) => Err(Problem::bad_entry(leaf as i64, "lies outside the checkpoint")),
    };
    leaves.iter().map(path).collect()
}

/// Whether an audit path leads from a leaf to a root.
pub(crate) fn proves(path: &[Hash], index: u64, leaf: Hash, size: u64, root: Hash) -> bool {
    let theirs = |hash: &Hash| tlog_tiles::Hash(hash.0);
    let path = path.iter().map(theirs).collect();
    tlog_tiles::check_record(&path, size, theirs(&root), index, theirs(&leaf)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The eight leaves, their roots and the audit path are the vectors that Certificate
    /// Transparency publishes for RFC 6962.
    #[test]
    fn the_log_matches_the_published_vectors() {
        let leaves = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657"];
        let leaves = leaves.into_iter().chain(["606162636465666768696a6b6c6d6e6f"]);
        let leaves: Vec<Hash> = leaves.map(|it| Hash::of_leaf(&hex::decode(it).unwrap())).collect();
        let roots = [
            "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
            "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
            "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
            "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
            "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
            "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
            "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
            "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
            "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
        ];
        let (mut tree, mut all) = (Frontier::default(), Hashes::default());
        assert_eq!(tree.root().to_string(), roots[0]);
        for (leaf, root) in leaves.iter().zip(&roots[1..]) {
            let made = tree.push(*leaf).into_iter();
            all.known.extend(made.map(|(place, hash)| (place, tlog_tiles::Hash(hash.0))));
            assert_eq!(tree.root().to_string(), *root);
        }

        let path = paths(&all, 8, &[0]).unwrap().remove(0);
        assert_eq!(
            Vec::from_iter(path.iter().map(Hash::to_string)),
            [
                "96a296d224f285c67bee93c30f8a309157f0daa35dc5b87e410b78630a09cfc7",
                "5f083f0a1a33ca076a95279832580db3e0ef4584bdff1f54c8a360f50de3031e",
                "6b47aaf29ee3c2af9af889bc1fb9254dabd31177f16232dd6aab035ca39bf6e4",
            ]
        );
        assert!(proves(&path, 0, leaves[0], 8, tree.root()));
        assert!(!proves(&path, 1, leaves[0], 8, tree.root()));
        assert!(!proves(&path, 0, leaves[1], 8, tree.root()));
    }
}
