//! Starts a person's login, and waits for it to end.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, AuthorizationMetadataSource, AuthorizationRequest,
    AuthorizationSession, InMemoryStateStore, OAuthClientConfig, StateStore as _,
    WWWAuthenticateParams,
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::callback::Callback;
use super::login::Login;
use super::network::Network;
use super::pending::{CodeExchange, Flow, LOGIN_TIMEOUT, Pending, Progress, Stage};
use super::redact;
use super::redirect::parameter;
use crate::auth::Caller;
use crate::support::limits::Limits;
use crate::support::messages::with_causes;
use crate::support::vault::Vault;
use crate::toolkit::AuditEvent;

/// How often a login is looked at while someone waits for it, in memory and in a database.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const SHARED_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// How one caller's login goes.
struct Route {
    pending: Pending,
    /// The URL at which the browser returns to the app. Without one it returns to a listener.
    app_callback: Option<String>,
    /// Whether only this caller may finish it.
    is_personal: bool,
}

/// The OAuth client that a login uses.
struct Client {
    request: AuthorizationRequest,
    id: String,
    secret: Option<String>,
    is_new: bool,
}

impl Login {
    /// Checks that `caller` may log in. If one login serves everyone, that takes an operator.
    pub(crate) fn permit(&self, caller: &Caller) -> Result<(), String> {
        if self.is_per_caller || self.hosts.may_share_login(caller) {
            return Ok(());
        }
        let name = &self.account.server;
        let cause = format!(
            "the MCP server `{name}` needs a login, which would serve every caller, so only an \
             operator can make it, or `login {name}` in a terminal; \
             to give each caller their own, set `\"perCaller\": true`"
        );
        if let Some(host) = self.hosts.first() {
            let mut event = AuditEvent::new("login", caller, name, "refused");
            event.reason = Some("the caller is no operator");
            host.audit(&event);
        }
        Err(cause)
    }

    /// Starts a login for `caller`, and returns the URL for them to open. While one is under way,
    /// they get the same URL again.
    pub(crate) async fn begin(self: &Arc<Self>, caller: &Caller) -> Result<String, String> {
        self.permit(caller)?;
        let route = self.route(caller);
        let pending = route.pending.clone();
        let url = self.find_or_start(route, caller).await;
        let url = url.map_err(|cause| self.explain(&cause))?;

        let login = Arc::downgrade(self);
        let watcher = tokio::spawn(async move {
            let is_done = |progress: &Progress| matches!(progress, Progress::Done);
            if wait_until(&pending, is_done).await.is_ok()
                && let Some(login) = login.upgrade()
            {
                login.succeeded.notify_one();
            }
        });
        *self.watcher.lock() = Some(AbortOnDropHandle::new(watcher));
        Ok(url)
    }

    /// Waits until `caller` has done their part of the login that [`Self::begin`] started.
    pub(crate) async fn progress(&self, caller: &Caller) -> Result<Progress, String> {
        let progress = wait_until(&self.route(caller).pending, |_| true).await;
        self.conclude(progress)
    }

    /// Finishes the login of `caller` with the code that their browser showed.
    pub(crate) async fn confirm(&self, caller: &Caller, code: &str) -> Result<Progress, String> {
        self.permit(caller)?;
        let progress = self.route(caller).pending.confirm(code).await;
        self.conclude(progress)
    }

    fn conclude(&self, progress: Result<Progress, String>) -> Result<Progress, String> {
        if let Ok(Progress::Done) = progress {
            self.succeeded.notify_one();
        }
        progress.map_err(|cause| self.explain(&cause))
    }

    /// The error message for a failed login, with secrets redacted.
    fn explain(&self, cause: &str) -> String {
        format!(
            "cannot log in to `{}`: {}",
            self.account.server,
            redact(cause, &self.vars)
        )
    }

    fn route(&self, caller: &Caller) -> Route {
        let host = self.hosts.first();
        let settings = &self.settings;
        let is_remote = caller.headers().is_from_http();
        let has_own_client = settings.client_id.is_some() || settings.client_metadata_url.is_some();
        let app_callback = match &host {
            _ if !is_remote || settings.callback_port != 0 => None,
            Some(host) if self.is_per_caller => {
                host.public_callback().or_else(|| host.listener_callback())
            }
            // A client that is registered already has its loopback address registered with it.
            Some(host) if !has_own_client => host.public_callback(),
            _ => None,
        };

        let vault = match &host {
            Some(host) if app_callback.is_some() => host.vault(),
            _ => {
                let in_memory = || Arc::new(Vault::in_memory(&Limits::default()));
                self.own_vault.get_or_init(in_memory).clone()
            }
        };
        let owner = caller
            .name()
            .filter(|_| is_remote && (self.is_per_caller || app_callback.is_some()));
        Route {
            pending: Pending {
                vault,
                name: Pending::name_for(&self.account, owner),
                hosts: self.hosts.clone(),
            },
            app_callback,
            is_personal: owner.is_some(),
        }
    }

