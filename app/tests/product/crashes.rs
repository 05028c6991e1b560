//! Kills, restarts, a full disk and a locked file. No acknowledged run is lost or doubled.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use congruence_schema::Hash;
use serde_json::Value;

use crate::fleet::{BACKWARD, Hub, assert_ends, collector, entries};
use crate::harness::{BINARY, Running, Scratch, Server, have_program, json_of, list, wait_for};

fn spawn(command: &mut Command) -> Running {
    Running(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap())
}

/// What a process printed, if it came that far.
fn finish(mut process: Running) -> Value {
    let mut printed = String::new();
    process.0.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    process.0.wait().unwrap();
    serde_json::from_str(&printed).unwrap_or_default()
}

fn time(command: &mut Command) -> Duration {
    let began = Instant::now();
    command.output().unwrap();
    began.elapsed()
}

/// `CONGRUENCE_TEST_KILLS` sets their number. A kill counts only if it cut a collection or a push short.
#[test]
fn kills_at_random_moments_lose_and_double_nothing() {
    let due = std::env::var("CONGRUENCE_TEST_KILLS").map_or(24, |it| it.parse().unwrap());
    let (hub, lab) = (Hub::new(), collector("gpu-1", BACKWARD));
    let mut server = hub.start("");
    let collect = |seed: u32| hub.client(&lab, &format!("collect --seed {seed} --push URL --json"));
    let queue = |seed: u32| collect(seed).env_remove("CONGRUENCE_TOKEN").output().unwrap();
    let push = || hub.client(&lab, "push URL --json");
    let collecting = time(&mut collect(0)).min(time(&mut collect(0)));
    queue(0);
    let pushing = time(&mut push());

    let (mut kills, mut acknowledged) = ([0; 3], Vec::new());
    for round in 1.. {
        // In turn: a collector that measures, one that pushes, and the server under a push.
        let victim = kills.iter().sum::<usize>() % 3;
        let (mut process, span) = match victim {
            0 => (spawn(&mut collect(round)), collecting),
            _ => (queue(round), (spawn(&mut push()), pushing)).1,
        };
        std::thread::sleep(span * Hash::of(round.to_le_bytes()).0[0].into() / 255);
        kills[victim] += usize::from(process.0.try_wait().unwrap().is_none());
        if victim == 2 {
            drop(server);
            server = hub.start("");
        } else {
            process.0.kill().unwrap();
        }
        let printed = finish(process);
        let said = printed.get("push").unwrap_or(&printed);
        acknowledged.extend(said["delivered"].as_array().into_iter().flatten().cloned());
        if kills.iter().sum::<usize>() == due {
            break;
        }
    }
    drop(server);
    let held = hub.scratch.json("export");
    for run in &acknowledged {
        assert_eq!(list(&held["runs"]).iter().filter(|it| it["id"] == *run).count(), 1);
    }

    let _server = hub.start("");
    json_of(&mut push());
    hub.assert_holds(&[&lab]);
    let unfinished = list(&held["runs"]).iter().filter(|it| it["finished_at"].is_null()).count();
    let (runs, said) = (list(&held["runs"]).len(), acknowledged.len());
    println!("kills {kills:?}; {runs} runs, {unfinished} unfinished, {said} acknowledgements");
    assert!(said > 0);
}

#[test]
fn sixteen_collectors_push_at_once_while_the_server_restarts() {
    const RUNS: usize = 3;
    let hub = Hub::new();
    let labs = Vec::from_iter((0..16).map(|at| collector(&format!("gpu-{at}"), BACKWARD)));
    for lab in &labs {
        (0..RUNS)
            .for_each(|seed| drop(lab.run(&format!("collect --seed {seed} --push {}", hub.url))));
    }
    let mut server = hub.start("");
    let pushes =
        Vec::from_iter(labs.iter().map(|it| spawn(&mut hub.client(it, "push URL --json"))));
    for (signal, after) in [("KILL", 1), ("TERM", 8), ("KILL", 16)] {
        let held = || list(&server.json("/api/v1/runs")["runs"]).len();
        wait_for("some runs", || (held() >= after).then_some(()));
        server.process.signal(signal);
        server.process.0.wait().unwrap();
        println!("{signal} at {} runs", list(&hub.scratch.json("runs --limit 99")["runs"]).len());
        server = hub.start("");
    }
    for push in pushes {
        let said = finish(push);
        assert_eq!(list(&said["delivered"]).len(), RUNS, "{said}");
    }
    hub.assert_holds(&Vec::from_iter(&labs));
    assert_eq!(entries(&hub.scratch.json("export"), "received").len(), 16 * RUNS);
}

