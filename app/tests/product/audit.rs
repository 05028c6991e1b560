//! `export`, `verify` and `checkpoint`, the signing key, and the second verifier.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use congruence_schema::Hash;
use serde_json::{Value, json};

use crate::bad_input::assert_refused;
use crate::fleet::{BACKWARD, FORWARD, Hub, SHORT, assert_ends, build, collector, entries, string};
use crate::harness::{Scratch, have_program, json_of, list, says, text};

/// A server's ledger with pushes, samples, built-in kernels, an import, a waiver and a retirement.
fn varied() -> Hub {
    let (hub, lab) = (Hub::new(), collector("lab", FORWARD));
    let _server = hub.start("");
    for (way, more) in [(FORWARD, ""), (BACKWARD, " --seed fresh"), (SHORT, " --shard 0/1")] {
        build(&lab, way);
        json_of(&mut hub.client(&lab, &format!("collect --json --push URL{more}")));
    }
    hub.scratch.write("status.json", crate::import::LLAMATOV);
    hub.scratch.json("import status.json");
    hub.scratch.json("collect --op relu,exp --backend cpu,cuda,metal");
    hub.scratch.json("waive --kernel sum --status FAIL --owner ops --reason known --expires 30d");
    hub.scratch.json("retire --op relu --reason renamed");
    hub
}

pub fn python_verifier(scratch: &Scratch, file: &str, key: &str) -> Output {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/verifier/verify.py");
    // -S leaves out every package that is not the standard library's.
    let mut python = Command::new("python3");
    python.args(["-B", "-S", script, "--key", key]).arg(scratch.path(file)).output().unwrap()
}

