//! The roll-ups that pushes update, held against those that the entries give.

use std::collections::BTreeMap;

use congruence_ledger::{ExportFilter, ExportFormat, Ledger, Push, Rollups, Trust};
use congruence_schema::{
    Age, Apart, Cell, CellState, Claim, Entry, Extent, Finding, Group, Heartbeat, Id, Matrix,
    Merger, Retirement, RunClosing, RunOpening, RuntimeCell, Status, Token, TokenGrant, Verdict,
    Waiver, WaiverLift,
};
use jiff::{SignedDuration, Timestamp};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};
use tempfile::TempDir;

const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// A server's ledger, and a real run's opening and passing cell to make others from.
struct Fleet {
    server: Ledger,
    opening: RunOpening,
    passing: RuntimeCell,
    folder: TempDir,
}

impl Fleet {
    async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let seed = folder.path().join("seed.db");
        std::fs::write(&seed, include_bytes!("fixtures/format-1.db")).unwrap();
        let seed = Ledger::open(&seed).await.unwrap();
        let cells = seed.snapshot().await.unwrap().cells;
        let passing = cells.iter().find(|it| it.cell.finding.status() == "BIT_IDENTICAL").unwrap();
        Self {
            server: Ledger::open_or_create(&folder.path().join("server.db")).await.unwrap(),
            opening: seed.runs(None, 1).await.unwrap().remove(0).opening,
            passing: RuntimeCell { variant: None, ..passing.runtime().unwrap().clone() },
            folder,
        }
    }

    fn cell(&self, op: &str, case: u64) -> RuntimeCell {
        let (op, kernel, shape) = (Some(op.to_owned()), format!("my_{op}"), Some(case.to_string()));
        RuntimeCell { op, kernel, shape, ..self.passing.clone() }
    }

    /// A whole run, whose cells are an hour apart and end at some time.
    fn run(&self, host: &str, end: Timestamp, cells: Vec<RuntimeCell>) -> Vec<Entry> {
        let (collector, count) = (host.to_owned(), cells.len() as u64);
        let started_at = end - HOUR * count as i32;
        let opening = RunOpening { collector, started_at, ..self.opening.clone() };
        let opened = Entry::RunOpened(Box::new(opening));
        let run = opened.id();
        let cells = cells.into_iter().zip(1..).map(|(cell, nth)| {
            Entry::Cell(Cell::new(
                run,
                host.to_owned(),
                started_at + HOUR * nth,
                Finding::from(cell),
            ))
        });
        let closed = Entry::RunClosed(RunClosing { run, finished_at: end, cells: count });
        [opened].into_iter().chain(cells).chain([closed]).collect()
    }

    async fn host(&self, name: &str) -> (Ledger, Token) {
        let grant =
            serde_json::json!({ "name": name, "created_at": Timestamp::now(), "read_only": false });
        let grant: TokenGrant = serde_json::from_value(grant).unwrap();
        let secret = self.server.create_token(grant).await.unwrap();
        let ledger = Ledger::open_or_create(&self.folder.path().join(name)).await.unwrap();
        (ledger.queueing(), self.server.token(&secret).await.unwrap().unwrap())
    }
}

/// Knuth's linear congruential generator.
struct Dice(u64);

impl Dice {
    fn below(&mut self, sides: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % sides
    }
}

fn random_cell(fleet: &Fleet, dice: &mut Dice) -> RuntimeCell {
    let mut cell = fleet.cell(["relu", "exp"][dice.below(2)], dice.below(3) as u64);
    match dice.below(10) {
        0 | 1 => cell.verdict.status = Status::Fail,
        2 => cell.verdict = Verdict::error("crashed"),
        3 => cell.verdict = Verdict::skipped("busy"),
        4 => (cell.device, cell.shape, cell.verdict) = (None, None, Verdict::skipped("no device")),
        5 => {
            cell.verdict.output_sha256 = Some(format!("{:064}", dice.below(2)));
            cell.verdict.oracle_sha256 = cell.verdict.output_sha256.clone();
        }
        6 => cell.verdict.claim.insert(Claim::default()).repeat = dice.below(2) as _,
        _ => {}
    }
    cell
}

