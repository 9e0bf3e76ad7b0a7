//! The model loop: ask a model, run the calls that come back, and ask again until there is an
//! answer.
//!
//! [`Client`] is the way in. It reaches a model through a [`Provider`], and keeps the talk as a
//! list of [`Message`]s that is the same for every provider.
//!
//! A run keeps each reply and each call in a journal. It goes on after a wait or a crash by
//! replaying that, so no finished turn is paid for again and no finished call is made again.

mod client;
mod conversation;
mod driver;
#[cfg(feature = "client")]
mod endpoint;
mod event;
mod exchange;
mod hooks;
mod input;
mod limit;
mod message;
mod meter;
mod model_error;
mod nested;
mod pending;
mod plan;
mod provider;
mod record;
mod result;
mod run;
mod standalone;
mod start;
mod store;
mod transcript;
mod typed;
mod usage;
mod version1;

pub use client::Client;
pub use conversation::Conversation;
#[cfg(feature = "client")]
pub use endpoint::{Endpoint, Style};
pub use event::Event;
pub use hooks::ModelHooks;
pub use limit::Limit;
pub use message::{Image, Message, Opaque, Part, Role, ToolCall, ToolResult};
pub(crate) use meter::Meter;
pub use model_error::ModelError;
pub use pending::Pending;
pub use provider::{Completion, ModelRequest, Provider, TextSink};
pub use result::{Failure, RunError, RunResult, Status};
pub use run::Run;
pub(crate) use store::Conversations;
pub use store::{ConversationStore, MemoryConversations};
pub use usage::Usage;

/// Another name for [`Client`], for code that also has an [`a2a::Client`](crate::a2a) or an HTTP
/// client.
pub type ModelClient = Client;
