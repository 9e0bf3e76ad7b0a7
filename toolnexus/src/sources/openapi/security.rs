//! Finds the credentials that an operation is sent.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use super::arguments::named;
use super::importer::Importer;
use super::references::{items, resolve};
use crate::sources::http::operation::Credential;
use crate::sources::http::parameter::{Parameter, Place};
use crate::support::messages::quoted;

impl Importer<'_> {
    /// Those of the first alternative for which there are all the secrets. With none, the headers
    /// may be enough.
    pub(super) fn credentials(&self, described: &Value) -> Result<Vec<Credential>, String> {
        let mut alternatives = items(described.get("security").unwrap_or(&self.root["security"]))
            .iter()
            .filter_map(Value::as_object);
        let chosen = alternatives.find(|schemes| {
            !schemes.is_empty()
                && schemes
                    .keys()
                    .all(|name| self.api.credentials.contains_key(name))
        });
        let credential = |name: &String| {
            let scheme = resolve(self.root, &self.root["components"]["securitySchemes"][name])?;
            let header = Parameter::new("Authorization", Place::Header);
            let (parameter, wrap): (_, fn(&str) -> String) = match (
                scheme["type"].as_str(),
                scheme["scheme"].as_str().map(str::to_lowercase).as_deref(),
            ) {
                (Some("apiKey"), _) => (named(scheme)?, str::to_owned),
                (Some("http"), Some("basic")) => (header, |secret| {
                    format!("Basic {}", BASE64_STANDARD.encode(secret))
                }),
                (Some("http"), Some("bearer")) | (Some("oauth2" | "openIdConnect"), _) => {
                    (header, |secret| format!("Bearer {secret}"))
                }
                _ => {
                    return Err(format!(
                        "its security scheme {} is of a kind that is not supported",
                        quoted(name)
                    ));
                }
            };
            Ok(Credential {
                parameter,
                value: self.api.credentials[name].clone(),
                wrap,
            })
        };
        chosen
            .into_iter()
            .flat_map(Map::keys)
            .map(credential)
            .collect()
    }
}
