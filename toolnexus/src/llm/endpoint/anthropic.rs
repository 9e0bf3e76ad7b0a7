//! Anthropic's messages.

use serde_json::{Map, Value, json};

use super::codec::{
    Assembler, Options, append, count, id_of, items_of, object, own_reasoning, text_of,
};
use super::failure;
use crate::llm::{
    Completion, Image, ModelError, ModelRequest, Opaque, Part, Role, ToolCall, Usage,
};
use crate::support::ids::fingerprint;
use crate::support::names::is_name_char;
use crate::support::schema::{Dialect, strict_for_anthropic};
use crate::toolkit::Declarations;

const STYLE: &str = "anthropic";
/// One request may have this many strict tools, and this many `anyOf` in them all.
const MAX_STRICT: usize = 20;
const MAX_UNIONS: usize = 16;

#[derive(Default)]
pub(super) struct MessagesAssembler {
    blocks: Vec<Block>,
    /// As Anthropic counts: the input is only what was neither read from the cache nor written to
    /// it.
    usage: Usage,
    begun: bool,
    stop_reason: Option<String>,
    stopped: bool,
}

struct Block {
    index: Option<u64>,
    members: Map<String, Value>,
    /// The JSON of its `input`, which is streamed as text.
    input: String,
}

impl Assembler for MessagesAssembler {
    const DIALECT: Dialect = Dialect::Anthropic;

    fn declare(tools: &mut [Value], options: &Options) {
        let mut unions = MAX_UNIONS;
        let closed = tools
            .iter_mut()
            .filter(|_| options.strict)
            .filter_map(|tool| {
                let (schema, count) = strict_for_anthropic(&tool["input_schema"])?;
                unions = unions.checked_sub(count)?;
                Some((tool, schema))
            });
        for (tool, schema) in closed.take(MAX_STRICT) {
            (tool["input_schema"], tool["strict"]) = (schema, true.into());
        }
        tools
            .last_mut()
            .filter(|_| options.caching)
            .into_iter()
            .for_each(cache_up_to);
    }

    fn request(
        request: &ModelRequest,
        tools: &Declarations,
        options: &Options,
        stream: bool,
    ) -> Map<String, Value> {
        // Roles must alternate, and results count as the user's.
        let mut turns: Vec<(bool, Vec<Value>)> = Vec::new();
        for message in &request.messages {
            let is_model = message.role == Role::Assistant;
            let blocks: Vec<_> = message
                .parts
                .iter()
                .filter_map(|part| write(part, tools))
                .collect();
            match turns.last_mut() {
                Some((was_model, earlier)) if *was_model == is_model => earlier.extend(blocks),
                _ if blocks.is_empty() => {}
                _ => turns.push((is_model, blocks)),
            }
        }

        let mut system =
            Value::from((!request.system.is_empty()).then_some(request.system.as_str()));
        if options.caching {
            system = system
                .as_str()
                .map(|text| json!([{ "type": "text", "text": text }]))
                .into();
            let ends = [
                system.as_array_mut(),
                turns.last_mut().map(|(_, blocks)| blocks),
            ];
            ends.into_iter()
                .filter_map(|blocks| blocks?.last_mut())
                .for_each(cache_up_to);
        }
        let messages = turns.into_iter().map(|(is_model, blocks)| {
            let content = match blocks.as_slice() {
                [only] if only["type"] == "text" && only.get("cache_control").is_none() => {
                    only["text"].clone()
                }
                _ => blocks.into(),
            };
            object([
                ("role", if is_model { "assistant" } else { "user" }.into()),
                ("content", content),
            ])
        });
        object([
            ("model", options.model.as_str().into()),
            (
                "max_tokens",
                options.max_output_tokens.unwrap_or(8192).into(),
            ),
            ("system", system),
            ("messages", messages.collect()),
            ("stream", stream.then_some(true).into()),
        ])
    }

    fn whole(&mut self, reply: Value) -> Result<(), ModelError> {
        self.add_message(&reply);
        reply["content"]
            .is_array()
            .then_some(())
            .ok_or_else(failure::empty)
    }

    fn event(&mut self, event: Value) -> String {
        let (index, delta) = (event["index"].as_u64(), &event["delta"]);
        match text_of(&event["type"]) {
            "message_start" => return self.add_message(&event["message"]),
            "content_block_start" => return self.add_block(index, &event["content_block"]),
            "content_block_delta" => return self.add_delta(index, delta),
            "message_delta" => self.add_ending(delta, &event["usage"]),
            "message_stop" => self.stopped = true,
            _ => {}
        }
        String::new()
    }

    fn has_begun(&self) -> bool {
        self.begun
    }

    fn has_ended(&self) -> bool {
        self.stopped || self.stop_reason.is_some()
    }

    fn is_closed(&self) -> bool {
        self.stopped
    }

