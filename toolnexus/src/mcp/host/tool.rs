//! A server's tool as one of ours: its calls, their progress, and the questions they raise.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connection, capabilities};
use super::exchange::{Exchange, Step};
use super::router::Signal;
use super::{Fault, McpServer};
use crate::jsonrpc::{self, INVALID_PARAMS};
use crate::limits::millis;
use crate::mcp::wire::{SERVER_INFO, elicitation, headers};
use crate::text::{new_id, quoted};
use crate::tool::{Arguments, Context, ErrorKind, Output, Request, Tool, ToolError, ToolSpec};
use crate::toolkit::Settings;

/// How long a call waits for a server that is being restarted.
const RECONNECT_WAIT: Duration = Duration::from_secs(3);
/// Progress extends a call to at most this many timeouts.
const MAX_EXTENSIONS: u32 = 10;
/// Retries that a server may ask for without putting any question.
const MAX_ROUNDS: usize = 32;

pub(super) enum Availability {
    Up(Arc<Connection>),
    Down(String),
}

/// What the tools of one server share across its connections.
pub(super) struct Upstream {
    pub(super) server: McpServer,
    pub(super) settings: Settings,
    availability: watch::Receiver<Availability>,
    /// Legacy calls that stay open while a person thinks, each with the timer that gives up on it.
    held: Mutex<HashMap<String, (Held, AbortOnDropHandle<()>)>>,
}

struct Held {
    exchange: Exchange,
    /// The id of the server's elicitation.
    question_id: Value,
}

/// How a suspended call goes on.
#[derive(Serialize, Deserialize)]
enum Memo {
    /// Modern: make the call again with the responses.
    Retry { state: Option<String>, open: Vec<(String, Request)>, responses: Map<String, Value> },
    /// Legacy: reply to the server's elicitation, and keep waiting for the same call.
    Held { key: String, request: Request },
}

impl Upstream {
    pub(super) fn new(server: McpServer, settings: Settings, availability: watch::Receiver<Availability>) -> Arc<Self> {
        Arc::new(Self { server, settings, availability, held: Mutex::default() })
    }

    async fn connection(&self) -> Result<Arc<Connection>, Fault> {
        let mut availability = self.availability.clone();
        let is_up = |now: &Availability| matches!(now, Availability::Up(connection) if !connection.router.is_closed());
        let _ = timeout(RECONNECT_WAIT.min(self.server.timeout), availability.wait_for(is_up)).await;
        match &*availability.borrow() {
            Availability::Up(connection) => Ok(connection.clone()),
            Availability::Down(cause) => Err(Fault::Closed(cause.clone())),
        }
    }

    fn hold(self: &Arc<Self>, key: String, held: Held) {
        let (upstream, expired, ttl) =
            (Arc::downgrade(self), key.clone(), millis(self.settings.limits.question_ttl_ms));
        let timer = tokio::spawn(async move {
            tokio::time::sleep(ttl).await;
            if let Some((held, _)) = upstream.upgrade().and_then(|upstream| upstream.held.lock().remove(&expired)) {
                held.reply(&json!({ "action": "cancel" }));
            }
        });
        self.held.lock().insert(key, (held, AbortOnDropHandle::new(timer)));
    }

    fn error(&self, fault: Fault) -> ToolError {
        let kind = match &fault {
            Fault::Rpc(error) if error.code == INVALID_PARAMS => ErrorKind::InvalidArguments,
            Fault::Rpc(_) | Fault::Invalid(_) => ErrorKind::Failed,
            Fault::Timeout(_) => ErrorKind::Timeout,
            Fault::Status(..) | Fault::SessionExpired | Fault::Closed(_) => ErrorKind::Unavailable,
        };
        let what = if kind == ErrorKind::Timeout { "timed out" } else { "failed" };
        ToolError::of(kind, self.server.vars.redact(&format!("the MCP server `{}` {what}: {fault}", self.server.name)))
    }
}

impl Held {
    fn reply(self, result: &Value) -> Exchange {
        self.exchange.connection.send_soon(jsonrpc::success(&self.question_id, result));
        self.exchange
    }
}

pub(super) struct RemoteTool {
    spec: ToolSpec,
    /// The server's own name for it.
    name: String,
    upstream: Arc<Upstream>,
}

impl RemoteTool {
    /// The tool for one entry of `tools/list`, unless it is unusable or filtered out.
    pub(super) fn define(upstream: &Arc<Upstream>, definition: Value) -> Option<Arc<dyn Tool>> {
        let server = &upstream.server;
        let name = definition["name"].as_str().filter(|name| !name.is_empty()).map(str::to_owned);
        let (Some(name), Value::Object(definition)) = (name, definition) else {
            tracing::warn!("the MCP server `{}` lists a tool with no name, which is left out", server.name);
            return None;
        };
        let spec = ToolSpec::from_definition(server.qualify(&name), definition);
        server.tools.allows(&name).then(|| Arc::new(Self { spec, name, upstream: upstream.clone() }) as _)
    }

    async fn send(&self, params: &Value, cx: &Context) -> Result<Exchange, Fault> {
        let mirrored = headers::mirrored(self.spec.input_schema(), &params["arguments"]).into_iter();
        let mirrored: HeaderMap =
            mirrored.filter_map(|(name, value)| Some((name, headers::encode(&headers::spell(value?))))).collect();
        let once = async || {
            let connection = self.upstream.connection().await?;
            connection.start("tools/call", params.clone(), capabilities(cx.is_attended()), mirrored.clone()).await
        };
        match once().await {
            Err(Fault::SessionExpired) => once().await,
            sent => sent,
        }
    }

