//! The ledger, on real files.
//!
//! `fixtures/format-N.db` and `format-N.json` were written by the first release of format N, and are
//! never made again.

use std::path::Path;

use congruence_ledger::{ExportFilter, ExportFormat, Ledger, Trust, verify_file};
use congruence_schema::{
    Cell, Entry, Finding, Hash, Id, RunClosing, RuntimeCell, Status, Summary, Verdict,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};
use tempfile::TempDir;

const FORMAT_1: &[u8] = include_bytes!("fixtures/format-1.db");
const FORMAT_2: &[u8] = include_bytes!("fixtures/format-2.db");
const FORMAT_3: &[u8] = include_bytes!("fixtures/format-3.db");
const FORMAT_4: &[u8] = include_bytes!("fixtures/format-4.db");
const FORMAT_5: &[u8] = include_bytes!("fixtures/format-5.db");
const FORMAT_6: &[u8] = include_bytes!("fixtures/format-6.db");
const FORMAT_7: &[u8] = include_bytes!("fixtures/format-7.db");

/// A copy of the released ledger, with one more run open in it.
struct Scratch {
    ledger: Ledger,
    /// A measured cell of the open run, not yet appended.
    cell: Cell,
    _folder: TempDir,
}

impl Scratch {
    async fn new() -> Self {
        let (ledger, folder) = released().await;
        let snapshot = ledger.snapshot().await.unwrap();
        let mut opening = ledger.runs(None, 1).await.unwrap().remove(0).opening;
        (opening.collector, opening.started_at) = ("new".to_owned(), Timestamp::UNIX_EPOCH);
        let run = ledger.append(&[Entry::RunOpened(Box::new(opening))]).await.unwrap()[0];
        let measured =
            snapshot.cells.into_iter().find(|found| found.cell.finding.status() == "BIT_IDENTICAL");
        let cell = Cell { run, collector: "new".to_owned(), ..measured.unwrap().cell };
        Self { ledger, cell, _folder: folder }
    }

    /// The cell as of some second, after a change.
    fn entry(&self, second: i64, change: impl FnOnce(&mut RuntimeCell)) -> Entry {
        let mut cell = self.cell.clone();
        cell.measured_at = Timestamp::UNIX_EPOCH + SignedDuration::from_secs(second);
        let Finding::Runtime(runtime) = &mut cell.finding else { unreachable!() };
        change(runtime);
        Entry::Cell(cell)
    }

    async fn add(&self, second: i64, change: impl FnOnce(&mut RuntimeCell)) -> Id {
        self.ledger.append(&[self.entry(second, change)]).await.unwrap()[0]
    }

    /// The current cells of the open run.
    async fn current(&self) -> Vec<Id> {
        let cells = self.ledger.snapshot().await.unwrap().cells;
        cells.iter().filter(|found| found.cell.run == self.cell.run).map(|found| found.id).collect()
    }
}

async fn released() -> (Ledger, TempDir) {
    copy_of(FORMAT_1).await
}

async fn copy_of(fixture: &[u8]) -> (Ledger, TempDir) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("ledger.db");
    std::fs::write(&path, fixture).unwrap();
    (Ledger::open(&path).await.unwrap(), folder)
}

async fn sql(path: &Path, statements: &'static str) -> Result<(), sqlx::Error> {
    let mut db = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        .foreign_keys(false)
        .connect()
        .await?;
    let done = sqlx::raw_sql(statements).execute(&mut db).await;
    db.close().await?;
    done.map(drop)
}

async fn export(ledger: &Ledger) -> Result<Value, congruence_ledger::Error> {
    let mut bytes = Vec::new();
    ledger.export(ExportFormat::Audit, &ExportFilter::default(), &mut bytes).await?;
    Ok(serde_json::from_slice(&bytes).unwrap())
}

