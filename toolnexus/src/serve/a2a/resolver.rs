//! Agents that are found at run time, by the parameters in their path.

use async_trait::async_trait;

use crate::agent::Agent;
use crate::auth::Caller;
use crate::support::messages::quoted;
use crate::support::names::is_name_char;
use crate::tool::ToolError;

/// Finds the agent at a path at run time. It is called for each request.
///
/// Any async closure from [`Route`] to `Option<Agent>` implements this trait. Add a resolver to the
/// server with [`A2aProfile::route`](crate::A2aProfile::route).
#[async_trait]
pub trait AgentResolver: Send + Sync + 'static {
    /// Returns the agent for this route, or `None` if there is none that the caller may use.
    ///
    /// # Errors
    ///
    /// An error is logged, and the caller gets HTTP 503 without its text.
    async fn resolve(&self, route: Route) -> Result<Option<Agent>, ToolError>;

    /// Returns the agents to list for this caller, each with its [`path`](Agent::path) set. The
    /// default lists none.
    ///
    /// # Errors
    ///
    /// An error fails the whole listing. Over HTTP it is logged, and the caller gets 503.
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

/// A request whose path matches the pattern of an [`AgentResolver`].
#[derive(Debug, Clone)]
pub struct Route {
    pub(super) params: Vec<(String, String)>,
    pub(super) caller: Caller,
}

impl Route {
    /// Returns the percent-decoded path segment that matched `{name}` in the pattern, or `None` if
    /// the pattern has no such parameter.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value.as_str())
    }

    /// Returns the caller that sent the request.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }
}

/// The segments of a route pattern such as `{org}/agents/{key}`.
pub(super) struct Pattern(Vec<String>);

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut segments = Vec::new();
        for segment in text.trim_matches('/').split('/') {
            let is_literal = !segment.is_empty() && !segment.contains(['{', '}']);
            if !is_literal && parameter_name(segment).is_none() {
                return Err(format!(
                    "the route {} has the segment {}; use a word or `{{name}}`",
                    quoted(text),
                    quoted(segment)
                ));
            }
            segments.push(segment.to_owned());
        }
        Ok(Self(segments))
    }

    /// Returns the name and value of each parameter, if `path` matches the pattern.
    pub(super) fn capture(&self, path: &[String]) -> Option<Vec<(String, String)>> {
        if self.0.len() != path.len() {
            return None;
        }
        let mut params = Vec::new();
        for (expected, actual) in self.0.iter().zip(path) {
            match parameter_name(expected) {
                Some(name) => params.push((name.to_owned(), actual.clone())),
                None if expected == actual => {}
                None => return None,
            }
        }
        Some(params)
    }
}

/// The name in a segment of the form `{name}`.
fn parameter_name(segment: &str) -> Option<&str> {
    segment
        .strip_prefix('{')?
        .strip_suffix('}')
        .filter(|name| !name.is_empty() && name.chars().all(is_name_char))
}
