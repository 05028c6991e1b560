//! The MCP server, driven over its standard streams by rmcp's client.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use rmcp::model::{
    CallToolRequestParams, CallToolResult, GetPromptRequestParams, ReadResourceRequestParams,
};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};

use crate::harness::{
    NO_ADAPTER, Running, Scratch, changed, have_webgpu, list, samples, says, wait_for,
};
use crate::markdown::sum_of;

struct Agent {
    client: RunningService<RoleClient, ()>,
    server: tokio::process::Child,
}

impl Agent {
    async fn start(scratch: &Scratch) -> Self {
        Self::of(scratch.command("mcp"), scratch).await
    }

    async fn of(mut command: Command, scratch: &Scratch) -> Self {
        // Whatever it leaves behind shows among the scratch folder's files.
        command.env("TMPDIR", scratch.path("")).env("CONGRUENCE_KEY_FILE", scratch.path("key"));
        let mut command = tokio::process::Command::from(command);
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let streams = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
        Self { client: ().serve(streams).await.unwrap(), server }
    }

    async fn call(&self, tool: &'static str, arguments: Value) -> CallToolResult {
        let Value::Object(arguments) = arguments else { panic!("{arguments}") };
        self.client
            .call_tool(CallToolRequestParams::new(tool).with_arguments(arguments))
            .await
            .unwrap()
    }

    async fn data(&self, tool: &'static str, arguments: Value) -> Value {
        let result = self.call(tool, arguments).await;
        result.structured_content.clone().unwrap_or_else(|| panic!("{result:?}"))
    }

    async fn refusal(&self, tool: &'static str, arguments: Value) -> String {
        let result = self.call(tool, arguments).await;
        assert_eq!(result.is_error, Some(true));
        json!(result.content).to_string()
    }
}

#[tokio::test]
async fn an_agent_checks_a_kernel_fixes_it_and_checks_again() {
    let (scratch, x) = (Scratch::new(), samples(&[1200], 0));
    let leaky = |slope: f32| changed(&x, |_, x| if x > 0.0 { x } else { x * slope });
    scratch.save("x.npy", &x);
    scratch.save("r.npy", &leaky(0.01));
    scratch.save("c.npy", &leaky(0.125));
    let files = json!({"reference": "r.npy", "candidate": "c.npy", "op": "leaky_relu", "inputs": ["x.npy"]});

    let mut agent = Agent::start(&scratch).await;
    let tools = agent.client.list_all_tools().await.unwrap();
    let names: Vec<&str> = tools.iter().map(|tool| &*tool.name).collect();
    assert_eq!(
        names,
        ["check", "diagnose", "list_ops", "query_ledger", "run_kernel", "run_specimen"]
    );
    assert_eq!(
        list(&agent.data("list_ops", json!({})).await["ops"]).len(),
        congruence_numerics::Op::all().len()
    );

    assert_eq!(agent.data("check", files.clone()).await["status"], "FAIL");
    let cause = &agent.data("diagnose", files.clone()).await["causes"][0];
    assert!(
        cause["confidence"] == "proven" && cause["evidence"].to_string().contains("slope of 0.125"),
        "{cause}"
    );
    scratch.save("c.npy", &leaky(0.01));
    assert_eq!(agent.data("check", files).await["agrees"], true);

    agent.client.cancel().await.unwrap();
    assert!(agent.server.wait().await.unwrap().success());
}

#[tokio::test]
async fn it_runs_specimens_reads_the_ledger_and_outlives_a_refusal() {
    let scratch = Scratch::new();
    let agent = Agent::start(&scratch).await;
    assert!(agent.refusal("query_ledger", json!({})).await.contains("congruence.db"));
    assert!(
        agent
            .refusal("check", json!({"reference": "no.npy", "candidate": "no.npy"}))
            .await
            .contains("no.npy")
    );
    assert!(agent.refusal("run_specimen", json!({"name": "tf3"})).await.contains("tf32"));
    assert_eq!(agent.data("run_specimen", json!({"name": "split-k"})).await["recovered"], true);
    assert!(scratch.files().is_empty());

    scratch.json("collect --op neg --backend cpu --variant strict");
    let found = agent.data("query_ledger", json!({"filters": {"op": "neg"}, "limit": 2})).await;
    assert_eq!((&found["total"], list(&found["cells"]).len()), (&json!(6), 2));
    let cell = agent
        .data("query_ledger", json!({"id": found["cells"][0]["id"].as_str().unwrap()[..8]}))
        .await;
    assert_eq!(cell["kernel"], "neg_cpu");
    assert!(
        agent
            .refusal("query_ledger", json!({"filters": {"outcome": "faild"}}))
            .await
            .contains("failed")
    );
}

