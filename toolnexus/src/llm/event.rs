//! The events that a streamed run emits.

use super::{File, RunResult, ToolCall, ToolResult, Usage};
use crate::tool::Request;

/// One step of a run, from [`Run::stream`](super::Run::stream).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The next piece of the model's text.
    Text(String),
    /// The model has finished a reply, which used these tokens.
    Usage(Usage),
    /// A tool call is about to start.
    ToolCall(ToolCall),
    /// A tool call has ended with this result.
    ToolResult(ToolResult),
    /// A tool call is waiting for a person to answer this request.
    Pending(Request),
    /// The run has stopped. This is the last event, unless the stream ends with an error instead.
    Done(Box<RunResult>),
    /// The next piece of the model's reasoning, or of the provider's summary of it.
    Reasoning(String),
    /// A request has failed before any of its text was sent, and starts again. This is sent if it
    /// goes to a fallback, or if the failed attempt had sent reasoning, which is now void.
    #[non_exhaustive]
    Retry {
        /// The id of the model that is asked next.
        model: String,
    },
    /// The model has replied without being shown this file, which it cannot read.
    UnreadFile(File),
}
