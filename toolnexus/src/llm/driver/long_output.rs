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

const NAME: &str = "read_output";
/// Room past the limit for the note that ends a page, so that a page is never cut itself.
const NOTE_ROOM: usize = 300;

/// Cuts each result to `limit` characters. If any was cut, the returned toolkit can read on.
pub(super) fn shorten(messages: &mut [Message], limit: usize, toolkit: &Toolkit) -> Toolkit {
    let mut whole = HashMap::new();
    for result in messages.iter_mut().flat_map(Message::results_mut) {
        let allowed = limit.saturating_add(NOTE_ROOM + result.id.len());
        if result.text.len() > allowed && result.text.chars().count() > allowed {
            let start = page(&result.text, &result.id, 0, limit);
            whole.insert(
                result.id.clone(),
                std::mem::replace(&mut result.text, start),
            );
        }
    }
    if whole.is_empty() {
        toolkit.clone()
    } else {
        toolkit.with_extra(Arc::new(reader(whole, limit)))
    }
}

fn page(text: &str, id: &str, offset: usize, limit: usize) -> String {
    let mut rest = text.chars().skip(offset);
    let page: String = rest.by_ref().take(limit).collect();
    match rest.count() {
        0 => page,
        more => format!(
            "{page}\n[{more} more characters: call `{NAME}` with {}]",
            json!({ "id": id, "offset": offset + limit })
        ),
    }
}

fn reader(whole: HashMap<String, String>, limit: usize) -> FnTool {
    let schema = json!({
        "properties": { "id": { "type": "string" }, "offset": { "type": "integer", "minimum": 0 } },
        "required": ["id", "offset"],
    });
    let spec = ToolSpec::new(NAME, "Read on in a tool result that was cut short.")
        .with_input_schema(schema);
    FnTool::new(
        spec.with_hint(Hint::ReadOnly, true)
            .with_source(Source::Search),
        move |arguments, _| {
            let read = || {
                let id: String = arguments.take("id")?;
                let unknown = || {
                    ToolError::invalid_arguments(format!(
                        "no result with the id {} was cut short",
                        quoted(&id)
                    ))
                };
                Ok(page(
                    whole.get(&id).ok_or_else(unknown)?,
                    &id,
                    arguments.take("offset")?,
                    limit,
                ))
            };
            std::future::ready(read())
        },
    )
}