#[tokio::test]
async fn a_released_ledger_opens_whole_and_is_left_as_it_is_by_a_reader() {
    for (fixture, counts) in [
        (FORMAT_1, [2, 17, 21, 10]),
        (FORMAT_2, [2, 11, 15, 11]),
        (FORMAT_3, [2, 24, 28, 12]),
        (FORMAT_4, [3, 7, 19, 5]),
        (FORMAT_5, [5, 11, 42, 6]),
        (FORMAT_6, [5, 5, 20, 4]),
        (FORMAT_7, [2, 8, 23, 2]),
    ] {
        let (ledger, _folder) = copy_of(fixture).await;
        assert_whole(&ledger, counts).await;
        ledger.close().await;
        assert!(std::fs::read(ledger.path()).unwrap() == fixture);
    }
}

#[tokio::test]
async fn a_writer_upgrades_each_older_format_and_keeps_every_entry() {
    assert_upgraded(FORMAT_1, [2, 17, 21, 10]).await;
    assert_upgraded(FORMAT_2, [2, 11, 15, 11]).await;
    assert_upgraded(FORMAT_3, [2, 24, 28, 12]).await;
    assert_upgraded(FORMAT_4, [3, 7, 19, 5]).await;
}

#[tokio::test]
async fn an_upgrade_gives_each_cell_the_state_that_a_reader_of_the_older_file_finds() {
    for fixture in [FORMAT_1, FORMAT_2, FORMAT_3, FORMAT_4, FORMAT_5, FORMAT_6] {
        let states = async |ledger: &Ledger| {
            let (cells, standing) =
                (ledger.snapshot().await.unwrap().cells, ledger.standing(None).await.unwrap());
            let states = ledger.states(&standing, &Vec::from_iter(&cells)).await.unwrap();
            assert!(cells.iter().all(|it| states.is_current(it)));
            (states.members(&cells), Summary::of(&cells))
        };
        let (old, _folder) = copy_of(fixture).await;
        let before = states(&old).await;
        old.close().await;
        let ledger = Ledger::open_or_create(old.path()).await.unwrap();
        assert_eq!(states(&ledger).await, before);
        assert_eq!(ledger.rollups(None).await.unwrap().overview.summary(), before.1);
        ledger.verify(&Trust::default()).await.unwrap();
    }
}

#[tokio::test]
async fn a_released_export_verifies_and_gives_what_its_ledger_gives() {
    for (format, fixture, is_signed) in
        [(4, FORMAT_4, false), (5, FORMAT_5, true), (6, FORMAT_6, true), (7, FORMAT_7, true)]
    {
        let path = format!("{}/tests/fixtures/format-{format}.json", env!("CARGO_MANIFEST_DIR"));
        let exported = verify_file(&std::fs::File::open(path).unwrap(), &Trust::default()).unwrap();
        let (ledger, _folder) = copy_of(fixture).await;
        let held = ledger.verify(&Trust::default()).await.unwrap();
        assert_eq!(exported.root.is_some(), is_signed);
        assert_eq!((exported.root, exported.cells), (held.root, held.cells));
    }
}

#[tokio::test]
async fn a_format_5_waiver_takes_its_extent_from_its_cell_and_any_write_upgrades_the_file() {
    let (ledger, _folder) = copy_of(FORMAT_5).await;
    let waiver = ledger.waivers().await.unwrap().remove(0);
    assert_eq!(waiver.extent.unwrap().diverged_count, Some(1));
    ledger.change_key("lost").await.unwrap();
    ledger.close().await;
    assert_eq!(std::fs::read(ledger.path()).unwrap()[60..64], [0, 0, 0, 7]);
}

