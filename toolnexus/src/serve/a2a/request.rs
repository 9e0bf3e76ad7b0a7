//! An HTTP request that has passed admission.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;

use super::target::Target;
use crate::auth::Caller;
use crate::support::messages::quoted;
use crate::wire::a2a::{Dialect, Fault, Kind, VERSION_HEADER};

/// An HTTP request that has been let in.
pub(super) struct Request<'a> {
    pub(super) parts: &'a Parts,
    pub(super) caller: Caller,
    pub(super) target: Target,
    /// Those of the agent's extensions that it turns on.
    pub(super) extensions: Vec<String>,
}

impl Request<'_> {
    /// The version that the header or the query names, if either does.
    pub(super) fn version(&self) -> Result<Option<Dialect>, Fault> {
        let in_header = self
            .parts
            .headers
            .get(VERSION_HEADER)
            .map(|version| String::from_utf8_lossy(version.as_bytes()));
        let version = in_header.or_else(|| {
            self.query()
                .find(|(name, _)| name.eq_ignore_ascii_case(VERSION_HEADER))
                .map(|(_, value)| value)
        });
        let Some(version) = version.filter(|version| !version.trim().is_empty()) else {
            return Ok(None);
        };
        let unknown = || {
            Kind::Version.because(format!(
                "the A2A version {} is not supported; use 1.0 or 0.3",
                quoted(&version)
            ))
        };
        Dialect::of_version(&version).map(Some).ok_or_else(unknown)
    }

    pub(super) fn query(&self) -> url::form_urlencoded::Parse<'_> {
        url::form_urlencoded::parse(self.parts.uri.query().unwrap_or_default().as_bytes())
    }

    /// Lets JSON through, and also what curl calls any body that is given no type.
    pub(super) fn check_content_type(&self) -> Result<(), Fault> {
        let stated = self
            .parts
            .headers
            .get(CONTENT_TYPE)
            .map(|stated| String::from_utf8_lossy(stated.as_bytes()).to_ascii_lowercase());
        match stated
            .filter(|stated| !stated.contains("json") && !stated.contains("x-www-form-urlencoded"))
        {
            Some(other) => {
                let mut fault = Kind::ContentType.because(format!(
                    "the body must be `application/json`, not {}",
                    quoted(&other)
                ));
                fault.status = Some(StatusCode::UNSUPPORTED_MEDIA_TYPE);
                Err(fault)
            }
            None => Ok(()),
        }
    }
}
