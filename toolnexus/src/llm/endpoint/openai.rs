//! Chat completions.

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::codec::{
    Assembler, Options, append, count, flagged, id_of, items_of, make_strict, object,
    own_reasoning, pictures, text_of,
};
use super::failure;
use crate::llm::{
    Completion, Message, ModelError, ModelRequest, Opaque, Part, Role, ToolCall, ToolResult, Usage,
};
use crate::support::json::to_json;
use crate::support::schema::Dialect;
use crate::toolkit::Declarations;

const STYLE: &str = "openai";
/// The members of a message in which servers keep their reasoning, and want it back.
const REASONING: [&str; 4] = [
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "extra_content",
];

#[derive(Default)]
pub(super) struct ChatAssembler {
    text: String,
    reasoning: Map<String, Value>,
    /// Each call with the index that its deltas give.
    calls: Vec<(Option<u64>, ToolCall)>,
    usage: Usage,
    begun: bool,
    finish_reason: Option<String>,
}

impl Assembler for ChatAssembler {
    const DIALECT: Dialect = Dialect::OpenAi;

    fn declare(tools: &mut [Value], options: &Options) {
        tools
            .iter_mut()
            .filter(|_| options.strict)
            .for_each(|tool| make_strict(&mut tool["function"]));
    }

    fn request(
        request: &ModelRequest,
        tools: &Declarations,
        options: &Options,
        stream: bool,
    ) -> Map<String, Value> {
        let mut messages = Vec::from_iter(
            (!request.system.is_empty())
                .then(|| json!({ "role": "system", "content": request.system })),
        );
        for message in &request.messages {
            match message.role {
                Role::User => messages.push(user(message)),
                Role::Assistant => messages.push(assistant(message, tools)),
                Role::Tool => {
                    let write = |result: &ToolResult| {
                        object([
                            ("role", "tool".into()),
                            ("tool_call_id", result.id.as_str().into()),
                            ("content", flagged(result).into()),
                        ])
                    };
                    let results = message.results().map(write).map(Value::from);
                    messages.extend(results.chain(pictures(message).as_ref().map(user)));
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

    fn whole(&mut self, reply: Value) -> Result<(), ModelError> {
        self.event(reply);
        self.begun.then_some(()).ok_or_else(failure::empty)
    }

    fn event(&mut self, event: Value) -> String {
        let (usage, choice) = (&event["usage"], &event["choices"][0]);
        count(&mut self.usage.input_tokens, &usage["prompt_tokens"]);
        count(&mut self.usage.output_tokens, &usage["completion_tokens"]);
        count(
            &mut self.usage.cached_tokens,
            &usage["prompt_cache_hit_tokens"],
        );
        let details = &usage["prompt_tokens_details"];
        count(&mut self.usage.cached_tokens, &details["cached_tokens"]);
        count(
            &mut self.usage.cache_write_tokens,
            &details["cache_write_tokens"],
        );
        if let Some(reason) = choice["finish_reason"]
            .as_str()
            .filter(|reason| !reason.is_empty())
        {
            self.finish_reason = Some(reason.to_owned());
        }
        // Some streams end by repeating the whole message.
        let whole = choice
            .get("message")
            .filter(|message| message.is_object() && !self.begun);
        let Some(message) = whole.or(choice.get("delta").filter(|delta| delta.is_object())) else {
            return String::new();
        };
        self.begun = true;
        for (name, more) in message
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| REASONING.contains(&name.as_str()))
        {
            self.add_reasoning(name, more);
        }
        for call in items_of(&message["tool_calls"]) {
            self.add_call(call, whole.is_some());
        }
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
        self.begun
    }

    fn has_ended(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn is_closed(&self) -> bool {
        false
    }

    fn finish(self) -> Result<Completion, ModelError> {
        if let Some(reason @ "content_filter") = self.finish_reason.as_deref() {
            return Err(failure::withheld(reason));
        }
        let reasoning = (!self.reasoning.is_empty())
            .then(|| Part::Reasoning(Opaque::new(STYLE, self.reasoning.into())));
        let calls = self
            .calls
            .into_iter()
            .filter(|(_, call)| !call.name.is_empty())
            .map(|(_, call)| call.into());
        let parts = reasoning.into_iter().chain([self.text.into()]).chain(calls);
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
    fn add_reasoning(&mut self, name: &str, more: &Value) {
        match (self.reasoning.get_mut(name), more) {
            (_, Value::Null) => {}
            (Some(known), Value::String(text)) => append(known, text),
            (Some(Value::Array(known)), Value::Array(details)) => {
                details.iter().for_each(|detail| add_detail(known, detail))
            }
            _ => drop(self.reasoning.insert(name.into(), more.clone())),
        }
    }

    fn add_call(&mut self, delta: &Value, is_whole: bool) {
        let (index, id) = (delta["index"].as_u64(), id_of(&delta["id"]));
        let (name, arguments) = (
            text_of(&delta["function"]["name"]),
            &delta["function"]["arguments"],
        );
        let by_id = self.calls.iter().rposition(|(at, call)| {
            !id.is_empty() && call.id == id && (*at == index || name.is_empty())
        });
        let open = by_id.or_else(|| {
            self.calls
                .iter()
                .rposition(|(at, _)| index.is_none() || *at == index)
        });
        // Only a name starts a call. But some servers repeat the name, or change the id, in each
        // delta.
        let starts_another = |call: &ToolCall| {
            let is_complete = || {
                call.arguments
                    .as_str()
                    .is_none_or(|json| serde_json::from_str::<&RawValue>(json).is_ok())
            };
            let has_other_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
            match () {
                () if name.is_empty() || call.name.is_empty() => false,
                () if call.name != name => true,
                () if has_other_id => call.arguments == "" || is_complete(),
                () => arguments != "" && !arguments.is_null() && is_complete(),
            }
        };
        let position = open
            .filter(|at| !is_whole && !starts_another(&self.calls[*at].1))
            .unwrap_or_else(|| {
                self.calls.push((index, ToolCall::new("", "".into())));
                self.calls.len() - 1
            });
        let call = &mut self.calls[position].1;
        if call.id.is_empty() {
            call.id = id;
        }
        if call.name.is_empty() {
            call.name = name.to_owned();
        }
        match arguments {
            Value::Null => {}
            Value::String(more) if more.is_empty() => {}
            Value::String(more) => append(&mut call.arguments, more),
            object => call.arguments = object.clone(),
        }
        if let Some(extra) = delta.get("extra_content").filter(|extra| !extra.is_null()) {
            call.opaque = Some(Opaque::new(STYLE, extra.clone()));
        }
    }
}

/// OpenRouter streams one detail in pieces, with its signature last.
fn add_detail(details: &mut Vec<Value>, piece: &Value) {
    let continues = |last: &&mut Value| {
        last["type"] == piece["type"]
            && last["index"] == piece["index"]
            && last.get("data").is_none()
    };
    let (Some(Value::Object(last)), Value::Object(members)) =
        (details.last_mut().filter(continues), piece)
    else {
        return details.push(piece.clone());
    };
    for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
        match name.as_str() {
            "text" | "summary" => append(last.entry(name).or_insert(Value::Null), text_of(value)),
            _ => drop(last.insert(name.clone(), value.clone())),
        }
    }
}

fn user(message: &Message) -> Value {
    if !message
        .parts
        .iter()
        .any(|part| matches!(part, Part::Image(_)))
    {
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

fn assistant(message: &Message, tools: &Declarations) -> Value {
    let write = |call: &ToolCall| {
        let (name, arguments) = tools.disguise(&call.name, call.arguments.clone());
        let function = object([
            ("name", name.into()),
            ("arguments", to_json(&arguments).into()),
        ]);
        let mut written = Value::from(object([
            ("id", call.id.as_str().into()),
            ("type", "function".into()),
            ("function", function.into()),
        ]));
        if let Some(opaque) = call.opaque.as_ref().filter(|opaque| opaque.style == STYLE) {
            written["extra_content"] = opaque.data.clone();
        }
        written
    };
    let (text, calls) = (
        message.text(),
        message.calls().map(write).collect::<Vec<_>>(),
    );
    let content = (calls.is_empty() || !text.is_empty()).then_some(text);
    let mut written = Value::from(object([
        ("role", "assistant".into()),
        ("content", content.into()),
    ]));
    for (name, value) in message
        .parts
        .iter()
        .filter_map(|part| own_reasoning(part, STYLE)?.as_object())
        .flatten()
    {
        written[name] = value.clone();
    }
    if !calls.is_empty() {
        written["tool_calls"] = calls.into();
    }
    written
}
