//! The trait that every tool implements.
//!
//! The trait has only a description and a call, and takes JSON. So a Rust function, a tool of
//! another server and an HTTP operation are one type to everything above, and timeouts, approvals
//! and replay are written once, around the call, instead of once for each source.

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::{Arguments, Context, Output, ToolError, ToolSpec, Unparsed};

/// An operation that a model or a client can call by name, with JSON arguments.
///
/// Most tools come from [`#[tool]`](macro@crate::tool), from config, or from a closure through
/// [`FnTool`](crate::FnTool). Implement the trait yourself for a new kind of source. The contract
/// below holds for all of them.
///
/// # Example
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use std::time::Duration;
///
/// use toolnexus::{
///     Arguments, Context, ErrorKind, Outcome, Output, Tool, ToolError, ToolSpec, Toolkit,
///     async_trait, json,
/// };
///
/// /// Adds to a total, once a person agrees.
/// struct Deposit {
///     spec: ToolSpec,
///     total: AtomicU64,
/// }
///
/// #[async_trait]
/// impl Tool for Deposit {
///     fn spec(&self) -> &ToolSpec {
///         &self.spec
///     }
///
///     async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
///         let cents: u64 = arguments.take("cents")?;
///         cx.approve(format!("Deposit {cents} cents?"))?;
///
///         // No wait follows this effect, so no replay can repeat it.
///         let total = self.total.fetch_add(cents, Ordering::Relaxed) + cents;
///         Ok(Output::from(total.to_string()))
///     }
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let spec = ToolSpec::new("deposit", "Deposit money.")
///     .with_input_schema(json!({ "properties": { "cents": { "type": "integer" } } }))
///     .with_timeout(Duration::from_secs(5));
/// let deposit = Deposit { spec, total: AtomicU64::new(0) };
/// let toolkit = Toolkit::builder().tool(deposit).build().await?;
///
/// // The first run stops at the question.
/// let arguments = json!({ "cents": 250 });
/// let outcome = toolkit.execute("deposit", arguments.clone()).await;
/// let Outcome::Suspended(mut suspension) = outcome else {
///     panic!("the tool asks first");
/// };
///
/// // The second run starts from the first line, and finds the answer.
/// suspension.answer(suspension.request().approve())?;
/// let cx = Context::default().resuming(suspension);
/// assert_eq!(toolkit.execute_with("deposit", arguments, cx).await.text(), "250");
///
/// // A failure is an outcome too.
/// let Outcome::Failed(error) = toolkit.execute("deposit", json!({})).await else {
///     panic!("`cents` is missing");
/// };
/// assert_eq!(error.kind(), ErrorKind::InvalidArguments);
/// # Ok(())
/// # }
/// ```
///
/// # How a tool is called
///
/// Call a tool through a [`Toolkit`](crate::Toolkit). Whether the call comes from your own code, a
/// model or a client, the toolkit takes it through these stages:
///
/// 1. It looks the tool up among those that the caller may use.
/// 2. It runs the `before` [hooks](crate::ToolHooks), which may rewrite the arguments or refuse the
///    call.
/// 3. It applies the [approval rules](crate::Approval), which may suspend the call until a person
///    agrees.
/// 4. It runs [`call`](Self::call) within the tool's timeout and a panic guard.
/// 5. It runs the `after` hooks, which may replace the outcome.
/// 6. It reports the call to the audit log and the metrics, even if the caller has disconnected.
///
/// [`execute`](#method.execute) on a `dyn Tool` has stage 4 only, with suspension and cancellation.
/// Calling [`call`](Self::call) directly has none of the guarantees on this page.
///
/// # Arguments
///
/// The arguments are always a JSON object. `null` counts as an empty object, and any other value
/// fails the call before the tool runs.
///
/// **The toolkit does not check the arguments against the input schema.** They are untrusted input,
/// and the implementor must check them. [`Arguments::take`] and [`Arguments::parse`] check types,
/// and their errors name the argument. Use [`ToolError::invalid_arguments`] for checks of your own,
/// and make them before any effect. Tools from `#[tool]` and `FnTool` check their arguments
/// themselves, though a schema that is written by hand is checked only with the feature `validate`.
///
/// # Outcomes
///
/// | The tool | The caller gets |
/// |---|---|
/// | returns `Ok` | [`Outcome::Done`] |
/// | returns `Err` | [`Outcome::Failed`], with that error |
/// | has an unanswered question | [`Outcome::Suspended`], whatever the tool returns |
/// | is cancelled, times out or panics | [`Outcome::Failed`], with the matching [`ErrorKind`] |
///
/// The message of an error is shown to the model or the client. It should say what to do
/// differently, and must hold no secret. If the spec has an output schema, the implementor must
/// return structured content that fits it, since the toolkit does not check that either.
///
/// # Suspension and replay
///
/// A tool waits for a person, a timer or a signal through its [`Context`]. Its future is then
/// dropped. When the wait is over, **`call` runs again from its first line**, possibly in another
/// process. That is a replay. The steps, nested calls and answers of earlier runs come from the
/// call's journal, and all other code runs again, the hooks included.
///
/// The implementor must therefore put each effect that comes before a wait in a
/// [step](Context::step), and must not keep the state of a call in `self`. [`Context`] lists all
/// the rules.
///
/// Only a call that runs as a task, with a database as its store, outlives a crash. If the crash
/// cuts a run off, the tool runs again only if it is [`durable`](ToolSpec::durable), or has the
/// hint [`ReadOnly`](crate::Hint::ReadOnly) or [`Idempotent`](crate::Hint::Idempotent). Any other
/// call fails, because its outcome is unknown. Declare these only where they are true.
///
/// # Cancellation
///
/// When the caller cancels or drops the call, [`Context::cancellation`] is cancelled and the tool's
/// future is dropped. That can happen at any `await`, so the implementor must leave shared state
/// consistent at each of them. A thread or a task that the tool has started is not stopped, and
/// must watch the token itself.
///
/// For cleanup that must await, give a step an [undo](crate::durable::StepFuture::undo). Undos run
/// however the call fails, and a step in flight that has one gets 30 seconds to finish first. If
/// the call's future is dropped instead, the step in flight is cut off, and its undo cannot run.
///
/// # Timeouts
///
/// A tool that you write has no timeout unless [`ToolSpec::with_timeout`] sets one. Those of
/// servers, peers and HTTP APIs have defaults of their own.
///
/// The timeout applies to each run of `call`, so it counts neither the hooks nor the time for which
/// the call is suspended. When it expires, the call is stopped as by a cancellation, and fails with
/// [`ErrorKind::Timeout`]. The tool may have had its effect by then.
///
/// # Panics
///
/// A panic in `call` is caught, and fails that one call with [`ErrorKind::Panic`] and the panic's
/// message. The tool stays registered and is called again, so a panic must not leave `self`
/// unusable. The guard does not cover a task that the tool spawns, or a program built with
/// `panic = "abort"`.
///
/// # Concurrency
///
/// One value serves all calls. They may run at the same time and on any thread, and the toolkit
/// does not serialize them, so mutable state needs a lock or an atomic.
///
/// `call` must not block its thread, because a timeout or a cancellation takes effect only at an
/// `await`. Move blocking work to `tokio::task::spawn_blocking`, as `#[tool]` does for a function
/// that is not `async`.
///
/// [`ErrorKind`]: crate::ErrorKind
/// [`ErrorKind::Panic`]: crate::ErrorKind::Panic
/// [`ErrorKind::Timeout`]: crate::ErrorKind::Timeout
/// [`Outcome::Done`]: crate::Outcome::Done
/// [`Outcome::Failed`]: crate::Outcome::Failed
/// [`Outcome::Suspended`]: crate::Outcome::Suspended
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// Returns the tool's name, description, schemas, hints and timeout.
    ///
    /// The spec must not change while the tool is registered. This method is called several times
    /// for each call, outside the panic guard, so it must be cheap and must not panic.
    fn spec(&self) -> &ToolSpec;

    /// Runs the tool once. A call that waits runs this again for each replay.
    ///
    /// This method is for implementors. Callers use a [`Toolkit`](crate::Toolkit) or
    /// [`execute`](#method.execute), which add the timeout, the panic guard and suspension.
    ///
    /// # Errors
    ///
    /// Returns a [`ToolError`] for any failure, including arguments that do not fit. The undos of
    /// the call's finished steps then run, and the caller gets the error as the call's result. Pass
    /// the errors of the [`Context`] on with `?`, which keeps their kind.
    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError>;

    /// Does what [`call`](Self::call) does, from the text of the arguments. It returns `None`, and
    /// does nothing, if it needs them parsed. Only the tools of this crate can override it.
    #[doc(hidden)]
    fn call_unparsed<'a>(
        &'a self,
        arguments: Unparsed<'a>,
        cx: &'a Context,
    ) -> Option<BoxFuture<'a, Result<Output, ToolError>>> {
        let _ = (arguments, cx);
        None
    }
}

#[async_trait]
impl<T: Tool + ?Sized> Tool for std::sync::Arc<T> {
    fn spec(&self) -> &ToolSpec {
        (**self).spec()
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        (**self).call(arguments, cx).await
    }

    fn call_unparsed<'a>(
        &'a self,
        arguments: Unparsed<'a>,
        cx: &'a Context,
    ) -> Option<BoxFuture<'a, Result<Output, ToolError>>> {
        (**self).call_unparsed(arguments, cx)
    }
}

impl std::fmt::Debug for dyn Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Tool").field(&self.spec().name()).finish()
    }
}
