//! Gets a document, and parses it.

use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::settings::{Document, OpenApi};
use crate::support::files::{decode, read_bounded};
use crate::support::messages::clip;
use crate::support::net::client::{self, Refusal, expand_headers, expand_url};

const MAX_BYTES: usize = 32 * 1024 * 1024;
/// The YAML scanner takes time that grows with the square of the nesting.
const MAX_YAML_NESTING: isize = 1000;
impl OpenApi {
    /// The document and its URL, if it is at one.
    pub(super) async fn fetch(&self) -> Result<Option<(Url, Vec<u8>)>, String> {
        let Document::At(place) = &self.document else {
            return Ok(None);
        };
        if !self
            .vars
            .fresh()
            .expand(place)
            .map_err(|error| error.to_string())?
            .contains("://")
        {
            return Ok(None);
        }
        let url = expand_url(place, &self.vars)?;
        let mut request = client::client_for(&url)?
            .get(url.clone())
            .timeout(self.timeout);
        // The headers are meant for the API, and its document may be kept elsewhere.
        if self.base_url.as_ref().is_none_or(|base| {
            expand_url(base, &self.vars).is_ok_and(|base| base.origin() == url.origin())
        }) {
            request = request.headers(expand_headers(&self.headers, &self.vars)?);
        }
        let response = request.send().await.map_err(client::describe)?;
        let (status, refusal) = (response.status(), Refusal::of(&response));
        let body = client::read_body(response, MAX_BYTES)
            .await
            .map_err(|error| match error {
                client::ReadError::TooLarge(_) => too_large(),
                broken => broken.to_string(),
            })?;
        if status.is_success() {
            Ok(Some((url, body)))
        } else {
            Err(refusal.with_body(&body, &self.vars))
        }
    }

    /// The document and its version. It may use the disk.
    pub(super) fn parse(&self, fetched: Option<Vec<u8>>) -> Result<(Arc<Value>, String), String> {
        let root = match (&self.document, fetched) {
            (Document::Given(root), _) => root.clone(),
            (_, Some(bytes)) => parse(bytes)?.into(),
            (Document::At(path), None) => {
                let path = self.vars.config_dir.join(
                    self.vars
                        .fresh()
                        .expand(path)
                        .map_err(|error| error.to_string())?,
                );
                let unread = |error: std::io::Error| match error.kind() {
                    std::io::ErrorKind::FileTooLarge => too_large(),
                    _ => format!("cannot read {}: {error}", path.display()),
                };
                parse(read_bounded(&path, MAX_BYTES as u64).map_err(unread)?)?.into()
            }
        };
        match root
            .get("openapi")
            .map(crate::sources::http::parameter::plain)
        {
            Some(version) if version.starts_with("3.") => Ok((root, clip(&version, 10).into())),
            _ if root.get("swagger").is_some() => {
                Err("it is a Swagger 2 document; convert it to OpenAPI 3".into())
            }
            _ => Err("it is no OpenAPI 3 document, since it has no `openapi: 3.x`".into()),
        }
    }
}

fn too_large() -> String {
    format!("its document is over the limit of {} MiB", MAX_BYTES >> 20)
}

fn parse(bytes: Vec<u8>) -> Result<Value, String> {
    let text = decode(bytes)?.text;
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(&text)
            .map_err(|error| format!("its document is not JSON: {error}"));
    }
    let mut depths = text.bytes().scan(0, |depth, byte| {
        *depth = 0.max(
            *depth + isize::from(matches!(byte, b'[' | b'{'))
                - isize::from(matches!(byte, b']' | b'}')),
        );
        Some(*depth)
    });
    if depths.any(|depth| depth > MAX_YAML_NESTING) {
        return Err("its document nests too deep".into());
    }
    let invalid = |error: &dyn std::error::Error| {
        format!(
            "its document is neither JSON nor YAML: {}",
            clip(&error.to_string(), 300)
        )
    };
    let mut yaml: yaml_serde::Value = yaml_serde::from_str(&with_huge_integers_as_floats(&text))
        .map_err(|error| invalid(&error))?;
    yaml.apply_merge().map_err(|error| invalid(&error))?;
    serde_json::to_value(yaml).map_err(|error| invalid(&error))
}

/// JavaScript writes the bounds of an int64 rounded, and so just past what the YAML parser takes as
/// an integer.
fn with_huge_integers_as_floats(yaml: &str) -> String {
    let is_huge = |line: &str| {
        let number = line
            .rsplit_once(": ")
            .and_then(|(_, value)| value.trim().parse::<i128>().ok());
        number
            .is_some_and(|number| i64::try_from(number).is_err() && u64::try_from(number).is_err())
    };
    yaml.lines()
        .flat_map(|line| {
            if is_huge(line) {
                [line.trim_end(), ".0\n"]
            } else {
                [line, "\n"]
            }
        })
        .collect()
}
