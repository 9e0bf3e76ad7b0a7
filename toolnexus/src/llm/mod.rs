//! The model loop: it sends a prompt to a model, runs the tool calls in the reply, and asks again
//! until the model answers.
//!
//! Start with [`Client`], which holds the settings and starts each [`Run`]. Implement [`Provider`]
//! to reach another model, and [`ConversationStore`] to keep conversations somewhere else.
//!
//! # Design
//!
//! Providers differ in their wire formats, but not in what a loop has to do. So there is one loop,
//! over one transcript of [`Message`]s, and a provider only translates a single request and its
//! reply. Retries, limits, hooks and tool calls therefore work alike for every model, and a
//! conversation that was started with one provider can be continued with another.
//!
//! A run can stop halfway, because a tool asks a person a question or because the process crashes.
//! Replies cost money and calls have side effects, so neither should be repeated. A run therefore
//! records each reply and each call in a journal, and continues by replaying it. A standalone run
//! returns its journal inside a [`Pending`]. A run that is [part of](Run::part_of) a tool call or a
//! task writes to the journal of that call, and so survives a crash whenever that call does.

mod attachments;
mod budget;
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
mod model;
mod model_error;
mod models;
mod nested;
mod pending;
mod plan;
mod provider;
mod record;
mod result;
mod run;
mod sink;
mod size;
mod standalone;
mod start;
mod store;
mod tool_choice;
mod transcript;
mod typed;
mod usage;
mod version1;

pub(crate) use attachments::as_text;
#[cfg(feature = "config")]
pub(crate) use budget::optional_amount;
pub use budget::{Budget, ModelUsage, Price};
pub(crate) use budget::{BudgetSettings, Budgets, Ledger, usage_report};
pub use client::Client;
pub use conversation::Conversation;
#[cfg(feature = "client")]
pub use endpoint::{Endpoint, Profile, ReasoningEffort, Style, profile};
#[cfg(feature = "testing")]
pub(crate) use endpoint::{Interceptor, Outgoing};
pub use event::Event;
pub use hooks::ModelHooks;
pub use limit::Limit;
pub use message::{Image, Message, Opaque, Part, Role, ToolCall, ToolResult};
pub(crate) use meter::Meter;
pub use model_error::{ModelError, ModelErrorKind};
pub(crate) use models::Models;
#[cfg(feature = "console")]
pub(crate) use nested::RUN_NAME;
pub use pending::Pending;
pub use provider::{Completion, ModelRequest, Provider};
#[cfg(feature = "console")]
pub(crate) use record::calls_in_reply;
pub use result::{Failure, RunError, RunResult, Status};
pub use run::Run;
pub use sink::TextSink;
pub(crate) use store::Conversations;
pub use store::{ConversationStore, MemoryConversations};
pub use tool_choice::ToolChoice;
pub(crate) use typed::AnswerSchema;
pub use usage::Usage;

pub use crate::tool::File;

/// An alias of [`Client`], for code that also uses an [`a2a::Client`](crate::a2a) or an HTTP
/// client.
pub type ModelClient = Client;
