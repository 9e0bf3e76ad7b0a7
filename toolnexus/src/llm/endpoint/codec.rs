//! What the three styles have in common.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::llm::{Completion, Message, ModelError, ModelRequest, Part, ToolCall, ToolResult};
use crate::support::schema::{Dialect, strict};
use crate::toolkit::Declarations;

#[derive(Default)]
pub(super) struct Options {
    pub(super) model: String,
    pub(super) max_output_tokens: Option<u64>,
    pub(super) caching: bool,
    pub(super) strict: bool,
}

/// One style. A value is a reply in the making.
///
/// Replies are read as loose JSON: each server adds members, leaves some out and changes their
/// types.
pub(super) trait Assembler: Default + Send {
    const DIALECT: Dialect;

    /// Applies the options to the tools.
    fn declare(tools: &mut [Value], options: &Options);

    /// The body of a request, but for its tools. A member that is `null` is left out.
    fn request(
        request: &ModelRequest,
        tools: &Declarations,
        options: &Options,
        stream: bool,
    ) -> Map<String, Value>;

    /// Takes a reply that was not streamed.
    fn whole(&mut self, reply: Value) -> Result<(), ModelError>;

    /// Takes one event of a stream, and gives the text that it adds.
    fn event(&mut self, event: Value) -> String;

    /// Whether any event was part of a reply.
    fn has_begun(&self) -> bool;

    /// Whether the model has finished, so that the stream may stop.
    fn has_ended(&self) -> bool;

    /// Whether nothing more can follow.
    fn is_closed(&self) -> bool;

    fn finish(self) -> Result<Completion, ModelError>;
}

/// The body of a request.
#[derive(serde::Serialize)]
pub(super) struct Body<'a> {
    #[serde(flatten)]
    pub(super) members: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tools: Option<&'a RawValue>,
}

/// The `tools` member. It is the bulk of most requests and seldom changes, so it is written once.
pub(super) fn declared<'a, A: Assembler>(
    tools: &'a Declarations,
    options: &Options,
) -> Option<&'a RawValue> {
    let write = || {
        let mut declared = tools.as_slice().to_vec();
        A::declare(&mut declared, options);
        serde_json::value::to_raw_value(&declared).expect("JSON values serialise")
    };
    let sent = &tools.sent[usize::from(options.strict)][usize::from(options.caching)];
    (!tools.as_slice().is_empty()).then(|| &**sent.get_or_init(write))
}

/// Marks a function strict, if its `parameters` can be closed.
pub(super) fn make_strict(function: &mut Value) {
    if let Some(closed) = strict(&function["parameters"]) {
        (function["parameters"], function["strict"]) = (closed, true.into());
    }
}

/// An object of these members. `json!` would copy each.
pub(super) fn object<const N: usize>(members: [(&str, Value); N]) -> Map<String, Value> {
    members
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

/// Gives a call its real name and keys. Arguments that are not JSON stay as they are, for the loop
/// to refuse.
pub(super) fn restore(call: &mut ToolCall, tools: &Declarations) {
    let parsed = call
        .arguments
        .as_str()
        .and_then(|json| serde_json::from_str(json).ok());
    (call.name, call.arguments) =
        tools.restore(&call.name, parsed.unwrap_or_else(|| call.arguments.take()));
}

/// The reasoning in a message that a provider of `style` gave.
pub(super) fn own_reasoning<'a>(part: &'a Part, style: &str) -> Option<&'a Value> {
    if let Part::Reasoning(opaque) = part {
        (opaque.style == style).then_some(&opaque.data)
    } else {
        None
    }
}

/// A result for the styles that have no flag for an error.
pub(super) fn flagged(result: &ToolResult) -> String {
    if result.is_error {
        format!("Error: {}", result.text)
    } else {
        result.text.clone()
    }
}

/// The pictures in a message of results, as a message from the user: not every style takes them in
/// a result.
pub(super) fn pictures(results: &Message) -> Option<Message> {
    let mut images = results
        .results()
        .flat_map(|result| &result.images)
        .peekable();
    images.peek()?;
    Some(images.cloned().fold(
        Message::user("The pictures in those results:"),
        Message::with,
    ))
}

/// An id, which some servers write as a number.
pub(super) fn id_of(value: &Value) -> String {
    value
        .as_number()
        .map_or_else(|| text_of(value).to_owned(), ToString::to_string)
}

pub(super) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items_of(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Adds to the string at `target`, or starts one.
pub(super) fn append(target: &mut Value, more: &str) {
    match target {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

/// Takes a count if it is given. Later events repeat or complete earlier ones.
pub(super) fn count(target: &mut u64, given: &Value) {
    *target = given.as_u64().filter(|count| *count > 0).unwrap_or(*target);
}