/// A push that may be late or from a slow clock, a retirement, a waiver or its end, or a new schedule.
async fn random_step(fleet: &Fleet, hosts: &[(Ledger, Token)], dice: &mut Dice) {
    let (server, now) = (&fleet.server, Timestamp::now());
    let (host, token) = &hosts[dice.below(hosts.len())];
    let cells = server.snapshot().await.unwrap().cells;
    let chosen = cells.get(dice.below(cells.len().max(1)));
    let entry = match (dice.below(10), chosen) {
        (0, Some(it)) => {
            let retired_at = now - HOUR * dice.below(40) as i32;
            Entry::Retired(Retirement { key: it.key, retired_at, reason: "gone".to_owned() })
        }
        (1 | 2, _) if let Some(it) = cells.iter().rfind(|it| it.is_failing()) => {
            Entry::Waived(Waiver {
                key: it.key,
                subject: it.cell.finding.subject(),
                outcome: it.outcome,
                symptom: Waiver::symptom_of(it),
                extent: Extent::of(it),
                owner: "us".to_owned(),
                reason: "known".to_owned(),
                waived_at: now,
                expires_at: if dice.below(4) == 0 { now - HOUR } else { now + HOUR },
            })
        }
        (3, _) if let Some(it) = server.waivers().await.unwrap().pop() => {
            Entry::WaiverLifted(WaiverLift { key: it.key, lifted_at: now })
        }
        (4, _) => {
            let heartbeat = Heartbeat {
                collector: token.grant.name.clone(),
                every_seconds: Some(3600),
                schedule: None,
                next_run_at: None,
                past_slots: vec![now - HOUR * (3 + dice.below(40) as i32) - HOUR / 2],
            };
            return server.beat(&heartbeat, Some(token)).await.unwrap();
        }
        _ => {
            let clock = now - HOUR * [0, 0, 0, 48][dice.below(4)];
            let cells = (0..1 + dice.below(6)).map(|_| random_cell(fleet, dice)).collect();
            let run = fleet.run(
                &token.grant.name,
                clock - HOUR * dice.below(30) as i32 - HOUR / 4,
                cells,
            );
            let id = host.append(&run).await.unwrap()[0];
            let parcel = host.next_parcel(id, None).await.unwrap().unwrap();
            let push =
                Push { sent_at: Some(clock), ..serde_json::from_slice(&parcel.body()).unwrap() };
            server.receive(&push, token).await.unwrap();
            return;
        }
    };
    server.append(&[entry]).await.unwrap();
}

/// Of each state: how many cells, the first of them and their lead.
fn by_state<'a>(groups: impl Iterator<Item = &'a Group>) -> BTreeMap<String, (u64, Timestamp, Id)> {
    let merged = Merger::all(Apart::Both, groups);
    let fact = |it: Group| {
        (format!("{:?}", (&it.kind, &it.place, it.state)), (it.cells(), it.oldest, it.lead.id))
    };
    merged.into_iter().map(fact).collect()
}

/// Holds a reading that has followed each step against the current cells, taken one at a time.
async fn assert_follows(server: &Ledger, rollups: &Rollups) -> Vec<CellState> {
    let cells = server.snapshot().await.unwrap().cells;
    let standing = server.standing(None).await.unwrap();
    let states = server.states(&standing, &Vec::from_iter(&cells)).await.unwrap();
    assert!(cells.iter().all(|it| states.is_current(it)));
    let members = states.members(&cells);
    let held = by_state(rollups.sections().flat_map(|it| &*it.groups));
    assert_eq!(held, by_state(members.iter().map(|it| &it.group)));
    let matrix = Matrix::of(&cells, &[]);
    assert_eq!(Matrix::of_groups(&rollups.overview.by_op, &[]), matrix);
    assert_eq!(rollups.overview.summary(), matrix.summary);
    assert!(rollups.latest_runs().eq(standing.latest_runs()));
    members.into_iter().map(|it| it.group.state).collect()
}

async fn exported(ledger: &Ledger, format: ExportFormat) -> String {
    let mut bytes = Vec::new();
    ledger.export(format, &ExportFilter::default(), &mut bytes).await.unwrap();
    let text = String::from_utf8(bytes).unwrap();
    text.lines().filter(|line| !line.starts_with("\"generated\"")).collect()
}

#[tokio::test]
async fn roll_ups_that_follow_each_push_are_those_that_the_entries_give() {
    let mut seen = Vec::new();
    for seed in 0..4 {
        let (fleet, mut dice) = (Fleet::new().await, Dice(seed));
        let (server, hosts) = (&fleet.server, [fleet.host("a").await, fleet.host("b").await]);
        let mut rollups = server.rollups(None).await.unwrap();
        for _ in 0..40 {
            random_step(&fleet, &hosts, &mut dice).await;
            rollups = server.rollups(Some(&rollups)).await.unwrap();
            seen.extend(assert_follows(server, &rollups).await);
        }
        // It makes every roll-up again in one pass, and compares the bytes.
        server.verify(&Trust::default()).await.unwrap();
        for format in [ExportFormat::Audit, ExportFormat::Status] {
            assert_eq!(
                exported(&server.trusting_tables(), format).await,
                exported(server, format).await
            );
        }
        let alerts = server.alerts(0..rollups.size).await.unwrap();
        server.rebuild().await.unwrap();
        assert_eq!(server.rollups(None).await.unwrap().overview, rollups.overview);
        assert_eq!(server.alerts(0..rollups.size).await.unwrap(), alerts);
    }
    let tests: [fn(&CellState) -> bool; 6] = [
        |it| it.waived,
        |it| it.broke(),
        |it| it.is_broken() && !it.broke(),
        |it| it.left_behind,
        |it| it.age == Age::Overdue,
        |it| it.age == Age::Fresh,
    ];
    assert_eq!(tests.map(|test| seen.iter().any(test)), [true; 6]);
}

