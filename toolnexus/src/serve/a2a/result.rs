//! The result of an operation.

use futures_util::stream::BoxStream;
use serde::Serialize;
use serde_json::Value;

use crate::wire::a2a::{Fault, StreamEvent, Task, Webhook};

/// The result of an operation. It serialises as 1.0 has it.
#[derive(Serialize)]
#[serde(untagged)]
#[cfg_attr(
    not(feature = "client"),
    expect(dead_code, reason = "there are no webhooks to answer with")
)]
pub(super) enum Answer {
    Sent(StreamEvent),
    Task(Task),
    Webhook(Webhook),
    #[serde(rename_all = "camelCase")]
    Webhooks {
        configs: Vec<Webhook>,
        next_page_token: String,
    },
    Deleted {},
    Json(Value),
    #[serde(skip)]
    Stream(BoxStream<'static, Result<StreamEvent, Fault>>),
}
