//! Fetches and caches the public keys of a JWT issuer, its JSON Web Key Set.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use url::Url;

use crate::support::json::from_json;
use crate::support::messages::quoted;
use crate::support::net::client::{self, Http};
use crate::support::net::hosts::is_loopback;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;
/// How long cached keys are used before they are fetched again. A key that its issuer has withdrawn
/// works for this long at most, as long as the issuer can be reached.
const CACHE_TTL: Duration = Duration::from_secs(300);
/// The least time between two fetches, however many tokens name an unknown key.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);

/// The cached keys of one issuer.
#[derive(Default)]
pub(super) struct KeyCache {
    cached: Mutex<Option<KeySet>>,
    /// When the last fetch ended, whether or not it succeeded. The lock is held during a fetch, so
    /// that only one runs at a time.
    last_fetch: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

#[derive(Clone)]
struct KeySet {
    keys: Arc<[Value]>,
    fetched_at: Instant,
}

impl KeySet {
    /// Whether the set can check a token with this `kid`. A token with none may use any key.
    fn covers(&self, key_id: &Value) -> bool {
        key_id.is_null() || self.keys.iter().any(|key| key["kid"] == *key_id)
    }
}

impl KeyCache {
    /// Returns the issuer's keys, after fetching them if the cached ones are stale or lack
    /// `key_id`.
    ///
    /// If the fetch fails, the cached keys are returned. `None` means that no fetch has succeeded.
    pub(super) async fn get(
        self: &Arc<Self>,
        key_id: &Value,
        issuer: &str,
        jwks_url: Option<&str>,
    ) -> Option<Arc<[Value]>> {
        let cached = self.cached.lock().clone();
        let asked_at = Instant::now();

        let mut last_fetch = match cached.filter(|set| set.covers(key_id)) {
            Some(set) if set.fetched_at.elapsed() < CACHE_TTL => return Some(set.keys),
            // One request waits for the refresh, and the others go on with the stale keys.
            Some(stale) => match self.try_start_refresh() {
                Some(last_fetch) => last_fetch,
                None => return Some(stale.keys),
            },
            None => self.last_fetch.clone().lock_owned().await,
        };

        // A fetch that ended while this request waited for the lock serves this request too.
        if last_fetch.is_none_or(|ended_at| ended_at < asked_at) {
            let cache = self.clone();
            let issuer = issuer.to_owned();
            let jwks_url = jwks_url.map(str::to_owned);
            // The fetch is a task of its own, so that a client cannot keep stale keys in use by
            // disconnecting before it ends.
            let refresh = tokio::spawn(async move {
                let start = last_fetch.map_or(asked_at, |ended_at| ended_at + MIN_FETCH_INTERVAL);
                tokio::time::sleep_until(start).await;
                cache.refresh(&issuer, jwks_url.as_deref()).await;
                *last_fetch = Some(Instant::now());
            });
            let _ = refresh.await;
        }

        self.cached.lock().as_ref().map(|set| set.keys.clone())
    }

    /// Takes the lock for a refresh of stale keys, unless a fetch is running or has only just
    /// ended.
    fn try_start_refresh(&self) -> Option<OwnedMutexGuard<Option<Instant>>> {
        let last_fetch = self.last_fetch.clone().try_lock_owned().ok()?;
        let is_due = last_fetch.is_none_or(|ended_at| ended_at.elapsed() > FETCH_TIMEOUT);
        is_due.then_some(last_fetch)
    }

    /// Replaces the cached keys. A failure is logged, and leaves them as they are.
    async fn refresh(&self, issuer: &str, jwks_url: Option<&str>) {
        match fetch_keys(issuer, jwks_url).await {
            Ok(keys) => {
                let fetched_at = Instant::now();
                *self.cached.lock() = Some(KeySet { keys, fetched_at });
            }
            Err(cause) => tracing::error!("cannot fetch the keys of {issuer}: {cause}"),
        }
    }
}

/// Parses a URL from which keys can be trusted: `https`, or `http` on loopback.
pub(super) fn secure_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if url.scheme() == "https" => Ok(url),
        Ok(url) if url.scheme() == "http" && url.host_str().is_some_and(is_loopback) => Ok(url),
        _ => Err(format!(
            "{} must be an `https` URL",
            quoted(&client::without_secrets(text))
        )),
    }
}

/// Fetches the keys from `jwks_url`, or else from where the issuer's metadata says.
async fn fetch_keys(issuer: &str, jwks_url: Option<&str>) -> Result<Arc<[Value]>, String> {
    let document = match jwks_url {
        Some(url) => fetch_json(url).await?,
        None => {
            let url = tokio::time::timeout(FETCH_TIMEOUT, discover_jwks_url(issuer))
                .await
                .map_err(|_| format!("it gave no metadata within {FETCH_TIMEOUT:?}"))??;
            fetch_json(&url).await?
        }
    };
    let keys = document["keys"]
        .as_array()
        .ok_or("the document has no `keys`")?;
    Ok(keys.as_slice().into())
}

/// Finds the URL of the keys in the issuer's OpenID configuration, or else in its OAuth metadata.
async fn discover_jwks_url(issuer: &str) -> Result<String, String> {
    let url = secure_url(issuer)?;
    let origin = url.origin().ascii_serialization();
    let path = url.path().trim_end_matches('/');
    // OpenID Connect puts the well-known part after the issuer's path, and RFC 8414 before it.
    let mut candidates = vec![
        format!("{origin}{path}/.well-known/openid-configuration"),
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
    ];
    if !path.is_empty() {
        candidates.push(format!("{origin}/.well-known/openid-configuration{path}"));
        candidates.push(format!(
            "{origin}{path}/.well-known/oauth-authorization-server"
        ));
    }

    let mut causes = Vec::new();
    for url in &candidates {
        match jwks_url_in(url, issuer).await {
            Ok(jwks_url) => return Ok(jwks_url),
            Err(cause) => causes.push(cause),
        }
    }
    Err(format!("{}; set `jwksUrl`", causes.join("; ")))
}

/// Reads `jwks_uri` from the metadata at `url`.
async fn jwks_url_in(url: &str, issuer: &str) -> Result<String, String> {
    let metadata = fetch_json(url)
        .await
        .map_err(|cause| format!("{url}: {cause}"))?;

    // One host may serve several issuers, and the keys of one must not vouch for another. What
    // stands below the issuer's own URL is its own, whichever name it gives.
    if !url.starts_with(&format!("{}/", issuer.trim_end_matches('/')))
        && let Some(named) = metadata["issuer"].as_str()
        && named.trim_end_matches('/') != issuer.trim_end_matches('/')
    {
        return Err(format!("{url} is about the issuer {}", quoted(named)));
    }
    match metadata["jwks_uri"].as_str() {
        Some(jwks_url) => Ok(jwks_url.to_owned()),
        None => Err(format!("{url} has no `jwks_uri`")),
    }
}

async fn fetch_json(url: &str) -> Result<Value, String> {
    let url = secure_url(url)?;
    let request = client::get(url, HeaderMap::new());
    let response = Http::default().send_within(FETCH_TIMEOUT, request).await?;
    let response = response.error_for_status().map_err(client::describe)?;
    let body = client::read_body(response, MAX_DOCUMENT_BYTES)
        .await
        .map_err(|error| error.to_string())?;
    from_json(&body)
}
