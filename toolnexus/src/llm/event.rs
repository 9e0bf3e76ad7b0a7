//! The events that a streamed run emits.

use super::{RunResult, ToolCall, ToolResult, Usage};
use crate::tool::Request;

/// One step of a run, from [`Run::stream`](super::Run::stream).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A piece of the model's text.
    Text(String),
    /// The model has finished a reply, which cost this.
    Usage(Usage),
    /// A call starts.
    ToolCall(ToolCall),
    /// A call has ended.
    ToolResult(ToolResult),
    /// A call needs a person.
    Pending(Request),
    /// The run has stopped. This is always the last event.
    Done(Box<RunResult>),
}
