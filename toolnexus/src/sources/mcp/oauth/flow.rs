//! One OAuth authorization code flow: from the server's challenge to a URL for the person, and from
//! the browser's redirect to saved tokens.

use std::sync::{Arc, Weak};
use std::time::Duration;

use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, AuthorizationMetadataSource, AuthorizationRequest,
    AuthorizationSession, CredentialStore as _, InMemoryCredentialStore, WWWAuthenticateParams,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::callback::Callback;
use super::login::{Flow, Login, MAX_ERROR_LENGTH};
use super::tokens::SavedLogin;
use crate::support::messages::{clip, with_causes};

/// How long the person has to log in.
pub(in crate::sources::mcp) const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);

impl Login {
    /// Starts a login, and returns the URL for the person to open. While a login is in progress,
    /// every caller gets the same URL.
    pub(crate) async fn begin(self: &Arc<Self>) -> Result<String, String> {
        let mut flow = self.flow.lock().await;
        if let Some(flow) = flow.as_ref()
            && flow.outcome.borrow().is_none()
        {
            return Ok(flow.url.clone());
        }

        let started = self.start().await.map_err(|cause| self.explain(&cause))?;
        Ok(flow.insert(started).url.clone())
    }

    /// Waits for the outcome of the login that [`Self::begin`] started.
    pub(crate) async fn finished(&self) -> Result<(), String> {
        let mut receiver = match &*self.flow.lock().await {
            Some(flow) => flow.outcome.clone(),
            None => return Err("no login is under way".into()),
        };

        let outcome = receiver
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Err("the login was given up".into()))
    }

    /// The error message for a failed login, with secrets redacted.
    fn explain(&self, cause: &str) -> String {
        format!(
            "cannot log in to `{}`: {}",
            self.name,
            clip(&self.vars.redact(cause), MAX_ERROR_LENGTH)
        )
    }

    /// Builds the authorization URL, and spawns the task that waits for the redirect.
    async fn start(self: &Arc<Self>) -> Result<Flow, String> {
        let callback = Callback::open(self.settings.callback_port).await?;
        let challenge = self.challenge.lock().clone();
        let challenge = challenge.as_deref();

        let mut manager = self
            .new_manager(self.url.as_str())
            .await
            .map_err(|error| with_causes(&error))?;
        let metadata = discover_metadata(&mut manager, challenge).await?;
        let credentials = InMemoryCredentialStore::new();
        manager.set_metadata(metadata.clone());
        manager.set_credential_store(credentials.clone());

        let scopes = self.choose_scopes(&mut manager, challenge).await;
        let (request, client_secret) = self
            .authorization_request(&mut manager, &metadata, &callback.uri, scopes)
            .await?;
        let session = AuthorizationSession::new(manager, request)
            .await
            .map_err(|(_, error)| with_causes(&error))?;

        let url = session.get_authorization_url().to_owned();
        let state = query_parameter(&url, "state").unwrap_or_default();
        let exchange = CodeExchange {
            session,
            credentials,
            metadata,
            client_secret,
            resource: query_parameter(&url, "resource"),
        };

        let login = Arc::downgrade(self);
        let (outcome_sender, outcome) = watch::channel(None);
        let task = tokio::spawn(async move {
            let on_redirect =
                async |redirect_url: String| exchange.run(&redirect_url, &login).await;
            let result = tokio::time::timeout(LOGIN_TIMEOUT, callback.receive(state, on_redirect))
                .await
                .unwrap_or_else(|_| Err("nobody logged in within ten minutes".into()));
            let outcome = login
                .upgrade()
                .map(|login| result.map_err(|cause| login.explain(&cause)));
            outcome_sender.send_replace(outcome);
        });

        Ok(Flow {
            url,
            outcome,
            _task: AbortOnDropHandle::new(task),
        })
    }

    async fn choose_scopes(
        &self,
        manager: &mut AuthorizationManager,
        challenge: Option<&str>,
    ) -> Vec<String> {
        let missing_scopes = challenge
            .map(|challenge| WWWAuthenticateParams::parse(challenge, &self.url))
            .filter(WWWAuthenticateParams::is_insufficient_scope)
            .and_then(|challenge| challenge.scope);

        let mut scopes = self.settings.scopes.clone();
        if let Some(missing) = missing_scopes {
            // A token with only the missing scopes would lose what the old one allowed.
            if let Some(saved) = self.file.read() {
                scopes.extend(saved.credentials.granted_scopes);
            }
            scopes.extend(missing.split_whitespace().map(Into::into));
            scopes.sort();
            scopes.dedup();
        } else if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
        }
        scopes
    }

    /// Builds the request for the first kind of client that is available: a configured id, a client
    /// ID metadata document, or a client that is registered here.
    ///
    /// Also returns the secret of a newly registered client, which must be saved with the tokens.
    async fn authorization_request(
        &self,
        manager: &mut AuthorizationManager,
        metadata: &AuthorizationMetadata,
        redirect_uri: &str,
        scopes: Vec<String>,
    ) -> Result<(AuthorizationRequest, Option<String>), String> {
        let request = AuthorizationRequest::new(redirect_uri).with_scopes(scopes.clone());
        let client_id = self.expand(self.settings.client_id.as_deref())?;
        let document_url = self.expand(self.settings.client_metadata_url.as_deref())?;

        if let Some(id) = client_id {
            let secret = self.expand(self.settings.client_secret.as_deref())?;
            return Ok((self.with_client(request, id, secret), None));
        }

        let supports_documents = metadata
            .additional_fields
            .get("client_id_metadata_document_supported")
            .is_some_and(|flag| flag == true);
        if supports_documents && let Some(url) = document_url {
            return Ok((request.with_client_metadata_url(url), None));
        }

        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let client = manager
            .register_client("toolnexus", redirect_uri, &scopes)
            .await
            .map_err(|error| {
                let cause = with_causes(&error);
                format!("{cause}; set `oauth.clientId`, or give a token in `headers`")
            })?;
        let request = self.with_client(request, client.client_id, client.client_secret.clone());
        Ok((request, client.client_secret))
    }

    fn with_client(
        &self,
        request: AuthorizationRequest,
        id: String,
        secret: Option<String>,
    ) -> AuthorizationRequest {
        let request = request.with_preregistered_client(id);
        match secret {
            Some(secret) => request.with_client_secret(self.vars.record_secret(secret)),
            None => request,
        }
    }

    /// Expands the variables in a setting, if it is set.
    fn expand(&self, setting: Option<&str>) -> Result<Option<String>, String> {
        setting
            .map(|text| self.vars.expand(text).map_err(|error| error.to_string()))
            .transpose()
    }
}

