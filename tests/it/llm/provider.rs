//! A mock of a model provider's HTTP API, and the responses to script it with.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::{StreamExt as _, stream};
use toolnexus::llm::{Endpoint, ModelError, ModelHooks, RunError, RunResult, Style};
use toolnexus::{Client, Value, json};

use crate::support::{spawn, toolkit, with_timeout};

/// One HTTP response in the script of a [`Provider`].
#[derive(Clone)]
pub(crate) struct ScriptedResponse {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(&'static str, &'static str)>,
    pub(crate) chunks: Vec<Vec<u8>>,
    /// True if the connection breaks after the chunks, so that the body never ends properly.
    pub(crate) breaks: bool,
}

impl ScriptedResponse {
    fn into_response(self) -> Response {
        let mut chunks: Vec<_> = self.chunks.into_iter().map(Ok).collect();
        if self.breaks {
            chunks.push(Err(std::io::Error::other("broken")));
        }
        // Yielding makes the server write each chunk on its own.
        let body = stream::iter(chunks).then(async |chunk| {
            tokio::task::yield_now().await;
            chunk
        });

        let mut response = Response::builder().status(self.status);
        for (name, value) in self.headers {
            response = response.header(name, value);
        }
        response.body(Body::from_stream(body)).unwrap()
    }
}

/// Returns a response whose whole body is one JSON value.
pub(crate) fn whole(body: Value) -> ScriptedResponse {
    ScriptedResponse {
        status: 200,
        headers: vec![("content-type", "application/json")],
        chunks: vec![body.to_string().into()],
        breaks: false,
    }
}

/// Returns a response that streams server-sent events, each in a chunk of its own.
pub(crate) fn streamed(events: impl IntoIterator<Item = String>) -> ScriptedResponse {
    ScriptedResponse {
        status: 200,
        headers: vec![("content-type", "text/event-stream")],
        chunks: events.into_iter().map(String::into_bytes).collect(),
        breaks: false,
    }
}

/// Returns a server-sent event that carries `data`.
pub(crate) fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

/// Returns the event that ends a stream in the OpenAI style.
pub(crate) fn done_event() -> String {
    "data: [DONE]\n\n".to_owned()
}

/// Returns an event in the OpenAI style that adds `delta` to the message.
pub(crate) fn delta_event(delta: Value) -> String {
    event(json!({ "choices": [{ "delta": delta }] }))
}

/// Returns a response in the OpenAI style in which the model answers with `text`.
pub(crate) fn says(text: &str) -> ScriptedResponse {
    whole(json!({ "choices": [{ "message": { "content": text }, "finish_reason": "stop" }] }))
}

/// Returns a response in the OpenAI style in which the model calls a tool, with the call id `c1`.
pub(crate) fn calls(name: &str, arguments: &str) -> ScriptedResponse {
    let call = json!({ "id": "c1", "function": { "name": name, "arguments": arguments } });
    whole(json!({ "choices": [{ "message": { "tool_calls": [call] }, "finish_reason": "stop" }] }))
}

/// Returns a response that every style reads as the answer `ok`.
pub(crate) fn says_ok() -> ScriptedResponse {
    whole(json!({
        "choices": [{ "message": { "content": "ok" } }],
        "content": [{ "type": "text", "text": "ok" }],
        "output": [{ "type": "message", "content": [{ "type": "output_text", "text": "ok" }] }],
    }))
}

/// Returns a response that reports an error with an HTTP status.
pub(crate) fn http_error(status: u16, message: &str) -> ScriptedResponse {
    with_status(status, json!({ "error": { "message": message } }))
}

pub(crate) fn with_status(status: u16, body: Value) -> ScriptedResponse {
    ScriptedResponse {
        status,
        ..whole(body)
    }
}

/// Returns a response like [`says`] that has used these tokens.
pub(crate) fn says_using(text: &str, input: u64, output: u64) -> ScriptedResponse {
    let usage = json!({ "prompt_tokens": input, "completion_tokens": output });
    whole(json!({ "choices": [{ "message": { "content": text } }], "usage": usage }))
}