#[test]
fn an_auditor_needs_only_the_export_and_two_verifiers_agree_on_it() {
    let (hub, auditor) = (varied(), Scratch::new());
    let key = hub.scratch.json("checkpoint")["fingerprint"].take();
    for filter in ["", " --op reduce_sum", " --from 2001-01-01 --op exp"] {
        let bytes = hub.scratch.run(&format!("export{filter}")).stdout;
        let export: Value = serde_json::from_slice(&bytes).unwrap();
        auditor.write("audit.json", &bytes);
        auditor
            .write("forged.json", text(&bytes).replacen(r#""max_ulp":"#, r#""max_ulp":1,"x":"#, 1));
        let verified = auditor.json(&format!("verify audit.json --key {}", string(&key)));
        assert!(verified["signer_checked"] == true && verified["summary"] == export["summary"]);
        assert_ends(&auditor.run("verify forged.json"), 1, "is shown in `cells` with another");
        if have_program("python3") {
            let second = python_verifier(&auditor, "audit.json", string(&key));
            assert_ends(&second, 0, "verified");
            let second: Value = serde_json::from_slice(&second.stdout).unwrap();
            let counts = export["summary"].as_object().unwrap().iter().filter(|it| it.1.is_u64());
            counts.for_each(|(name, count)| assert_eq!(&second["summary"][name], count, "{name}"));
            assert_ends(&python_verifier(&auditor, "forged.json", string(&key)), 1, "entry");
            assert_ends(&python_verifier(&auditor, "audit.json", "SHA256:other"), 1, "key");
        }
        let schema = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/export.schema.json");
        let script = format!(
            "check = jsonschema.Draft202012Validator(json.load(open({schema:?})))\n\
             export = json.load(open('audit.json'))\n\
             result = [[it.message for it in check.iter_errors(export)], check.is_valid(export | {{'cells': [{{}}]}})]"
        );
        auditor.read_with("jsonschema", &script).inspect(|it| assert_eq!(*it, json!([[], false])));
    }

    let export = hub.scratch.json("export");
    for kind in ["token_created", "received", "sample", "shard", "waived", "retired"] {
        assert!(!entries(&export, kind).is_empty(), "{kind}");
    }
    let (whole, hash) = (export.to_string(), Hash::of(&hub.token).to_string());
    assert!(!whole.contains(&hub.token) && !whole.contains(&hash));
    assert_eq!(export["summary"], hub.start("").json("/api/v1/matrix")["summary"]);
}

#[test]
fn the_second_verifier_refuses_each_forged_part_of_an_export() {
    if !have_program("python3") {
        return;
    }
    let released = include_str!("../../../ledger/tests/fixtures/format-5.json");
    let (scratch, released) = (Scratch::new(), serde_json::from_str::<Value>(released).unwrap());
    let forgeries: [fn(&mut Value); 8] = [
        |it| drop(it["entries"].as_array_mut().unwrap().remove(4)),
        |it| drop(it["entries"].as_array_mut().unwrap().pop()),
        |it| it["entries"].as_array_mut().unwrap().swap(4, 5),
        |it| it["entries"][4]["bytes"] = json!(format!("{} ", string(&it["entries"][4]["bytes"]))),
        |it| it["entries"][4]["proof"] = it["entries"][9]["proof"].clone(),
        |it| it["summary"]["failed"] = json!(0),
        |it| drop(it["current"].as_array_mut().unwrap().pop()),
        |it| it["checkpoint"] = json!(format!("x{}", string(&it["checkpoint"]))),
    ];
    let verify = |export: &Value| {
        scratch.write("audit.json", export.to_string());
        python_verifier(&scratch, "audit.json", string(&released["public_key"]))
    };
    assert_ends(&verify(&released), 0, r#""verified": true"#);
    for forge in forgeries {
        let mut export = released.clone();
        forge(&mut export);
        assert_ends(&verify(&export), 1, r#""verified": false"#);
    }
}

#[test]
fn a_filtered_export_says_what_it_left_out() {
    let scratch = collector("lab", SHORT);
    let red = scratch.cells("").len();
    build(&scratch, FORWARD);
    let run = scratch.json("collect")["run"]["id"].take();
    let output = scratch.run(&format!("export --run {:.8} --output part.json", string(&run)));
    assert_ends(&output, 0, "Left out:");
    let left_out = scratch.json("verify part.json")["left_out"].take();
    assert!(left_out["runs"] == 1 && left_out["failed_or_errors"] == red, "{left_out}");
    assert_ends(&scratch.run("verify part.json"), 0, "left out");
    assert_refused(&scratch, "export --to 2001-01-01", "has no cell for before 2001-01-02");
    assert_refused(&scratch, "export --op reduce_summ", "the nearest is `reduce_sum`");
    assert_refused(&scratch, "export --run 00000000", "00000000");
}

#[test]
fn a_checkpoint_kept_elsewhere_catches_a_roll_back_and_a_rewrite() {
    let scratch = collector("lab", FORWARD);
    scratch.cells("");
    let backup = std::fs::read(scratch.path("congruence.db")).unwrap();
    scratch.write("first.txt", scratch.run("checkpoint").stdout);
    scratch.cells(" --seed 1");
    let second = scratch.run("checkpoint").stdout;
    scratch.write("second.txt", format!("\u{feff}{}", text(&second).replace('\n', "\r\n")));
    scratch.write("audit.json", scratch.run("export").stdout);
    for args in ["--since first.txt", "--since second.txt", "audit.json --since first.txt"] {
        assert_ends(&scratch.run(&format!("verify {args}")), 0, "it extends the checkpoint");
    }

    scratch.write("congruence.db", backup);
    assert_ends(&scratch.run("verify"), 0, "VERIFIED");
    assert_ends(&scratch.run("verify --since second.txt"), 1, "it was rolled back");
    scratch.cells(" --seed 2");
    scratch.cells(" --seed 3");
    assert_ends(&scratch.run("verify --since first.txt"), 0, "VERIFIED");
    assert_ends(&scratch.run("verify --since second.txt"), 1, "it was rewritten");
}

#[test]
fn the_key_is_its_owners_alone_and_a_lost_one_is_replaced_in_the_open() {
    let scratch = collector("lab", FORWARD);
    scratch.cells("");
    let key = scratch.path("congruence.db.key");
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    scratch.write("old.pub", scratch.run("checkpoint --public-key").stdout);
    assert_refused(&scratch, "export --output congruence.db.key", "key");

    std::fs::rename(&key, scratch.path("elsewhere")).unwrap();
    assert_refused(&scratch, "collect", "congruence.db.key is missing");
    json_of(scratch.command("collect --json").env("CONGRUENCE_KEY_FILE", "elsewhere"));
    assert_ends(&scratch.run("verify --key old.pub"), 0, "the key that was given");

    scratch.json("checkpoint --new-key lost");
    scratch.cells("");
    assert_ends(&scratch.run("verify"), 0, "key changed");
    assert_ends(&scratch.run("verify --key old.pub"), 1, "not the key that was given");
}

#[test]
fn what_cannot_be_verified_is_neither_passed_nor_failed() {
    let scratch = collector("lab", FORWARD);
    scratch.cells("");
    let export = scratch.run("export").stdout;
    scratch.write("half.json", &export[..export.len() / 2]);
    scratch.write("status.json", scratch.run("export --format status").stdout);
    scratch.write("newer.json", text(&export).replacen(r#"version": 7"#, r#"version": 99"#, 1));
    for (args, cause) in [
        ("half.json", "cut short"),
        ("status.json", "neither an audit export nor a receipt"),
        ("newer.json", "it has format 99"),
        ("gone.json", "gone.json cannot be read"),
        ("--ledger gone.db", "does not exist"),
        ("--key gone.pub", "--key names no file with a key"),
        ("--since status.json", "is not a signed checkpoint"),
    ] {
        assert_refused(&scratch, &format!("verify {args}"), cause);
    }
}

#[test]
fn another_ledgers_export_comes_in_as_claims() {
    let (theirs, ours) = (collector("lab", SHORT), Scratch::new());
    let count = theirs.cells("").len();
    ours.write("audit.json", theirs.run("export").stdout);
    assert_eq!(ours.json("import audit.json")["added"], count);
    assert_eq!(ours.json("import audit.json")["added"], 0);
    let export = ours.json("export");
    assert!(export["summary"]["failed"] == count && export["summary"]["claimed"] == count);
    assert!(list(&export["cells"]).iter().all(|it| says(&it["claim"], "audit.json")));
}

/// The ledger verifies, and the Python verifier works out the same current cells from its export.
pub fn assert_both_verifiers_pass(scratch: &Scratch) {
    scratch.write("audit.json", scratch.run("export").stdout);
    let key = scratch.json("verify audit.json")["public_key"].take();
    assert_eq!(scratch.json("verify")["verified"], true);
    assert_ends(&python_verifier(scratch, "audit.json", string(&key)), 0, "");
}

#[test]
fn rebuild_brings_back_cells_that_the_query_tables_have_lost() {
    let lab = collector("lab", SHORT);
    let cells = lab.cells("").len();
    let damage = "sqlite3.connect('congruence.db').executescript('DELETE FROM keys; DELETE FROM sections'); result = 0";
    if lab.read_with("sqlite3", damage).is_none() {
        return;
    }
    assert_ends(&lab.run("verify"), 1, "`history`");
    assert_eq!(lab.json("rebuild")["rebuilt"], true);
    assert_eq!(lab.json("cells")["total"], cells);
    assert_refused(&Scratch::new(), "rebuild", "does not exist");
}
