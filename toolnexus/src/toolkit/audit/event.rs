//! One event of the audit.

use serde::Serialize;
use serde_json::Value;

use crate::auth::Caller;

/// One entry in the audit log.
///
/// An event is emitted when a tool call, a read of a resource or a request for a prompt ends or is
/// suspended, when a person decides on an approval, when an operator takes an action, when a caller
/// logs in to an MCP server, and when a request is refused for its credentials or its rights.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuditEvent<'a> {
    /// `call` for a tool, `resource`, `prompt`, `approval`, `operator` for what an operator does in
    /// the console, `login` for a login to an MCP server, `sign-in` for credentials that were
    /// refused, or `agent` for an agent that the caller may not use.
    pub kind: &'static str,
    /// The caller's name, unless they are anonymous. For an approval, it is whoever decided.
    pub caller: Option<&'a str>,
    /// The name of the tool or the prompt, or the URI of the resource. For an agent, and for an
    /// approval that a handler asked for, it is the agent's path. For an operator, it is the id of
    /// another caller's task or the name of a server. For a login it is the name of the server, and
    /// for a sign-in the path of the request.
    pub tool: &'a str,
    /// How it ended, in a word that depends on [`kind`](Self::kind):
    ///
    /// - For a call, a resource or a prompt: `done`, `failed`, `suspended`, `abandoned`, or
    ///   `refused` if it does not exist or the caller may not use it.
    /// - For an approval: `approved`, `declined`, or `refused` if the caller may not decide it.
    /// - For an operator: `answered`, `canceled` or `reconnected`.
    /// - For a login: `done` or `refused`.
    /// - For a sign-in and an agent: `refused`.
    pub outcome: &'static str,
    /// The id of the question at which a call was suspended, or of the approval that was decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<&'a str>,
    /// For an approval that someone else has decided, the caller whose work asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requester: Option<&'a str>,
    /// Why a sign-in or a login was refused, or why an approval was declined.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
    /// How long the call ran, in milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elapsed_ms: Option<u64>,
    /// The arguments as the caller gave them, if
    /// [`Audit::with_arguments`](super::Audit::with_arguments) is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<&'a Value>,
}

impl<'a> AuditEvent<'a> {
    /// The kind of the event for credentials that were refused.
    pub(crate) const SIGN_IN: &'static str = "sign-in";

    pub(crate) fn new(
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
            requester: None,
            reason: None,
            elapsed_ms: None,
            arguments: None,
        }
    }
}
