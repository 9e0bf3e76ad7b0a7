//! Authorizes the requests to one server, and refreshes its access token.

use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use rmcp::transport::auth::{AuthError, AuthorizationManager, OAuthClientConfig};
use tokio::sync::{Mutex, Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::network::Network;
use super::tokens::TokenFile;
use crate::sources::mcp::fault::Fault;
use crate::sources::mcp::{McpServer, OAuth, Transport};
use crate::support::messages::clip;
use crate::support::net::client::expand_url;
use crate::support::vars::Vars;

/// The length to which an error from the authorization server is clipped.
pub(super) const MAX_ERROR_LENGTH: usize = 500;

/// A login that has been started.
pub(super) struct Flow {
    /// The URL for the person to open.
    pub(super) url: String,
    /// `None` while the login is in progress.
    pub(super) outcome: watch::Receiver<Option<Result<(), String>>>,
    /// Waits for the browser's redirect.
    pub(super) _task: AbortOnDropHandle<()>,
}

/// The credentials for one server, and the way to get new ones.
pub(crate) struct Login {
    pub(super) name: String,
    pub(super) url: Url,
    pub(super) settings: OAuth,
    pub(super) vars: Vars,
    pub(super) file: TokenFile,
    /// Restored from the file on demand, so that a login by another process is picked up.
    pub(super) manager: Mutex<Option<AuthorizationManager>>,
    /// The `WWW-Authenticate` header of the latest response that demanded a login.
    pub(super) challenge: parking_lot::Mutex<Option<String>>,
    pub(super) flow: Mutex<Option<Flow>>,
    /// Notified of each successful login.
    pub(in crate::sources::mcp) succeeded: Notify,
}

impl Login {
    /// Returns `None` for a server that is local, has logins turned off, or is sent an
    /// `Authorization` header of another kind.
    pub(crate) fn new(server: &McpServer) -> Option<Arc<Self>> {
        let Transport::Remote(url, _) = &server.transport else {
            return None;
        };

        let configured_headers = server.headers.iter().map(|(name, _)| name);
        let has_other_credentials = configured_headers
            .chain(&server.forwarded_headers)
            .any(|name| name.eq_ignore_ascii_case("authorization"));
        if has_other_credentials || server.http.is_some() {
            return None;
        }

        let settings = server.oauth.clone()?;
        let url = expand_url(url, &server.vars).ok()?;
        Some(Arc::new(Self {
            name: server.name.clone(),
            file: TokenFile::new(settings.token_file.clone(), &url)?,
            url,
            settings,
            vars: server.vars.clone(),
            manager: Mutex::default(),
            challenge: parking_lot::Mutex::default(),
            flow: Mutex::default(),
            succeeded: Notify::new(),
        }))
    }

    pub(super) async fn new_manager(
        &self,
        resource: &str,
    ) -> Result<AuthorizationManager, AuthError> {
        AuthorizationManager::new_with_oauth_http_client(resource, Network::new(&self.url)).await
    }

    /// Builds a manager from the token file, if the file holds a usable login.
    async fn restore(&self) -> Option<AuthorizationManager> {
        let saved = self.file.read()?;
        let resource = saved.resource.as_deref().unwrap_or(self.url.as_str());
        let mut manager = self.new_manager(resource).await.ok()?;

        // The redirect URI is a placeholder, since this manager only refreshes tokens.
        let mut client =
            OAuthClientConfig::new(saved.credentials.client_id, "http://127.0.0.1/callback");
        let configured_secret = || self.vars.expand(self.settings.client_secret.as_ref()?).ok();
        if let Some(secret) = saved.client_secret.or_else(configured_secret) {
            client = client.with_client_secret(secret);
        }

        manager.set_metadata(saved.metadata);
        manager.set_credential_store(self.file.clone());
        manager.configure_client(client).ok()?;
        Some(manager)
    }

    /// Returns the value of the `Authorization` header, or `None` if a login is needed. The token
    /// is refreshed if it has expired or is the one that the server `refused`.
    async fn token(
        self: &Arc<Self>,
        refused: Option<HeaderValue>,
    ) -> Result<Option<HeaderValue>, Fault> {
        // The work is spawned, since a refresh that is cancelled midway would lose the new token.
        let login = self.clone();
        match tokio::spawn(async move { login.load_or_refresh_token(refused).await }).await {
            Ok(Ok(token)) => Ok(token),
            // The refresh token may still be valid, so nobody is asked to log in.
            Ok(Err(error @ AuthError::TokenRefreshFailed(_))) => {
                let cause = self.vars.redact(&error.to_string());
                Err(Fault::Closed(clip(&cause, MAX_ERROR_LENGTH).into()))
            }
            _ => Ok(None),
        }
    }

    async fn load_or_refresh_token(
        &self,
        refused: Option<HeaderValue>,
    ) -> Result<Option<HeaderValue>, AuthError> {
        // The lock is held throughout, since a refresh token may be valid for only one use.
        let mut slot = self.manager.lock().await;
        if slot.is_none() || refused.is_some() {
            *slot = self.restore().await;
        }
        let Some(manager) = slot.as_ref() else {
            return Ok(None);
        };

        let mut token = self.bearer_header(manager).await?;
        if token.is_some() && token == refused {
            manager.refresh_token().await?;
            token = self.bearer_header(manager).await?;
        }
        if let Some(token) = &mut token {
            token.set_sensitive(true);
        }
        Ok(token)
    }

    async fn bearer_header(
        &self,
        manager: &AuthorizationManager,
    ) -> Result<Option<HeaderValue>, AuthError> {
        let token = self.vars.record_secret(manager.get_access_token().await?);
        Ok(HeaderValue::try_from(format!("Bearer {token}")).ok())
    }

    /// Sends a request with the access token, and once more with a fresh token if that is refused.
    ///
    /// Fails with [`Fault::Login`] if the server still refuses, or asks for more scopes.
    pub(in crate::sources::mcp) async fn authorize<F>(
        self: &Arc<Self>,
        headers: &HeaderMap,
        send: impl Fn(HeaderMap) -> F,
    ) -> Result<Response, Fault>
    where
        F: Future<Output = Result<Response, Fault>>,
    {
        let send_with = |token: Option<HeaderValue>| {
            let mut headers = headers.clone();
            if let Some(token) = token {
                headers.insert(AUTHORIZATION, token);
            }
            send(headers)
        };

        let token = self.token(None).await?;
        let mut response = send_with(token.clone()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(refused) = token
            && let Some(fresh) = self.token(Some(refused)).await?
        {
            response = send_with(Some(fresh)).await?;
        }

        let challenge = response
            .headers()
            .get(WWW_AUTHENTICATE)
            .and_then(|challenge| challenge.to_str().ok());
        let lacks_scope = response.status() == StatusCode::FORBIDDEN
            && challenge.is_some_and(|challenge| challenge.contains("insufficient_scope"));
        if response.status() != StatusCode::UNAUTHORIZED && !lacks_scope {
            return Ok(response);
        }

        *self.challenge.lock() = challenge.map(Into::into);
        Err(Fault::Login(format!(
            "HTTP {}: it needs a login; run `login {}`, or give it a token in `headers`",
            response.status(),
            self.name
        )))
    }
}
