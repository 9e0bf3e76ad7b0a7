//! Which `Host` and `Origin` headers a server answers to.
//!
//! A web page can point its own name at 127.0.0.1, or post to it. These headers give it away.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use url::Url;

use crate::support::messages::quoted;
use crate::support::names::wildcard_match;

#[derive(Debug, Clone, Default)]
pub(crate) struct Hosts {
    /// Names beside those of loopback, in lower case. `*` stands for any run of characters.
    allowed: Vec<String>,
    /// The server listens on a network, where it goes by names that it cannot know.
    any_host: bool,
    /// Where callers reach the router's root, with no slash at the end.
    public_url: Option<String>,
}

impl Hosts {
    /// People write a name with its scheme or its port too. Neither is checked.
    pub(crate) fn new(allowed: &[String], on_network: bool) -> Self {
        let name = |given: &String| {
            let authority = given
                .split_once("://")
                .map_or(given.as_str(), |(_, rest)| rest)
                .trim_end_matches('/');
            host_name(authority)
                .unwrap_or(authority)
                .to_ascii_lowercase()
        };
        Self {
            allowed: allowed.iter().map(name).collect(),
            any_host: on_network && allowed.is_empty(),
            public_url: None,
        }
    }

    pub(crate) fn set_public_url(&mut self, text: &str) -> Result<(), String> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
        let url = url.ok_or_else(|| {
            format!(
                "the public URL {} must look like `https://agents.example.com`",
                quoted(text)
            )
        })?;
        self.allowed.extend(url.host_str().map(str::to_owned));
        self.public_url = Some(url.as_str().trim_end_matches('/').to_owned());
        Ok(())
    }

    pub(crate) fn public_url(&self) -> Option<&str> {
        self.public_url.as_deref()
    }

    pub(crate) fn check(&self, request: &Parts) -> Result<(), String> {
        const CURE: &str = "is not allowed; name it in `toolnexus.allowedHosts`, `--allow-host` or `App::allow_host`";
        if let Some(host) = authority(request) {
            let name = host_name(host);
            if name.is_none_or(|name| !self.any_host && !self.knows(name)) {
                return Err(format!("the host {} {CURE}", quoted(host)));
            }
        }
        if let Some(origin) = request.headers.get(ORIGIN) {
            let origin = String::from_utf8_lossy(origin.as_bytes());
            if !origin
                .split_once("://")
                .and_then(|(_, host)| host_name(host))
                .is_some_and(|name| self.knows(name))
            {
                return Err(format!("the origin {} {CURE}", quoted(&origin)));
            }
        }
        Ok(())
    }

    fn knows(&self, name: &str) -> bool {
        is_loopback(name)
            || self
                .allowed
                .iter()
                .any(|pattern| wildcard_match(pattern, &name.to_ascii_lowercase()))
    }

    /// The URL at which this caller reaches the router, which is mounted at `prefix`.
    pub(crate) fn base_url(&self, request: &Parts, prefix: &str) -> String {
        self.public_url.clone().unwrap_or_else(|| {
            let secure = request
                .headers
                .get("x-forwarded-proto")
                .is_some_and(|scheme| scheme == "https");
            let host = authority(request).unwrap_or("localhost");
            // Dialling the unspecified address reaches loopback on some systems and nothing on
            // others.
            let host = host
                .strip_prefix("0.0.0.0")
                .map_or_else(|| host.to_owned(), |port| format!("127.0.0.1{port}"));
            format!("{}://{host}{prefix}", if secure { "https" } else { "http" })
        })
    }
}

fn authority(request: &Parts) -> Option<&str> {
    let header = request
        .headers
        .get(HOST)
        .map(|host| host.to_str().unwrap_or("(not text)"));
    header.or_else(|| request.uri.authority().map(|authority| authority.as_str()))
}

/// The name in `name[:port]`, if that is all there is.
fn host_name(authority: &str) -> Option<&str> {
    let name = match authority.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => name,
        _ => authority,
    };
    let is_name = !name.is_empty()
        && name
            .chars()
            .all(|c| crate::support::names::is_name_char(c) || c == '.');
    (is_name || address(name).is_some_and(|_| name.starts_with('['))).then_some(name)
}

fn address(host: &str) -> Option<IpAddr> {
    host.strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(host)
        .parse()
        .ok()
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || address(host).is_some_and(|ip| ip.to_canonical().is_loopback())
}
