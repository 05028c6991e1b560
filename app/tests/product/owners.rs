//! Who may speak for a collector's name.

use std::process::Output;

use serde_json::{Value, json};

use crate::fleet::{FORWARD, Hub, KERNEL, SHORT, assert_ends, build, collector, string};
use crate::harness::{Scratch, Server, list};

/// Makes a token, with any flags after its name.
fn token(hub: &Hub, args: &str) -> String {
    string(&hub.scratch.json(&format!("token create {args}"))["token"]).to_owned()
}

fn run(hub: &Hub, host: &Scratch, token: &str, args: &str) -> Output {
    hub.client(host, args).env("CONGRUENCE_TOKEN", token).output().unwrap()
}

fn push(hub: &Hub, host: &Scratch, token: &str) -> Output {
    run(hub, host, token, "collect --push URL")
}

fn beat(server: &Server, token: &str, collector: &str, schedule: &str) -> u16 {
    let body = json!({ "collector": collector, "every_seconds": 60, "schedule": schedule });
    server.ask("POST", "/api/v1/heartbeats", Some(&format!("Bearer {token}")), &body.to_string()).0
}

fn is_red(server: &Server, collector: &str) -> bool {
    let cells = server.json(&format!("/api/v1/cells?collector={collector}"))["cells"].take();
    list(&cells).iter().any(|cell| cell["outcome"] == "failed")
}

fn schedule(server: &Server) -> Value {
    server.json("/api/v1/collectors")["collectors"][0]["heartbeat"]["schedule"].take()
}

#[test]
fn another_token_changes_neither_a_collectors_cells_nor_its_schedule() {
    let hub = Hub::new();
    let (server, other) = (hub.start(""), token(&hub, "other"));
    assert_ends(&push(&hub, &collector("gpu-1", SHORT), &hub.token), 0, "");
    assert_eq!(beat(&server, &hub.token, "gpu-1", "nightly"), 204);

    let copy = collector("gpu-1", FORWARD);
    assert_ends(&push(&hub, &copy, &other), 2, "it is not its owner, the token \"lab\"");
    assert_eq!(beat(&server, &other, "gpu-1", "yearly"), 403);
    hub.scratch.json("token revoke lab");
    assert_ends(&push(&hub, &copy, &other), 2, "--collector \"gpu-1\"");
    assert!(is_red(&server, "gpu-1") && schedule(&server) == "nightly");

    // The refused runs hold up none that it makes under a name of its own.
    copy.config(&format!("name = 'gpu-2'\n{KERNEL}"));
    assert_ends(&push(&hub, &copy, &other), 2, "Still queued");
    assert_eq!(list(&server.json("/api/v1/runs?collector=gpu-2")["runs"]).len(), 1);
}

#[test]
fn a_name_is_taken_by_a_heartbeat_or_by_a_token_that_was_made_for_it() {
    let hub = Hub::new();
    let server = hub.start("");
    let [early, named, _] = ["early", "gpu-2", "some --collector gpu-3"].map(|it| token(&hub, it));
    assert_eq!(beat(&server, &early, "gpu-1", "nightly"), 204);
    for name in ["gpu-1", "gpu-2", "gpu-3"] {
        assert_eq!(beat(&server, &hub.token, name, "yearly"), 403, "{name}");
        assert_ends(&push(&hub, &collector(name, FORWARD), &hub.token), 2, "is not its owner");
    }
    assert_eq!(schedule(&server), "nightly");
    assert_ends(&push(&hub, &collector("gpu-1", FORWARD), &early), 0, "");
    assert_ends(&push(&hub, &collector("gpu-2", FORWARD), &named), 0, "");
}

#[test]
fn a_restored_host_and_a_rotated_token_go_on() {
    let hub = Hub::new();
    let server = hub.start("");
    assert_ends(&push(&hub, &collector("gpu-1", SHORT), &hub.token), 0, "");

    // It has lost its ledger and its key, and its token is made again under the same name.
    hub.scratch.json("token revoke lab");
    let host = collector("gpu-1", FORWARD);
    assert_ends(&push(&hub, &host, &token(&hub, "lab")), 0, "");
    assert!(!is_red(&server, "gpu-1"));

    // Under another name, its key vouches for it once the old token has ended.
    let renamed = token(&hub, "renamed");
    build(&host, SHORT);
    assert_ends(&push(&hub, &host, &renamed), 2, "is not its owner");
    hub.scratch.json("token revoke lab");
    assert_ends(&run(&hub, &host, &renamed, "push URL"), 0, "");
    assert!(is_red(&server, "gpu-1") && beat(&server, &renamed, "gpu-1", "nightly") == 204);
}

#[test]
fn shards_may_have_a_token_each_and_another_collectors_shard_is_none_of_theirs() {
    let hub = Hub::new();
    let server = hub.start("");
    let shard = |name, index, token: &str| {
        let args = format!("collect --shard {index}/2 --group night --push URL");
        run(&hub, &collector(name, FORWARD), token, &args)
    };
    let incomplete = || list(&server.json("/api/v1/collectors")["incomplete_groups"]).len();
    let node = token(&hub, "node --collector cluster");
    assert_ends(&shard("cluster", 0, &node), 0, "");
    assert_ends(&shard("elsewhere", 1, &node), 2, "is only for [\"cluster\"]");
    assert_ends(&shard("elsewhere", 1, &hub.token), 0, "");
    assert_eq!(incomplete(), 2);
    assert_ends(&shard("cluster", 1, &token(&hub, "next --collector cluster")), 0, "");
    assert_eq!(incomplete(), 1);
    assert_eq!(hub.scratch.json("verify")["verified"], true);
}

#[test]
fn the_servers_own_collector_and_a_pushing_one_cannot_replace_each_other() {
    let hub = Hub::new();
    let server = hub.start("");
    hub.scratch.config(&format!("name = 'hub'\n{KERNEL}"));
    build(&hub.scratch, SHORT);
    hub.scratch.json("collect");
    assert_ends(&push(&hub, &collector("hub", FORWARD), &hub.token), 2, "the server itself");
    assert!(is_red(&server, "hub") && beat(&server, &hub.token, "hub", "yearly") == 403);

    assert_ends(&push(&hub, &collector("gpu-1", SHORT), &hub.token), 0, "");
    hub.scratch.config(&format!("name = 'gpu-1'\n{KERNEL}"));
    build(&hub.scratch, FORWARD);
    assert_ends(&hub.scratch.run("collect"), 2, "belongs to the token \"lab\"");
    assert!(is_red(&server, "gpu-1"));
    hub.scratch.json("token revoke lab");
    hub.scratch.json("collect");
    assert!(!is_red(&server, "gpu-1"));
}

#[test]
fn a_name_in_a_ledger_of_an_earlier_format_is_bound_too() {
    let hub = Hub::new();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../ledger/tests/fixtures");
    std::fs::copy(format!("{fixtures}/format-5.db"), hub.scratch.path("congruence.db")).unwrap();
    hub.scratch.json("checkpoint --new-key lost");
    let (server, new) = (hub.start(""), token(&hub, "new"));
    let runs = server.json("/api/v1/runs")["runs"].take();
    assert!(list(&runs).iter().any(|run| run["token"].is_string()), "{runs}");
    for run in list(&runs) {
        assert_eq!(beat(&server, &new, string(&run["collector"]), "yearly"), 403, "{run}");
    }
}
