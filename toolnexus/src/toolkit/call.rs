//! The path of every call, from any consumer to any source.
//!
//! A rule is enforced only if no call can bypass it, so there is one path, and this file holds all
//! of it. The steps appear in the order in which a call takes them:
//!
//! 1. **Access.** The tool is looked up in the caller's view of the toolkit.
//! 2. **Hooks.** The program's `before` hooks may rewrite the arguments or refuse the call. The
//!    arguments must then meet the tool's override.
//! 3. **Approval.** The approval rules may suspend the call until a person agrees.
//! 4. **Timeout** and 5. **panic guard.** The tool runs inside both, and the `after` hooks follow.
//!    Secrets are then redacted from the outcome, and an error is logged and may be masked.
//! 6. **Audit** and 7. **metrics.** The call is reported, even if its caller has disconnected.
//!
//! The `before` hooks, the approval rules and the tool run under the call's journal, so that each
//! of them can ask a question.
//!
//! Reading a resource and getting a prompt take the same path without steps 2 and 3, since hooks
//! and approval rules name tools. They are in [`call_primitive`](super::call_primitive).

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tracing::Instrument as _;

use super::approval::enforce_across_reloads;
use super::report::{CallReport, Missing, Subject};
use super::{Approval, Toolkit};
use crate::auth::Caller;
use crate::support::carried::Carry;
use crate::support::error::panic_message;
use crate::support::messages::quoted;
use crate::support::trace;
use crate::tool::journal::{OnWait, Recovery, Target, Tools};
use crate::tool::{
    Arguments, Context, ErrorKind, Given, Outcome, Output, Source, Tool, ToolError, ToolSpec,
    Unanswered, supervise,
};

/// A tool that has passed step 1, with the approval rules that held at that moment. A reload
/// between the lookup and the call therefore cannot pair old access rules with new approval rules.
pub(crate) struct Found {
    tool: Arc<dyn Tool>,
    approval: Arc<Approval>,
}

impl Found {
    pub(crate) fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }
}

impl Toolkit {
    /// Calls a tool as the anonymous caller.
    ///
    /// Every way that the call can end is an [`Outcome`]. An unknown name, invalid arguments, a
    /// refusal, a timeout and a panic all give [`Outcome::Failed`], and its [`ErrorKind`] says what
    /// went wrong. A question or a pending approval gives [`Outcome::Suspended`].
    ///
    /// See [the steps of a call](Self#the-steps-of-a-call) for what happens around the tool.
    pub async fn execute(&self, name: &str, arguments: Value) -> Outcome {
        self.execute_with(name, arguments, Context::default()).await
    }

    /// Calls a tool with a [`Context`], which can carry a caller, a cancellation token, a receiver
    /// of progress, and the answers to earlier questions.
    ///
    /// The call ends in the same ways as one made with [`execute`](Self::execute). If `cx` is the
    /// context of a running durable tool or handler, the call is recorded in its journal, as with
    /// [`Context::call`].
    pub async fn execute_with(&self, name: &str, arguments: Value, cx: Context) -> Outcome {
        if cx.journal.is_running() && cx.journal.is_durable() {
            // The journal records the call, and makes it through `find_and_run`.
            return Box::pin(cx.call_nested(self.target(name), arguments, OnWait::Block)).await;
        }
        let cx = cx.for_new_call(&arguments);
        if self.task.is_some() {
            return self
                .find_and_run(&self.served_name(name), arguments, cx)
                .await;
        }
        self.find_and_run(name, arguments, cx).await
    }

    /// Returns the name under which the tool is served that the code of a tool or a handler calls
    /// `name`. An override must not break that code, but a model knows only the served names.
    fn served_name(&self, name: &str) -> String {
        if self.is_for_model {
            return name.to_owned();
        }
        self.catalog().overrides.new_name(name).to_owned()
    }

    /// Takes a call through all seven steps.
    pub(super) async fn find_and_run(&self, name: &str, arguments: Value, cx: Context) -> Outcome {
        self.list_if_missing(name, cx.caller()).await;
        match self.find_for(name, cx.caller()) {
            Ok(tool) => self.run(&tool, Given::Parsed(arguments), cx).await,
            Err(error) => Outcome::Failed(error),
        }
    }

