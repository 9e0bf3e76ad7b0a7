//! The console's operations on the program as a whole, and on its tools, skills and agents.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::host::Visitor;
use crate::serve::a2a::AgentListing;
use crate::serve::admission::Refused;
use crate::support::ids::new_id;
use crate::support::messages::clip;
use crate::tasks::runtime::Refusal;
use crate::toolkit::skills::Skill;

/// A toolkit counts its changes from zero in each process, so this tells those counts apart.
static PROCESS_ID: LazyLock<String> = LazyLock::new(new_id);

/// The most characters of a skill's instructions that are shown.
const MAX_INSTRUCTIONS_CHARS: usize = 20_000;

impl Visitor<'_> {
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
        Ok(json!({
            "name": self.host.name,
            "version": self.host.version,
            "caller": self.caller.name(),
            "operator": self.is_operator,
            // The page reads the tools again only when this has changed.
            "generation": format!("{}-{}", *PROCESS_ID, *self.host.toolkit.changes().borrow()),
            "faults": self.count_faults(),
            "approvals": self.host.serves_approvals,
            "requestBytes": self.host.admission.limits.request_bytes,
            "agents": self.agents().await?,
        }))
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
                "remoteName": tool.spec().remote_name,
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
}

fn describe_skill(skill: &Skill) -> Value {
    json!({
        "name": skill.name(),
        "description": skill.description(),
        "tags": skill.tags(),
        "instructions": clip(skill.instructions(), MAX_INSTRUCTIONS_CHARS),
    })
}
