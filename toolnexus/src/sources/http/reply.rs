//! Converts the response to an operation into its result.

use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, LOCATION, SET_COOKIE};

use super::media_type;
use super::numbers::inexact_numbers;
use super::target::Target;
use crate::support::memory;
use crate::support::messages::clip;
use crate::support::net::client;
use crate::support::vars::sounds_secret;
use crate::tool::{Content, Output, ToolError};

/// The length to which the body of an error response, and the value of a header, are clipped.
const MAX_ERROR_LENGTH: usize = 10_000;

/// Reads the response to one call.
pub(super) struct ReplyReader<'a> {
    pub(super) target: &'a Target,
    /// The headers that the operation's document declares for its responses.
    pub(super) declared_headers: &'a [HeaderName],
    /// The caller's own headers that the request has carried.
    pub(super) forwarded: &'a HeaderMap,
}

impl ReplyReader<'_> {
    pub(super) async fn read(&self, response: Response) -> Result<Output, ToolError> {
        let status = response.status();
        let redirect = self.unfollowed_redirect(&response);
        let headers = response.headers().clone();
        let media_type = client::media_type(&response);
        let body = client::read_body(response, self.target.max_message_bytes).await?;
        let body = to_utf8(body, &headers)?;
        let header_lines = self.header_lines(&headers, body.is_empty() && status.is_success());

        if !status.is_success() {
            let text = match redirect {
                Some(redirect) => redirect,
                None if body.is_empty() => status.canonical_reason().unwrap_or_default().into(),
                None => self.redact(&String::from_utf8_lossy(&body)),
            };
            let text = clip(&text, MAX_ERROR_LENGTH);
            let mut lines = vec![format!("HTTP {}: {text}", status.as_u16())];
            lines.extend(header_lines);
            return Err(lines.join("\n").into());
        }

        let output = if body.is_empty() {
            format!("HTTP {}", status.as_u16()).into()
        } else {
            output_of(body, &media_type).await?
        };
        if header_lines.is_empty() {
            return Ok(output);
        }
        Ok(output.with(header_lines.join("\n").into()))
    }

    /// Says where a redirect leads, and why it has not been followed.
    fn unfollowed_redirect(&self, response: &Response) -> Option<String> {
        if !response.status().is_redirection() {
            return None;
        }
        let location = response.headers().get(LOCATION)?.to_str().ok()?;
        let mut url = response.url().join(location).ok()?;
        // A relative address inherits these from the configured URL.
        let _ = url.set_username("");
        let _ = url.set_password(None);

        let reason = if url.origin() == response.url().origin() {
            "is not followed"
        } else {
            "is not followed, since it leads to another origin"
        };
        Some(format!(
            "a redirect to {} {reason}",
            self.redact(url.as_str())
        ))
    }

    /// Returns a line `name: value` for each header that belongs in the result.
    fn header_lines(&self, headers: &HeaderMap, is_only_content: bool) -> Vec<String> {
        let is_shown = |name: &HeaderName| {
            // A cookie is the program's session, so a document alone cannot have it shown.
            let is_declared = self.declared_headers.contains(name) && name != SET_COOKIE;
            is_declared || self.target.shown.contains(name) || (is_only_content && name == LOCATION)
        };

        let mut lines = Vec::new();
        for (name, value) in headers.iter().filter(|(name, _)| is_shown(name)) {
            let name = heck::ToTrainCase::to_train_case(name.as_str());
            let value = self.redact(&String::from_utf8_lossy(value.as_bytes()));
            lines.push(format!("{name}: {}", clip(&value, MAX_ERROR_LENGTH)));
        }
        lines
    }

    /// Removes the program's secrets and the caller's, since a server may echo either.
    fn redact(&self, text: &str) -> String {
        // The caller's go into a list of their own, which ends with this call.
        let of_caller = self.target.vars.without_secrets();
        for (name, value) in self.forwarded {
            if sounds_secret(name.as_str())
                && let Ok(value) = value.to_str()
                && let Some(secret) = value.split_whitespace().last()
            {
                of_caller.record_secret(secret.to_owned());
            }
        }
        of_caller.redact(&self.target.vars.redact(text))
    }
}

/// Decodes a body of text by the charset of its `Content-Type`. Any other body stays as it is.
fn to_utf8(body: Vec<u8>, headers: &HeaderMap) -> Result<Vec<u8>, ToolError> {
    let content_type = headers.get(CONTENT_TYPE);
    let content_type = content_type.and_then(|value| value.to_str().ok());
    let Some(content_type) = content_type.filter(|name| media_type::is_text(name)) else {
        return Ok(body);
    };

    // Without a charset, bytes that are not UTF-8 are better passed on than replaced.
    let charset = media_type::charset(content_type);
    let (text, _, is_malformed) = charset.unwrap_or(encoding_rs::UTF_8).decode(&body);
    if text.as_bytes() == body || (is_malformed && charset.is_none()) {
        return Ok(body);
    }
    memory::hold_more(text.len())?;
    Ok(text.into_owned().into())
}

async fn output_of(body: Vec<u8>, media_type: &str) -> Result<Output, ToolError> {
    // Only an object becomes structured content, so nothing else is worth parsing. One with a
    // number that parsing would round stays text.
    if body.trim_ascii_start().starts_with(b"{")
        && let Ok(json) = str::from_utf8(&body)
        && inexact_numbers(json).next().is_none()
    {
        memory::hold_json(&body).await?;
        if let Ok(object) = serde_json::from_str(json) {
            return Ok(Output::from_value(object));
        }
    }
    Ok(Content::of_bytes("response:body", body, media_type).into())
}
