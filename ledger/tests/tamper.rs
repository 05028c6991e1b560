//! Forgeries of a released ledger and of its exports. None verifies.

use std::io::Write;
use std::path::Path;

use congruence_ledger::{ExportFormat, Ledger, Trust, Verified, VerifyError, verify_file};
use congruence_schema::Hash;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tempfile::TempDir;

const LEDGER: &[u8] = include_bytes!("fixtures/format-5.db");
const EXPORT: &str = include_str!("fixtures/format-5.json");

#[derive(Debug, Clone, Copy)]
enum Edit {
    /// Of one digit in an entry.
    Change(Index),
    Remove,
    /// With another entry.
    Swap(Index),
}

/// How much of what follows from the entries the forger makes again.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Care {
    Nothing,
    LeafHashes,
    TreeAndTables,
    /// Under a key of the forger's own.
    Signature,
}

impl Edit {
    fn any() -> impl Strategy<Value = Self> {
        let (change, swap) = (any::<Index>(), any::<Index>());
        prop_oneof![change.prop_map(Self::Change), Just(Self::Remove), swap.prop_map(Self::Swap)]
    }

    /// Edits items of an export's `entries`, and returns the first place that differs.
    fn apply(self, entries: &mut Vec<Value>, at: usize) -> u64 {
        match self {
            Self::Change(digit) => {
                let mut bytes = bytes_of(&entries[at]).to_vec();
                let digits =
                    Vec::from_iter((0..bytes.len()).filter(|&i| bytes[i].is_ascii_digit()));
                bytes[*digit.get(&digits)] ^= 1;
                entries[at]["bytes"] = json!(String::from_utf8(bytes).unwrap());
            }
            Self::Remove => drop(entries.remove(at)),
            Self::Swap(other) => {
                let other = (at + 1 + other.index(entries.len() - 1)) % entries.len();
                entries.swap(at, other);
                return at.min(other) as u64;
            }
        }
        at as u64
    }
}

fn bytes_of(entry: &Value) -> &[u8] {
    entry["bytes"].as_str().unwrap().as_bytes()
}

fn released() -> Value {
    serde_json::from_str(EXPORT).unwrap()
}

fn entries(export: &mut Value) -> &mut Vec<Value> {
    export["entries"].as_array_mut().unwrap()
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

async fn unguarded_copy(path: &Path) -> SqliteConnection {
    std::fs::write(path, LEDGER).unwrap();
    let options = SqliteConnectOptions::new().filename(path).foreign_keys(false);
    let mut db = options.connect().await.unwrap();
    let drop = "DROP TRIGGER entries_append_only; DROP TRIGGER entries_never_change;
                DROP TRIGGER entries_never_go; DROP TRIGGER entries_are_signed";
    sqlx::raw_sql(drop).execute(&mut db).await.unwrap();
    db
}

/// Puts these entries in the place of the released ones, and verifies the result.
async fn verify_forged(entries: &[Value], care: Care) -> Result<Verified, VerifyError> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("forged.db");
    let mut db = unguarded_copy(&path).await;
    sqlx::raw_sql("BEGIN; DELETE FROM entries").execute(&mut db).await.unwrap();
    for (seq, entry) in entries.iter().enumerate() {
        let mut body = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
        body.write_all(bytes_of(entry)).unwrap();
        let hash = match care {
            Care::Nothing => hex::decode(entry["leaf_hash"].as_str().unwrap()).unwrap(),
            _ => Hash::of_leaf(bytes_of(entry)).0.to_vec(),
        };
        let insert = sqlx::query("INSERT INTO entries VALUES (?, ?, 1, ?)").bind(seq as i64);
        insert.bind(hash).bind(body.finish().unwrap()).execute(&mut db).await.unwrap();
    }
    if care >= Care::TreeAndTables {
        plant_tree(&mut db, entries, care == Care::Signature).await;
    }
    sqlx::raw_sql("COMMIT").execute(&mut db).await.unwrap();
    db.close().await.unwrap();

    let ledger = Ledger::open(&path).await?;
    if care >= Care::TreeAndTables {
        // Entries that make no sense in their new order cannot be indexed.
        let _ = ledger.rebuild().await;
    }
    let trust = match care {
        Care::Signature => Trust::default().with_key(released()["public_key"].as_str().unwrap()),
        _ => Ok(Trust::default()),
    };
    let verdict = ledger.verify(&trust.unwrap()).await;
    ledger.close().await;
    verdict
}

