//! Logins to remote servers. Discovery, registration, PKCE and refresh are rmcp's, which appears
//! nowhere else.

mod callback;
mod flow;
mod network;
mod tokens;
mod tool;

use std::path::PathBuf;
use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use rmcp::transport::auth::{AuthError, AuthorizationManager, OAuthClientConfig};
use tokens::TokenFile;
use tokio::sync::{Mutex, Notify};
use url::Url;

use super::{Fault, McpServer, Transport};
use crate::support::net::client::expand_url;
use crate::support::vars::Vars;

/// How to log in to a remote MCP server. With no settings, the client registers itself.
///
/// Each text may hold variables. In a config file this is a server's `oauth`.
#[derive(Clone, Default)]
#[must_use]
pub struct OAuth {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) client_metadata_url: Option<String>,
    pub(crate) scopes: Vec<String>,
    pub(crate) callback_port: u16,
    pub(crate) token_file: Option<PathBuf>,
}

impl OAuth {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses a client that was registered beforehand.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self {
            client_id: Some(id.into()),
            ..self
        }
    }

    /// Sets that client's secret.
    pub fn client_secret(self, secret: impl Into<String>) -> Self {
        Self {
            client_secret: Some(secret.into()),
            ..self
        }
    }

    /// Names a client ID metadata document, for authorization servers that take one.
    pub fn client_metadata_url(self, url: impl Into<String>) -> Self {
        Self {
            client_metadata_url: Some(url.into()),
            ..self
        }
    }

    /// Asks for these scopes, not those that the server names.
    pub fn scopes<T: Into<String>>(self, scopes: impl IntoIterator<Item = T>) -> Self {
        Self {
            scopes: scopes.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Sets the port in the redirect URI `http://127.0.0.1:PORT/callback`. By default it is any
    /// free one.
    pub fn callback_port(self, port: u16) -> Self {
        Self {
            callback_port: port,
            ..self
        }
    }

    /// Keeps the tokens in this file, not in the user's state folder.
    pub fn token_file(self, path: impl Into<PathBuf>) -> Self {
        Self {
            token_file: Some(path.into()),
            ..self
        }
    }
}

impl std::fmt::Debug for OAuth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OAuth")
            .field("scopes", &self.scopes)
            .finish_non_exhaustive()
    }
}

/// The credentials for one server, and the way to get new ones.
pub(crate) struct Login {
    name: String,
    url: Url,
    settings: OAuth,
    vars: Vars,
    file: TokenFile,
    /// Made from the file when it is needed, so that a login by another process is picked up.
    manager: Mutex<Option<AuthorizationManager>>,
    /// The `WWW-Authenticate` of the latest refusal.
    challenge: parking_lot::Mutex<Option<String>>,
    flow: Mutex<Option<flow::Flow>>,
    /// Told of each login that succeeds.
    pub(super) done: Notify,
}

impl Login {
    /// `None` for a server that is local, has logins turned off, or is sent credentials of another
    /// kind.
    pub(crate) fn new(server: &McpServer) -> Option<Arc<Self>> {
        let Transport::Remote(url, _) = &server.transport else {
            return None;
        };
        let mut sent = server
            .headers
            .iter()
            .map(|(name, _)| name)
            .chain(&server.forwarded);
        let settings = server.oauth.clone().filter(|_| {
            !sent.any(|name| name.eq_ignore_ascii_case("authorization")) && server.http.is_none()
        })?;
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
            done: Notify::new(),
        }))
    }

    async fn new_manager(&self, resource: &str) -> Result<AuthorizationManager, AuthError> {
        AuthorizationManager::new_with_oauth_http_client(resource, network::Network::new(&self.url))
            .await
    }

    async fn restore(&self) -> Option<AuthorizationManager> {
        let saved = self.file.read()?;
        let mut manager = self
            .new_manager(saved.resource.as_deref().unwrap_or(self.url.as_str()))
            .await
            .ok()?;
        let client =
            OAuthClientConfig::new(saved.credentials.client_id, "http://127.0.0.1/callback");
        let secret = saved
            .client_secret
            .or_else(|| self.vars.expand(self.settings.client_secret.as_ref()?).ok());
        manager.set_metadata(saved.metadata);
        manager.set_credential_store(self.file.clone());
        manager
            .configure_client(
                secret
                    .into_iter()
                    .fold(client, OAuthClientConfig::with_client_secret),
            )
            .ok()
            .map(|()| manager)
    }

    /// The access token, refreshed if it has expired or is the one that was `refused`.
    ///
    /// It is a task of its own, since a refresh that is cancelled midway would lose the new token.
    async fn token(
        self: &Arc<Self>,
        refused: Option<HeaderValue>,
    ) -> Result<Option<HeaderValue>, Fault> {
        let login = self.clone();
        match tokio::spawn(async move { login.current_token(refused).await }).await {
            Ok(Ok(token)) => Ok(token),
            // The refresh token may well be good, so nobody is asked to log in.
            Ok(Err(error @ AuthError::TokenRefreshFailed(_))) => Err(Fault::Closed(
                crate::support::messages::clip(&self.vars.redact(&error.to_string()), 500).into(),
            )),
            _ => Ok(None),
        }
    }

    async fn current_token(
        &self,
        refused: Option<HeaderValue>,
    ) -> Result<Option<HeaderValue>, AuthError> {
        // Held throughout, since a refresh token may be good for one use.
        let mut slot = self.manager.lock().await;
        if slot.is_none() || refused.is_some() {
            *slot = self.restore().await;
        }
        let Some(manager) = slot.as_ref() else {
            return Ok(None);
        };
        let current = async || {
            manager.get_access_token().await.map(|token| {
                HeaderValue::try_from(format!("Bearer {}", self.vars.hidden(token))).ok()
            })
        };
        let mut token = current().await?;
        if token.is_some() && token == refused {
            manager.refresh_token().await?;
            token = current().await?;
        }
        token.iter_mut().for_each(|token| token.set_sensitive(true));
        Ok(token)
    }

    /// Sends a request with the token. If that is refused and cannot be refreshed, a person must
    /// log in.
    pub(super) async fn authorize<F>(
        self: &Arc<Self>,
        headers: &HeaderMap,
        send: impl Fn(HeaderMap) -> F,
    ) -> Result<Response, Fault>
    where
        F: Future<Output = Result<Response, Fault>>,
    {
        let with = |token: Option<HeaderValue>| {
            let mut headers = headers.clone();
            headers.extend(token.map(|token| (AUTHORIZATION, token)));
            send(headers)
        };
        let token = self.token(None).await?;
        let mut response = with(token.clone()).await?;
        if let Some(refused) = token.filter(|_| response.status() == StatusCode::UNAUTHORIZED)
            && let Some(fresh) = self.token(Some(refused)).await?
        {
            response = with(Some(fresh)).await?;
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
