//! Parquet, CSV and JUnit, as other people's programs read them.

use serde_json::{Value, json};

use crate::fleet::{BACKWARD, FORWARD, SHORT, build, collector};
use crate::harness::{Scratch, list};

const HOSTILE: &str = "=cmd|' /C calc'!A0, \"<b>&\"";

/// A green, an amber and a red run, and the built-in kernels of one op.
fn ledger() -> Scratch {
    let scratch = collector(HOSTILE, FORWARD);
    for way in [FORWARD, BACKWARD, SHORT] {
        build(&scratch, way);
        scratch.cells("");
    }
    scratch.write("built-in.toml", "");
    scratch.cells(" --config built-in.toml --op exp --backend cpu,metal");
    scratch
}

#[test]
fn duckdb_gets_the_exports_counts_from_parquet_and_csv() {
    let scratch = ledger();
    let export = scratch.json("export");
    let (n, cells) = (&export["summary"], list(&export["cells"]));
    for (format, name) in [("parquet", HOSTILE.to_owned()), ("csv", format!("'{HOSTILE}"))] {
        assert!(
            scratch.run(&format!("export --format {format} --output t.{format}")).status.success()
        );
        let script = format!(
            "ask = lambda columns, test: duckdb.sql(f\"SELECT {{columns}} FROM 't.{format}' WHERE {{test}}\").fetchall()\n\
             now = \"current AND axis = 'runtime'\"\n\
             result = [ask('count(*), sum(total_floats)', now)[0], dict(ask('outcome, count(*)', now + ' GROUP BY 1')),\n\
             ask('id, status, max_ulp, abs_max', 'true'), ask('DISTINCT collector', \"kernel = 'sum'\")]"
        );
        let Some(read) = scratch.read_with("duckdb", &script) else { return };
        assert_eq!(read[0], json!([n["total"], n["floats_compared"]]));
        for (outcome, count) in [("identical", "bit_identical"), ("failed", "failed")] {
            assert!(read[1][outcome] == n[count] && n[count] != 0, "{outcome}: {}", read[1]);
        }
        let row = |it: &Value| json!([it["id"], it["status"], it["max_ulp"], it["abs_max"]]);
        assert_eq!(read[2], Value::from_iter(cells.iter().map(row)));
        assert_eq!(read[3], json!([[name]]));
    }
}

#[test]
fn junit_fails_each_red_cell_that_is_not_waived() {
    let scratch = ledger();
    let n = scratch.json("export")["summary"].take();
    let count = |field: &str| n[field].as_u64().unwrap();
    let read = || {
        scratch.write("report.xml", scratch.run("export --format junit").stdout);
        let script = "root = xml.etree.ElementTree.parse('report.xml').getroot()\n\
            result = [len(root.findall(f'.//{it}')) for it in ('testcase', 'failure', 'skipped')]\n\
            result += [int(root.get('failures')), any('<b>&' in it.get('name') for it in root)]";
        scratch.read_with("xml.etree.ElementTree", script)
    };
    let (all, failed) = (count("total") + count("migration_total"), count("failed"));
    let skipped = count("skipped") + count("inconclusive");
    read().inspect(|it| assert_eq!(*it, json!([all, failed, skipped, failed, true])));
    scratch.json("waive --kernel sum --owner ops --reason known --expires 1d");
    read().inspect(|it| assert_eq!(*it, json!([all, 0, skipped + failed, 0, true])));
}
