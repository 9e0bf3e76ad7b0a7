//! The events that a streamed run emits.

use super::{RunResult, ToolCall, ToolResult, Usage};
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
}
