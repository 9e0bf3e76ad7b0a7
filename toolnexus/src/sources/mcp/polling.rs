//! What following a task takes in either revision: patient requests, the server's rate, and
//! cancelling the task if its call is given up.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::fault::Fault;
use super::remote_tool::Call;
use crate::support::backoff::Backoff;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(20);
pub(super) const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// A request about a task is sent this often before the call fails, which takes about 90 seconds.
/// That lets a server restart, or a load balancer find another.
pub(super) const MAX_ATTEMPTS: u32 = 10;
pub(super) const RETRY_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(250), Duration::from_secs(30));

impl Call<'_> {
    /// Sends a request that is safe to repeat, and repeats it while it fails for a passing reason.
    /// Two attempts are at least `min_delay` apart.
    pub(super) async fn request_patiently(
        &self,
        method: &str,
        params: Value,
        min_delay: Duration,
    ) -> Result<Value, Fault> {
        let mut attempts = 1;
        loop {
            match self.request(method, params.clone()).await {
                Err(fault) if fault.is_transient() && attempts < MAX_ATTEMPTS => {
                    tokio::time::sleep(RETRY_BACKOFF.after(attempts).max(min_delay)).await;
                    attempts += 1;
                }
                result => return result,
            }
        }
    }

    /// Returns a sender that cancels the task if it is dropped without sending.
    pub(super) fn cancel_on_drop(&self, task_id: &str) -> oneshot::Sender<()> {
        let upstream = self.upstream.clone();
        let headers = self.lease.headers.clone();
        let params = json!({ "taskId": task_id });
        let (sender, receiver) = oneshot::channel();
        tokio::spawn(async move {
            if receiver.await.is_err() {
                let _ = upstream.request("tasks/cancel", params, headers).await;
            }
        });
        sender
    }
}

/// The interval at which the server asks to be polled, if it names one.
pub(super) fn poll_interval(task: &Value) -> Option<Duration> {
    let millis = task["pollIntervalMs"]
        .as_u64()
        .or(task["pollInterval"].as_u64())?;
    Some(Duration::from_millis(millis).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL))
}

/// The delay after `polls` polls of a task whose server names no interval. Polling starts fast, so
/// that a short task returns soon.
pub(super) fn default_delay(polls: u32) -> Duration {
    Backoff::new(MIN_POLL_INTERVAL, DEFAULT_POLL_INTERVAL).after(polls)
}

/// The status message of a task, or `working` if it has none.
pub(super) fn status_message(task: &Value) -> &str {
    task["statusMessage"].as_str().unwrap_or("working")
}
