//! Sends a call to its server, and waits for the response.

use std::borrow::Cow;
use std::pin::pin;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::exchange::{Exchange, Step};
use super::fault::Fault;
use super::remote_tool::{Halt, Remote};
use super::request::Extras;
use super::router::Signal;
use super::task::status_message;
use super::upstream::Held;
use crate::sources::progress::Reports;
use crate::sources::timeout::within;
use crate::support::ids::new_id;
use crate::support::jsonrpc::RpcError;
use crate::support::limits::millis;
use crate::tool::journal::RemoteWork;
use crate::tool::{Capabilities, Context};
use crate::toolkit::resources::List;
use crate::wire::mcp::{MISSING_CAPABILITY, headers, questions};

/// Progress extends a call to at most this many timeouts.
const MAX_EXTENSIONS: u32 = 10;
/// How often a legacy task is asked how it is doing.
const STATUS_EVERY: Duration = Duration::from_secs(1);

impl Remote {
    async fn send(
        &self,
        params: &Value,
        capabilities: Capabilities,
        cx: &Context,
    ) -> Result<Exchange, Fault> {
        let method = match self.list {
            List::Tools => "tools/call",
            List::Prompts => "prompts/get",
            List::Resources | List::Templates => "resources/read",
        };
        let mirrored = headers::mirrored(&self.spec, &params["arguments"]).into_iter();
        let forwarded = |name: &String| {
            Some((
                name.parse().ok()?,
                cx.requester.headers.as_ref()?.get(name)?.clone(),
            ))
        };
        let extras = Extras {
            capabilities,
            log_level: cx.requester.log.as_ref().map(|(level, _)| *level),
            mirrored: mirrored
                .filter_map(|(name, value)| Some((name, headers::encode(&headers::spell(value?)))))
                .collect(),
            forwarded: self
                .upstream
                .server
                .forwarded
                .iter()
                .filter_map(forwarded)
                .collect(),
        };
        let turn = match &self.upstream.turn {
            Some(turn) => turn.clone().acquire_owned().await.ok(),
            None => None,
        };
        let once = async || {
            let (connection, mut params) =
                (self.upstream.connection().await?, Cow::Borrowed(params));
            if self.spec.is_long_running() && !connection.is_modern() {
                params.to_mut()["task"] = json!({});
            }
            connection.start(method, &params, extras.clone()).await
        };
        let sent = match once().await {
            Err(Fault::SessionExpired) => Box::pin(once()).await,
            sent => sent,
        };
        sent.map(|exchange| exchange.keeping(turn))
    }

    /// Makes the call. It offers to follow a task only if its own caller can, or if the server
    /// insists.
    pub(super) async fn ask(&self, params: &Value, cx: &Context) -> Result<Box<str>, Halt> {
        let attempt = async |capabilities| {
            let exchange = within(
                self.upstream.server.timeout,
                pin!(self.send(params, capabilities, cx)),
            )
            .await?;
            self.follow(exchange, cx).await
        };
        let wants_tasks = |error: &RpcError| {
            error
                .data
                .as_ref()
                .is_some_and(|data| Capabilities::from(data["requiredCapabilities"].clone()).tasks)
        };
        match attempt(cx.requester.capabilities).await {
            Err(Halt::Fault(Fault::Rpc(error)))
                if error.code == MISSING_CAPABILITY
                    && wants_tasks(&error)
                    && !cx.requester.capabilities.tasks =>
            {
                Box::pin(attempt(Capabilities {
                    tasks: true,
                    ..cx.requester.capabilities
                }))
                .await
            }
            ended => ended,
        }
    }

    /// Follows a call to its result, or to a legacy question, at which it suspends.
    pub(super) async fn follow(
        &self,
        mut exchange: Exchange,
        cx: &Context,
    ) -> Result<Box<str>, Halt> {
        let (upstream, patience, mut reports) = (
            &self.upstream,
            self.upstream.server.timeout,
            Reports::for_mcp_task(),
        );
        let (mut deadline, cap) = (
            Instant::now() + patience,
            Instant::now() + patience * MAX_EXTENSIONS,
        );
        loop {
            let wake = if exchange.task.is_some() {
                Instant::now() + STATUS_EVERY
            } else {
                deadline
            };
            let Ok(step) = timeout_at(wake, exchange.next()).await else {
                // A task may take as long as it likes, while its server answers for it.
                let id = exchange.task.as_ref().ok_or(Fault::Timeout(patience))?;
                let task = Box::pin(upstream.request("tasks/get", json!({ "taskId": id }))).await?;
                reports.pass_on(status_message(&task), cx);
                continue;
            };
            match step? {
                Step::Done(result)
                    if exchange.task.is_some()
                        || exchange.connection.is_modern()
                        || !self.spec.is_long_running() =>
                {
                    return Ok(result);
                }
                Step::Done(result) => {
                    let created: Value = serde_json::from_str(&result).unwrap_or_default();
                    let Some(id) = created["task"]["taskId"].as_str() else {
                        return Ok(result);
                    };
                    reports.pass_on(status_message(&created["task"]), cx);
                    let (connection, params) =
                        (exchange.connection.clone(), json!({ "taskId": id }));
                    let result =
                        Box::pin(connection.start("tasks/result", &params, Extras::default()));
                    exchange = within(patience, result)
                        .await?
                        .keeping(exchange.turn.take());
                }
                Step::Signal(Signal::Log(params)) => cx.relay_log(*params),
                Step::Signal(Signal::Progress(progress)) => {
                    deadline = cap.min(Instant::now() + patience);
                    cx.report(*progress);
                }
                Step::Signal(Signal::Question(asked)) => {
                    let (question_id, request) = *asked;
                    let (held, refusal) = (
                        Held {
                            exchange,
                            question_id,
                        },
                        questions::refusal(&request, None),
                    );
                    if cx.can_ask(request.kind()) && upstream.can_hold() {
                        let (key, request) = (
                            new_id(),
                            request.expires_in(millis(upstream.settings.limits.question_ttl_ms)),
                        );
                        upstream.hold(key.clone(), held, refusal);
                        return Err(self.suspend(RemoteWork::Held { key, request }, cx));
                    }
                    exchange = held.reply(refusal);
                }
            }
        }
    }
}
