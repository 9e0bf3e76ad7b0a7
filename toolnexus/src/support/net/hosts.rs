//! Checks the `Host` and `Origin` headers of a request.
//!
//! A web page can reach a local server by pointing its own name at 127.0.0.1 (DNS rebinding), or by
//! posting to it from another origin. The browser puts the page's name in these headers, so such a
//! request can be refused.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use url::Url;

use crate::support::messages::quoted;
use crate::support::names::{is_name_char, matches_any};

/// The host names that a server answers to, and the URL at which its clients reach it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Hosts {
    /// The names that are allowed besides those of loopback, in lower case. `*` stands for any run
    /// of characters.
    allowed: Vec<String>,
    /// True if the server listens on a network and was given no names. It cannot know the names
    /// that it has there, so any `Host` passes. `Origin` is still checked.
    allows_any_host: bool,
    /// The URL at which clients reach the root of the router, with no trailing slash.
    public_url: Option<String>,
    /// The origins whose pages may use the server through CORS.
    pub(crate) cors_origins: Origins,
}

/// Patterns of origins in lower case, in which `*` stands for any run of characters.
#[derive(Debug, Clone, Default)]
pub(crate) struct Origins(Vec<String>);

impl Origins {
    /// Adds an origin such as `https://app.example`, or `*` for all.
    pub(crate) fn add(&mut self, entry: &str) -> Result<(), String> {
        let origin = entry.trim().trim_end_matches('/').to_ascii_lowercase();
        let is_valid = origin == "*"
            || origin.split_once("://").is_some_and(|(scheme, authority)| {
                let name = host_name(&authority.replace('*', "0")).map(str::to_owned);
                !scheme.is_empty() && name.is_some()
            });
        if !is_valid {
            return Err(format!(
                "the CORS origin {} must look like `https://app.example`, with no path",
                quoted(entry)
            ));
        }

        // A browser leaves the default port out.
        let without_port = match origin.split_once("://") {
            Some(("https", _)) => origin.strip_suffix(":443"),
            Some(("http", _)) => origin.strip_suffix(":80"),
            _ => None,
        };
        self.0.push(without_port.unwrap_or(&origin).to_owned());
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn allows(&self, origin: &str) -> bool {
        matches_any(&self.0, &origin.to_ascii_lowercase())
    }

    /// Whether a page of any host at all is allowed.
    pub(crate) fn allows_any(&self) -> bool {
        self.0
            .iter()
            .any(|origin| origin == "*" || origin.ends_with("://*"))
    }
}

impl Hosts {
    /// Allows loopback and the names in `allowed`. `on_network` is true if the server listens on an
    /// address other than loopback.
    pub(crate) fn new(allowed: &[String], on_network: bool) -> Self {
        Self {
            allowed: allowed.iter().map(|entry| bare_name(entry)).collect(),
            allows_any_host: on_network && allowed.is_empty(),
            public_url: None,
            cors_origins: Origins::default(),
        }
    }

    /// Sets the URL at which clients reach the server, and allows its host.
    pub(crate) fn set_public_url(&mut self, text: &str) -> Result<(), String> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
        let Some(url) = url else {
            return Err(format!(
                "the public URL {} must look like `https://agents.example.com`",
                quoted(text)
            ));
        };

        if let Some(host) = url.host_str() {
            self.allowed.push(host.to_owned());
        }
        self.public_url = Some(url.as_str().trim_end_matches('/').to_owned());
        Ok(())
    }

    pub(crate) fn public_url(&self) -> Option<&str> {
        self.public_url.as_deref()
    }

    /// The path of the public URL, unless it has none.
    pub(crate) fn public_path(&self) -> Option<&str> {
        let (_scheme, rest) = self.public_url()?.split_once("://")?;
        rest.find('/').map(|start| &rest[start..])
    }

    /// Refuses a request whose `Host` or `Origin` is not allowed. Either header may be absent.
    pub(crate) fn check(&self, request: &Parts) -> Result<(), String> {
        const NOT_ALLOWED: &str = "is not allowed; name it in `toolnexus.allowedHosts`, \
                                   `--allow-host` or `App::allow_host`";

        if let Some(host) = authority(request)
            && !self.allows_host(host)
        {
            return Err(format!("the host {} {NOT_ALLOWED}", quoted(host)));
        }
        if let Some(origin) = request.headers.get(ORIGIN) {
            let origin = String::from_utf8_lossy(origin.as_bytes());
            if !self.allows_origin(&origin) && !self.cors_origins.allows(&origin) {
                return Err(format!(
                    "the origin {} {NOT_ALLOWED}, or for a page of another site in \
                     `toolnexus.cors.origins`",
                    quoted(&origin)
                ));
            }
        }
        Ok(())
    }

    fn allows_host(&self, authority: &str) -> bool {
        host_name(authority).is_some_and(|name| self.allows_any_host || self.allows_name(name))
    }

    fn allows_origin(&self, origin: &str) -> bool {
        let Some((_scheme, authority)) = origin.split_once("://") else {
            return false;
        };
        host_name(authority).is_some_and(|name| self.allows_name(name))
    }

    fn allows_name(&self, name: &str) -> bool {
        is_loopback(name) || matches_any(&self.allowed, &name.to_ascii_lowercase())
    }

    /// The URL at which the sender of `request` reaches the router, which is mounted at `prefix`.
    pub(crate) fn base_url(&self, request: &Parts, prefix: &str) -> String {
        if let Some(public_url) = &self.public_url {
            return public_url.clone();
        }

        let scheme = match request.headers.get("x-forwarded-proto") {
            Some(forwarded) if forwarded == "https" => "https",
            _ => "http",
        };
        let host = authority(request).unwrap_or("localhost");
        // A connection to the unspecified address reaches loopback on some systems, and fails on
        // others.
        match host.strip_prefix("0.0.0.0") {
            Some(port) => format!("{scheme}://127.0.0.1{port}{prefix}"),
            None => format!("{scheme}://{host}{prefix}"),
        }
    }
}

/// Reduces a configured host to its name in lower case. People also write a scheme or a port, and
/// neither is checked.
fn bare_name(entry: &str) -> String {
    let authority = entry
        .split_once("://")
        .map_or(entry, |(_scheme, rest)| rest)
        .trim_end_matches('/');
    let name = host_name(authority).unwrap_or(authority);
    name.to_ascii_lowercase()
}

/// The `name[:port]` that a request is addressed to, from its `Host` header or else its URI.
fn authority(request: &Parts) -> Option<&str> {
    match request.headers.get(HOST) {
        Some(host) => Some(host.to_str().unwrap_or("(not text)")),
        None => request.uri.authority().map(|authority| authority.as_str()),
    }
}

/// The name in `name[:port]`, or `None` if `authority` has any other form.
fn host_name(authority: &str) -> Option<&str> {
    let name = match authority.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => name,
        _ => authority,
    };
    let is_name = !name.is_empty()
        && name
            .chars()
            .all(|character| is_name_char(character) || character == '.');
    let is_bracketed_address = name.starts_with('[') && parse_address(name).is_some();
    (is_name || is_bracketed_address).then_some(name)
}

/// Parses an IP address, which may be in brackets as in a URL.
fn parse_address(host: &str) -> Option<IpAddr> {
    host.strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(host)
        .parse()
        .ok()
}

/// Whether `host` is `localhost` or a loopback address. The name is not resolved.
pub(crate) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || parse_address(host).is_some_and(|address| address.to_canonical().is_loopback())
}
