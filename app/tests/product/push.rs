//! Tokens, the queue, HTTPS, and pushes that a server must turn away.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use congruence_schema::Hash;
use serde_json::{Value, json};

use crate::audit::assert_both_verifiers_pass;
use crate::bad_input::assert_refused;
use crate::fleet::{FORWARD, Hub, KERNEL, SHORT, assert_ends, build, collector, entries, string};
use crate::harness::{Scratch, Server, have_program, json_of, list, text, wait_for};

#[test]
fn a_run_stays_queued_until_the_server_has_it_and_a_repeat_adds_nothing() {
    let (hub, lab) = (Hub::new(), collector("gpu-1", SHORT));
    assert_ends(&hub.client(&lab, "collect --push URL").output().unwrap(), 2, "Still queued");
    assert_eq!(list(&lab.json("runs")["queued"]).len(), 1);

    let server = hub.start("");
    let pushed =
        json_of(&mut hub.client(&lab, "collect --seed 1 --push URL --json"))["push"].take();
    assert!(list(&pushed["delivered"]).len() == 2 && pushed["queued"] == json!([]), "{pushed}");
    hub.assert_holds(&[&lab]);
    let runs = server.json("/api/v1/runs?collector=gpu-1")["runs"].take();
    let key = lab.json("checkpoint")["public_key"].take();
    assert!(list(&runs).iter().all(|run| run["token"] == "lab" && run["signer"] == key), "{runs}");

    let again = json_of(&mut hub.client(&lab, "push URL --all --json"));
    assert!(
        again["delivered"] == pushed["delivered"] && again["checkpoint"] == pushed["checkpoint"]
    );
}

#[test]
fn a_run_is_on_the_pages_once_it_is_acknowledged_however_busy_they_are() {
    let (hub, lab, done) = (Hub::new(), collector("gpu-1", FORWARD), AtomicBool::new(false));
    let server = hub.start("");
    let seen = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                server.page("/wall");
            }
        });
        let seen = [SHORT, FORWARD, SHORT].map(|way| {
            build(&lab, way);
            let pushed = hub.client(&lab, "collect --push URL").output().unwrap().status.success();
            (pushed, server.get("/wall").1.contains("outside the tolerance"))
        });
        done.store(true, Ordering::Relaxed);
        seen
    });
    assert_eq!(seen, [(true, true), (true, false), (true, true)]);
}

#[test]
fn a_generators_texts_and_pin_go_with_its_run() {
    let (hub, lab) = (Hub::new(), Scratch::new());
    lab.config("[[migration]]\nname = 'port'\nafter = { file = 'new.cu' }");
    lab.write("new.cu", "__global__ void k_relu(float* x) { x[0] = 1; }\n");
    lab.json("pin port --reason first");
    lab.write("new.cu", "__global__ void k_relu(float* x) { x[0] = 2; }\n");
    let server = hub.start("");
    let run = json_of(&mut hub.client(&lab, "collect --push URL --json"));
    let page = server.page(&format!("/cell/{}", string(&run["cells"][0]["id"])));
    assert!(page.contains("x[0] = 1;") && page.contains("x[0] = 2;"), "{page}");
    assert_eq!(hub.scratch.json("verify")["summary"]["migration_changed"], 1);
}

#[test]
fn every_write_needs_a_token_in_force() {
    let (hub, lab) = (Hub::new(), collector("gpu-1", FORWARD));
    let server = hub.start("");
    let token = |args: &str| hub.scratch.json(&format!("token create {args}"))["token"].take();
    let [brief, viewer, gone] = ["brief --expires 2s", "viewer --read-only", "gone"].map(token);
    hub.scratch.json("token revoke gone");
    let state = || hub.scratch.json("token list")["tokens"][1]["state"].take();
    wait_for("the expiry", || (state() == "expired").then_some(()));
    assert_refused(&Scratch::new(), "token list", "does not exist");
    assert_ends(&hub.scratch.run("token create lab"), 2, "lab");

    let size = server.json("/healthz")["entries"].take();
    let bearer = |token: &Value| Some(format!("Bearer {}", string(token)));
    for (who, status, cause) in [
        (None, 401, "needs a token"),
        (bearer(&json!("guess")), 401, "not one of this server's"),
        (bearer(&brief), 401, "is expired"),
        (bearer(&gone), 401, "is revoked"),
        (bearer(&viewer), 403, "is read-only"),
        (Some(basic(&hub.token)), 401, "needs a token"),
    ] {
        for path in ["/api/v1/runs", "/api/v1/heartbeats", "/api/v1/check"] {
            let answer = server.ask("POST", path, who.as_deref(), "{}");
            assert!(answer.0 == status && answer.1.contains(cause), "{path}: {answer:?}");
        }
    }
    let mut refused = hub.client(&lab, "collect --push URL");
    assert_ends(&refused.env("CONGRUENCE_TOKEN", string(&gone)).output().unwrap(), 2, "is revoked");
    assert_eq!(server.json("/healthz")["entries"], size);
    json_of(&mut hub.client(&lab, "push URL --json"));
    hub.assert_holds(&[&lab]);

    let file = std::fs::read(hub.scratch.path("congruence.db")).unwrap();
    assert!(!file.windows(hub.token.len()).any(|it| it == hub.token.as_bytes()));
}

