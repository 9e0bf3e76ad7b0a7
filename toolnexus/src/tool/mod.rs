//! The one thing that every source gives and every consumer calls.

mod approval;
mod arguments;
pub(crate) mod binding;
mod client;
mod content;
mod context;
mod contract;
mod delegation;
mod error;
mod form;
mod function;
pub(crate) mod journal;
mod outcome;
mod output;
mod question;
#[cfg(feature = "client")]
mod remote;
mod request;
mod retry;
pub(crate) mod returns;
mod signal;
mod spec;
mod state;
mod step;
mod supervise;
mod suspension;
mod task_state;
mod timer;
#[cfg(feature = "validate")]
pub(crate) mod validation;

pub use approval::{ApprovalFuture, Approved};
pub use arguments::Arguments;
pub(crate) use arguments::decode;
#[cfg(feature = "config")]
pub(crate) use arguments::in_json_words;
pub use client::LogLevel;
pub(crate) use client::{Capabilities, Requester, TASKS_EXTENSION};
pub use content::Content;
pub use context::{Context, Progress};
pub use contract::Tool;
pub(crate) use delegation::{CallingRun, CallingToolkit};
pub use error::{ErrorKind, ToolError};
#[cfg(feature = "client")]
pub(crate) use form::typed_value;
pub use function::FnTool;
pub use outcome::{Outcome, Waiting};
pub use output::Output;
pub use question::Unanswered;
#[cfg(feature = "client")]
pub(crate) use remote::Resumption;
pub use request::{Answer, Request, RequestKind};
pub use retry::Retry;
pub use returns::IntoOutput;
pub use signal::Signal;
pub use spec::{Hint, Source, ToolSpec};
pub use state::State;
pub(crate) use state::StateMap;
pub use step::{Step, StepFuture, UndoResult};
pub(crate) use supervise::supervise;
pub use suspension::{AnswerError, Suspension};
pub use task_state::TaskState;
