//! An axum handler that answers a call of `add`, and checks nothing.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Request {
    id: u64,
    params: Params,
}

#[derive(Deserialize)]
struct Params {
    arguments: Arguments,
}

#[derive(Deserialize)]
struct Arguments {
    a: i64,
    b: i64,
}

async fn call(Json(Request { id, params }): Json<Request>) -> Json<Value> {
    let sum = params.arguments.a + params.arguments.b;
    Json(json!({
        "jsonrpc": "2.0",
        "id": id,
        "result": { "content": [{ "type": "text", "text": sum.to_string() }] },
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    bench_peers::serve(axum::Router::new().route("/mcp", axum::routing::post(call))).await
}
