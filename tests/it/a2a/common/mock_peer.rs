//! A mock of an agent of another framework, which records the JSON-RPC requests that it gets.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::routing::{get, post};
use axum::{Json, Router};
use toolnexus::{Value, json};

use super::codes::{INVALID_PARAMS, METHOD_NOT_FOUND};
use crate::support::spawn;

#[derive(Clone)]
pub(crate) struct RecordedRequest {
    pub(crate) headers: HeaderMap,
    pub(crate) method: String,
    pub(crate) params: Value,
}

pub(crate) struct MockPeer {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
}

impl MockPeer {
    /// Serves `card`, with the name `the librarian` and the skill `search.books` added, and a
    /// JSON-RPC endpoint at `/rpc`. A card that has `skills` keeps them.
    ///
    /// Given a method and its parameters, `respond` returns the result or the code of an error.
    pub(crate) async fn start(
        mut card: Value,
        respond: impl Fn(&str, &Value) -> Result<Value, i64> + Clone + Send + Sync + 'static,
    ) -> Self {
        card["name"] = "the librarian".into();
        if card["skills"].is_null() {
            card["skills"] = json!([{ "id": "search.books" }]);
        }

        let requests = Arc::new(Mutex::new(Vec::new()));
        let recorded = requests.clone();
        let endpoint = async move |headers: HeaderMap, Json(request): Json<Value>| {
            let method = request["method"].as_str().unwrap();
            let params = &request["params"];
            recorded.lock().unwrap().push(RecordedRequest {
                headers,
                method: method.to_owned(),
                params: params.clone(),
            });

            let mut response = json!({ "jsonrpc": "2.0", "id": request["id"] });
            match respond(method, params) {
                Ok(result) => response["result"] = result,
                Err(code) => response["error"] = json!({ "code": code, "message": "no" }),
            }
            Json(response)
        };

        let router = Router::new()
            .route("/.well-known/agent-card.json", get(Json(card)))
            .route("/rpc", post(endpoint))
            .route("/", get("a page"));
        let url = spawn(router).await;
        Self { url, requests }
    }

    pub(crate) fn requests(&self) -> Vec<RecordedRequest> {
        self.requests.lock().unwrap().clone()
    }

    /// Returns the member `name` of each message that the peer has been sent.
    pub(crate) fn in_messages(&self, name: &str) -> Vec<Value> {
        let requests = self.requests();
        let messages = requests.iter().filter_map(|it| it.params.get("message"));
        messages.map(|message| message[name].clone()).collect()
    }

    pub(crate) fn methods(&self) -> Vec<String> {
        let requests = self.requests();
        requests.into_iter().map(|request| request.method).collect()
    }
}

/// Makes a card that names no version, from which a client infers the hybrid dialect.
pub(crate) fn unversioned_card() -> Value {
    json!({ "url": "/rpc" })
}

/// Makes a card in the form of A2A 0.3.
pub(crate) fn v03_card() -> Value {
    json!({ "url": "/rpc", "protocolVersion": "0.3.0" })
}

/// Makes the task `T` with the artifact `found`. It is sloppy, as the tasks of real peers are: its
/// timestamp is a number and its artifact has no id.
pub(crate) fn task_in_state(state: &str) -> Value {
    json!({
        "id": "T",
        "status": { "state": state, "timestamp": 5 },
        "artifacts": [{ "parts": [{ "kind": "text", "text": "found" }] }],
    })
}

/// Makes the task `T` in the context `C`, with this status and no artifact.
pub(crate) fn task_saying(state: &str, text: &str) -> Value {
    json!({
        "id": "T",
        "contextId": "C",
        "status": { "state": state, "message": { "parts": [{ "text": text }] } },
    })
}

/// A value that a test changes while a mock reads it.
#[derive(Clone)]
pub(crate) struct Changing(Arc<Mutex<Value>>);

impl Changing {
    pub(crate) fn new(value: Value) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    pub(crate) fn get(&self) -> Value {
        self.0.lock().unwrap().clone()
    }

    pub(crate) fn set(&self, value: Value) {
        *self.0.lock().unwrap() = value;
    }
}

/// Starts a peer whose one task is whatever `task` holds, and which takes no message to that task.
pub(crate) async fn peer_with_task(task: &Changing) -> MockPeer {
    let task = task.clone();
    let respond = move |_: &str, params: &Value| match params["message"]["taskId"] {
        Value::Null => Ok(task.get()),
        _ => Err(INVALID_PARAMS),
    };
    MockPeer::start(v03_card(), respond).await
}

/// Responds as a peer of the hybrid dialect does, whose tasks have to be polled.
pub(crate) fn speaks_hybrid(method: &str, _params: &Value) -> Result<Value, i64> {
    match method {
        "SendMessage" => Ok(task_in_state("submitted")),
        "GetTask" => Ok(task_in_state("completed")),
        _ => Err(METHOD_NOT_FOUND),
    }
}
