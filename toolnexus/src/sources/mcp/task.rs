//! A call that its server has made a task of.

use std::time::Duration;

use serde::Deserialize as _;
use serde_json::{Value, json};

use super::answers::{declined, open_questions, response_to};
use super::fault::Fault;
use super::remote_tool::{Halt, Remote};
use super::upstream::Upstream;
use crate::sources::progress::Reports;
use crate::support::backoff::Backoff;
use crate::support::jsonrpc::RpcError;
use crate::tool::Context;
use crate::tool::journal::{McpTask, RemoteWork};

const FIRST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(30);

impl Remote {
    /// Polls until the task has a result or a question. Giving up on it in any other way cancels
    /// it.
    pub(super) async fn follow_task(
        &self,
        mut task: McpTask,
        cx: &Context,
    ) -> Result<Box<str>, Halt> {
        if cx.requester.capabilities.tasks && cx.requester.is_outside_task {
            cx.leave_remote(self.spec.name(), RemoteWork::Task(task.clone()));
            cx.require_task()
                .map_err(|pending| Halt::Error(pending.into()))?;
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
        let mut reports = Reports::for_mcp_task();
        let mut polls = 0u32;
        loop {
            let task = upstream
                .request("tasks/get", json!({ "taskId": self.id }))
                .await?;
            self.open = open_questions(&task["inputRequests"])?
                .into_iter()
                .find(|(key, _)| !self.answered.contains(key));
            match task["status"].as_str() {
                Some("completed") => return Ok(Some(task["result"].to_string().into())),
                Some("failed") => {
                    return Err(RpcError::deserialize(&task["error"])
                        .map_or(Fault::Invalid("its task failed".into()), Fault::Rpc)
                        .into());
                }
                status if status == Some("cancelled") || self.open.is_some() => return Ok(None),
                _ => reports.pass_on(status_message(&task), cx),
            }
            let asked = Duration::from_millis(task["pollIntervalMs"].as_u64().unwrap_or(1000))
                .clamp(FIRST_POLL, SLOWEST_POLL);
            polls = polls.saturating_add(1);
            tokio::time::sleep(Backoff::new(FIRST_POLL, asked).after(polls)).await;
        }
    }
}

/// What a server says about its task, or `working` if it says nothing.
pub(super) fn status_message(task: &Value) -> &str {
    task["statusMessage"].as_str().unwrap_or("working")
}
