//! The codec of OpenAI's Chat Completions API, which many other servers also implement.

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::codec::{
    Assembler, Options, append, has_images, id_of, images_message, items_of, make_strict, object,
    own_reasoning, result_text, text_of, update_count,
};
use super::failure;
use crate::llm::{
    Completion, Message, ModelError, ModelRequest, Opaque, Part, Role, ToolCall, ToolResult, Usage,
};
use crate::support::json::to_json;
use crate::support::schema::Dialect;
use crate::toolkit::Declarations;

const STYLE: &str = "openai";

/// The members of a message in which servers send their reasoning, and expect it back.
const REASONING_MEMBERS: [&str; 4] = [
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "extra_content",
];

#[derive(Default)]
pub(super) struct ChatAssembler {
    text: String,
    reasoning: Map<String, Value>,
    calls: Vec<PartialCall>,
    usage: Usage,
    has_begun: bool,
    finish_reason: Option<String>,
}

/// A call whose deltas are still arriving.
struct PartialCall {
    /// The `index` of its deltas, which some servers omit.
    index: Option<u64>,
    call: ToolCall,
}

/// One entry in the `tool_calls` of a message or of a delta. A missing id or name is empty.
struct CallDelta<'a> {
    index: Option<u64>,
    id: String,
    name: &'a str,
    arguments: &'a Value,
    extra_content: &'a Value,
}

impl Assembler for ChatAssembler {
    const DIALECT: Dialect = Dialect::OpenAi;

    fn apply_options(tools: &mut [Value], options: &Options) {
        if options.is_strict {
            for tool in tools {
                make_strict(&mut tool["function"]);
            }
        }
    }

    fn request_body(
        request: &ModelRequest,
        tools: &Declarations,
        options: &Options,
        stream: bool,
    ) -> Map<String, Value> {
        let mut messages = Vec::new();
        if !request.system.is_empty() {
            messages.push(json!({ "role": "system", "content": request.system }));
        }
        for message in &request.messages {
            match message.role {
                Role::User => messages.push(user_message(message)),
                Role::Assistant => messages.push(assistant_message(message, tools)),
                Role::Tool => {
                    messages.extend(message.results().map(tool_message));
                    if let Some(images) = images_message(message) {
                        messages.push(user_message(&images));
                    }
                }
            }
        }

        object([
            ("model", options.model.as_str().into()),
            ("messages", messages.into()),
            ("max_completion_tokens", options.max_output_tokens.into()),
            ("stream", stream.then_some(true).into()),
            (
                "stream_options",
                stream.then(|| json!({ "include_usage": true })).into(),
            ),
        ])
    }

    fn add_whole(&mut self, reply: Value) -> Result<(), ModelError> {
        self.add_event(reply);
        if !self.has_begun {
            return Err(failure::empty_reply());
        }
        Ok(())
    }

    fn add_event(&mut self, event: Value) -> String {
        self.add_usage(&event["usage"]);
        let choice = &event["choices"][0];
        if let Some(reason) = choice["finish_reason"].as_str()
            && !reason.is_empty()
        {
            self.finish_reason = Some(reason.to_owned());
        }

        // Some streams end by repeating the whole message, which must not be added a second time.
        let is_whole = choice["message"].is_object() && !self.has_begun;
        let message = &choice[if is_whole { "message" } else { "delta" }];
        let Some(members) = message.as_object() else {
            return String::new();
        };
        self.has_begun = true;

        for (name, value) in members {
            if REASONING_MEMBERS.contains(&name.as_str()) {
                self.add_reasoning(name, value);
            }
        }
        for call in items_of(&message["tool_calls"]) {
            let delta = CallDelta::new(call);
            let continued = if is_whole {
                None
            } else {
                self.continued_call(&delta)
            };
            self.add_call(delta, continued);
        }

        // The content is either an array of parts or a string.
        let parts = items_of(&message["content"])
            .iter()
            .map(|part| &part["text"]);
        let text: String = parts
            .chain([&message["content"], &message["refusal"]])
            .map(text_of)
            .collect();
        self.text.push_str(&text);
        text
    }

