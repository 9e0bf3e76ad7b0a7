//! Turns the progress reports of a task's code into status messages.

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use crate::tool::Progress;
use crate::wire::a2a::Message;

/// Progress is reported from code that cannot wait, so only the latest report is kept.
#[derive(Default)]
pub(super) struct LatestProgress {
    report: Mutex<Option<Progress>>,
    replaced: Notify,
}

impl LatestProgress {
    pub(super) fn replace(&self, progress: Progress) {
        *self.report.lock() = Some(progress);
        self.replaced.notify_one();
    }

    /// Waits for a report that has not been taken yet, and returns its status message.
    pub(super) async fn next_message(&self) -> Message {
        loop {
            if let Some(progress) = self.report.lock().take() {
                return progress_message(&progress);
            }
            self.replaced.notified().await;
        }
    }
}

/// Converts a progress report to a status message, with its numbers in the metadata.
fn progress_message(progress: &Progress) -> Message {
    let text = if !progress.message.is_empty() {
        progress.message.clone()
    } else if let Some(total) = progress.total {
        format!("{} of {total}", progress.done)
    } else {
        progress.done.to_string()
    };
    let mut message = Message::agent(text);
    message.metadata.insert(
        "progress".into(),
        json!({ "done": progress.done, "total": progress.total }),
    );
    message
}
