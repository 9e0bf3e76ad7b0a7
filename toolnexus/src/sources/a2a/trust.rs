//! Verifies the signatures on a peer's card (section 8.4.3 of the specification).

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::Value;

use super::{Error, Peer};
use crate::auth::FetchedKeys;
use crate::support::messages::quoted;
use crate::wire::a2a::canonical::{Form, payload};

/// How many of a card's signatures are tried, since each costs a hash of the whole card.
const MAX_SIGNATURES: usize = 32;
/// The longest protected header that is read. One holds a few names, and perhaps a certificate.
const MAX_HEADER_BYTES: usize = 16 * 1024;

/// Checks cards against the keys that are configured for one peer.
pub(super) struct Verifier {
    /// What has been fetched for each of the peer's keys, in their order.
    fetched: Vec<FetchedKeys>,
}

struct Signature<'a> {
    /// The protected header, as it is encoded on the card.
    protected: &'a str,
    header: Value,
    bytes: Vec<u8>,
}

impl<'a> Signature<'a> {
    fn parse(entry: &'a Value) -> Option<Self> {
        let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).ok();
        let protected = entry["protected"]
            .as_str()
            .filter(|text| text.len() <= MAX_HEADER_BYTES)?;
        let header: Value = serde_json::from_slice(&decode(protected)?).ok()?;
        // `crit` names extensions that a verifier must understand, and this one knows none.
        header["crit"].is_null().then_some(Self {
            protected,
            header,
            bytes: decode(entry["signature"].as_str()?)?,
        })
    }
}

impl Verifier {
    pub(super) fn new(peer: &Peer) -> Self {
        Self {
            fetched: peer.card_keys.iter().map(|_| Default::default()).collect(),
        }
    }

    /// Returns what a valid signature covers of `card`, or all of it if the peer has no keys.
    ///
    /// The rest is dropped, because anyone could have added it. It may well name a URL to call. A
    /// header's `jku` is never followed, since whoever forges a card can also publish a key.
    pub(super) async fn signed_content(&self, peer: &Peer, card: Value) -> Result<Value, Error> {
        if peer.card_keys.is_empty() {
            return Ok(card);
        }
        let entries = card["signatures"].as_array().map_or(&[][..], Vec::as_slice);
        if entries.is_empty() {
            return Err(Error::new(
                "it has no signature, and keys are configured to verify one",
            ));
        }
        let entries = entries.iter().take(MAX_SIGNATURES);
        let signatures: Vec<_> = entries.filter_map(Signature::parse).collect();

        peer.vars.refresh(&peer.card_keys).await;
        let first_key_id = signatures.first().map(|first| &first.header["kid"]);
        let mut keys = Vec::new();
        let mut fetch_failure = None;
        let sources = peer.key_sources().map_err(Error::new)?;
        for (source, fetched) in sources.iter().zip(&self.fetched) {
            match source.keys(first_key_id.unwrap_or_default(), fetched).await {
                Ok(found) => keys.extend(found),
                Err(cause) => fetch_failure = Some(cause),
            }
        }

        for form in Form::ACCEPTED {
            let mut content = form.of(&card);
            let Some(payload) = payload(&content) else {
                continue;
            };
            for Signature {
                protected,
                header,
                bytes,
            } in &signatures
            {
                let algorithm = header["alg"].as_str().unwrap_or_default();
                let message = format!("{protected}.{payload}");
                if keys
                    .iter()
                    .any(|key| key.has_signed(algorithm, &header["kid"], message.as_bytes(), bytes))
                {
                    content["signatures"] = card["signatures"].clone();
                    return Ok(content);
                }
                tokio::task::yield_now().await;
            }
        }
        Err(Error::new(match fetch_failure {
            Some(cause) => format!("its signature cannot be checked: {cause}"),
            None => no_valid_signature(first_key_id.and_then(Value::as_str)),
        }))
    }
}

fn no_valid_signature(key_id: Option<&str>) -> String {
    let named = key_id.map(|id| format!(" (it names the key {})", quoted(id)));
    format!(
        "it has no valid signature by a configured key{}, so it is forged, altered, or signed \
         with another key",
        named.unwrap_or_default()
    )
}