    /// Rewrites a call of tool search's `call_tool` into the call that it stands for, so that every
    /// step sees the real tool. Any other call is left as it is.
    pub(crate) fn unwrap_call(&self, name: &mut String, arguments: &mut Value) {
        if self.has_search()
            && let Some(listing) = &self.catalog().search_listing
        {
            listing.unwrap_call(name, arguments);
        }
    }

    pub(crate) fn has_search(&self) -> bool {
        self.view.search.is_some()
    }

    /// Step 1: finds the tool that `caller` wants to call, and reports a refusal if there is none.
    ///
    /// A view has only the tools that its caller may use, so a forbidden tool is an unknown one.
    pub(crate) fn find_for(&self, name: &str, caller: &Caller) -> Result<Found, ToolError> {
        self.seen_by(caller)
            .find(name)
            .inspect_err(|_| self.report_refusal(Missing::Tool, name, caller))
    }

    /// Finds a tool without reporting a refusal, for a call that has already passed step 1.
    pub(crate) fn find(&self, name: &str) -> Result<Found, ToolError> {
        let catalog = self.catalog();
        let is_known = |tool: &&Arc<dyn Tool>| !self.is_for_model || tool.spec().is_for_models();
        let Some(tool) = catalog.get(name).filter(is_known) else {
            return Err(self.explain_missing(name, &catalog));
        };
        Ok(Found {
            tool: tool.clone(),
            approval: catalog.approval.clone(),
        })
    }

    /// Takes a call through steps 2 to 7.
    pub(crate) async fn run(&self, tool: &Found, arguments: Given<'_>, cx: Context) -> Outcome {
        let spec = tool.spec();
        let span = trace::execute_tool(spec.name(), spec.source().as_str());
        let account = cx.caller().account_name();
        let call = pin!(async {
            let report = CallReport::start(self, Subject::Tool(spec), &arguments, &cx);
            let hooks_cx = (!self.hooks.is_empty()).then(|| cx.clone());

            let owns_run = !cx.journal.is_running();
            let cx = self.prepare_context(spec, cx);
            let steps = |cx| self.approve_and_invoke(tool, arguments, cx, owns_run);
            let mut outcome = supervise(spec, cx, steps).await;
            if let Some(cx) = hooks_cx {
                // Hooks are boxed, so that the future of a call without any stays small.
                Box::pin(self.run_after_hooks(spec, &mut outcome, &cx)).await;
            }

            #[cfg(feature = "client")]
            self.shared.redactor.redact(&mut outcome);
            self.report_failure(spec.name(), report.caller(), &mut outcome);

            // Steps 6 and 7. If this future is dropped earlier, the call is reported as abandoned.
            report.finish(&outcome);
            outcome
        });

        let call = self.memory().scope(account, call);
        let outcome = call.instrument(span.clone()).await;
        if let Outcome::Failed(error) = &outcome {
            trace::record_failure(&span, error.kind());
        }
        outcome
    }

    /// Adds to `cx` what the tool needs from this toolkit: a way to announce resource updates, the
    /// budgets, the limit on its journal, and the toolkit itself if the tool may call others.
    fn prepare_context(&self, spec: &ToolSpec, mut cx: Context) -> Context {
        cx.resource_updates = Some(self.shared.resource_updates.clone());
        #[cfg(feature = "client")]
        {
            self.shared.redactor.guard(&mut cx);
            cx.passes_result_on &= spec.source() == Source::Mcp && !self.reads_result(spec, &cx);
        }
        if self.budgets.is_some() {
            cx.delegation.budgets.clone_from(&self.budgets);
        }
        if matches!(spec.source(), Source::Agent | Source::Code) {
            cx.delegation.toolkit = Some(Carry::new(self.clone()));
        }

        // A journal that is already running has been set up by whoever started it.
        if !cx.journal.is_running() {
            let journal_bytes = self.shared.settings.limits.journal_bytes;
            cx.journal.log().set_limit(journal_bytes);
            self.mask_undos(&cx.journal);
            match spec.source() {
                Source::Native => cx.journal.set_tools(Arc::new(self.for_program())),
                // With these, a script's waiting calls can be cancelled without replaying it.
                Source::Code => cx.journal.set_tools(Arc::new(self.clone().for_model())),
                _ => {}
            }
        }
        cx
    }

