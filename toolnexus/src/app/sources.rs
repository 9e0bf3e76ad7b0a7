//! The sources that a builder has been given.

#[cfg(all(feature = "builtins", feature = "config"))]
use std::path::PathBuf;
#[cfg(feature = "builtins")]
use std::sync::Arc;

use crate::support::error::Problem;
#[cfg(feature = "builtins")]
use crate::tool::Tool as _;
use crate::toolkit::Toolkit;

#[derive(Default)]
pub(crate) struct Sources {
    pub(crate) servers: Vec<crate::sources::mcp::McpServer>,
    pub(crate) peers: Vec<crate::sources::a2a::Peer>,
    pub(super) http: Vec<crate::sources::http::HttpTool>,
    #[cfg(feature = "openapi")]
    pub(crate) apis: Vec<crate::sources::openapi::OpenApi>,
    #[cfg(feature = "builtins")]
    pub(super) builtins: Option<crate::sources::builtins::Builtins>,
}

impl Sources {
    /// Returns whether it is the config alone that turns them on.
    #[cfg(all(feature = "builtins", feature = "config"))]
    pub(super) fn configure_builtins(
        &mut self,
        given: &crate::config::Sources,
        files: Vec<PathBuf>,
        problems: &mut Vec<Problem>,
    ) -> bool {
        let in_code = self.builtins.take();
        if in_code.is_some() && (given.root.is_some() || given.allow_private_urls) {
            problems.push(Problem::error(
                "both `toolnexus.builtins` and `Builtins` in code set up the built-in tools; keep one",
            ));
        }
        let configured = given.builtins.as_ref().map(|_| {
            crate::sources::builtins::Builtins::new(given.root.clone().unwrap_or(".".into()))
                .allow_private_urls(given.allow_private_urls)
        });
        let is_configured_only = in_code.is_none();
        self.builtins = in_code
            .or(configured)
            .filter(|_| !given.forbids_builtins)
            .map(|mut builtins| {
                builtins.protected = files;
                builtins.tools(given.builtins.clone().unwrap_or_default())
            });
        is_configured_only && self.builtins.is_some()
    }

    /// Adds the tools that need no connection first.
    pub(super) fn install(&mut self, toolkit: &Toolkit, problems: &mut Vec<Problem>) {
        for tool in std::mem::take(&mut self.http) {
            match tool.within(&toolkit.settings().limits) {
                Ok(tool) => problems.extend(toolkit.insert(tool).err().map(Problem::error)),
                Err(cause) => problems.push(Problem::error(cause)),
            }
        }
        #[cfg(feature = "builtins")]
        for tool in self
            .builtins
            .iter()
            .flat_map(|builtins| {
                builtins
                    .build()
                    .map_err(|cause| problems.push(Problem::error(cause)))
                    .unwrap_or_default()
            })
            .collect::<Vec<_>>()
        {
            let name = tool.spec().name().to_owned();
            if toolkit.insert(Arc::new(tool)).is_err() {
                problems.push(Problem::warning(format!(
                    "two tools are called `{name}`: the one from this program hides the built-in one"
                )));
            }
        }
    }
}
