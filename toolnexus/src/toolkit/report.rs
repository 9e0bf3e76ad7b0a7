//! Reports each call to the audit and to the metrics, once and however it ends.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::metrics::outcome_name;
use super::resources::{List, Primitive};
use super::{AuditEvent, Metric, Toolkit};
use crate::auth::Caller;
use crate::support::messages::{clip, quoted};
use crate::tool::journal::Waits;
use crate::tool::{Context, Given, Outcome, ToolSpec};

// A caller chooses the names and URIs that it asks for, so the audit truncates them.
const MAX_NAME_CHARS: usize = 128;
const MAX_URI_CHARS: usize = 2048;
const MAX_REASON_CHARS: usize = 500;

/// The tool, resource or prompt that a caller has asked for.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Tool(&'a ToolSpec),
    Resource {
        uri: &'a str,
        /// The URI or template under which the resource is listed, if it is listed.
        listed_as: Option<&'a str>,
    },
    Prompt {
        name: &'a str,
    },
}

/// The kind of thing that a caller has asked for and that their view does not have.
#[derive(Clone, Copy)]
pub(super) enum Missing {
    Tool,
    Resource,
    Prompt,
}

impl Missing {
    fn metric(self) -> Metric<'static> {
        match self {
            Self::Tool => Metric::UnknownTool,
            Self::Resource => Metric::UnknownResource,
            Self::Prompt => Metric::UnknownPrompt,
        }
    }

    fn audit_kind(self) -> &'static str {
        match self {
            Self::Tool => "call",
            Self::Resource => "resource",
            Self::Prompt => "prompt",
        }
    }

    fn max_name_chars(self) -> usize {
        match self {
            Self::Tool | Self::Prompt => MAX_NAME_CHARS,
            Self::Resource => MAX_URI_CHARS,
        }
    }
}

impl<'a> Subject<'a> {
    pub(super) fn of(primitive: &'a Primitive, name_or_uri: &'a str) -> Self {
        if primitive.list == List::Prompts {
            return Self::Prompt { name: name_or_uri };
        }
        // A server may be asked for a URI that none of its entries covers.
        let is_listed = primitive.arguments_for(name_or_uri).is_some();
        Self::Resource {
            uri: name_or_uri,
            listed_as: is_listed.then(|| primitive.key()),
        }
    }

    fn audit_kind(self) -> &'static str {
        match self {
            Self::Tool(_) => "call",
            Self::Resource { .. } => "resource",
            Self::Prompt { .. } => "prompt",
        }
    }

    fn name(self) -> &'a str {
        match self {
            Self::Tool(spec) => spec.name(),
            Self::Resource { uri, .. } => uri,
            Self::Prompt { name } => name,
        }
    }
}

/// Reports one call. If it is dropped before it is finished, the call is reported as abandoned.
pub(super) struct CallReport<'a> {
    toolkit: &'a Toolkit,
    subject: Subject<'a>,
    caller: Caller,
    /// The arguments as the caller gave them, if the audit shows arguments.
    arguments: Option<Box<Value>>,
    started: Instant,
    /// Whether the report has been made or discarded, so that dropping it does nothing.
    is_reported: bool,
}

impl<'a> CallReport<'a> {
    pub(super) fn new(toolkit: &'a Toolkit, subject: Subject<'a>, caller: &Caller) -> Self {
        Self {
            toolkit,
            subject,
            caller: caller.clone(),
            arguments: None,
            started: Instant::now(),
            is_reported: false,
        }
    }

    /// Starts the report of the call `cx`, and audits the approvals that it resumes with.
    pub(super) fn start(
        toolkit: &'a Toolkit,
        subject: Subject<'a>,
        arguments: &Given<'_>,
        cx: &Context,
    ) -> Self {
        let mut report = Self::new(toolkit, subject, cx.caller());
        if let Some(audit) = &toolkit.audit {
            if !cx.journal.is_running() {
                let name = clip(subject.name(), MAX_URI_CHARS);
                toolkit.audit_decisions(&name, cx);
            }
            if audit.shows_arguments() {
                report.arguments = Some(Box::new(arguments.to_value()));
            }
        }
        report
    }

    pub(super) fn caller(&self) -> &Caller {
        &self.caller
    }

    pub(super) fn finish(mut self, outcome: &Outcome) {
        self.report(Some(outcome));
    }

    /// Drops the report without reporting anything.
    pub(super) fn discard(mut self) {
        self.is_reported = true;
    }

