//! The HTTP requests of a login, to addresses that the server chose.

use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::auth::{
    OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy, OAuthHttpRequest,
};
use url::Url;

use crate::support::net::address_guard::AddressGuard;
use crate::support::net::client;

const MAX_REPLY: usize = 1024 * 1024;

pub(super) struct Network {
    server: Url,
}

impl Network {
    pub(super) fn new(server: &Url) -> Arc<Self> {
        Arc::new(Self {
            server: server.clone(),
        })
    }
}

impl OAuthHttpClient for Network {
    fn execute(&self, wanted: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request =
                reqwest::Request::try_from(wanted.request).map_err(client::describe)?;
            *request.timeout_mut() = wanted.timeout.or(Some(Duration::from_secs(30)));
            // A server on the internet may not send this program to an address on its own network.
            let guard = AddressGuard::new(false);
            if guard.check(self.server.as_str()).await.is_ok() {
                guard.check(request.url().as_str()).await?;
            }
            let mut builder = client::builder_for(request.url());
            if !matches!(wanted.redirect_policy, OAuthHttpRedirectPolicy::Follow) {
                builder = builder.redirect(reqwest::redirect::Policy::none());
            }
            let response = builder
                .build()
                .map_err(client::describe)?
                .execute(request)
                .await
                .map_err(client::describe)?;
            let (status, headers) = (response.status(), response.headers().clone());
            let mut reply =
                axum::http::Response::new(client::read_body(response, MAX_REPLY).await?);
            (*reply.status_mut(), *reply.headers_mut()) = (status, headers);
            Ok(reply)
        })
    }
}
