//! A server's tool, prompt or resource as one of our tools: its calls, and the questions they
//! raise.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::answers::{declined, response_to};
use super::fault::Fault;
use super::remote_tool::{Halt, Remote};
use crate::tool::journal::RemoteWork;
use crate::tool::{Arguments, Context, Output, Resumption, Tool, ToolError, ToolSpec};
use crate::toolkit::resources::List;
use crate::wire::mcp::questions;

/// Retries that a server may ask for without putting any question.
const MAX_ROUNDS: usize = 32;
impl Remote {
    /// Takes the call one round further.
    async fn advance(
        &self,
        mut params: Value,
        work: RemoteWork,
        cx: &Context,
    ) -> Result<Box<str>, Halt> {
        match work {
            RemoteWork::Task(task) => return self.follow_task(task, cx).await,
            #[cfg(feature = "oauth")]
            RemoteWork::Login { request, .. } => self
                .upstream
                .await_login(&request, cx)
                .await
                .map_err(Halt::Error)?,
            RemoteWork::Held { key, request } => {
                let result = response_to(&request, cx).map_err(|again| {
                    self.suspend(
                        RemoteWork::Held {
                            key: key.clone(),
                            request: *again,
                        },
                        cx,
                    )
                })?;
                let gone = || {
                    Fault::Closed(
                        "the call that asked is no longer open, since it expired, the program restarted, or it is held by another replica".into(),
                    )
                };
                return self
                    .follow(
                        self.upstream.release(&key).ok_or_else(gone)?.reply(result),
                        cx,
                    )
                    .await;
            }
            RemoteWork::Retry {
                state,
                open,
                mut responses,
            } => {
                let mut still_open = Vec::new();
                for (key, request) in open {
                    match response_to(&request, cx) {
                        Ok(response) => drop(responses.insert(key, response.map_err(declined)?)),
                        Err(again) => still_open.push((key, *again)),
                    }
                }
                if !still_open.is_empty() {
                    return Err(self.suspend(
                        RemoteWork::Retry {
                            state,
                            open: still_open,
                            responses,
                        },
                        cx,
                    ));
                }
                if let Some(state) = state {
                    params["requestState"] = state.into();
                }
                if responses.is_empty() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                } else {
                    params["inputResponses"] = responses.into();
                }
            }
            _ => {
                return Err(Fault::Invalid(
                    "the call was begun by another kind of tool of the same name".into(),
                )
                .into());
            }
        }
        self.ask(&params, cx).await
    }

    /// Tells the server that a call which waits is given up. A held question is declined, which
    /// frees its turn.
    async fn release(&self, work: RemoteWork) {
        match work {
            RemoteWork::Task(task) => drop(
                self.upstream
                    .request("tasks/cancel", json!({ "taskId": task.id }))
                    .await,
            ),
            RemoteWork::Held { key, request } => {
                if let Some(held) = self.upstream.release(&key) {
                    held.reply(questions::refusal(&request, None));
                }
            }
            // The server keeps nothing open for the others.
            RemoteWork::Retry { .. } | RemoteWork::Login { .. } | RemoteWork::Peer(_) => {}
        }
    }
}

#[async_trait]
impl Tool for Remote {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        let _in_flight = self.upstream.calls.token();
        let params = match self.list {
            List::Tools | List::Prompts => Value::from_iter([
                ("name", self.name.as_str().into()),
                ("arguments", arguments.into_value()),
            ]),
            List::Resources | List::Templates => arguments.into_value(),
        };
        let mut work = match cx.resume_remote(self.spec.name()) {
            Resumption::Begin => None,
            Resumption::Continue(work) => Some(work),
            Resumption::Release(work, error) => {
                if let Some(work) = work {
                    Box::pin(self.release(work)).await;
                }
                return Err(error);
            }
        };
        #[cfg(feature = "oauth")]
        let logins = if let Some(RemoteWork::Login { round, .. }) = &work {
            *round
        } else {
            0
        };
        for _ in 0..MAX_ROUNDS {
            let result = match work.take() {
                None => self.ask(&params, &cx).await,
                Some(work) => Box::pin(self.advance(params.clone(), work, &cx)).await,
            };
            match result.and_then(|result| Self::read(&result)) {
                Ok(Ok(output)) => return Ok(output),
                Ok(Err(next)) => work = Some(next),
                Err(Halt::Error(error)) => return Err(error),
                #[cfg(feature = "oauth")]
                Err(Halt::Fault(Fault::Login(_))) => {
                    return Err(Box::pin(self.upstream.ask_for_login(
                        self.spec.name(),
                        logins,
                        &cx,
                    ))
                    .await);
                }
                Err(Halt::Fault(fault)) => return Err(self.upstream.error(fault)),
            }
        }
        Err(self.upstream.error(Fault::Invalid(format!(
            "it asked for {MAX_ROUNDS} retries and gave no result"
        ))))
    }
}
