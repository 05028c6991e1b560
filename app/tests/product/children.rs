//! Workers and generators end with their collector, and stay within its memory limit.

use std::process::Stdio;

use sysinfo::{Pid, ProcessStatus, ProcessesToUpdate, System};

use crate::bad_input::assert_refused;
use crate::harness::{Running, Scratch, agrees, have_program, of, says, wait_for};

/// It hangs, and so do a child in its group, one in a session of its own, and one that has also
/// lost its parent. They outlast `wait_for`.
const HANG: &str = "import os, subprocess, time
sleep = lambda **how: subprocess.Popen(['sleep', '600'], **how).pid
orphan = subprocess.check_output('sleep 600 >/dev/null & echo $!', shell=True, start_new_session=True)
ids = [os.getpid(), sleep(), sleep(start_new_session=True, env={}), int(orphan)]
open('ids.new', 'w').write(str(ids))
os.rename('ids.new', 'ids')
time.sleep(600)";

const KERNEL: &str = "[[kernel]]\nname = 'mine'\nop = 'neg'\ncommand = ['python3', 'child.py']";
const GENERATOR: &str = "[[migration]]\nname = 'port'\nbefore = { file = 'old.cu' }\n\
                         after = { command = ['python3', 'child.py'] }";

fn with_child(settings: &str, table: &str, script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("child.py", script);
    scratch.write("old.cu", "__global__ void k_neg(float *y) { y[0] = 1; }\n");
    scratch.config(&format!("{settings}\n{table}"));
    scratch
}

fn is_alive(id: u32) -> bool {
    let (mut system, id) = (System::new().unwrap(), Pid::from_u32(id));
    system.refresh_processes(ProcessesToUpdate::Some(&[id]), true);
    system.process(id).is_some_and(|process| process.status() != ProcessStatus::Zombie)
}

/// Starts a run, and returns once its child has written the ids of its processes.
fn hanging(scratch: &Scratch) -> (Running, Vec<u32>) {
    let mut command = scratch.command("collect");
    command.env("TMPDIR", scratch.path("")).stdout(Stdio::null()).stderr(Stdio::null());
    let run = Running(command.spawn().unwrap());
    let ids = wait_for("the child", || std::fs::read(scratch.path("ids")).ok());
    (run, serde_json::from_slice(&ids).unwrap())
}

fn assert_nothing_is_left(scratch: &Scratch, ids: &[u32]) {
    wait_for("every process to end", || (!ids.iter().any(|&id| is_alive(id))).then_some(()));
    let is_helpers = |name: &String| name.starts_with("congruence-");
    wait_for("the helper's folder to go", || {
        (!scratch.files().iter().any(is_helpers)).then_some(())
    });
}

#[test]
fn a_hung_child_and_all_that_it_started_end_however_their_collector_does() {
    if !have_program("python3") {
        return;
    }
    for table in [KERNEL, GENERATOR] {
        for signal in ["KILL", "INT", "TERM"] {
            let scratch = with_child("timeout_seconds = 600", table, HANG);
            let (run, ids) = hanging(&scratch);
            assert!(ids.iter().all(|&id| is_alive(id)));
            run.signal(signal);
            assert_nothing_is_left(&scratch, &ids);
        }
    }
}

#[test]
fn a_time_out_kills_all_that_a_child_started() {
    if !have_program("python3") {
        return;
    }
    for table in [KERNEL, GENERATOR] {
        let scratch = with_child("timeout_seconds = 5", table, HANG);
        let (_run, ids) = hanging(&scratch);
        assert_nothing_is_left(&scratch, &ids);
    }
}

#[test]
fn a_generator_that_succeeds_leaves_no_process_in_its_group() {
    if !have_program("python3") {
        return;
    }
    let script = "import os; os.system('sleep 600 >/dev/null 2>&1 & echo [$!] >ids; cat old.cu')";
    let scratch = with_child("", GENERATOR, script);
    scratch.cells("");
    let ids: Vec<u32> =
        serde_json::from_slice(&std::fs::read(scratch.path("ids")).unwrap()).unwrap();
    assert_nothing_is_left(&scratch, &ids);
}

const LIMIT: &str = "memory_limit = '200 MiB'\ntimeout_seconds = 120";
const OVER: &str = "went over the memory limit of 200 MiB";

#[test]
fn resident_memory_is_limited_and_address_space_is_not() {
    let scratch = Scratch::new();
    scratch.library(
        "#include <string.h>\n#include <sys/mman.h>\n#include <unistd.h>
         static char *take(size_t mib, size_t used) {
             int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
             return memset(mmap(0, mib << 20, PROT_READ | PROT_WRITE, flags, -1, 0), 1, used << 20);
         }
         static void neg(float *x, float *y, int n) { while (n--) y[n] = -x[n]; }
         void hoards(float *x, float *y, int n) { take(300, 300); sleep(600); }
         void keeps(float *x, float *y, int n) { take(300, 300); neg(x, y, n); }
         void reserves(float *x, float *y, int n) { take(4096, 1); neg(x, y, n); }",
    );
    let table = |name| {
        format!(
            "[[kernel]]\nname = '{name}'\nop = 'neg'\nlibrary = 'kernels.so'\n\
             args = ['x', 'out', 'i32:n']\nshapes = [4096]\nsuites = ['normal']\n"
        )
    };
    scratch.config(&format!("{LIMIT}\n{}", ["hoards", "keeps", "reserves"].map(table).concat()));
    let cells = scratch.cells("");
    for cell in [of(&cells, "hoards"), of(&cells, "keeps")].concat() {
        assert!(cell["status"] == "ERROR" && says(&cell["reason"], OVER), "{cell}");
    }
    assert!(of(&cells, "reserves").into_iter().all(agrees), "{cells:?}");
}

#[test]
fn the_limit_is_on_a_child_and_its_own_children_together() {
    if !have_program("python3") {
        return;
    }
    let script = "import os, time\nos.fork(); os.fork()\nkept = b'x' * (80 << 20)\ntime.sleep(600)";
    for table in [KERNEL, GENERATOR] {
        let cells = with_child(LIMIT, table, script).cells("");
        assert!(says(&cells[0]["reason"], OVER), "{cells:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn pages_that_forked_children_share_count_once() {
    if !have_program("python3") {
        return;
    }
    let script = "import os, time\nkept = b'x' * (80 << 20)\nforks = [os.fork(), os.fork()]\n\
                  time.sleep(2)\nif all(forks): print(open('old.cu').read())";
    assert!(with_child(LIMIT, GENERATOR, script).cells("").iter().all(agrees));
}

#[test]
fn a_limit_that_is_no_amount_is_refused_and_the_one_that_init_shows_is_taken() {
    let scratch = Scratch::new();
    for limit in ["512", "'lots'", "-1", "true"] {
        scratch.config(&format!("memory_limit = {limit}"));
        assert_refused(&scratch, "collect", "line 3: a memory limit is at least 1 MiB");
    }
    let scratch = Scratch::new();
    scratch.json("init");
    let config = std::fs::read_to_string(scratch.path("congruence.toml")).unwrap();
    let (start, rest) = config.split_once("# memory_limit").unwrap();
    scratch.write("congruence.toml", format!("{start}memory_limit{rest}"));
    scratch.json("backends");
}
