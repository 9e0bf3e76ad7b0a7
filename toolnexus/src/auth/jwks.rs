//! An issuer's public keys: fetched, kept fresh, and used to check a signature.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use crate::support::net::client;
use crate::support::net::hosts::is_loopback;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1024 * 1024;
/// A key that its issuer has withdrawn works for this long at most, while the issuer can be
/// reached.
const FRESH_FOR: Duration = Duration::from_secs(300);
/// The least time between two fetches, whatever keys the tokens name.
const FETCH_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Keys {
    known: Mutex<Option<(Arc<[Value]>, Instant)>>,
    /// When the last fetch ended.
    fetching: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl Keys {
    /// The keys, fetched anew if they are old or lack the one called `id`. The old ones stay if
    /// that fails.
    pub(super) async fn with(
        self: &Arc<Self>,
        id: &Value,
        issuer: &str,
        url: Option<&str>,
    ) -> Option<Arc<[Value]>> {
        let (known, asked) = (self.known.lock().clone(), Instant::now());
        let mut fetched = match known
            .filter(|(keys, _)| id.is_null() || keys.iter().any(|key| key["kid"] == *id))
        {
            Some((keys, at)) if at.elapsed() < FRESH_FOR => return Some(keys),
            // One request waits for the refresh, and the others go on with what there is.
            Some((keys, _)) => match self
                .fetching
                .clone()
                .try_lock_owned()
                .ok()
                .filter(|last| last.is_none_or(|last| last.elapsed() > TIMEOUT))
            {
                Some(fetching) => fetching,
                None => return Some(keys),
            },
            None => self.fetching.clone().lock_owned().await,
        };
        if fetched.is_none_or(|last| last < asked) {
            let (keys, issuer, url) = (self.clone(), issuer.to_owned(), url.map(str::to_owned));
            // A task of its own, so that a request that hangs up cannot keep old keys alive.
            let refresh = tokio::spawn(async move {
                tokio::time::sleep_until(fetched.map_or(asked, |last| last + FETCH_PAUSE)).await;
                match fetch(&issuer, url.as_deref()).await {
                    Ok(found) => *keys.known.lock() = Some((found, Instant::now())),
                    Err(cause) => tracing::error!("cannot fetch the keys of {issuer}: {cause}"),
                }
                *fetched = Some(Instant::now());
            });
            let _ = refresh.await;
        }
        self.known.lock().as_ref().map(|(keys, _)| keys.clone())
    }
}

/// A URL from which keys can be trusted.
pub(super) fn secure_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| {
        url.scheme() == "https" || url.scheme() == "http" && url.host_str().is_some_and(is_loopback)
    });
    url.ok_or_else(|| {
        format!(
            "{} must be an `https` URL",
            crate::support::messages::quoted(&client::without_secrets(text))
        )
    })
}

async fn get(url: &str) -> Result<Value, String> {
    let url = secure_url(url)?;
    let response = client::client_for(&url)?
        .get(url)
        .timeout(TIMEOUT)
        .send()
        .await
        .and_then(reqwest::Response::error_for_status);
    let body = client::read_body(response.map_err(client::describe)?, MAX_BYTES)
        .await
        .map_err(|error| error.to_string())?;
    crate::support::json::from_json(&body)
}

async fn fetch(issuer: &str, url: Option<&str>) -> Result<Arc<[Value]>, String> {
    let set = match url {
        Some(url) => get(url).await?,
        None => {
            let metadata = get(&format!(
                "{}/.well-known/openid-configuration",
                issuer.trim_end_matches('/')
            ))
            .await?;
            get(metadata["jwks_uri"]
                .as_str()
                .ok_or("its metadata has no `jwks_uri`")?)
            .await?
        }
    };
    Ok(set["keys"]
        .as_array()
        .ok_or("the document has no `keys`")?
        .as_slice()
        .into())
}