/// The binary, in a process that can make no file longer than 128 KiB.
fn cramped(scratch: &Scratch, args: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap '' XFSZ; ulimit -f 256; exec "$0" "$@""#, BINARY]);
    command.args(args.split(' ')).current_dir(scratch.path(""));
    command
}

#[test]
fn a_server_that_cannot_write_acknowledges_nothing_and_takes_the_backlog_later() {
    let (hub, lab) = (Hub::new(), Scratch::new());
    let server = Server::start(&mut cramped(&hub.scratch, &hub.serving("")));
    json_of(&mut hub.client(&lab, "collect --op relu --backend cpu --push URL --json"));
    let large = hub.client(&lab, "collect --axis migration --push URL").output().unwrap();
    assert_ends(&large, 2, "Still queued");
    assert_eq!(list(&server.json("/api/v1/runs")["runs"]).len(), 1);
    drop(server);

    let _server = hub.start("");
    json_of(&mut hub.client(&lab, "push URL --json"));
    hub.assert_holds(&[&lab]);
}

#[test]
fn a_collector_that_cannot_write_says_so_and_keeps_its_earlier_runs() {
    let lab = Scratch::new();
    let cells = lab.cells(" --op relu --backend cpu");
    assert_ends(
        &cramped(&lab, "collect --axis migration").output().unwrap(),
        2,
        "cannot be written",
    );
    assert_eq!(lab.json("verify")["verified"], true);
    assert!(list(&lab.json("export")["cells"]).starts_with(&cells));
}

#[test]
fn pushes_wait_for_a_locked_ledger_and_those_that_are_turned_away_come_again() {
    if !have_program("python3") {
        return;
    }
    // The server takes four in at a time.
    let (hub, labs) =
        (Hub::new(), [1, 2, 3, 4, 5].map(|nth| collector(&format!("gpu-{nth}"), BACKWARD)));
    let server = hub.start("");
    labs.iter().for_each(|lab| drop(lab.cells("")));
    let script = "import sqlite3; db = sqlite3.connect('congruence.db'); \
                  db.execute('BEGIN IMMEDIATE'); print(flush=True); input()";
    let mut python = Command::new("python3");
    let mut lock =
        spawn(python.args(["-c", script]).stdin(Stdio::piped()).current_dir(hub.scratch.path("")));
    BufReader::new(lock.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();

    let mut pushes =
        labs.each_ref().map(|lab| spawn(&mut hub.client(lab, "push URL --all --json")));
    let answer = wait_for("a full queue", || {
        let (status, body) = server.ask("POST", "/api/v1/runs", Some(&hub.bearer()), "{}");
        (status == 429).then_some(body)
    });
    assert!(answer.contains("send it again"), "{answer}");
    assert!(pushes.iter_mut().all(|push| push.0.try_wait().unwrap().is_none()));
    assert_eq!(server.json("/api/v1/cells")["total"], 0);
    drop(lock);
    pushes.into_iter().for_each(|push| assert_eq!(list(&finish(push)["delivered"]).len(), 1));
    hub.assert_holds(&labs.each_ref());
}

#[cfg(target_os = "linux")]
#[test]
fn an_export_that_is_cut_short_leaves_its_folder_as_it_was() {
    let (lab, exports) = (Scratch::new(), Scratch::new());
    lab.json("collect --axis migration");
    let path = exports.path("audit.json");
    for signal in ["INT", "TERM", "KILL"] {
        // A signal may come after the last byte. That export ends whole, and is tried again.
        wait_for("an export that is cut short", || {
            exports.write("audit.json", "earlier");
            let mut export = spawn(lab.command("export --output").arg(&path));
            let descriptors = format!("/proc/{}/fd", export.0.id());
            let is_writing = || {
                let open = std::fs::read_dir(&descriptors).into_iter().flatten().flatten();
                let mut files = open.filter_map(|it| it.path().read_link().ok());
                files.any(|file| file.parent() == path.parent() && file != path)
            };
            while !is_writing() {
                export.0.try_wait().unwrap().is_none().then_some(())?;
            }
            export.signal(signal);
            let has_succeeded = export.0.wait().unwrap().success();
            let left = std::fs::read(&path).unwrap();
            if left == b"earlier" {
                assert!(!has_succeeded);
                return Some(());
            }
            assert!(!list(&serde_json::from_slice::<Value>(&left).unwrap()["cells"]).is_empty());
            None
        });
        assert_eq!(exports.files(), ["audit.json"]);
        assert!(signal == "KILL" || lab.files() == ["congruence.db", "congruence.db.key"]);
    }
}
