//! Fetches or reads a document, and parses it as JSON or YAML.

use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::settings::{Document, OpenApi};
use crate::sources::http::parameter::plain_text;
use crate::support::files::{decode, read_bounded};
use crate::support::messages::clip;
use crate::support::net::client::{self, ReadError, Refusal, expand_headers, expand_url};

const MAX_DOCUMENT_MIB: usize = 32;
const MAX_DOCUMENT_BYTES: usize = MAX_DOCUMENT_MIB * 1024 * 1024;
/// The YAML scanner takes time that grows with the square of the nesting.
const MAX_YAML_NESTING: usize = 1000;
/// The lengths to which text from the document is clipped in messages.
const MAX_VERSION_LENGTH: usize = 10;
const MAX_YAML_ERROR_LENGTH: usize = 300;

impl OpenApi {
    /// Downloads the document, and returns it with its URL. Returns `None` if it is not at a URL.
    pub(super) async fn fetch(&self) -> Result<Option<(Url, Vec<u8>)>, String> {
        let Document::Location(location) = &self.document else {
            return Ok(None);
        };
        if !self.expand_location(location)?.contains("://") {
            return Ok(None);
        }

        let url = expand_url(location, &self.vars)?;
        let mut request = client::client_for(&url)?
            .get(url.clone())
            .timeout(self.timeout);

        // The headers are meant for the API, and its document may be hosted elsewhere.
        let is_on_api_origin = self.base_url.as_ref().is_none_or(|base| {
            expand_url(base, &self.vars).is_ok_and(|base| base.origin() == url.origin())
        });
        if is_on_api_origin {
            request = request.headers(expand_headers(&self.headers, &self.vars)?);
        }

        let response = request.send().await.map_err(client::describe)?;
        let status = response.status();
        let refusal = Refusal::of(&response);
        let body = client::read_body(response, MAX_DOCUMENT_BYTES)
            .await
            .map_err(|error| match error {
                ReadError::TooLarge(_) => too_large(),
                other => other.to_string(),
            })?;
        if !status.is_success() {
            return Err(refusal.with_body(&body, &self.vars));
        }
        Ok(Some((url, body)))
    }

    /// Returns the parsed document and its OpenAPI version. It blocks if it has to read a file.
    pub(super) fn parse(&self, fetched: Option<Vec<u8>>) -> Result<(Arc<Value>, String), String> {
        let root = match (&self.document, fetched) {
            (Document::Inline(root), _) => root.clone(),
            (Document::Location(_), Some(bytes)) => Arc::new(parse_json_or_yaml(bytes)?),
            (Document::Location(path), None) => {
                Arc::new(parse_json_or_yaml(self.read_file(path)?)?)
            }
        };

        // In YAML, an unquoted version such as `3.1` is a number.
        match root.get("openapi").map(plain_text) {
            Some(version) if version.starts_with("3.") => {
                Ok((root, clip(&version, MAX_VERSION_LENGTH).into()))
            }
            _ if root.get("swagger").is_some() => {
                Err("it is a Swagger 2 document; convert it to OpenAPI 3".into())
            }
            _ => Err("it is no OpenAPI 3 document, since it has no `openapi: 3.x`".into()),
        }
    }

    fn read_file(&self, path: &str) -> Result<Vec<u8>, String> {
        let path = self.vars.config_dir.join(self.expand_location(path)?);
        read_bounded(&path, MAX_DOCUMENT_BYTES as u64).map_err(|error| match error.kind() {
            std::io::ErrorKind::FileTooLarge => too_large(),
            _ => format!("cannot read {}: {error}", path.display()),
        })
    }

    /// Expands the document's location without marking the values as secrets, so that an error can
    /// show the path.
    fn expand_location(&self, location: &str) -> Result<String, String> {
        let vars = self.vars.without_secrets();
        vars.expand(location).map_err(|error| error.to_string())
    }
}

fn too_large() -> String {
    format!("its document is over the limit of {MAX_DOCUMENT_MIB} MiB")
}

fn parse_json_or_yaml(bytes: Vec<u8>) -> Result<Value, String> {
    let text = decode(bytes)?.text;
    if text.trim_start().starts_with('{') {
        serde_json::from_str(&text).map_err(|error| format!("its document is not JSON: {error}"))
    } else {
        parse_yaml(&text)
    }
}

fn parse_yaml(text: &str) -> Result<Value, String> {
    if nests_too_deeply(text) {
        return Err("its document nests too deep".into());
    }

    let invalid = |error: &dyn std::error::Error| {
        format!(
            "its document is neither JSON nor YAML: {}",
            clip(&error.to_string(), MAX_YAML_ERROR_LENGTH)
        )
    };
    let mut yaml: yaml_serde::Value = yaml_serde::from_str(&with_huge_integers_as_floats(text))
        .map_err(|error| invalid(&error))?;
    yaml.apply_merge().map_err(|error| invalid(&error))?;
    serde_json::to_value(yaml).map_err(|error| invalid(&error))
}

/// Counts brackets and braces without parsing, so those inside strings count too.
fn nests_too_deeply(yaml: &str) -> bool {
    let mut depth = 0usize;
    for byte in yaml.bytes() {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_YAML_NESTING {
            return true;
        }
    }
    false
}

/// Appends `.0` to each integer that does not fit in 64 bits.
///
/// Generators written in JavaScript round the bounds of an int64, which puts them just past what
/// the YAML parser accepts as an integer.
fn with_huge_integers_as_floats(yaml: &str) -> String {
    let mut rewritten = String::with_capacity(yaml.len());
    for line in yaml.lines() {
        if ends_with_huge_integer(line) {
            rewritten.push_str(line.trim_end());
            rewritten.push_str(".0");
        } else {
            rewritten.push_str(line);
        }
        rewritten.push('\n');
    }
    rewritten
}

fn ends_with_huge_integer(line: &str) -> bool {
    line.rsplit_once(": ")
        .and_then(|(_, value)| value.trim().parse::<i128>().ok())
        .is_some_and(|number| i64::try_from(number).is_err() && u64::try_from(number).is_err())
}
