//! Agents that are found at run time, by the parameters in their path.

use async_trait::async_trait;

use crate::agent::Agent;
use crate::auth::Caller;
use crate::support::messages::quoted;
use crate::support::names::is_name_char;
use crate::tool::ToolError;

/// Finds the agent behind a path, for each request. An async closure from [`Route`] to
/// `Option<Agent>` is one.
#[async_trait]
pub trait AgentResolver: Send + Sync + 'static {
    /// The agent, if there is one that this caller may use. An error is logged, and answered with
    /// HTTP 503.
    async fn resolve(&self, route: Route) -> Result<Option<Agent>, ToolError>;

    /// The agents to show this caller, each with its [`path`](Agent::path) set. By default none.
    async fn list(&self, caller: &Caller) -> Result<Vec<Agent>, ToolError> {
        let _ = caller;
        Ok(Vec::new())
    }
}

#[async_trait]
impl<F, Fut> AgentResolver for F
where
    F: Fn(Route) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Option<Agent>> + Send,
{
    async fn resolve(&self, route: Route) -> Result<Option<Agent>, ToolError> {
        Ok(self(route).await)
    }
}

/// A request whose path fits a pattern.
#[derive(Debug, Clone)]
pub struct Route {
    pub(super) params: Vec<(String, String)>,
    pub(super) caller: Caller,
}

impl Route {
    /// The decoded segment that stands where the pattern has `{name}`.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value.as_str())
    }

    /// Who is calling.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }
}

/// A path such as `{org}/agents/{key}`.
pub(super) struct Pattern(Vec<String>);

fn parameter(step: &str) -> Option<&str> {
    step.strip_prefix('{')?
        .strip_suffix('}')
        .filter(|name| !name.is_empty() && name.chars().all(is_name_char))
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let steps: Vec<_> = text
            .trim_matches('/')
            .split('/')
            .map(str::to_owned)
            .collect();
        match steps.iter().find(|step| {
            parameter(step).is_none() && (step.is_empty() || step.contains(['{', '}']))
        }) {
            Some(step) => Err(format!(
                "the route {} has the segment {}; use a word or `{{name}}`",
                quoted(text),
                quoted(step)
            )),
            None => Ok(Self(steps)),
        }
    }

    /// The parameters in `segments`, if they fit.
    pub(super) fn capture(&self, segments: &[String]) -> Option<Vec<(String, String)>> {
        let pairs = || self.0.iter().zip(segments);
        let fits = self.0.len() == segments.len()
            && pairs().all(|(step, segment)| parameter(step).is_some() || step == segment);
        fits.then(|| {
            pairs()
                .filter_map(|(step, segment)| Some((parameter(step)?.to_owned(), segment.clone())))
                .collect()
        })
    }
}
