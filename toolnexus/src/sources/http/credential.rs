//! The secrets that the requests of an operation carry.

use std::sync::Arc;

use reqwest::header::{COOKIE, HeaderName};

use super::parameter::{Location, Parameter, RequestParameters};
use super::token::TokenSource;
use crate::support::net::path::path_segment;
use crate::support::vars::Vars;
use crate::tool::ToolError;

/// A secret that each request of an operation carries.
pub(in crate::sources) struct Credential {
    pub(in crate::sources) parameter: Parameter,
    pub(in crate::sources) secret: Secret,
    /// Turns the secret into the parameter's value, for example by putting `Bearer` before it.
    pub(in crate::sources) encode: fn(&str) -> String,
}

pub(in crate::sources) enum Secret {
    /// A secret from the settings. It may contain variables.
    #[cfg_attr(
        not(feature = "openapi"),
        expect(dead_code, reason = "only a security scheme has one")
    )]
    Configured(String),
    /// An access token that an authorization server issues.
    Issued(Arc<TokenSource>),
}

impl Credential {
    /// Creates a bearer token in the header `Authorization`.
    pub(in crate::sources) fn bearer(secret: Secret) -> Self {
        Self {
            parameter: Parameter::new("Authorization", Location::Header),
            secret,
            encode: |token| format!("Bearer {token}"),
        }
    }

    /// Whether it is sent in the header `name`.
    pub(super) fn is_sent_in(&self, name: &HeaderName) -> bool {
        match self.parameter.location {
            Location::Header => self.parameter.name.eq_ignore_ascii_case(name.as_str()),
            Location::Cookie => name == COOKIE,
            Location::Path | Location::Query => false,
        }
    }

    /// Returns the secret as it is now, which may take a request for a token.
    pub(super) async fn current(&self, vars: &Vars) -> Result<String, ToolError> {
        match &self.secret {
            Secret::Configured(template) => {
                vars.refresh([template]).await;
                Ok(vars.expand(template)?.trim().to_owned())
            }
            Secret::Issued(source) => source.token().await,
        }
    }

    /// Notes that the server has refused `secret`. Returns whether another one can be had.
    pub(super) fn discard(&self, secret: &str) -> bool {
        let Secret::Issued(source) = &self.secret else {
            return false;
        };
        source.discard(secret);
        true
    }

    pub(super) fn add_to(
        &self,
        parameters: &mut RequestParameters,
        secret: &str,
        vars: &Vars,
    ) -> Result<(), String> {
        // A server may echo the secret in any of these forms, so each is marked for redaction.
        vars.record_secret(secret.to_owned());
        let value = vars.record_secret((self.encode)(secret));
        vars.record_secret(path_segment(&value));

        // A server expects a session cookie exactly as it issued it, so that is not percent-encoded
        // unless it would break the header.
        let Parameter { name, location, .. } = &self.parameter;
        if *location == Location::Cookie && !value.contains([';', ' ']) {
            parameters.cookies.push(format!("{name}={value}"));
            return Ok(());
        }
        parameters.add(&self.parameter, &value.into())
    }
}
