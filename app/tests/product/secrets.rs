//! No child gets a secret of Congruence's, and no secret that a child prints reaches the ledger.

use serde_json::Value;

use crate::fleet::string;
use crate::harness::{Scratch, Server, have_python_with, json_of, list, of, says, wait_for};

/// Made-up values. The first three are Congruence's own, and a child may need the others.
const SECRETS: [(&str, &str); 5] = [
    ("CONGRUENCE_TOKEN", "made-up-push-Qw3rty"),
    ("CONGRUENCE_WEBHOOK", "https://hook.invalid/Zx9cvb-made-up"),
    ("COPY", "Bearer made-up-push-Qw3rty"),
    ("HF_TOKEN", "made-up-model-Pl0kmn"),
    ("PIP_INDEX_URL", "https://me:Ui7opas@index.invalid/simple"),
];

const PRINT: &str = "env | grep -E 'made-up|Ui7'";

/// The cells of a run under those variables, after checking that the ledger has none of them.
fn collect(scratch: &Scratch) -> Vec<Value> {
    let run = json_of(scratch.command("collect --json").envs(SECRETS));
    let export = scratch.json("export").to_string();
    for part in ["Qw3rty", "Zx9cvb", "Pl0kmn", "Ui7opas"] {
        assert!(!export.contains(part), "{part}: {export}");
    }
    list(&run["cells"]).to_vec()
}

fn with_script(script: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("child.sh", script);
    scratch.write("old.cu", "__global__ void k_neg(float *y) { y[0] = 1; }\n");
    scratch.config(
        "[[kernel]]\nname = 'mine'\nop = 'neg'\ncommand = ['sh', 'child.sh']\nshapes = [64]\n\
         suites = ['normal']\n[[migration]]\nname = 'port'\nbefore = { file = 'old.cu' }\n\
         after = { command = ['sh', 'child.sh'] }",
    );
    scratch
}

#[test]
fn a_child_gets_the_secrets_of_others_and_none_of_ours_and_the_ledger_gets_neither() {
    let scratch = with_script(&format!("{PRINT} | sort | tee seen >&2; exit 3"));
    let cells = collect(&scratch);
    let seen = std::fs::read_to_string(scratch.path("seen")).unwrap();
    let others = SECRETS[3..].iter().map(|(name, value)| format!("{name}={value}\n"));
    assert_eq!(seen, String::from_iter(others));
    for kernel in ["mine", "(all kernels)"] {
        let reason = &of(&cells, kernel)[0]["reason"];
        assert!(says(reason, "HF_TOKEN=[redacted HF_TOKEN]"), "{reason}");
    }
}

#[test]
fn the_cut_of_a_long_message_leaves_no_end_of_a_secret() {
    // A worker's last 800 bytes are kept, and a generator's last 1,000.
    for rest in [792, 992] {
        let filler = |count| format!("printf %0{count}d 0");
        let print = format!("{}; printf $HF_TOKEN; {}", filler(3000), filler(rest));
        let cells = collect(&with_script(&format!("{{ {print}; }} >&2; exit 3")));
        assert!(cells.iter().all(|cell| says(&cell["reason"], "0000000")), "{cells:?}");
    }
}

#[test]
fn a_generators_output_and_its_pin_are_kept_without_a_secret() {
    let scratch = with_script("echo \"// made with $HF_TOKEN\"; cat old.cu");
    json_of(scratch.command("pin port --reason first --json").envs(SECRETS));
    assert!(of(&collect(&scratch), "k_neg")[0]["status"] != "ERROR");
    assert!(says(&scratch.json("export")["entries"], "made with [redacted HF_TOKEN]"));
}

#[test]
fn a_token_or_a_key_that_a_child_reads_from_a_file_is_not_recorded() {
    let scratch = with_script("cat token congruence.db.key >&2; exit 3");
    let token = scratch.json("token create lab")["token"].take();
    scratch.write("token", format!("{}\n", string(&token)));
    let key = std::fs::read_to_string(scratch.path("congruence.db.key")).unwrap();
    let (private, public) = key.trim().split_once('\n').unwrap();
    for cell in collect(&scratch) {
        let reason = string(&cell["reason"]);
        assert!(reason.contains(public), "{reason}");
        assert!(!reason.contains(string(&token)), "{reason}");
        assert!(!reason.contains(&private[private.len() - 20..]), "{reason}");
    }
}

#[test]
fn an_exception_is_recorded_without_its_secret_and_however_long_it_is() {
    if !have_python_with("numpy") {
        return;
    }
    let scratch = Scratch::new();
    let raises = "import os\ndef mine(x): raise OSError(os.environ['HF_TOKEN'] + '!' * 2**21)";
    scratch.write("mine.py", raises);
    scratch.config("[[kernel]]\nname = 'mine'\nop = 'neg'\npython = 'mine.py'\nshapes = [64]");
    assert!(says(&collect(&scratch)[0]["reason"], "[redacted HF_TOKEN]!!!"));
}

#[test]
fn a_webhook_that_a_flag_gives_is_a_secret_too() {
    let scratch = with_script("echo \"copy: $HOOK.\" >&2; cat url >&2; exit 3");
    let receiver = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/Zx9cvb-made-up", receiver.local_addr().unwrap());
    scratch.write("url", &url);
    let mut up = scratch.command(&format!("up --listen 127.0.0.1:0 --webhook {url}"));
    let server = Server::start(up.env("HOOK", &url));
    let cell = wait_for("a cell", || server.json("/api/v1/cells")["cells"].get(0).cloned());
    assert!(says(&cell["reason"], "copy: .\n[redacted --webhook]"), "{cell}");
}
