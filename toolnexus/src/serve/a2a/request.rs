//! An HTTP request that has passed admission.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;

use super::target::Target;
use crate::auth::Caller;
use crate::support::messages::quoted;
use crate::wire::a2a::{Dialect, Fault, Kind, VERSION_HEADER};

/// An admitted HTTP request, with its caller and its agent.
pub(super) struct Request<'a> {
    pub(super) parts: &'a Parts,
    pub(super) caller: Caller,
    pub(super) target: Target,
    /// The URIs of the agent's extensions that the request activates.
    pub(super) extensions: Vec<String>,
}

impl Request<'_> {
    /// The protocol version that the header names, or else the query, if either does.
    pub(super) fn version(&self) -> Result<Option<Dialect>, Fault> {
        let version = match self.parts.headers.get(VERSION_HEADER) {
            Some(header) => Some(String::from_utf8_lossy(header.as_bytes())),
            None => self
                .query()
                .find(|(name, _)| name.eq_ignore_ascii_case(VERSION_HEADER))
                .map(|(_, value)| value),
        };
        let Some(version) = version.filter(|version| !version.trim().is_empty()) else {
            return Ok(None);
        };

        match Dialect::of_version(&version) {
            Some(dialect) => Ok(Some(dialect)),
            None => Err(Kind::Version.with_message(format!(
                "the A2A version {} is not supported; use 1.0 or 0.3",
                quoted(&version)
            ))),
        }
    }

    pub(super) fn query(&self) -> url::form_urlencoded::Parse<'_> {
        url::form_urlencoded::parse(self.parts.uri.query().unwrap_or_default().as_bytes())
    }

    /// Accepts a body that is typed as JSON or has no type. It also accepts the form type, which
    /// curl sends when it is given none.
    pub(super) fn check_content_type(&self) -> Result<(), Fault> {
        let Some(header) = self.parts.headers.get(CONTENT_TYPE) else {
            return Ok(());
        };
        let content_type = String::from_utf8_lossy(header.as_bytes()).to_ascii_lowercase();
        if content_type.contains("json") || content_type.contains("x-www-form-urlencoded") {
            return Ok(());
        }

        let mut fault = Kind::ContentType.with_message(format!(
            "the body must be `application/json`, not {}",
            quoted(&content_type)
        ));
        fault.status = Some(StatusCode::UNSUPPORTED_MEDIA_TYPE);
        Err(fault)
    }
}
