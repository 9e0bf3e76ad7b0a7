//! The [`Tool`] trait, and everything that one call of a tool takes and returns.
//!
//! A Rust function, a tool of an MCP server, a skill of an A2A peer and a whole agent all implement
//! the same trait, and MCP clients, A2A clients and the model loop all call through it. Each source
//! and each consumer is therefore written once, and not once for each pairing. This module depends
//! on none of them.
//!
//! A call may have to wait for a person for days, so waiting is an [`Outcome`] and not a pending
//! future. The call is dropped, and is later replayed from its [`journal`]. Every consumer can pass
//! such an outcome on in its own protocol, which is how a question crosses a chain of servers.
//!
//! | Files | Job |
//! |---|---|
//! | `contract`, `spec`, `context` | The trait, a tool's description, and the context of a call |
//! | `arguments`, `validation` | The input of a call |
//! | `outcome`, `output`, `content`, `error`, `conversion` | The result of a call |
//! | `function`, `binding`, `returns`, `state` | Tools made from closures and by `#[tool]` |
//! | `question`, `approval`, `request`, `form`, `suspension` | Asking a person |
//! | `step`, `retry`, `timer`, `signal` | Durable operations |
//! | `journal`, `supervise` | Recording those operations, and replaying a call |
//! | `client`, `remote`, `delegation` | A call's links to its client, to a server and to an agent |
//! | `task_state` | The states of a call that runs as a task |

mod app_view;
mod approval;
mod approvers;
pub(crate) mod argument_rules;
mod arguments;
pub(crate) mod binding;
mod client;
mod content;
mod context;
mod contract;
mod conversation;
mod conversion;
mod delegation;
mod error;
mod file;
mod form;
mod function;
pub(crate) mod header_arguments;
mod hint;
mod icon;
pub(crate) mod journal;
mod outcome;
mod output;
mod parameters;
mod question;
#[cfg(feature = "client")]
mod remote;
mod request;
mod resource_update;
mod retry;
pub(crate) mod returns;
mod rule_approval;
mod signal;
mod source;
mod spec;
mod state;
mod step;
mod supervise;
mod suspension;
mod task_state;
mod timer;
mod unparsed;
#[cfg(feature = "validate")]
pub(crate) mod validation;

pub(crate) use app_view::{APPS_EXTENSION, VIEW_MIME_TYPE, VIEW_SCHEME};
pub use app_view::{AppView, Permission, Visibility};
pub(crate) use approval::CallDetails;
pub use approval::{ApprovalFuture, Approved};
pub use approvers::Approvers;
pub use arguments::Arguments;
pub(crate) use arguments::decode;
#[cfg(feature = "config")]
pub(crate) use arguments::in_json_words;
pub use client::LogLevel;
pub(crate) use client::{APPS_SETTINGS, Capabilities, Requester, TASKS_EXTENSION};
pub use content::Content;
pub use context::{Context, Progress};
pub use contract::Tool;
pub(crate) use conversation::{Conversation, PeerContexts};
#[cfg(feature = "code")]
pub(crate) use delegation::CallBudget;
pub(crate) use delegation::{AppBudgets, CallingRun, CallingToolkit, OnOutput};
pub(crate) use error::Exposure;
pub use error::{ErrorKind, ToolError};
pub use file::File;
#[cfg(feature = "client")]
pub(crate) use form::parse_typed_text;
pub use function::FnTool;
pub use hint::Hint;
pub use icon::{Icon, Theme};
pub use outcome::{Outcome, Waiting};
pub use output::Output;
pub use question::Unanswered;
#[cfg(feature = "client")]
pub(crate) use remote::Resumption;
pub use request::{Answer, Request, RequestKind};
pub(crate) use resource_update::ResourceUpdate;
pub use retry::Retry;
pub use returns::IntoOutput;
pub(crate) use rule_approval::without_quoted_arguments;
pub use signal::Signal;
pub use source::Source;
pub use spec::ToolSpec;
pub use state::State;
pub(crate) use state::StateMap;
pub use step::{Step, StepFuture, UndoResult};
pub(crate) use supervise::supervise;
pub use suspension::{AnswerError, Suspension};
pub use task_state::TaskState;
pub(crate) use unparsed::{Given, Unparsed};