#[tokio::test]
async fn a_signed_ledger_takes_no_entry_without_its_key_until_the_key_is_changed() {
    let (ledger, _folder) = copy_of(FORMAT_5).await;
    let (before, _) = ledger.checkpoint().await.unwrap().unwrap();
    let mut opening = ledger.runs(None, 1).await.unwrap().remove(0).opening;
    opening.seed += 1;
    let entries = [Entry::RunOpened(Box::new(opening))];
    assert!(ledger.append(&entries).await.unwrap_err().to_string().contains(".key is missing"));

    ledger.close().await;
    let ledger = Ledger::open_or_create(ledger.path()).await.unwrap();
    assert_whole(&ledger, [5, 11, 42, 6]).await;
    ledger.change_key("lost").await.unwrap();
    ledger.append(&entries).await.unwrap();
    let verified =
        ledger.verify(&Trust::default().with_since(&before.note).unwrap()).await.unwrap();
    assert_eq!(verified.size, before.size + 2);
    assert_eq!(verified.signer_changes.last().unwrap().reason, "lost");
}

#[tokio::test]
async fn a_released_pin_and_retirement_hold_when_the_indexes_are_rebuilt() {
    let (old, _folder) = copy_of(FORMAT_4).await;
    old.close().await;
    let ledger = Ledger::open_or_create(old.path()).await.unwrap();
    ledger.rebuild().await.unwrap();
    assert_whole(&ledger, [3, 7, 19, 5]).await;
    let (_, pin) = ledger.pin_of("port").await.unwrap().unwrap();
    let text = ledger.text(&pin.files[0].text).await.unwrap();
    assert_eq!(Hash::of(text).to_string(), pin.files[0].sha256);
}

async fn assert_upgraded(fixture: &[u8], counts @ [runs, cells, entries, current]: [usize; 4]) {
    let (old, _folder) = copy_of(fixture).await;
    let before = export(&old).await.unwrap();
    old.close().await;
    let ledger = Ledger::open_or_create(old.path()).await.unwrap();
    assert_whole(&ledger, counts).await;
    let bytes = |export: &Value| -> Vec<Value> {
        export["entries"].as_array().unwrap().iter().map(|it| it["bytes"].clone()).collect()
    };
    assert_eq!(bytes(&export(&ledger).await.unwrap()), bytes(&before));

    let mut opening = ledger.runs(None, 1).await.unwrap().remove(0).opening;
    opening.seed += 1;
    ledger.append(&[Entry::RunOpened(Box::new(opening))]).await.unwrap();
    assert_whole(&ledger, [runs + 1, cells, entries + 1, current]).await;
    let verified = ledger.verify(&Trust::default()).await.unwrap();
    assert_eq!((verified.root.is_some(), verified.signed_later), (true, entries as u64));
    ledger.close().await;
    // The header's user_version.
    assert_eq!(std::fs::read(ledger.path()).unwrap()[60..64], [0, 0, 0, 7]);
}

/// Given its numbers of runs, cells, entries and current cells.
async fn assert_whole(ledger: &Ledger, counts: [usize; 4]) {
    assert_eq!(ledger.verify(&Trust::default()).await.unwrap().entries, counts[2] as u64);
    let export = export(ledger).await.unwrap();
    let count = |list: &str| export[list].as_array().unwrap().len();
    assert_eq!([count("runs"), count("cells"), count("entries"), count("current")], counts);

    // Every field that was written is read back with its value.
    let entries = export["entries"].as_array().unwrap().iter();
    let written = entries
        .map(|entry| serde_json::from_str::<Value>(entry["bytes"].as_str().unwrap()).unwrap());
    for (mut written, read) in
        written.filter(|entry| entry["entry"] == "cell").zip(export["cells"].as_array().unwrap())
    {
        // Such an entry holds the time of its import, which must not pass for the cell's own.
        if written["claim"]["age_unknown"] == true {
            written["measured_at"] = Value::Null;
        }
        for (field, value) in written.as_object().unwrap() {
            assert!(
                ["format", "entry"].contains(&field.as_str()) || read[field] == *value,
                "{field}"
            );
        }
    }
    // Today's code finds the keys that were stored then.
    for found in ledger.snapshot().await.unwrap().cells {
        assert_eq!(ledger.history(found.key, 1).await.unwrap()[0].id, found.id);
    }
}

