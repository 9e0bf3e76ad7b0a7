//! The codec of Anthropic's Messages API.

mod request;

use serde_json::{Map, Value, json};

use super::codec::{Assembler, Delta, append, id_of, items_of, text_of, update_count};
use super::draft::Draft;
use super::failure;
use crate::llm::{Completion, ModelError, Opaque, Part, ToolCall, Usage};
use crate::support::memory::parse_uncounted;
use crate::support::schema::Dialect;

const STYLE: &str = "anthropic";

#[derive(Default)]
pub(super) struct MessagesAssembler {
    blocks: Vec<Block>,
    /// The usage as Anthropic counts it: the input excludes the tokens that were read from the
    /// cache or written to it.
    usage: Usage,
    has_begun: bool,
    stop_reason: Option<String>,
    /// The category and the explanation of a refusal.
    stop_details: String,
    has_stopped: bool,
}

/// A content block of the reply.
struct Block {
    index: Option<u64>,
    members: Map<String, Value>,
    /// The JSON of a call's `input`, which is streamed as pieces of text.
    input: String,
}

impl Assembler for MessagesAssembler {
    const DIALECT: Dialect = Dialect::Anthropic;

    fn make_strict<'a>(tools: impl Iterator<Item = &'a mut Value>) {
        request::make_tools_strict(tools);
    }

    fn mark_for_cache(tool: &mut Value) {
        request::add_cache_breakpoint(tool);
    }

    fn request_body(draft: &Draft<'_>) -> Map<String, Value> {
        request::body(draft)
    }

    fn add_whole(&mut self, reply: Value) -> Result<String, ModelError> {
        let delta = self.add_message(&reply);
        if !reply["content"].is_array() {
            return Err(failure::empty_reply());
        }
        Ok(delta.reasoning)
    }

    fn add_event(&mut self, event: Value) -> Delta {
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
        Delta::default()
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

    fn usage(&self) -> Usage {
        let mut usage = self.usage;
        usage.input_tokens = usage
            .input_tokens
            .saturating_add(usage.cached_tokens)
            .saturating_add(usage.cache_write_tokens);
        usage
    }

    fn finish(self) -> Result<Completion, ModelError> {
        let usage = self.usage();
        let reason = self.stop_reason.as_deref().unwrap_or_default();
        if let Some(error) = failure::for_finish_reason(reason, &self.stop_details) {
            return Err(error.with_usage(usage));
        }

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
    /// Reads a whole message, or the start of a streamed one.
    fn add_message(&mut self, message: &Value) -> Delta {
        self.has_begun = true;
        self.add_metadata(message, &message["usage"]);
        let mut delta = Delta::default();
        for block in items_of(&message["content"]) {
            delta.extend(self.add_block(None, block));
        }
        delta
    }

    /// Reads the stop reason of `message`, and `usage`.
    fn add_metadata(&mut self, message: &Value, usage: &Value) {
        if let Some(reason) = message["stop_reason"].as_str()
            && !reason.is_empty()
        {
            self.stop_reason = Some(reason.to_owned());
            let details = &message["stop_details"];
            let texts = [&details["category"], &details["explanation"]];
            let texts: Vec<_> = texts.into_iter().filter_map(Value::as_str).collect();
            self.stop_details = texts.join(": ");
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

    /// Starts a block.
    fn add_block(&mut self, index: Option<u64>, block: &Value) -> Delta {
        self.has_begun = true;
        if let Some(members) = block.as_object() {
            self.blocks.push(Block {
                index,
                members: members.clone(),
                input: String::new(),
            });
        }
        delta_of(block)
    }

    /// Appends to the block with this index, or to the latest block if there is no index.
    fn add_delta(&mut self, index: Option<u64>, delta: &Value) -> Delta {
        let is_target = |block: &Block| index.is_none() || block.index == index;
        // Text may arrive for a block that was never started.
        if delta["text"].is_string() && !self.blocks.iter().any(is_target) {
            self.add_block(index, &json!({ "type": "text" }));
        }
        let Some(block) = self.blocks.iter_mut().rfind(|block| is_target(block)) else {
            return Delta::default();
        };

        block.input.push_str(text_of(&delta["partial_json"]));
        for name in ["text", "thinking", "signature"] {
            if let Some(more) = delta[name].as_str() {
                append(block.members.entry(name).or_insert(Value::Null), more);
            }
        }
        delta_of(delta)
    }
}

/// The text and the reasoning in a block, or in a piece of one.
fn delta_of(block: &Value) -> Delta {
    Delta {
        text: text_of(&block["text"]).to_owned(),
        reasoning: text_of(&block["thinking"]).to_owned(),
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
