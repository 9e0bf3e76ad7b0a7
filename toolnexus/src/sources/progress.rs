//! Turns the status messages of a remote task into progress reports for our own caller.

use crate::tool::{Context, Progress};

/// Reports each change of a task's status message. The progress value counts the reports so far.
#[derive(Default)]
pub(super) struct StatusReporter {
    count: u32,
    last_message: String,
    is_mcp_task: bool,
}

impl StatusReporter {
    /// Creates a reporter whose reports are marked as coming from a task on an MCP server.
    pub(super) fn for_mcp_task() -> Self {
        Self {
            is_mcp_task: true,
            ..Self::default()
        }
    }

    /// Reports `message`, unless it repeats the last one.
    pub(super) fn report(&mut self, message: &str, cx: &Context) {
        if message == self.last_message {
            return;
        }

        self.count = self.count.saturating_add(1);
        message.clone_into(&mut self.last_message);
        cx.report(Progress {
            done: self.count.into(),
            total: None,
            message: message.to_owned(),
            is_from_mcp_task: self.is_mcp_task,
        });
    }
}
