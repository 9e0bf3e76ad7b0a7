//! Adds an access token to each request of one session, and gets a new one if it is refused.

use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Response, StatusCode};

use super::Login;
use super::grants::Grants;
use crate::sources::mcp::fault::Fault;
use crate::sources::mcp::{Grant, McpServer};
use crate::toolkit::LoginHosts;

pub(in crate::sources::mcp) enum Authorizer {
    Login(Arc<Login>),
    Grants(Box<Grants>),
}

/// A response that asks for another token.
pub(super) struct Challenge {
    /// Its `WWW-Authenticate` header.
    pub(super) header: Option<String>,
    /// The token that the request had.
    pub(super) refused: Option<HeaderValue>,
}

impl Authorizer {
    /// Returns `None` for a server that takes no OAuth token. `caller` is the name of the caller
    /// whose own session it is for.
    pub(in crate::sources::mcp) fn new(
        server: &McpServer,
        caller: Option<String>,
        hosts: Arc<LoginHosts>,
    ) -> Option<Arc<Self>> {
        let authorizer = match server.oauth.as_ref()?.grant {
            Grant::AuthorizationCode => Self::Login(Login::new(server, caller, hosts)?),
            _ => Self::Grants(Box::new(Grants::new(server, hosts)?)),
        };
        Some(Arc::new(authorizer))
    }

    pub(in crate::sources::mcp) fn login(&self) -> Option<&Arc<Login>> {
        match self {
            Self::Login(login) => Some(login),
            Self::Grants(_) => None,
        }
    }

    /// Sends a request with the access token, and once more with a new token if that is refused.
    ///
    /// Fails with [`Fault::Login`] if only a person can get a token that the server accepts.
    pub(in crate::sources::mcp) async fn authorize<F>(
        &self,
        mut headers: HeaderMap,
        send: impl Fn(HeaderMap) -> F,
    ) -> Result<Response, Fault>
    where
        F: Future<Output = Result<Response, Fault>>,
    {
        // This is the caller's own token, which is exchanged and never sent to the server.
        let caller_token = headers.remove(AUTHORIZATION);
        let get_token = async |challenge: Option<Challenge>| match self {
            Self::Login(login) => {
                login
                    .token(challenge.and_then(|challenge| challenge.refused))
                    .await
            }
            Self::Grants(grants) => grants.token(caller_token.as_ref(), challenge).await,
        };
        let send_with = |token: Option<HeaderValue>| {
            let mut headers = headers.clone();
            if let Some(token) = token {
                headers.insert(AUTHORIZATION, token);
            }
            send(headers)
        };

        let token = get_token(None).await?;
        let mut response = send_with(token.clone()).await?;
        // A refresh gives no further scopes, and needs a token to start from.
        let may_help = self.login().is_none()
            || (token.is_some() && response.status() == StatusCode::UNAUTHORIZED);
        if may_help
            && let Some(challenge) = Challenge::of(&response, token)
            && let Some(fresh) = get_token(Some(challenge)).await?
        {
            response = send_with(Some(fresh)).await?;
        }

        match (self.login(), Challenge::of(&response, None)) {
            (Some(login), Some(challenge)) => {
                *login.challenge.lock() = challenge.header;
                Err(Fault::Login(format!(
                    "HTTP {}: it needs a login; run `login {}`, or give it a token in `headers`",
                    response.status(),
                    login.account.server
                )))
            }
            _ => Ok(response),
        }
    }
}

impl Challenge {
    fn of(response: &Response, refused: Option<HeaderValue>) -> Option<Self> {
        let header = response.headers().get(WWW_AUTHENTICATE);
        let header = header.and_then(|header| header.to_str().ok());
        let lacks_scope = response.status() == StatusCode::FORBIDDEN
            && header.is_some_and(|header| header.contains("insufficient_scope"));
        (response.status() == StatusCode::UNAUTHORIZED || lacks_scope).then(|| Self {
            header: header.map(Into::into),
            refused,
        })
    }
}

/// The value of the header `Authorization` for an access token, unless no header can hold it.
pub(super) fn bearer(token: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}
