//! The codec of OpenAI's Responses API.

use serde_json::{Map, Value, json};

use super::codec::{
    Assembler, Options, append, has_images, id_of, images_message, items_of, make_strict, object,
    own_reasoning, result_text, text_of, update_count,
};
use super::failure;
use crate::llm::{
    Completion, Message, ModelError, ModelRequest, Opaque, Part, Role, ToolCall, Usage,
};
use crate::support::schema::Dialect;
use crate::toolkit::Declarations;

const STYLE: &str = "responses";

/// The style of the opaque part that holds the `phase` of the text after it. Models expect to be
/// sent each message's phase back.
const PHASE_STYLE: &str = "responses/phase";

#[derive(Default)]
pub(super) struct ResponsesAssembler {
    items: Vec<Item>,
    usage: Usage,
    is_cut_off: bool,
    is_filtered: bool,
    has_ended: bool,
}

/// An output item of the reply. Its `value` is always an object.
struct Item {
    index: Option<u64>,
    value: Value,
    /// The text of a message, from its deltas.
    text: String,
    is_done: bool,
}

impl Assembler for ResponsesAssembler {
    const DIALECT: Dialect = Dialect::Responses;

    fn apply_options(tools: &mut [Value], options: &Options) {
        if options.is_strict {
            for tool in tools {
                make_strict(tool);
            }
        }
    }

    fn request_body(
        request: &ModelRequest,
        tools: &Declarations,
        options: &Options,
        stream: bool,
    ) -> Map<String, Value> {
        let mut input = Vec::new();
        for message in &request.messages {
            if message.role == Role::User {
                input.push(user_message(message));
            } else {
                let mut phase = None;
                for part in &message.parts {
                    input.extend(input_item(part, &mut phase, tools));
                }
            }
            if let Some(images) = images_message(message) {
                input.push(user_message(&images));
            }
        }

        let instructions = Some(request.system.as_str()).filter(|system| !system.is_empty());
        object([
            ("model", options.model.as_str().into()),
            ("instructions", instructions.into()),
            ("input", input.into()),
            ("max_output_tokens", options.max_output_tokens.into()),
            // The loop sends the whole transcript each time, so the server need not store it.
            ("store", false.into()),
            ("stream", stream.then_some(true).into()),
        ])
    }

    fn add_whole(&mut self, reply: Value) -> Result<(), ModelError> {
        self.add_response(&reply);
        if !reply["output"].is_array() {
            return Err(failure::empty_reply());
        }
        Ok(())
    }

    fn add_event(&mut self, event: Value) -> String {
        let index = event["output_index"].as_u64();
        let delta = text_of(&event["delta"]);
        let item = &event["item"];
        match text_of(&event["type"]) {
            "response.output_item.added" => self.items.extend(Item::new(index, item)),
            "response.output_item.done" if item.is_object() => {
                let open =
                    self.open_item(index, text_of(&item["type"]), &item["id"], &item["call_id"]);
                open.value = item.clone();
                open.is_done = true;
            }
            "response.function_call_arguments.delta" => {
                let call = self.open_item(index, "function_call", &event["item_id"], &Value::Null);
                append(&mut call.value["arguments"], delta);
            }
            "response.output_text.delta" | "response.refusal.delta" => {
                let message = self.open_item(index, "message", &event["item_id"], &Value::Null);
                message.text.push_str(delta);
                return delta.to_owned();
            }
            kind @ ("response.completed" | "response.done" | "response.incomplete") => {
                self.add_response(&event["response"]);
                self.is_cut_off |= kind == "response.incomplete";
            }
            _ => {}
        }
        String::new()
    }

    fn has_begun(&self) -> bool {
        !self.items.is_empty()
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn is_closed(&self) -> bool {
        self.has_ended
    }

    fn finish(self) -> Result<Completion, ModelError> {
        if self.is_filtered {
            return Err(failure::withheld("content_filter"));
        }

        let cut_off = self.is_cut_off
            || self
                .items
                .last()
                .is_some_and(|last| last.value["status"] == "incomplete");
        let parts = self
            .items
            .into_iter()
            .flat_map(|item| [item.phase(), item.into_part()])
            .flatten();
        Ok(Completion {
            usage: self.usage,
            cut_off,
            ..Completion::new(parts)
        })
    }
}

impl ResponsesAssembler {
    /// Finds the unfinished item of type `kind` that an event refers to, or starts one.
    ///
    /// The item is found by its call id, by its id or by its index, in that order. llama.cpp sends
    /// neither indexes nor ids, and means the latest item.
    fn open_item(
        &mut self,
        index: Option<u64>,
        kind: &str,
        id: &Value,
        call_id: &Value,
    ) -> &mut Item {
        let has_call_id = |item: &Item| !call_id.is_null() && item.value["call_id"] == *call_id;
        let has_id = |item: &Item| {
            !id.is_null() && (item.value["id"] == *id || item.value["call_id"] == *id)
        };
        let has_index = |item: &Item| index.is_none() || item.index == index;
        let found = self
            .find_open(kind, has_call_id)
            .or_else(|| self.find_open(kind, has_id))
            .or_else(|| self.find_open(kind, has_index));

        let position = found.unwrap_or(self.items.len());
        if found.is_none() {
            self.items
                .extend(Item::new(index, &json!({ "type": kind })));
        }
        &mut self.items[position]
    }

