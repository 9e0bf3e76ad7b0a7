//! The trait that every tool implements.

use async_trait::async_trait;

use super::{Arguments, Context, Output, ToolError, ToolSpec};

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
