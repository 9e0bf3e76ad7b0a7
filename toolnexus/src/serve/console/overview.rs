//! The console's operations on the program's tools, skills, agents, servers and peers.

use serde_json::{Value, json};

use super::host::Visitor;
use crate::serve::a2a::AgentListing;
use crate::serve::admission::Refused;
use crate::support::messages::clip;
use crate::tasks::runtime::Refusal;
use crate::toolkit::skills::Skill;
use crate::toolkit::{SourceStatus, Toolkit};

/// The most characters of a skill's instructions that are shown.
const MAX_INSTRUCTIONS_CHARS: usize = 20_000;

/// The parameters of the operation `reconnect`.
#[cfg(feature = "client")]
#[derive(serde::Deserialize)]
pub(super) struct Named {
    /// The name of an MCP server or an A2A peer.
    name: String,
}

impl Visitor<'_> {
    /// The toolkit that this visitor gets at `/mcp`, if MCP is served.
    fn served(&self) -> Option<Toolkit> {
        let served = self.host.served.as_ref()?;
        Some(served.view_for(&self.caller))
    }

    /// The agents that this visitor may use.
    pub(super) async fn agents(&self) -> Result<Vec<AgentListing>, Refusal> {
        let Some(a2a) = &self.host.a2a else {
            return Ok(Vec::new());
        };
        a2a.list_agents(&self.caller).await.map_err(|error| {
            tracing::error!("an agent resolver failed: {error}");
            Refusal::Unavailable("the agents cannot be looked up; try again")
        })
    }

    pub(super) async fn overview(&self) -> Result<Value, Refused> {
        let sources: Value = self.sources().into_iter().map(describe_source).collect();
        Ok(json!({
            "name": self.host.name,
            "version": self.host.version,
            "caller": self.caller.name(),
            "operator": self.is_operator,
            // The page reads the tools again only when this has changed.
            "generation": *self.host.toolkit.changes().borrow(),
            "sources": sources,
            "agents": self.agents().await?,
        }))
    }

    /// The status of the tool sources. A visitor who is no operator sees only the sources of tools
    /// that they may use, and none of the diagnostics.
    fn sources(&self) -> Vec<SourceStatus> {
        let mut sources = self.host.toolkit.status();
        if self.is_operator {
            return sources;
        }

        let Some(served) = self.served() else {
            return Vec::new();
        };
        let catalog = served.catalog();
        for source in &mut sources {
            source.tools = catalog
                .origins()
                .filter(|(_, origin)| origin.as_ref() == Some(&source.name))
                .count();
            source.error = Default::default();
            source.stderr = Default::default();
            source.skipped = Default::default();
        }
        sources.retain(|source| source.tools > 0);
        sources
    }

    /// The tools that this visitor may call, each with the server or peer that provides it.
    pub(super) async fn tools(&self) -> Value {
        let Some(served) = self.served() else {
            return json!([]);
        };
        served.list_for(&self.caller).await;
        let catalog = served.catalog();
        let tools = catalog.origins().map(|(tool, origin)| {
            json!({
                "definition": tool.spec().to_definition(),
                "source": tool.spec().source(),
                "origin": origin,
            })
        });
        tools.collect()
    }

    /// The skills that this visitor could load with the tool `skill`.
    pub(super) fn skills(&self) -> Value {
        match self.served() {
            Some(served) if !served.catalog().skills_prompt().is_empty() => {
                served.skills().iter().map(describe_skill).collect()
            }
            _ => json!([]),
        }
    }

    /// Reconnects to an MCP server or an A2A peer. Only an operator may do so.
    #[cfg(feature = "client")]
    pub(super) fn reconnect(&self, Named { name }: Named) -> Result<Value, Refused> {
        if !self.is_operator {
            return Err(Refused::not_an_operator());
        }

        let toolkit = &self.host.toolkit;
        if !toolkit.reconnect(&name) {
            let name = crate::support::messages::quoted(&name);
            let cause = format!("no server or peer called {name} is enabled");
            return Err(Refusal::Invalid(cause).into());
        }
        toolkit.audit_operator(&self.caller, "reconnected", &name);
        Ok(Value::Null)
    }
}

fn describe_source(status: SourceStatus) -> Value {
    json!({
        "name": status.name,
        "source": status.source,
        "state": status.state,
        "error": status.error,
        "stderr": status.stderr,
        "skipped": status.skipped,
        "protocol": status.protocol,
        "tools": status.tools,
        "elapsedMs": status.elapsed.map(|elapsed| elapsed.as_secs_f64() * 1000.0),
    })
}

fn describe_skill(skill: &Skill) -> Value {
    json!({
        "name": skill.name(),
        "description": skill.description(),
        "tags": skill.tags(),
        "instructions": clip(skill.instructions(), MAX_INSTRUCTIONS_CHARS),
    })
}
