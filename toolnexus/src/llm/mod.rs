//! The model loop: ask a model, run the calls that come back, and ask again until there is an answer.
//!
//! [`Client`] is the way in. It reaches a model through a [`Provider`], and keeps the talk as a
//! list of [`Message`]s that is the same for every provider.

mod calls;
mod checkpoint;
mod client;
mod compaction;
mod conversation;
mod drive;
#[cfg(feature = "client")]
mod endpoint;
mod long_output;
mod message;
mod meter;
mod pending;
mod provider;
mod result;
mod run;
mod store;
mod transcript;
mod typed;

pub(crate) use checkpoint::Checkpoint;
pub use client::{Client, ModelHooks};
pub use conversation::Conversation;
#[cfg(feature = "client")]
pub use endpoint::{Endpoint, Style};
pub use message::{Image, Message, Opaque, Part, Role, ToolCall, ToolResult};
pub(crate) use meter::Meter;
pub use pending::Pending;
pub use provider::{Completion, ModelError, ModelRequest, Provider, TextSink, Usage};
pub use result::{Event, Failure, Limit, RunError, RunResult, Status};
pub use run::Run;
pub(crate) use store::Conversations;
pub use store::{ConversationStore, MemoryConversations};
