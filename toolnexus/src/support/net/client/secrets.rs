//! Handles the URLs and headers that may hold secrets.

use std::fmt::Display;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::support::messages::quoted;
use crate::support::vars::{Vars, redact_name, sounds_secret};

/// The user and the password of a URL, encoded for HTTP basic authentication.
fn basic_credentials(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let decoded: Vec<u8> = percent_decode_str(&pair).collect();
    Some(BASE64_STANDARD.encode(decoded))
}

/// Moves the user and the password from a request's URL to its `Authorization` header, unless that
/// is already set. Left in the URL they would never be sent, and hyper would log them.
pub(super) fn with_basic_auth(mut request: reqwest::Request) -> reqwest::Request {
    if let Some(credentials) = basic_credentials(request.url())
        && let Ok(mut value) = HeaderValue::try_from(format!("Basic {credentials}"))
    {
        let _ = request.url_mut().set_username("");
        let _ = request.url_mut().set_password(None);
        value.set_sensitive(true);
        request.headers_mut().entry(AUTHORIZATION).or_insert(value);
    }
    request
}

/// Expands and parses a configured URL. An error quotes the template, and not its expansion.
pub(crate) fn expand_url(template: &str, vars: &Vars) -> Result<Url, String> {
    let text = vars.expand(template).map_err(|error| error.to_string())?;
    let text = text.trim();

    let cause = match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => {
            // A server may echo the `Authorization` header in which these are sent.
            if let Some(credentials) = basic_credentials(&url) {
                vars.record_secret(credentials);
            }
            return Ok(url);
        }
        Err(error) if text.starts_with("http") && text.contains("://") => error.to_string(),
        _ => "it must start with `http://` or `https://`".to_owned(),
    };
    let shown = quoted(&without_secrets(template));
    Err(format!("{shown} is no URL; {cause}"))
}

/// Redacts the parts of a URL in which people put keys: the user and password, the query, and any
/// path segment that looks like a key. The URL need not be valid.
pub(crate) fn without_secrets(url: &str) -> String {
    let (address, query) = match url.split_once('?') {
        Some((address, _query)) => (address, "?***"),
        None => (url, ""),
    };
    let address = without_keys_in_path(address);

    let scheme_end = address.find("://").map_or(0, |start| start + "://".len());
    let (scheme, rest) = address.split_at(scheme_end);
    match rest.rsplit_once('@') {
        Some((user, host)) if !user.contains('/') => format!("{scheme}***@{host}{query}"),
        _ => format!("{address}{query}"),
    }
}

fn without_keys_in_path(address: &str) -> String {
    /// Splitting `scheme://host/path` at each slash gives this many pieces before the path.
    const PIECES_BEFORE_PATH: usize = 3;

    let mut pieces = Vec::new();
    for (position, piece) in address.split('/').enumerate() {
        if position >= PIECES_BEFORE_PATH && !piece.contains(['.', ':']) {
            pieces.push(redact_name(piece));
        } else {
            pieces.push(piece.to_owned());
        }
    }
    pieces.join("/")
}

/// Expands configured headers, and marks their values as sensitive.
///
/// The value of a header whose name suggests a secret is redacted from later messages, even if it
/// is written in the config and comes from no variable.
pub(crate) fn expand_headers(
    headers: &[(String, String)],
    vars: &Vars,
) -> Result<HeaderMap, String> {
    let mut map = HeaderMap::new();
    for (name, template) in headers {
        let failed =
            |cause: &dyn Display| format!("header {}: {cause}", quoted(&redact_name(name)));

        let text = vars.expand(template).map_err(|error| failed(&error))?;
        let mut value = HeaderValue::from_str(text.trim())
            .map_err(|_| failed(&"its value has a line break or a control character"))?;
        value.set_sensitive(true);
        if sounds_secret(name) {
            // The secret is the last word, since a scheme such as `Bearer` may come first.
            let secret = text.split_whitespace().last().unwrap_or_default();
            vars.record_secret(secret.to_owned());
        }

        let name =
            HeaderName::try_from(name.trim()).map_err(|_| failed(&"that is no header name"))?;
        map.try_insert(name, value)
            .map_err(|error| failed(&error))?;
    }
    Ok(map)
}
