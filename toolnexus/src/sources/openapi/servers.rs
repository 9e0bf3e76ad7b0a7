//! Chooses the base URL of an operation.

use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::importer::Importer;
use super::references::members;
use crate::sources::http::target::Target;
use crate::support::json::plain_text;
use crate::support::messages::clip;

/// The length to which a server's origin is clipped in a message.
const MAX_ORIGIN_LENGTH: usize = 200;

impl Importer<'_> {
    /// Returns the target for the configured base URL, or else for `server`, which is an entry of
    /// the document's `servers`.
    pub(super) fn target(&mut self, server: Option<&Value>) -> Result<Arc<Target>, String> {
        let api = self.api;
        let base_url = match &api.base_url {
            Some(url) => url.clone(),
            None => self.server_url(server)?.into(),
        };
        let base_url = base_url.trim_end_matches('/');

        if let Some(target) = self.targets.get(base_url) {
            return Ok(target.clone());
        }
        let target = Arc::new(Target::new(
            base_url.to_owned(),
            api.headers.clone(),
            api.vars.clone(),
            self.limits.message_bytes,
        )?);
        self.targets.insert(base_url.to_owned(), target.clone());
        Ok(target)
    }

    /// Resolves the URL of a server that the document names, and checks that it is safe to use.
    fn server_url(&self, server: Option<&Value>) -> Result<Url, String> {
        let text = url_with_defaults(server.unwrap_or(&Value::Null));
        let parsed = match self.document_url {
            Some(document_url) => document_url.join(&text),
            None => Url::parse(&text),
        };

        // A remaining brace could be expanded as one of our variables, which would let a document
        // have a secret sent to a server of its choice.
        let url = match parsed {
            Ok(url) if !url.as_str().contains('{') => url,
            _ => return Err("its document names no server; give a base URL".into()),
        };

        let is_other_origin = self
            .document_url
            .is_some_and(|document_url| document_url.origin() != url.origin());
        if self.api.has_secrets() && is_other_origin {
            return Err(format!(
                "its server {} is not where its document is, and is sent no secret; give that as \
                 the base URL",
                shown_origin(&url)
            ));
        }
        Ok(url)
    }
}

/// The origin of a URL from a document, for a message.
pub(super) fn shown_origin(url: &Url) -> String {
    clip(&url.origin().ascii_serialization(), MAX_ORIGIN_LENGTH).into()
}

/// A server's `url`, with each server variable replaced by its default. Without one it is `/`.
fn url_with_defaults(server: &Value) -> String {
    let mut url = server["url"].as_str().unwrap_or("/").to_owned();
    for (name, variable) in members(&server["variables"]) {
        url = url.replace(&format!("{{{name}}}"), &plain_text(&variable["default"]));
    }
    url
}
