//! The hints in which a tool states its effects.

/// A tool's statement about its effects. Hints inform clients, approval rules and the recovery from
/// a crash. Nothing checks that they are true.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    /// The tool changes nothing.
    ReadOnly,
    /// The tool may delete or overwrite data.
    Destructive,
    /// Calling the tool twice has the same effect as calling it once.
    Idempotent,
    /// The tool reaches an open set of outside systems, such as the web.
    OpenWorld,
}

impl Hint {
    /// Returns the hint's name in MCP's `annotations`.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::ReadOnly => "readOnlyHint",
            Self::Destructive => "destructiveHint",
            Self::Idempotent => "idempotentHint",
            Self::OpenWorld => "openWorldHint",
        }
    }
}
