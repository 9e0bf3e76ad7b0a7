//! A call that its server has made a task of.

use std::time::Duration;

use serde::Deserialize as _;
use serde_json::{Value, json};

use super::Fault;
use super::call::{Halt, Remote, declined, open_questions, response_to};
use super::upstream::Upstream;
use crate::support::jsonrpc::RpcError;
use crate::tool::journal::{McpTask, RemoteWork};
use crate::tool::{Context, Progress};

const FIRST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(30);

impl Remote {
    /// Polls until the task has a result or a question. Giving up on it in any other way cancels it.
    pub(super) async fn follow_task(&self, mut task: McpTask, cx: &Context) -> Result<Box<str>, Halt> {
        if cx.requester.capabilities.tasks && cx.requester.is_outside_task {
            cx.leave_remote(self.spec.name(), RemoteWork::Task(task.clone()));
            cx.require_task().map_err(|pending| Halt::Error(pending.into()))?;
        }
        let upstream = self.upstream.clone();
        let params = json!({ "taskId": task.id });
        let (kept, is_kept) = tokio::sync::oneshot::channel();
        tokio::spawn(async move {
            if is_kept.await.is_err() {
                let _ = upstream.request("tasks/cancel", params).await;
            }
        });
        let polled = task.poll(&self.upstream, cx).await?;
        let _ = kept.send(());
        polled.ok_or_else(|| match task.open {
            Some(_) => self.suspend(RemoteWork::Task(task), cx),
            None => Fault::Invalid("its task was cancelled".into()).into(),
        })
    }
}

impl McpTask {
    /// The result, or `None` if the task is cancelled or has an open question.
    async fn poll(&mut self, upstream: &Upstream, cx: &Context) -> Result<Option<Box<str>>, Halt> {
        if let Some((key, request)) = self.open.take() {
            match response_to(&request, cx) {
                Ok(response) => {
                    upstream
                        .request(
                            "tasks/update",
                            json!({ "taskId": self.id, "inputResponses": { &key: response.map_err(declined)? } }),
                        )
                        .await?;
                    self.answered.push(key);
                }
                Err(again) => {
                    self.open = Some((key, *again));
                    return Ok(None);
                }
            }
        }
        let (mut pause, mut reports) = (FIRST_POLL, Reports::default());
        loop {
            let task = upstream.request("tasks/get", json!({ "taskId": self.id })).await?;
            self.open =
                open_questions(&task["inputRequests"])?.into_iter().find(|(key, _)| !self.answered.contains(key));
            match task["status"].as_str() {
                Some("completed") => return Ok(Some(task["result"].to_string().into())),
                Some("failed") => {
                    return Err(RpcError::deserialize(&task["error"])
                        .map_or(Fault::Invalid("its task failed".into()), Fault::Rpc)
                        .into());
                }
                status if status == Some("cancelled") || self.open.is_some() => return Ok(None),
                _ => reports.pass_on(&task, cx),
            }
            let asked =
                Duration::from_millis(task["pollIntervalMs"].as_u64().unwrap_or(1000)).clamp(FIRST_POLL, SLOWEST_POLL);
            tokio::time::sleep(pause).await;
            pause = asked.min(pause * 2);
        }
    }
}

/// Turns each new word of a task into a progress report.
#[derive(Default)]
pub(super) struct Reports {
    count: u32,
    last: String,
}

impl Reports {
    pub(super) fn pass_on(&mut self, task: &Value, cx: &Context) {
        let message = task["statusMessage"].as_str().unwrap_or("working");
        if message != self.last {
            (self.count, self.last) = (self.count.saturating_add(1), message.to_owned());
            cx.report(Progress { done: self.count.into(), total: None, message: message.to_owned(), of_task: true });
        }
    }
}
