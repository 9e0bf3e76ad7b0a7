//! The path of every call, from any consumer to any source.
//!
//! A rule that only some calls pass is no rule, so there is one path, and this file is all of it.
//! The steps stand in the order in which a call meets them:
//!
//! 1. **Access.** The tool is looked up in the caller's view of the toolkit.
//! 2. **Hooks.** The program's `before` hooks may rewrite the arguments or refuse the call.
//! 3. **Approval.** The approval rules may suspend the call until a person agrees.
//! 4. **Timeout** and 5. **panic guard.** The tool runs inside both, and the `after` hooks follow.
//! 6. **Audit** and 7. **metrics.** The call is reported, even if its caller has hung up.
//!
//! Steps 2 to 5 run under the call's journal, so that each of them can ask a question.
//!
//! Reading a resource and getting a prompt take the same path without steps 2 and 3, since hooks
//! and approval rules name tools. They are at the end of the file.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt as _;
use serde_json::Value;
use tracing::Instrument as _;

use super::Toolkit;
use super::report::{CallReport, Missing, Subject};
use super::resources::Primitive;
use super::skills::Skill;
use crate::auth::Caller;
use crate::support::error::panic_message;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::trace;
use crate::tool::binding::run_blocking;
use crate::tool::journal::{OnWait, Recovery, Target, Tools};
use crate::tool::{
    Arguments, Context, ErrorKind, Outcome, Output, Source, Tool, ToolError, ToolSpec, Unanswered,
    supervise,
};

impl Toolkit {
    /// Calls a tool as the anonymous caller.
    ///
    /// Every way that the call can end is an [`Outcome`]. An unknown name, arguments that do not
    /// fit, a refusal, a timeout and a panic each give [`Outcome::Failed`] with their own
    /// [`ErrorKind`]. A question gives [`Outcome::Suspended`].
    pub async fn execute(&self, name: &str, arguments: Value) -> Outcome {
        self.execute_with(name, arguments, Context::default()).await
    }

    /// Calls a tool with a caller, cancellation, progress or the answers to earlier questions.
    ///
    /// It ends in the same ways as [`execute`](Self::execute). Given the context of a durable tool
    /// or handler, the call is a part of that one, as with [`Context::call`].
    pub async fn execute_with(&self, name: &str, arguments: Value, cx: Context) -> Outcome {
        if cx.journal.is_running() && cx.journal.is_durable() {
            // The journal records the call, and makes it through `find_and_run`.
            return Box::pin(cx.call_nested(self.target(name), arguments, OnWait::Block)).await;
        }
        let cx = cx.for_new_call(&arguments);
        self.find_and_run(name, arguments, cx).await
    }

    pub(super) async fn find_and_run(&self, name: &str, arguments: Value, cx: Context) -> Outcome {
        match self.find_for(name, cx.caller()) {
            Ok(tool) => self.run(&*tool, arguments, cx).await,
            Err(error) => Outcome::Failed(error),
        }
    }

    /// Turns a call made through the search into the real one, so that all that follows sees the
    /// real tool.
    pub(crate) fn unwrap_call(&self, name: &mut String, arguments: &mut Value) {
        if self.view.search.is_some() {
            self.catalog()
                .front
                .iter()
                .for_each(|front| front.unwrap(name, arguments));
        }
    }

    /// Step 1: finds the tool that `caller` wants to call, and reports a refusal.
    ///
    /// A view has only the tools that its caller may use, so one that is forbidden is unknown.
    pub(crate) fn find_for(&self, name: &str, caller: &Caller) -> Result<Arc<dyn Tool>, ToolError> {
        self.find(name)
            .inspect_err(|_| self.report_refusal(Missing::Tool, name, caller))
    }

