//! Sends the HTTP requests of a login, whose addresses the server chooses.

use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRedirectPolicy, OAuthHttpRequest,
};
use url::{Url, form_urlencoded};

use super::destination::client_builder;
use crate::support::net::address_guard::AddressGuard;
use crate::support::net::client;

const MAX_RESPONSE_BYTES: usize = 1024 * 1024;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Network {
    /// The URL of the MCP server.
    server: Url,
    /// The `resource` of a login, exactly as the server has published it.
    resource: Option<String>,
}

impl Network {
    pub(super) fn new(server: &Url) -> Arc<Self> {
        Arc::new(Self {
            server: server.clone(),
            resource: None,
        })
    }

    /// Returns the part of `rmcp` that speaks OAuth for `server`. `resource` is that of a login
    /// which has already found it.
    pub(super) async fn manager(
        server: &Url,
        resource: Option<String>,
    ) -> Result<AuthorizationManager, AuthError> {
        let network = Arc::new(Self {
            server: server.clone(),
            resource,
        });
        AuthorizationManager::new_with_oauth_http_client(server.as_str(), network).await
    }

    /// Puts the login's resource into a request for tokens. `rmcp` can be told it only as a URL,
    /// which would add a `/` to one without a path, and an issuer may compare them as text.
    fn restore_resource(&self, form: &mut Vec<u8>) {
        let Some(resource) = &self.resource else {
            return;
        };
        let pairs = form_urlencoded::parse(form).map(|(name, value)| {
            let value = if name == "resource" {
                resource.into()
            } else {
                value
            };
            (name, value)
        });
        *form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish()
            .into();
    }

    /// Sends a request, and reads its response. Redirects are followed only if `may_redirect`.
    pub(super) async fn send(
        &self,
        mut request: reqwest::Request,
        may_redirect: bool,
    ) -> Result<axum::http::Response<Vec<u8>>, Box<dyn std::error::Error + Send + Sync>> {
        request.timeout_mut().get_or_insert(DEFAULT_TIMEOUT);

        let allow_private = false;
        let guard = AddressGuard::new(allow_private);
        let mut builder = client_builder(&guard, &self.server, request.url()).await?;
        if !may_redirect {
            builder = builder.without_redirects();
        }
        let response = builder.build().send(request).await?;

        let status = response.status();
        let headers = response.headers().clone();
        let body = client::read_body(response, MAX_RESPONSE_BYTES).await?;

        let mut reply = axum::http::Response::new(body);
        *reply.status_mut() = status;
        *reply.headers_mut() = headers;
        Ok(reply)
    }
}

impl OAuthHttpClient for Network {
    fn execute(&self, mut oauth: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        self.restore_resource(oauth.request.body_mut());
        Box::pin(async move {
            let mut request =
                reqwest::Request::try_from(oauth.request).map_err(client::describe)?;
            *request.timeout_mut() = oauth.timeout;
            let may_redirect = matches!(oauth.redirect_policy, OAuthHttpRedirectPolicy::Follow);
            self.send(request, may_redirect).await
        })
    }
}