#[tokio::test]
async fn the_current_cell_is_the_latest_measured_whatever_order_they_came_in() {
    let scratch = Scratch::new().await;
    let newer = scratch.add(20, |cell| cell.verdict = Verdict::error("crashed")).await;
    let older = scratch.add(10, |_| {}).await;
    assert_eq!(scratch.current().await, [newer]);
    let history = scratch.ledger.history(scratch.cell.key(), 9).await.unwrap();
    assert_eq!(history.iter().map(|found| found.id).collect::<Vec<_>>(), [newer, older]);
}

#[tokio::test]
async fn a_skip_never_hides_a_measured_cell() {
    let scratch = Scratch::new().await;
    let failed = scratch.add(10, |cell| cell.verdict.status = Status::Fail).await;
    scratch.add(20, |cell| cell.verdict = Verdict::skipped("busy")).await;
    assert_eq!(scratch.current().await, [failed]);

    let absent = scratch
        .add(30, |cell| (cell.device, cell.verdict) = (None, Verdict::skipped("no device")))
        .await;
    assert_eq!(scratch.current().await, [failed, absent]);
    let back = scratch.add(40, |_| {}).await;
    assert_eq!(scratch.current().await, [back]);
}

#[tokio::test]
async fn a_batch_goes_in_once_and_whole_or_not_at_all() {
    let scratch = Scratch::new().await;
    let (ledger, run) = (&scratch.ledger, scratch.cell.run);
    let (size, entry) = (ledger.size().await.unwrap(), scratch.entry(1, |_| {}));
    let stray = Entry::Cell(Cell { run: Id([7; 16]), ..scratch.cell.clone() });
    assert!(
        ledger
            .append(&[entry.clone(), stray])
            .await
            .unwrap_err()
            .to_string()
            .contains("no open run")
    );
    assert_eq!(ledger.size().await.unwrap(), size);

    ledger.append(&[entry.clone(), entry]).await.unwrap();
    let open = ledger.run(run).await.unwrap().unwrap();
    assert_eq!(
        (ledger.size().await.unwrap(), open.recorded_cells, open.finished_at),
        (size + 1, 1, None)
    );

    let finished_at = Timestamp::UNIX_EPOCH;
    ledger.append(&[Entry::RunClosed(RunClosing { run, finished_at, cells: 1 })]).await.unwrap();
    assert_eq!(ledger.run(run).await.unwrap().unwrap().finished_at, Some(finished_at));
    assert!(ledger.append(&[scratch.entry(2, |_| {})]).await.is_err());
}

#[tokio::test]
async fn a_long_entry_is_read_back_and_one_past_the_limit_is_refused() {
    let scratch = Scratch::new().await;
    let reason = "много ".repeat(50_000);
    let id = scratch.add(1, |cell| cell.verdict = Verdict::error(&reason)).await;
    assert_eq!(scratch.ledger.cell(id).await.unwrap().unwrap().cell.finding.sentence(), reason);
    let huge = scratch.entry(2, |cell| cell.verdict = Verdict::error(reason.repeat(2)));
    assert!(scratch.ledger.append(&[huge]).await.unwrap_err().to_string().contains("the limit is"));
}

#[tokio::test]
async fn the_database_itself_refuses_to_change_an_entry() {
    let (ledger, _folder) = released().await;
    for statement in [
        "UPDATE entries SET body = x'00'",
        "DELETE FROM entries",
        "INSERT OR REPLACE INTO entries SELECT seq, randomblob(32), 1, body FROM entries WHERE seq = 3",
        "INSERT OR REPLACE INTO entries SELECT 21, leaf_hash, 1, body FROM entries WHERE seq = 3",
    ] {
        assert!(
            sql(ledger.path(), statement).await.unwrap_err().to_string().contains("append-only")
        );
    }
}

