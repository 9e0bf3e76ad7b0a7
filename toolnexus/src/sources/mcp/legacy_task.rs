//! Follows a call that a server of the revision 2025-11-25 runs as a task.
//!
//! The result comes on the request `tasks/result`, which stays open for as long as the task runs.
//! A proxy may well end such a request, so it is sent again whenever that happens.

use std::time::Duration;

use serde_json::{Value, json};

use super::exchange::Exchange;
use super::fault::Fault;
use super::polling::{
    DEFAULT_POLL_INTERVAL, MAX_ATTEMPTS, RETRY_BACKOFF, poll_interval, status_message,
};
use super::remote_tool::Call;
use super::request::RequestOptions;
use crate::sources::progress::StatusReporter;
use crate::sources::timeout::within;
use crate::tool::Context;

/// What is known of the task of one call.
pub(super) struct LegacyTask {
    reporter: StatusReporter,
    pub(super) poll_interval: Duration,
    /// How often `tasks/result` has failed since the task has ended.
    failures: u32,
}

impl LegacyTask {
    pub(super) fn new() -> Self {
        Self {
            reporter: StatusReporter::for_mcp_task(),
            poll_interval: DEFAULT_POLL_INTERVAL,
            failures: 0,
        }
    }

    /// Takes in what the server says of the task.
    pub(super) fn update(&mut self, snapshot: &Value, cx: &Context) {
        self.reporter.report(status_message(snapshot), cx);
        self.poll_interval = poll_interval(snapshot).unwrap_or(self.poll_interval);
    }

    /// Asks for the task's status, and returns whether it has ended.
    pub(super) async fn poll(
        &mut self,
        id: &str,
        call: &Call<'_>,
        cx: &Context,
    ) -> Result<bool, Fault> {
        let params = json!({ "taskId": id });
        let snapshot = call
            .request_patiently("tasks/get", params, self.poll_interval)
            .await?;
        self.update(&snapshot, cx);
        let status = snapshot["status"].as_str();
        Ok(!matches!(status, Some("working" | "input_required")))
    }

    /// Starts `tasks/result`, in the place of the `earlier` request. That has created the task, or
    /// has ended with `fault`.
    pub(super) async fn request_result(
        &mut self,
        id: &str,
        mut earlier: Exchange,
        mut fault: Option<Fault>,
        call: &Call<'_>,
        cx: &Context,
    ) -> Result<Exchange, Fault> {
        let keep_task = call.cancel_on_drop(id);
        let serial_permit = earlier.serial_permit.take();
        earlier.is_cancellable = false;
        drop(earlier);

        loop {
            if let Some(fault) = fault {
                self.recover(fault, id, call, cx).await?;
            }
            match within(call.upstream.server.timeout, start(id, call)).await {
                Ok(exchange) => {
                    let _ = keep_task.send(());
                    return Ok(exchange.with_serial_permit(serial_permit));
                }
                Err(failed) => fault = Some(failed),
            }
        }
    }

    /// Waits until `tasks/result` may be sent again, or fails with its `fault` if that is of no
    /// use.
    async fn recover(
        &mut self,
        fault: Fault,
        id: &str,
        call: &Call<'_>,
        cx: &Context,
    ) -> Result<(), Fault> {
        if !fault.is_transient() || self.failures >= MAX_ATTEMPTS {
            return Err(fault);
        }
        tokio::time::sleep(RETRY_BACKOFF.after(self.failures).max(self.poll_interval)).await;
        // A task has no deadline for as long as its server says that it is at work.
        self.failures += u32::from(self.poll(id, call, cx).await?);
        Ok(())
    }
}

async fn start(id: &str, call: &Call<'_>) -> Result<Exchange, Fault> {
    let options = RequestOptions {
        forwarded_headers: call.lease.headers.clone(),
        ..RequestOptions::default()
    };
    let connection = call.upstream.connection().await?;
    let params = json!({ "taskId": id });
    connection.start("tasks/result", &params, options).await
}
