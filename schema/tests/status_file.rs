//! Reading status files. The figures of the three samples are the ones published with them.

use congruence_schema::{
    AccuracyClass, Aliases, Backend, Dtype, Flag, JoinState, Matrix, Outcome, RecordedCell,
    StatusFile, Summary, status_file,
};
use serde_json::{Value, json};

const LLAMATOV: &str = include_str!("fixtures/llamatov.json");

fn parse(text: impl AsRef<[u8]>) -> Result<StatusFile, String> {
    let ops =
        "abs neg exp relu sigmoid tanh silu mish gelu_erf gelu_tanh scale add mul reduce_sum \
        reduce_mean reduce_max softmax causal_mask layer_norm rms_norm matmul vecmat \
        fused_matmul_bias_relu conv2d max_pool2d upsample embed rope"
            .split(' ')
            .map(str::to_owned);
    let aliases = Aliases::new(ops, [("k_mine".to_owned(), "softmax".to_owned())]);
    StatusFile::parse(text.as_ref(), "status.json", &aliases).map_err(|error| error.to_string())
}

fn cells(text: impl ToString) -> Vec<RecordedCell> {
    let file = parse(text.to_string()).unwrap();
    let cells = file.cells(file.digest, "imported", "2026-10-01T00:00:00Z".parse().unwrap());
    cells.into_iter().map(|(cell, _)| RecordedCell::new(cell.key(), cell)).collect()
}

