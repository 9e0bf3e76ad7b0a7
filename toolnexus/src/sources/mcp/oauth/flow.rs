//! One login: from the server's challenge to a URL for the person, and from their return to tokens.

use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, AuthorizationMetadataSource, AuthorizationRequest,
    AuthorizationSession, CredentialStore as _, InMemoryCredentialStore, WWWAuthenticateParams,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::callback::Callback;
use super::login::{Flow, Login};
use super::tokens::Saved;
use crate::support::messages::{clip, with_causes};

/// How long the person may take.
pub(in crate::sources::mcp) const PATIENCE: Duration = Duration::from_secs(600);

impl Login {
    /// The URL at which the person logs in. Callers who ask meanwhile get the same one.
    pub(crate) async fn begin(self: &Arc<Self>) -> Result<String, String> {
        let mut flow = self.flow.lock().await;
        if let Some(open) = flow.as_ref().filter(|flow| flow.ended.borrow().is_none()) {
            return Ok(open.url.clone());
        }
        let started = self.start().await.map_err(|cause| self.explain(&cause))?;
        Ok(flow.insert(started).url.clone())
    }

    /// Waits until the login that was begun has ended.
    pub(crate) async fn finished(&self) -> Result<(), String> {
        let mut ended = self
            .flow
            .lock()
            .await
            .as_ref()
            .ok_or("no login is under way")?
            .ended
            .clone();
        let ended = ended
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|ended| ended.clone());
        ended.unwrap_or_else(|| Err("the login was given up".into()))
    }

    fn explain(&self, cause: &str) -> String {
        format!(
            "cannot log in to `{}`: {}",
            self.name,
            clip(&self.vars.redact(cause), 500)
        )
    }

    async fn start(self: &Arc<Self>) -> Result<Flow, String> {
        let (callback, challenge) = (
            Callback::open(self.settings.callback_port).await?,
            self.challenge.lock().clone(),
        );
        let mut manager = self
            .new_manager(self.url.as_str())
            .await
            .map_err(|error| with_causes(&error))?;
        let found = manager
            .resolve_metadata_from_challenge(challenge.as_deref())
            .await
            .map_err(|error| with_causes(&error))?;
        let metadata = found.metadata;
        if metadata.code_challenge_methods_supported.is_none()
            && !matches!(
                found.source,
                AuthorizationMetadataSource::LegacyEndpointFallback
            )
        {
            return Err(
                "its authorization server does not say that it supports PKCE, without which MCP allows no login".into(),
            );
        }
        let granted = InMemoryCredentialStore::new();
        manager.set_metadata(metadata.clone());
        manager.set_credential_store(granted.clone());
        let (request, client_secret) = self
            .request(&mut manager, &metadata, &callback.uri, challenge.as_deref())
            .await?;
        let session = AuthorizationSession::new(manager, request)
            .await
            .map_err(|(_, error)| with_causes(&error))?;

        let (url, login, (end, ended)) = (
            session.get_authorization_url().to_owned(),
            Arc::downgrade(self),
            watch::channel(None),
        );
        let parameter = |wanted| {
            Some(
                url::Url::parse(&url)
                    .ok()?
                    .query_pairs()
                    .find(|(name, _)| name == wanted)?
                    .1
                    .into_owned(),
            )
        };
        let [state, resource] = ["state", "resource"].map(parameter);
        let waiting = tokio::spawn(async move {
            let exchange = async |returned: String| {
                session
                    .handle_callback_url(&returned)
                    .await
                    .map_err(|error| with_causes(&error))?;
                let (login, credentials) = login
                    .upgrade()
                    .zip(granted.load().await.ok().flatten())
                    .ok_or("it gave no tokens")?;
                login.file.write(&Saved {
                    credentials,
                    metadata,
                    client_secret,
                    resource,
                })?;
                *login.manager.lock().await = None;
                login.done.notify_one();
                Ok(())
            };
            let result = tokio::time::timeout(
                PATIENCE,
                callback.receive(state.unwrap_or_default(), exchange),
            )
            .await;
            let result =
                result.unwrap_or_else(|_| Err("nobody logged in within ten minutes".into()));
            end.send_replace(
                login
                    .upgrade()
                    .map(|login| result.map_err(|cause| login.explain(&cause))),
            );
        });
        Ok(Flow {
            url,
            ended,
            _waiting: AbortOnDropHandle::new(waiting),
        })
    }

    /// Chooses the scopes and the client. Gives also the secret of a client that it had to
    /// register.
    async fn request(
        &self,
        manager: &mut AuthorizationManager,
        metadata: &AuthorizationMetadata,
        redirect_uri: &str,
        challenge: Option<&str>,
    ) -> Result<(AuthorizationRequest, Option<String>), String> {
        let expand = |text: &Option<String>| {
            text.as_ref()
                .map(|text| self.vars.expand(text).map_err(|error| error.to_string()))
                .transpose()
        };
        let challenge =
            challenge.map(|challenge| WWWAuthenticateParams::parse(challenge, &self.url));
        let mut scopes = self.settings.scopes.clone();
        // A token with the missing scope alone would lose what the old one allowed.
        if let Some(needed) = challenge
            .filter(WWWAuthenticateParams::is_insufficient_scope)
            .and_then(|challenge| challenge.scope)
        {
            scopes.extend(
                self.file
                    .read()
                    .into_iter()
                    .flat_map(|saved| saved.credentials.granted_scopes)
                    .chain(needed.split_whitespace().map(Into::into)),
            );
            scopes.sort();
            scopes.dedup();
        } else if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
        }
        let request = AuthorizationRequest::new(redirect_uri).with_scopes(scopes.clone());
        let takes_document = metadata
            .additional_fields
            .get("client_id_metadata_document_supported")
            .is_some_and(|flag| flag == true);
        let (id, secret, issued) = match (
            expand(&self.settings.client_id)?,
            expand(&self.settings.client_metadata_url)?,
        ) {
            (Some(id), _) => (id, expand(&self.settings.client_secret)?, None),
            (None, Some(document)) if takes_document => {
                return Ok((request.with_client_metadata_url(document), None));
            }
            (None, _) => {
                let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
                let refused = |error| {
                    format!(
                        "{}; set `oauth.clientId`, or give a token in `headers`",
                        with_causes(&error)
                    )
                };
                let client = manager
                    .register_client("toolnexus", redirect_uri, &scopes)
                    .await
                    .map_err(refused)?;
                (
                    client.client_id,
                    client.client_secret.clone(),
                    client.client_secret,
                )
            }
        };
        Ok((
            secret
                .map(|secret| self.vars.hidden(secret))
                .into_iter()
                .fold(
                    request.with_preregistered_client(id),
                    AuthorizationRequest::with_client_secret,
                ),
            issued,
        ))
    }
}