    /// Follows a call to its result, or to a legacy question, at which it suspends.
    async fn follow(
        &self,
        sending: impl Future<Output = Result<Exchange, Fault>>,
        cx: &Context,
    ) -> Result<Box<RawValue>, ToolError> {
        let (upstream, patience) = (&self.upstream, self.upstream.server.timeout);
        let (mut deadline, cap) = (Instant::now() + patience, Instant::now() + patience * MAX_EXTENSIONS);
        let late = Err(Fault::Timeout(patience));
        let mut exchange =
            timeout_at(deadline, sending).await.unwrap_or(late).map_err(|fault| upstream.error(fault))?;
        loop {
            let step = timeout_at(deadline, exchange.next()).await.unwrap_or(Err(Fault::Timeout(patience)));
            match step.map_err(|fault| upstream.error(fault))? {
                Step::Done(result) => return Ok(result),
                Step::Signal(Signal::Progress(progress)) => {
                    deadline = cap.min(Instant::now() + patience);
                    cx.progress(progress.done, progress.total, progress.message);
                }
                Step::Signal(Signal::Question(question_id, params)) => {
                    let held = Held { exchange, question_id };
                    if cx.is_attended() && upstream.held.lock().len() < upstream.settings.limits.running_tasks {
                        let request = elicitation::to_request(&params)
                            .expires_in(millis(upstream.settings.limits.question_ttl_ms));
                        let key = new_id();
                        upstream.hold(key.clone(), held);
                        return Err(cx.suspend(request.clone(), &Memo::Held { key, request }).into());
                    }
                    exchange = held.reply(&json!({ "action": "decline" }));
                }
            }
        }
    }

    /// Gives a held call its answer.
    fn release(&self, key: String, request: Request, cx: &Context) -> Result<Exchange, ToolError> {
        let result = match response_to(&request, cx) {
            Ok(result) => result,
            Err(again) => return Err(cx.suspend((*again).clone(), &Memo::Held { key, request: *again }).into()),
        };
        let gone =
            || Fault::Closed("the call that asked is no longer open, since it expired or the program restarted".into());
        let (held, _) = self.upstream.held.lock().remove(&key).ok_or_else(|| self.upstream.error(gone()))?;
        Ok(held.reply(&result))
    }

    /// The result of the call, or how to go on with it.
    fn read(&self, result: &RawValue) -> Result<Result<Output, Memo>, ToolError> {
        let invalid = |cause| self.upstream.error(Fault::Invalid(cause));
        let mut output: Output = jsonrpc::from_json(result.get().as_bytes())
            .map_err(|cause| invalid(format!("its result is invalid: {cause}")))?;
        let mut take = |key| output.extra.shift_remove(key).unwrap_or_default();
        let (kind, is_error, mut meta) = (take("resultType"), take("isError"), take("_meta"));
        match kind.as_str() {
            None | Some("complete") => {}
            Some("input_required") => {
                let mut open = Vec::new();
                for (key, request) in take("inputRequests").as_object().into_iter().flatten() {
                    match request["method"].as_str().unwrap_or_default() {
                        elicitation::METHOD => open.push((key.clone(), elicitation::to_request(&request["params"]))),
                        other => {
                            return Err(invalid(format!("it needs {}, which this host does not offer", quoted(other))));
                        }
                    }
                }
                return Ok(Err(Memo::Retry {
                    state: take("requestState").as_str().map(Into::into),
                    open,
                    responses: Map::new(),
                }));
            }
            Some(other) => return Err(invalid(format!("its result is of the unknown type {}", quoted(other)))),
        }
        // Whom our client talks to is for our server to say.
        if meta.as_object_mut().is_some_and(|meta| {
            meta.shift_remove(SERVER_INFO);
            !meta.is_empty()
        }) {
            output.extra.insert("_meta".into(), meta);
        }
        if is_error == true { Err(ToolError::from_output(output)) } else { Ok(Ok(output)) }
    }
}

/// The elicitation result for the answer to `request`, or the request to put again.
fn response_to(request: &Request, cx: &Context) -> Result<Value, Box<Request>> {
    let answer = cx.answer_to(request).ok_or_else(|| Box::new(request.clone()))?;
    elicitation::to_result(request, &answer).ok_or_else(|| {
        const NOTE: &str = " (Answer with a JSON object that has the required fields.)";
        let mut again = Box::new(request.clone());
        again.id = new_id();
        again.prompt = format!("{}{NOTE}", request.prompt().trim_end_matches(NOTE));
        again
    })
}

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        let mut memo = cx.recall();
        for _ in 0..MAX_ROUNDS {
            let mut params = json!({ "name": self.name, "arguments": arguments });
            let result = match memo.take() {
                None => self.follow(self.send(&params, &cx), &cx).await?,
                Some(Memo::Held { key, request }) => {
                    self.follow(std::future::ready(Ok(self.release(key, request, &cx)?)), &cx).await?
                }
                Some(Memo::Retry { state, open, mut responses }) => {
                    let mut still_open = Vec::new();
                    for (key, request) in open {
                        match response_to(&request, &cx) {
                            Ok(response) => drop(responses.insert(key, response)),
                            Err(again) => still_open.push((key, *again)),
                        }
                    }
                    if let Some((_, next)) = still_open.first().cloned() {
                        return Err(cx.suspend(next, &Memo::Retry { state, open: still_open, responses }).into());
                    }
                    if let Some(state) = state {
                        params["requestState"] = state.into();
                    }
                    if responses.is_empty() {
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    } else {
                        params["inputResponses"] = responses.into();
                    }
                    self.follow(self.send(&params, &cx), &cx).await?
                }
            };
            match self.read(&result)? {
                Ok(output) => return Ok(output),
                Err(next) => memo = Some(next),
            }
        }
        Err(self.upstream.error(Fault::Invalid(format!("it asked for {MAX_ROUNDS} retries and gave no result"))))
    }
}