async fn plant_tree(db: &mut SqliteConnection, entries: &[Value], signs: bool) {
    struct Stored(Vec<tlog_tiles::Hash>);
    impl tlog_tiles::HashReader for Stored {
        fn read_hashes(&self, at: &[u64]) -> Result<Vec<tlog_tiles::Hash>, tlog_tiles::Error> {
            Ok(at.iter().map(|&at| self.0[at as usize]).collect())
        }
    }
    let mut stored = Stored(Vec::new());
    for (seq, entry) in entries.iter().enumerate() {
        let made = tlog_tiles::stored_hashes(seq as u64, bytes_of(entry), &stored).unwrap();
        stored.0.extend(made);
    }
    sqlx::raw_sql("DELETE FROM tree").execute(&mut *db).await.unwrap();
    for (place, hash) in stored.0.iter().enumerate() {
        let insert = sqlx::query("INSERT INTO tree VALUES (?, ?)").bind(place as i64);
        insert.bind(&hash.0[..]).execute(&mut *db).await.unwrap();
    }
    if signs {
        let (released, size) = (released(), entries.len() as u64);
        let origin = released["checkpoint"].as_str().unwrap().lines().next().unwrap();
        let (private, public) = signed_note::generate_key(&mut rand_core::OsRng, origin);
        let root = tlog_tiles::tree_hash(size, &stored).unwrap();
        let text = tlog_tiles::Checkpoint::new(origin, size, root, "").unwrap().to_bytes();
        let mut note = signed_note::Note::new(&text, &[]).unwrap();
        note.add_sigs(&[&signed_note::StandardSigner::new(&private).unwrap()]).unwrap();
        let update = sqlx::query("UPDATE head SET size = ?, note = ?, public_key = ?");
        let update = update.bind(size as i64).bind(String::from_utf8(note.to_bytes()).unwrap());
        update.bind(public).execute(db).await.unwrap();
    }
}

fn verify_export(export: &Value) -> Result<Verified, VerifyError> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(export.to_string().as_bytes()).unwrap();
    verify_file(&file, &Trust::default())
}

/// The entry that a failure names. Anything but a failure ends the test.
fn blamed(verdict: Result<Verified, VerifyError>) -> Option<u64> {
    match verdict {
        Err(VerifyError::Failed { entry, .. }) => entry,
        other => panic!("{other:?}"),
    }
}

/// The released ledger's cells of one op.
fn filtered() -> &'static Value {
    static EXPORT: std::sync::OnceLock<Value> = std::sync::OnceLock::new();
    EXPORT.get_or_init(|| {
        block_on(async {
            let folder = TempDir::new().unwrap();
            std::fs::write(folder.path().join("copy.db"), LEDGER).unwrap();
            let ledger = Ledger::open(&folder.path().join("copy.db")).await.unwrap();
            ledger.change_key("a filter is signed").await.unwrap();
            let ops = ["reduce_sum".to_owned()];
            let filter = ledger.export_filter(&[], &ops, &["exp"], [None; 2]).await.unwrap();
            let mut bytes = Vec::new();
            let left_out = ledger.export(ExportFormat::Audit, &filter, &mut bytes).await.unwrap();
            assert!(left_out.cells > 0);
            serde_json::from_slice(&bytes).unwrap()
        })
    })
}

/// A pointer to each number, string, truth value and null.
fn scalars(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Array(all) => {
            all.iter().enumerate().for_each(|(i, it)| scalars(it, format!("{at}/{i}"), found));
        }
        Value::Object(all) => {
            all.iter().for_each(|(k, it)| scalars(it, format!("{at}/{k}"), found))
        }
        _ => found.push(at),
    }
}

fn other_than(value: &Value) -> Value {
    match value {
        Value::Bool(it) => json!(!it),
        Value::Number(it) => it.as_u64().map_or(json!(0.75), |it| json!(it ^ 1)),
        Value::String(it) => match it.rfind(|c: char| c.is_ascii_digit()) {
            Some(at) => {
                json!(format!("{}{}{}", &it[..at], (it.as_bytes()[at] ^ 1) as char, &it[at + 1..]))
            }
            None => json!(format!("{it}s")),
        },
        _ => json!(1),
    }
}

