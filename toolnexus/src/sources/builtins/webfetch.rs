//! The tool `webfetch`. The address guard checks the URL and the target of every redirect.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::{HeaderMap, LOCATION};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::html::{Format, render};
use crate::support::messages::clip;
use crate::support::net::address_guard::AddressGuard;
use crate::support::net::client::{self, ReadError};
use crate::tool::binding::run_blocking;
use crate::tool::{Content, ErrorKind, ToolError};

const DEFAULT_TIMEOUT_SECS: f64 = 30.0;
const MAX_PAGE_MIB: usize = 5;
const MAX_REDIRECTS: usize = 10;

/// How many characters of an error page are quoted.
const MAX_ERROR_CHARS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Fetch {
    /// An `http` or `https` URL.
    url: String,
    /// What to make of a page. The default is `markdown`.
    format: Option<Format>,
    /// In seconds. The default is 30.
    #[schemars(range(min = 0.001, max = 600))]
    timeout: Option<f64>,
}

pub(super) async fn run(guard: AddressGuard, arguments: Fetch) -> Result<Content, ToolError> {
    let limit = Duration::try_from_secs_f64(arguments.timeout.unwrap_or(DEFAULT_TIMEOUT_SECS))?;
    match tokio::time::timeout(limit, fetch(&guard, arguments)).await {
        Ok(result) => result,
        Err(_) => Err(ToolError::of(
            ErrorKind::Timeout,
            format!("timed out after {limit:?}"),
        )),
    }
}

async fn fetch(guard: &AddressGuard, arguments: Fetch) -> Result<Content, ToolError> {
    let http = guard.client();
    let get = async |url| http.send(client::get(url, HeaderMap::new())).await;
    let response = follow_redirects(guard, arguments.url, get).await?;

    let status = response.status();
    let media_type = client::media_type(&response);
    let url = response.url().to_string();
    let body = client::read_body(response, MAX_PAGE_MIB * 1024 * 1024)
        .await
        .map_err(|error| match error {
            ReadError::TooLarge(_) => format!("the page is over the limit of {MAX_PAGE_MIB} MiB"),
            broken => broken.to_string(),
        })?;
    if !status.is_success() {
        let page = String::from_utf8_lossy(&body);
        let excerpt = clip(&page, MAX_ERROR_CHARS);
        return Err(format!("HTTP {}: {excerpt}", status.as_u16()).into());
    }

    let format = arguments.format.unwrap_or(Format::Markdown);
    if format != Format::Html && media_type.contains("html") {
        run_blocking(move || render(&body, format)).await
    } else {
        Ok(Content::of_bytes(&url, body, &media_type))
    }
}

/// Requests a URL with `get` and follows its redirects. Each URL is checked before it is requested.
async fn follow_redirects<F: Future<Output = Result<Response, String>>>(
    guard: &AddressGuard,
    mut next_url: String,
    get: impl Fn(Url) -> F,
) -> Result<Response, ToolError> {
    for hop in 0..=MAX_REDIRECTS {
        let refused = |cause| match hop {
            0 => ToolError::invalid_arguments(format!("argument `url`: {cause}")),
            _ => ToolError::new(format!("a redirect is refused: {cause}")),
        };
        let url = guard.check(&next_url).await.map_err(refused)?;
        let response = get(url.clone()).await?;

        let location = response
            .headers()
            .get(LOCATION)
            .filter(|_| response.status().is_redirection());
        match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
            Some(target) => next_url = target.into(),
            None => return Ok(response),
        }
    }
    Err(format!("it redirects more than {MAX_REDIRECTS} times").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing here opens a socket: the addresses are literal, and the responses are made up.
    #[tokio::test]
    async fn a_redirect_to_a_private_address_is_never_requested() {
        let requested = parking_lot::Mutex::new(Vec::new());
        let get = |url: Url| {
            requested.lock().push(url.to_string());
            let location = if url.path() == "/" {
                "/next"
            } else {
                "http://10.0.0.1/"
            };
            let redirect = axum::http::Response::builder()
                .status(302)
                .header(LOCATION, location)
                .body("")
                .unwrap();
            std::future::ready(Ok(redirect.into()))
        };
        let allow_private_urls = false;
        let guard = AddressGuard::new(allow_private_urls);

        let refusal = follow_redirects(&guard, "http://8.8.8.8/".into(), get)
            .await
            .unwrap_err();

        assert!(refusal.message().starts_with("a redirect is refused"));
        assert_eq!(
            *requested.lock(),
            ["http://8.8.8.8/", "http://8.8.8.8/next"]
        );
    }
}
