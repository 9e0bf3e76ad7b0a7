//! Polls a call that a modern server has turned into a task.

use std::time::Duration;

use serde::Deserialize as _;
use serde_json::{Value, json};

use super::answers::{Resolution, declined, open_questions, resolve};
use super::fault::Fault;
use super::polling::{default_delay, poll_interval, status_message};
use super::remote_tool::{Call, Halt};
use crate::sources::progress::StatusReporter;
use crate::support::jsonrpc::RpcError;
use crate::support::raw_json::RawJson;
use crate::tool::journal::{McpTask, RemoteWork};
use crate::tool::{Context, Request};
use crate::wire::mcp::AWAITED_APPROVAL;

/// Why the polling of a task stopped.
enum PollOutcome {
    /// The task's result, as raw JSON.
    Completed(RawJson),
    /// The task has an open question for our caller.
    NeedsInput,
    /// The task waits for this approval by someone else.
    NeedsApprover(Box<Request>),
    Cancelled,
}

impl Call<'_> {
    /// Polls until the task has a result or a question. If polling fails or this future is dropped,
    /// the task is cancelled on the server.
    pub(super) async fn follow_task(
        &self,
        mut task: McpTask,
        cx: &Context,
    ) -> Result<RawJson, Halt> {
        // If our caller supports tasks, our own call becomes one, and its next run polls.
        if cx.requester.capabilities.tasks && cx.requester.is_outside_task {
            cx.leave_remote(self.spec.name(), RemoteWork::Task(task.clone()));
            cx.require_task()
                .map_err(|pending| Halt::Error(pending.into()))?;
        }

        let name = self.spec.name();
        let keep_task = self.cancel_on_drop(&task.id);
        let result = loop {
            match poll(&mut task, self, cx).await? {
                PollOutcome::Completed(result) => break Ok(result),
                PollOutcome::NeedsInput => break Err(self.suspend(RemoteWork::Task(task), cx)),
                PollOutcome::NeedsApprover(approval) => {
                    task.approval = Some(approval.clone());
                    let work = RemoteWork::Task(task.clone());
                    if let Err(pending) = cx.await_remote_approval(name, work, &approval).await {
                        break Err(Halt::Error(pending));
                    }
                }
                PollOutcome::Cancelled => {
                    break Err(Fault::Invalid("its task was cancelled".into()).into());
                }
            }
        };
        let _ = keep_task.send(());
        result
    }
}

/// Sends the answer to the task's open question, if it has one, and then polls the task.
async fn poll(task: &mut McpTask, call: &Call<'_>, cx: &Context) -> Result<PollOutcome, Halt> {
    if let Some((key, request)) = task.open.take() {
        match resolve(&request, cx) {
            Resolution::Respond(response) => {
                let response = response.map_err(declined)?;
                let params = json!({ "taskId": task.id, "inputResponses": { &key: response } });
                call.request_patiently("tasks/update", params, Duration::ZERO)
                    .await?;
                task.answered.push(key);
            }
            Resolution::AskAgain(request) => {
                task.open = Some((key, *request));
                return Ok(PollOutcome::NeedsInput);
            }
        }
    }

    let mut reporter = StatusReporter::for_mcp_task();
    let mut polls = 0u32;
    loop {
        let params = json!({ "taskId": task.id });
        let earlier_approval = task.approval.take();
        let polled = if earlier_approval.is_some() {
            call.request("tasks/get", params).await
        } else {
            let interval = task.poll_interval.unwrap_or_default();
            call.request_patiently("tasks/get", params, interval).await
        };
        let snapshot = match (polled, earlier_approval) {
            (Ok(snapshot), earlier) => match awaited_approval(&snapshot, earlier.as_deref()) {
                Some(approval) => return Ok(PollOutcome::NeedsApprover(Box::new(approval))),
                None => snapshot,
            },
            // An approval can take days, and the server may well restart within that time.
            (Err(fault), Some(mut approval)) if !matches!(fault, Fault::Rpc(_)) => {
                if !approval.count_failed_poll() {
                    return Err(fault.into());
                }
                return Ok(PollOutcome::NeedsApprover(approval));
            }
            (Err(fault), _) => return Err(fault.into()),
        };
        task.open = open_questions(&snapshot["inputRequests"])?
            .into_iter()
            .find(|(key, _)| !task.answered.contains(key));

        match snapshot["status"].as_str() {
            Some("completed") => {
                let result = snapshot["result"].to_string();
                return Ok(PollOutcome::Completed(result.into()));
            }
            Some("failed") => return Err(failure(&snapshot).into()),
            _ if task.open.is_some() => return Ok(PollOutcome::NeedsInput),
            Some("cancelled") => return Ok(PollOutcome::Cancelled),
            _ => reporter.report(status_message(&snapshot), cx),
        }

        polls = polls.saturating_add(1);
        task.poll_interval = poll_interval(&snapshot).or(task.poll_interval);
        tokio::time::sleep(task.poll_interval.unwrap_or_else(|| default_delay(polls))).await;
    }
}

/// The approval by someone else that a toolnexus server says its task waits for. `earlier` is the
/// one from the last poll.
fn awaited_approval(task: &Value, earlier: Option<&Request>) -> Option<Request> {
    let request = Request::deserialize(task["_meta"].get(AWAITED_APPROVAL)?).ok()?;
    request.into_remote_approval(earlier)
}

/// The reason that the server gives for a failed task.
fn failure(task: &Value) -> Fault {
    match RpcError::deserialize(&task["error"]) {
        Ok(error) => Fault::Rpc(error),
        Err(_) => Fault::Invalid("its task failed".into()),
    }
}
