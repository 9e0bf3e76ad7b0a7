//! Reads the settings with which other hosts restrict servers and tools from outside their entries.
//!
//! Someone who has forbidden a tool in their host's file expects it to stay forbidden here. What a
//! host would ask its user about needs the caller's approval. A setting that only lifts one of that
//! host's own restrictions has nothing to lift here.

mod servers;
mod tools;

use servers::ServerRules;
use tools::ToolRules;

use super::tree::Member;
use crate::sources::mcp::McpServer;

/// The names by which Gemini takes a variable for a secret, and keeps it from servers.
const SECRET_VARIABLES: [&str; 6] = [
    "*TOKEN*",
    "*SECRET*",
    "*PASSWORD*",
    "*KEY*",
    "*AUTH*",
    "*CREDENTIAL*",
];

/// What one file restricts.
#[derive(Debug, Default)]
pub(super) struct Restrictions {
    servers: ServerRules,
    tools: Vec<ToolRules>,
    /// Patterns for the variables that no server inherits.
    withheld_variables: Vec<String>,
}

impl Restrictions {
    pub(super) fn read(root: &Member) -> Self {
        let mut withheld_variables = Vec::new();
        if let Some(redaction) = at(root, &["security", "environmentVariableRedaction"]) {
            withheld_variables = texts(redaction.get("blocked"));
            if redaction.get("enabled").and_then(Member::flag) == Some(true) {
                withheld_variables.extend(SECRET_VARIABLES.map(str::to_owned));
            }
        }
        Self {
            servers: ServerRules::read(root),
            tools: tools::read(root),
            withheld_variables,
        }
    }

    pub(super) fn apply(&self, server: &mut McpServer) {
        server.enabled &= self.servers.allows(server);
        let rules = self.tools.iter().map(|it| it.for_server(&server.name));
        server.host_rules.extend(rules);
        let never = &mut server.inheritance.never;
        never.extend(self.withheld_variables.iter().cloned());
    }

    /// Applies only the rules that single `server` out, which may be in another file.
    pub(super) fn apply_by_name(&self, server: &mut McpServer) {
        server.enabled &= !self.servers.denies(server);
        let rules = self.tools.iter().filter_map(|it| it.naming(&server.name));
        server.host_rules.extend(rules);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.servers.is_empty() && self.tools.is_empty() && self.withheld_variables.is_empty()
    }
}

/// Returns the member at `path` below `parent`.
fn at<'a>(parent: &'a Member, path: &[&str]) -> Option<&'a Member> {
    path.iter().try_fold(parent, |parent, key| parent.get(key))
}

fn members(map: Option<&Member>) -> &[Member] {
    map.map(Member::members).unwrap_or_default()
}

fn items(list: Option<&Member>) -> &[Member] {
    list.map(Member::items).unwrap_or_default()
}

/// The strings in a list. A single string counts as a list of one.
fn texts(list: Option<&Member>) -> Vec<String> {
    let texts = list.into_iter().chain(items(list)).filter_map(Member::text);
    texts.map(str::to_owned).collect()
}
