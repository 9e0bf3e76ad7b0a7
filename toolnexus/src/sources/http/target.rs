//! The server of an API, which its operations share.

use reqwest::header::HeaderName;

use crate::support::messages::quoted;
use crate::support::net::client::{Http, expand_headers, expand_url};
use crate::support::vars::Vars;

/// The names and values of the headers that the user has set for an API.
#[derive(Clone, Default)]
pub(in crate::sources) struct HeaderSettings {
    /// Sent with each request. A value may contain variables.
    pub(in crate::sources) own: Vec<(String, String)>,
    /// Taken from each caller's request.
    pub(in crate::sources) forwarded: Vec<String>,
    /// Shown in a result, if the response has them.
    pub(in crate::sources) shown: Vec<String>,
}

impl HeaderSettings {
    /// The valid names among those to forward.
    pub(in crate::sources) fn needed(&self) -> Vec<HeaderName> {
        let names = self.forwarded.iter();
        names.filter_map(|name| name.parse().ok()).collect()
    }

    /// Whether the user has given the header `name` a value of the program's own.
    pub(in crate::sources) fn has_own(&self, name: &str) -> bool {
        let mut names = self.own.iter().map(|(own, _)| own.trim());
        names.any(|own| own.eq_ignore_ascii_case(name))
    }

    /// Fails if there are headers to forward. Only a toolkit that knows of them keeps them.
    pub(in crate::sources) fn check_none_forwarded(&self) -> Result<(), String> {
        if self.forwarded.is_empty() {
            return Ok(());
        }
        Err("it forwards headers, so it must be given to a toolkit's builder".into())
    }
}

pub(in crate::sources) struct Target {
    /// The start of each URL, including the host. It may contain variables.
    pub(in crate::sources) base_url: String,
    pub(super) headers: HeaderSettings,
    pub(super) forwarded: Vec<HeaderName>,
    pub(super) shown: Vec<HeaderName>,
    pub(super) vars: Vars,
    pub(super) max_message_bytes: usize,
    pub(super) http: Http,
}

impl Target {
    /// Fails if the URL or a header is invalid once its variables are expanded.
    pub(in crate::sources) fn new(
        base_url: String,
        headers: HeaderSettings,
        vars: Vars,
        max_message_bytes: usize,
    ) -> Result<Self, String> {
        let url_check = expand_url(&base_url, &vars);
        let headers_check = expand_headers(&headers.own, &vars);
        url_check.and(headers_check)?;

        Ok(Self {
            base_url,
            forwarded: parse_names("forwardHeaders", &headers.forwarded)?,
            shown: parse_names("responseHeaders", &headers.shown)?,
            headers,
            vars,
            max_message_bytes,
            http: Http::default(),
        })
    }
}

fn parse_names(setting: &str, names: &[String]) -> Result<Vec<HeaderName>, String> {
    let parse = |name: &String| {
        name.parse().map_err(|_| {
            format!(
                "`{setting}` has {}, which is no header's name",
                quoted(name)
            )
        })
    };
    names.iter().map(parse).collect()
}
