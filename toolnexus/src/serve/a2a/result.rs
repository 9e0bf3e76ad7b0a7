//! The result of an operation.

use futures_util::stream::BoxStream;
use serde::Serialize;
use serde_json::Value;

use crate::wire::a2a::{Fault, StreamEvent, Task, Webhook};

/// The result of an operation. It serialises in the format of A2A 1.0.
#[derive(Serialize)]
#[serde(untagged)]
#[cfg_attr(
    not(feature = "client"),
    expect(dead_code, reason = "there are no webhooks to answer with")
)]
pub(super) enum OperationResult {
    /// The reply to a message, or one event of a stream.
    Sent(StreamEvent),
    Task(Task),
    #[serde(rename_all = "camelCase")]
    Tasks {
        tasks: Vec<Task>,
        next_page_token: String,
        page_size: usize,
        total_size: usize,
    },
    Webhook(Webhook),
    #[serde(rename_all = "camelCase")]
    Webhooks {
        configs: Vec<Webhook>,
        next_page_token: String,
    },
    /// A webhook was deleted. The braces make this serialise as an empty object.
    Deleted {},
    /// A result that is the same in every dialect.
    Json(Value),
    /// Events, which the binding encodes one at a time.
    #[serde(skip)]
    Stream(BoxStream<'static, Result<StreamEvent, Fault>>),
}
