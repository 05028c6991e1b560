//! The wire format, the colours that cells earn, and the join.

use congruence_schema::{
    Backend, Cell, Entry, Hash, JoinState, Matrix, Outcome, Real, RecordedCell, grouped,
};
use serde_json::{Value, json};

/// A cell from the fields of `base`, with `changes` over them.
fn cell(mut base: Value, changes: Value) -> RecordedCell {
    let shared =
        json!({ "run": "0".repeat(32), "collector": "lab", "measured_at": "2026-01-01T00:00:00Z" });
    for fields in [shared, changes] {
        base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    }
    let id = Hash::of(base.to_string()).id();
    RecordedCell::new(id, serde_json::from_value::<Cell>(base).unwrap())
}

fn runtime(changes: Value) -> RecordedCell {
    let green = json!({
        "axis": "runtime", "op": "exp", "kernel": "exp_cpu", "variant": "strict", "backend": "cpu",
        "device": "chip", "software_device": false, "dtype": "float32", "shape": "4096",
        "inputs": { "x": [4096] }, "attributes": {}, "suite": "normal", "oracle": "reference",
        "status": "BIT_IDENTICAL", "total_floats": 4096, "diverged_count": 0, "max_ulp": 0,
        "accuracy_class": "MATCHED", "ulp_histogram": [], "flags": [], "causes": [], "worst": [],
    });
    cell(green, changes)
}

fn migration(changes: Value) -> RecordedCell {
    let green = json!({
        "axis": "migration", "op": "exp", "kernel": "k_exp", "generator": "wgsl", "status": "BYTE_IDENTICAL",
        "before_label": "old", "after_label": "new", "before_sha256": "11", "after_sha256": "11",
    });
    cell(green, changes)
}

#[test]
fn a_cell_that_contradicts_itself_is_never_green() {
    assert_eq!(runtime(json!({})).outcome, Outcome::Identical);
    for changes in [
        json!({ "total_floats": 0 }),
        json!({ "total_floats": null }),
        json!({ "total_floats": 999 }),
        json!({ "outside_bound_count": 9 }),
        json!({ "max_ulp": 7 }),
        json!({ "diverged_count": 1 }),
        json!({ "output_sha256": "11", "oracle_sha256": "22" }),
        json!({ "accuracy_class": "IMPROVED" }),
        json!({ "control": { "flipped": 0, "detected": false } }),
        json!({ "status": "PASS_ABS_TOLERANCE", "accuracy_class": "IMPROVED" }),
    ] {
        let broken = runtime(changes);
        assert_eq!(broken.outcome, Outcome::Error);
        assert!(broken.cell.finding.sentence().starts_with("This cell is broken"));
    }
    assert_eq!(migration(json!({})).outcome, Outcome::Identical);
    for changes in
        [json!({ "after_sha256": "22" }), json!({ "before_sha256": null, "after_sha256": null })]
    {
        assert_eq!(migration(changes).outcome, Outcome::Error);
    }
}

#[test]
fn a_key_is_the_hash_of_what_stays_the_same() {
    let key = runtime(json!({})).key;
    let documented = r#"["runtime","lab","exp_cpu","strict","cpu","chip","reference","exp","float32","4096",{"x":[4096]},{},"normal"]"#;
    assert_eq!(key, Hash::of(documented).id());
    assert_eq!(key, runtime(json!({ "seed": 9, "driver": "newer", "status": "FAIL" })).key);
    assert_eq!(
        migration(json!({})).key,
        Hash::of(r#"["migration","lab","k_exp","wgsl","exp"]"#).id()
    );
}

#[test]
fn the_join_shows_each_tile_as_its_worst_and_drops_nothing() {
    let skipped =
        json!({ "op": "relu", "backend": "webgpu", "status": "SKIPPED", "total_floats": null });
    let cells = [
        runtime(json!({})),
        runtime(json!({ "flags": ["outside_bound"] })),
        runtime(json!({ "status": "SKIPPED" })),
        migration(json!({})),
        runtime(json!({ "op": "abs", "total_floats": 5, "flags": ["under_exercised"] })),
        runtime(skipped),
        migration(json!({ "op": "relu", "status": "ADDED" })),
        migration(json!({ "op": null, "kernel": "k_mystery" })),
    ];
    let matrix = Matrix::of(&cells, &["abs", "exp", "relu", "softmax"]);
    let states: Vec<_> = matrix.ops.iter().map(|row| (row.op.as_str(), row.state)).collect();
    assert_eq!(
        states,
        [
            ("abs", JoinState::RuntimeOnly),
            ("exp", JoinState::Both),
            ("relu", JoinState::EmittedOnly)
        ]
    );
    let [abs, exp] = [0, 1].map(|row| &matrix.ops[row].runtime[&Backend::Cpu]);
    assert_eq!((exp.outcome, exp.count, exp.total, exp.cell), (Outcome::Failed, 1, 3, cells[1].id));
    assert!(abs.under_exercised && !exp.under_exercised);
    assert_eq!(matrix.unmapped["k_mystery"].total, 1);

    let n = matrix.summary;
    assert_eq!((n.total, n.bit_identical, n.failed, n.skipped), (5, 2, 1, 2));
    assert_eq!((n.floats_compared, n.under_exercised, n.outside_bound), (8_197, 1, 1));
    assert_eq!((n.migration_total, n.migration_identical, n.migration_changed), (3, 2, 1));
}

#[test]
fn an_entry_of_a_later_format_is_not_read() {
    let entry = Entry::Cell(runtime(json!({})).cell);
    let written = String::from_utf8(entry.to_bytes()).unwrap();
    assert_eq!(Entry::from_bytes(written.as_bytes()).unwrap(), entry);
    let mut later: serde_json::Value = serde_json::from_str(&written).unwrap();
    later["format"] = json!(congruence_schema::FORMAT_VERSION + 1);
    assert!(Entry::from_bytes(later.to_string().as_bytes()).is_err());
}

#[test]
fn an_infinite_figure_survives_json() {
    let infinite = runtime(json!({ "abs_max": "Infinity" }));
    assert_eq!(infinite.cell.finding.runtime().unwrap().verdict.abs_max, Some(Real(f64::INFINITY)));
    let written = serde_json::to_string(&infinite).unwrap();
    assert_eq!(serde_json::from_str::<RecordedCell>(&written).unwrap(), infinite);
}

#[test]
fn figures_are_written_for_people() {
    assert_eq!([0, 999, 1_000, 12_003_045].map(grouped), ["0", "999", "1,000", "12,003,045"]);
    assert_eq!(
        [0.0, 0.2051, 12.34, 3.856e-8].map(|x| Real(x).to_string()),
        ["0", "0.205", "12.3", "3.86e-8"]
    );
}
