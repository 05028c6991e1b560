//! `congruence mcp`: the same libraries, for a coding agent. Nothing here writes to the user's ledger.

mod kernel;
mod params;
mod prompts;
mod resources;
mod tools;

use anyhow::Context as _;
use congruence_collector::Config;
use rmcp::model::{
    Implementation, ListResourceTemplatesResult, ListResourcesResult, PaginatedRequestParams,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ResourceContents,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt, prompt_handler, tool_handler};

use crate::args::Shared;
use crate::context::block_on;

const INSTRUCTIONS: &str = "\
Congruence compares a compute kernel's output with a reference and with truth, and names the cause of \
a difference. For a kernel that congruence.toml lists, call run_kernel, apply the first cause's remedy, \
and call it again. For any other, save the inputs and both outputs as files, and call check with the \
op and its inputs. Relative paths start from the server's working folder.";

/// Call it before any thread is started.
pub fn run(shared: &Shared) -> anyhow::Result<()> {
    // The scratch ledgers of `run_kernel` must neither sign with the user's key nor make it.
    // SAFETY: no other thread exists yet to read the environment.
    #[allow(unsafe_code)]
    unsafe {
        std::env::remove_var("CONGRUENCE_KEY_FILE");
    }
    block_on(async {
        let service = Server { shared: shared.clone() }.serve(rmcp::transport::stdio()).await;
        service.context("no MCP client began a session on standard input")?.waiting().await?;
        Ok(())
    })
}

/// It keeps no config, since an agent edits that between its calls.
#[derive(Clone)]
struct Server {
    shared: Shared,
}

impl Server {
    fn config(&self) -> anyhow::Result<Config> {
        Ok(Config::load(self.shared.config.as_deref())?)
    }
}

#[tool_handler]
#[prompt_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let offers =
            ServerCapabilities::builder().enable_tools().enable_prompts().enable_resources();
        ServerConfig::new(offers.build())
            .with_server_info(Implementation::new("congruence", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(resources::listed()))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::with_all_items(resources::templates()))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let (server, uri) = (self.clone(), request.uri.clone());
        let text = off_the_runtime(move || resources::read(&uri, || server.config())).await;
        let text = text.map_err(|why| ErrorData::resource_not_found(format!("{why:#}"), None))?;
        let contents =
            ResourceContents::text(text, request.uri).with_mime_type(resources::MIME_TYPE);
        Ok(ReadResourceResult::new(vec![contents]).into())
    }
}

async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