    fn has_begun(&self) -> bool {
        self.has_begun
    }

    fn has_ended(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn is_closed(&self) -> bool {
        // The usage may follow the finish reason, so only `[DONE]` closes the stream.
        false
    }

    fn finish(self) -> Result<Completion, ModelError> {
        if let Some(reason @ "content_filter") = self.finish_reason.as_deref() {
            return Err(failure::withheld(reason));
        }

        let mut parts = Vec::new();
        if !self.reasoning.is_empty() {
            parts.push(Part::Reasoning(Opaque::new(STYLE, self.reasoning.into())));
        }
        parts.push(Part::Text(self.text));
        for PartialCall { call, .. } in self.calls {
            if !call.name.is_empty() {
                parts.push(Part::Call(call));
            }
        }

        let cut_off = matches!(
            self.finish_reason.as_deref(),
            Some("length" | "max_tokens" | "model_length")
        );
        Ok(Completion {
            usage: self.usage,
            cut_off,
            ..Completion::new(parts)
        })
    }
}

impl ChatAssembler {
    fn add_usage(&mut self, reported: &Value) {
        let usage = &mut self.usage;
        let details = &reported["prompt_tokens_details"];
        update_count(&mut usage.input_tokens, &reported["prompt_tokens"]);
        update_count(&mut usage.output_tokens, &reported["completion_tokens"]);
        update_count(
            &mut usage.cached_tokens,
            &reported["prompt_cache_hit_tokens"],
        );
        update_count(&mut usage.cached_tokens, &details["cached_tokens"]);
        update_count(
            &mut usage.cache_write_tokens,
            &details["cache_write_tokens"],
        );
    }

    /// Merges the next piece of the reasoning member `name` into what has arrived so far.
    fn add_reasoning(&mut self, name: &str, piece: &Value) {
        match (self.reasoning.get_mut(name), piece) {
            (_, Value::Null) => {}
            (Some(known), Value::String(text)) => append(known, text),
            (Some(Value::Array(known)), Value::Array(details)) => {
                for detail in details {
                    add_reasoning_detail(known, detail);
                }
            }
            _ => {
                self.reasoning.insert(name.into(), piece.clone());
            }
        }
    }

    /// The position of the call that `delta` continues, or `None` if it starts a new one. The call
    /// is found by its id, or else by its index.
    fn continued_call(&self, delta: &CallDelta<'_>) -> Option<usize> {
        let matches_id = |partial: &PartialCall| {
            !delta.id.is_empty()
                && partial.call.id == delta.id
                && (partial.index == delta.index || delta.name.is_empty())
        };
        let matches_index =
            |partial: &PartialCall| delta.index.is_none() || partial.index == delta.index;

        let position = self
            .calls
            .iter()
            .rposition(matches_id)
            .or_else(|| self.calls.iter().rposition(matches_index))?;
        if delta.starts_call_after(&self.calls[position].call) {
            return None;
        }
        Some(position)
    }

    /// Adds `delta` to the call at the position `continued`, or else to a new call.
    fn add_call(&mut self, delta: CallDelta<'_>, continued: Option<usize>) {
        let position = continued.unwrap_or(self.calls.len());
        if continued.is_none() {
            self.calls.push(PartialCall {
                index: delta.index,
                call: ToolCall::new("", "".into()),
            });
        }

        let call = &mut self.calls[position].call;
        if call.id.is_empty() {
            call.id = delta.id;
        }
        if call.name.is_empty() {
            call.name = delta.name.to_owned();
        }
        match delta.arguments {
            Value::Null => {}
            Value::String(more) if more.is_empty() => {}
            Value::String(more) => append(&mut call.arguments, more),
            object => call.arguments = object.clone(),
        }
        if !delta.extra_content.is_null() {
            call.opaque = Some(Opaque::new(STYLE, delta.extra_content.clone()));
        }
    }
}

impl<'a> CallDelta<'a> {
    fn new(entry: &'a Value) -> Self {
        Self {
            index: entry["index"].as_u64(),
            id: id_of(&entry["id"]),
            name: text_of(&entry["function"]["name"]),
            arguments: &entry["function"]["arguments"],
            extra_content: &entry["extra_content"],
        }
    }

