//! Shows a model the start of a long result, and gives it a tool to read the rest.
//!
//! The transcript keeps the whole text, so this works after a restart too.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use crate::llm::Message;
use crate::support::messages::quoted;
use crate::tool::{FnTool, Hint, Source, ToolError, ToolSpec};
use crate::toolkit::Toolkit;

const TOOL_NAME: &str = "read_output";

/// How far a result may exceed the limit before it is truncated. This leaves room for the note at
/// the end of a page, so that a page is never truncated itself.
const NOTE_ALLOWANCE: usize = 300;

/// Truncates each long result to `limit` characters. Returns `toolkit`, with a tool that reads the
/// rest if any result was truncated, or if that tool `is_always_offered`.
pub(super) fn truncate_results(
    messages: &mut [Message],
    limit: usize,
    toolkit: &Toolkit,
    is_always_offered: bool,
) -> Toolkit {
    let mut full_texts = HashMap::new();
    for result in messages.iter_mut().flat_map(Message::results_mut) {
        let allowed = limit.saturating_add(NOTE_ALLOWANCE + result.id.len());
        // The length in bytes is checked first, because counting characters reads the whole text.
        if result.text.len() > allowed && result.text.chars().count() > allowed {
            let first_page = page(&result.text, &result.id, 0, limit);
            let full_text = std::mem::replace(&mut result.text, first_page);
            full_texts.insert(result.id.clone(), full_text);
        }
    }

    if !full_texts.is_empty() {
        toolkit.with_extra(Arc::new(read_output_tool(full_texts, limit)))
    } else if is_always_offered {
        toolkit.with_lasting_extra(|| Arc::new(read_output_tool(HashMap::new(), limit)))
    } else {
        toolkit.clone()
    }
}

/// Returns `limit` characters of `text` from `offset` on, with a note on how to read any more.
fn page(text: &str, id: &str, offset: usize, limit: usize) -> String {
    let mut rest = text.chars().skip(offset);
    let page: String = rest.by_ref().take(limit).collect();
    let remaining = rest.count();
    if remaining == 0 {
        return page;
    }

    let arguments = json!({ "id": id, "offset": offset + limit });
    format!("{page}\n[{remaining} more characters: call `{TOOL_NAME}` with {arguments}]")
}

/// Creates the tool that pages through `full_texts`, which are keyed by the ids of their calls.
fn read_output_tool(full_texts: HashMap<String, String>, limit: usize) -> FnTool {
    let schema = json!({
        "properties": {
            "id": { "type": "string" },
            "offset": { "type": "integer", "minimum": 0 },
        },
        "required": ["id", "offset"],
    });
    let spec = ToolSpec::new(TOOL_NAME, "Read on in a tool result that was cut short.")
        .with_input_schema(schema)
        .with_hint(Hint::ReadOnly, true)
        .with_source(Source::Search);

    FnTool::new(spec, move |arguments, _| {
        let read = || {
            let id: String = arguments.take("id")?;
            let Some(text) = full_texts.get(&id) else {
                let message = format!("no result with the id {} was cut short", quoted(&id));
                return Err(ToolError::invalid_arguments(message));
            };
            let offset = arguments.take("offset")?;
            Ok(page(text, &id, offset, limit))
        };
        std::future::ready(read())
    })
}
