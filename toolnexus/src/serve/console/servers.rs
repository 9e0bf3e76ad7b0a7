//! The console's operations on MCP servers, A2A peers and APIs, and on the config that names them.
//!
//! An operator sees all of it. Any other visitor sees the state of the sources whose tools they may
//! use, and their own logins, but no cause, log or definition.

use serde::Deserialize;
use serde_json::{Value, json};

use super::host::Visitor;
use crate::support::error::Level;
use crate::support::json::to_value;
use crate::tool::Source;
use crate::toolkit::inspection::Inspected;
use crate::toolkit::{Catalog, SourceState};

/// The parameters of the operation `servers`.
#[derive(Deserialize)]
pub(super) struct Query {
    /// The one caller whose logins an operator wants to see.
    caller: Option<String>,
}

/// The parameters of the operation `reconnect`.
#[cfg(feature = "client")]
#[derive(Deserialize)]
pub(super) struct Named {
    /// The name of an MCP server or an A2A peer.
    name: String,
}

impl Visitor<'_> {
    pub(super) async fn servers(&self, query: Query) -> Value {
        let served = self.served();
        let catalog = served.as_ref().map(|served| served.catalog());
        let mut sources = Vec::new();
        for source in self.sources() {
            let mut described = self.describe_source(&source);
            if source.is_per_caller() {
                described["accounts"] = self.accounts(&source, &query).await;
            }
            let name = &source.status.name;
            described["loginTool"] = catalog.as_ref().and_then(|it| login_tool(it, name)).into();
            sources.push(described);
        }

        if self.is_operator {
            let withheld = self.host.toolkit.withheld_in_full();
            let config = to_value(&*self.host.config.lock());
            return json!({ "sources": sources, "withheld": withheld, "config": config });
        }
        let withheld = served.map(|served| served.withheld_from_caller());
        json!({ "sources": sources, "withheld": withheld.unwrap_or_default() })
    }

    /// Counts the sources that are down, and for an operator also the mistakes in the config.
    pub(super) fn count_faults(&self) -> usize {
        let is_down = |source: &Inspected| source.status.state == SourceState::Failed;
        let down = self.sources().into_iter().filter(is_down).count();
        if !self.is_operator {
            return down;
        }

        let config = self.host.config.lock();
        let errors = config
            .problems
            .iter()
            .filter(|it| it.level() == Level::Error);
        down + errors.count() + usize::from(config.rejected.is_some())
    }

    /// The sources that this visitor may know of.
    fn sources(&self) -> Vec<Inspected> {
        let mut sources = self.host.toolkit.inspect_sources();
        if self.is_operator {
            return sources;
        }

        let Some(served) = self.served() else {
            return Vec::new();
        };
        let catalog = served.catalog();
        for source in &mut sources {
            source.status.tools = catalog
                .origins()
                .filter(|(_, origin)| origin.as_ref() == Some(&source.status.name))
                .count();
        }
        sources.retain(|source| source.status.tools > 0);
        sources
    }

    fn describe_source(&self, source: &Inspected) -> Value {
        let status = &source.status;
        let mut described = json!({
            "name": status.name,
            "source": status.source,
            "state": status.state,
            "protocol": status.protocol,
            "tools": status.tools,
            "elapsedMs": status.elapsed.map(|elapsed| elapsed.as_secs_f64() * 1000.0),
        });
        if self.is_operator {
            described["error"] = json!(status.error);
            described["stderr"] = json!(status.stderr);
            described["skipped"] = json!(status.skipped);
            described["warnings"] = json!(status.warnings);
            described["lastFailure"] = json!(source.last_failure);
        }
        described
    }

    /// The accounts on a server that has a session for each caller: the visitor's own, or for an
    /// operator those of every caller whose name is known.
    async fn accounts(&self, source: &Inspected, query: &Query) -> Value {
        let mut callers = vec![self.caller.name().map(str::to_owned)];
        if !self.is_operator {
            let mut accounts = source.accounts(&callers, false).await;
            for account in &mut accounts {
                account.error = None;
            }
            return to_value(&accounts);
        }

        if query.caller.is_some() {
            let asked_for = std::slice::from_ref(&query.caller);
            return to_value(&source.accounts(asked_for, false).await);
        }
        let policy = self.host.admission.policy();
        let configured = policy.authentication.all_names().unwrap_or_default();
        callers.extend(configured.into_iter().map(|name| Some(name.to_owned())));
        to_value(&source.accounts(&callers, true).await)
    }

    /// Reconnects to an MCP server or an A2A peer. Only an operator may do so.
    #[cfg(feature = "client")]
    pub(super) fn reconnect(
        &self,
        Named { name }: Named,
    ) -> Result<Value, crate::serve::admission::Refused> {
        self.check_operator()?;

        let toolkit = &self.host.toolkit;
        if !toolkit.reconnect(&name) {
            let name = crate::support::messages::quoted(&name);
            let cause = format!("no server or peer called {name} is enabled");
            return Err(crate::tasks::runtime::Refusal::Invalid(cause).into());
        }
        toolkit.audit_operator(&self.caller, "reconnected", &name);
        Ok(Value::Null)
    }
}

/// The name of the tool that logs in to `server`, while the visitor is offered it. It is the one
/// tool of an MCP server that the server itself does not have.
fn login_tool<'a>(catalog: &'a Catalog, server: &str) -> Option<&'a str> {
    let (tool, _) = catalog.origins().find(|(tool, origin)| {
        let spec = tool.spec();
        origin.as_deref() == Some(server)
            && spec.source() == Source::Mcp
            && spec.remote_name.is_none()
    })?;
    Some(tool.spec().name())
}
