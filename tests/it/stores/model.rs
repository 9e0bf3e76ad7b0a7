//! The fake model that runs the agents of a cluster. It speaks the chat completions API.
//!
//! The last prompt is the job, and its words decide what the model does. The databases in
//! `tests/databases` hold such prompts, so these rules cannot change.
//!
//! | The job | What the model does |
//! |---|---|
//! | is `recall` | Answers with all prompts of the conversation |
//! | is `delegate` | Calls `bookkeeper` and `clerk`, and answers with the results |
//! | is anything else | Calls `peek` and `charge`, and answers with the results |
//! | contains `ask` | Also calls `delete`, which needs approval, before it answers |
//! | starts with `own` | Puts the job in front of its answer |

use axum::Json;
use toolnexus::{Value, json};

/// The answer to a job with `ask` in it, once `delete` has been approved.
pub(super) const APPROVED_ANSWER: &str = "peek done, charge done, deleted 7";

pub(super) async fn complete(Json(request): Json<Value>) -> Json<Value> {
    let mut prompts = Vec::new();
    let mut results_since_prompt = Vec::new();
    for message in request["messages"].as_array().unwrap() {
        if message["role"] == "user" {
            prompts.push(message["content"].as_str().unwrap());
            results_since_prompt.clear();
        } else if message["role"] == "tool" {
            results_since_prompt.push(message["content"].as_str().unwrap());
        }
    }
    let message = next_message(&prompts, &results_since_prompt);
    Json(json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }))
}

fn next_message(prompts: &[&str], results: &[&str]) -> Value {
    let job = *prompts.last().unwrap();
    if job == "recall" {
        return json!({ "content": prompts.join(", ") });
    }
    if results.is_empty() {
        return json!({ "tool_calls": first_calls(job) });
    }
    if results.len() == 2 && job.contains("ask") {
        return json!({ "tool_calls": [tool_call("delete", json!({ "id": "7" }))] });
    }
    if job.starts_with("own") {
        return json!({ "content": format!("{job}: {}", results.join(", ")) });
    }
    json!({ "content": results.join(", ") })
}

fn first_calls(job: &str) -> [Value; 2] {
    if job == "delegate" {
        [
            tool_call("bookkeeper", json!({ "task": "books of delegate" })),
            tool_call("clerk", json!({ "task": "ask for delegate" })),
        ]
    } else {
        [
            tool_call("peek", json!({ "job": job })),
            tool_call("charge", json!({ "job": job })),
        ]
    }
}

fn tool_call(name: &str, arguments: Value) -> Value {
    json!({ "type": "function", "function": { "name": name, "arguments": arguments.to_string() } })
}
