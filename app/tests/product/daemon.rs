//! `daemon`, and the webhook that tells of what it finds.

use std::fs::File;
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::bad_input::assert_refused;
use crate::clock::faketime;
use crate::fleet::{FORWARD, Hub, KERNEL, SHORT, assert_ends, build, collector, string};
use crate::harness::{Running, Scratch, json_of, list, says, wait_for};
use crate::receiver::Receiver;

/// A slot that no test will see.
const LEAP_DAY: &str = "0 0 29 2 *";

struct Daemon<'a> {
    process: Running,
    home: &'a Scratch,
}

impl<'a> Daemon<'a> {
    fn start(home: &'a Scratch, mut command: Command, schedule: &str) -> Self {
        let [out, log] = ["out", "log"].map(|name| File::create(home.path(name)).unwrap());
        command.args(["--json", "--schedule", schedule]).stdout(out).stderr(log);
        Self { process: Running(command.spawn().unwrap()), home }
    }

    /// The reports of its runs, once there are at least so many.
    fn runs(&self, count: usize) -> Vec<Value> {
        wait_for("a run", || {
            let out = std::fs::read(self.home.path("out")).unwrap();
            let runs = Vec::from_iter(
                serde_json::Deserializer::from_slice(&out).into_iter().map_while(Result::ok),
            );
            (runs.len() >= count).then_some(runs)
        })
    }

    fn says(&self, words: &str) {
        let log = || std::fs::read_to_string(self.home.path("log")).unwrap();
        wait_for(words, || log().contains(words).then_some(()));
    }

    fn stop(mut self) -> Vec<Value> {
        self.process.signal("TERM");
        assert_eq!(self.process.0.wait().unwrap().code(), Some(0));
        self.says("Stopped.");
        self.runs(0)
    }
}

#[test]
fn each_slot_has_a_fixed_and_a_fresh_run_and_no_two_runs_overlap() {
    let lab = collector("lab", FORWARD);
    let daemon = Daemon::start(&lab, lab.command("daemon --seed 5"), "* * * * * *");
    let runs = daemon.runs(6);
    assert_ends(&lab.run("daemon --schedule @daily"), 2, "another daemon");
    daemon.stop();
    for (at, report) in runs.iter().enumerate() {
        let is_fresh = at % 2 == 1;
        assert!(
            (report["run"]["seed"] != 5) == is_fresh
                && report["cells"][0]["fresh_seed"] == is_fresh
        );
    }
    let time = |report: &Value, field| string(&report["run"][field]).parse::<Timestamp>().unwrap();
    assert!(runs.windows(2).all(|it| time(&it[0], "finished_at") <= time(&it[1], "started_at")));
    assert_eq!(lab.json("verify")["summary"]["total"], 2 * list(&runs[0]["cells"]).len());
}

#[test]
fn slots_that_pass_while_it_is_down_are_caught_up_once() {
    let lab = collector("lab", FORWARD);
    let start = |schedule: &str| {
        let daemon = Daemon::start(&lab, lab.command("daemon --timezone Asia/Kathmandu"), schedule);
        daemon.says("The next run is at");
        daemon.stop().len()
    };
    assert_eq!(start(LEAP_DAY), 0);
    // Three slots of today, by the clock of that zone.
    let now = Timestamp::now().in_tz("Asia/Kathmandu").unwrap();
    let first = &now + Duration::from_secs(if now.second() < 56 { 1 } else { 5 });
    let seconds = format!("{}-{}", first.second(), first.second() + 2);
    let schedule = format!("{seconds} {} {} * * *", first.minute(), first.hour());
    wait_for("the slots", || {
        (Timestamp::now() > first.timestamp() + Duration::from_secs(3)).then_some(())
    });
    assert_eq!([start(&schedule), start(&schedule)], [2, 0]);
}

#[test]
fn slots_go_on_after_the_clock_is_set_back() {
    let (lab, Some(faketime)) = (collector("lab", FORWARD), faketime()) else { return };
    lab.write("clock", "+365d");
    let mut command = lab.command("daemon");
    command.envs([faketime]).env("FAKETIME_TIMESTAMP_FILE", lab.path("clock"));
    command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let daemon = Daemon::start(&lab, command, "* * * * * *");
    let tomorrow = Timestamp::now() + Duration::from_hours(24);
    let is_ahead =
        |it: &Value| string(&it["run"]["started_at"]).parse::<Timestamp>().unwrap() > tomorrow;
    let before = daemon.runs(2);
    assert!(before.iter().all(is_ahead));

    lab.write("new", "+0");
    std::fs::rename(lab.path("new"), lab.path("clock")).unwrap();
    let later = || daemon.runs(0).iter().filter(|it| !is_ahead(it)).count();
    wait_for("two more slots", || (later() >= 4).then_some(()));
    daemon.stop();
    assert!(!lab.files().iter().any(|name| name.ends_with(".lock")));
}

