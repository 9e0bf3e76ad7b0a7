//! A mock of an agent of another framework, which records the JSON-RPC requests that it gets.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::routing::{get, post};
use axum::{Json, Router};
use toolnexus::{Value, json};

use super::codes::METHOD_NOT_FOUND;
use crate::support::spawn;

/// Returns the result of a request, or the code of its error.
pub(crate) type Responder = fn(method: &str, params: &Value) -> Result<Value, i64>;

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
    /// JSON-RPC endpoint at `/rpc`.
    pub(crate) async fn start(mut card: Value, respond: Responder) -> Self {
        card["name"] = "the librarian".into();
        card["skills"] = json!([{ "id": "search.books" }]);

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

/// Responds as a peer of the hybrid dialect does, whose tasks have to be polled.
pub(crate) fn speaks_hybrid(method: &str, _params: &Value) -> Result<Value, i64> {
    match method {
        "SendMessage" => Ok(task_in_state("submitted")),
        "GetTask" => Ok(task_in_state("completed")),
        _ => Err(METHOD_NOT_FOUND),
    }
}
