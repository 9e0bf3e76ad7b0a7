//! What each key of a config does. The tests of a subject mostly set the same thing in Rust, and so
//! would not notice a key that is read and then dropped.

mod models;
mod oauth;
mod peers;
mod servers;
mod serving;
mod tools;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use tokio::time::Instant;
use toolnexus::{Toolkit, Value};

use crate::support::{Ended, program, run, spawn, write};

/// A request that a [`Recorder`] has got.
#[derive(Clone)]
struct Request {
    /// The method, the path and the query.
    line: String,
    headers: HeaderMap,
    body: String,
    at: Instant,
}

impl Request {
    fn json(&self) -> Value {
        self.body.parse().expect(&self.body)
    }

    fn form(&self) -> HashMap<String, String> {
        let pairs = url::form_urlencoded::parse(self.body.as_bytes());
        pairs.into_owned().collect()
    }
}

/// A server that keeps each request.
struct Recorder {
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Recorder {
    async fn start<R: IntoResponse>(
        respond: impl Fn(&Request) -> R + Clone + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let recorded = requests.clone();
        let handler = async move |head: Parts, body: String| {
            let request = Request {
                line: format!("{} {}", head.method, head.uri),
                headers: head.headers,
                body,
                at: Instant::now(),
            };
            recorded.lock().unwrap().push(request.clone());
            respond(&request).into_response()
        };
        let url = spawn(Router::new().fallback(handler)).await;
        Self { url, requests }
    }

    /// The requests whose lines start with `start`, such as `POST /token`.
    fn requests(&self, start: &str) -> Vec<Request> {
        let mut requests = self.requests.lock().unwrap().clone();
        requests.retain(|request| request.line.starts_with(start));
        requests
    }

    #[track_caller]
    fn first(&self, start: &str) -> Request {
        self.requests(start).into_iter().next().expect(start)
    }

    /// Waits for `count` such requests while tokio's clock races, and returns the whole seconds
    /// between them. The clock moves in small steps, so that no request meets its timeout.
    async fn seconds_between(&self, start: &str, count: usize) -> Vec<u64> {
        tokio::time::pause();
        let deadline = Instant::now() + Duration::from_secs(120);
        while self.requests(start).len() < count && Instant::now() < deadline {
            tokio::time::advance(Duration::from_millis(1)).await;
        }
        tokio::time::resume();

        let requests = self.requests(start);
        let gaps = requests.windows(2).map(|pair| pair[1].at - pair[0].at);
        gaps.map(|gap| gap.as_secs()).collect()
    }
}

async fn toolkit_of(config: Value) -> Toolkit {
    Toolkit::builder().config(config).build().await.unwrap()
}

/// Runs the fixture with `config`. The variable `SET_TOKEN` is set to `value-from-env`.
async fn run_with(config: &Value, arguments: &[&str]) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    let mut command = program(folder.path(), arguments);
    run(command.env("SET_TOKEN", "value-from-env"), "").await
}

/// Adds the members of `more` to the object `base`.
fn with(mut base: Value, more: &Value) -> Value {
    let more = more.as_object().unwrap().clone();
    base.as_object_mut().unwrap().extend(more);
    base
}
