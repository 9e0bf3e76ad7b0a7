//! The idempotency key of the message that starts a task.

use serde_json::{Map, Value};

use crate::auth::Scope;
use crate::support::ids::fingerprint;
use crate::support::json::{to_json, to_value};
use crate::wire::a2a::Message;

/// The length of the hash in a message key.
const MESSAGE_KEY_BYTES: usize = 16;

/// Returns the hash by which a message that is sent again is recognized.
///
/// A retry may have its object keys in another order, and other request metadata such as a trace
/// id. So keys are sorted, and only the skill id is taken from the request's metadata.
pub(super) fn message_key(
    scope: &Scope,
    message: &Message,
    request_metadata: &Map<String, Value>,
) -> String {
    let content = (scope, message, message.skill_id(request_metadata));
    let has_objects = !message.metadata.is_empty()
        || message
            .parts
            .iter()
            .any(|part| part.as_data().is_some() || !part.metadata.is_empty());
    let json = if has_objects {
        let mut sorted = to_value(&content);
        sorted.sort_all_objects();
        to_json(&sorted)
    } else {
        to_json(&content)
    };
    fingerprint(&[json.as_bytes()], MESSAGE_KEY_BYTES)
}
