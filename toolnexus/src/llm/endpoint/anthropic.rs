//! The codec of Anthropic's Messages API.

use serde_json::{Map, Value, json};

use super::codec::{
    Assembler, Options, append, id_of, items_of, object, own_reasoning, text_of, update_count,
};
use super::failure;
use crate::llm::{
    Completion, Image, Message, ModelError, ModelRequest, Opaque, Part, Role, ToolCall, ToolResult,
    Usage,
};
use crate::support::ids::fingerprint;
use crate::support::memory::parse_uncounted;
use crate::support::names::is_name_char;
use crate::support::schema::{Dialect, strict_for_anthropic};
use crate::toolkit::Declarations;

const STYLE: &str = "anthropic";

/// The API requires a limit on output tokens, so this is sent unless one is set.
const DEFAULT_MAX_TOKENS: u64 = 8192;

/// The most strict tools that one request may have.
const MAX_STRICT_TOOLS: usize = 20;

/// The most `anyOf` that the strict tools of one request may have in all.
const MAX_UNIONS: usize = 16;

/// The length of the hash that replaces a call id that the API would reject.
const ID_HASH_BYTES: usize = 12;

#[derive(Default)]
pub(super) struct MessagesAssembler {
    blocks: Vec<Block>,
    /// The usage as Anthropic counts it: the input excludes the tokens that were read from the
    /// cache or written to it.
    usage: Usage,
    has_begun: bool,
    stop_reason: Option<String>,
    has_stopped: bool,
}

/// A content block of the reply.
struct Block {
    index: Option<u64>,
    members: Map<String, Value>,
    /// The JSON of a call's `input`, which is streamed as pieces of text.
    input: String,
}

/// One message of a request.
struct Turn {
    is_assistant: bool,
    blocks: Vec<Value>,
}

impl Assembler for MessagesAssembler {
    const DIALECT: Dialect = Dialect::Anthropic;

    fn apply_options(tools: &mut [Value], options: &Options) {
        if options.is_strict {
            make_tools_strict(tools);
        }
        if options.uses_caching
            && let Some(last) = tools.last_mut()
        {
            add_cache_breakpoint(last);
        }
    }

    fn request_body(
        request: &ModelRequest,
        tools: &Declarations,
        options: &Options,
        stream: bool,
    ) -> Map<String, Value> {
        let mut turns = alternating_turns(&request.messages, tools);
        if options.uses_caching
            && let Some(last_turn) = turns.last_mut()
            && let Some(last_block) = last_turn.blocks.last_mut()
        {
            add_cache_breakpoint(last_block);
        }

        let max_tokens = options.max_output_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
        object([
            ("model", options.model.as_str().into()),
            ("max_tokens", max_tokens.into()),
            ("system", system_prompt(&request.system, options)),
            ("messages", turns.into_iter().map(Turn::into_json).collect()),
            ("stream", stream.then_some(true).into()),
        ])
    }

    fn add_whole(&mut self, reply: Value) -> Result<(), ModelError> {
        self.add_message(&reply);
        if !reply["content"].is_array() {
            return Err(failure::empty_reply());
        }
        Ok(())
    }

    fn add_event(&mut self, event: Value) -> String {
        let index = event["index"].as_u64();
        let delta = &event["delta"];
        match text_of(&event["type"]) {
            "message_start" => return self.add_message(&event["message"]),
            "content_block_start" => return self.add_block(index, &event["content_block"]),
            "content_block_delta" => return self.add_delta(index, delta),
            "message_delta" => self.add_metadata(delta, &event["usage"]),
            "message_stop" => self.has_stopped = true,
            _ => {}
        }
        String::new()
    }

    fn has_begun(&self) -> bool {
        self.has_begun
    }

    fn has_ended(&self) -> bool {
        self.has_stopped || self.stop_reason.is_some()
    }

