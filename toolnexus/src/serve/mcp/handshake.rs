//! `initialize` and `server/discover`, which tell a client what the server is and can do.

use std::sync::Arc;

use serde_json::{Value, json};

use super::request::Request;
use super::service::Service;
use super::session::{Home, Session};
use crate::auth::Caller;
use crate::support::jsonrpc;
use crate::tool::{APPS_EXTENSION, APPS_SETTINGS, TASKS_EXTENSION};
use crate::wire::mcp::{Revision, fit};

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
            .and_then(Revision::parse)
            .filter(|revision| !revision.is_modern())
            .unwrap_or(Revision::LATEST_LEGACY);
        let mut result = json!({ "protocolVersion": revision, "serverInfo": *self.server_info });
        self.describe_server(&mut result);
        if revision.has_legacy_tasks() {
            result["capabilities"]["tasks"] =
                json!({ "cancel": {}, "requests": { "tools": { "call": {} } } });
        }

        let capabilities = fit::capabilities(request.params.capabilities, revision);
        let session = Session::new(caller, revision, capabilities, home);
        (session, jsonrpc::success(&request.id, &result))
    }

    /// Responds to a modern client's `server/discover`.
    pub(super) fn discover(&self, request: &Request) -> String {
        let mut result =
            json!({ "supportedVersions": Revision::ALL, "ttlMs": 0, "cacheScope": "private" });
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
            "extensions": {
                "io.modelcontextprotocol/skills": { "directoryRead": true },
                APPS_EXTENSION: APPS_SETTINGS,
            },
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
