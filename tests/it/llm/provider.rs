//! A provider over HTTP that follows a script, and the replies to script it with.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::{StreamExt as _, stream};
use toolnexus::llm::{Endpoint, ModelError, ModelHooks, RunError, RunResult, Style};
use toolnexus::{Client, Value, json};

use crate::support::{soon, spawn, toolkit};

#[derive(Clone)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(&'static str, &'static str)>,
    pub(crate) chunks: Vec<Vec<u8>>,
    /// Whether the connection breaks after the chunks.
    pub(crate) breaks: bool,
}

pub(crate) fn whole(body: Value) -> Reply {
    Reply {
        status: 200,
        headers: vec![("content-type", "application/json")],
        chunks: vec![body.to_string().into()],
        breaks: false,
    }
}

/// A stream. A string is sent as it is, and anything else as the data of an event.
pub(crate) fn streamed(events: impl IntoIterator<Item = Value>) -> Reply {
    let chunks = events
        .into_iter()
        .map(|event| {
            event
                .as_str()
                .map_or_else(|| format!("data: {event}\n\n"), Into::into)
                .into()
        })
        .collect();
    Reply {
        status: 200,
        headers: vec![("content-type", "text/event-stream")],
        chunks,
        breaks: false,
    }
}

pub(crate) fn done() -> Value {
    "data: [DONE]\n\n".into()
}

pub(crate) fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

pub(crate) fn says(text: &str) -> Reply {
    whole(json!({ "choices": [{ "message": { "content": text }, "finish_reason": "stop" }] }))
}

pub(crate) fn calls(name: &str, arguments: &str) -> Reply {
    let call = json!({ "id": "c1", "function": { "name": name, "arguments": arguments } });
    whole(json!({ "choices": [{ "message": { "tool_calls": [call] }, "finish_reason": "stop" }] }))
}

/// The answer `ok` in any style.
pub(crate) fn ok() -> Reply {
    let output =
        json!([{ "type": "message", "content": [{ "type": "output_text", "text": "ok" }] }]);
    whole(
        json!({ "choices": [{ "message": { "content": "ok" } }], "content": [{ "type": "text", "text": "ok" }], "output": output }),
    )
}

pub(crate) struct Provider {
    pub(crate) url: String,
    pub(crate) requests: Arc<Mutex<Vec<(Parts, Value)>>>,
}

impl Provider {
    pub(crate) async fn start(script: impl IntoIterator<Item = Reply>) -> Self {
        let (script, requests) = (
            Arc::new(Mutex::new(VecDeque::from_iter(script))),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let seen = requests.clone();
        let answer = async move |parts: Parts, body: Bytes| {
            seen.lock()
                .unwrap()
                .push((parts, serde_json::from_slice(&body).unwrap()));
            let reply = script.lock().unwrap().pop_front().unwrap_or(Reply {
                status: 418,
                ..whole(json!("the script has ended"))
            });
            let chunks = reply
                .chunks
                .into_iter()
                .map(Ok)
                .chain(reply.breaks.then(|| Err(std::io::Error::other("broken"))));
            // Yielding has each chunk written on its own.
            let body = Body::from_stream(stream::iter(chunks).then(async |chunk| {
                tokio::task::yield_now().await;
                chunk
            }));
            reply
                .headers
                .into_iter()
                .fold(
                    Response::builder().status(reply.status),
                    |response, (name, value)| response.header(name, value),
                )
                .body(body)
                .unwrap()
        };
        Self {
            url: spawn(axum::Router::new().fallback(answer)).await,
            requests,
        }
    }

    pub(crate) fn endpoint(&self, style: Style) -> Endpoint {
        Endpoint::new(&self.url, style, "Some/Model:1")
    }

    pub(crate) fn client(&self, style: Style) -> Client {
        Client::with_provider(self.endpoint(style)).model_hooks(NoWait)
    }

    /// A streaming run over the usual tools.
    pub(crate) async fn run(&self, style: Style) -> Result<RunResult, RunError> {
        soon(
            self.client(style)
                .run("hi", &toolkit().await)
                .on_text(|_| {}),
        )
        .await
    }

    pub(crate) fn bodies(&self) -> Vec<Value> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .map(|(_, body)| body.clone())
            .collect()
    }

    pub(crate) fn header(&self, name: &str) -> Option<String> {
        self.requests.lock().unwrap()[0]
            .0
            .headers
            .get(name)
            .map(|value| value.to_str().unwrap().to_owned())
    }
}

struct NoWait;

impl ModelHooks for NoWait {
    fn retry(&self, _: &ModelError, _: u32, planned: Option<Duration>) -> Option<Duration> {
        planned.map(|_| Duration::ZERO)
    }
}

/// Each call of a run as `name arguments = result`.
pub(crate) fn summary(result: &RunResult) -> Vec<String> {
    result
        .calls
        .iter()
        .map(|(call, result)| format!("{} {} = {}", call.name, call.arguments, result.text))
        .collect()
}