    async fn find_or_start(&self, route: Route, caller: &Caller) -> Result<String, String> {
        let _starting = self.starting.lock().await;
        let challenge = self.challenge.lock().clone();
        if let Some(flow) = route.pending.read().await?
            && let Stage::Away(exchange) = flow.value.stage
        {
            return Ok(exchange.url);
        }

        let mut listener = None;
        let redirect_uri = match route.app_callback {
            Some(url) => url,
            None => listener
                .insert(Callback::open(self.settings.callback_port).await?)
                .uri
                .clone(),
        };
        let exchange = self.prepare(redirect_uri, challenge.as_deref()).await?;
        let url = exchange.url.clone();
        let state = exchange.state.csrf_token.clone();
        let flow = Flow {
            account: self.account.clone(),
            caller: caller.name().map(Into::into),
            is_personal: route.is_personal,
            expires_at: Timestamp::now() + LOGIN_TIMEOUT,
            stage: Stage::Away(Box::new(exchange)),
        };
        route.pending.create(&flow, &state).await?;

        if let Some(listener) = listener {
            let listening = tokio::time::timeout(LOGIN_TIMEOUT, listener.receive(route.pending));
            let task = tokio::spawn(async move { listening.await.unwrap_or_default() });
            *self.listener.lock() = Some(AbortOnDropHandle::new(task));
        }
        Ok(url)
    }

    /// Finds the authorization server, and builds the URL of its login page.
    async fn prepare(
        &self,
        redirect_uri: String,
        challenge: Option<&str>,
    ) -> Result<CodeExchange, String> {
        let mut manager = Network::manager(&self.url, None)
            .await
            .map_err(|error| with_causes(&error))?;
        let metadata = discover_metadata(&mut manager, challenge).await?;
        let states = InMemoryStateStore::new();
        manager.set_metadata(metadata.clone());
        manager.set_state_store(states.clone());

        let scopes = self.choose_scopes(&mut manager, challenge).await;
        let client = self
            .choose_client(&mut manager, &metadata, &redirect_uri, scopes)
            .await?;
        let session = AuthorizationSession::new(manager, client.request)
            .await
            .map_err(|(_, error)| with_causes(&error))?;

        let url = Url::parse(session.get_authorization_url()).map_err(|error| error.to_string())?;
        let query = url.query().unwrap_or_default();
        let state = states
            .load(&parameter(query, "state").unwrap_or_default())
            .await;
        Ok(CodeExchange {
            redirect_uri,
            client_id: client.id,
            client_secret: client.secret,
            is_client_new: client.is_new,
            metadata,
            resource: parameter(query, "resource"),
            state: state
                .ok()
                .flatten()
                .ok_or("its login page already has a `state`")?,
            url: url.into(),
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
            if let Ok(Some(saved)) = self.store().read().await {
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

    /// Returns the first kind of client that is available: a configured id, a client ID metadata
    /// document, or a client that is registered here.
    async fn choose_client(
        &self,
        manager: &mut AuthorizationManager,
        metadata: &AuthorizationMetadata,
        redirect_uri: &str,
        scopes: Vec<String>,
    ) -> Result<Client, String> {
        let request = AuthorizationRequest::new(redirect_uri).with_scopes(scopes.clone());
        self.vars.refresh(self.settings.templates()).await;
        let client_id = self.expand(self.settings.client_id.as_deref())?;
        let document_url = self.expand(self.settings.client_metadata_url.as_deref())?;

        if let Some(id) = client_id {
            self.check_issuer(&id, metadata).await?;
            let secret = self.expand(self.settings.client_secret.as_deref())?;
            return Ok(self.registered_client(request, id, secret));
        }

        let supports_documents = metadata
            .additional_fields
            .get("client_id_metadata_document_supported")
            .is_some_and(|flag| flag == true);
        if supports_documents && let Some(url) = document_url {
            return Ok(Client {
                request: request.with_client_metadata_url(&url),
                id: url,
                secret: None,
                is_new: false,
            });
        }

        // An OpenID provider allows an HTTPS redirect only to a client that is of the type `web`.
        if redirect_uri.starts_with("https:") {
            let web = OAuthClientConfig::new("", redirect_uri).with_application_type("web");
            manager
                .configure_client(web)
                .map_err(|error| with_causes(&error))?;
        }
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let client = manager
            .register_client("toolnexus", redirect_uri, &scopes)
            .await
            .map_err(|error| {
                let cause = with_causes(&error);
                format!("{cause}; set `oauth.clientId`, or give a token in `headers`")
            })?;
        Ok(Client {
            is_new: true,
            ..self.registered_client(request, client.client_id, client.client_secret)
        })
    }

    fn registered_client(
        &self,
        request: AuthorizationRequest,
        id: String,
        secret: Option<String>,
    ) -> Client {
        let mut request = request.with_preregistered_client(&id);
        if let Some(secret) = &secret {
            request = request.with_client_secret(self.vars.record_secret(secret.clone()));
        }
        Client {
            request,
            id,
            secret,
            is_new: false,
        }
    }

    /// Expands the variables in a setting, if it is set.
    fn expand(&self, setting: Option<&str>) -> Result<Option<String>, String> {
        setting
            .map(|text| self.vars.expand(text).map_err(|error| error.to_string()))
            .transpose()
    }
}

/// Waits until the login has come far enough, has failed or has expired.
async fn wait_until(
    pending: &Pending,
    is_enough: impl Fn(&Progress) -> bool,
) -> Result<Progress, String> {
    let interval = if pending.vault.is_shared {
        SHARED_POLL_INTERVAL
    } else {
        POLL_INTERVAL
    };
    loop {
        if let Some(progress) = pending.progress().await?.filter(&is_enough) {
            return Ok(progress);
        }
        tokio::time::sleep(interval).await;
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