fn with(mut base: Value, changes: &Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

fn green_row(changes: &Value) -> Value {
    let green = json!({
        "kernel": "relu_cpu", "backend": "cpu", "status": "BIT_IDENTICAL", "bit_identical": true,
        "max_ulp": 0, "total_floats": 4096,
    });
    with(green, changes)
}

fn row(changes: Value) -> RecordedCell {
    cells(json!({ "kernels": [green_row(&changes)] })).remove(0)
}

fn unit(changes: Value) -> RecordedCell {
    let green = json!({
        "name": "k_add", "swipl_sha": "11aa22", "swilgt_sha": "11aa22",
        "migration_source_identical": true,
    });
    cells(json!({ "kernels": [], "migration": { "units": [with(green, &changes)] } })).remove(0)
}

#[test]
fn llamatov_has_its_published_figures() {
    let cells = cells(LLAMATOV);
    let matrix = Matrix::of(&cells, &[]);
    let n = &matrix.summary;
    assert_eq!([n.bit_identical, n.total, n.within_tolerance, n.improved], [21, 22, 1, 1]);
    assert_eq!([n.failed, n.errors, n.floats_compared, n.under_exercised], [0, 0, 493_395, 6]);
    assert_eq!([n.migration_identical, n.migration_total], [21, 21]);
    let states = [JoinState::Both, JoinState::RuntimeOnly, JoinState::EmittedOnly];
    assert_eq!(states.map(|state| matrix.count(state)), [7, 12, 9]);
    assert!(matrix.unmapped.is_empty());
    assert_eq!(parse(LLAMATOV).unwrap().disagreements(&cells), []);
}

#[test]
fn the_oldest_form_has_no_population_and_no_age() {
    let cells = cells(include_str!("fixtures/oldest-form.json"));
    let n = Summary::of(&cells);
    assert_eq!([n.bit_identical, n.total, n.population_unknown, n.age_unknown], [1, 2, 2, 2]);
    assert_eq!(n.newest, None);
    let close = json!(cells[1]);
    assert_eq!([&close["status"], &close["tolerance"]], ["PASS_ULP_TOLERANCE", "ulp:64"]);
    assert_eq!(close["flags"], json!([Flag::PopulationUnknown]));
    assert_eq!(close["measured_at"], Value::Null);
    assert!(!status_file(&cells).contains("passed"));
}

#[test]
fn broken_claims_are_kept_and_never_green() {
    let text = include_str!("fixtures/broken-claims.json");
    let cells = cells(text);
    let names = |wanted: &dyn Fn(&RecordedCell) -> bool| {
        Vec::from_iter(cells.iter().filter(|it| wanted(it)).map(|it| it.cell.finding.kernel()))
    };
    assert_eq!(names(&|it| it.outcome == Outcome::Identical), ["relu_cpu", "relu_cpu"]);
    assert_eq!(
        names(&|it| !it.cell.finding.broken().is_empty()),
        ["abs_cpu", "neg_cpu", "exp_cpu", "silu_cpu", "k_add"]
    );
    assert_eq!(names(&|it| it.cell.finding.op().is_none()), ["<b>k_unknown</b>"]);
    assert_eq!(cells[0].cell.time().unwrap().to_string(), "2026-09-03T06:00:00Z");
    assert_eq!(
        json!(parse(text).unwrap().disagreements(&cells)),
        json!([{ "field": "bit_identical", "header": 6, "rows": 1 }])
    );
}

#[test]
fn a_row_that_contradicts_itself_or_cannot_be_read_says_how() {
    assert_eq!(row(json!({})).outcome, Outcome::Identical);
    let close = json!({ "status": "PASS_WITHIN_64_ULP", "bit_identical": false });
    let backwards = json!({
        "accuracy_class": "IMPROVED", "mean_abs_err_ours": 2.0, "mean_abs_err_stock": 1.0,
        "correctly_rounded_ours": 1, "correctly_rounded_stock": 2,
    });
    for (changes, how) in [
        (json!({ "bit_identical": false }), "`bit_identical` is false"),
        (json!({ "bit_identical": "yes" }), "not true or false"),
        (json!({ "abs_max": 1e-9 }), "show a difference"),
        (json!({ "diverged_count": 1 }), "show a difference"),
        (json!({ "max_ulp": -1 }), "not a count"),
        (json!({ "total_floats": "4,096" }), "not a count"),
        (json!({ "mean_abs_err_ours": 1.0, "mean_abs_err_stock": 2.0 }), "another error"),
        (json!({ "status": "PASS" }), "not a known status"),
        (json!({ "status": null }), "no `status`"),
        (json!({ "status": "ERROR", "measured_status": "BIT_IDENTICAL" }), "was measured as"),
        (json!({ "kernel": null }), "no `kernel`"),
        (json!({ "backend": "rocm" }), "not cpu, cuda, metal or webgpu"),
        (json!({ "outcome": "failed" }), "its outcome is `failed`"),
        (with(close.clone(), &json!({ "max_ulp": 65 })), "beyond its tolerance"),
        (with(close.clone(), &json!({ "diverged_count": 4097 })), "more elements"),
        (with(close, &backwards), "the opposite"),
    ] {
        let broken = row(changes.clone());
        assert_eq!(broken.outcome, Outcome::Error, "{changes}");
        assert!(broken.cell.finding.sentence().contains(how), "{}", broken.cell.finding.sentence());
    }
    let junk = cells(json!({ "kernels": [7, null, green_row(&json!({}))], "migration": [] }));
    let n = Summary::of(&junk);
    assert_eq!([n.total, n.bit_identical, n.migration_total, n.broken], [3, 1, 1, 3]);
}

#[test]
fn a_unit_is_green_only_on_two_hashes_that_agree() {
    let outcome = |changes| unit(changes).outcome;
    assert_eq!(outcome(json!({ "swilgt_sha": "11AA22bb33" })), Outcome::Identical);
    assert_eq!(outcome(json!({ "migration_source_identical": null })), Outcome::Identical);
    let changed = json!({ "swilgt_sha": "99ff", "migration_source_identical": false });
    assert_eq!(outcome(changed), Outcome::Failed);
    for changes in [
        json!({ "swilgt_sha": "11aa23" }),
        json!({ "swilgt_sha": null }),
        json!({ "swipl_sha": "", "swilgt_sha": "" }),
        json!({ "migration_source_identical": false }),
        json!({ "bytes": 0 }),
        // What sha256sum gives for nothing, and for one newline.
        json!({ "swipl_sha": "e3b0c44298fc", "swilgt_sha": "e3b0c44298fc" }),
        json!({ "swipl_sha": "01ba4719c80b", "swilgt_sha": "01ba4719c80b" }),
    ] {
        assert_eq!(outcome(changes.clone()), Outcome::Error, "{changes}");
    }
}

#[test]
fn a_unit_on_several_rows_counts_once_unless_they_disagree() {
    let inline = |shape, after| {
        green_row(&json!({
            "shape": shape, "migration_unit": "llama", "swipl_sha": "11aa", "swilgt_sha": after,
            "migration_source_identical": after == "11aa",
        }))
    };
    let rows = [inline(1, "11aa"), inline(2, "11aa"), inline(3, "22bb")];
    let n = Summary::of(&cells(json!({ "kernels": rows })));
    assert_eq!([n.total, n.migration_identical, n.migration_changed], [3, 1, 1]);
}

#[test]
fn names_map_by_the_row_the_config_and_the_table_and_are_never_guessed() {
    let op = |changes| row(changes).cell.finding.op().map(str::to_owned);
    assert_eq!(op(json!({ "kernel": "gelu_cpu" })).unwrap(), "gelu_erf");
    assert_eq!(op(json!({ "kernel": "gelu_cpu", "op": "gelu_tanh" })).unwrap(), "gelu_tanh");
    assert_eq!(op(json!({ "kernel": "k_mine" })).unwrap(), "softmax");
    assert_eq!(op(json!({ "kernel": "relu_cpu_v2" })), None);
}

#[test]
fn rows_are_read_as_python_writes_them() {
    let text = r#"{"kernels": [{"kernel": "k_exp", "status": "FAIL", "abs_max": NaN, "shape": [8, 64],
        "total_floats": 512.0, "dtype": "torch.bfloat16", "device": "cuda:0", "note": "NaN \" Infinity",
        "mean_abs_err_ours": Infinity, "tolerance": 1e-5, "colour": "green"}]}"#;
    let read = cells(text).remove(0);
    let cell = read.cell.finding.runtime().unwrap();
    assert_eq!((read.outcome, read.cell.finding.broken().len()), (Outcome::Failed, 0));
    assert_eq!((cell.backend, cell.dtype), (Backend::Cuda, Some(Dtype::Bfloat16)));
    assert_eq!((cell.shape.as_deref(), cell.verdict.total_floats), (Some("8x64"), Some(512)));
    assert!(cell.verdict.abs_max.unwrap().0.is_nan());
    assert_eq!(cell.verdict.accuracy_class, AccuracyClass::Unmeasured);
    assert_eq!(cell.verdict.claim.as_ref().unwrap().note.as_deref(), Some("NaN \" Infinity"));
}