    /// Steps 2 to 5. Approval follows the hooks, so a person approves the rewritten arguments.
    ///
    /// `owns_run` is false if the call shares the journal of another that is running.
    async fn approve_and_invoke(
        &self,
        found: &Found,
        arguments: Given<'_>,
        mut cx: Context,
        owns_run: bool,
    ) -> Result<Output, ToolError> {
        let spec = found.spec();
        let mut approved = Ok(());
        let arguments = match arguments {
            Given::Unparsed(_) if !self.reads_arguments(found, &cx) => arguments,
            arguments => {
                let mut arguments = arguments.into_value()?;
                if !self.hooks.is_empty() {
                    Box::pin(self.run_before_hooks(spec, &mut arguments, &mut cx)).await?;
                }
                let arguments = spec.admit(Arguments::try_from(arguments)?)?;
                approved = found.approval.check(spec, &arguments, &cx);
                if matches!(spec.source(), Source::Native | Source::Agent) {
                    cx.keep_details(spec.name(), &arguments.0);
                }
                Given::Parsed(arguments.0)
            }
        };

        if owns_run {
            enforce_across_reloads(approved, spec, &cx)?;
        } else {
            approved?;
        }
        invoke(&*found.tool, arguments, &cx).await
    }

    /// Whether anything but the tool may look at the arguments. The tool must then get them as that
    /// has understood them, and not as text, which another parser may read differently.
    fn reads_arguments(&self, found: &Found, cx: &Context) -> bool {
        !self.hooks.is_empty()
            || found.spec().argument_rules.is_some()
            || found.approval.applies_to(found.spec())
            || self
                .audit
                .as_ref()
                .is_some_and(|audit| audit.shows_arguments())
            || !cx.journal.is_carried_by_server()
    }

    /// Whether anything but the client of an MCP request may look at the result.
    #[cfg(feature = "client")]
    fn reads_result(&self, spec: &ToolSpec, cx: &Context) -> bool {
        let journal = &cx.journal;
        let is_request =
            journal.is_carried_by_server() && journal.is_outermost() && !journal.is_running();
        !is_request
            || !self.hooks.is_empty()
            || spec.output_schema().is_some()
            || self.shared.redactor.has_anything_to_redact()
    }

    /// Step 2: runs the `before` hooks in the order in which they were added, until one fails.
    async fn run_before_hooks(
        &self,
        spec: &ToolSpec,
        arguments: &mut Value,
        cx: &mut Context,
    ) -> Result<(), ToolError> {
        for hooks in self.hooks.iter() {
            cx.keep_details(spec.name(), arguments);
            guard_hook(spec, hooks.before(spec, arguments, cx)).await??;
        }

        // If a hook has asked a question that is still open, the call is suspended, even if the
        // hook ignored the error that told it so.
        if !cx.journal.open_waits().is_empty() {
            return Err(Unanswered::Pending.into());
        }
        Ok(())
    }

    /// Runs the `after` hooks in reverse order. A panic in one fails the call and skips the rest.
    async fn run_after_hooks(&self, spec: &ToolSpec, outcome: &mut Outcome, cx: &Context) {
        for hooks in self.hooks.iter().rev() {
            if let Err(error) = guard_hook(spec, hooks.after(spec, outcome, cx)).await {
                *outcome = Outcome::Failed(error);
                return;
            }
        }
    }
}

/// Turns a panic in a hook into an error.
async fn guard_hook<T>(spec: &ToolSpec, hook: impl Future<Output = T>) -> Result<T, ToolError> {
    AssertUnwindSafe(hook)
        .catch_unwind()
        .await
        .map_err(|panic| {
            ToolError::panicked(
                format_args!("a hook on `{}`", spec.name()),
                panic_message(&*panic),
            )
        })
}

