//! `initialize` and `server/discover`, which tell a client what the server is and can do.

use std::sync::Arc;

use serde_json::{Value, json};

use super::request::Request;
use super::service::Service;
use super::session::{Home, Session};
use crate::auth::Caller;
use crate::support::jsonrpc;
use crate::tool::TASKS_EXTENSION;
use crate::wire::mcp::{LATEST_LEGACY, MODERN, REVISIONS, known_revision};

impl Service {
    /// Opens a session for a legacy client. Returns the session and the response.
    pub(super) fn initialize(
        &self,
        request: &Request,
        caller: Caller,
        home: Home,
    ) -> (Arc<Session>, String) {
        let requested = request.params.protocol_version.as_deref();
        let revision = requested
            .and_then(known_revision)
            .filter(|revision| *revision != MODERN)
            .unwrap_or(LATEST_LEGACY);
        let mut result = json!({ "protocolVersion": revision, "serverInfo": *self.server_info });
        self.describe_server(&mut result);

        let session = Session::new(caller, request.params.capabilities, home);
        (session, jsonrpc::success(&request.id, &result))
    }

    /// Responds to a modern client's `server/discover`.
    pub(super) fn discover(&self, request: &Request) -> String {
        let mut result =
            json!({ "supportedVersions": REVISIONS, "ttlMs": 0, "cacheScope": "private" });
        self.describe_server(&mut result);
        result["capabilities"]["extensions"][TASKS_EXTENSION] = json!({});
        self.success(request, result)
    }

    /// Adds the capabilities and instructions that clients of both eras are told of.
    ///
    /// The server claims every capability, since an upstream server that connects later may bring
    /// the first resource or prompt.
    fn describe_server(&self, result: &mut Value) {
        let list_changed = json!({ "listChanged": true });
        result["capabilities"] = json!({
            "tools": list_changed,
            "prompts": list_changed,
            "resources": { "listChanged": true, "subscribe": true },
            "completions": {},
            "logging": {},
            "extensions": { "io.modelcontextprotocol/skills": { "directoryRead": true } },
        });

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
    }
}