    /// Reports the call. An `outcome` of `None` means that it was abandoned.
    fn report(&mut self, outcome: Option<&Outcome>) {
        self.is_reported = true;
        // A run that only finds another program's approval still open is no news.
        if outcome
            .and_then(Outcome::waits)
            .is_some_and(Waits::is_repeated_poll)
        {
            return;
        }
        let elapsed = self.started.elapsed();
        self.emit_audit_event(outcome, elapsed);
        self.record_metric(outcome, elapsed);
    }

    fn emit_audit_event(&self, outcome: Option<&Outcome>, elapsed: Duration) {
        let Some(audit) = &self.toolkit.audit else {
            return;
        };
        let name = clip(self.subject.name(), MAX_URI_CHARS);
        let mut event = AuditEvent::new(
            self.subject.audit_kind(),
            &self.caller,
            &name,
            outcome_name(outcome),
        );
        event.elapsed_ms = elapsed.as_millis().try_into().ok();
        event.arguments = self.arguments.as_deref();
        if let Some(Outcome::Suspended(suspension)) = outcome {
            event.request = Some(suspension.request().id());
        }
        audit.emit(&event);
    }

    fn record_metric(&self, outcome: Option<&Outcome>, elapsed: Duration) {
        let caller = &self.caller;
        let metric = match self.subject {
            Subject::Tool(tool) => Metric::ToolCall {
                tool,
                caller,
                outcome,
                elapsed,
            },
            Subject::Resource { uri, listed_as } => Metric::ResourceRead {
                uri,
                listed_as,
                caller,
                outcome,
                elapsed,
            },
            Subject::Prompt { name } => Metric::PromptGet {
                name,
                caller,
                outcome,
                elapsed,
            },
        };
        self.toolkit.metrics().record(metric);
    }
}

impl Drop for CallReport<'_> {
    fn drop(&mut self) {
        if !self.is_reported {
            self.report(None);
        }
    }
}

impl Toolkit {
    /// Reports that `caller` has asked for something that its view does not have.
    pub(super) fn report_refusal(&self, missing: Missing, name: &str, caller: &Caller) {
        self.metrics().record(missing.metric());
        tracing::info!(
            caller = caller.name(),
            "the call of {} failed: the caller has no such tool, resource or prompt",
            quoted(name)
        );
        if let Some(audit) = &self.audit {
            let name = clip(name, missing.max_name_chars());
            audit.emit(&AuditEvent::new(
                missing.audit_kind(),
                caller,
                &name,
                "refused",
            ));
        }
    }

    /// Audits the decisions that have been taken since the last run of `cx`, on the approvals that
    /// `asker`, a tool or an agent, has asked for.
    pub(crate) fn audit_decisions(&self, asker: &str, cx: &Context) {
        let Some(audit) = &self.audit else { return };
        let requester = cx.caller();
        for (answer, by) in cx.journal.fresh_decisions() {
            let outcome = if answer.is_ok() {
                "approved"
            } else {
                "declined"
            };
            let reason = answer.reason().map(|reason| clip(reason, MAX_REASON_CHARS));

            let mut event = AuditEvent::new("approval", requester, asker, outcome);
            event.request = Some(answer.id());
            if let Some(by) = by.as_deref().filter(|by| *by != requester.display_name()) {
                event.caller = Some(by);
                event.requester = requester.name();
                // The caller's own reason is free text from a conversation, so it is left out.
                event.reason = reason.as_deref();
            }
            audit.emit(&event);
        }
    }

    /// Emits an event that is no part of a call. Its `tool` and `reason` are truncated, since a
    /// caller may have chosen them.
    pub(crate) fn audit(&self, event: &AuditEvent<'_>) {
        if let Some(audit) = &self.audit {
            let tool = clip(event.tool, MAX_NAME_CHARS);
            let reason = event.reason.map(|reason| clip(reason, MAX_REASON_CHARS));
            audit.emit(&AuditEvent {
                tool: &tool,
                reason: reason.as_deref(),
                ..event.clone()
            });
        }
    }

    /// Audits what an operator has done to `subject`, which is a task's id or a server's name.
    pub(crate) fn audit_operator(&self, operator: &Caller, outcome: &'static str, subject: &str) {
        if let Some(audit) = &self.audit {
            audit.emit(&AuditEvent::new("operator", operator, subject, outcome));
        }
    }
}