#[tokio::test]
async fn a_changed_or_missing_entry_is_reported_and_never_shown() {
    for (tampering, message) in [
        (
            "DROP TRIGGER entries_never_change;
             UPDATE entries SET body = (SELECT body FROM entries WHERE seq = 3) WHERE seq = 19",
            "entry 19 does not match its leaf hash",
        ),
        (
            "DROP TRIGGER entries_never_change; UPDATE entries SET body = substr(body, 1, 99) WHERE seq = 19",
            "entry 19 does not match its leaf hash",
        ),
        (
            "DROP TRIGGER entries_never_go; DELETE FROM entries WHERE seq = 19",
            "entry 19 is missing",
        ),
    ] {
        let (ledger, _folder) = released().await;
        sql(ledger.path(), tampering).await.unwrap();
        for error in [ledger.snapshot().await.unwrap_err(), export(&ledger).await.unwrap_err()] {
            assert!(error.to_string().contains(message), "{error}");
        }
    }
}

#[tokio::test]
async fn the_query_tables_can_be_rebuilt_from_the_entries() {
    let (ledger, _folder) = released().await;
    let before = ledger.snapshot().await.unwrap();
    sql(ledger.path(), "DELETE FROM current; DELETE FROM history; UPDATE runs SET cells = 0")
        .await
        .unwrap();
    assert_ne!(ledger.snapshot().await.unwrap(), before);
    ledger.rebuild().await.unwrap();
    assert_eq!(ledger.snapshot().await.unwrap(), before);
    assert_eq!(ledger.history(before.cells[0].key, 9).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_foreign_or_newer_database_is_refused_and_left_untouched() {
    for (start, change, message) in [
        (&[][..], "CREATE TABLE notes (text)", "is not a Congruence ledger"),
        (
            &[],
            "PRAGMA journal_mode = WAL; CREATE TABLE entries (text)",
            "is not a Congruence ledger",
        ),
        (FORMAT_1, "PRAGMA user_version = 99", "format 99, from a newer version"),
        (FORMAT_1, "UPDATE _sqlx_migrations SET version = 98", "format 98, from a newer version"),
    ] {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("theirs.db");
        std::fs::write(&path, start).unwrap();
        sql(&path, change).await.unwrap();
        let before = std::fs::read(&path).unwrap();
        let error = Ledger::open_or_create(&path).await.unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert!(std::fs::read(&path).unwrap() == before);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[tokio::test]
async fn a_foreign_database_behind_a_link_keeps_its_unfolded_log() {
    let folder = TempDir::new().unwrap();
    let [live, crashed, link] =
        ["live.db", "crashed.db", "link.db"].map(|name| folder.path().join(name));
    let mut db = SqliteConnectOptions::new()
        .filename(&live)
        .create_if_missing(true)
        .connect()
        .await
        .unwrap();
    sqlx::raw_sql("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        .execute(&mut db)
        .await
        .unwrap();
    // A copy of an open database and its log is what a crash leaves.
    for (from, to) in Ledger::files(&live).iter().zip(Ledger::files(&crashed)).take(2) {
        std::fs::copy(from, to).unwrap();
    }
    std::os::unix::fs::symlink(&crashed, &link).unwrap();
    let before = std::fs::read(&crashed).unwrap();
    let error = Ledger::open_or_create(&link).await.unwrap_err();
    assert!(error.to_string().contains("is not a Congruence ledger"), "{error}");
    assert!(std::fs::read(&crashed).unwrap() == before);
}

#[tokio::test(flavor = "multi_thread")]
async fn several_openers_can_race_to_make_one_ledger() {
    for _ in 0..10 {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("new.db");
        let open = || Ledger::open_or_create(&path);
        let (a, b, c, d) = tokio::try_join!(open(), open(), open(), open()).unwrap();
        for ledger in [a, b, c, d] {
            assert_eq!(export(&ledger).await.unwrap()["cells"], Value::Array(Vec::new()));
        }
    }
}

#[tokio::test]
async fn a_ledger_that_is_replaced_while_open_says_so() {
    let (ledger, _folder) = released().await;
    std::fs::remove_file(ledger.path()).unwrap();
    std::fs::write(ledger.path(), FORMAT_1).unwrap();
    assert!(ledger.size().await.unwrap_err().to_string().contains("removed or replaced"));
}
