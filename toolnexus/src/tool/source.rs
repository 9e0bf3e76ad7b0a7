//! Where a tool comes from.

use serde::Serialize;

/// Where a tool comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Source {
    /// The program's own code.
    Native,
    /// The `skill` tool.
    Skill,
    /// An MCP server.
    Mcp,
    /// A skill of an A2A peer.
    A2a,
    /// One HTTP request.
    Http,
    /// An operation of an OpenAPI document.
    OpenApi,
    /// A built-in tool.
    Builtin,
    /// An agent of this program.
    Agent,
    /// A tool for searching a large toolkit, or for reading the rest of a long result.
    Search,
    /// The tool `run_code` of code mode.
    Code,
}

impl Source {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Skill => "skill",
            Self::Mcp => "mcp",
            Self::A2a => "a2a",
            Self::Http => "http",
            Self::OpenApi => "openapi",
            Self::Builtin => "builtin",
            Self::Agent => "agent",
            Self::Search => "search",
            Self::Code => "code",
        }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}
