//! Connects to an agent in a chosen binding and dialect, and unwraps its responses.

use toolnexus::a2a::{Binding, Client, Dialect, Error, Sent, Task};
use toolnexus::{Message, Peer, Server, Value, json};

use crate::support::http;

/// A binding together with a dialect.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Protocol {
    pub(crate) binding: Binding,
    pub(crate) dialect: Dialect,
}

pub(crate) const JSON_RPC_V1: Protocol = Protocol {
    binding: Binding::JsonRpc,
    dialect: Dialect::V1,
};
pub(crate) const REST_V1: Protocol = Protocol {
    binding: Binding::HttpJson,
    dialect: Dialect::V1,
};
pub(crate) const JSON_RPC_V03: Protocol = Protocol {
    binding: Binding::JsonRpc,
    dialect: Dialect::V03,
};
/// The hybrid dialect has the method names of 1.0 and the bodies of 0.3. It can only send a message
/// and get a task.
pub(crate) const HYBRID: Protocol = Protocol {
    binding: Binding::JsonRpc,
    dialect: Dialect::Hybrid,
};

/// The protocols of A2A 1.0, which alone can list tasks and name a tenant in a request.
pub(crate) const V1_PROTOCOLS: [Protocol; 2] = [JSON_RPC_V1, REST_V1];
/// The protocols that A2A specifies, which all have streams, cancellation and webhooks.
pub(crate) const STANDARD_PROTOCOLS: [Protocol; 3] = [JSON_RPC_V1, REST_V1, JSON_RPC_V03];
pub(crate) const ALL_PROTOCOLS: [Protocol; 4] = [JSON_RPC_V1, REST_V1, JSON_RPC_V03, HYBRID];

/// Describes the agent at `path`, to be called in `protocol` whatever its card offers.
pub(crate) fn peer(server: &Server, path: &str, protocol: Protocol) -> Peer {
    Peer::new(format!("{}{path}", server.url()))
        .binding(protocol.binding)
        .dialect(protocol.dialect)
}

pub(crate) async fn connect(server: &Server, path: &str, protocol: Protocol) -> Client {
    Client::connect(peer(server, path, protocol)).await.unwrap()
}

/// Builds a raw JSON-RPC request with the id `"1"`. A `version` goes in the `A2A-Version` header.
pub(crate) fn json_rpc(
    url: &str,
    version: Option<&str>,
    method: &str,
    params: Value,
) -> reqwest::RequestBuilder {
    let body = json!({ "jsonrpc": "2.0", "id": "1", "method": method, "params": params });
    let request = http().post(url).json(&body);
    match version {
        Some(version) => request.header("A2A-Version", version),
        None => request,
    }
}

/// Unwraps a response that must be a task.
#[track_caller]
pub(crate) fn task(sent: Result<Sent, Error>) -> Task {
    sent.unwrap().into_task().expect("a task")
}

/// Unwraps a response that must be a plain message.
#[track_caller]
pub(crate) fn plain_message(sent: Result<Sent, Error>) -> Message {
    match sent.unwrap() {
        Sent::Message(message) => message,
        Sent::Task(task) => panic!("expected a message, but got {task:?}"),
    }
}

/// Returns the JSON-RPC code of a response that must be an error.
#[track_caller]
pub(crate) fn error_code<T>(result: Result<T, Error>) -> i64 {
    result.err().expect("an error").code().expect("a code")
}
