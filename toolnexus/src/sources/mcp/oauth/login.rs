//! The credentials for one server.

use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};
use rmcp::transport::auth::{AuthError, AuthorizationManager, OAuthClientConfig};
use tokio::sync::{Mutex, Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::network;
use super::tokens::TokenFile;
use crate::sources::mcp::fault::Fault;
use crate::sources::mcp::{McpServer, OAuth, Transport};
use crate::support::net::client::expand_url;
use crate::support::vars::Vars;

pub(super) struct Flow {
    pub(super) url: String,
    pub(super) ended: watch::Receiver<Option<Result<(), String>>>,
    pub(super) _waiting: AbortOnDropHandle<()>,
}

/// The credentials for one server, and the way to get new ones.
pub(crate) struct Login {
    pub(super) name: String,
    pub(super) url: Url,
    pub(super) settings: OAuth,
    pub(super) vars: Vars,
    pub(super) file: TokenFile,
    /// Made from the file when it is needed, so that a login by another process is picked up.
    pub(super) manager: Mutex<Option<AuthorizationManager>>,
    /// The `WWW-Authenticate` of the latest refusal.
    pub(super) challenge: parking_lot::Mutex<Option<String>>,
    pub(super) flow: Mutex<Option<Flow>>,
    /// Told of each login that succeeds.
    pub(in crate::sources::mcp) done: Notify,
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

    pub(super) async fn new_manager(
        &self,
        resource: &str,
    ) -> Result<AuthorizationManager, AuthError> {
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
    pub(in crate::sources::mcp) async fn authorize<F>(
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
