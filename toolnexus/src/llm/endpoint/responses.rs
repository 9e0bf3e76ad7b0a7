//! OpenAI's Responses.

use serde_json::{Map, Value, json};

use super::codec::{
    Assembler, Options, append, count, flagged, id_of, items_of, make_strict, object,
    own_reasoning, pictures, text_of,
};
use super::failure;
use crate::llm::{
    Completion, Message, ModelError, ModelRequest, Opaque, Part, Role, ToolCall, Usage,
};
use crate::support::schema::Dialect;
use crate::toolkit::Declarations;

const STYLE: &str = "responses";
const PHASE: &str = "responses/phase";

#[derive(Default)]
pub(super) struct ResponsesAssembler {
    items: Vec<Item>,
    usage: Usage,
    cut_off: bool,
    is_filtered: bool,
    ended: bool,
}

/// An output item. Its `value` is always an object.
struct Item {
    index: Option<u64>,
    value: Value,
    /// The text of a message, from its deltas.
    text: String,
    done: bool,
}

impl Assembler for ResponsesAssembler {
    const DIALECT: Dialect = Dialect::Responses;

    fn declare(tools: &mut [Value], options: &Options) {
        tools
            .iter_mut()
            .filter(|_| options.strict)
            .for_each(make_strict);
    }

    fn request(
        request: &ModelRequest,
        tools: &Declarations,
        options: &Options,
        stream: bool,
    ) -> Map<String, Value> {
        let mut input = Vec::new();
        for message in &request.messages {
            match message.role {
                Role::User => input.push(user(message)),
                _ => {
                    let mut phase = None;
                    input.extend(
                        message
                            .parts
                            .iter()
                            .filter_map(|part| write(part, &mut phase, tools)),
                    );
                }
            }
            input.extend(pictures(message).as_ref().map(user));
        }
        object([
            ("model", options.model.as_str().into()),
            (
                "instructions",
                (!request.system.is_empty())
                    .then_some(request.system.as_str())
                    .into(),
            ),
            ("input", input.into()),
            ("max_output_tokens", options.max_output_tokens.into()),
            // The transcript is ours to keep, and is sent whole each time.
            ("store", false.into()),
            ("stream", stream.then_some(true).into()),
        ])
    }

    fn whole(&mut self, reply: Value) -> Result<(), ModelError> {
        self.end(&reply);
        reply["output"]
            .is_array()
            .then_some(())
            .ok_or_else(failure::empty)
    }

    fn event(&mut self, event: Value) -> String {
        let (index, delta, item) = (
            event["output_index"].as_u64(),
            text_of(&event["delta"]),
            &event["item"],
        );
        match text_of(&event["type"]) {
            "response.output_item.added" => self.items.extend(Item::new(index, item)),
            "response.output_item.done" if item.is_object() => {
                let open = self.open(index, text_of(&item["type"]), &item["id"], &item["call_id"]);
                (open.value, open.done) = (item.clone(), true);
            }
            "response.function_call_arguments.delta" => {
                append(
                    &mut self
                        .open(index, "function_call", &event["item_id"], &Value::Null)
                        .value["arguments"],
                    delta,
                );
            }
            "response.output_text.delta" | "response.refusal.delta" => {
                self.open(index, "message", &event["item_id"], &Value::Null)
                    .text
                    .push_str(delta);
                return delta.to_owned();
            }
            kind @ ("response.completed" | "response.done" | "response.incomplete") => {
                self.end(&event["response"]);
                self.cut_off |= kind == "response.incomplete";
            }
            _ => {}
        }
        String::new()
    }

    fn has_begun(&self) -> bool {
        !self.items.is_empty()
    }

    fn has_ended(&self) -> bool {
        self.ended
    }

    fn is_closed(&self) -> bool {
        self.ended
    }

