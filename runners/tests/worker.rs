//! The collector's side of the worker protocol, against workers that are shell scripts.

use std::time::Duration;

use congruence_numerics::Op;
use congruence_numerics::{Call, Tensor};
use congruence_runners::{Program, StartError, Worker, WorkerCommand};
use congruence_schema::Backend;

/// `frame TEXT` sends a header of under 256 bytes, and `hello NAME` greets with a device.
const PRELUDE: &str = r#"
    frame() { printf "\\$(printf %o ${#1})\\0\\0\\0%s" "$1" >&0; }
    hello() { frame '{"protocol":1,"device":"'"$1"'","driver":"sh","software_device":true}'; }
    answer() { frame '{"output":{"name":"out","dtype":"float32","shape":['$1']}}'; }
    drain() { exec cat >/dev/null; }
"#;

fn start(script: &str, timeout: Duration) -> Result<Worker, StartError> {
    let args = vec!["-c".into(), format!("{PRELUDE}{script}").into()];
    let (program, memory_limit) = ("sh".into(), Default::default());
    Worker::start(&WorkerCommand { program, args, timeout, memory_limit }, Backend::Cpu, 0)
}

const PATIENT: Duration = Duration::from_secs(60);

fn run(worker: &mut Worker) -> Result<Tensor, String> {
    let x = Tensor::from_f32(&[1], vec![-1.0]).unwrap();
    let call = Call::new(Op::Abs, [("x".to_owned(), x)].into(), &[].into()).unwrap();
    worker
        .observe(&Program::Rust, &call, &call.poisoned_outputs())
        .map(|it| it.output)
        .map_err(|fault| fault.to_string())
}

#[test]
fn printing_cannot_corrupt_the_channel() {
    let script = r"echo banner; hello toy; yes | head -c 300000; answer 1; echo more >&2; printf '\0\0\200\077' >&0; drain";
    let mut worker = start(script, PATIENT).unwrap();
    assert_eq!(worker.device().model, "toy");
    assert_eq!(run(&mut worker).unwrap().as_f32().unwrap(), [1.0]);
}

#[test]
fn each_fault_is_named() {
    for (script, fault) in [
        ("echo out of cheese; kill -SEGV $$", "crashed (signal: 11"),
        ("echo out of cheese; exit 3", "It last printed: out of cheese"),
        ("answer 1; printf 12 >&0", "ended early (exit status: 0)"),
        ("answer 2; drain", "broke the protocol: it sent"),
        ("echo hello there >&0; drain", "over the limit"),
        (r#"frame '{"error":"No such kernel."}'; drain"#, "No such kernel."),
    ] {
        let error = run(&mut start(&format!("hello toy; {script}"), PATIENT).unwrap()).unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn a_worker_that_cannot_greet_is_a_fault_and_one_without_a_device_is_not() {
    let fault = |script, timeout| match start(script, timeout) {
        Err(StartError::Fault(fault)) => fault.to_string(),
        other => panic!("{other:?}"),
    };
    assert!(fault("drain", Duration::from_millis(50)).contains("timed out"));
    assert!(fault(r#"frame '{"protocol":2}'; drain"#, PATIENT).contains("version 2, not 1"));
    let absent = start(r#"frame '{"protocol":1,"reason":"No GPU.","help":"Buy one."}'"#, PATIENT);
    assert!(matches!(absent, Err(StartError::Unavailable(why)) if why.help == "Buy one."));
}

#[test]
fn a_restart_on_another_device_is_refused_and_not_tried_for_ever() {
    let mut worker = start("hello gpu$$", PATIENT).unwrap();
    let faults: Vec<String> = (0..5).map(|_| run(&mut worker).unwrap_err()).collect();
    assert!(faults[1..4].iter().all(|fault| fault.contains("restarted on gpu")), "{faults:?}");
    assert!(faults[4].contains("failed to restart 3 times"));
}
