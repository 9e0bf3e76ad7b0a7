//! A record of who called what, and of who approved it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::auth::Caller;
use crate::support::error::catch_panic;
use crate::support::json::to_json;

/// Where an app sends its [`AuditEvent`]s. Set it with [`App::audit`](crate::App::audit).
///
/// The default is [`Audit::log`] if the app authenticates its callers, and [`Audit::off`]
/// otherwise.
///
/// ```
/// use toolnexus::{App, Audit};
///
/// let audit = Audit::to(|event| {
///     eprintln!("{:?} {} {}", event.caller, event.tool, event.outcome);
/// });
/// let app = App::default().audit(audit);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Audit {
    sink: Option<Arc<Sink>>,
    has_arguments: bool,
}

type Sink = dyn Fn(&AuditEvent<'_>) + Send + Sync;

/// One entry in the audit log.
///
/// An event is emitted when a tool call, a read of a resource or a request for a prompt ends or is
/// suspended, when a person decides on an approval, and when an operator takes an action.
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
    /// How it ended, in a word that depends on [`kind`](Self::kind):
    ///
    /// - For a call, a resource or a prompt: `done`, `failed`, `suspended`, `abandoned`, or
    ///   `refused` if it does not exist or the caller may not use it.
    /// - For an approval: `approved` or `declined`.
    /// - For an operator: `answered`, `canceled` or `reconnected`.
    pub outcome: &'static str,
    /// The id of the question at which a call was suspended, or of the approval that was decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<&'a str>,
    /// How long the call ran, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elapsed_ms: Option<u64>,
    /// The arguments as the caller gave them, if [`Audit::with_arguments`] is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<&'a Value>,
}

impl Audit {
    /// Logs each event as JSON, at the level `info` and under the target `toolnexus::audit`.
    pub fn log() -> Self {
        Self::to(|event| {
            tracing::info!(target: "toolnexus::audit", "audit {}", to_json(event));
        })
    }

    /// Passes each event to `callback`.
    ///
    /// The callback runs as a part of the call, so it must not block. A panic in it is caught.
    pub fn to(callback: impl Fn(&AuditEvent<'_>) + Send + Sync + 'static) -> Self {
        Self {
            sink: Some(Arc::new(callback)),
            has_arguments: false,
        }
    }

    /// Turns the audit off.
    pub fn off() -> Self {
        Self {
            sink: None,
            has_arguments: false,
        }
    }

    /// Includes each call's arguments in its event. They are left out by default, since they may be
    /// private.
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
            catch_panic("the audit", || sink(event));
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
