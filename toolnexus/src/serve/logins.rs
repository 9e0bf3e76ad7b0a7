//! The route at which a browser returns from a login to an MCP server, and the rest of what an app
//! adds to the logins of its toolkit.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::admission::{Admission, Refused};
use crate::auth::Caller;
use crate::sources::mcp::oauth::receive_redirect;
use crate::support::vault::Vault;
use crate::toolkit::{AuditEvent, LoginHost};

const CALLBACK_PATH: &str = "/toolnexus/login";

pub(crate) struct Logins {
    admission: Arc<Admission>,
    vault: Arc<Vault>,
    listener_url: Option<String>,
}

impl Logins {
    /// Makes the app the host of its toolkit's logins, for as long as the result lives.
    pub(crate) fn new(
        admission: Arc<Admission>,
        vault: Arc<Vault>,
        listener_url: Option<String>,
    ) -> Arc<Self> {
        let logins = Arc::new(Self {
            admission,
            vault,
            listener_url,
        });
        let hosts = logins.admission.toolkit.login_hosts();
        hosts.add(Arc::downgrade(&logins) as _);
        logins
    }

    pub(crate) fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route(CALLBACK_PATH, get(receive))
            .with_state(self)
    }
}

/// A browser seldom has the caller's credentials, so the login's `state` admits the request.
async fn receive(State(logins): State<Arc<Logins>>, request: Parts) -> Result<Response, Refused> {
    let browser = match logins.admission.try_admit(&request).await {
        Ok(caller) => Some(caller),
        Err(refused) if refused.status == StatusCode::UNAUTHORIZED => None,
        Err(refused) => return Err(refused),
    };

    // The work is spawned, so that it goes on if the person closes the page.
    let receiving = tokio::spawn(async move {
        let query = request.uri.query().unwrap_or_default();
        let hosts = logins.admission.toolkit.login_hosts().clone();
        receive_redirect(query, browser.as_ref(), logins.vault(), hosts).await
    });
    let page = receiving.await;
    Ok(page
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        .into_response())
}

impl LoginHost for Logins {
    fn vault(&self) -> Arc<Vault> {
        self.vault.clone()
    }

    fn public_callback(&self) -> Option<String> {
        Some(format!(
            "{}{CALLBACK_PATH}",
            self.admission.hosts.public_url()?
        ))
    }

    fn listener_callback(&self) -> Option<String> {
        Some(format!("{}{CALLBACK_PATH}", self.listener_url.as_ref()?))
    }

    fn may_share_login(&self, caller: &Caller) -> bool {
        let policy = self.admission.policy();
        !policy.authentication.is_on()
            || !caller.headers().is_from_http()
            || policy.is_operator(&self.admission.with_roles(caller.clone()))
    }

    fn audit(&self, event: &AuditEvent<'_>) {
        self.admission.toolkit.audit(event);
    }
}