/// Steps 4 and 5: calls the tool itself, within its timeout and a panic guard.
async fn invoke(tool: &dyn Tool, arguments: Given<'_>, cx: &Context) -> Result<Output, ToolError> {
    let spec = tool.spec();
    // The async block puts the code that runs before the tool returns its future inside the guard.
    let call = AssertUnwindSafe(async { start(tool, arguments, cx)?.await }).catch_unwind();
    tokio::select! {
        biased;
        result = call => match result {
            Ok(result) => result.and_then(|output| spec.check_output(output)),
            Err(panic) => Err(ToolError::panicked(quoted(spec.name()), panic_message(&*panic))),
        },
        error = time_out(spec, cx) => Err(error),
    }
}

fn start<'a>(
    tool: &'a dyn Tool,
    arguments: Given<'a>,
    cx: &'a Context,
) -> Result<BoxFuture<'a, Result<Output, ToolError>>, ToolError> {
    if let Given::Unparsed(text) = arguments
        && let Some(running) = tool.call_unparsed(text, cx)
    {
        return Ok(running);
    }
    let arguments = Arguments::try_from(arguments.into_value()?)?;
    Ok(tool.call(arguments, cx.clone()))
}

/// Runs a tool under its own journal, with steps 4 and 5 only.
pub(super) async fn invoke_alone(tool: &dyn Tool, arguments: Given<'_>, cx: Context) -> Outcome {
    let call = |cx| async move { invoke(tool, arguments, &cx).await };
    supervise(tool.spec(), cx, call).await
}

/// Waits for the tool's timeout, cancels the call, and returns the error for it.
///
/// It never returns if the tool has no timeout, or if the journal has to end the call instead.
async fn time_out(spec: &ToolSpec, cx: &Context) -> ToolError {
    let Some(limit) = spec.timeout() else {
        return std::future::pending().await;
    };
    tokio::time::sleep(limit).await;

    let message = format!(
        "`{}` did not finish within its timeout of {limit:?}",
        spec.name()
    );
    let error = ToolError::of(ErrorKind::Timeout, message);

    // A call that has steps to undo is ended by its journal, which first lets a step in flight
    // finish.
    if cx.journal.has_anything_to_clean_up() {
        cx.journal.interrupt(error);
        return std::future::pending().await;
    }
    cx.cancellation().cancel();
    error
}

impl dyn Tool {
    /// Calls this tool on its own, as the anonymous caller.
    ///
    /// The call has its timeout and a panic guard, and can suspend. With no toolkit there are no
    /// access rules, hooks, approval rules, audit or metrics.
    pub async fn execute(&self, arguments: Value) -> Outcome {
        self.execute_with(arguments, Context::default()).await
    }

    /// Calls this tool outside any toolkit, with a [`Context`] that can carry a caller, a
    /// cancellation token, a receiver of progress, and the answers to earlier questions.
    ///
    /// The call has its timeout and a panic guard, but no access rules, hooks, approval rules,
    /// audit or metrics.
    pub async fn execute_with(&self, arguments: Value, cx: Context) -> Outcome {
        let cx = cx.for_new_call(&arguments);
        invoke_alone(self, Given::Parsed(arguments), cx).await
    }
}

impl Tools for Toolkit {
    fn has(&self, name: &str) -> bool {
        self.get(&self.served_name(name)).is_some()
    }

    fn target(&self, name: &str) -> Target {
        // A tool that is missing now may have been there when an earlier run called it.
        let recovery = self
            .get(&self.served_name(name))
            .map_or(Recovery::Fail, |tool| Recovery::of(tool.spec()));

        // The tool is looked up again at each call, since it may have been replaced or removed.
        let toolkit_and_name = Arc::new((self.without_task(), name.to_owned()));
        let callee = move |arguments, cx| -> BoxFuture<'static, _> {
            let toolkit_and_name = toolkit_and_name.clone();
            Box::pin(async move {
                let (toolkit, name) = &*toolkit_and_name;
                let name = toolkit.served_name(name);
                toolkit.find_and_run(&name, arguments, cx).await
            })
        };

        Target {
            name: name.to_owned(),
            is_named: true,
            recovery,
            callee: Arc::new(callee),
        }
    }
}