    fn finish(self) -> Result<Completion, ModelError> {
        if let Some(reason @ "refusal") = self.stop_reason.as_deref() {
            return Err(failure::withheld(reason));
        }
        let mut usage = self.usage;
        usage.input_tokens = usage
            .input_tokens
            .saturating_add(usage.cached_tokens)
            .saturating_add(usage.cache_write_tokens);
        let cut_off = matches!(
            self.stop_reason.as_deref(),
            Some("max_tokens" | "model_context_window_exceeded" | "pause_turn")
        );
        Ok(Completion {
            usage,
            cut_off,
            ..Completion::new(self.blocks.into_iter().map(Block::into_part))
        })
    }
}

impl MessagesAssembler {
    fn add_message(&mut self, message: &Value) -> String {
        self.begun = true;
        self.add_ending(message, &message["usage"]);
        items_of(&message["content"])
            .iter()
            .map(|block| self.add_block(None, block))
            .collect()
    }

    fn add_ending(&mut self, message: &Value, usage: &Value) {
        if let Some(reason) = message["stop_reason"]
            .as_str()
            .filter(|reason| !reason.is_empty())
        {
            self.stop_reason = Some(reason.to_owned());
        }
        count(&mut self.usage.input_tokens, &usage["input_tokens"]);
        count(&mut self.usage.output_tokens, &usage["output_tokens"]);
        count(
            &mut self.usage.cached_tokens,
            &usage["cache_read_input_tokens"],
        );
        count(
            &mut self.usage.cache_write_tokens,
            &usage["cache_creation_input_tokens"],
        );
    }

    fn add_block(&mut self, index: Option<u64>, block: &Value) -> String {
        self.begun = true;
        self.blocks.extend(block.as_object().map(|members| Block {
            index,
            members: members.clone(),
            input: String::new(),
        }));
        text_of(&block["text"]).to_owned()
    }

    fn add_delta(&mut self, index: Option<u64>, delta: &Value) -> String {
        let is_meant = |block: &Block| index.is_none() || block.index == index;
        if delta["text"].is_string() && !self.blocks.iter().any(is_meant) {
            self.add_block(index, &json!({ "type": "text" }));
        }
        let Some(block) = self.blocks.iter_mut().rfind(|block| is_meant(block)) else {
            return String::new();
        };
        block.input.push_str(text_of(&delta["partial_json"]));
        for name in ["text", "thinking", "signature"] {
            if let Some(more) = delta[name].as_str() {
                append(block.members.entry(name).or_insert(Value::Null), more);
            }
        }
        text_of(&delta["text"]).to_owned()
    }
}

impl Block {
    fn into_part(self) -> Part {
        let mut block = Value::Object(self.members);
        if !self.input.trim().is_empty() {
            block["input"] = serde_json::from_str(&self.input).unwrap_or(self.input.into());
        }
        match text_of(&block["type"]) {
            "text" => text_of(&block["text"]).into(),
            "tool_use" => ToolCall {
                id: id_of(&block["id"]),
                ..ToolCall::new(text_of(&block["name"]), block["input"].clone())
            }
            .into(),
            _ => Part::Reasoning(Opaque::new(STYLE, block)),
        }
    }
}

fn cache_up_to(block: &mut Value) {
    block
        .as_object_mut()
        .map(|block| block.insert("cache_control".into(), json!({ "type": "ephemeral" })));
}

fn write(part: &Part, tools: &Declarations) -> Option<Value> {
    // Anthropic refuses a block of text that is blank.
    let text =
        |text: &str| (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }));
    match part {
        Part::Text(words) => text(words),
        Part::Image(picture) => Some(image(picture)),
        Part::Reasoning(_) => own_reasoning(part, STYLE).cloned(),
        Part::Call(call) => {
            let (name, input) = tools.disguise(&call.name, call.arguments.clone());
            Some(
                json!({ "type": "tool_use", "id": plain_id(&call.id), "name": name, "input": input }),
            )
        }
        Part::Result(result) => {
            let content = match result.images.as_slice() {
                [] => result.text.as_str().into(),
                images => text(&result.text)
                    .into_iter()
                    .chain(images.iter().map(image))
                    .collect::<Value>(),
            };
            let mut block = json!({ "type": "tool_result", "tool_use_id": plain_id(&result.id), "content": content });
            if result.is_error {
                block["is_error"] = true.into();
            }
            Some(block)
        }
    }
}

fn image(image: &Image) -> Value {
    let source = match image.as_base64() {
        Some((media_type, data)) => {
            json!({ "type": "base64", "media_type": media_type, "data": data })
        }
        None => json!({ "type": "url", "url": image.as_url() }),
    };
    json!({ "type": "image", "source": source })
}

/// A transcript begun with another provider may hold ids that Anthropic refuses.
fn plain_id(id: &str) -> String {
    if id.chars().all(is_name_char) {
        id.to_owned()
    } else {
        format!("call_{}", fingerprint(&[id.as_bytes()], 12))
    }
}