/// Returns the roles of the messages in a request, with a space between them.
pub(crate) fn roles(body: &Value) -> String {
    let messages = body["messages"].as_array().unwrap().iter();
    let roles: Vec<_> = messages.map(|it| it["role"].as_str().unwrap()).collect();
    roles.join(" ")
}

/// A server that records each request, and answers it with the next response of its script.
pub(crate) struct Provider {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
}

struct RecordedRequest {
    head: Parts,
    body: Value,
}

impl Provider {
    pub(crate) async fn start(script: impl IntoIterator<Item = ScriptedResponse>) -> Self {
        let script = Mutex::new(VecDeque::from_iter(script));
        Self::answering(move |_| {
            let next = script.lock().unwrap().pop_front();
            next.unwrap_or_else(|| http_error(418, "the script has ended"))
        })
        .await
    }

    /// Starts a provider that has no script, and gives what `answer` makes of each request's body.
    pub(crate) async fn answering(
        answer: impl Fn(&Value) -> ScriptedResponse + Send + Sync + 'static,
    ) -> Self {
        let answer = Arc::new(answer);
        let requests = Arc::new(Mutex::new(Vec::new()));

        let recorded = requests.clone();
        let handler = async move |head: Parts, body: Bytes| {
            let body = serde_json::from_slice(&body).unwrap();
            let response = answer(&body);
            let request = RecordedRequest { head, body };
            recorded.lock().unwrap().push(request);
            response.into_response()
        };
        let url = spawn(axum::Router::new().fallback(handler)).await;
        Self { url, requests }
    }

    pub(crate) fn endpoint(&self, style: Style) -> Endpoint {
        Endpoint::new(&self.url, style, "Some/Model:1")
    }

    /// Returns an endpoint at `host`, whose requests come to this provider as their proxy.
    pub(crate) fn standing_for(&self, host: &str) -> Endpoint {
        Endpoint::at(format!("http://{host}/v1"), "m").proxy(&self.url)
    }

    /// Returns a client of this provider that does not wait between retries.
    pub(crate) fn client(&self, style: Style) -> Client {
        Client::with_provider(self.endpoint(style)).model_hooks(RetryWithoutDelay)
    }

    /// Makes a streaming run with the prompt `hi` and the fixture tools.
    pub(crate) async fn run(&self, style: Style) -> Result<RunResult, RunError> {
        let toolkit = toolkit().await;
        let run = self.client(style).run("hi", &toolkit).on_text(|_| {});
        with_timeout(run).await
    }

    /// Returns the body of each request so far.
    pub(crate) fn bodies(&self) -> Vec<Value> {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .map(|request| request.body.clone())
            .collect()
    }

    /// Returns a header of the first request.
    pub(crate) fn header(&self, name: &str) -> Option<String> {
        let requests = self.requests.lock().unwrap();
        let value = requests[0].head.headers.get(name)?;
        Some(value.to_str().unwrap().to_owned())
    }

    /// Returns a header of the latest request.
    pub(crate) fn last_header(&self, name: &str) -> Option<String> {
        let requests = self.requests.lock().unwrap();
        let value = requests.last()?.head.headers.get(name)?;
        Some(value.to_str().unwrap().to_owned())
    }

    /// Returns the path of each request so far.
    pub(crate) fn paths(&self) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        let paths = requests.iter().map(|request| request.head.uri.path());
        paths.map(Into::into).collect()
    }

    /// Returns the path and the query of the first request.
    pub(crate) fn uri(&self) -> String {
        self.requests.lock().unwrap()[0].head.uri.to_string()
    }
}

pub(super) struct RetryWithoutDelay;

impl ModelHooks for RetryWithoutDelay {
    fn retry(&self, _: &ModelError, _: u32, planned: Option<Duration>) -> Option<Duration> {
        planned.map(|_| Duration::ZERO)
    }
}