fn basic(token: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("anyone:{token}")))
}

#[test]
fn a_private_server_shows_nothing_without_a_token() {
    let hub = Hub::new();
    let server = hub.start(" --private");
    let viewer = hub.scratch.json("token create viewer --read-only")["token"].take();
    for path in ["/", "/wall", "/status.json", "/metrics", "/api/v1/export", "/api/v1/cells"] {
        assert_eq!(server.get(path).0, 401, "{path}");
        for who in [hub.bearer(), basic(string(&viewer))] {
            assert_eq!(server.ask("GET", path, Some(&who), "").0, 200, "{path}");
        }
    }
    assert_eq!(server.get("/healthz").0, 200);
}

#[test]
fn https_delivers_only_to_a_server_that_is_trusted() {
    if !have_program("openssl") {
        return;
    }
    let (mut hub, lab) = (Hub::new(), collector("gpu-1", FORWARD));
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    for rest in [
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        let mut openssl = Command::new("openssl");
        openssl.args(new.split(' ').chain(rest.split(' '))).current_dir(hub.scratch.path(""));
        assert_ends(&openssl.output().unwrap(), 0, "");
    }
    assert_ends(&hub.scratch.run(&hub.serving(" --tls-cert cert.pem --tls-key ca.key")), 2, "key");
    let server = hub.start(" --tls-cert cert.pem --tls-key key.pem");
    hub.url.clone_from(&server.url);
    assert!(hub.url.starts_with("https://"));

    assert_ends(&hub.client(&lab, "collect --push URL").output().unwrap(), 2, "SSL_CERT_FILE");
    json_of(hub.client(&lab, "push URL --json").env("SSL_CERT_FILE", hub.scratch.path("ca.pem")));
    hub.assert_holds(&[&lab]);
}

/// A push of any entries as a run's, under a collector's own key.
fn signed(collector: &Scratch, run: &str, entries: &[String]) -> Value {
    let key = std::fs::read_to_string(collector.path("congruence.db.key")).unwrap();
    let (private, public) = key.trim().split_once('\n').unwrap();
    let leaves = Vec::from_iter(entries.iter().map(|it| Hash::of_leaf(it.as_bytes())));
    let words = format!("congruence push v1\n{}\n", json!({ "run": run, "leaves": leaves }));
    let mut note = signed_note::Note::new(words.as_bytes(), &[]).unwrap();
    note.add_sigs(&[&signed_note::StandardSigner::new(private).unwrap()]).unwrap();
    json!({ "signer": public, "note": text(&note.to_bytes()), "entries": entries })
}

fn post(hub: &Hub, server: &Server, body: &str) -> (u16, Value) {
    let (status, answer) = server.ask("POST", "/api/v1/runs", Some(&hub.bearer()), body);
    (status, serde_json::from_str(&answer).unwrap())
}