#[tokio::test]
async fn verify_finds_a_changed_roll_up_and_rebuild_mends_it() {
    let fleet = Fleet::new().await;
    let (server, mut cell) = (&fleet.server, fleet.cell("relu", 0));
    server.append(&fleet.run("a", Timestamp::now() - HOUR, vec![cell.clone()])).await.unwrap();
    cell.verdict.status = Status::Fail;
    server.append(&fleet.run("a", Timestamp::now(), vec![cell])).await.unwrap();
    for (statement, table) in [
        ("DELETE FROM sections", "sections"),
        ("UPDATE sections SET groups = members", "sections"),
        ("UPDATE sections SET changed = 0", "sections"),
        (
            "INSERT INTO sections SELECT x'00', 'b', name, 0, cells, groups, members, baselines FROM sections",
            "sections",
        ),
        ("DELETE FROM alerts", "alerts"),
        (
            "UPDATE run_counts SET counts = (SELECT counts FROM run_counts WHERE seq = 0)",
            "run_counts",
        ),
        ("UPDATE breaks SET state = x'00'", "breaks"),
        ("UPDATE keys SET seq = 1", "current"),
        ("DELETE FROM key_history WHERE seq = 1", "history"),
    ] {
        let mut db = SqliteConnectOptions::new().filename(server.path()).connect().await.unwrap();
        sqlx::raw_sql(statement).execute(&mut db).await.unwrap();
        db.close().await.unwrap();
        let error = server.verify(&Trust::default()).await.unwrap_err().to_string();
        assert!(error.contains(&format!("`{table}`")), "{statement}: {error}");
        server.rebuild().await.unwrap();
        assert_eq!(server.rollups(None).await.unwrap().overview.count(CellState::broke), 1);
    }
}

#[cfg(feature = "tables")]
#[tokio::test]
async fn a_failure_is_put_down_to_a_host_a_model_a_driver_or_to_none_of_them() {
    use congruence_ledger::Pattern::{Everywhere, Host, Only, Scattered};

    let only = |device: Option<&str>, driver: Option<&str>| Only {
        device: device.map(str::to_owned),
        driver: driver.map(str::to_owned),
    };
    // Host n has the model n % 2 and the driver n % 3.
    let ops = [
        ("abs", vec![4], Host),
        ("cos", Vec::from_iter(0..12), Everywhere),
        ("exp", vec![1, 3, 5, 7, 9, 11], only(Some("model 1"), None)),
        ("log", vec![2, 5, 8, 11], only(None, Some("driver 2"))),
        ("neg", vec![0, 6], only(Some("model 0"), Some("driver 0"))),
        ("sin", vec![1, 3], Scattered),
        ("tan", vec![], Scattered),
    ];
    let fleet = Fleet::new().await;
    for host in 0..12 {
        let cell = |(op, failing, _): &(&str, Vec<usize>, _)| {
            let (device, driver) = (format!("model {}", host % 2), format!("driver {}", host % 3));
            let mut cell =
                RuntimeCell { device: Some(device), driver: Some(driver), ..fleet.cell(op, 0) };
            cell.verdict.status =
                if failing.contains(&host) { Status::Fail } else { cell.verdict.status };
            cell
        };
        let run =
            fleet.run(&format!("{host:02}"), Timestamp::now(), ops.iter().map(cell).collect());
        fleet.server.append(&run).await.unwrap();
    }
    let rollups = fleet.server.rollups(None).await.unwrap();
    let (mut spreads, count) = fleet.server.spreads(&rollups, &rollups.overview, 9).unwrap();
    spreads.sort_by(|a, b| a.names.cmp(&b.names));
    assert_eq!(count, 6);
    for (spread, (op, failing, pattern)) in spreads.into_iter().zip(ops) {
        let hosts = Vec::from_iter(failing.iter().map(|host| format!("{host:02}")));
        assert_eq!((spread.names, spread.hosts), (vec![op.to_owned()], hosts));
        assert_eq!((spread.pattern, spread.of_hosts), (pattern, 12));
    }

    let days = fleet.server.trend(2).await.unwrap();
    let sum = |count: fn(&congruence_ledger::Day) -> u64| days.iter().map(count).sum::<u64>();
    assert_eq!(
        [sum(|it| it.hosts), sum(|it| it.failing_hosts), sum(|it| it.counts.alarming)],
        [12, 12, 27]
    );
}