    /// Finds a tool and reports nothing. It is for a call that has passed step 1 before.
    pub(crate) fn find(&self, name: &str) -> Result<Arc<dyn Tool>, ToolError> {
        let catalog = self.catalog();
        catalog.get(name).cloned().ok_or_else(|| {
            let hint = did_you_mean(name, catalog.names());
            ToolError::of(
                ErrorKind::UnknownTool,
                format!("unknown tool {}{hint}", quoted(name)),
            )
        })
    }

    /// Takes a call through steps 2 to 7.
    pub(crate) async fn run(&self, tool: &dyn Tool, arguments: Value, cx: Context) -> Outcome {
        let spec = tool.spec();
        let span = trace::execute_tool(spec.name(), spec.source().as_str());
        let call = pin!(async {
            let report = CallReport::start(self, Subject::Tool(spec), &arguments, &cx);
            let hooks_cx = (!self.hooks.is_empty()).then(|| cx.clone());

            let cx = self.equip(spec, cx);
            let mut outcome =
                supervise(spec, cx, |cx| self.approve_and_invoke(tool, arguments, cx)).await;
            if let Some(cx) = hooks_cx {
                // Hooks are boxed, so that the future of a call without any stays small.
                Box::pin(self.run_after_hooks(spec, &mut outcome, &cx)).await;
            }

            // Steps 6 and 7. If this future is dropped earlier, the call is reported as abandoned.
            report.finish(&outcome);
            outcome
        });
        let outcome = call.instrument(span.clone()).await;
        if let Outcome::Failed(error) = &outcome {
            trace::record_failure(&span, error.kind());
        }
        outcome
    }

    /// Gives a call its ways back to this toolkit.
    fn equip(&self, spec: &ToolSpec, mut cx: Context) -> Context {
        cx.resource_updates = Some(self.shared.updates.clone());
        if spec.source() == Source::Agent {
            cx.delegation.toolkit = Some(Arc::new(self.clone()));
        }
        if !cx.journal.is_running() {
            cx.journal
                .log()
                .set_limit(self.shared.settings.limits.journal_bytes);
            if spec.source() == Source::Native {
                cx.journal.set_tools(Arc::new(self.clone()));
            }
        }
        cx
    }

    /// Steps 2 to 5. A person approves the arguments as the hooks have left them.
    async fn approve_and_invoke(
        &self,
        tool: &dyn Tool,
        mut arguments: Value,
        cx: Context,
    ) -> Result<Output, ToolError> {
        let spec = tool.spec();
        if !self.hooks.is_empty() {
            Box::pin(self.run_before_hooks(spec, &mut arguments, &cx)).await?;
        }
        let arguments = Arguments::try_from(arguments)?;
        self.shared.settings.approval.check(spec, &arguments, &cx)?;
        invoke(tool, arguments, cx).await
    }

    async fn run_before_hooks(
        &self,
        spec: &ToolSpec,
        arguments: &mut Value,
        cx: &Context,
    ) -> Result<(), ToolError> {
        for hooks in self.hooks.iter() {
            guard_hook(spec, hooks.before(spec, arguments, cx)).await??;
        }
        // A hook's open question stops the call, whatever the hook did with its error.
        if !cx.journal.open_waits().is_empty() {
            return Err(Unanswered::Pending.into());
        }
        Ok(())
    }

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
            let message = format!(
                "a hook on `{}` panicked: {}",
                spec.name(),
                panic_message(&*panic)
            );
            ToolError::of(ErrorKind::Panic, message)
        })
}

/// Steps 4 and 5: calls the tool itself, within its timeout and a panic guard.
async fn invoke(tool: &dyn Tool, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
    let spec = tool.spec();
    // The async block also guards what a tool does before it returns its future.
    let call = AssertUnwindSafe(async { tool.call(arguments, cx.clone()).await }).catch_unwind();
    tokio::select! {
        biased;
        result = call => result.unwrap_or_else(|panic| {
            let message = format!("`{}` panicked: {}", spec.name(), panic_message(&*panic));
            Err(ToolError::of(ErrorKind::Panic, message))
        }),
        error = time_out(spec, &cx) => Err(error),
    }
}

