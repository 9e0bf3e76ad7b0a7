//! Chooses the credentials to send with an operation.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::arguments::parse_parameter;
use super::importer::Importer;
use super::references::{items, resolve};
use crate::sources::http::operation::Credential;
use crate::sources::http::parameter::{Location, Parameter};
use crate::support::messages::quoted;

impl Importer<'_> {
    /// Returns the credentials for the first security requirement whose secrets are all configured.
    ///
    /// It is no error if there is none, since the configured headers may authenticate the request.
    pub(super) fn credentials(&self, operation: &Value) -> Result<Vec<Credential>, String> {
        let requirements = operation.get("security").unwrap_or(&self.root["security"]);
        let is_configured = |name| self.api.credentials.contains_key(name);
        let satisfied = items(requirements)
            .iter()
            .filter_map(Value::as_object)
            .find(|schemes| !schemes.is_empty() && schemes.keys().all(is_configured));

        match satisfied {
            Some(schemes) => schemes.keys().map(|name| self.credential(name)).collect(),
            None => Ok(Vec::new()),
        }
    }

    /// Builds the credential for the security scheme `name`, whose secret must be configured.
    fn credential(&self, name: &str) -> Result<Credential, String> {
        let scheme = resolve(self.root, &self.root["components"]["securitySchemes"][name])?;
        let secret = self.api.credentials[name].clone();
        let http_scheme = scheme["scheme"].as_str().map(str::to_lowercase);

        let encode = match (scheme["type"].as_str(), http_scheme.as_deref()) {
            (Some("apiKey"), _) => {
                return Ok(Credential {
                    parameter: parse_parameter(scheme)?,
                    secret,
                    encode: str::to_owned,
                });
            }
            (Some("http"), Some("basic")) => basic,
            (Some("http"), Some("bearer")) | (Some("oauth2" | "openIdConnect"), _) => bearer,
            _ => {
                return Err(format!(
                    "its security scheme {} is of a kind that is not supported",
                    quoted(name)
                ));
            }
        };
        Ok(Credential {
            parameter: Parameter::new("Authorization", Location::Header),
            secret,
            encode,
        })
    }
}

fn basic(user_and_password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(user_and_password))
}

fn bearer(token: &str) -> String {
    format!("Bearer {token}")
}
