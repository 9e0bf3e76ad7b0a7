//! A server's tool, prompt or resource as one of our tools: its calls, and the questions they
//! raise.

use std::borrow::Cow;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, timeout_at};

use super::Fault;
use super::connection::Extras;
use super::exchange::{Exchange, Step};
use super::router::Signal;
use super::task::status_message;
use super::upstream::{Held, Upstream};
use crate::sources::progress::Reports;
use crate::sources::timeout::within;
use crate::support::ids::new_id;
use crate::support::jsonrpc::RpcError;
use crate::support::limits::millis;
use crate::support::messages::quoted;
use crate::tool::journal::{McpTask, RemoteWork};
use crate::tool::{
    Arguments, Capabilities, Context, ErrorKind, Output, Request, Resumption, Tool, ToolError,
    ToolSpec,
};
use crate::toolkit::resources::List;
use crate::wire::mcp::{MISSING_CAPABILITY, SERVER_INFO, headers, questions};

/// Progress extends a call to at most this many timeouts.
const MAX_EXTENSIONS: u32 = 10;
/// Retries that a server may ask for without putting any question.
const MAX_ROUNDS: usize = 32;
/// How often a legacy task is asked how it is doing.
const STATUS_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Remote {
    pub(super) spec: ToolSpec,
    pub(super) list: List,
    /// The server's own name for it.
    pub(super) name: String,
    pub(super) upstream: Arc<Upstream>,
}

/// Why a call has no result yet.
pub(super) enum Halt {
    Fault(Fault),
    Error(ToolError),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl Remote {
    pub(super) fn suspend(&self, work: RemoteWork, cx: &Context) -> Halt {
        Halt::Error(cx.suspend_remote(self.spec.name(), work))
    }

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
    async fn ask(&self, params: &Value, cx: &Context) -> Result<Box<str>, Halt> {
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
    async fn follow(&self, mut exchange: Exchange, cx: &Context) -> Result<Box<str>, Halt> {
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

    /// The result of the call, or how to go on with it.
    fn read(result: &str) -> Result<Result<Output, RemoteWork>, Halt> {
        let invalid = |cause| Fault::Invalid(format!("its result is invalid: {cause}"));
        let mut output: Output =
            crate::support::json::from_json(result.as_bytes()).map_err(invalid)?;
        let mut take = |key| output.extra.shift_remove(key).unwrap_or_default();
        let (kind, is_error, mut meta) = (take("resultType"), take("isError"), take("_meta"));
        match kind.as_str() {
            None | Some("complete") => {}
            Some("task") => {
                let id = take("taskId")
                    .as_str()
                    .ok_or_else(|| invalid("it names no task".into()))?
                    .to_owned();
                return Ok(Err(RemoteWork::Task(McpTask {
                    id,
                    answered: Vec::new(),
                    open: None,
                })));
            }
            Some("input_required") => {
                let open = open_questions(&take("inputRequests"))?;
                return Ok(Err(RemoteWork::Retry {
                    state: take("requestState").as_str().map(Into::into),
                    open,
                    responses: Map::new(),
                }));
            }
            Some(other) => {
                return Err(invalid(format!("its type {} is unknown", quoted(other))).into());
            }
        }
        // Whom our client talks to, and by which task, is for our server to say.
        if let Value::Object(members) = &mut meta {
            members.retain(|name, _| name != SERVER_INFO && name != super::router::RELATED_TASK);
            output
                .extra
                .extend((!members.is_empty()).then(|| ("_meta".into(), meta)));
        }
        output.omits_verdict = is_error.is_null();
        if is_error == true {
            Err(Halt::Error(ToolError::from_output(output)))
        } else {
            Ok(Ok(output))
        }
    }
}

/// Each of a modern server's `inputRequests` as our request, by its key.
pub(super) fn open_questions(requests: &Value) -> Result<Vec<(String, Request)>, Fault> {
    let read = |(key, call): (&String, &Value)| {
        let method = call["method"].as_str().unwrap_or_default();
        let request = questions::to_request(method, &call["params"]).ok_or_else(|| {
            Fault::Invalid(format!(
                "it needs {}, which this host does not offer",
                quoted(method)
            ))
        })?;
        Ok((key.clone(), request.with_key(key)))
    };
    requests
        .as_object()
        .into_iter()
        .flatten()
        .map(read)
        .collect()
}

/// A modern server cannot be sent an error in place of a response, so the call ends.
pub(super) fn declined(error: RpcError) -> Halt {
    Halt::Error(ToolError::of(ErrorKind::Declined, error.message))
}

/// What the server is told of the answer to `request`, or the request to put again.
pub(super) fn response_to(
    request: &Request,
    cx: &Context,
) -> Result<Result<Value, RpcError>, Box<Request>> {
    let answer = cx
        .answer_to(request)
        .ok_or_else(|| Box::new(request.clone()))?;
    if !answer.is_ok() {
        return Ok(questions::refusal(request, Some(&answer)));
    }
    questions::to_result(request, &answer)
        .map(Ok)
        .ok_or_else(|| {
            const NOTE: &str = " (Answer with a JSON object that has the required fields.)";
            let mut again = Box::new(request.clone());
            again.id = new_id();
            again.prompt = format!("{}{NOTE}", request.prompt().trim_end_matches(NOTE));
            again
        })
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