#[test]
fn a_time_is_believed_only_if_it_is_one_and_has_come() {
    let time = |generated: Value| {
        let file = json!({ "generated": generated, "kernels": [green_row(&json!({}))] });
        cells(file)[0].cell.time().map(|at| at.to_string())
    };
    for same in
        [json!("2026-09-02 22:06:02"), json!("2026-09-03T00:06:02+02:00"), json!(1_788_386_762)]
    {
        assert_eq!(time(same).unwrap(), "2026-09-02T22:06:02Z");
    }
    for unusable in
        [json!("yesterday"), json!("02/09/2026"), json!(0), json!("2027-01-01T00:00:00Z")]
    {
        assert_eq!(time(unusable), None);
    }
}

#[test]
fn the_digest_follows_the_claims_and_not_the_layout() {
    let digest = |text: String| parse(text).unwrap().digest;
    let original = digest(LLAMATOV.to_owned());
    let mut resaved: Value = serde_json::from_str(LLAMATOV).unwrap();
    resaved["kernels"].as_array_mut().unwrap().reverse();
    resaved["kernels"][0]["max_ulp"] = json!(0.0);
    resaved["passed"] = json!(22);
    assert_eq!(digest(resaved.to_string()), original);
    assert_eq!(digest(format!("\u{feff}{}", LLAMATOV.replace('\n', "\r\n"))), original);
    assert_ne!(digest(LLAMATOV.replace("127951", "127952")), original);
    assert_ne!(digest(LLAMATOV.replace("2026-09-02", "2026-09-03")), original);
}

#[test]
fn what_is_no_status_file_is_refused_with_the_cause() {
    let long = json!({ "kernels": [{ "note": "x".repeat(1 << 20) }] }).to_string();
    let many = json!({ "kernels": vec![0; 100_001] }).to_string();
    for (bytes, cause) in [
        (&b" \n"[..], "is empty"),
        (b"\xff\xfe{\0", "not UTF-8"),
        (b"{\"kernels\": [],\n}", "line 2"),
        (b"{\"kernels\": [], \"kernels\": []}", "comes twice"),
        (b"{\"total\": 3}", "no `kernels` list"),
        (b"[]", "no `kernels` list"),
        (b"{\"format\": \"congruence-audit\"}", "audit export"),
        (&[b'['; 100_000], "not valid JSON"),
        (long.as_bytes(), "256 KiB in row 1"),
        (many.as_bytes(), "the limit is 100000"),
    ] {
        let message = parse(bytes).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
    for cut in (1..LLAMATOV.trim_end().len()).step_by(97) {
        assert!(parse(&LLAMATOV[..cut]).unwrap_err().contains("ends in the middle"), "{cut}");
    }
}