#[tokio::test]
async fn an_agent_edits_a_kernel_and_its_config_and_runs_it_until_it_agrees() {
    let scratch = Scratch::new();
    let agent = Agent::start(&scratch).await;
    assert!(agent.refusal("run_kernel", json!({})).await.contains("congruence init"));
    sum_of(&scratch, "n / 8 * 8");
    assert_eq!(agent.data("run_kernel", json!({})).await["kernels"], json!(["my_sum"]));

    let call = || json!({"kernel": "my_sum"});
    let failed = agent.data("run_kernel", call()).await;
    assert_eq!((&failed["agrees"], &failed["counts"]["failed"]), (&json!(false), &json!(2)));
    let [worst] = list(&failed["worst"]) else { panic!("{failed}") };
    let cause = &worst["causes"][0];
    assert!(worst["cells"] == 2 && cause["cause"] == "tail" && cause["remedy"].is_string());
    assert!(failed.to_string().len() < 2_000, "{failed}");

    sum_of(&scratch, "n");
    let fixed = agent.data("run_kernel", call()).await;
    assert!(fixed["agrees"] == true && fixed["counts"]["identical"] == 2, "{fixed}");
    assert_ne!(fixed["source_sha256"], failed["source_sha256"]);

    let config = std::fs::read_to_string(scratch.path("congruence.toml")).unwrap();
    scratch.write("congruence.toml", config.replace("returns", "retruns"));
    assert!(agent.refusal("run_kernel", call()).await.contains("retruns"));
    scratch.write("congruence.toml", config.replace("['normal']", "['normal', 'sparse']"));
    assert_eq!(agent.data("run_kernel", call()).await["counts"]["identical"], 4);
    let chosen = json!({"kernel": "my_sum", "suite": "sparse", "dtype": "f32", "profile": "nightly", "seed": 7});
    let chosen = agent.data("run_kernel", chosen).await;
    assert!(chosen["counts"]["identical"] == 2 && chosen["seed"] == 7, "{chosen}");
    assert_eq!(chosen["profile"], "nightly");

    // No ledger, no key and no temporary file.
    assert_eq!(scratch.files(), ["congruence.toml", "kernels.c", "kernels.so"]);
}

#[tokio::test]
async fn only_a_kernel_of_the_config_runs_and_only_one_that_was_checked_agrees() {
    let scratch = Scratch::new();
    sum_of(&scratch, "n");
    let config = std::fs::read_to_string(scratch.path("congruence.toml")).unwrap();
    let shader =
        "[[kernel]]\nname = 'shader'\nop = 'neg'\nwgsl = 'k.wgsl'\nargs = ['x', 'out']\ngrid = [1]";
    scratch.write("congruence.toml", config.replace("false", "true") + shader);
    let mut command = scratch.command("mcp");
    command.envs([NO_ADAPTER]);
    let agent = Agent::of(command, &scratch).await;
    for (arguments, why) in [
        (json!({"kernel": "neg_cpu"}), "unknown kernel"),
        (json!({"kernel": "numpy"}), "unknown kernel"),
        (json!({"kernel": "./kernels.so"}), "unknown kernel"),
        (json!({"kernel": "my_sun"}), "the nearest is `my_sum`"),
        (json!({"kernel": "my_sum", "dtype": "bf16"}), "nothing to collect"),
        (json!({"kernel": "my_sum", "op": "neg"}), "nothing to collect"),
        (json!({"kernel": "my_sum", "seed": u64::MAX}), "a seed is"),
    ] {
        assert!(agent.refusal("run_kernel", arguments.clone()).await.contains(why), "{arguments}");
    }

    let unchecked = async |kernel: &str, outcome: &str| {
        let result = agent.data("run_kernel", json!({"kernel": kernel})).await;
        assert!(result["agrees"] == false && says(&result["verdict"], "NOT CHECKED"), "{result}");
        assert_eq!(result["worst"][0]["outcome"], outcome, "{result}");
    };
    unchecked("shader", "skipped").await;
    sum_of(&scratch, "0");
    scratch.write("congruence.toml", format!("{config}tolerance = 'abs:1e9'"));
    unchecked("my_sum", "inconclusive").await;
    std::fs::remove_file(scratch.path("kernels.so")).unwrap();
    unchecked("my_sum", "error").await;
}

#[tokio::test]
async fn a_compilers_message_is_given_once() {
    if !have_webgpu() {
        return;
    }
    let scratch = Scratch::new();
    scratch.json("init");
    let agent = Agent::start(&scratch).await;
    let call = || json!({"kernel": "my_relu", "suite": "ragged"});
    assert_eq!(agent.data("run_kernel", call()).await["agrees"], true);
    let shader = std::fs::read_to_string(scratch.path("my_relu.wgsl")).unwrap();
    scratch.write("my_relu.wgsl", shader.replace("select", "selekt"));
    let result = agent.data("run_kernel", call()).await;
    let [worst] = list(&result["worst"]) else { panic!("{result}") };
    assert!(result["agrees"] == false && says(&worst["message"], "selekt"), "{result}");
}

