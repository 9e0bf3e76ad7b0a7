//! Turns the request that started a task into the model's prompt.

use std::borrow::Cow;

use serde_json::Value;

use crate::llm::{self, File, Image, as_text};
use crate::support::files::decode;
use crate::support::media_type::essence;
use crate::support::messages::{clip, quoted};
use crate::tasks::runtime::TaskContext;
use crate::tool::ToolError;
use crate::tool::journal::{Recorded, State};
use crate::wire::a2a::{Message, Part, PartContent, Task};

/// The key under which the journal keeps what the model was told of the tasks referred to.
const REFERENCES_KEY: &str = "references";
/// How much of the request and of the result of such a task the model is told.
const MAX_REFERENCE_CHARS: usize = 8000;

/// Returns the prompt for `task`. `is_typed` says whether the form of the answer is already fixed.
pub(super) async fn prompt(task: &TaskContext, is_typed: bool) -> Result<llm::Message, ToolError> {
    let mut parts = Vec::new();
    parts.extend(references(task).await?.map(llm::Part::from));
    parts.extend(task.message().parts.iter().map(to_model_part));
    if !is_typed && !task.accepts_output("text/plain") {
        let modes = task.accepted_output_modes().join(", ");
        parts.push(format!("[Answer in one of these media types, and only that: {modes}]").into());
    }
    Ok(llm::Message::new(llm::Role::User, parts))
}

/// Describes the tasks that the message refers to. They may change, and a replay must have the same
/// prompt, so the description is recorded.
async fn references(task: &TaskContext) -> Result<Option<String>, ToolError> {
    if task.message().references().is_empty() {
        return Ok(None);
    }
    if let State::Ended(_, recorded) = task.journal.reach(REFERENCES_KEY) {
        return Ok(recorded.to_value()?.as_str().map(str::to_owned));
    }
    // An earlier release began this task, and its prompt had no references.
    if task.journal.is_replaying() {
        return Ok(None);
    }

    let mut descriptions = Vec::new();
    for id in task.message().references() {
        descriptions.extend(task.read_task(id).await?.as_ref().map(describe));
    }
    let text = (!descriptions.is_empty()).then(|| descriptions.join("\n"));
    let recorded = Recorded::Value(Value::from(text.clone()));
    task.journal.end(REFERENCES_KEY, recorded);
    Ok(text)
}

fn describe(task: &Task) -> String {
    let request = task.history.first().map(Message::text).unwrap_or_default();
    let mut result = task.text();
    for part in task.artifacts.iter().flat_map(|artifact| &artifact.parts) {
        let text = match to_model_part(part) {
            llm::Part::Text(text) if part.as_text().is_none() => text,
            llm::Part::File(file) => format!("[{file}, which is not shown]"),
            _ => continue,
        };
        result = format!("{result}\n{}", clip(&text, MAX_REFERENCE_CHARS));
        result = clip(&result, MAX_REFERENCE_CHARS).into_owned();
    }
    format!(
        "[The message refers to the earlier task {}, which is {}.\n\
         Its request: {}\nIts result: {}]",
        quoted(&task.id),
        task.state(),
        clip(&request, MAX_REFERENCE_CHARS),
        clip(result.trim(), MAX_REFERENCE_CHARS)
    )
}

/// Converts a part to one for a model. The loop decides whether the model can read a file.
fn to_model_part(part: &Part) -> llm::Part {
    let part = inlined(part);
    let name = part.filename.as_deref().unwrap_or("a file");
    let media_type = part.media_type.as_deref().unwrap_or("unknown type");
    match &part.content {
        PartContent::Text(text) => text.as_str().into(),
        PartContent::Data(data) => data.to_string().into(),
        // A URL is passed as text. As an image, it would make the model's server fetch an address
        // that the caller chose.
        PartContent::Url(url) => format!("[{name}, {media_type}, at {url}]").into(),
        PartContent::Bytes(bytes) => {
            let essence = essence(part.effective_media_type());
            if Image::is_supported_media_type(&essence) {
                return Image::bytes(bytes, &essence).into();
            }
            match text_of(bytes, part.effective_media_type()) {
                Some(text) => format!("[{name}, {media_type}]\n{text}").into(),
                None => part.file_of(bytes).into(),
            }
        }
    }
}

/// Returns `part`, with its bytes in place of a `data:` URL.
pub(super) fn inlined(part: &Part) -> Cow<'_, Part> {
    let PartContent::Url(url) = &part.content else {
        return Cow::Borrowed(part);
    };
    match File::from_data_url(url).and_then(|file| Part::of_handed_file(&file)) {
        Some(inline) => Cow::Owned(Part {
            filename: part.filename.clone(),
            ..inline
        }),
        None => Cow::Borrowed(part),
    }
}

/// Returns the text of a file, if it is text.
pub(super) fn text_of<'a>(bytes: &'a [u8], media_type: &str) -> Option<Cow<'a, str>> {
    let essence = essence(media_type);
    if File::is_document_or_audio(&essence) {
        return None;
    }
    if let Some(text) = as_text(bytes) {
        return Some(text.into());
    }
    // A spreadsheet exports text in the encodings that a config file may have. A charset that the
    // sender names may be any other.
    let has_charset = media_type.to_lowercase().contains("charset");
    let is_plain_text = essence.starts_with("text/") && !has_charset;
    let decoded = is_plain_text.then(|| decode(bytes.to_vec()).ok())??;
    Some(decoded.text.into())
}
