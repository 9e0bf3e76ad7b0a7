//! Binds a configured client to the authorization server that has issued it.
//!
//! An MCP server says itself where its tokens come from. One that has been taken over could name
//! another authorization server, and would be sent the client's secret there. So the settings name
//! the issuer, or else the first one that the server names is stored, and no other is used later.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::transport::auth::AuthorizationMetadata;
use serde::{Deserialize, Serialize};
use url::Url;

use super::token_file::TokenFile;
use crate::sources::mcp::OAuth;
use crate::support::ids::fingerprint;
use crate::support::messages::quoted;
use crate::support::vars::Vars;
use crate::toolkit::LoginHosts;

const ID_BYTES: usize = 16;
const LIFETIME: Duration = Duration::from_secs(3650 * 24 * 60 * 60);

/// The bindings of this process by their ids. They hold even where nothing can be stored.
static BOUND: Mutex<BTreeMap<String, Issuer>> = Mutex::new(BTreeMap::new());

/// Who gets a client's credentials.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Issuer {
    /// A server that publishes no metadata has no name for its issuer.
    name: Option<String>,
    token_origin: String,
}

impl Issuer {
    fn of(metadata: &AuthorizationMetadata) -> Self {
        let endpoint = Url::parse(&metadata.token_endpoint).ok();
        Self {
            name: metadata.issuer.as_deref().map(normalize),
            token_origin: endpoint
                .map_or_else(String::new, |url| url.origin().ascii_serialization()),
        }
    }

    fn describe(&self) -> String {
        match &self.name {
            Some(name) if name.starts_with(&self.token_origin) => quoted(name),
            Some(name) => format!("{} at {}", quoted(name), quoted(&self.token_origin)),
            None => quoted(&self.token_origin),
        }
    }
}

fn normalize(issuer: &str) -> String {
    issuer.trim_end_matches('/').to_owned()
}

/// The configured client of one MCP server.
pub(super) struct Binding<'a> {
    pub(super) url: &'a Url,
    pub(super) client_id: &'a str,
    pub(super) settings: &'a OAuth,
    pub(super) vars: &'a Vars,
    pub(super) hosts: &'a LoginHosts,
}

impl Binding<'_> {
    /// Checks that the client may be used with the authorization server that `found` describes.
    /// `earlier` is the one with which it is known to have been used, if any.
    pub(super) async fn check(
        &self,
        found: &AuthorizationMetadata,
        earlier: Option<&AuthorizationMetadata>,
    ) -> Result<(), String> {
        let found = Issuer::of(found);
        let expected = match &self.settings.issuer {
            Some(template) => {
                let name = self.vars.expand(template);
                let name = normalize(&name.map_err(|error| error.to_string())?);
                if found.name.as_ref().unwrap_or(&found.token_origin) == &name {
                    return Ok(());
                }
                quoted(&name)
            }
            None => {
                let first = earlier.map_or_else(|| found.clone(), Issuer::of);
                let bound = self.bind(first).await?;
                if bound == found {
                    return Ok(());
                }
                bound.describe()
            }
        };
        Err(format!(
            "it names the authorization server {}, but its `oauth.clientId` belongs to {expected}; \
             if the client is now registered there, set `oauth.issuer`",
            found.describe()
        ))
    }

    /// Returns the issuer that the client is bound to, which becomes `first` if there is none.
    async fn bind(&self, first: Issuer) -> Result<Issuer, String> {
        let parts = [self.url.as_str(), self.client_id].map(str::as_bytes);
        let id = fingerprint(&parts, ID_BYTES);
        let first = BOUND.lock().get(&id).cloned().unwrap_or(first);

        let vault = self.hosts.first().map(|host| host.vault());
        let bound = match vault.filter(|vault| vault.is_shared) {
            Some(vault) => {
                let row = format!("login/issuer/{id}");
                let stored = vault.get(&row).await.map_err(|error| error.to_string())?;
                let bound = stored.map_or(first, |stored| stored.value);
                let storing = vault.put(&row, &bound, LIFETIME);
                storing.await.map_err(|error| error.to_string())?;
                bound
            }
            None => self.bind_in_file(&id, first).await,
        };
        Ok(BOUND.lock().entry(id).or_insert(bound).clone())
    }

    async fn bind_in_file(&self, id: &str, first: Issuer) -> Issuer {
        let name = format!("issuer-{id}.json");
        let Some(file) = TokenFile::beside(self.settings.token_file.as_deref(), &name) else {
            return first;
        };
        if let Some(bound) = file.read().await {
            return bound;
        }
        if let Err(cause) = file.write(&first).await {
            tracing::warn!(
                "a client is bound to its issuer only until a restart, unless `oauth.issuer` is \
                 set: {cause}"
            );
        }
        first
    }
}