#[test]
fn a_changed_source_reruns_its_own_cells_and_a_broken_config_stops_nothing() {
    let lab = collector("lab", FORWARD);
    let other = KERNEL.replace("'sum'", "'other'\nentry = 'sum'").replace("kernels.so", "other.so");
    std::fs::copy(lab.path("kernels.so"), lab.path("other.so")).unwrap();
    lab.config(&format!("name = 'lab'\n{KERNEL}{other}"));
    let daemon = Daemon::start(&lab, lab.command("daemon --now"), LEAP_DAY);
    assert!(says(&daemon.runs(2)[0]["cells"], r#""kernel":"other""#));

    lab.config("name =");
    daemon.says("The last good config stays in force.");
    build(&lab, SHORT);
    let rerun = daemon.runs(4).remove(2);
    assert!(list(&rerun["cells"]).iter().all(|it| it["kernel"] == "sum" && it["status"] == "FAIL"));
    assert_eq!(rerun["changes"][0]["kind"], "regression");
    assert_eq!(daemon.stop().len(), 4);
}

#[test]
fn a_change_is_rerun_though_it_came_while_the_daemon_was_down_or_could_not_write() {
    let lab = collector("lab", FORWARD);
    lab.config(&format!("{KERNEL}watch = ['incldue']"));
    let daemon = Daemon::start(&lab, lab.command("daemon"), LEAP_DAY);
    daemon.says("incldue is not there");
    daemon.says("The next run is at");
    daemon.stop();

    build(&lab, SHORT);
    let daemon = Daemon::start(&lab, lab.command("daemon"), LEAP_DAY);
    assert_eq!(daemon.runs(2)[0]["cells"][0]["status"], "FAIL");

    let (key, away) = (lab.path("congruence.db.key"), lab.path("away"));
    std::fs::rename(&key, &away).unwrap();
    build(&lab, FORWARD);
    daemon.says("sum changed.\nwarning: congruence.db cannot be signed");
    std::fs::rename(&away, &key).unwrap();
    assert_eq!(daemon.runs(3)[2]["changes"][0]["kind"], "recovery");
}

#[test]
fn a_stop_during_a_run_leaves_it_unfinished_and_no_cell_red() {
    let lab = collector("lab", "for (;;) sum += *(volatile float *)x;");
    let server = lab.serve();
    let daemon = Daemon::start(&lab, lab.command("daemon --now"), LEAP_DAY);
    wait_for("the run", || server.json("/api/v1/runs")["runs"].get(0).map(drop));
    daemon.stop();
    let export = lab.json("export");
    assert!(export["runs"][0]["finished_at"].is_null() && export["cells"] == json!([]), "{export}");
}

#[test]
fn a_schedule_that_cannot_be_kept_is_refused() {
    let scratch = Scratch::new();
    assert_refused(&scratch, "daemon", "--schedule");
    assert_refused(&scratch, "daemon --schedule nightly", "cannot be read");
    assert_refused(&scratch, "daemon --schedule @daily --timezone Mars/Olympus", "no time zone");
    assert_refused(&scratch, "daemon --schedule @daily --push hub:8477", "begins with http://");
}

#[test]
fn the_webhook_hears_of_a_regression_and_a_recovery_even_across_a_restart() {
    let (hub, lab, receiver) = (Hub::new(), collector("<!channel>", FORWARD), Receiver::shaky());
    let collect = |way| {
        build(&lab, way);
        list(&json_of(&mut hub.client(&lab, "collect --push URL --json"))["cells"]).len()
    };
    let server = hub.start("");
    collect(FORWARD);
    drop(server);
    drop(hub.start(&format!(" --webhook {}", receiver.url)));
    let server = hub.start("");
    let count = collect(SHORT);
    drop(server);

    let _server = hub.start(&format!(" --webhook {}", receiver.url));
    let worse = receiver.next();
    assert!(worse["event"] == "regression" && worse["count"] == count, "{worse}");
    assert!(
        says(&worse["text"], "&lt;!channel&gt;")
            && worse["changes"][0]["after"]["status"] == "FAIL"
    );
    collect(SHORT);
    collect(FORWARD);
    assert_eq!(receiver.next()["event"], "recovery");
}

#[test]
fn a_daemon_delivers_its_backlog_and_is_missed_when_it_falls_silent() {
    let (hub, lab, receiver) = (Hub::new(), collector("gpu-1", FORWARD), Receiver::shaky());
    let start = |more: &str| {
        Daemon::start(
            &lab,
            hub.client(&lab, &format!("daemon --push URL --heartbeat 2{more}")),
            LEAP_DAY,
        )
    };
    let daemon = start(" --now");
    daemon.runs(2);
    let server = hub.start(&format!(" --webhook {}", receiver.url));
    wait_for("the backlog", || (lab.json("runs")["queued"] == json!([])).then_some(()));
    hub.assert_holds(&[&lab]);
    let state = || server.json("/api/v1/collectors")["collectors"][0].take();
    wait_for("a heartbeat", || says(&state()["heartbeat"]["schedule"], LEAP_DAY).then_some(()));

    daemon.stop();
    let missed = receiver.next();
    assert!(missed["event"] == "silent" && missed["collector"]["name"] == "gpu-1", "{missed}");
    assert!(server.page("/metrics").contains("congruence_collector_silent{collector=\"gpu-1\"} 1"));
    let _daemon = start("");
    assert_eq!(receiver.next()["event"], "heard");
}
