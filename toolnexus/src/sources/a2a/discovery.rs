//! Finds and fetches a peer's card, and tells from the response how long it may be used.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::{
    AGE, CACHE_CONTROL, DATE, ETAG, EXPIRES, HeaderMap, IF_MODIFIED_SINCE, IF_NONE_MATCH,
    LAST_MODIFIED,
};
use reqwest::{Method, Request, StatusCode};
use serde_json::Value;
use url::Url;

use super::reply::check_status;
use super::{Card, Error, Peer};
use crate::support::memory;
use crate::support::net::client::{self, Http};
use crate::wire::a2a::CARD_PATH;

/// Where agents kept their cards before A2A 0.3.
const OLD_CARD_PATH: &str = ".well-known/agent.json";
/// A card that claims a longer lifetime is read again after this time.
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// The response that a card came in.
#[derive(Clone)]
pub(super) struct Document {
    url: Url,
    body: Bytes,
    /// The headers of a request that asks whether the card has changed.
    conditions: HeaderMap,
    /// How long the card is fresh. It is `None` if the response does not say.
    pub(super) lifetime: Option<Duration>,
}

/// Fetches the card at `url`, or else at a well-known path below it.
pub(super) async fn find(peer: &Peer, http: &Http, url: &Url) -> Result<(Document, Card), Error> {
    let mut error = match fetch(peer, http, url, None).await {
        Err(error) if !error.is_no_response => error,
        result => return result,
    };

    let path = url.path();
    let base = [CARD_PATH, OLD_CARD_PATH]
        .into_iter()
        .find_map(|well_known| path.strip_suffix(well_known))
        .unwrap_or(path);
    let mut is_error_telling = base != path && !error.is_absent();
    for well_known in [CARD_PATH, OLD_CARD_PATH] {
        let mut guess = url.clone();
        guess.set_path(&format!("{}/{well_known}", base.trim_end_matches('/')));
        if guess == *url {
            continue;
        }
        match fetch(peer, http, &guess, None).await {
            // A guess that finds nothing says less than the error for the given URL does.
            Err(other) if other.is_absent() || is_error_telling => {}
            Err(other) => {
                error = other;
                is_error_telling = true;
            }
            found => return found,
        }
    }
    Err(error)
}

/// Fetches the card again from where it was found. If it has gone from there, it is looked for anew
/// from `url`.
pub(super) async fn find_again(
    peer: &Peer,
    http: &Http,
    url: &Url,
    earlier: &Document,
) -> Result<(Document, Card), Error> {
    match fetch(peer, http, &earlier.url, Some(earlier)).await {
        Err(error) if error.is_absent() && !error.is_no_response => find(peer, http, url).await,
        result => result,
    }
}

async fn fetch(
    peer: &Peer,
    http: &Http,
    url: &Url,
    earlier: Option<&Document>,
) -> Result<(Document, Card), Error> {
    let mut request = Request::new(Method::GET, url.clone());
    *request.headers_mut() =
        client::expand_headers(&peer.headers, &peer.vars).map_err(Error::new)?;
    if let Some(earlier) = earlier {
        request.headers_mut().extend(earlier.conditions.clone());
    }

    let response = http.execute(request).await.map_err(Error::of_request)?;
    let lifetime = lifetime(response.headers());
    let document = match earlier {
        Some(earlier) if response.status() == StatusCode::NOT_MODIFIED => {
            let room = memory::hold_json(&earlier.body).await;
            room.map_err(client::ReadError::from)?;
            Document {
                lifetime: lifetime.or(earlier.lifetime),
                ..earlier.clone()
            }
        }
        _ => {
            let response = check_status(response, &peer.vars).await?;
            Document {
                url: url.clone(),
                conditions: conditions(response.headers()),
                lifetime,
                body: client::read_json(response, peer.message_bytes)
                    .await?
                    .into(),
            }
        }
    };

    let json: Value = serde_json::from_slice(&document.body)
        .map_err(|error| Error::new(format!("it is not JSON: {error}")))?;
    Ok((document, Card::from_json(json).map_err(Error::new)?))
}

fn conditions(response: &HeaderMap) -> HeaderMap {
    let mut conditions = HeaderMap::new();
    for (validator, condition) in [(ETAG, IF_NONE_MATCH), (LAST_MODIFIED, IF_MODIFIED_SINCE)] {
        if let Some(value) = response.get(validator) {
            conditions.insert(condition, value.clone());
        }
    }
    conditions
}

/// How much longer a response is fresh, by section 4.2 of RFC 9111.
fn lifetime(response: &HeaderMap) -> Option<Duration> {
    let text = |name| response.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let seconds = |text: &str| text.trim_matches('"').parse().ok().map(Duration::from_secs);

    let values = response.get_all(CACHE_CONTROL).iter();
    let control = values.filter_map(|value| Some(value.to_str().ok()?.to_ascii_lowercase()));
    let control = control.collect::<Vec<_>>().join(",");
    let directives = || control.split(',').map(str::trim);
    let max_age = directives().find_map(|directive| seconds(directive.strip_prefix("max-age=")?));

    let lifetime = if directives().any(|name| matches!(name, "no-cache" | "no-store")) {
        Duration::ZERO
    } else if let Some(max_age) = max_age {
        max_age
    } else if response.contains_key(EXPIRES) {
        let now = date(DATE).unwrap_or_else(SystemTime::now);
        // A date that is invalid, such as `0`, stands for one in the past.
        let expires = date(EXPIRES).unwrap_or(now);
        expires.duration_since(now).unwrap_or_default()
    } else {
        return None;
    };

    // A cache on the way says how long it has held the response already.
    let age = text(AGE).and_then(seconds);
    let remaining = lifetime.saturating_sub(age.unwrap_or_default());
    Some(remaining.min(MAX_LIFETIME))
}
