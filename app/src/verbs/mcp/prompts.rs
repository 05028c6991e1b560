//! Tasks that a user can hand to an agent. The comments are the descriptions that a client shows.

use congruence_collector::Config;
use congruence_schema::Backend;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{PromptMessage, Role};
use rmcp::{ErrorData, prompt, prompt_router};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Server;
use crate::verbs::ops;

type Messages = Vec<PromptMessage>;

/// The loop that both fixing and porting end in.
const LOOP: &str = "\
Call run_kernel, and read `worst`. For an error, `message` has the compiler's or the worker's words. \
Otherwise apply the first cause's remedy: a `proven` cause was reproduced bit for bit, and a `likely` \
one only fits. Rebuild the kernel if it is a compiled library, since run_kernel builds nothing. \
Repeat until `agrees` is true, and then confirm with no filter, the profile nightly and another seed.

Do not loosen the tolerance, change the oracle, or take shapes, suites or dtypes out of the config to \
get a pass. A kernel that was skipped has not been checked: say so, and stop. Cells that are `close` \
are correct, and differ from the oracle only within the tolerance.";

#[derive(Debug, Deserialize, JsonSchema)]
struct Fix {
    /// The name of a [[kernel]] in the config.
    kernel: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Port {
    /// The op that the kernel computes, such as softmax.
    op: String,
    /// Where the port will run: cpu, cuda, metal or webgpu.
    backend: String,
    /// The kernel to port: a file, or the name of a [[kernel]] in the config.
    source: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Explain {
    /// The id of a cell in the ledger, or its first six digits or more.
    cell: String,
}

#[prompt_router(vis = "pub(super)")]
impl Server {
    /// Find out why a kernel of the config fails, and edit it until it agrees.
    #[prompt]
    async fn fix_kernel(&self, Parameters(Fix { kernel }): Parameters<Fix>) -> Messages {
        said(format!(
            "Fix the kernel {kernel:?}. Its [[kernel]] table in Congruence's config names its source and \
             its op, and the resource congruence://ops/NAME defines that op.\n\n{LOOP}\n\n\
             End by saying what the fault was, and what you changed."
        ))
    }

    /// Write a kernel for another backend, add it to the config, and check it.
    #[prompt]
    async fn port_kernel(
        &self,
        Parameters(asked): Parameters<Port>,
    ) -> Result<Messages, ErrorData> {
        let ported = self.config().and_then(|config| port(asked, &config));
        ported.map_err(|why| ErrorData::invalid_params(format!("{why:#}"), None))
    }

    /// Say what a cell of the ledger means, and what to do about it.
    #[prompt]
    async fn explain_cell(&self, Parameters(Explain { cell }): Parameters<Explain>) -> Messages {
        said(format!(
            "Explain the cell {cell:?} to a kernel engineer. Get it from query_ledger by its id. Say what \
             ran against which oracle, what the verdict is, and which side is further from truth. Then \
             give each cause with its evidence and remedy, and say whether it is proven or only likely. \
             The resource congruence://zoo lists small examples of the causes.\n\n\
             Only `identical` means the same bits, and `close` is within the tolerance. A cell that is \
             `skipped`, `inconclusive` or an `error` shows nothing of the kernel's numbers. Change no file."
        ))
    }
}

fn port(asked: Port, config: &Config) -> anyhow::Result<Messages> {
    let (op, backend) = (config.op(&asked.op)?, asked.backend.parse::<Backend>()?);
    let source = asked.source.filter(|it| !it.is_empty());
    let source = source.map_or(format!("the op {op}"), |it| format!("the kernel {it:?}"));
    let keys = match backend {
        Backend::Cpu => "library = \"FILE.so\"",
        Backend::Cuda => "cuda = \"FILE.cu\"\ngrid = [...]\nblock = [...]",
        Backend::Metal => "metal = \"FILE.metal\"\ngrid = [...]\nblock = [...]",
        Backend::Webgpu => "wgsl = \"FILE.wgsl\"\ngrid = [...]",
    };
    Ok(said(format!(
        "Port {source} to {backend}. It must compute this:\n\n{}\n\
         Write the kernel, and add a table for it to Congruence's config:\n\n\
         [[kernel]]\nname = \"NAME\"\nop = \"{op}\"\n{keys}\nentry = \"FUNCTION\"\nargs = [...]\n\n\
         `args` lists its parameters in order: the op's inputs and outputs by name, and scalars over \
         the op's sizes and attributes, such as \"u32:n\" or \"f32:eps\". Any `grid` counts workgroups or \
         blocks, as in [\"ceil_div(n, 64)\"]. To hold the port to another kernel of the config, give \
         that one's name as `oracle`.\n\n{LOOP}",
        ops::in_full(op)
    )))
}

fn said(text: String) -> Messages {
    vec![PromptMessage::new_text(Role::User, text)]
}
