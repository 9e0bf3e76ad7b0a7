//! Reports each call to the audit and to the metrics, once and however it ends.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::metrics::outcome_name;
use super::resources::{List, Primitive};
use super::{AuditEvent, Metric, Toolkit};
use crate::auth::Caller;
use crate::support::messages::clip;
use crate::tool::{Answer, Context, Outcome, ToolSpec};

/// A caller chooses the names that it asks for, so the audit shows only this many characters.
const LONGEST_NAME: usize = 128;
const LONGEST_URI: usize = 2048;

/// What a caller has asked for.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Tool(&'a ToolSpec),
    Resource {
        uri: &'a str,
        listed_as: Option<&'a str>,
    },
    Prompt {
        name: &'a str,
    },
}

/// What a caller has asked for and does not have.
#[derive(Clone, Copy)]
pub(super) enum Missing {
    Tool,
    Resource,
    Prompt,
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

/// A call under way. If this is dropped before it is finished, the call is reported as abandoned.
pub(super) struct CallReport<'a> {
    toolkit: &'a Toolkit,
    subject: Subject<'a>,
    caller: Caller,
    /// The arguments as the caller gave them, if the audit shows arguments.
    arguments: Option<Box<Value>>,
    started: Instant,
    is_closed: bool,
}

impl<'a> CallReport<'a> {
    pub(super) fn new(toolkit: &'a Toolkit, subject: Subject<'a>, caller: &Caller) -> Self {
        Self {
            toolkit,
            subject,
            caller: caller.clone(),
            arguments: None,
            started: Instant::now(),
            is_closed: false,
        }
    }

    /// Starts the report of the call `cx`, and audits the approvals that it resumes with.
    pub(super) fn start(
        toolkit: &'a Toolkit,
        subject: Subject<'a>,
        arguments: &Value,
        cx: &Context,
    ) -> Self {
        let mut report = Self::new(toolkit, subject, cx.caller());
        if let Some(audit) = &toolkit.audit {
            if !cx.journal.is_running() {
                let name = clip(subject.name(), LONGEST_URI);
                toolkit.audit_decisions(&name, &cx.journal.fresh_decisions(), cx.caller());
            }
            if audit.shows_arguments() {
                report.arguments = Some(Box::new(arguments.clone()));
            }
        }
        report
    }

    pub(super) fn finish(mut self, outcome: &Outcome) {
        self.close(Some(outcome));
    }

    /// Reports nothing.
    pub(super) fn discard(mut self) {
        self.is_closed = true;
    }

    fn close(&mut self, outcome: Option<&Outcome>) {
        self.is_closed = true;
        let elapsed = self.started.elapsed();
        self.audit(outcome, elapsed);
        self.count(outcome, elapsed);
    }

    fn audit(&self, outcome: Option<&Outcome>, elapsed: Duration) {
        let Some(audit) = &self.toolkit.audit else {
            return;
        };
        let name = clip(self.subject.name(), LONGEST_URI);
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

    fn count(&self, outcome: Option<&Outcome>, elapsed: Duration) {
        let caller = &self.caller;
        self.toolkit.metrics().record(match self.subject {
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
        });
    }
}

impl Drop for CallReport<'_> {
    fn drop(&mut self) {
        if !self.is_closed {
            self.close(None);
        }
    }
}

impl Toolkit {
    /// Reports that `caller` has asked for something that its view does not have.
    pub(super) fn report_refusal(&self, missing: Missing, name: &str, caller: &Caller) {
        let (metric, kind, longest) = match missing {
            Missing::Tool => (Metric::UnknownTool, "call", LONGEST_NAME),
            Missing::Resource => (Metric::UnknownResource, "resource", LONGEST_URI),
            Missing::Prompt => (Metric::UnknownPrompt, "prompt", LONGEST_NAME),
        };
        self.metrics().record(metric);
        if let Some(audit) = &self.audit {
            audit.emit(&AuditEvent::new(
                kind,
                caller,
                &clip(name, longest),
                "refused",
            ));
        }
    }

    /// Audits a person's answers to the approvals that `asker`, a tool or an agent, has asked for.
    pub(crate) fn audit_decisions(&self, asker: &str, decisions: &[Answer], caller: &Caller) {
        let Some(audit) = &self.audit else { return };
        for answer in decisions {
            let outcome = if answer.is_ok() {
                "approved"
            } else {
                "declined"
            };
            let mut event = AuditEvent::new("approval", caller, asker, outcome);
            event.request = Some(answer.id());
            audit.emit(&event);
        }
    }

    /// Audits what an operator has done to `subject`, which is a task's id or a server's name.
    pub(crate) fn audit_operator(&self, operator: &Caller, outcome: &'static str, subject: &str) {
        if let Some(audit) = &self.audit {
            audit.emit(&AuditEvent::new("operator", operator, subject, outcome));
        }
    }
}
