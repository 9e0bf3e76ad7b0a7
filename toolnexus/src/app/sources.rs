//! The sources that a builder has been given, held until they are added to its toolkit.

#[cfg(feature = "builtins")]
use std::sync::Arc;

use crate::sources::a2a::Peer;
#[cfg(feature = "builtins")]
use crate::sources::builtins::Builtins;
use crate::sources::http::HttpTool;
use crate::sources::mcp::McpServer;
#[cfg(feature = "openapi")]
use crate::sources::openapi::OpenApi;
use crate::support::error::Problem;
#[cfg(feature = "builtins")]
use crate::tool::Tool as _;
use crate::toolkit::Toolkit;

/// The sources from a builder's code and its configs.
#[derive(Default)]
pub(crate) struct Sources {
    pub(crate) servers: Vec<McpServer>,
    pub(crate) peers: Vec<Peer>,
    pub(super) http: Vec<HttpTool>,
    #[cfg(feature = "openapi")]
    pub(crate) apis: Vec<OpenApi>,
    #[cfg(feature = "builtins")]
    pub(super) builtins: Option<Builtins>,
}

impl Sources {
    /// Combines the config's settings for the built-in tools with those from code.
    ///
    /// Returns whether the built-in tools are turned on by the config alone.
    #[cfg(all(feature = "builtins", feature = "config"))]
    pub(super) fn configure_builtins(
        &mut self,
        config: &crate::config::Sources,
        problems: &mut Vec<Problem>,
    ) -> bool {
        let from_code = self.builtins.take();
        let is_in_code = from_code.is_some();
        if is_in_code && (config.root.is_some() || config.allow_private_urls) {
            problems.push(Problem::error(
                "both `toolnexus.builtins` and `Builtins` in code set up the built-in tools; \
                 keep one",
            ));
        }
        if config.forbids_builtins {
            return false;
        }

        let builtins = match from_code {
            Some(builtins) => builtins,
            None if config.builtins.is_some() => {
                let root = config.root.clone().unwrap_or(".".into());
                Builtins::new(root).allow_private_urls(config.allow_private_urls)
            }
            None => return false,
        };
        self.builtins = Some(builtins.tools(config.builtins.clone().unwrap_or_default()));
        !is_in_code
    }

    /// Adds the HTTP tools and the built-in tools, which need no connection.
    pub(super) fn install(&mut self, toolkit: &Toolkit, problems: &mut Vec<Problem>) {
        let limits = &toolkit.settings().limits;
        for tool in std::mem::take(&mut self.http) {
            toolkit.need_headers(tool.needed_headers());
            toolkit.redact_secrets(&tool.vars.expanded);
            if let Err(cause) = tool
                .build_with_limits(limits)
                .and_then(|tool| toolkit.insert(tool))
            {
                problems.push(Problem::error(cause));
            }
        }

        #[cfg(feature = "builtins")]
        if let Some(builtins) = &self.builtins {
            install_builtins(builtins, toolkit, problems);
        }
    }

    /// Adds the servers, peers and APIs, each of which starts to connect in the background.
    pub(super) fn start(self, toolkit: &Toolkit) {
        for server in self.servers {
            toolkit.add_server(server);
        }
        for peer in self.peers {
            toolkit.add_peer(peer);
        }
        #[cfg(feature = "openapi")]
        for api in self.apis {
            toolkit.add_openapi(api);
        }
    }
}

#[cfg(feature = "builtins")]
fn install_builtins(builtins: &Builtins, toolkit: &Toolkit, problems: &mut Vec<Problem>) {
    let tools = match builtins.build() {
        Ok(tools) => tools,
        Err(cause) => {
            problems.push(Problem::error(cause));
            return;
        }
    };

    for tool in tools {
        let name = tool.spec().name().to_owned();
        if toolkit.insert(Arc::new(tool)).is_err() {
            problems.push(Problem::warning(format!(
                "two tools are called `{name}`: the one from this program hides the built-in one"
            )));
        }
    }
}
