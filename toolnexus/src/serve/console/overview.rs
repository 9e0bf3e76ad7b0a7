//! What the program has: its tools, skills, agents, servers and peers.

use serde_json::{Value, json};

use super::host::Visit;
use crate::serve::a2a::AgentListing;
use crate::serve::admission::Refused;
use crate::tasks::runtime::Refusal;
use crate::toolkit::{SourceStatus, Toolkit};

#[cfg(feature = "client")]
#[derive(serde::Deserialize)]
pub(super) struct Named {
    name: String,
}

impl Visit<'_> {
    fn served(&self) -> Option<Toolkit> {
        self.host
            .served
            .as_ref()
            .map(|served| self.host.admission.access.view(served, &self.caller))
    }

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
        let mut sources = self.host.toolkit.status();
        if !self.is_operator {
            let origins = self
                .served()
                .map(|served| served.origins())
                .unwrap_or_default();
            sources.retain_mut(|source| {
                source.tools = origins
                    .iter()
                    .filter(|(_, origin)| origin.as_ref() == Some(&source.name))
                    .count();
                (source.error, source.stderr, source.skipped) = Default::default();
                source.tools > 0
            });
        }
        let describe = |SourceStatus {
                            name,
                            source,
                            state,
                            error,
                            stderr,
                            skipped,
                            protocol,
                            tools,
                            elapsed,
                        }| {
            json!({ "name": name, "source": source, "state": state, "error": error, "stderr": stderr, "skipped": skipped,
                "protocol": protocol, "tools": tools, "elapsedMs": elapsed.map(|time| time.as_secs_f64() * 1000.0) })
        };
        Ok(json!({
            "name": self.host.name,
            "version": self.host.version,
            "caller": self.caller.name(),
            "operator": self.is_operator,
            // The page reads the tools again only when this has changed.
            "generation": *self.host.toolkit.changes().borrow(),
            "sources": sources.into_iter().map(describe).collect::<Value>(),
            "agents": self.agents().await?,
        }))
    }

    pub(super) fn tools(&self) -> Value {
        let tools = self
            .served()
            .into_iter()
            .flat_map(|served| served.origins());
        tools.map(|(tool, origin)| json!({ "definition": tool.spec().to_definition(), "source": tool.spec().source(), "origin": origin })).collect()
    }

    /// Those that the caller could load with the tool `skill`.
    pub(super) fn skills(&self) -> Value {
        let skills = self
            .served()
            .filter(|served| !served.catalog().skills_prompt().is_empty())
            .map(|served| served.skills());
        let describe = |skill: &crate::toolkit::skills::Skill| json!({ "name": skill.name(), "description": skill.description(), "tags": skill.tags(), "instructions": crate::support::messages::clip(skill.instructions(), 20_000) });
        skills.iter().flatten().map(describe).collect()
    }

    #[cfg(feature = "client")]
    pub(super) fn reconnect(&self, Named { name }: Named) -> Result<Value, Refused> {
        if !self.is_operator {
            return Err(Refused::not_an_operator());
        }
        if !self.host.toolkit.reconnect(&name) {
            return Err(Refusal::Invalid(format!(
                "no server or peer called {} is enabled",
                crate::support::messages::quoted(&name)
            ))
            .into());
        }
        self.host
            .toolkit
            .audit_operator(&self.caller, "reconnected", &name);
        Ok(Value::Null)
    }
}
