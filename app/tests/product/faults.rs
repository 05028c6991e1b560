//! Workers that crash or hang, and collectors that are interrupted.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use serde_json::Value;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, RefreshKind, System, UpdateKind};

use crate::harness::{Running, Scratch, list, signal, wait_for};

/// Starts a CPU run in a process group of its own, as a shell would, and returns once its worker
/// has greeted it.
fn collecting(scratch: &Scratch) -> (Running, Pid) {
    let ops = "matmul,softmax,layer_norm,attention,conv2d";
    let mut command =
        scratch.command(&format!("collect --json --backend cpu --variant strict --op {ops}"));
    let mut run = Running(
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
    );
    let mut progress = String::new();
    BufReader::new(run.0.stderr.as_mut().unwrap()).read_line(&mut progress).unwrap();
    assert!(progress.starts_with("Collecting 0/"), "{progress}");

    let parent = Some(Pid::from_u32(run.0.id()));
    let processes = processes();
    let children = processes.processes().values().filter(|process| process.parent() == parent);
    let mut workers = children.filter(|process| process.cmd().iter().any(|word| word == "worker"));
    (run, workers.next().unwrap().pid())
}

fn processes() -> System {
    let plain = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always).without_tasks();
    System::new_with_specifics(RefreshKind::nothing().with_processes(plain)).unwrap()
}

fn the_one_error_after(signal_name: &str, scratch: &Scratch) -> String {
    let (mut run, worker) = collecting(scratch);
    signal(signal_name, &worker.to_string());
    let mut printed = String::new();
    run.0.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    assert!(run.0.wait().unwrap().success());

    let collected: Value = serde_json::from_str(&printed).unwrap();
    let cells = list(&collected["cells"]);
    assert_eq!(collected["run"]["planned_cells"], cells.len());
    let odd: Vec<_> = cells.iter().filter(|cell| cell["status"] != "BIT_IDENTICAL").collect();
    assert!(
        odd.len() == 1 && odd[0]["status"] == "ERROR" && odd[0]["shape"].is_string(),
        "{odd:?}"
    );
    odd[0]["reason"].as_str().unwrap().to_owned()
}

#[test]
fn a_crash_costs_one_cell() {
    assert!(the_one_error_after("KILL", &Scratch::new()).contains("crashed (signal: 9"));
}

#[test]
fn a_hang_costs_one_cell() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("congruence.toml"), "[collector]\ntimeout_seconds = 10\n").unwrap();
    assert!(the_one_error_after("STOP", &scratch).contains("timed out: it gave no answer in 10 s"));
}

#[test]
fn ctrl_c_leaves_an_unfinished_run_with_no_false_error_and_no_worker() {
    let scratch = Scratch::new();
    let (mut run, worker) = collecting(&scratch);
    signal("INT", &format!("-{}", run.0.id()));
    assert_eq!(run.0.wait().unwrap().code(), Some(2));

    let export = scratch.json("export");
    assert!(export["runs"][0]["finished_at"].is_null() && export["summary"]["errors"] == 0);
    wait_for("the worker to exit", || {
        let status = processes().process(worker).map(|process| process.status());
        matches!(status, None | Some(ProcessStatus::Zombie)).then_some(())
    });
}
