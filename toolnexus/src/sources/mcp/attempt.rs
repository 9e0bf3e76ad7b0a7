//! Sends one attempt at a call to its server, and waits for the response.

use std::borrow::Cow;
use std::pin::pin;

use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::exchange::{Exchange, Step};
use super::fault::Fault;
use super::legacy_task::LegacyTask;
use super::remote_tool::{Call, Halt};
use super::request::RequestOptions;
use super::router::UNROUTED;
use super::signals::{ServerQuestion, Signal};
use super::upstream::{HeldCall, Upstream};
use crate::sources::timeout::within;
use crate::support::budget::Reservation;
use crate::support::ids::new_id;
use crate::support::jsonrpc::RpcError;
use crate::support::limits::millis;
use crate::support::memory::parse_uncounted;
use crate::support::raw_json::RawJson;
use crate::tool::journal::RemoteWork;
use crate::tool::{Capabilities, Context, Request, RequestKind, ToolSpec};
use crate::toolkit::resources::List;
use crate::wire::mcp::{HEADER_MISMATCH, MISSING_CAPABILITY, headers, questions};

/// Progress reports extend a call to at most this multiple of its timeout.
const MAX_TIMEOUT_MULTIPLE: u32 = 10;

impl Call<'_> {
    /// Makes the call, and returns its result as raw JSON.
    ///
    /// It declares support for tasks only if our own caller has it, or if the server refuses the
    /// call without it. If the server refuses its headers, the tool's schema may have changed, so
    /// it is sent once more with those of the present schema.
    pub(super) async fn attempt(&self, params: &Value, cx: &Context) -> Result<RawJson, Halt> {
        // Starting a session has its own timeouts, and does not count against the call's.
        if self.upstream.starts_on_demand() {
            self.upstream.connection().await?;
        }

        let attempt_with = async |capabilities, spec: &ToolSpec| {
            let exchange = within(
                self.upstream.server.timeout,
                pin!(self.send(params, capabilities, spec, cx)),
            )
            .await?;
            self.wait_for_result(exchange, cx).await
        };

        let capabilities = cx.requester.capabilities;
        match attempt_with(capabilities, self.spec).await {
            Err(Halt::Fault(Fault::Rpc(error)))
                if !capabilities.tasks && requires_tasks(&error) =>
            {
                let with_tasks = Capabilities {
                    tasks: true,
                    ..capabilities
                };
                Box::pin(attempt_with(with_tasks, self.spec)).await
            }
            Err(Halt::Fault(Fault::Rpc(error)))
                if error.code == HEADER_MISMATCH && self.list == List::Tools =>
            {
                let name = self.spec.remote_name.as_deref().unwrap_or_default();
                match Box::pin(self.upstream.current_spec(name)).await {
                    Ok(Some(spec)) => Box::pin(attempt_with(capabilities, &spec)).await,
                    _ => Err(Fault::Rpc(error).into()),
                }
            }
            result => result,
        }
    }

    /// Sends the request. If the session has expired, it is sent once more on a new connection.
    async fn send(
        &self,
        params: &Value,
        capabilities: Capabilities,
        spec: &ToolSpec,
        cx: &Context,
    ) -> Result<Exchange, Fault> {
        let method = match self.list {
            List::Tools => "tools/call",
            List::Prompts => "prompts/get",
            List::Resources | List::Templates => "resources/read",
        };
        let options = RequestOptions {
            capabilities,
            log_level: cx.requester.log.as_ref().map(|(level, _)| *level),
            mirrored_headers: self.mirrored_headers(spec, params),
            raw_arguments: self.raw_arguments,
            meta: cx.requester.meta.clone(),
            forwarded_headers: self.lease.headers.clone(),
        };
        let serial_permit = match &self.upstream.serial_calls {
            Some(semaphore) => semaphore.clone().acquire_owned().await.ok(),
            None => None,
        };

        let send_once = async || {
            let connection = self.upstream.connection().await?;
            if self.list == List::Tools {
                let Upstream { lock, server, .. } = &**self.upstream;
                let checked = lock.check(&server.name, self.spec, cx.caller());
                checked.map_err(|error| Fault::Withheld(error.to_string()))?;
            }
            let mut params = Cow::Borrowed(params);
            // A legacy server runs a call as a task only if the request asks for that.
            if self.spec.is_long_running() && !connection.is_modern() {
                params.to_mut()["task"] = json!({});
            }
            connection.start(method, &params, options.clone()).await
        };
        let exchange = match send_once().await {
            Err(Fault::SessionExpired) => Box::pin(send_once()).await?,
            result => result?,
        };
        Ok(exchange.with_serial_permit(serial_permit))
    }

    /// The arguments that the schema of `spec` marks with `x-mcp-header`, as headers.
    fn mirrored_headers(&self, spec: &ToolSpec, params: &Value) -> HeaderMap {
        let mut mirrored = HeaderMap::new();
        if !spec.mirrors_arguments() {
            return mirrored;
        }
        // The call may have begun under a schema that marked none.
        let parsed = self
            .raw_arguments
            .and_then(|json| parse_uncounted(json.get()));
        let arguments = parsed.as_ref().unwrap_or(&params["arguments"]);
        for (name, argument) in headers::mirrored(spec, arguments) {
            if let Some(argument) = argument {
                mirrored.append(name, headers::encode(&headers::to_text(argument)));
            }
        }
        mirrored
    }

    /// Waits for the result of a call, and passes its logs and progress on to our caller. If a
    /// legacy server asks a question, the call suspends.
    pub(super) async fn wait_for_result(
        &self,
        mut exchange: Exchange,
        cx: &Context,
    ) -> Result<RawJson, Halt> {
        let timeout = self.upstream.server.timeout;
        let mut deadline = Instant::now() + timeout;
        let latest_deadline = Instant::now() + timeout * MAX_TIMEOUT_MULTIPLE;
        let mut task = LegacyTask::new();

        loop {
            let wake_at = match exchange.task_id {
                Some(_) => Instant::now() + task.poll_interval,
                None => deadline,
            };
            let Ok(step) = timeout_at(wake_at, exchange.next()).await else {
                // A task has no deadline, as long as its server answers the status polls.
                let Some(task_id) = &exchange.task_id else {
                    return Err(Fault::Timeout(timeout).into());
                };
                Box::pin(task.poll(task_id, self, cx)).await?;
                continue;
            };
            let step = match (step, exchange.task_id.clone()) {
                (Err(fault), Some(id)) if fault.is_transient() => {
                    let again = task.request_result(&id, exchange, Some(fault), self, cx);
                    exchange = Box::pin(again).await?;
                    continue;
                }
                (step, _) => step?,
            };

            match step {
                Step::Done(result) if !self.asked_for_legacy_task(&exchange) => return Ok(result),
                Step::Done(result) => {
                    let created: Value = parse_uncounted(&*result).unwrap_or_default();
                    let Some(task_id) = created["task"]["taskId"].as_str() else {
                        return Ok(result);
                    };
                    task.update(&created["task"], cx);
                    let waiting = task.request_result(task_id, exchange, None, self, cx);
                    exchange = Box::pin(waiting).await?;
                }
                Step::Signal(Signal::Log(params)) => cx.relay_log(*params),
                Step::Signal(Signal::Progress(progress)) => {
                    deadline = latest_deadline.min(Instant::now() + timeout);
                    cx.report(*progress);
                }
                Step::Signal(Signal::UnroutedQuestion) => {
                    self.unasked.get_or_init(|| UNROUTED.to_owned());
                }
                Step::Signal(Signal::WaitingTask(task_id)) => {
                    // The task goes on without this request, and is polled from here on.
                    exchange.is_cancellable = false;
                    let task = json!({ "resultType": "task", "taskId": task_id });
                    return Ok(task.to_string().into());
                }
                Step::Signal(Signal::Question(question)) => {
                    exchange = self.suspend_or_refuse(*question, exchange, cx)?;
                }
            }
        }
    }

    /// Whether `exchange` asked a legacy server to create a task, so that its result may be one.
    fn asked_for_legacy_task(&self, exchange: &Exchange) -> bool {
        exchange.task_id.is_none()
            && !exchange.connection.is_modern()
            && self.spec.is_long_running()
    }

    /// Suspends on a legacy server's question, and holds the call open for the answer.
    ///
    /// If our caller cannot answer, or too many calls are held, it refuses the question instead and
    /// returns the call.
    fn suspend_or_refuse(
        &self,
        question: ServerQuestion,
        exchange: Exchange,
        cx: &Context,
    ) -> Result<Exchange, Halt> {
        let upstream = &self.upstream;
        let ServerQuestion { id, request } = question;
        let place = self.place_to_ask(&request, cx);
        let mut call = HeldCall {
            exchange,
            question_id: id,
            place: None,
        };
        if let Err(cause) = place.map(|place| call.place = Some(place)) {
            let error = questions::unanswered(&cause);
            // A server that asks for roots in passing does without them.
            if request.kind() != RequestKind::Roots {
                let name = &upstream.server.name;
                if call.exchange.connection.router.warnings.allows() {
                    tracing::warn!(
                        "nobody was asked a question of the MCP server `{name}`: {cause}"
                    );
                }
                self.unasked.get_or_init(|| cause);
            }
            return Ok(call.reply(Err(error)));
        }

        let key = new_id();
        let request = request.expires_in(millis(upstream.settings.limits.question_ttl_ms));
        upstream.hold(key.clone(), call);
        Err(self.suspend(RemoteWork::Held { key, request }, cx))
    }

    /// Reserves a place for a question, or says why it cannot be asked.
    fn place_to_ask(&self, request: &Request, cx: &Context) -> Result<Reservation, String> {
        if !cx.requester.capabilities.can_answer(request) {
            let capability = questions::capability(request);
            return Err(format!(
                "the caller cannot be asked; use a client that supports {capability}"
            ));
        }
        let place = self.upstream.place_for(cx.caller());
        place.map_err(|refusal| refusal.message)
    }
}

/// Whether the server refused a call because the client did not declare support for tasks.
fn requires_tasks(error: &RpcError) -> bool {
    error.code == MISSING_CAPABILITY
        && error
            .data
            .as_ref()
            .is_some_and(|data| Capabilities::from(data["requiredCapabilities"].clone()).tasks)
}
