//! `webfetch`, behind the address guard at each redirect.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::LOCATION;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::html::{Format, render};
use crate::support::messages::clip;
use crate::support::net::address_guard::AddressGuard;
use crate::support::net::client::{self, ReadError};
use crate::tool::binding::run_blocking;
use crate::tool::{Content, ErrorKind, ToolError};

const MAX_BYTES: usize = 5 * 1024 * 1024;
const MAX_REDIRECTS: usize = 10;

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

pub(super) async fn run(guard: AddressGuard, given: Fetch) -> Result<Content, ToolError> {
    let limit = Duration::try_from_secs_f64(given.timeout.unwrap_or(30.0))?;
    let get = async |url: Url| {
        guard
            .client(url.scheme() == "https")?
            .get(url)
            .send()
            .await
            .map_err(client::describe)
    };
    let fetching = async {
        let response = follow(&guard, given.url, get).await?;
        let (status, media_type, url) = (
            response.status(),
            client::media_type(&response),
            response.url().to_string(),
        );
        let body = client::read_body(response, MAX_BYTES)
            .await
            .map_err(|error| match error {
                ReadError::TooLarge(_) => {
                    format!("the page is over the limit of {} MiB", MAX_BYTES >> 20)
                }
                broken => broken.to_string(),
            })?;
        match given.format.unwrap_or(Format::Markdown) {
            _ if !status.is_success() => Err(format!(
                "HTTP {}: {}",
                status.as_u16(),
                clip(&String::from_utf8_lossy(&body), 1000)
            )
            .into()),
            format if format != Format::Html && media_type.contains("html") => {
                run_blocking(move || render(&body, format)).await
            }
            _ => Ok(Content::of_bytes(&url, body, &media_type)),
        }
    };
    tokio::time::timeout(limit, fetching)
        .await
        .unwrap_or_else(|_| {
            Err(ToolError::of(
                ErrorKind::Timeout,
                format!("timed out after {limit:?}"),
            ))
        })
}

async fn follow<F: Future<Output = Result<Response, String>>>(
    guard: &AddressGuard,
    mut next: String,
    get: impl Fn(Url) -> F,
) -> Result<Response, ToolError> {
    for hop in 0..=MAX_REDIRECTS {
        let refused = |cause| match hop {
            0 => ToolError::invalid_arguments(format!("argument `url`: {cause}")),
            _ => ToolError::new(format!("a redirect is refused: {cause}")),
        };
        let url = guard.check(&next).await.map_err(refused)?;
        let response = get(url.clone()).await?;
        let location = response
            .headers()
            .get(LOCATION)
            .filter(|_| response.status().is_redirection());
        match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
            Some(target) => next = target.into(),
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
        let asked = parking_lot::Mutex::new(Vec::new());
        let get = |url: Url| {
            let to = if url.path() == "/" {
                "/next"
            } else {
                "http://10.0.0.1/"
            };
            asked.lock().push(url.to_string());
            std::future::ready(Ok(axum::http::Response::builder()
                .status(302)
                .header(LOCATION, to)
                .body("")
                .unwrap()
                .into()))
        };
        let refusal = follow(&AddressGuard::new(false), "http://8.8.8.8/".into(), get)
            .await
            .unwrap_err();
        assert!(refusal.message().starts_with("a redirect is refused"));
        assert_eq!(*asked.lock(), ["http://8.8.8.8/", "http://8.8.8.8/next"]);
    }
}
