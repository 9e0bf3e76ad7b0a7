//! The codec of OpenAI's Chat Completions API, which many other servers also implement.

mod request;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::codec::{
    Assembler, Delta, append, id_of, items_of, make_function_strict, text_of, update_count,
    with_total,
};
use super::draft::Draft;
use super::failure;
use super::profile::REASONING_MEMBERS;
use crate::llm::{Completion, ModelError, Opaque, Part, ToolCall, Usage};
use crate::support::schema::Dialect;

const STYLE: &str = "openai";

/// The type of Mistral's parts of reasoning, and the member under which they are kept.
const THINKING: &str = "thinking";

#[derive(Default)]
pub(super) struct ChatAssembler {
    text: String,
    reasoning: Map<String, Value>,
    calls: Vec<PartialCall>,
    /// The text with which the model has declined to answer.
    refusal: String,
    usage: Usage,
    total_tokens: u64,
    has_begun: bool,
    finish_reason: Option<String>,
    /// The finish reason of the provider behind a router.
    native_finish_reason: String,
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

    fn make_strict<'a>(tools: impl Iterator<Item = &'a mut Value>) {
        tools.for_each(|tool| make_function_strict(&mut tool["function"]));
    }

    fn request_body(draft: &Draft<'_>) -> Map<String, Value> {
        request::body(draft)
    }

    fn add_whole(&mut self, reply: Value) -> Result<String, ModelError> {
        let delta = self.add_event(reply);
        if !self.has_begun() {
            return Err(failure::empty_reply());
        }
        Ok(delta.reasoning)
    }

    fn add_event(&mut self, event: Value) -> Delta {
        self.add_usage(&event["usage"]);
        let choice = &event["choices"][0];
        if let Some(reason) = choice["finish_reason"].as_str()
            && !reason.is_empty()
        {
            self.finish_reason = Some(reason.to_owned());
            self.native_finish_reason = text_of(&choice["native_finish_reason"]).to_owned();
        }

        // Some streams end by repeating the whole message, which must not be added a second time.
        let is_whole = choice["message"].is_object() && !self.has_begun;
        let message = &choice[if is_whole { "message" } else { "delta" }];
        let Some(members) = message.as_object() else {
            return Delta::default();
        };
        self.has_begun = true;

        for (name, value) in members {
            if REASONING_MEMBERS.contains(&name.as_str()) && name != THINKING {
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

        self.refusal += text_of(&message["refusal"]);

        // Some servers send the same reasoning in both members.
        let shown = [&message["reasoning_content"], &message["reasoning"]].map(text_of);
        let reasoning = shown.into_iter().find(|text| !text.is_empty());
        // The content is either a string or an array of parts.
        let mut delta = Delta {
            text: text_of(&message["content"]).to_owned(),
            reasoning: reasoning.unwrap_or_default().to_owned(),
        };
        for part in items_of(&message["content"]) {
            if part["type"] == THINKING {
                delta.reasoning += &self.add_thinking(part);
            } else {
                delta.text += text_of(&part["text"]);
            }
        }
        self.text += &delta.text;
        delta
    }

    fn has_begun(&self) -> bool {
        self.has_begun || self.failure().is_some()
    }

    fn has_ended(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn is_closed(&self) -> bool {
        // The usage may follow the finish reason, so only `[DONE]` closes the stream.
        false
    }

    fn add_usage_of(&mut self, failure: &Value) {
        self.add_usage(&failure["usage"]);
    }

    fn usage(&self) -> Usage {
        with_total(self.usage, self.total_tokens)
    }

    fn finish(self) -> Result<Completion, ModelError> {
        let usage = self.usage();
        if let Some(error) = self.failure() {
            return Err(error.with_usage(usage));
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
            usage,
            cut_off,
            ..Completion::new(parts)
        })
    }
}

impl ChatAssembler {
    /// The error for a reply that is no answer.
    fn failure(&self) -> Option<ModelError> {
        let refusal = (!self.refusal.is_empty()).then_some("refusal");
        let native = Some(self.native_finish_reason.as_str());
        [refusal, self.finish_reason.as_deref(), native]
            .into_iter()
            .find_map(|reason| failure::for_finish_reason(reason?, &self.refusal))
    }

    /// Adds a piece of Mistral's reasoning, and returns its text. One part is streamed in many
    /// pieces, with its signature last.
    fn add_thinking(&mut self, piece: &Value) -> String {
        let chunks = items_of(&piece[THINKING]);
        let text: String = chunks.iter().map(|chunk| text_of(&chunk["text"])).collect();

        let kept = self.reasoning.entry(THINKING).or_insert_with(|| json!([]));
        if let Value::Array(parts) = kept {
            match parts.last_mut().filter(|last| last["signature"].is_null()) {
                Some(open) => append(&mut open[THINKING][0]["text"], &text),
                None => {
                    let chunk = json!({ "type": "text", "text": text });
                    parts.push(json!({ "type": THINKING, THINKING: [chunk] }));
                }
            }
            if let Some(last) = parts.last_mut()
                && !text_of(&piece["signature"]).is_empty()
            {
                last["signature"] = piece["signature"].clone();
            }
        }
        text
    }

    fn add_usage(&mut self, reported: &Value) {
        update_count(&mut self.total_tokens, &reported["total_tokens"]);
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
