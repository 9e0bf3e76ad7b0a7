//! The trait that each API style implements, and the helpers that the styles share.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::draft::{Draft, Options};
use crate::llm::{Completion, File, Message, ModelError, Part, ToolCall, ToolResult, Usage};
use crate::support::ids::fingerprint;
use crate::support::memory::parse_uncounted;
use crate::support::schema::{Dialect, strict_for_openai};
use crate::toolkit::Declarations;

/// The name that structured output requires for the schema of an answer.
pub(super) const ANSWER_NAME: &str = "answer";

/// The length of the hash that replaces a call id that a provider would reject.
const ID_HASH_BYTES: usize = 12;

/// What one event adds to a reply.
#[derive(Default)]
pub(super) struct Delta {
    pub(super) text: String,
    pub(super) reasoning: String,
}

impl Delta {
    pub(super) fn extend(&mut self, more: Self) {
        self.text += &more.text;
        self.reasoning += &more.reasoning;
    }
}

/// The codec of one API style. Its associated functions write a request, and a value of it
/// assembles one reply.
///
/// Replies are read as untyped JSON, because servers add members, omit them and change their types.
pub(super) trait Assembler: Default + Send {
    /// The form in which this style declares tools.
    const DIALECT: Dialect;

    /// Applies strict mode to the declarations of the tools that may be strict.
    fn make_strict<'a>(tools: impl Iterator<Item = &'a mut Value>);

    /// Marks the last declaration of a tool for the prompt cache, if this style has one.
    fn mark_for_cache(_tool: &mut Value) {}

    /// Writes the body of a request, except for its tools. Members that are `null` are removed
    /// before it is sent.
    fn request_body(draft: &Draft<'_>) -> Map<String, Value>;

    /// Reads a reply that was not streamed, and returns the reasoning that it shows.
    fn add_whole(&mut self, reply: Value) -> Result<String, ModelError>;

    /// Reads one event of a stream.
    fn add_event(&mut self, event: Value) -> Delta;

    /// Reads the usage of a reply or an event that reports an error.
    fn add_usage_of(&mut self, _failure: &Value) {}

    /// The usage that has been reported so far.
    fn usage(&self) -> Usage;

    /// Whether any event so far was part of a reply.
    fn has_begun(&self) -> bool;

    /// Whether the model has finished its reply, so that the end of the stream is no error.
    fn has_ended(&self) -> bool;

    /// Whether the stream's last event has arrived, so that there is no need to read on.
    fn is_closed(&self) -> bool;

    /// Returns the assembled reply, or an error if the provider withheld it.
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

/// The `tools` member of a request, or `None` if there are no tools. It is the bulk of most
/// requests and seldom changes, so it is serialised once and cached.
pub(super) fn tools_json<'a, A: Assembler>(
    tools: &'a Declarations,
    options: &Options,
) -> Option<&'a RawValue> {
    let serialise = || {
        let mut declared = tools.as_slice().to_vec();
        if options.is_strict {
            let candidates = declared.iter_mut().enumerate();
            let allowed = candidates.filter(|(position, _)| !tools.never_strict.contains(position));
            A::make_strict(allowed.map(|(_, tool)| tool));
        }
        if options.uses_caching
            && let Some(last) = declared.last_mut()
        {
            A::mark_for_cache(last);
        }
        serde_json::value::to_raw_value(&declared).expect("JSON values serialise")
    };
    let cached = &tools.sent[usize::from(options.is_strict)][usize::from(options.uses_caching)];
    (!tools.as_slice().is_empty()).then(|| &**cached.get_or_init(serialise))
}

/// Marks a function as strict, if strict mode can express its `parameters`.
pub(super) fn make_function_strict(function: &mut Value) {
    if let Some(schema) = strict_for_openai(&function["parameters"]) {
        function["parameters"] = schema;
        function["strict"] = true.into();
    }
}

/// Builds an object by moving its members into it. `json!` would copy each of them.
pub(super) fn object<const N: usize>(members: [(&str, Value); N]) -> Map<String, Value> {
    members
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

/// Restores a call's real tool name and argument keys. Arguments that are not valid JSON are left
/// as they are, for the loop to reject.
pub(super) fn restore(call: &mut ToolCall, tools: &Declarations) {
    let parsed = call.arguments.as_str().and_then(parse_uncounted);
    let arguments = parsed.unwrap_or_else(|| call.arguments.take());
    (call.name, call.arguments) = tools.restore(&call.name, arguments);
}

/// The data of `part`, if it is reasoning that a provider of `style` produced.
pub(super) fn own_reasoning<'a>(part: &'a Part, style: &str) -> Option<&'a Value> {
    match part {
        Part::Reasoning(opaque) if opaque.style == style => Some(&opaque.data),
        _ => None,
    }
}

/// The text of a result, with a prefix if it is an error, for the styles that have no error flag.
pub(super) fn result_text(result: &ToolResult) -> String {
    if result.is_error {
        format!("Error: {}", result.text)
    } else {
        result.text.clone()
    }
}

/// Copies the images and the files in a message of results to a message from the user, for the
/// styles that accept none in a result. Returns `None` if there are none.
pub(super) fn attachments_message(results: &Message) -> Option<Message> {
    let mut parts = Vec::new();
    for result in results.results() {
        parts.extend(result.images.iter().cloned().map(Part::Image));
        parts.extend(result.files.iter().cloned().map(Part::File));
    }
    if parts.is_empty() {
        return None;
    }

    let mut message = Message::user("The files in those results:");
    message.parts.append(&mut parts);
    Some(message)
}

/// The name of a PDF, which providers require.
pub(super) fn file_name(file: &File) -> String {
    let name = file.name().unwrap_or("document");
    // Some providers tell the type of a file by its name.
    if name.to_lowercase().ends_with(".pdf") {
        name.to_owned()
    } else {
        format!("{name}.pdf")
    }
}

/// The id that replaces one which a provider would reject. A transcript that was started with
/// another provider may have such ids.
pub(super) fn hashed_id(id: &str) -> String {
    format!("call_{}", fingerprint(&[id.as_bytes()], ID_HASH_BYTES))
}

/// Reads an id, which some servers send as a number.
pub(super) fn id_of(value: &Value) -> String {
    match value {
        Value::Number(number) => number.to_string(),
        other => text_of(other).to_owned(),
    }
}

/// Reads a string. Any other value counts as an empty one.
pub(super) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Reads an array. Any other value counts as an empty one.
pub(super) fn items_of(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Appends to the string at `target`, or replaces `target` if it is not a string.
pub(super) fn append(target: &mut Value, more: &str) {
    match target {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

/// Overwrites a count of tokens, unless the `reported` one is missing or zero. The counts in later
/// events repeat or complete those in earlier ones, so they are not added up.
pub(super) fn update_count(target: &mut u64, reported: &Value) {
    if let Some(count @ 1..) = reported.as_u64() {
        *target = count;
    }
}

/// Counts as output what `total` has beyond the input and the output. Gemini and xAI count their
/// reasoning only there.
pub(super) fn with_total(mut usage: Usage, total: u64) -> Usage {
    let beside_input = total.saturating_sub(usage.input_tokens);
    usage.output_tokens = usage.output_tokens.max(beside_input);
    usage
}
