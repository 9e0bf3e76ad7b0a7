//! The tokens that a person's login has given to one session, and their refresh.

use std::sync::{Arc, OnceLock};

use reqwest::header::HeaderValue;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, OAuthClientConfig,
};
use tokio::sync::{Mutex, Notify};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::account::Account;
use super::authorizer::bearer;
use super::issuer::Binding;
use super::network::Network;
use super::redact;
use super::tokens::TokenStore;
use crate::sources::mcp::fault::Fault;
use crate::sources::mcp::{Grant, McpServer, OAuth, Transport};
use crate::support::net::client::expand_url;
use crate::support::vars::Vars;
use crate::support::vault::Vault;
use crate::toolkit::LoginHosts;

/// The credentials of one account, and the way to get new ones.
pub(crate) struct Login {
    pub(super) account: Account,
    pub(super) url: Url,
    pub(super) settings: OAuth,
    pub(super) vars: Vars,
    pub(super) is_per_caller: bool,
    pub(super) hosts: Arc<LoginHosts>,
    refreshing: Mutex<()>,
    /// The `WWW-Authenticate` header of the latest response that demanded a login.
    pub(in crate::sources::mcp) challenge: parking_lot::Mutex<Option<String>>,
    /// Held while a login is started, so that calls at the same time get the same one.
    pub(super) starting: Mutex<()>,
    /// Keeps a login whose browser returns to a listener of this process.
    pub(super) own_vault: OnceLock<Arc<Vault>>,
    /// That listener.
    pub(super) listener: parking_lot::Mutex<Option<AbortOnDropHandle<()>>>,
    /// Waits for the latest login to end, wherever that happens.
    pub(super) watcher: parking_lot::Mutex<Option<AbortOnDropHandle<()>>>,
    /// Notified of each successful login.
    pub(in crate::sources::mcp) succeeded: Notify,
}

impl Login {
    /// Returns the login of `caller`, or without one the login that serves everyone.
    ///
    /// Returns `None` for a server that is local, has logins turned off, or gets its credentials in
    /// another way.
    pub(crate) fn new(
        server: &McpServer,
        caller: Option<String>,
        hosts: Arc<LoginHosts>,
    ) -> Option<Arc<Self>> {
        let Transport::Remote(url, _) = &server.transport else {
            return None;
        };
        let settings = server.oauth.clone()?;
        if settings.grant != Grant::AuthorizationCode
            || server.has_authorization_header()
            || server.http.is_some()
        {
            return None;
        }

        let url = expand_url(url, &server.vars).ok()?;
        let account = Account {
            server: server.name.clone(),
            url: url.to_string(),
            caller,
            token_file: settings.token_file.clone(),
        };
        Some(Arc::new(Self {
            account,
            url,
            settings,
            vars: server.vars.clone(),
            is_per_caller: server.is_per_caller(),
            hosts,
            refreshing: Mutex::default(),
            challenge: parking_lot::Mutex::default(),
            starting: Mutex::default(),
            own_vault: OnceLock::new(),
            listener: parking_lot::Mutex::default(),
            watcher: parking_lot::Mutex::default(),
            succeeded: Notify::new(),
        }))
    }

    /// Whether a listener of this process waits for a browser to return.
    pub(in crate::sources::mcp) fn is_listening(&self) -> bool {
        let listener = self.listener.lock();
        listener
            .as_ref()
            .is_some_and(|listener| !listener.is_finished())
    }

    /// Whether any tokens are stored.
    #[cfg(any(feature = "cli", feature = "console"))]
    pub(crate) async fn is_stored(&self) -> Result<bool, String> {
        Ok(self.store().read().await?.is_some())
    }

    /// Deletes the tokens, and returns whether there were any.
    #[cfg(feature = "cli")]
    pub(crate) async fn forget(&self) -> Result<bool, String> {
        let was_logged_in = self.is_stored().await?;
        self.store().delete().await?;
        Ok(was_logged_in)
    }

    pub(super) fn store(&self) -> TokenStore {
        TokenStore::new(&self.account, self.hosts.first().map(|host| host.vault()))
    }

    /// Checks that the configured client may be used with this authorization server.
    pub(super) async fn check_issuer(
        &self,
        client_id: &str,
        found: &AuthorizationMetadata,
    ) -> Result<(), String> {
        let saved = self.store().read().await?;
        let earlier = saved.filter(|saved| saved.credentials.client_id == client_id);
        let binding = Binding {
            url: &self.url,
            client_id,
            settings: &self.settings,
            vars: &self.vars,
            hosts: &self.hosts,
        };
        binding
            .check(found, earlier.map(|saved| saved.metadata).as_ref())
            .await
    }

    /// Builds a manager from the stored login, if there is one.
    async fn restore(&self) -> Result<Option<AuthorizationManager>, AuthError> {
        let store = self.store();
        let Some(saved) = store
            .read()
            .await
            .map_err(AuthError::CredentialStoreError)?
        else {
            return Ok(None);
        };
        let mut manager = Network::manager(&self.url, saved.resource).await?;

        self.vars.refresh(self.settings.templates()).await;

        // The configured secret is for the configured client, and the login may be another's.
        let expand = |setting: &Option<String>| self.vars.expand(setting.as_ref()?).ok();
        let is_configured =
            expand(&self.settings.client_id).as_ref() == Some(&saved.credentials.client_id);
        let configured_secret = || expand(&self.settings.client_secret).filter(|_| is_configured);

        // The redirect URI is a placeholder, since this manager only refreshes tokens.
        let mut client =
            OAuthClientConfig::new(saved.credentials.client_id, "http://127.0.0.1/callback");
        if let Some(secret) = saved.client_secret.or_else(configured_secret) {
            client = client.with_client_secret(secret);
        }

        manager.set_metadata(saved.metadata);
        manager.set_credential_store(store);
        manager.configure_client(client)?;
        Ok(Some(manager))
    }

    /// Returns the value of the `Authorization` header, or `None` if a login is needed. The token
    /// is refreshed if it has expired or is the one that the server `refused`.
    pub(super) async fn token(
        self: &Arc<Self>,
        refused: Option<HeaderValue>,
    ) -> Result<Option<HeaderValue>, Fault> {
        // The work is spawned, since a refresh that is cancelled midway would lose the new token.
        let login = self.clone();
        match tokio::spawn(async move { login.load_or_refresh_token(refused).await }).await {
            Ok(Ok(token)) => Ok(token),
            // The refresh token may still be valid, so nobody is asked to log in.
            Ok(Err(
                error @ (AuthError::TokenRefreshFailed(_) | AuthError::CredentialStoreError(_)),
            )) => Err(Fault::Closed(redact(&error.to_string(), &self.vars))),
            _ => Ok(None),
        }
    }

    async fn load_or_refresh_token(
        &self,
        refused: Option<HeaderValue>,
    ) -> Result<Option<HeaderValue>, AuthError> {
        // The lock is held throughout, since a refresh token may be valid for only one use.
        let _refreshing = self.refreshing.lock().await;
        // Another process may have logged in anew, with a client of its own, so nothing is cached.
        let Some(manager) = self.restore().await? else {
            return Ok(None);
        };

        let access_token = async || -> Result<_, AuthError> {
            Ok(bearer(
                &self.vars.record_secret(manager.get_access_token().await?),
            ))
        };
        let token = access_token().await?;
        if token.is_some() && token == refused {
            manager.refresh_token().await?;
            return access_token().await;
        }
        Ok(token)
    }
}
