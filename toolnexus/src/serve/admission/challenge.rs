//! Tells an OAuth client why its token was refused, and how to get one that is not (RFC 6750).

use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};

use super::{Admission, Refused};
use crate::auth::{Caller, Denied, bearer_token};
use crate::toolkit::{AuditEvent, Wanted};

/// The path of the protected-resource metadata of RFC 9728.
pub(crate) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

impl Admission {
    pub(super) fn refuse_credentials(&self, request: &Parts, denied: &Denied) -> Refused {
        if denied.is_outage {
            return Refused::new(StatusCode::SERVICE_UNAVAILABLE, denied.to_string());
        }

        let mut refused = Refused::new(StatusCode::UNAUTHORIZED, denied.to_string());
        let policy = self.policy();
        if policy.issuer().is_some() {
            // A request that has no token has made no error. It has only not signed in yet.
            let error = bearer_token(&request.headers).map(|_| "invalid_token");
            refused.challenge = self.challenge(request, error, &policy.scopes.join(" "));
        }
        refused
    }

    /// Refuses a caller who could use `wanted` with a token that has more scopes, so that their
    /// client asks for one. Any other caller passes, and is shown only what they may use.
    pub(crate) fn check_scopes(
        &self,
        request: &Parts,
        caller: &Caller,
        wanted: Wanted<'_>,
    ) -> Result<(), Refused> {
        let policy = self.policy();
        let Some(needed) = policy.scopes_needed(caller, wanted) else {
            return Ok(());
        };
        let message = format!("the token lacks a scope; it needs `{}`", needed.join(" "));

        let (kind, name) = match wanted {
            Wanted::Anything => (AuditEvent::SIGN_IN, request.uri.path()),
            Wanted::Tool(name) => ("call", name),
            Wanted::Agent(path) => ("agent", path),
            Wanted::Prompt(name) => ("prompt", name),
            Wanted::Resource(uri) => ("resource", uri),
        };
        let mut event = AuditEvent::new(kind, caller, name, "refused");
        event.reason = Some(&message);
        self.toolkit.audit(&event);

        let scopes: Vec<_> = needed
            .iter()
            .map(|scope| policy.scope_to_request(scope))
            .collect();
        let mut refused = Refused::new(StatusCode::FORBIDDEN, message);
        refused.challenge = self.challenge(request, Some("insufficient_scope"), &scopes.join(" "));
        Err(refused)
    }

    /// Writes the header `WWW-Authenticate`, or returns `None` if it would say only `Bearer`.
    fn challenge(&self, request: &Parts, error: Option<&str>, scope: &str) -> Option<HeaderValue> {
        let mut parameters = Vec::new();
        let mut add = |name: &str, value: &str| {
            let escaped = value.replace('\\', r"\\").replace('"', r#"\""#);
            parameters.push(format!(r#"{name}="{escaped}""#));
        };

        if request.uri.path().starts_with("/mcp") {
            let base = self.base_url(request);
            add("resource_metadata", &format!("{base}{METADATA_PATH}/mcp"));
        }
        if let Some(error) = error {
            add("error", error);
        }
        if !scope.is_empty() {
            add("scope", scope);
        }

        if parameters.is_empty() {
            return None;
        }
        HeaderValue::try_from(format!("Bearer {}", parameters.join(", "))).ok()
    }
}