    fn is_closed(&self) -> bool {
        self.has_stopped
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
    /// Reads a whole message, or the start of a streamed one. Returns its text.
    fn add_message(&mut self, message: &Value) -> String {
        self.has_begun = true;
        self.add_metadata(message, &message["usage"]);
        items_of(&message["content"])
            .iter()
            .map(|block| self.add_block(None, block))
            .collect()
    }

    /// Reads the stop reason of `message`, and `usage`.
    fn add_metadata(&mut self, message: &Value, usage: &Value) {
        if let Some(reason) = message["stop_reason"].as_str()
            && !reason.is_empty()
        {
            self.stop_reason = Some(reason.to_owned());
        }
        update_count(&mut self.usage.input_tokens, &usage["input_tokens"]);
        update_count(&mut self.usage.output_tokens, &usage["output_tokens"]);
        update_count(
            &mut self.usage.cached_tokens,
            &usage["cache_read_input_tokens"],
        );
        update_count(
            &mut self.usage.cache_write_tokens,
            &usage["cache_creation_input_tokens"],
        );
    }

    /// Starts a block, and returns its text.
    fn add_block(&mut self, index: Option<u64>, block: &Value) -> String {
        self.has_begun = true;
        if let Some(members) = block.as_object() {
            self.blocks.push(Block {
                index,
                members: members.clone(),
                input: String::new(),
            });
        }
        text_of(&block["text"]).to_owned()
    }

    /// Appends to the block with this index, or to the latest block if there is no index. Returns
    /// the text that was added.
    fn add_delta(&mut self, index: Option<u64>, delta: &Value) -> String {
        let is_target = |block: &Block| index.is_none() || block.index == index;
        // Text may arrive for a block that was never started.
        if delta["text"].is_string() && !self.blocks.iter().any(is_target) {
            self.add_block(index, &json!({ "type": "text" }));
        }
        let Some(block) = self.blocks.iter_mut().rfind(|block| is_target(block)) else {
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
            // Input that is not valid JSON is kept as a string, for the loop to reject.
            block["input"] = parse_uncounted(&self.input).unwrap_or(self.input.into());
        }
        match text_of(&block["type"]) {
            "text" => text_of(&block["text"]).into(),
            "tool_use" => Part::Call(ToolCall {
                id: id_of(&block["id"]),
                ..ToolCall::new(text_of(&block["name"]), block["input"].clone())
            }),
            _ => Part::Reasoning(Opaque::new(STYLE, block)),
        }
    }
}

impl Turn {
    fn into_json(self) -> Value {
        let role = if self.is_assistant {
            "assistant"
        } else {
            "user"
        };
        let content = match self.blocks.as_slice() {
            [only] if only["type"] == "text" && only.get("cache_control").is_none() => {
                only["text"].clone()
            }
            _ => self.blocks.into(),
        };
        object([("role", role.into()), ("content", content)]).into()
    }
}

/// Merges adjacent messages of one role, because roles must alternate. Results count as the user's.
fn alternating_turns(messages: &[Message], tools: &Declarations) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    for message in messages {
        let is_assistant = message.role == Role::Assistant;
        let blocks: Vec<_> = message
            .parts
            .iter()
            .filter_map(|part| content_block(part, tools))
            .collect();

        if let Some(last) = turns.last_mut()
            && last.is_assistant == is_assistant
        {
            last.blocks.extend(blocks);
        } else if !blocks.is_empty() {
            turns.push(Turn {
                is_assistant,
                blocks,
            });
        }
    }
    turns
}

/// Marks as many tools as strict as the API's limits allow, in order.
fn make_tools_strict(tools: &mut [Value]) {
    let mut strict_tools = 0;
    let mut unions_left = MAX_UNIONS;
    for tool in tools {
        if strict_tools == MAX_STRICT_TOOLS {
            break;
        }
        if let Some((schema, unions)) = strict_for_anthropic(&tool["input_schema"])
            && unions <= unions_left
        {
            tool["input_schema"] = schema;
            tool["strict"] = true.into();
            unions_left -= unions;
            strict_tools += 1;
        }
    }
}

/// The `system` member of a request. It must be a block in order to carry a cache breakpoint.
fn system_prompt(prompt: &str, options: &Options) -> Value {
    if prompt.is_empty() {
        return Value::Null;
    }
    if !options.uses_caching {
        return prompt.into();
    }

    let mut block = json!({ "type": "text", "text": prompt });
    add_cache_breakpoint(&mut block);
    Value::Array(vec![block])
}

/// Asks the API to cache the request up to and including `block`.
fn add_cache_breakpoint(block: &mut Value) {
    if let Some(members) = block.as_object_mut() {
        members.insert("cache_control".into(), json!({ "type": "ephemeral" }));
    }
}

/// Writes a part as a content block, or returns `None` if it is not to be sent.
fn content_block(part: &Part, tools: &Declarations) -> Option<Value> {
    match part {
        Part::Text(text) => text_block(text),
        Part::Image(image) => Some(image_block(image)),
        Part::Reasoning(_) => own_reasoning(part, STYLE).cloned(),
        Part::Call(call) => Some(call_block(call, tools)),
        Part::Result(result) => Some(result_block(result)),
    }
}

/// Returns `None` for blank text, which the API rejects.
fn text_block(text: &str) -> Option<Value> {
    if text.trim().is_empty() {
        return None;
    }
    Some(json!({ "type": "text", "text": text }))
}

fn call_block(call: &ToolCall, tools: &Declarations) -> Value {
    let (name, input) = tools.disguise(&call.name, call.arguments.clone());
    json!({ "type": "tool_use", "id": accepted_id(&call.id), "name": name, "input": input })
}

fn result_block(result: &ToolResult) -> Value {
    let content = if result.images.is_empty() {
        Value::from(result.text.as_str())
    } else {
        let mut blocks = Vec::from_iter(text_block(&result.text));
        blocks.extend(result.images.iter().map(image_block));
        Value::from(blocks)
    };

    let mut block = json!({
        "type": "tool_result",
        "tool_use_id": accepted_id(&result.id),
        "content": content,
    });
    if result.is_error {
        block["is_error"] = true.into();
    }
    block
}

fn image_block(image: &Image) -> Value {
    let source = match image.as_base64() {
        Some((media_type, data)) => {
            json!({ "type": "base64", "media_type": media_type, "data": data })
        }
        None => json!({ "type": "url", "url": image.as_url() }),
    };
    json!({ "type": "image", "source": source })
}

/// Returns `id`, or a hash of it if it has characters that the API rejects. A transcript that was
/// started with another provider may have such ids.
fn accepted_id(id: &str) -> String {
    if id.chars().all(is_name_char) {
        id.to_owned()
    } else {
        format!("call_{}", fingerprint(&[id.as_bytes()], ID_HASH_BYTES))
    }
}
