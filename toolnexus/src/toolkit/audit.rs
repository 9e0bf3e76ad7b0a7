//! A record of who called what, and of who approved it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::auth::Caller;
use crate::support::error::shield;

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

/// One line of the audit: a call, a read of a resource or a request for a prompt that has ended or
/// stopped at a question, a decision on an approval, or an action of an operator.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuditEvent<'a> {
    /// `call` for a tool, `resource`, `prompt`, `approval`, or `operator` for what an operator does
    /// in the console.
    pub kind: &'static str,
    /// The caller's name, unless they are anonymous.
    pub caller: Option<&'a str>,
    /// The name of the tool or the prompt, or the URI of the resource. For an approval that a
    /// handler asked for, it is the agent's path. For an operator, it is the id of another caller's
    /// task or the name of a server.
    pub tool: &'a str,
    /// For a call, a resource or a prompt it is `done`, `failed`, `suspended`, `abandoned`, or
    /// `refused` if the caller has no such thing. For an approval it is `approved` or `declined`.
    /// For an operator it is `answered`, `canceled` or `reconnected`.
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
        Self::to(
            |event| tracing::info!(target: "toolnexus::audit", "audit {}", crate::support::json::to_json(event)),
        )
    }

    /// Passes each event to `callback`, which must not block.
    pub fn to(callback: impl Fn(&AuditEvent<'_>) + Send + Sync + 'static) -> Self {
        Self {
            sink: Some(Arc::new(callback)),
            has_arguments: false,
        }
    }

    /// Makes no events.
    pub fn off() -> Self {
        Self {
            sink: None,
            has_arguments: false,
        }
    }

    /// Adds each call's arguments, which may be private.
    pub fn with_arguments(self) -> Self {
        Self {
            has_arguments: true,
            ..self
        }
    }

    pub(super) fn is_on(&self) -> bool {
        self.sink.is_some()
    }

    pub(super) fn shows_arguments(&self) -> bool {
        self.has_arguments
    }

    pub(super) fn emit(&self, event: &AuditEvent<'_>) {
        if let Some(sink) = &self.sink {
            shield("the audit", || sink(event));
        }
    }
}

impl std::fmt::Debug for Audit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Audit")
            .field("has_arguments", &self.has_arguments)
            .finish_non_exhaustive()
    }
}

impl<'a> AuditEvent<'a> {
    pub(super) fn new(
        kind: &'static str,
        caller: &'a Caller,
        tool: &'a str,
        outcome: &'static str,
    ) -> Self {
        Self {
            kind,
            caller: caller.name(),
            tool,
            outcome,
            request: None,
            elapsed_ms: None,
            arguments: None,
        }
    }
}
