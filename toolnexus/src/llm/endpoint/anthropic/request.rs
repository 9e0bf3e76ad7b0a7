//! Writes a request to the Messages API.

use serde_json::{Map, Value, json};

use super::STYLE;
use crate::llm::endpoint::codec::{hashed_id, object, own_reasoning};
use crate::llm::endpoint::draft::{Draft, Options, ReasoningEffort};
use crate::llm::endpoint::profile::Reasoning;
use crate::llm::{File, Image, Message, Part, Role, ToolCall, ToolChoice, ToolResult};
use crate::support::names::is_name_char;
use crate::support::schema::strict_for_anthropic;
use crate::toolkit::Declarations;

/// The API requires a limit on output tokens, so this is sent unless one is set, with room for
/// the reasoning on top.
const DEFAULT_MAX_TOKENS: u64 = 8192;

/// The most strict tools that one request may have.
const MAX_STRICT_TOOLS: usize = 20;

/// The most `anyOf` that the strict tools of one request may have in all.
const MAX_UNIONS: usize = 16;

/// The fewest tokens that the API takes as a budget for reasoning.
const MIN_THINKING_TOKENS: u64 = 1024;

/// One message of a request.
struct Turn {
    is_assistant: bool,
    blocks: Vec<Value>,
}

pub(super) fn body(draft: &Draft<'_>) -> Map<String, Value> {
    let Draft {
        request, options, ..
    } = draft;
    let mut turns = alternating_turns(&request.messages, draft.tools);
    if options.uses_caching
        && let Some(last_turn) = turns.last_mut()
        && let Some(last_block) = last_turn.blocks.last_mut()
    {
        add_cache_breakpoint(last_block);
    }

    let effort = draft.reasoning_effort();
    let default_max_tokens = DEFAULT_MAX_TOKENS + effort.map_or(0, thinking_tokens);
    let max_tokens = options.max_output_tokens.unwrap_or(default_max_tokens);
    let mut output_config = Map::new();
    let thinking = match effort {
        None => Value::Null,
        Some(ReasoningEffort::None) => json!({ "type": "disabled" }),
        Some(effort) if draft.profile.reasoning == Reasoning::Budget => {
            let tokens =
                thinking_tokens(effort).min(max_tokens.saturating_sub(MIN_THINKING_TOKENS));
            let budget = tokens.max(MIN_THINKING_TOKENS);
            if budget < max_tokens {
                json!({ "type": "enabled", "budget_tokens": budget })
            } else {
                Value::Null
            }
        }
        Some(effort) => {
            let level = match effort {
                ReasoningEffort::Minimal => ReasoningEffort::Low,
                other => other,
            };
            output_config.insert("effort".into(), json!(level));
            json!({ "type": "adaptive", "display": "summarized" })
        }
    };
    if let Some((schema, _)) = draft.answer_schema().and_then(strict_for_anthropic) {
        let format = json!({ "type": "json_schema", "schema": schema });
        output_config.insert("format".into(), format);
    }
    let output_config = (!output_config.is_empty()).then_some(output_config);
    let tool_choice = match draft.tool_choice() {
        ToolChoice::Auto => Value::Null,
        ToolChoice::None => json!({ "type": "none" }),
        ToolChoice::Required => json!({ "type": "any" }),
        ToolChoice::Tool(name) => json!({ "type": "tool", "name": name }),
    };

    object([
        ("model", options.model.as_str().into()),
        ("max_tokens", max_tokens.into()),
        ("system", system_prompt(&request.system, options)),
        ("messages", turns.into_iter().map(Turn::into_json).collect()),
        ("temperature", draft.temperature().into()),
        ("thinking", thinking),
        ("output_config", output_config.into()),
        ("tool_choice", tool_choice),
        ("stream", draft.is_streamed.then_some(true).into()),
    ])
}

/// The tokens that a model is given for reasoning with this effort.
fn thinking_tokens(effort: ReasoningEffort) -> u64 {
    match effort {
        ReasoningEffort::None => 0,
        ReasoningEffort::Minimal => MIN_THINKING_TOKENS,
        ReasoningEffort::Low => 4096,
        ReasoningEffort::Medium => 8192,
        ReasoningEffort::High => 16_384,
        ReasoningEffort::XHigh | ReasoningEffort::Max => 32_768,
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
pub(super) fn make_tools_strict<'a>(tools: impl Iterator<Item = &'a mut Value>) {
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
pub(super) fn add_cache_breakpoint(block: &mut Value) {
    if let Some(members) = block.as_object_mut() {
        members.insert("cache_control".into(), json!({ "type": "ephemeral" }));
    }
}

/// Writes a part as a content block, or returns `None` if it is not to be sent.
fn content_block(part: &Part, tools: &Declarations) -> Option<Value> {
    match part {
        Part::Text(text) => text_block(text),
        Part::Image(image) => Some(image_block(image)),
        Part::File(file) => Some(document_block(file)),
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
    let content = if result.images.is_empty() && result.files.is_empty() {
        Value::from(result.text.as_str())
    } else {
        let mut blocks = Vec::from_iter(text_block(&result.text));
        blocks.extend(result.images.iter().map(image_block));
        blocks.extend(result.files.iter().map(document_block));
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

fn document_block(file: &File) -> Value {
    let source = json!({ "type": "base64", "media_type": File::PDF, "data": file.as_base64() });
    let mut block = json!({ "type": "document", "source": source });
    if let Some(name) = file.name().filter(|name| !name.is_empty()) {
        block["title"] = name.into();
    }
    block
}

/// Returns `id`, or a hash of it if it has characters that the API rejects.
fn accepted_id(id: &str) -> String {
    if id.chars().all(is_name_char) {
        id.to_owned()
    } else {
        hashed_id(id)
    }
}