#[test]
fn a_bad_push_is_refused_with_its_cause_and_stores_nothing() {
    let (hub, lab) = (Hub::new(), collector("gpu-1", FORWARD));
    let run = lab.json("collect")["run"]["id"].take();
    let export = lab.json("export");
    let sound =
        Vec::from_iter(list(&export["entries"]).iter().map(|it| string(&it["bytes"]).to_owned()));
    let (last, server) = (sound.len() - 1, hub.start(""));
    let size = server.json("/healthz")["entries"].take();

    let push = |entries: &[String]| signed(&lab, string(&run), entries);
    let with = |at: usize, field: &str, value: Value| {
        let mut entries = sound.clone();
        let mut entry: Value = serde_json::from_str(&entries[at]).unwrap();
        entry[field] = value;
        entries[at] = entry.to_string();
        push(&entries).to_string()
    };
    let unsigned = |field: &str, value: Value| {
        let mut push = push(&sound);
        *push.pointer_mut(field).unwrap() = value;
        push.to_string()
    };
    let token = entries(&hub.scratch.json("export"), "token_created")[0].to_string();
    for (body, status, cause) in [
        ("{}".to_owned(), 400, "not a push"),
        (push(&sound).to_string()[..500].to_owned(), 400, "not JSON"),
        (" ".repeat((16 << 20) + 1), 413, "limit"),
        (push(&[]).to_string(), 400, "needs 1 to 4096"),
        (push(&vec![String::new(); 4097]).to_string(), 400, "needs 1 to 4096"),
        (unsigned("/entries/1", json!(sound[2])), 400, "is not the one that was signed"),
        (
            unsigned("/signer", hub.scratch.json("checkpoint")["public_key"].take()),
            400,
            "no valid signature",
        ),
        (push(&[&sound[..2], &sound[1..]].concat()).to_string(), 400, "repeats an earlier one"),
        (push(&sound[1..]).to_string(), 400, "has no opening here"),
        (push(&[sound[0].clone(), token]).to_string(), 400, "only the server's own verbs"),
        (with(1, "max_ulp", json!(5)), 400, "contradicts itself"),
        (with(1, "total_floats", json!(0)), 400, "contradicts itself"),
        (with(1, "collector", json!("other")), 400, "has a cell of"),
        (with(1, "measured_at", json!("2999-01-01T00:00:00Z")), 400, "set the clocks"),
        (with(1, "sample", run.clone()), 400, "and lacks it"),
        (with(1, "colour", json!("green")), 400, "this server does not know"),
        (with(1, "reason", json!("x".repeat(1 << 20))), 400, "over the limit"),
        (with(last, "cells", json!(99)), 400, "closes with 99 cells"),
    ] {
        let answer = post(&hub, &server, &body);
        assert!(
            answer.0 == status && string(&answer.1["error"]).contains(cause),
            "{cause}: {answer:?}"
        );
        assert_eq!(server.json("/healthz")["entries"], size, "{cause}");
    }

    // Only whoever began a run may go on with it.
    assert_eq!(post(&hub, &server, &push(&sound[..2]).to_string()).1["added"], 2);
    let stranger = Hub::new();
    let theirs = hub.scratch.json("token create stranger")["token"].take();
    let rest = signed(&stranger.scratch, string(&run), &sound[2..]).to_string();
    let answer =
        server.ask("POST", "/api/v1/runs", Some(&format!("Bearer {}", string(&theirs))), &rest);
    assert!(answer.0 == 400 && answer.1.contains("begun by someone else"), "{answer:?}");
    assert_eq!(post(&hub, &server, &push(&sound).to_string()).1["added"], sound.len() - 2);
    hub.assert_holds(&[&lab]);
}

#[test]
fn shards_cover_a_plan_once_and_a_missing_one_is_reported() {
    let (hub, args) = (Hub::new(), "collect --op exp,relu,matmul --backend cpu,cuda");
    let server = hub.start("");
    let keys = |cells: &Value| {
        let mut keys = Vec::from_iter(list(cells).iter().map(|it| it["key"].to_string()));
        keys.sort();
        keys
    };
    let whole = Scratch::new().json(args)["cells"].take();
    let mut measured = 0;
    for (index, missing) in [(2, json!([0, 1])), (0, json!([1])), (1, Value::Null)] {
        let shard = format!("{args} --shard {index}/3 --group night --push URL --json");
        let run = json_of(&mut hub.client(&Scratch::new(), &shard));
        measured += list(&run["cells"]).iter().filter(|it| it["outcome"] != "skipped").count();
        assert_eq!(server.json("/api/v1/collectors")["incomplete_groups"][0]["missing"], missing);
        assert_eq!(server.page("/wall").contains("Group night"), !missing.is_null());
    }
    assert_eq!(keys(&server.json("/api/v1/cells")["cells"]), keys(&whole));
    assert_eq!(measured, list(&whole).iter().filter(|it| it["outcome"] != "skipped").count());
    assert_refused(&Scratch::new(), "collect --shard 3/3", "the last is 2/3");
}

