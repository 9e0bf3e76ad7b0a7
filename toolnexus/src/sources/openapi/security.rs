//! Chooses the credentials to send with an operation.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use url::Url;

use super::importer::Importer;
use super::parameters::parse_parameter;
use super::references::{items, members};
use super::servers::shown_origin;
use super::swagger::upgrade_security_scheme;
use crate::sources::http::ClientCredentials;
use crate::sources::http::credential::{Credential, Secret};
use crate::sources::http::operation::member_names;
use crate::sources::http::target::Target;
use crate::sources::http::token::TokenSource;
use crate::support::messages::{did_you_mean, quoted};
use crate::support::net::client::expand_url;
use crate::support::net::hosts::is_loopback;

impl<'a> Importer<'a> {
    /// Checks that each configured credential names a security scheme, and can be expanded.
    pub(super) fn check_credentials(&self) -> Result<(), String> {
        let api = self.api;
        for name in api.credentials.keys().chain(api.clients.keys()) {
            let schemes = self.schemes()?;
            if schemes.get(name).is_none() {
                let hint = did_you_mean(name, member_names(schemes));
                let name = quoted(name);
                return Err(format!("its document has no security scheme {name}{hint}"));
            }
        }
        for (name, secret) in &api.credentials {
            if api.clients.contains_key(name) {
                let name = quoted(name);
                return Err(format!(
                    "both `credentials` and `clientCredentials` have {name}; keep one"
                ));
            }
            if let Err(error) = api.vars.expand(secret) {
                return Err(format!("the credential {}: {error}", quoted(name)));
            }
        }
        Ok(())
    }

    /// Returns the credentials for the first security requirement whose secrets are all configured.
    ///
    /// It is no error if there is none, since the configured headers may authenticate the request.
    pub(super) fn credentials(
        &mut self,
        operation: &Value,
        target: &Target,
    ) -> Result<Vec<Credential>, String> {
        let api = self.api;
        let inherited = &self.document.root()["security"];
        let is_configured =
            |name| api.credentials.contains_key(name) || api.clients.contains_key(name);
        let satisfied = items(operation.get("security").unwrap_or(inherited))
            .iter()
            .filter_map(Value::as_object)
            .find(|schemes| !schemes.is_empty() && schemes.keys().all(is_configured));

        satisfied
            .into_iter()
            .flatten()
            .map(|(name, scopes)| self.credential(name, scopes, target))
            .collect()
    }

    /// The document's security schemes, by name.
    fn schemes(&self) -> Result<&'a Value, String> {
        let document = self.document;
        if self.is_swagger {
            return document.resolve(&document.root()["securityDefinitions"]);
        }
        document.resolve(&document.resolve(&document.root()["components"])?["securitySchemes"])
    }

    /// Builds the credential for the security scheme `name`, which must be configured.
    fn credential(
        &mut self,
        name: &str,
        scopes: &Value,
        target: &Target,
    ) -> Result<Credential, String> {
        let scheme = upgrade_security_scheme(self.document.resolve(&self.schemes()?[name])?);
        let flow = &scheme["flows"]["clientCredentials"];
        let template = self.api.credentials.get(name).cloned().unwrap_or_default();

        let expanded = self.api.vars.expand(&template);
        let is_pair = expanded.is_ok_and(|secret| secret.contains(':'));
        let client = match self.api.clients.get(name) {
            Some(client) => Some(client.clone()),
            None if flow.is_object() && is_pair => Some(ClientCredentials::joined(&template)),
            None => None,
        };
        if let Some(client) = client {
            let source = self.token_source(name, client, flow, scopes, target)?;
            return Ok(Credential::bearer(Secret::Issued(source)));
        }

        let bearer = Credential::bearer(Secret::Configured(template));
        let http_scheme = scheme["scheme"].as_str().map(str::to_lowercase);
        match (scheme["type"].as_str(), http_scheme.as_deref()) {
            (Some("apiKey"), _) => Ok(Credential {
                parameter: parse_parameter(&scheme)?,
                encode: str::to_owned,
                ..bearer
            }),
            (Some("http"), Some("basic")) => Ok(Credential {
                encode: basic,
                ..bearer
            }),
            (Some("http"), Some("bearer")) => Ok(bearer),
            (Some("oauth2" | "openIdConnect"), _) => {
                // Some tokens have a colon, so this is no error.
                if is_pair {
                    self.warn(&format!(
                        "sends the credential {} as a token, since its scheme has no client \
                         credentials flow; if it is an id and a secret, use `clientCredentials`",
                        quoted(name)
                    ));
                }
                Ok(bearer)
            }
            _ => Err(format!(
                "its security scheme {} is of a kind that is not supported",
                quoted(name)
            )),
        }
    }

    /// Returns the source of tokens that the operations with these `scopes` share.
    fn token_source(
        &mut self,
        name: &str,
        client: ClientCredentials,
        flow: &Value,
        scopes: &Value,
        target: &Target,
    ) -> Result<Arc<TokenSource>, String> {
        let url = match &client.token_url {
            Some(url) => url.clone(),
            None => self.token_url(flow, target).map_err(|cause| {
                let name = quoted(name);
                format!("{cause}; give a `tokenUrl` in `clientCredentials` for {name}")
            })?,
        };

        // An operation may list the scopes of other flows too, which this one would refuse.
        let is_offered = |scope: &&str| {
            members(&flow["scopes"]).next().is_none() || flow["scopes"].get(scope).is_some()
        };
        let listed = items(scopes).iter().filter(|_| client.scopes.is_none());
        let listed = listed.filter_map(Value::as_str).filter(is_offered);
        let mut scopes: Vec<_> = listed.map(str::to_owned).collect();
        scopes.sort();
        scopes.dedup();

        let key = (name.to_owned(), url.clone(), scopes.clone());
        if let Some(source) = self.token_sources.get(&key) {
            return Ok(source.clone());
        }
        let source = TokenSource::new(client.token_url(url), scopes, self.api.vars.clone())?;
        let source = Arc::new(source);
        self.token_sources.insert(key, source.clone());
        Ok(source)
    }

    /// Resolves the `tokenUrl` of a flow, and checks that the client's secret may be sent there.
    fn token_url(&self, flow: &Value, target: &Target) -> Result<String, String> {
        // A relative address continues the server's path, as the path of an operation does.
        let mut server = expand_url(&target.base_url, &self.api.vars)?;
        server.set_path(&format!("{}/", server.path().trim_end_matches('/')));
        let written = flow["tokenUrl"].as_str().filter(|url| !url.is_empty());
        // A brace could be expanded as one of our variables.
        let url = match written.map(|url| server.join(url)) {
            Some(Ok(url)) if !url.as_str().contains('{') => url,
            _ => return Err("its document names no token endpoint".into()),
        };
        if url.origin() == server.origin() {
            return Ok(url.into());
        }

        let origin = shown_origin(&url);
        if self.document_url.is_some() {
            return Err(format!(
                "its token endpoint {origin} is not on the API's origin, and a fetched document \
                 cannot send a secret there"
            ));
        }
        if !is_confidential(&url) {
            return Err(format!(
                "its token endpoint {origin} is not `https`, and is sent no secret"
            ));
        }
        Ok(url.into())
    }
}

/// Whether nobody on the network can read a request to `url`.
fn is_confidential(url: &Url) -> bool {
    url.scheme() == "https" || url.host_str().is_some_and(is_loopback)
}

fn basic(user_and_password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(user_and_password))
}
