//! The program's own code around each call.

use std::panic::AssertUnwindSafe;

use async_trait::async_trait;
use futures_util::FutureExt as _;
use serde_json::Value;

use super::Toolkit;
use crate::support::error::panic_message;
use crate::tool::{Context, ErrorKind, Outcome, Tool, ToolError, ToolSpec, Unanswered};

/// Observes, rewrites or refuses calls, whatever their source.
///
/// On a [`Toolkit`](Toolkit::with_hooks) they see the calls of every consumer, and on a
/// [`Client`](crate::Client::tool_hooks) those of its model. A call that suspends passes through
/// them again when it is resumed.
///
/// ```
/// use toolnexus::{Context, ToolError, ToolHooks, ToolSpec, Value, async_trait};
///
/// struct AdminsOnly;
///
/// #[async_trait]
/// impl ToolHooks for AdminsOnly {
///     async fn before(&self, tool: &ToolSpec, _: &mut Value, cx: &Context) -> Result<(), ToolError> {
///         match tool.name().starts_with("admin_") && cx.caller().claim("admin").is_none() {
///             true => Err("only an administrator may do that".into()),
///             false => Ok(()),
///         }
///     }
/// }
/// ```
#[async_trait]
pub trait ToolHooks: Send + Sync + 'static {
    /// Runs before the approval rules, so a person approves the arguments as they are left here.
    /// An error refuses the call and becomes its result.
    async fn before(&self, tool: &ToolSpec, arguments: &mut Value, cx: &Context) -> Result<(), ToolError> {
        let _ = (tool, arguments, cx);
        Ok(())
    }

    /// Runs after every call, a refused one included.
    async fn after(&self, tool: &ToolSpec, outcome: &mut Outcome, cx: &Context) {
        let _ = (tool, outcome, cx);
    }
}

impl Toolkit {
    pub(super) async fn run_with_hooks(&self, tool: &dyn Tool, arguments: Value, cx: Context) -> Outcome {
        let spec = tool.spec();
        let mut outcome = self.approve_and_run(tool, arguments, cx.clone()).await;
        for hooks in self.hooks.iter().rev() {
            if let Err(error) = guarded(spec, hooks.after(spec, &mut outcome, &cx)).await {
                return Outcome::Failed(error);
            }
        }
        outcome
    }

    pub(super) async fn run_before_hooks(
        &self,
        spec: &ToolSpec,
        arguments: &mut Value,
        cx: &Context,
    ) -> Result<(), ToolError> {
        for hooks in self.hooks.iter() {
            guarded(spec, hooks.before(spec, arguments, cx)).await??;
        }
        // A hook's open question stops the call, whatever the hook did with its error.
        if cx.journal.open_waits().is_empty() { Ok(()) } else { Err(Unanswered::Pending.into()) }
    }
}

async fn guarded<T>(spec: &ToolSpec, hook: impl Future<Output = T>) -> Result<T, ToolError> {
    AssertUnwindSafe(hook).catch_unwind().await.map_err(|panic| {
        let message = format!("a hook on `{}` panicked: {}", spec.name(), panic_message(&*panic));
        ToolError::of(ErrorKind::Panic, message)
    })
}