#[test]
fn a_gate_asks_of_a_shard_its_own_cases_and_whatever_no_shard_takes() {
    for (filters, code) in [("--suite normal,ragged", 0), ("--dtype f32,f16", 1)] {
        let run = |more: &str| {
            let args = format!("collect --op relu --backend cpu {filters} --fail-on fail{more}");
            Scratch::new().verdict(&args).0
        };
        let worst = (0..4).map(|index| run(&format!(" --shard {index}/4"))).max();
        assert_eq!((run(""), worst), (code, Some(code)), "{filters}");
    }
}

#[test]
fn a_slow_clock_and_a_new_ledger_hide_no_failure_and_a_late_push_replaces_nothing() {
    let (hub, Some(faketime)) = (Hub::new(), crate::clock::faketime()) else { return };
    let [first, late, slow] = [FORWARD, FORWARD, SHORT].map(|way| collector("lab", way));
    let server = hub.start("");
    let slowly = |args: &str| {
        let mut command = hub.client(&slow, args);
        command.envs([faketime.clone()]).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        command.env("FAKETIME", "-1h").output().unwrap()
    };
    let count = |outcome| server.json(&format!("/api/v1/cells?outcome={outcome}"))["total"].take();
    json_of(&mut hub.client(&first, "collect --push URL --json"));
    late.json("collect");
    assert_ends(&slowly("collect --push URL"), 0, "minutes behind the server's");
    let failed = slow.json("cells --outcome failed")["total"].take();
    assert!(failed != 0 && count("failed") == failed);
    let diff = crate::import::words(&server.page("/diff"));
    assert!(diff.contains(&format!("{failed} regression")), "{diff}");

    // This green run was measured before the red one, though it is dated later.
    json_of(&mut hub.client(&late, "push URL --all --json"));
    assert_eq!(count("failed"), failed);
    assert!(server.page("/wall").contains(&format!("{failed} broke")));
    assert_eq!(server.json("/api/v1/runs")["runs"][0]["id"], slow.json("runs")["runs"][0]["id"]);

    // A kernel that no longer runs says so under another key.
    slow.write("x.npy", "no tensor");
    slow.config(&format!("name = 'lab'\n{}", KERNEL.replace("suites = ", "files = ['x.npy']\n#")));
    json_of(&mut hub.client(&first, "collect --push URL --json"));
    assert_ends(&slowly("collect --push URL"), 0, "Pushed 1 run");
    assert_eq!([count("failed"), count("error")], [0, 1]);
    assert_both_verifiers_pass(&hub.scratch);
}

#[test]
fn the_default_diff_follows_the_order_of_measurement_after_a_clock_is_set_back() {
    let (lab, Some(faketime)) = (collector("lab", FORWARD), crate::clock::faketime()) else {
        return;
    };
    lab.json("collect");
    build(&lab, SHORT);
    let mut slow = lab.command("collect --json");
    json_of(
        slow.envs([faketime]).envs([("FAKETIME", "-1h"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]),
    );
    let failed = lab.json("cells --outcome failed")["total"].take();
    let diff = crate::import::words(&lab.serve().page("/diff"));
    assert!(failed != 0 && diff.contains(&format!("{failed} regression")), "{diff}");
}

#[test]
fn retiring_a_key_that_the_server_never_saw_hides_no_other_hosts_first_cell() {
    let (hub, mine, theirs) = (Hub::new(), collector("gpu-1", FORWARD), collector("gpu-2", SHORT));
    let server = hub.start("");
    theirs.json("collect");
    let red = theirs.json("cells --outcome failed");
    let run = mine.json("collect")["run"]["id"].take();
    let export = mine.json("export");
    let opening = string(&export["entries"][0]["bytes"]).to_owned();
    let (key, now) = (&red["cells"][0]["key"], &export["generated"]);
    let retired =
        json!({ "format": 6, "entry": "retired", "key": key, "retired_at": now, "reason": "gone" });
    let push = signed(&mine, string(&run), &[opening, retired.to_string()]);
    assert_eq!(post(&hub, &server, &push.to_string()).1["added"], 1);

    json_of(&mut hub.client(&theirs, "push URL --all --json"));
    assert_eq!(server.json("/api/v1/cells?outcome=failed")["total"], red["total"]);
    assert_both_verifiers_pass(&hub.scratch);
}
