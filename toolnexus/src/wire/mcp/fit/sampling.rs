//! Fits a request for a reply from a client's model, and that reply.
//!
//! Before the revision 2025-11-25 a message has one content block, and before 2025-03-26 no sound.

use serde_json::{Value, json};

use super::content::text_block;
use crate::tool::Content;
use crate::wire::mcp::{Revision, is_end_to_end};

/// Fits the parameters of `sampling/createMessage`.
pub(crate) fn sampling_request(mut params: Value, revision: Revision) -> Value {
    let Value::Object(members) = &mut params else {
        return json!({});
    };
    // These belong to the connection on which a server has sent the request.
    members.retain(|name, value| name != "task" && !value.is_null());
    if let Some(Value::Object(meta)) = members.get_mut("_meta") {
        meta.retain(|key, _| is_end_to_end(key));
    }

    if revision < Revision::V2025_11_25
        && let Some(Value::Array(messages)) = members.get_mut("messages")
    {
        for mut message in std::mem::take(messages) {
            for block in take_blocks(&mut message, revision) {
                messages.push(json!({ "role": message["role"], "content": block }));
            }
        }
    }
    params
}

/// Fits the result of `sampling/createMessage`. Several blocks become one text.
#[cfg(feature = "client")]
pub(crate) fn sampling_result(result: &mut Value, revision: Revision) {
    if revision >= Revision::V2025_11_25 || result.get("content").is_none() {
        return;
    }
    let mut blocks = take_blocks(result, revision);
    result["content"] = if blocks.len() == 1 {
        blocks.remove(0)
    } else {
        let texts: Vec<_> = blocks.into_iter().map(describe).collect();
        text_block(texts.join("\n"))
    };
}

/// Takes the blocks out of a message. Those that `revision` does not have become placeholders.
fn take_blocks(message: &mut Value, revision: Revision) -> Vec<Value> {
    let blocks = match message.get_mut("content").map(Value::take) {
        Some(Value::Array(blocks)) => blocks,
        block => Vec::from_iter(block),
    };
    let fit = |block: Value| match block["type"].as_str() {
        Some("text" | "image") => block,
        Some("audio") if revision >= Revision::V2025_03_26 => block,
        _ => text_block(describe(block)),
    };
    blocks.into_iter().map(fit).collect()
}

fn describe(block: Value) -> String {
    Content::from(block).describe()
}
