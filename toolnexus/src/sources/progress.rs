//! Turns the status messages of a remote task into progress reports for our own caller.

use crate::tool::{Context, Progress};

/// Reports each status message once. The progress is the number of messages so far.
#[derive(Default)]
pub(super) struct Reports {
    count: u32,
    last: String,
    is_mcp_task: bool,
}

impl Reports {
    /// Its reports also say that the call has become a task on its MCP server.
    pub(super) fn for_mcp_task() -> Self {
        Self {
            is_mcp_task: true,
            ..Self::default()
        }
    }

    /// Reports `message`, unless it repeats the last one.
    pub(super) fn pass_on(&mut self, message: &str, cx: &Context) {
        if message == self.last {
            return;
        }
        self.count = self.count.saturating_add(1);
        message.clone_into(&mut self.last);
        cx.report(Progress {
            done: self.count.into(),
            total: None,
            message: message.to_owned(),
            is_from_mcp_task: self.is_mcp_task,
        });
    }
}
