//! Holds a call open while its task waits for an approval by someone else.

use std::time::Duration;

use futures_util::TryStreamExt as _;
use serde_json::json;

use super::client::Client;
use super::context::log_level;
use super::request::Request;
use super::service::Service;
use crate::support::jsonrpc;
use crate::tasks::model::{Event, TaskRecord};
use crate::tasks::runtime::{Refusal, Until};
use crate::tool::LogLevel;
use crate::wire::mcp::WAITING_TASK;

/// How often the client is reminded that the call is alive. It is below the usual timeouts.
const REMINDER_INTERVAL: Duration = Duration::from_secs(10);
/// Progress must grow with each report. It grows by this little, so that the tool's own reports
/// still count afterwards.
const PROGRESS_STEP: f64 = 1e-6;

impl Service {
    /// Tells the client whose approval the task waits for, and returns the task once it has a new
    /// status.
    pub(super) async fn wait_for_approver(
        &self,
        request: &Request,
        client: &Client,
        mut record: TaskRecord,
    ) -> Result<TaskRecord, Refusal> {
        let status = record.task().status.text();
        let task_id = record.task().id.clone();
        // A task that polls another program comes back here often, with nothing new to say.
        let is_news = !record.waits().is_some_and(|waits| waits.is_repeated_poll());
        if is_news && log_level(request, client).is_some_and(|level| level <= LogLevel::Notice) {
            let params = json!({ "level": LogLevel::Notice, "data": status });
            notify(client, "notifications/message", &params);
        }

        let mut changes = self.runtime.follow(&record, Until::Settled);
        let mut reminders = tokio::time::interval(REMINDER_INTERVAL);
        loop {
            tokio::select! {
                biased;
                _ = reminders.tick() => report_progress(request, client, &status, &task_id),
                change = changes.try_next() => {
                    let Some(event) = change?.map(Event) else {
                        return Ok(record);
                    };
                    record.apply(&event);
                    if event.status().is_some() {
                        return Ok(record);
                    }
                }
            }
        }
    }
}

fn report_progress(request: &Request, client: &Client, status: &str, task_id: &str) {
    let Some(token) = &request.params.meta.progress_token else {
        return;
    };
    let mut last = request.last_progress().lock();
    let progress = last.map_or(0.0, |last| last + PROGRESS_STEP);
    *last = Some(progress);

    let mut params = json!({ "progressToken": token, "progress": progress, "message": status });
    // Only a modern client can get a task.
    if request.is_modern {
        params["_meta"] = json!({ WAITING_TASK: task_id });
    }
    notify(client, "notifications/progress", &params);
}

/// Sends a notification, unless the response cannot be streamed or the client is too far behind.
fn notify(client: &Client, method: &str, params: &serde_json::Value) {
    if let Some(outbox) = &client.outbox {
        outbox.notifier()(jsonrpc::notification(method, params));
    }
}