    /// The position of the latest unfinished item of type `kind` that passes `is_match`.
    fn find_open(&self, kind: &str, is_match: impl Fn(&Item) -> bool) -> Option<usize> {
        self.items
            .iter()
            .rposition(|item| !item.is_done && item.value["type"] == kind && is_match(item))
    }

    /// Reads the final response. If that lists any output, it replaces the streamed items.
    fn add_response(&mut self, response: &Value) {
        let usage = &response["usage"];
        update_count(&mut self.usage.input_tokens, &usage["input_tokens"]);
        update_count(&mut self.usage.output_tokens, &usage["output_tokens"]);
        update_count(
            &mut self.usage.cached_tokens,
            &usage["input_tokens_details"]["cached_tokens"],
        );
        update_count(
            &mut self.usage.cache_write_tokens,
            &usage["input_tokens_details"]["cache_write_tokens"],
        );

        self.is_filtered = response["incomplete_details"]["reason"] == "content_filter";
        let output = items_of(&response["output"]);
        if !output.is_empty() {
            self.items = output
                .iter()
                .filter_map(|item| Item::new(None, item))
                .collect();
        }
        self.has_ended = true;
        self.is_cut_off = response["status"] == "incomplete";
    }
}

impl Item {
    /// Returns `None` if `value` is not an object.
    fn new(index: Option<u64>, value: &Value) -> Option<Self> {
        value.is_object().then(|| Self {
            index,
            value: value.clone(),
            text: String::new(),
            is_done: false,
        })
    }

    /// The part that holds the item's `phase`, if it is a message that has one.
    fn phase(&self) -> Option<Part> {
        if self.value["type"] != "message" {
            return None;
        }
        let phase = self.value["phase"].as_str()?;
        Some(Part::Reasoning(Opaque::new(PHASE_STYLE, phase.into())))
    }

    fn into_part(self) -> Option<Part> {
        let item = self.value;
        match text_of(&item["type"]) {
            "message" => {
                let whole: String = items_of(&item["content"])
                    .iter()
                    .flat_map(|part| [&part["text"], &part["refusal"]])
                    .map(text_of)
                    .collect();
                Some(if whole.is_empty() { self.text } else { whole }.into())
            }
            "function_call" => {
                let call = ToolCall::new(item["name"].as_str()?, item["arguments"].clone());
                Some(Part::Call(ToolCall {
                    id: id_of(&item["call_id"]),
                    ..call
                }))
            }
            _ => Some(Part::Reasoning(Opaque::new(STYLE, item))),
        }
    }
}

fn user_message(message: &Message) -> Value {
    if !has_images(message) {
        return json!({ "role": "user", "content": message.text() });
    }

    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({ "type": "input_text", "text": text })),
        Part::Image(image) => Some(json!({ "type": "input_image", "image_url": image.as_url() })),
        _ => None,
    });
    json!({ "role": "user", "content": parts.collect::<Value>() })
}

/// Writes a part of a reply or of a message of results as an input item.
///
/// The `phase` of a text is stored in the part before it. That part yields no item, and leaves its
/// value in `phase` for the text to take.
fn input_item(part: &Part, phase: &mut Option<Value>, tools: &Declarations) -> Option<Value> {
    match part {
        Part::Text(text) => {
            let mut item = json!({
                "type": "message",
                "role": "assistant",
                "content": [{ "type": "output_text", "text": text }],
            });
            if let Some(phase) = phase.take() {
                item["phase"] = phase;
            }
            Some(item)
        }
        Part::Reasoning(opaque) if opaque.style == PHASE_STYLE => {
            *phase = Some(opaque.data.clone());
            None
        }
        Part::Reasoning(_) => own_reasoning(part, STYLE).cloned(),
        Part::Call(call) => {
            let (name, arguments) = tools.disguise(&call.name, call.arguments.clone());
            Some(json!({
                "type": "function_call",
                "call_id": call.id,
                "name": name,
                "arguments": arguments.to_string(),
            }))
        }
        Part::Result(result) => Some(json!({
            "type": "function_call_output",
            "call_id": result.id,
            "output": result_text(result),
        })),
        Part::Image(_) => None,
    }
}
