//! Handles the URLs and headers that may hold secrets.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::support::messages::quoted;
use crate::support::vars::Vars;

/// The user and the password in a URL, as basic authentication spells them.
fn basic_credentials(url: &Url) -> Option<String> {
    (!url.username().is_empty() || url.password().is_some()).then(|| {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>())
    })
}

/// Moves them to a header. Left in the URL they would never be sent, and hyper would log them.
pub(crate) fn with_basic_auth(mut request: reqwest::Request) -> reqwest::Request {
    if let Some(Ok(mut value)) =
        basic_credentials(request.url()).map(|pair| HeaderValue::try_from(format!("Basic {pair}")))
    {
        let _ = (
            request.url_mut().set_username(""),
            request.url_mut().set_password(None),
        );
        value.set_sensitive(true);
        request.headers_mut().entry(AUTHORIZATION).or_insert(value);
    }
    request
}

/// Expands and parses a configured URL. An error quotes it as it was written.
pub(crate) fn expand_url(template: &str, vars: &Vars) -> Result<Url, String> {
    let text = vars.expand(template).map_err(|error| error.to_string())?;
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.as_ref()
        .and_then(basic_credentials)
        .map(|pair| vars.hidden(pair));
    let cause = || match Url::parse(text.trim()) {
        Err(error) if text.trim().starts_with("http") && text.contains("://") => error.to_string(),
        _ => "it must start with `http://` or `https://`".to_owned(),
    };
    url.ok_or_else(|| {
        format!(
            "{} is no URL; {}",
            quoted(&without_secrets(template)),
            cause()
        )
    })
}

/// A URL without the places where keys are put: its user, password and query, and a segment that
/// looks like one.
pub(crate) fn without_secrets(url: &str) -> String {
    let (address, query) = url
        .split_once('?')
        .map_or((url, ""), |(address, _)| (address, "?***"));
    let hide_key = |(position, segment): (usize, &str)| {
        if position > 2 && !segment.contains(['.', ':']) {
            crate::support::vars::name_only(segment)
        } else {
            segment.to_owned()
        }
    };
    let address = address
        .split('/')
        .enumerate()
        .map(hide_key)
        .collect::<Vec<_>>()
        .join("/");
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + 3));
    match rest
        .rsplit_once('@')
        .filter(|(user, _)| !user.contains('/'))
    {
        Some((_, host)) => format!("{scheme}***@{host}{query}"),
        None => format!("{address}{query}"),
    }
}

/// Expands configured headers. Their values are secrets from then on, written out or not.
pub(crate) fn expand_headers(
    headers: &[(String, String)],
    vars: &Vars,
) -> Result<HeaderMap, String> {
    let mut map = HeaderMap::new();
    for (name, template) in headers {
        let failed = |cause: &dyn std::fmt::Display| {
            format!(
                "header {}: {cause}",
                quoted(&crate::support::vars::name_only(name))
            )
        };
        let text = vars.expand(template).map_err(|error| failed(&error))?;
        let mut value = HeaderValue::from_str(text.trim())
            .map_err(|_| failed(&"its value has a line break or a control character"))?;
        value.set_sensitive(true);
        if crate::support::vars::sounds_secret(name) {
            vars.hidden(
                text.split_whitespace()
                    .last()
                    .unwrap_or_default()
                    .to_owned(),
            );
        }
        let name =
            HeaderName::try_from(name.trim()).map_err(|_| failed(&"that is no header name"))?;
        map.try_insert(name, value)
            .map_err(|error| failed(&error))?;
    }
    Ok(map)
}
