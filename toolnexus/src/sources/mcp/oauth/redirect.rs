//! Receives the browser's redirect after a login, and writes the page for the person.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use rmcp::transport::auth::{
    AuthError, CredentialStore as _, InMemoryCredentialStore, InMemoryStateStore,
    OAuthClientConfig, StateStore as _,
};
use url::{Url, form_urlencoded};

use super::network::Network;
use super::pending::{CodeExchange, Pending, Stage, new_code};
use super::redact;
use super::tokens::SavedLogin;
use crate::auth::Caller;
use crate::support::messages::{quoted, with_causes};
use crate::support::vars::Vars;
use crate::support::vault::{Stored, Vault};
use crate::toolkit::LoginHosts;

/// What the person is shown, as plain text.
pub(crate) enum Page {
    Done,
    /// The login is finished by entering `code` as `caller`.
    Code {
        server: String,
        caller: String,
        code: String,
    },
    /// The request belongs to no login that is under way, and has changed nothing.
    Unknown,
    WrongPerson,
    Failed,
}

/// Finishes the login in `vault` to which the `query` of a redirect belongs.
///
/// `browser` is who the request has signed in as, if it has.
pub(crate) async fn receive_redirect(
    query: &str,
    browser: Option<&Caller>,
    vault: Arc<Vault>,
    hosts: Arc<LoginHosts>,
) -> Page {
    receive(query, browser, vault, hosts)
        .await
        .unwrap_or_else(|cause| {
            tracing::warn!("a login to an MCP server has failed: {cause}");
            Page::Failed
        })
}

async fn receive(
    query: &str,
    browser: Option<&Caller>,
    vault: Arc<Vault>,
    hosts: Arc<LoginHosts>,
) -> Result<Page, String> {
    // Any web page can make the browser send a request here, and that must not end a login.
    let state = parameter(query, "state").unwrap_or_default();
    let index = Pending::index_for(&state);
    let name = vault.get(&index).await.map_err(|error| error.to_string())?;
    let Some(Stored { value: name, .. }) = name else {
        return Ok(Page::Unknown);
    };
    let pending = Pending { vault, name, hosts };
    let Some(mut flow) = pending.read().await? else {
        return Ok(Page::Unknown);
    };
    let exchange = match std::mem::replace(&mut flow.value.stage, Stage::Returned) {
        Stage::Away(exchange) if exchange.state.csrf_token == state => exchange,
        _ => return Ok(Page::Unknown),
    };
    if pending.advance(&mut flow, Stage::Returned).await.is_err() {
        return Ok(Page::Unknown);
    }
    let _ = pending.vault.values().delete(&index, None).await;

    let owner = flow.value.caller.clone().filter(|_| flow.value.is_personal);
    let signed_in_as = browser.and_then(Caller::name);
    if let (Some(owner), Some(other)) = (&owner, signed_in_as)
        && owner != other
    {
        pending
            .fail(&mut flow, "someone else has opened the link".into())
            .await;
        return Ok(Page::WrongPerson);
    }

    let login = match exchange.run(query, &flow.value.account.url).await {
        Ok(login) => Box::new(login),
        Err(cause) => return Err(pending.fail(&mut flow, cause).await),
    };
    let Some(caller) = owner.filter(|_| signed_in_as.is_none()) else {
        pending.finish(&mut flow, &login).await?;
        return Ok(Page::Done);
    };

    let code = new_code();
    let unconfirmed = Stage::Unconfirmed {
        login,
        code: code.clone(),
        wrong_codes: 0,
    };
    pending.advance(&mut flow, unconfirmed).await?;
    let server = flow.value.account.server;
    Ok(Page::Code {
        server,
        caller,
        code,
    })
}

pub(super) fn parameter(query: &str, wanted: &str) -> Option<String> {
    let (_, value) = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == wanted)?;
    Some(value.into_owned())
}

impl CodeExchange {
    /// Exchanges the code in `query` for tokens to the server at `server_url`.
    async fn run(self, query: &str, server_url: &str) -> Result<SavedLogin, String> {
        if let Some(error) = parameter(query, "error") {
            return Err(format!("the authorization server said {}", quoted(&error)));
        }
        let code = parameter(query, "code").ok_or("the authorization server gave no code")?;
        let server_url = Url::parse(server_url).map_err(|error| error.to_string())?;

        let vars = Vars::default();
        for secret in self.client_secret.iter().chain([&code]) {
            vars.record_secret(secret.clone());
        }
        let issuer = parameter(query, "iss");
        let fetching = self.fetch_tokens(&code, issuer.as_deref(), &server_url);
        fetching
            .await
            .map_err(|error| redact(&with_causes(&error), &vars))
    }

    async fn fetch_tokens(
        self,
        code: &str,
        issuer: Option<&str>,
        server_url: &Url,
    ) -> Result<SavedLogin, AuthError> {
        let state = self.state.csrf_token.clone();
        let states = InMemoryStateStore::new();
        states.save(&state, self.state).await?;
        let credentials = InMemoryCredentialStore::new();
        let mut client = OAuthClientConfig::new(self.client_id, self.redirect_uri);
        client.client_secret.clone_from(&self.client_secret);

        let mut manager = Network::manager(server_url, self.resource.clone()).await?;
        manager.set_metadata(self.metadata.clone());
        manager.set_state_store(states);
        manager.set_credential_store(credentials.clone());
        manager.configure_client(client)?;
        manager
            .exchange_code_for_token_with_issuer(code, &state, issuer)
            .await?;

        Ok(SavedLogin {
            credentials: credentials
                .load()
                .await?
                .ok_or(AuthError::AuthorizationRequired)?,
            metadata: self.metadata,
            client_secret: self.client_secret.filter(|_| self.is_client_new),
            resource: self.resource,
        })
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let (status, text) = match self {
            Self::Done => (
                StatusCode::OK,
                "You are logged in, and can close this page.".to_owned(),
            ),
            Self::Code {
                server,
                caller,
                code,
            } => (
                StatusCode::OK,
                format!(
                    "Your code is {code}\n\n\
                     To finish logging in to `{server}`, \
                     enter it in the program where you started.\n\n\
                     It lets the caller {} use your account. If that is not you, or if someone \
                     else sent you the link, close this page and tell nobody the code.\n",
                    quoted(&caller)
                ),
            ),
            Self::WrongPerson => (
                StatusCode::FORBIDDEN,
                "This login was started by someone else, so it is not accepted.".to_owned(),
            ),
            Self::Unknown => (
                StatusCode::BAD_REQUEST,
                "This login has expired, or was used already. Please start it again.".to_owned(),
            ),
            Self::Failed => (
                StatusCode::BAD_REQUEST,
                "The login did not work. The program that asked for it says why.".to_owned(),
            ),
        };
        let headers = [
            (CACHE_CONTROL, "no-store"),
            (REFERRER_POLICY, "no-referrer"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        (status, headers, text).into_response()
    }
}
