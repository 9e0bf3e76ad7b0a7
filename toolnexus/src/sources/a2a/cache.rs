//! Holds a peer's card and the interfaces on it, and reads the card again once it has expired.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use url::Url;

use super::discovery::{self, Document};
use super::interface::Interface;
use super::trust::Verifier;
use super::{Card, Error, Peer};
use crate::sources::timeout::within;
use crate::support::net::client::{self, Http};

const CARD_TIMEOUT: Duration = Duration::from_secs(30);
/// The least time between two readings of a card, whatever its headers say.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// The longest time after which a reading that has failed is tried again.
const MAX_RETRY_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct CardCache {
    /// The configured URL of the card. The configured headers are sent to no other origin.
    pub(super) url: Url,
    http: Http,
    pub(super) verifier: Verifier,
    pub(super) latest: watch::Sender<Reading>,
    /// Held while the card is read again, so that only one reading runs at a time.
    rereading: tokio::sync::Mutex<()>,
}

/// What is known of a card since it was last read.
#[derive(Clone)]
pub(super) struct Reading {
    /// The last card that could be used.
    pub(super) routes: Arc<Routes>,
    pub(super) document: Document,
    /// When the card is to be read again.
    pub(super) expires_at: Option<Instant>,
    pub(super) failure: Option<Failure>,
}

/// Why the latest reading has given no card.
#[derive(Clone, PartialEq)]
pub(super) enum Failure {
    /// It could not be fetched or used, so the one before stays in use.
    Unavailable(Error),
    /// It has no valid signature, so the peer is sent no more messages.
    Untrusted(Error),
}

/// One version of a card, and the ways to reach its agent.
pub(super) struct Routes {
    pub(super) card: Arc<Card>,
    /// The interfaces to try, in order.
    pub(super) interfaces: Vec<Interface>,
    pub(super) http: Http,
    /// The index of the interface in use.
    pub(super) current: AtomicUsize,
    /// Whether an operation has succeeded. After that, the dialect is no longer in doubt.
    pub(super) is_confirmed: AtomicBool,
}

impl CardCache {
    /// Reads the peer's card for the first time.
    pub(super) async fn fetch(peer: &Peer) -> Result<Self, Error> {
        let fetching = async {
            peer.vars.refresh([&peer.card]).await;
            peer.vars.refresh(&peer.card_keys).await;
            peer.refresh_headers().await;
            let url = peer.verify().map_err(Error::new)?;
            let http = peer.http.clone().unwrap_or_default();
            let verifier = Verifier::new(peer);

            let finding = discovery::find(peer, &http, &url);
            let (document, card) = within(card_timeout(peer), finding).await?;
            let card = verified(&verifier, peer, card).await?;
            let reading = Reading::new(Routes::new(peer, card, &url, &http)?, document);
            Ok(Self {
                url,
                http,
                verifier,
                latest: watch::Sender::new(reading),
                rereading: tokio::sync::Mutex::default(),
            })
        };
        fetching.await.map_err(|error| about_card(error, peer))
    }

    pub(super) fn routes(&self) -> Arc<Routes> {
        self.latest.borrow().routes.clone()
    }

    /// Fails if the latest card has no valid signature.
    pub(super) fn check_trusted(&self) -> Result<(), Error> {
        match &self.latest.borrow().failure {
            Some(Failure::Untrusted(error)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn has_expired(&self) -> bool {
        let expires_at = self.latest.borrow().expires_at;
        expires_at.is_some_and(|time| time <= Instant::now())
    }

    /// Reads the card again if it has expired. If that is being done already, this waits for it,
    /// unless the last reading has shown that the card is hard to get.
    pub(super) async fn refresh(&self, peer: &Peer) {
        if !self.has_expired() {
            return;
        }
        let is_unavailable = matches!(self.latest.borrow().failure, Some(Failure::Unavailable(_)));
        let _rereading = match self.rereading.try_lock() {
            Ok(guard) => guard,
            Err(_) if is_unavailable => return,
            Err(_) => self.rereading.lock().await,
        };
        if !self.has_expired() {
            return;
        }

        let earlier = self.latest.borrow().clone();
        let reading = match Box::pin(self.read_again(peer, &earlier)).await {
            Ok(reading) => reading,
            Err(failure) => earlier.after(failure),
        };
        self.latest.send_replace(reading);
    }

    async fn read_again(&self, peer: &Peer, earlier: &Reading) -> Result<Reading, Failure> {
        let unavailable = |error| Failure::Unavailable(about_card(error, peer));
        peer.refresh_headers().await;
        let finding = async {
            match earlier.failure {
                // A peer's ETag may not cover its signatures, so a 304 could hide a new one.
                Some(Failure::Untrusted(_)) => discovery::find(peer, &self.http, &self.url).await,
                _ => discovery::find_again(peer, &self.http, &self.url, &earlier.document).await,
            }
        };
        let found = within(card_timeout(peer), finding).await;
        let (document, card) = found.map_err(unavailable)?;

        let card = verified(&self.verifier, peer, card).await;
        let card = card.map_err(|error| Failure::Untrusted(about_card(error, peer)))?;
        let routes = if card.has_content_of(&earlier.routes.card) {
            earlier.routes.clone()
        } else {
            Routes::new(peer, card, &self.url, &self.http).map_err(unavailable)?
        };
        Ok(Reading::new(routes, document))
    }
}

impl Reading {
    fn new(routes: Arc<Routes>, document: Document) -> Self {
        let lifetime = document.lifetime;
        Self {
            routes,
            expires_at: lifetime.map(|lifetime| Instant::now() + lifetime.max(MIN_INTERVAL)),
            document,
            failure: None,
        }
    }

    /// What is known once the next reading has failed.
    fn after(self, failure: Failure) -> Self {
        let lifetime = self.document.lifetime.unwrap_or_default();
        // Only a valid card ends the distrust, and not one that cannot be fetched.
        let failure = match (self.failure, failure) {
            (Some(distrust @ Failure::Untrusted(_)), Failure::Unavailable(_)) => distrust,
            (_, failure) => failure,
        };
        Self {
            expires_at: Some(Instant::now() + lifetime.clamp(MIN_INTERVAL, MAX_RETRY_INTERVAL)),
            failure: Some(failure),
            ..self
        }
    }
}

impl Routes {
    fn new(peer: &Peer, card: Card, card_url: &Url, http: &Http) -> Result<Arc<Self>, Error> {
        let interfaces = card.interfaces(card_url, peer).map_err(Error::new)?;
        if let Some(first) = interfaces.first()
            && first.url.origin() != card_url.origin()
            && !peer.headers.is_empty()
        {
            tracing::warn!(
                "the card at {} points to {}, another origin, which is sent no configured header",
                client::without_secrets(&peer.card),
                first.url.origin().ascii_serialization()
            );
        }
        Ok(Arc::new(Self {
            card: Arc::new(card),
            interfaces,
            http: http.clone(),
            current: AtomicUsize::new(0),
            is_confirmed: AtomicBool::new(false),
        }))
    }
}

/// Returns what may be trusted of `card`.
pub(super) async fn verified(verifier: &Verifier, peer: &Peer, card: Card) -> Result<Card, Error> {
    Card::from_json(verifier.signed_content(peer, card.json).await?).map_err(Error::new)
}

fn card_timeout(peer: &Peer) -> Duration {
    peer.timeout.min(CARD_TIMEOUT)
}

fn about_card(error: Error, peer: &Peer) -> Error {
    let url = client::without_secrets(&peer.card);
    let message = format!("cannot use the card at {url}: {error}");
    Error { message, ..error }.redacted(&peer.vars)
}
