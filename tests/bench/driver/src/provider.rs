//! A model that answers at once: with two calls, and then with its answer if their results are
//! right.

use anyhow::Result;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::http::{Connection, has};

fn reply(message: Value, reason: &str) -> String {
    let usage = json!({ "prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30 });
    let choice = json!({ "index": 0, "message": message, "finish_reason": reason });
    let completion = json!({
        "id": "reply",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    });
    completion.to_string()
}

/// Starts the provider and returns its URL. It refuses a request that lacks one of `needed`.
pub async fn start(needed: Vec<String>) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream, needed.clone()));
        }
    });
    Ok(url)
}

async fn serve(stream: tokio::net::TcpStream, needed: Vec<String>) -> Result<()> {
    let call = |id, arguments| {
        let function = json!({ "name": "add", "arguments": arguments });
        json!({ "id": id, "type": "function", "function": function })
    };
    let calls = [
        call("call_1", r#"{"a":2,"b":3}"#),
        call("call_2", r#"{"a":4,"b":5}"#),
    ];
    let calling = reply(
        json!({ "role": "assistant", "content": null, "tool_calls": calls }),
        "tool_calls",
    );
    let answering = reply(
        json!({ "role": "assistant", "content": bench_common::ANSWER }),
        "stop",
    );
    let mut connection = Connection::new(stream)?;
    loop {
        let request = connection.read().await?;
        let (status, body) = if !needed.iter().all(|piece| has(request, piece)) {
            (400, "a tool or a message is missing")
        } else if !has(request, "tool_call_id") {
            (200, calling.as_str())
        } else if has(request, r#""5""#) && has(request, r#""9""#) {
            (200, answering.as_str())
        } else {
            (400, "a result is wrong")
        };
        connection
            .write(&format!("HTTP/1.1 {status} \r\n"), body)
            .await?;
    }
}