    /// Whether this delta starts a new call, instead of continuing `call`.
    ///
    /// Only a delta with a name can start a call. But some servers repeat the name, or change the
    /// id, in every delta, so it also matters whether the arguments of `call` are complete.
    fn starts_call_after(&self, call: &ToolCall) -> bool {
        if self.name.is_empty() || call.name.is_empty() {
            return false;
        }
        if call.name != self.name {
            return true;
        }

        let has_other_id = !self.id.is_empty() && !call.id.is_empty() && call.id != self.id;
        if has_other_id {
            return call.arguments == "" || has_complete_arguments(call);
        }
        let has_arguments = self.arguments != "" && !self.arguments.is_null();
        has_arguments && has_complete_arguments(call)
    }
}

fn has_complete_arguments(call: &ToolCall) -> bool {
    match call.arguments.as_str() {
        Some(json) => serde_json::from_str::<&RawValue>(json).is_ok(),
        None => true,
    }
}

/// Merges a piece of `reasoning_details` into the last detail, or adds it as a new one. OpenRouter
/// streams one detail in several pieces, with its signature last.
fn add_reasoning_detail(details: &mut Vec<Value>, piece: &Value) {
    if let Some(last) = details.last_mut()
        && last["type"] == piece["type"]
        && last["index"] == piece["index"]
        && last.get("data").is_none()
        && let Value::Object(last) = last
        && let Value::Object(members) = piece
    {
        for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
            if matches!(name.as_str(), "text" | "summary") {
                append(last.entry(name).or_insert(Value::Null), text_of(value));
            } else {
                last.insert(name.clone(), value.clone());
            }
        }
    } else {
        details.push(piece.clone());
    }
}

fn user_message(message: &Message) -> Value {
    if !has_images(message) {
        return object([("role", "user".into()), ("content", message.text().into())]).into();
    }

    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({ "type": "text", "text": text })),
        Part::Image(image) => {
            Some(json!({ "type": "image_url", "image_url": { "url": image.as_url() } }))
        }
        _ => None,
    });
    json!({ "role": "user", "content": parts.collect::<Value>() })
}

fn assistant_message(message: &Message, tools: &Declarations) -> Value {
    let text = message.text();
    let calls: Vec<_> = message.calls().map(|call| tool_call(call, tools)).collect();
    let has_only_calls = text.is_empty() && !calls.is_empty();
    let content = if has_only_calls {
        Value::Null
    } else {
        text.into()
    };

    let mut written = object([("role", "assistant".into()), ("content", content)]);
    for part in &message.parts {
        if let Some(Value::Object(reasoning)) = own_reasoning(part, STYLE) {
            for (name, value) in reasoning {
                written.insert(name.clone(), value.clone());
            }
        }
    }
    if !calls.is_empty() {
        written.insert("tool_calls".into(), calls.into());
    }
    written.into()
}

fn tool_call(call: &ToolCall, tools: &Declarations) -> Value {
    let (name, arguments) = tools.disguise(&call.name, call.arguments.clone());
    let function = object([
        ("name", name.into()),
        ("arguments", to_json(&arguments).into()),
    ]);
    let mut written = object([
        ("id", call.id.as_str().into()),
        ("type", "function".into()),
        ("function", function.into()),
    ]);
    if let Some(opaque) = &call.opaque
        && opaque.style == STYLE
    {
        written.insert("extra_content".into(), opaque.data.clone());
    }
    written.into()
}

fn tool_message(result: &ToolResult) -> Value {
    let written = object([
        ("role", "tool".into()),
        ("tool_call_id", result.id.as_str().into()),
        ("content", result_text(result).into()),
    ]);
    written.into()
}