    fn finish(self) -> Result<Completion, ModelError> {
        if self.is_filtered {
            return Err(failure::withheld("content_filter"));
        }
        let cut_off = self.cut_off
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
    /// The item that an event is about. llama.cpp gives neither indexes nor ids, and means the
    /// latest.
    fn open(&mut self, index: Option<u64>, kind: &str, id: &Value, call_id: &Value) -> &mut Item {
        let find = |is_meant: &dyn Fn(&Item) -> bool| {
            self.items
                .iter()
                .rposition(|item| !item.done && item.value["type"] == kind && is_meant(item))
        };
        let found = find(&|item| !call_id.is_null() && item.value["call_id"] == *call_id)
            .or_else(|| {
                find(&|item| {
                    !id.is_null() && (item.value["id"] == *id || item.value["call_id"] == *id)
                })
            })
            .or_else(|| find(&|item| index.is_none() || item.index == index));
        let position = found.unwrap_or_else(|| {
            self.items
                .extend(Item::new(index, &json!({ "type": kind })));
            self.items.len() - 1
        });
        &mut self.items[position]
    }

    fn end(&mut self, response: &Value) {
        let usage = &response["usage"];
        count(&mut self.usage.input_tokens, &usage["input_tokens"]);
        count(&mut self.usage.output_tokens, &usage["output_tokens"]);
        count(
            &mut self.usage.cached_tokens,
            &usage["input_tokens_details"]["cached_tokens"],
        );
        count(
            &mut self.usage.cache_write_tokens,
            &usage["input_tokens_details"]["cache_write_tokens"],
        );
        self.is_filtered = response["incomplete_details"]["reason"] == "content_filter";
        if let output @ [_, ..] = items_of(&response["output"]) {
            self.items = output
                .iter()
                .filter_map(|item| Item::new(None, item))
                .collect();
        }
        (self.ended, self.cut_off) = (true, response["status"] == "incomplete");
    }
}

impl Item {
    fn new(index: Option<u64>, value: &Value) -> Option<Self> {
        value.is_object().then(|| Self {
            index,
            value: value.clone(),
            text: String::new(),
            done: false,
        })
    }

    fn phase(&self) -> Option<Part> {
        let phase = self.value["phase"]
            .as_str()
            .filter(|_| self.value["type"] == "message")?;
        Some(Part::Reasoning(Opaque::new(PHASE, phase.into())))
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
                Some(
                    ToolCall {
                        id: id_of(&item["call_id"]),
                        ..call
                    }
                    .into(),
                )
            }
            _ => Some(Part::Reasoning(Opaque::new(STYLE, item))),
        }
    }
}

fn user(message: &Message) -> Value {
    if !message
        .parts
        .iter()
        .any(|part| matches!(part, Part::Image(_)))
    {
        return json!({ "role": "user", "content": message.text() });
    }
    let parts = message.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({ "type": "input_text", "text": text })),
        Part::Image(image) => Some(json!({ "type": "input_image", "image_url": image.as_url() })),
        _ => None,
    });
    json!({ "role": "user", "content": parts.collect::<Value>() })
}

/// A text's `phase` is kept in the part before it, and models want it back.
fn write(part: &Part, phase: &mut Option<Value>, tools: &Declarations) -> Option<Value> {
    match part {
        Part::Text(text) => {
            let mut written = json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] });
            phase
                .take()
                .into_iter()
                .for_each(|phase| written["phase"] = phase);
            Some(written)
        }
        Part::Reasoning(opaque) if opaque.style == PHASE => {
            *phase = Some(opaque.data.clone());
            None
        }
        Part::Call(call) => {
            let (name, arguments) = tools.disguise(&call.name, call.arguments.clone());
            Some(
                json!({ "type": "function_call", "call_id": call.id, "name": name, "arguments": arguments.to_string() }),
            )
        }
        Part::Result(result) => Some(
            json!({ "type": "function_call_output", "call_id": result.id, "output": flagged(result) }),
        ),
        Part::Reasoning(_) => own_reasoning(part, STYLE).cloned(),
        Part::Image(_) => None,
    }
}
