//! Keeps a transcript in the form that every provider accepts.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Message, Part, Role, ToolCall, ToolResult};
use crate::support::ids::new_id;
use crate::tool::journal::Waits;

/// The result of a call until it has a real one.
pub(super) fn interrupted(call: &ToolCall) -> ToolResult {
    ToolResult::error(
        &call.id,
        "the call was interrupted, and its outcome is unknown: it may have had its effect",
    )
}

/// The result of a call while it waits.
pub(super) fn waiting(call: &ToolCall, waits: &Waits) -> ToolResult {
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

/// Follows each message of calls with exactly their results, in order, and drops any others.
pub(super) fn repair(messages: Vec<Message>) -> Vec<Message> {
    let mut repaired = Vec::with_capacity(messages.len());
    let mut rest = messages
        .into_iter()
        .filter(|message| !message.parts.is_empty())
        .peekable();
    while let Some(message) = rest.next() {
        let replies: Vec<_> =
            std::iter::from_fn(|| rest.next_if(|next| next.role == Role::Tool)).collect();
        let result_of = |call: &ToolCall| {
            let given = replies
                .iter()
                .flat_map(Message::results)
                .find(|result| result.id == call.id);
            Part::Result(given.cloned().unwrap_or_else(|| interrupted(call)))
        };
        let results: Vec<_> = message.calls().map(result_of).collect();
        let results = (!results.is_empty()).then(|| Message {
            role: Role::Tool,
            parts: results,
            run: message.run.clone(),
        });
        repaired.extend((message.role != Role::Tool).then_some(message));
        repaired.extend(results);
    }
    repaired
}

fn new_call_id() -> String {
    format!("call_{}", &new_id().replace('-', "")[..24])
}

/// Makes a reply fit to follow `before`: each call gets an object of arguments and an id of its
/// own.
///
/// Calls that were cut off or are not JSON are taken out, never mended. Returns their names.
pub(super) fn admit(reply: &mut Message, cut_off: bool, before: &[Message]) -> Vec<String> {
    let mut taken: HashSet<_> = before
        .iter()
        .flat_map(Message::calls)
        .map(|call| call.id.clone())
        .collect();
    let parts = &mut reply.parts;
    parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
    let cut = parts
        .iter()
        .rposition(|part| matches!(part, Part::Call(_)))
        .filter(|_| cut_off);
    let (mut dropped, mut positions) = (Vec::new(), 0..);
    parts.retain_mut(|part| {
        let is_cut = positions.next() == cut;
        let Part::Call(call) = part else { return true };
        let Some(arguments) = parse(call.arguments.take()).filter(|_| !is_cut) else {
            dropped.push(std::mem::take(&mut call.name));
            return false;
        };
        call.arguments = arguments.into();
        if call.id.is_empty() || !taken.insert(call.id.clone()) {
            call.id = new_call_id();
        }
        true
    });
    dropped
}

fn parse(mut arguments: Value) -> Option<Map<String, Value>> {
    // Twice, because some servers quote the JSON once more.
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