/// Waits for the tool's timeout, and stops the call. It never returns for a tool that has none.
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
    // A call with undos is ended by its journal, which lets a step in flight finish first.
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

    /// Calls this tool on its own, with a caller, cancellation, progress or the answers to earlier
    /// questions.
    pub async fn execute_with(&self, arguments: Value, cx: Context) -> Outcome {
        let cx = cx.for_new_call(&arguments);
        match Arguments::try_from(arguments) {
            Ok(arguments) => supervise(self.spec(), cx, |cx| invoke(self, arguments, cx)).await,
            Err(error) => Outcome::Failed(error),
        }
    }
}

impl Tools for Toolkit {
    fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    fn target(&self, name: &str) -> Target {
        // A tool that is missing now may have been there when an earlier run called it.
        let recovery = self
            .get(name)
            .map_or(Recovery::Fail, |tool| Recovery::of(tool.spec()));
        let called = Arc::new((self.without_task(), name.to_owned()));
        let callee = move |arguments, cx| -> futures_util::future::BoxFuture<'static, _> {
            let called = called.clone();
            Box::pin(async move {
                let (toolkit, name) = &*called;
                toolkit.find_and_run(name, arguments, cx).await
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

/// The path of resources and prompts.
impl Toolkit {
    /// Step 1 for a prompt.
    pub(crate) fn find_prompt(
        &self,
        name: &str,
        caller: &Caller,
    ) -> Result<Arc<Primitive>, ToolError> {
        let prompt = self.catalog().primitives.prompt(name).cloned();
        prompt.inspect_err(|_| self.report_refusal(Missing::Prompt, name, caller))
    }

    /// Step 1 for a resource. It also gives the arguments that `uri` holds.
    pub(crate) fn find_resource(
        &self,
        uri: &str,
        caller: &Caller,
    ) -> Option<(Arc<Primitive>, Value)> {
        let catalog = self.catalog();
        let Some((resource, arguments)) = catalog.primitives.reader(uri) else {
            self.report_refusal(Missing::Resource, uri, caller);
            return None;
        };
        Some((resource.clone(), arguments))
    }

    /// Steps 4 to 7 for the prompt or the resource that was found under `name_or_uri`.
    pub(crate) async fn run_primitive(
        &self,
        primitive: &Primitive,
        name_or_uri: &str,
        arguments: Value,
        cx: Context,
    ) -> Outcome {
        let cx = cx.for_new_call(&arguments);
        let report = CallReport::start(self, Subject::of(primitive, name_or_uri), &arguments, &cx);
        let outcome = match Arguments::try_from(arguments) {
            Ok(arguments) => {
                let tool = &*primitive.tool;
                supervise(tool.spec(), cx, |cx| invoke(tool, arguments, cx)).await
            }
            Err(error) => Outcome::Failed(error),
        };
        report.finish(&outcome);
        outcome
    }

    /// Reads a skill's file as a resource. Returns `None` if `uri` names no such file.
    pub(crate) async fn read_skill_file(
        &self,
        uri: &str,
        caller: &Caller,
    ) -> Result<Option<Value>, ToolError> {
        let Some((skill, path)) = self.catalog().skill_at(uri) else {
            return Ok(None);
        };
        let listed_as = format!("skill://{}", skill.name());
        let subject = Subject::Resource {
            uri,
            listed_as: Some(&listed_as),
        };
        let report = CallReport::new(self, subject, caller);
        let limit = self.shared.settings.limits.skill_bytes;
        let contents = run_blocking(move || Ok(Skill::to_contents(&skill, &path, limit))).await;
        match &contents {
            Ok(Some(_)) => report.finish(&Outcome::Done(Output::default())),
            // The URI may still be that of an ordinary resource, which is reported in its turn.
            Ok(None) => report.discard(),
            Err(error) => {
                let copy = ToolError::of(error.kind(), error.message());
                report.finish(&Outcome::Failed(copy));
            }
        }
        contents
    }
}