#[test]
fn the_forgers_tools_change_nothing_by_themselves() {
    let mut export = released();
    for care in [Care::Nothing, Care::LeafHashes, Care::TreeAndTables] {
        block_on(verify_forged(entries(&mut export), care)).unwrap();
    }
    verify_export(&export).unwrap();
    verify_export(filtered()).unwrap();
}

#[test]
fn a_query_table_that_hides_or_misplaces_a_cell_fails() {
    for (statement, table) in [
        ("DELETE FROM current WHERE seq = (SELECT max(seq) FROM current)", "current"),
        (
            "UPDATE current SET seq = (SELECT min(seq) FROM history WHERE key = current.key)",
            "current",
        ),
        ("DELETE FROM history WHERE seq = (SELECT min(seq) FROM current)", "history"),
        ("INSERT INTO history SELECT randomblob(16), 0, 3", "history"),
        ("UPDATE runs SET cells = cells + 1", "runs"),
        ("UPDATE runs SET finished_at = NULL", "runs"),
        ("INSERT INTO tree SELECT max(place) + 1, zeroblob(32) FROM tree", "tree"),
    ] {
        let error = verify_after(statement);
        assert!(error.contains(&format!("`{table}`")), "{statement}: {error}");
    }
}

#[test]
fn a_ledger_or_export_that_is_stripped_of_its_signature_fails() {
    let error = verify_after("DROP TABLE head; DROP TABLE tree; PRAGMA user_version = 4");
    assert!(error.contains("was written under a checkpoint"), "{error}");

    let mut export = released();
    (export["checkpoint"], export["public_key"]) = (Value::Null, Value::Null);
    entries(&mut export).iter_mut().for_each(|entry| entry["proof"] = json!([]));
    assert_eq!(blamed(verify_export(&export)), Some(0));
}

fn verify_after(statements: &'static str) -> String {
    block_on(async {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("forged.db");
        let mut db = unguarded_copy(&path).await;
        sqlx::raw_sql(statements).execute(&mut db).await.unwrap();
        db.close().await.unwrap();
        let ledger = Ledger::open(&path).await.unwrap();
        ledger.verify(&Trust::default()).await.unwrap_err().to_string()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6962),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn changing_removing_or_reordering_any_entry_of_a_ledger_fails(
        (at, edit) in (any::<Index>(), Edit::any()),
        care in proptest::sample::select(
            &[Care::Nothing, Care::LeafHashes, Care::TreeAndTables, Care::Signature][..]
        ),
    ) {
        let mut export = released();
        let entries = entries(&mut export);
        let at = at.index(entries.len());
        let first = edit.apply(entries, at);
        let named = blamed(block_on(verify_forged(entries, care)));
        // A signature says that a tree is wrong, and not where.
        prop_assert!(care >= Care::TreeAndTables || named == Some(first), "{named:?}, {first}");
    }

    #[test]
    fn changing_removing_or_reordering_any_entry_of_an_export_fails(
        (at, edit) in (any::<Index>(), Edit::any()),
        (is_filtered, is_mended) in any::<(bool, bool)>(),
    ) {
        let mut export = if is_filtered { filtered().clone() } else { released() };
        let entries = entries(&mut export);
        let (at, places) = (at.index(entries.len()), entries.clone());
        let first = edit.apply(entries, at);
        for (entry, was) in entries.iter_mut().zip(places).filter(|_| is_mended) {
            entry["leaf_hash"] = json!(Hash::of_leaf(bytes_of(entry)));
            entry["index"] = was["index"].clone();
        }
        let named = blamed(verify_export(&export));
        prop_assert!(is_filtered || named == Some(first), "{named:?}, {first}");
    }

    #[test]
    fn changing_anything_that_an_export_shows_fails(
        (part, at) in any::<(Index, Index)>(),
        is_filtered: bool,
    ) {
        let mut export = if is_filtered { filtered().clone() } else { released() };
        let parts = export.as_object().unwrap().iter().map(|(name, part)| {
            let mut found = Vec::new();
            if !["format", "format_version", "generated"].contains(&name.as_str()) {
                scalars(part, format!("/{name}"), &mut found);
            }
            found
        });
        let parts = Vec::from_iter(parts.filter(|found| !found.is_empty()));
        let pointer = at.get(&parts[part.index(parts.len())]);
        let value = export.pointer_mut(pointer).unwrap();
        *value = other_than(value);
        let verdict = verify_export(&export);
        prop_assert!(matches!(verdict, Err(VerifyError::Failed { .. })), "{pointer}");
    }
}
