//! Tells a client what the server is and can do.

use std::sync::Arc;

use serde_json::{Value, json};

use super::request::Request;
use super::service::Service;
use super::session::Session;
use crate::auth::Caller;
use crate::support::jsonrpc;
use crate::tool::TASKS_EXTENSION;
use crate::wire::mcp::{LATEST_LEGACY, MODERN, known_revision};

impl Service {
    pub(super) fn initialize(&self, request: &Request, caller: Caller) -> (Arc<Session>, String) {
        let asked = request
            .params
            .protocol_version
            .as_deref()
            .and_then(known_revision);
        let revision = asked
            .filter(|revision| *revision != MODERN)
            .unwrap_or(LATEST_LEGACY);
        let result = self.described(
            json!({ "protocolVersion": revision, "serverInfo": self.info }),
            false,
        );
        (
            Session::new(caller, request.params.capabilities),
            jsonrpc::success(&request.id, &result),
        )
    }

    /// Adds what both `initialize` and `server/discover` say of the server.
    ///
    /// It claims every capability, since a server that joins later may bring the first resource or
    /// prompt.
    pub(super) fn described(&self, mut result: Value, modern: bool) -> Value {
        let changing = json!({ "listChanged": true });
        result["capabilities"] = json!({
            "tools": changing,
            "prompts": changing,
            "resources": { "listChanged": true, "subscribe": true },
            "completions": {},
            "logging": {},
            "extensions": { "io.modelcontextprotocol/skills": { "directoryRead": true } },
        });
        if modern {
            result["capabilities"]["extensions"][TASKS_EXTENSION] = json!({});
        }
        let catalog = self.toolkit.catalog();
        let parts = [
            self.profile.instructions.as_str(),
            catalog.skills_prompt(),
            catalog.instructions(),
        ];
        let parts: Vec<_> = parts
            .into_iter()
            .map(str::trim)
            .filter(|part| !part.is_empty())
            .collect();
        if !parts.is_empty() {
            result["instructions"] = parts.join("\n\n").into();
        }
        result
    }
}
