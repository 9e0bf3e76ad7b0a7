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
    /// The provider's limit on output tokens cut off the answer, or two replies in a row had a
    /// call that was cut off or was not valid.
    Output,
    /// Delegations were nested deeper than [`Client::max_depth`](super::Client::max_depth).
    Depth,
    /// The caller cancelled the run.
    Cancelled,
    /// The run's journal is full, or cannot be read.
    Journal,
    /// The run reached [`Client::max_cost`](super::Client::max_cost).
    Cost,
    /// The calls of a reply would have passed
    /// [`Client::max_tool_calls`](super::Client::max_tool_calls).
    ToolCalls,
    /// The run's task reached the cost in its [budget](crate::App::task_budget).
    TaskCost,
    /// The run's task reached the tokens in its [budget](crate::App::task_budget).
    TaskTokens,
    /// The calls of a reply would have passed the [budget](crate::App::task_budget) of its task.
    TaskToolCalls,
    /// The caller reached the cost in their [daily budget](crate::App::daily_budget).
    DailyCost,
    /// The caller reached the tokens in their [daily budget](crate::App::daily_budget).
    DailyTokens,
    /// The calls of a reply would have passed the caller's [daily
    /// budget](crate::App::daily_budget).
    DailyToolCalls,
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Turns => "the run reached its limit of turns (`toolnexus.llm.maxTurns`)",
            Self::Tokens => "the run reached its limit of tokens (`toolnexus.llm.maxTokens`)",
            Self::Time => "the run reached its limit of time (`toolnexus.llm.timeoutMs`)",
            Self::Output => {
                "the model's reply was cut off (`toolnexus.llm.maxOutputTokens`), \
                 or its calls were not valid"
            }
            Self::Depth => {
                "the run reached its limit of delegations within one another \
                 (`toolnexus.llm.maxDepth`)"
            }
            Self::Cancelled => "the run was cancelled",
            Self::Journal => {
                "the run's journal is full (`toolnexus.limits.journalBytes`) or cannot be read"
            }
            Self::Cost => "the run reached its limit of cost (`toolnexus.llm.maxCost`)",
            Self::ToolCalls => {
                "the run reached its limit of tool calls (`toolnexus.llm.maxToolCalls`)"
            }
            Self::TaskCost => "the task reached its limit of cost (`toolnexus.budgets.task`)",
            Self::TaskTokens => "the task reached its limit of tokens (`toolnexus.budgets.task`)",
            Self::TaskToolCalls => {
                "the task reached its limit of tool calls (`toolnexus.budgets.task`)"
            }
            Self::DailyCost => {
                "the caller reached their limit of cost for today (`toolnexus.budgets`)"
            }
            Self::DailyTokens => {
                "the caller reached their limit of tokens for today (`toolnexus.budgets`)"
            }
            Self::DailyToolCalls => {
                "the caller reached their limit of tool calls for today (`toolnexus.budgets`)"
            }
        })
    }
}
