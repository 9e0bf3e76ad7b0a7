//! The limits that can stop a run.

use serde::{Deserialize, Serialize};

/// What stopped a run before the model had answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Limit {
    /// The run reached [`Client::max_turns`](super::Client::max_turns).
    Turns,
    /// The run reached [`Client::max_tokens`](super::Client::max_tokens).
    Tokens,
    /// The run reached [`Client::timeout`](super::Client::timeout).
    Time,
    /// The provider's limit on output tokens cut off the answer, or cut off a call in two replies
    /// in a row.
    Output,
    /// Delegations were nested deeper than [`Client::max_depth`](super::Client::max_depth).
    Depth,
    /// The caller cancelled the run.
    Cancelled,
    /// The run's journal is full, or cannot be read.
    Journal,
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Turns => "the run reached its limit of turns (`toolnexus.llm.maxTurns`)",
            Self::Tokens => "the run reached its limit of tokens (`toolnexus.llm.maxTokens`)",
            Self::Time => "the run reached its limit of time (`toolnexus.llm.timeoutMs`)",
            Self::Output => "the model's reply was cut off (`toolnexus.llm.maxOutputTokens`)",
            Self::Depth => {
                "the run reached its limit of delegations within one another \
                 (`toolnexus.llm.maxDepth`)"
            }
            Self::Cancelled => "the run was cancelled",
            Self::Journal => {
                "the run's journal is full (`toolnexus.limits.journalBytes`) or cannot be read"
            }
        })
    }
}
