//! Any cells, written as a status file, read back with the same colours and figures.

use congruence_schema::{
    AccuracyClass, Cell, Flag, Hash, MigrationStatus, Outcome, RecordedCell, Status, StatusFile,
    Summary, status_file,
};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn read(text: &str) -> Vec<RecordedCell> {
    let file = StatusFile::parse(
        text.as_bytes(),
        "status.json",
        &congruence_numerics::Registry::default().aliases([]),
    )
    .unwrap();
    let cells = file.cells(file.digest, "imported", "2027-01-01T00:00:00Z".parse().unwrap());
    let cells = cells.into_iter().map(|(cell, _)| RecordedCell::new(cell.key(), cell));
    // The ledger, like a file, may have the two axes in any order.
    let mut cells: Vec<_> = cells.collect();
    cells.sort_by_key(|it| it.cell.finding.axis());
    cells
}

fn recorded(mut fields: Value) -> RecordedCell {
    fields["run"] = json!("0".repeat(32));
    fields["collector"] = json!("lab");
    fields["measured_at"] = json!("2026-01-01T00:00:00.123456Z");
    let id = Hash::of(fields.to_string()).id();
    RecordedCell::new(id, serde_json::from_value::<Cell>(fields).unwrap())
}

/// Mostly sound, with any flags, and sometimes at odds with itself.
fn runtime_cell() -> impl Strategy<Value = RecordedCell> {
    let flags = subsequence(Flag::ALL, 0..3);
    let floats = select(vec![Some(4096), Some(4096), Some(9), Some(0), None]);
    let at_odds = prop::bool::weighted(0.1);
    (select(Status::ALL), flags, floats, at_odds, select(&AccuracyClass::ALL[1..])).prop_map(
        |(status, mut flags, floats, at_odds, class)| {
            let same = (status == Status::BitIdentical) != at_odds;
            flags.extend(match floats {
                None => Some(Flag::PopulationUnknown),
                Some(count) => (count < 1000).then_some(Flag::UnderExercised),
            });
            recorded(json!({
                "axis": "runtime", "op": "exp", "kernel": "exp_cpu", "backend": "cpu",
                "device": "chip", "software_device": false, "inputs": {}, "attributes": {},
                "oracle": "reference", "status": status, "total_floats": floats, "flags": flags,
                "diverged_count": u8::from(!same && floats != Some(0)),
                "max_ulp": u8::from(!same),
                "accuracy_class": if same { AccuracyClass::Matched } else { class },
                "mean_abs_err_ours": "Infinity", "mean_abs_err_stock": "Infinity",
                "correctly_rounded_ours": 0, "correctly_rounded_stock": 0,
                "ulp_histogram": [], "causes": [], "worst": [],
            }))
        },
    )
}

fn migration_cell() -> impl Strategy<Value = RecordedCell> {
    let hash = || select(vec![Some("11aa"), Some("11aa"), Some("22bb"), None]);
    (select(MigrationStatus::ALL), hash(), hash()).prop_map(|(status, before, after)| {
        recorded(json!({
            "axis": "migration", "op": "exp", "kernel": "k_exp", "generator": "wgsl",
            "before_label": "old", "after_label": "new", "status": status,
            "before_sha256": before, "after_sha256": after,
        }))
    })
}

/// A row as another checker might write it, with a few of its fields set to anything.
fn foreign_row() -> impl Strategy<Value = Value> {
    let names = "kernel op status bit_identical max_ulp total_floats diverged_count abs_max backend \
                 device dtype shape accuracy_class flags note outcome broken measured_at tolerance \
                 measured_status variant swipl_sha swilgt_sha migration_source_identical";
    let values = json!([
        null,
        true,
        false,
        0,
        7,
        -1,
        1.5,
        18_446_744_073_709_551_615_u64,
        "",
        "11aa",
        "é\n<b>",
        [],
        {},
        "FAIL",
        "SKIPPED",
        "ERROR",
        "BIT_IDENTICAL",
        "PASS_WITHIN_64_ULP",
        "IMPROVED",
        "identical",
        ["vacuous"],
        ["outside_bound"],
        ["nondeterminism"],
        "cuda",
        "2026-01-01T00:00:00Z",
    ]);
    let change =
        (select(Vec::from_iter(names.split(' '))), select(values.as_array().unwrap().clone()));
    prop::collection::vec(change, 0..4).prop_map(|changes| {
        let mut row =
            json!({ "kernel": "relu_cpu", "status": "BIT_IDENTICAL", "total_floats": 4096 });
        changes.into_iter().for_each(|(name, value)| row[name] = value);
        row
    })
}

fn assert_survives(cells: &[RecordedCell]) {
    let text = status_file(cells);
    let back = read(&text);
    let shown = |cells: &[RecordedCell]| -> Vec<_> {
        cells.iter().map(|it| (it.outcome, it.cell.time(), json!(it)["op"].take())).collect()
    };
    assert_eq!(shown(&back), shown(cells), "{text}");
    let figures = |cells: &[_]| Summary { claimed: 0, ..Summary::of(cells) };
    assert_eq!(figures(&back), figures(cells), "{text}");

    // A reader that knows only the format's own fields must see no other green, and no other pass.
    let file: Value = serde_json::from_str(&text).unwrap();
    let rows = [&file["kernels"], &file["migration"]["units"]].map(|it| it.as_array().unwrap());
    for (row, cell) in rows.into_iter().flatten().zip(cells) {
        let (status, green) = (row["status"].as_str().unwrap(), cell.outcome == Outcome::Identical);
        assert_eq!(status.ends_with("_IDENTICAL"), green, "{row}");
        assert_eq!(
            row["bit_identical"] == true || row["migration_source_identical"] == true,
            green
        );
        assert!(!status.starts_with("PASS") || cell.outcome == Outcome::Close, "{row}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn cells_measured_here_survive_a_status_file(
        runtime in prop::collection::vec(runtime_cell(), 0..4),
        migration in prop::collection::vec(migration_cell(), 0..3),
    ) {
        assert_survives(&[runtime, migration].concat());
    }

    #[test]
    fn any_rows_are_all_kept_and_survive_too(rows in prop::collection::vec(foreign_row(), 0..4)) {
        let cells = read(&json!({ "generated": "2026-09-02T00:00:00Z", "kernels": rows }).to_string());
        prop_assert_eq!(Summary::of(&cells).total, rows.len() as u64);
        assert_survives(&cells);
    }
}