/// rmcp's client passes over a line that is no message, so this one reads the stream itself.
#[test]
fn a_kernels_output_stays_off_the_stream_and_a_cancelled_run_leaves_nothing() {
    let scratch = Scratch::new();
    sum_of(&scratch, r#"write(1, "noise\n", 6), write(2, "noise\n", 6), n"#);
    let mut command = scratch.command("mcp");
    command.env("TMPDIR", scratch.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = Running(command.spawn().unwrap());
    let mut input = server.0.stdin.take().unwrap();
    let mut send = |mut message: Value| {
        message["jsonrpc"] = json!("2.0");
        writeln!(input, "{message}").unwrap();
    };
    let lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let mut messages = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    send(json!({"id": 1, "method": "initialize", "params": hello}));
    assert!(messages.next().unwrap()["result"]["capabilities"]["resources"].is_object());
    send(json!({"method": "notifications/initialized"}));

    let call = json!({"name": "run_kernel", "arguments": {"kernel": "my_sum"}, "_meta": {"progressToken": "t"}});
    send(json!({"id": 2, "method": "tools/call", "params": call}));
    let result = messages.find(|it| it["id"] == 2).unwrap();
    assert_eq!(result["result"]["structuredContent"]["agrees"], true, "{result}");

    sum_of(&scratch, "pause()");
    let config = std::fs::read_to_string(scratch.path("congruence.toml")).unwrap();
    scratch.write("congruence.toml", config.replace("built_in", "timeout_seconds = 999\nbuilt_in"));
    send(json!({"id": 3, "method": "tools/call", "params": call}));
    assert_eq!(messages.next().unwrap()["params"]["total"], 2.0);
    let has_ledger =
        || scratch.files().iter().any(|it| scratch.path(it).join("scratch.db").exists());
    assert!(has_ledger());
    send(json!({"method": "notifications/cancelled", "params": {"requestId": 3}}));
    wait_for("the scratch ledger to go", || (!has_ledger()).then_some(()));
    drop(input);
    assert!(messages.all(|it| it["jsonrpc"] == "2.0") && server.0.wait().unwrap().success());
    wait_for("the clean-up", || (scratch.files().len() == 3).then_some(()));
}

#[tokio::test]
async fn the_ops_and_the_zoo_are_resources_and_the_prompts_name_their_task() {
    let scratch = Scratch::new();
    let agent = Agent::start(&scratch).await;
    scratch.config("[[op]]\nname = 'twice'\ninputs = ['x[n]']\nformula = 'x + x'");
    let read = async |uri: &str| {
        let result = agent.client.read_resource(ReadResourceRequestParams::new(uri)).await;
        result.map(|it| json!(it.contents)[0]["text"].clone()).map_err(|it| it.to_string())
    };
    let listed = agent.client.list_all_resources().await.unwrap();
    let templates = agent.client.list_all_resource_templates().await.unwrap();
    assert_eq!((listed.len(), templates.len()), (2, 2));
    for (at, name, words) in [(0, "twice", "x + x"), (1, "remainder-dropped", "(proven)")] {
        assert!(says(&read(&listed[at].uri).await.unwrap(), name));
        assert!(says(
            &read(&templates[at].uri_template.replace("{name}", name)).await.unwrap(),
            words
        ));
    }
    assert!(read("congruence://ops/twise").await.unwrap_err().contains("`twice`"));
    assert!(read("congruence.toml").await.unwrap_err().contains("no resource"));

    let prompt = async |name: &str, arguments: Value| {
        let Value::Object(arguments) = arguments else { panic!("{arguments}") };
        let result =
            agent.client.get_prompt(GetPromptRequestParams::new(name).with_arguments(arguments));
        result.await.map(|it| json!(it.messages)).map_err(|it| it.to_string())
    };
    assert_eq!(agent.client.list_all_prompts().await.unwrap().len(), 3);
    for (name, arguments, words) in [
        ("fix_kernel", json!({"kernel": "my_sum"}), "my_sum"),
        ("port_kernel", json!({"op": "twice", "backend": "webgpu"}), "x + x"),
        ("explain_cell", json!({"cell": "3f2a91"}), "3f2a91"),
    ] {
        assert!(says(&prompt(name, arguments).await.unwrap(), words), "{name}");
        assert!(prompt(name, json!({})).await.is_err());
    }
    let misspelt = prompt("port_kernel", json!({"op": "neg", "backend": "cdua"})).await;
    assert!(misspelt.unwrap_err().contains("`cuda`"));
}
