//! The one thing that every source gives and every consumer calls.

mod approval;
mod arguments;
pub(crate) mod binding;
mod capabilities;
mod context;
mod delegation;
mod error;
mod form;
mod function;
pub(crate) mod journal;
mod output;
mod question;
#[cfg(feature = "client")]
mod remote;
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
use async_trait::async_trait;
pub use capabilities::LogLevel;
pub(crate) use capabilities::{Capabilities, Requester, TASKS_EXTENSION};
pub use context::{Context, Progress};
pub(crate) use delegation::{CallingRun, CallingToolkit};
pub use error::{ErrorKind, ToolError};
#[cfg(feature = "client")]
pub(crate) use form::typed_value;
pub use function::FnTool;
pub use output::{Content, Outcome, Output, Waiting};
#[cfg(feature = "client")]
pub(crate) use remote::Resumption;
pub use retry::Retry;
pub use returns::IntoOutput;
pub use signal::Signal;
pub use spec::{Hint, Source, ToolSpec};
pub use state::State;
pub(crate) use state::StateMap;
pub use step::{Step, StepFuture, UndoResult};
pub(crate) use supervise::supervise;
pub use suspension::{Answer, AnswerError, Request, RequestKind, Suspension, Unanswered};
pub use task_state::TaskState;

/// Something a model or a client can call.
///
/// Most tools come from [`#[tool]`](macro@crate::tool), from config, or from a closure through
/// [`FnTool`]. Implement the trait for a new kind of source.
///
/// ```
/// use toolnexus::{Arguments, Context, Output, Tool, ToolError, ToolSpec, async_trait};
///
/// struct Version(ToolSpec);
///
/// #[async_trait]
/// impl Tool for Version {
///     fn spec(&self) -> &ToolSpec {
///         &self.0
///     }
///
///     async fn call(&self, _: Arguments, _: Context) -> Result<Output, ToolError> {
///         Ok(Output::from("1.4.0"))
///     }
/// }
/// ```
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// The name, description and schemas. They must not change while the tool is registered.
    fn spec(&self) -> &ToolSpec;

    /// Does the work. Callers use [`execute`](#method.execute) or a [`Toolkit`](crate::Toolkit),
    /// which add the timeout, the panic guard and suspension.
    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError>;
}

#[async_trait]
impl<T: Tool + ?Sized> Tool for std::sync::Arc<T> {
    fn spec(&self) -> &ToolSpec {
        (**self).spec()
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        (**self).call(arguments, cx).await
    }
}

impl std::fmt::Debug for dyn Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Tool").field(&self.spec().name()).finish()
    }
}
