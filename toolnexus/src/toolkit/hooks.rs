//! Hooks: the program's own code, run before and after each tool call.

use async_trait::async_trait;
use serde_json::Value;

use crate::tool::{Context, Outcome, ToolError, ToolSpec};

/// Middleware that observes, rewrites or refuses tool calls, whatever the source of the tool.
///
/// Hooks that are added to a [`Toolkit`](crate::Toolkit::with_hooks) see the calls of every
/// consumer. Hooks that are added to a [`Client`](crate::Client::tool_hooks) see only the calls of
/// its model. They do not see reads of resources or requests for prompts.
///
/// With several hooks, the `before` methods run in the order in which the hooks were added, and the
/// `after` methods in reverse. A call that is suspended passes through the hooks again when it is
/// resumed. A panic in a hook fails the call with [`ErrorKind::Panic`](crate::ErrorKind::Panic).
///
/// ```
/// use toolnexus::{Context, ToolError, ToolHooks, ToolSpec, Value, async_trait};
///
/// struct AdminsOnly;
///
/// #[async_trait]
/// impl ToolHooks for AdminsOnly {
///     async fn before(
///         &self,
///         tool: &ToolSpec,
///         _arguments: &mut Value,
///         cx: &Context,
///     ) -> Result<(), ToolError> {
///         let is_admin = cx.caller().claim("admin").is_some();
///         if tool.name().starts_with("admin_") && !is_admin {
///             return Err("only an administrator may do that".into());
///         }
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
pub trait ToolHooks: Send + Sync + 'static {
    /// Runs before the tool, and may rewrite its arguments. By default it does nothing.
    ///
    /// The approval rules are checked afterwards, so a person approves the rewritten arguments.
    ///
    /// # Errors
    ///
    /// Return an error to refuse the call. The tool and the remaining `before` hooks do not run,
    /// and the error becomes the outcome of the call.
    async fn before(
        &self,
        tool: &ToolSpec,
        arguments: &mut Value,
        cx: &Context,
    ) -> Result<(), ToolError> {
        let _ = (tool, arguments, cx);
        Ok(())
    }

    /// Runs once the call has an outcome, and may replace it. By default it does nothing.
    ///
    /// It also runs for a call that a hook refused, that failed, or that was suspended. It does not
    /// run if the tool is unknown, or if the call's future is dropped.
    async fn after(&self, tool: &ToolSpec, outcome: &mut Outcome, cx: &Context) {
        let _ = (tool, outcome, cx);
    }
}
