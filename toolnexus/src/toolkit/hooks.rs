//! The program's own code around each call.

use async_trait::async_trait;
use serde_json::Value;

use crate::tool::{Context, Outcome, ToolError, ToolSpec};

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
    async fn before(
        &self,
        tool: &ToolSpec,
        arguments: &mut Value,
        cx: &Context,
    ) -> Result<(), ToolError> {
        let _ = (tool, arguments, cx);
        Ok(())
    }

    /// Runs after every call, a refused one included.
    async fn after(&self, tool: &ToolSpec, outcome: &mut Outcome, cx: &Context) {
        let _ = (tool, outcome, cx);
    }
}
