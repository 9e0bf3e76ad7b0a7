//! Estimates how many tokens a message takes.
//!
//! There is no tokenizer, so sizes are in bytes of text.

use super::{File, Message, ModelRequest, Part, Usage};

/// For most text this ratio counts too many tokens rather than too few.
pub(super) const BYTES_PER_TOKEN: usize = 3;
const IMAGE_BYTES: usize = 1500 * BYTES_PER_TOKEN;
/// A page of a PDF or a second of sound takes far fewer tokens than text of the same size.
const FILE_BYTES_PER_TEXT_BYTE: usize = 10;
/// What a provider adds around each part, such as its role.
const PART_BYTES: usize = 8;

/// Estimates the size of a part. A result is taken to be truncated to `output_chars`.
pub(super) fn part_size(part: &Part, output_chars: usize) -> usize {
    let file_size =
        |file: &File| IMAGE_BYTES.max(file.as_base64().len() / FILE_BYTES_PER_TEXT_BYTE);
    let content = match part {
        Part::Text(text) => text.len(),
        Part::Image(_) => IMAGE_BYTES,
        Part::File(file) => file_size(file),
        Part::Reasoning(_) => 0,
        Part::Call(call) => call.name.len() + call.arguments.to_string().len(),
        Part::Result(result) => {
            let end = result.text.char_indices().nth(output_chars);
            end.map_or(result.text.len(), |(end, _)| end)
                + result.images.len() * IMAGE_BYTES
                + result.files.iter().map(file_size).sum::<usize>()
        }
    };
    content + PART_BYTES
}

pub(super) fn total_size(messages: &[Message], output_chars: usize) -> usize {
    let parts = messages.iter().flat_map(|message| &message.parts);
    parts.map(|part| part_size(part, output_chars)).sum()
}

/// Estimates the tokens of a request, and of a reply of which `reply_bytes` have arrived.
pub(super) fn estimate_usage(request: &ModelRequest, reply_bytes: usize) -> Usage {
    let mut input_bytes = request.system.len() + total_size(&request.messages, usize::MAX);
    for spec in request.tools().iter().map(|tool| tool.spec()) {
        input_bytes += spec.description().len() + spec.input_schema().to_string().len();
    }
    Usage {
        input_tokens: (input_bytes / BYTES_PER_TOKEN) as u64,
        output_tokens: (reply_bytes / BYTES_PER_TOKEN) as u64,
        ..Usage::default()
    }
}
