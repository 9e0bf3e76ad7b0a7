//! A record of who called what, and of who approved it.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::Value;

use super::metrics::outcome_name;
use super::{Metric, Toolkit};
use crate::auth::Caller;
use crate::support::error::shield;
use crate::tool::{Answer, Context, Outcome, Tool, ToolError};

/// Where the audit events of an app go. With authentication on, they are logged by default.
///
/// ```
/// use toolnexus::{App, Audit};
///
/// let app = App::default().audit(Audit::to(|event| eprintln!("{:?} {} {}", event.caller, event.tool, event.outcome)));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Audit {
    sink: Option<Arc<Sink>>,
    has_arguments: bool,
}

type Sink = dyn Fn(&AuditEvent<'_>) + Send + Sync;

/// A call that has ended or stopped at a question, or a decision on an approval.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuditEvent<'a> {
    /// `call`, `approval`, or `operator` for what an operator does in the console.
    pub kind: &'static str,
    /// The caller's name, unless they are anonymous.
    pub caller: Option<&'a str>,
    /// The tool's name, or the path of an agent whose handler asked for the approval. For an operator,
    /// the id of another caller's task or the name of a server.
    pub tool: &'a str,
    /// Of a call `done`, `failed`, `suspended`, `abandoned`, or `refused` if its caller has no such
    /// tool. Of an approval `approved` or `declined`. Of an operator `answered`, `canceled` or `reconnected`.
    pub outcome: &'static str,
    /// The id of the request that a call stopped at, or that was decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<&'a str>,
    /// How long a call ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elapsed_ms: Option<u64>,
    /// A call's arguments, if they are asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<&'a Value>,
}

impl Audit {
    /// Logs each event as JSON, at the level `info` and under the target `toolnexus::audit`.
    pub fn log() -> Self {
        Self::to(|event| tracing::info!(target: "toolnexus::audit", "audit {}", crate::support::json::to_json(event)))
    }

    /// Passes each event to `callback`, which must not block.
    pub fn to(callback: impl Fn(&AuditEvent<'_>) + Send + Sync + 'static) -> Self {
        Self { sink: Some(Arc::new(callback)), has_arguments: false }
    }

    /// Makes no events.
    pub fn off() -> Self {
        Self { sink: None, has_arguments: false }
    }

    /// Adds each call's arguments, which may be private.
    pub fn with_arguments(self) -> Self {
        Self { has_arguments: true, ..self }
    }

    fn emit(&self, event: &AuditEvent<'_>) {
        self.sink.iter().for_each(|sink| shield("the audit", || sink(event)));
    }
}

impl std::fmt::Debug for Audit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Audit").field("has_arguments", &self.has_arguments).finish_non_exhaustive()
    }
}

fn event<'a>(kind: &'static str, caller: &'a Caller, tool: &'a str, outcome: &'static str) -> AuditEvent<'a> {
    AuditEvent { kind, caller: caller.name(), tool, outcome, request: None, elapsed_ms: None, arguments: None }
}

/// Emits when it is dropped, so that a call whose caller hangs up has its event too.
struct Entry<'a> {
    audit: &'a Audit,
    event: AuditEvent<'a>,
    request: Option<String>,
    started: Instant,
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        let elapsed_ms = self.started.elapsed().as_millis().try_into().ok();
        self.audit.emit(&AuditEvent { elapsed_ms, request: self.request.as_deref(), ..self.event.clone() });
    }
}

impl Toolkit {
    pub(crate) fn audited(&self, audit: Audit) -> Self {
        Self { audit: audit.sink.is_some().then(|| audit.into()), ..self.clone() }
    }

    /// The tool that `caller` means to call.
    pub(crate) fn find_for(&self, name: &str, caller: &Caller) -> Result<Arc<dyn Tool>, ToolError> {
        let refused = |audit: &Arc<Audit>| {
            audit.emit(&event("call", caller, &crate::support::messages::clip(name, 128), "refused"))
        };
        self.find(name).inspect_err(|_| {
            self.metrics().record(Metric::UnknownTool);
            self.audit.iter().for_each(refused);
        })
    }

    pub(crate) fn audit_decisions(&self, tool: &str, decisions: &[Answer], caller: &Caller) {
        for (audit, answer) in self.audit.iter().flat_map(|audit| std::iter::repeat(audit).zip(decisions)) {
            let outcome = if answer.is_ok() { "approved" } else { "declined" };
            audit.emit(&AuditEvent { request: Some(answer.id()), ..event("approval", caller, tool, outcome) });
        }
    }

    pub(crate) fn audit_operator(&self, operator: &Caller, outcome: &'static str, subject: &str) {
        self.audit.iter().for_each(|audit| audit.emit(&event("operator", operator, subject, outcome)));
    }

    pub(super) async fn run_audited(&self, audit: &Audit, tool: &dyn Tool, arguments: Value, cx: Context) -> Outcome {
        let (name, caller, shown) =
            (tool.spec().name(), cx.caller().clone(), audit.has_arguments.then(|| arguments.clone()));
        if !cx.journal.is_running() {
            self.audit_decisions(name, &cx.journal.fresh_decisions(), &caller);
        }
        let event = AuditEvent { arguments: shown.as_ref(), ..event("call", &caller, name, "abandoned") };
        let mut entry = Entry { audit, event, request: None, started: Instant::now() };
        let outcome = self.run_with_hooks(tool, arguments, cx).await;
        entry.event.outcome = outcome_name(Some(&outcome));
        if let Outcome::Suspended(suspension) = &outcome {
            entry.request = Some(suspension.request().id().to_owned());
        }
        outcome
    }
}
