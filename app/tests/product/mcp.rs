//! The MCP server, driven over its standard streams by rmcp's client.

use std::process::Stdio;

use rmcp::model::{CallToolRequestParams, CallToolResult};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};

use crate::harness::{Scratch, changed, list, samples};

struct Agent {
    client: RunningService<RoleClient, ()>,
    server: tokio::process::Child,
}

impl Agent {
    async fn start(scratch: &Scratch) -> Self {
        let mut command = tokio::process::Command::from(scratch.command("mcp"));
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
    assert_eq!(names, ["check", "diagnose", "list_ops", "query_ledger", "run_specimen"]);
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
    assert_eq!((&found["total"], list(&found["cells"]).len()), (&json!(5), 2));
    let cell = agent.data("query_ledger", json!({"id": found["cells"][0]["id"]})).await;
    assert_eq!(cell["kernel"], "neg_cpu");
    assert!(
        agent
            .refusal("query_ledger", json!({"filters": {"outcome": "faild"}}))
            .await
            .contains("failed")
    );
}
