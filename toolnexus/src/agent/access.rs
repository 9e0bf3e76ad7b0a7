//! Who may use an agent, and which tools and skills it has.

use super::Agent;
use crate::auth::Caller;
use crate::toolkit::{AgentView, Filter, Toolkit};

impl Agent {
    pub(crate) fn allows(&self, caller: &Caller, tenant: Option<&str>) -> bool {
        self.allow.as_ref().is_none_or(|rule| rule(caller, tenant))
    }

    /// Returns the agent's own tools and skills, plus those of `toolkit` that it has asked for.
    /// Only an authenticated caller gets the extended skills.
    pub(crate) fn toolkit_for(&self, toolkit: &Toolkit, is_authenticated: bool) -> Toolkit {
        let extended_skills = if is_authenticated {
            self.extended_skills.as_slice()
        } else {
            &[]
        };
        #[cfg(feature = "code")]
        let toolkit = if self.has_code_mode {
            &toolkit.with_code_mode()
        } else {
            toolkit
        };
        toolkit.for_agent(AgentView {
            own: self.tools.clone(),
            shared: Filter::only(&self.tool_patterns),
            skills: self.skills.iter().chain(extended_skills).cloned().collect(),
            shared_skills: Filter::only(&self.skill_patterns),
        })
    }

    /// Returns the names of the tools that only the agent or a member of its team has.
    pub(crate) fn private_tools(&self) -> Vec<String> {
        let mut names = Vec::new();
        for spec in self.tools.iter().map(|tool| tool.spec()) {
            names.push(spec.name().to_owned());
            names.extend(spec.private_tools.iter().cloned());
        }
        names
    }

    /// Returns the patterns by which the agent and its team name tools, each after the name of the
    /// agent that has it.
    pub(crate) fn all_tool_patterns(&self) -> Vec<(String, String)> {
        let own = self
            .tool_patterns
            .iter()
            .map(|pattern| (self.name.clone(), pattern.clone()));
        let of_team = self
            .tools
            .iter()
            .flat_map(|tool| tool.spec().tool_patterns.clone());
        own.chain(of_team).collect()
    }
}
