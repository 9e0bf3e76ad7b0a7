//! Reads what an operation says of its responses: their media types and their headers.

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::Value;

use super::importer::Importer;
use super::references::members;
use crate::sources::http::media_type::is_json;

/// How the names of the headers start that are about the transfer, and tell a caller nothing.
const TRANSFER_HEADERS: [&str; 6] = [
    "content-type",
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "connection",
    "access-control-",
];

#[derive(Default)]
pub(super) struct Responses {
    /// The media types of the successful responses.
    media_types: Vec<String>,
    /// The declared headers of all responses.
    pub(super) headers: Vec<HeaderName>,
}

impl Responses {
    /// The header `Accept`, which prefers JSON. It allows any type in the end, since a document may
    /// not list all that its server sends.
    pub(super) fn accept(&self) -> Option<HeaderValue> {
        let first = self.media_types.first()?;
        let preferred = self.media_types.iter().find(|name| is_json(name));
        let preferred = preferred.unwrap_or(first);

        let others = self.media_types.iter().filter(|name| *name != preferred);
        let mut ranges = vec![preferred.clone()];
        ranges.extend(others.map(|name| format!("{name};q=0.9")));
        ranges.push("*/*;q=0.1".into());
        ranges.join(", ").try_into().ok()
    }
}

impl<'a> Importer<'a> {
    /// Reads an operation's `responses`. A call works without them, so a broken reference among
    /// them is only a warning.
    pub(super) fn responses(&mut self, written: &Value) -> Responses {
        let mut responses = Responses::default();
        for (status, response) in members(self.resolve_or_warn(written)) {
            if status.starts_with("x-") {
                continue;
            }
            let response = self.resolve_or_warn(response);

            for (name, _) in members(self.resolve_or_warn(&response["headers"])) {
                if let Ok(name) = HeaderName::try_from(name)
                    && !TRANSFER_HEADERS
                        .iter()
                        .any(|start| name.as_str().starts_with(start))
                    && !responses.headers.contains(&name)
                {
                    responses.headers.push(name);
                }
            }
            for (media_type, _) in members(self.resolve_or_warn(&response["content"])) {
                let is_valid = media_type.parse::<mime::Mime>().is_ok() && media_type != "*/*";
                if status.starts_with('2')
                    && is_valid
                    && !responses.media_types.contains(media_type)
                {
                    responses.media_types.push(media_type.clone());
                }
            }
        }
        responses
    }

    fn resolve_or_warn<'v>(&mut self, node: &'v Value) -> &'v Value
    where
        'a: 'v,
    {
        self.document.resolve(node).unwrap_or_else(|cause| {
            self.warn(&format!("has a response that cannot be read: {cause}"));
            &Value::Null
        })
    }
}
