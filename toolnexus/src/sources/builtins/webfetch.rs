//! `webfetch`, behind the address guard at each redirect.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::LOCATION;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::support::messages::clip;
use crate::support::net::address_guard::AddressGuard;
use crate::support::net::client::{self, ReadError};
use crate::tool::binding::run_blocking;
use crate::tool::{Content, ErrorKind, ToolError};

const MAX_BYTES: usize = 5 * 1024 * 1024;
const MAX_REDIRECTS: usize = 10;
/// Parsing takes time that grows with the square of the nesting, which only the number of tags
/// bounds.
const MAX_TAGS: usize = 50_000;
const MAX_LINES: usize = 100_000;
/// Each one indents every line within it, so the text could be thousands of times the page.
const MAX_INDENTS: usize = 24;
const WIDTH: usize = 200;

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

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    Text,
    Markdown,
    Html,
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

/// How deep the elements that indent their content are nested.
fn indents(page: &html2text::RcDom) -> usize {
    let (mut open, mut deepest) = (vec![(page.document.clone(), 0)], 0);
    while let Some((node, above)) = open.pop() {
        let does_indent = matches!(&node.data, html2text::Element { name, .. }
if matches!(&*name.local, "blockquote" | "ul" | "ol" | "dd" | "table" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6"));
        let depth = above + usize::from(does_indent);
        deepest = deepest.max(depth);
        open.extend(
            node.children
                .borrow()
                .iter()
                .map(|child| (child.clone(), depth)),
        );
    }
    deepest
}

fn render(html: &[u8], format: Format) -> Result<Content, ToolError> {
    let place = |mark: u8, count| {
        html.iter()
            .enumerate()
            .filter(|(_, byte)| **byte == mark)
            .nth(count)
            .map(|(at, _)| at)
    };
    let cut = place(b'<', MAX_TAGS)
        .into_iter()
        .chain(place(b'\n', MAX_LINES))
        .min();
    let html = &html[..cut.unwrap_or(html.len())];
    if indents(&html2text::config::plain().parse_html(html)?) > MAX_INDENTS {
        return Err(format!(
            "the page nests lists, quotes and tables over {MAX_INDENTS} deep; ask for the format `html`"
        )
        .into());
    }
    let text = match format {
        Format::Markdown => html2text::config::plain()
            .allow_width_overflow()
            .no_table_borders()
            .string_from_read(html, WIDTH),
        _ => html2text::config::with_decorator(html2text::render::TrivialDecorator::new())
            .allow_width_overflow()
            .raw_mode(true)
            .string_from_read(html, WIDTH),
    };
    Ok(format!(
        "{}{}",
        text?,
        if cut.is_some() {
            "[The rest of this long page is left out.]"
        } else {
            ""
        }
    )
    .into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_quotes_are_refused_before_they_multiply_the_lines() {
        let page = |depth| format!("{}<pre>{}", "<blockquote>".repeat(depth), "x\n".repeat(100));
        assert!(
            render(page(25).as_bytes(), Format::Markdown)
                .unwrap_err()
                .message()
                .contains("over 24 deep")
        );
        assert!(
            render(page(24).as_bytes(), Format::Markdown)
                .unwrap()
                .as_text()
                .unwrap()
                .contains("> > x")
        );
    }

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
