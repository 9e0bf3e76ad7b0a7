//! The codec of OpenAI's Responses API.

mod request;

use serde_json::{Map, Value, json};

use super::codec::{
    Assembler, Delta, append, id_of, items_of, make_function_strict, text_of, update_count,
    with_total,
};
use super::draft::Draft;
use super::failure;
use crate::llm::{Completion, ModelError, Opaque, Part, ToolCall, Usage};
use crate::support::schema::Dialect;

const STYLE: &str = "responses";

/// The style of the opaque part that holds the `phase` of the text after it. Models expect to be
/// sent each message's phase back.
const PHASE_STYLE: &str = "responses/phase";

#[derive(Default)]
pub(super) struct ResponsesAssembler {
    items: Vec<Item>,
    usage: Usage,
    is_cut_off: bool,
    /// Why the response is incomplete, if it is.
    incomplete_reason: String,
    /// The text with which the model has declined to answer, from its deltas.
    refusal: String,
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

    fn make_strict<'a>(tools: impl Iterator<Item = &'a mut Value>) {
        tools.for_each(make_function_strict);
    }

    fn request_body(draft: &Draft<'_>) -> Map<String, Value> {
        request::body(draft)
    }

    fn add_whole(&mut self, reply: Value) -> Result<String, ModelError> {
        self.add_response(&reply);
        if !reply["output"].is_array() {
            return Err(failure::empty_reply());
        }
        let reasoning = self.items.iter().map(|item| &item.value);
        let parts = reasoning
            .filter(|item| item["type"] == "reasoning")
            .flat_map(|item| [&item["summary"], &item["content"]])
            .flat_map(items_of);
        Ok(parts.map(|part| text_of(&part["text"])).collect())
    }

    fn add_event(&mut self, event: Value) -> Delta {
        let mut added = Delta::default();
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
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                added.reasoning = delta.to_owned();
            }
            "response.refusal.delta" => self.refusal += delta,
            "response.output_text.delta" => {
                let message = self.open_item(index, "message", &event["item_id"], &Value::Null);
                message.text.push_str(delta);
                added.text = delta.to_owned();
            }
            kind @ ("response.completed" | "response.done" | "response.incomplete") => {
                self.add_response(&event["response"]);
                self.is_cut_off |= kind == "response.incomplete";
            }
            _ => {}
        }
        added
    }

    fn has_begun(&self) -> bool {
        !self.items.is_empty() || !self.refusal.is_empty()
    }

    fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn is_closed(&self) -> bool {
        self.has_ended
    }

    fn add_usage_of(&mut self, failure: &Value) {
        self.add_response(failure.get("response").unwrap_or(failure));
    }

    fn usage(&self) -> Usage {
        self.usage
    }

    fn finish(self) -> Result<Completion, ModelError> {
        let contents = self.items.iter().map(|item| &item.value["content"]);
        let mut refusal: String = contents
            .flat_map(items_of)
            .map(|part| text_of(&part["refusal"]))
            .collect();
        if refusal.is_empty() {
            refusal = self.refusal;
        }
        let reason = if refusal.is_empty() {
            &self.incomplete_reason
        } else {
            "refusal"
        };
        if let Some(error) = failure::for_finish_reason(reason, &refusal) {
            return Err(error.with_usage(self.usage));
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
        self.usage = with_total(self.usage, usage["total_tokens"].as_u64().unwrap_or(0));

        self.incomplete_reason = text_of(&response["incomplete_details"]["reason"]).to_owned();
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
                    .map(|part| text_of(&part["text"]))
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