/// What is needed to exchange an authorization code for tokens, and to save them.
struct CodeExchange {
    session: AuthorizationSession,
    /// The store into which the session puts the tokens.
    credentials: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
    resource: Option<String>,
}

impl CodeExchange {
    async fn run(self, redirect_url: &str, login: &Weak<Login>) -> Result<(), String> {
        self.session
            .handle_callback_url(redirect_url)
            .await
            .map_err(|error| with_causes(&error))?;
        let (Some(login), Ok(Some(credentials))) = (login.upgrade(), self.credentials.load().await)
        else {
            return Err("it gave no tokens".into());
        };

        login.file.write(&SavedLogin {
            credentials,
            metadata: self.metadata,
            client_secret: self.client_secret,
            resource: self.resource,
        })?;

        // The next request restores the manager from the new file.
        *login.manager.lock().await = None;
        login.succeeded.notify_one();
        Ok(())
    }
}

/// Finds the metadata of the authorization server, and checks that it supports PKCE.
async fn discover_metadata(
    manager: &mut AuthorizationManager,
    challenge: Option<&str>,
) -> Result<AuthorizationMetadata, String> {
    let found = manager
        .resolve_metadata_from_challenge(challenge)
        .await
        .map_err(|error| with_causes(&error))?;

    // A server that publishes no metadata has nowhere to declare its support.
    let is_published = !matches!(
        found.source,
        AuthorizationMetadataSource::LegacyEndpointFallback
    );
    if is_published && found.metadata.code_challenge_methods_supported.is_none() {
        let cause = "its authorization server does not say that it supports PKCE, without which \
                     MCP allows no login";
        return Err(cause.into());
    }
    Ok(found.metadata)
}

fn query_parameter(url: &str, wanted: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let (_, value) = url.query_pairs().find(|(name, _)| name == wanted)?;
    Some(value.into_owned())
}
