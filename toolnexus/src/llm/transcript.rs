//! Keeps a transcript in the form that every provider accepts.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Message, Part, Role, ToolCall, ToolResult};
use crate::support::ids::fingerprint;
use crate::tool::journal::Waits;

/// The length of the hash in a generated call id.
const CALL_ID_BYTES: usize = 12;

/// The placeholder result of a call that has not ended. It stays if the run is interrupted.
pub(super) fn interrupted_result(call: &ToolCall) -> ToolResult {
    ToolResult::error(
        &call.id,
        "the call was interrupted, and its outcome is unknown: it may have had its effect",
    )
}

/// The placeholder result of a call that is suspended.
pub(super) fn waiting_result(call: &ToolCall, waits: &Waits) -> ToolResult {
    let Some(request) = waits.requests.first() else {
        return ToolResult::new(
            &call.id,
            format!("This call has not finished. It is {waits}."),
        );
    };
    let text = format!(
        "This call has not finished. It waits for a person to answer: {}",
        request.prompt()
    );
    ToolResult {
        waiting_on: Some(request.id().to_owned()),
        ..ToolResult::new(&call.id, text)
    }
}

/// Makes each message with calls be followed by exactly their results, in order. Missing results
/// get a placeholder. Results without a call, and empty messages, are dropped.
pub(super) fn repair(messages: Vec<Message>) -> Vec<Message> {
    let mut repaired = Vec::with_capacity(messages.len());
    let mut remaining = messages
        .into_iter()
        .filter(|message| !message.parts.is_empty())
        .peekable();
    while let Some(message) = remaining.next() {
        let mut tool_messages = Vec::new();
        while let Some(next) = remaining.next_if(|next| next.role == Role::Tool) {
            tool_messages.push(next);
        }

        let results = results_message(&message, &tool_messages);
        if message.role != Role::Tool {
            repaired.push(message);
        }
        repaired.extend(results);
    }
    repaired
}

/// Builds the message that answers the calls in `message`, from the results in `tool_messages`.
/// Returns `None` if there are no calls.
fn results_message(message: &Message, tool_messages: &[Message]) -> Option<Message> {
    let result_of = |call: &ToolCall| {
        let found = tool_messages
            .iter()
            .flat_map(Message::results)
            .find(|result| result.id == call.id);
        Part::Result(found.cloned().unwrap_or_else(|| interrupted_result(call)))
    };
    let parts: Vec<_> = message.calls().map(result_of).collect();
    if parts.is_empty() {
        return None;
    }
    Some(Message {
        role: Role::Tool,
        parts,
        run: message.run.clone(),
    })
}

/// Makes an id for `call`, in a transcript that has this many `messages` and ids. It is the same
/// for the same transcript, so that a recording of a run can be replayed.
fn new_call_id(call: &ToolCall, messages: usize, ids: usize) -> String {
    let seed = format!(
        "{messages} {ids} {} {} {}",
        call.id, call.name, call.arguments
    );
    format!("call_{}", fingerprint(&[seed.as_bytes()], CALL_ID_BYTES))
}

/// Prepares a reply to be appended to `transcript`: removes empty text, and gives each call a
/// unique id and an object as its arguments.
///
/// Calls that were cut off or are not valid JSON are removed, never repaired. Returns the names of
/// their tools.
pub(super) fn normalize_reply(
    reply: &mut Message,
    is_cut_off: bool,
    transcript: &[Message],
) -> Vec<String> {
    let mut used_ids: HashSet<_> = transcript
        .iter()
        .flat_map(Message::calls)
        .map(|call| call.id.clone())
        .collect();
    let mut calls_left = reply.calls().count();
    let mut dropped = Vec::new();

    reply.parts.retain_mut(|part| {
        let call = match part {
            Part::Call(call) => call,
            Part::Text(text) => return !text.is_empty(),
            _ => return true,
        };
        calls_left -= 1;
        let is_truncated = is_cut_off && calls_left == 0;

        match parse_arguments(call.arguments.take()) {
            Some(arguments) if !is_truncated => call.arguments = arguments.into(),
            _ => {
                dropped.push(std::mem::take(&mut call.name));
                return false;
            }
        }
        while call.id.is_empty() || !used_ids.insert(call.id.clone()) {
            call.id = new_call_id(call, transcript.len(), used_ids.len());
        }
        true
    });
    dropped
}

/// Reads a call's arguments as an object. `null`, a blank string and `[]` mean no arguments.
fn parse_arguments(mut arguments: Value) -> Option<Map<String, Value>> {
    // A string is parsed up to twice, because some servers encode the JSON twice.
    for _ in 0..2 {
        if let Value::String(json) = &arguments {
            arguments = if json.trim().is_empty() {
                Value::Null
            } else {
                serde_json::from_str(json).ok()?
            };
        }
    }
    match arguments {
        Value::Object(members) => Some(members),
        Value::Null => Some(Map::new()),
        Value::Array(items) if items.is_empty() => Some(Map::new()),
        _ => None,
    }
}
