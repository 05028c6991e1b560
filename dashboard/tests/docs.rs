//! The tables of the two contract pages, and the export's JSON Schema, come from the code.
//! `UPDATE_DOCS=1` rewrites them.

use congruence_numerics::Case;
use congruence_numerics::Op;
use congruence_schema::{
    ALIASES, AccuracyClass, Cause, CauseName, Claim, Compilation, Dtype, Element, Flag, Guard,
    JoinState, MigrationCell, MigrationStatus, Outcome, Pace, RecordedCell, Run, RuntimeCell,
    Samples, Status, Suite, Summary, Sweep, Tile, Timing, Variant, WorstInput,
};
use schemars::{JsonSchema, schema_for};
use serde_json::Value;

/// The meanings of a set of words.
macro_rules! words {
    ($set:ty) => {
        table(
            ["Value", "Meaning"],
            <$set>::ALL.iter().map(|word| [format!("`{word}`"), word.meaning().to_owned()]),
        )
    };
}

#[test]
fn the_cell_contract_is_current() {
    check(
        "CONGRUENCE_SCHEMA.md",
        &[
            ("cell", fields::<RecordedCell>()),
            ("outcome", words!(Outcome)),
            ("runtime", fields::<RuntimeCell>()),
            ("status", words!(Status)),
            ("accuracy", words!(AccuracyClass)),
            ("flags", words!(Flag)),
            ("guards", words!(Guard)),
            ("compilation", fields::<Compilation>()),
            ("sweep", fields::<Sweep>()),
            ("worst-input", fields::<WorstInput>()),
            ("timing", fields::<Timing>()),
            ("samples", fields::<Samples>()),
            ("paces", words!(Pace)),
            ("variants", words!(Variant)),
            ("element", fields::<Element>()),
            ("cause", fields::<Cause>()),
            ("causes", words!(CauseName)),
            ("dtypes", words!(Dtype)),
            ("migration", fields::<MigrationCell>()),
            ("migration-status", words!(MigrationStatus)),
            ("claim", fields::<Claim>()),
            ("run", fields::<Run>()),
            ("summary", fields::<Summary>()),
            ("tile", fields::<Tile>()),
        ],
    );
}

#[test]
fn the_op_mapping_is_current() {
    let aliases = ALIASES.iter().map(|(name, op)| [format!("`{name}`"), format!("`{op}`")]);
    check(
        "OP_MAPPING.md",
        &[
            (
                "ops",
                table(
                    ["Op", "Definition", "Inputs", "Outputs", "Attributes", "Sizes"],
                    Op::all().iter().map(op),
                ),
            ),
            ("aliases", table(["Kernel name", "Op"], aliases)),
            ("states", words!(JoinState)),
            ("suites", words!(Suite)),
            (
                "cases",
                table(["Op", "`normal`", "`ragged`", "`sparse`"], Op::all().iter().map(cases)),
            ),
        ],
    );
}

#[test]
fn the_exports_json_schema_is_current() {
    keep("../docs/export.schema.json", |_| format!("{:#}\n", congruence_ledger::export_schema()));
}

/// Each table stands between `<!-- NAME -->` and `<!-- end -->`.
fn check(file: &str, tables: &[(&str, String)]) {
    keep(file, |written| {
        tables.iter().fold(written.to_owned(), |page, (name, table)| {
            let marker = format!("<!-- {name} -->\n");
            let (before, rest) = page.split_once(&marker).expect(name);
            format!("{before}{marker}{table}{}", &rest[rest.find("<!-- end -->").expect(name)..])
        })
    });
}

fn keep(file: &str, generate: impl FnOnce(&str) -> String) {
    let path = format!("{}/{file}", env!("CARGO_MANIFEST_DIR"));
    let written = std::fs::read_to_string(&path).unwrap();
    let generated = generate(&written);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, generated).unwrap();
    } else {
        assert!(generated == written, "{file} is out of date; run this test with UPDATE_DOCS=1");
    }
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let lines = [headings.join(" | "), ["---"; N].join(" | ")]
        .into_iter()
        .chain(rows.map(|row| row.join(" | ")));
    lines.map(|line| format!("| {line} |\n")).collect()
}

fn fields<T: JsonSchema>() -> String {
    let schema = schema_for!(T).to_value();
    let rows = schema["properties"].as_object().unwrap().iter().map(|(name, field)| {
        let meaning = field["description"].as_str().expect(name).replace('\n', " ");
        [format!("`{name}`"), kind(field, &schema), meaning]
    });
    table(["Field", "Type", "Meaning"], rows)
}

/// A JSON Schema type in a few words.
fn kind(field: &Value, root: &Value) -> String {
    if let Some(reference) = field["$ref"].as_str() {
        return match &reference[1..] {
            "/$defs/Real" => "real".to_owned(),
            pointer => kind(root.pointer(pointer).unwrap(), root),
        };
    }
    let either = |kinds: Vec<String>| kinds.join(" or ");
    match (&field["type"], field["anyOf"].as_array()) {
        (_, Some(options)) => either(options.iter().map(|option| kind(option, root)).collect()),
        (Value::Array(names), _) => {
            either(names.iter().map(|name| name.as_str().unwrap().to_owned()).collect())
        }
        (name, _) if name == "array" => format!("list of {}", kind(&field["items"], root)),
        (name, _) => name.as_str().unwrap().to_owned(),
    }
}

fn op(&op: &Op) -> [String; 6] {
    let signature = op.signature();
    [
        format!("`{op}`"),
        op.meaning().to_owned(),
        listed(signature.inputs.iter().map(ToString::to_string)),
        listed(signature.outputs.iter().map(ToString::to_string)),
        listed(signature.attributes.iter().map(|attribute| format!("`{attribute}`"))),
        listed(op.sizes().into_iter().map(str::to_owned)),
    ]
}

fn cases(&op: &Op) -> [String; 4] {
    let all = Case::quick(op, 0);
    let shapes = |suite| {
        let calls = all.iter().filter(|case| case.suite() == suite).map(Case::blank);
        listed(calls.filter(|call| call.output_place() == 0).map(|call| call.shape_text()))
    };
    [format!("`{op}`"), shapes(Suite::Normal), shapes(Suite::Ragged), shapes(Suite::Sparse)]
}

fn listed(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
