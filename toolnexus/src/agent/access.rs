//! Who may use an agent, which input it accepts, and which tools and skills it has.

use super::Agent;
use crate::auth::Caller;
use crate::support::names::wildcard_match;
use crate::toolkit::{AgentView, Filter, Toolkit};

impl Agent {
    pub(crate) fn allows(&self, caller: &Caller, tenant: Option<&str>) -> bool {
        self.allow.as_ref().is_none_or(|rule| rule(caller, tenant))
    }

    /// What it sees of `toolkit`, for an anonymous caller or with its extended skills too.
    pub(crate) fn view(&self, toolkit: &Toolkit, extended: bool) -> Toolkit {
        toolkit.for_agent(AgentView {
            own: self.tools.clone(),
            shared: Filter::only(&self.tool_patterns),
            skills: self
                .skills
                .iter()
                .chain(self.extended_skills.iter().filter(|_| extended))
                .cloned()
                .collect(),
            shared_skills: Filter::only(&self.skill_patterns),
        })
    }

    pub(crate) fn takes(&self, media_type: &str) -> bool {
        let essence = media_type
            .split(';')
            .next()
            .unwrap_or_default()
            .trim()
            .to_ascii_lowercase();
        self.input_modes.is_empty()
            || self
                .input_modes
                .iter()
                .any(|mode| wildcard_match(mode, &essence))
    }
}
