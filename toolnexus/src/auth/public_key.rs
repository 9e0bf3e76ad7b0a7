//! The public keys that a user has said to trust.

use std::sync::Arc;

use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject as _;
use serde_json::Value;
use spki::SubjectPublicKeyInfoRef;

use super::jwks::{KeyCache, secure_url};
use super::signature::{has_signed, has_signed_raw};
use crate::support::net::client::without_secrets;

const FORMS: &str = "it must be a public key in PEM, a JSON Web Key, a set of those, or the \
    `https` URL of a set; `openssl pkey -in FILE -pubout` writes the first";

#[derive(Clone)]
pub(crate) enum PublicKey {
    Jwk(Value),
    /// The `subjectPublicKey` of a key in PEM.
    Raw(Vec<u8>),
}

impl PublicKey {
    /// Whether this key has made `signature` of `message`. A key that has an id is tried only for
    /// that `key_id`.
    pub(crate) fn has_signed(
        &self,
        algorithm: &str,
        key_id: &Value,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        match self {
            Self::Jwk(key) => {
                key.get("kid").is_none_or(|id| id == key_id)
                    && has_signed(key, algorithm, message, signature)
            }
            Self::Raw(key) => has_signed_raw(key, algorithm, message, signature),
        }
    }
}

/// Where trusted keys come from.
pub(crate) enum KeySource {
    Given(Vec<PublicKey>),
    /// The URL of a JSON Web Key Set.
    Url(String),
}

/// The keys that have been fetched from one URL.
#[derive(Default)]
pub(crate) struct FetchedKeys(Arc<KeyCache>);

impl KeySource {
    /// Reads keys in any of the forms that a user may give. The error never quotes `text`, which
    /// may be a private key that was given by mistake.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.starts_with("https://") || text.starts_with("http://") {
            secure_url(text)?;
            return Ok(Self::Url(text.to_owned()));
        }
        let keys = match serde_json::from_str(text) {
            Ok(json) => from_json(&json),
            Err(_) => from_pem(text),
        };
        match keys {
            Some(keys) if !keys.is_empty() => Ok(Self::Given(keys)),
            _ => Err(FORMS.to_owned()),
        }
    }

    /// Returns the keys. Those at a URL are fetched if `fetched` has none, has old ones, or lacks
    /// `key_id`.
    pub(crate) async fn keys(
        &self,
        key_id: &Value,
        fetched: &FetchedKeys,
    ) -> Result<Vec<PublicKey>, String> {
        let url = match self {
            Self::Given(keys) => return Ok(keys.clone()),
            Self::Url(url) => url,
        };
        let name = without_secrets(url);
        match fetched.0.get(key_id, &name, Some(url)).await {
            Some(keys) => Ok(keys.iter().cloned().map(PublicKey::Jwk).collect()),
            None => Err(format!("the keys at {name} cannot be fetched")),
        }
    }
}

fn from_json(json: &Value) -> Option<Vec<PublicKey>> {
    let keys = match json["keys"].as_array() {
        Some(keys) => keys,
        None => std::slice::from_ref(json),
    };
    let public_key = |key: &Value| {
        let is_asymmetric = matches!(key["kty"].as_str(), Some("RSA" | "EC" | "OKP"));
        is_asymmetric.then(|| PublicKey::Jwk(key.clone()))
    };
    keys.iter().map(public_key).collect()
}

fn from_pem(text: &str) -> Option<Vec<PublicKey>> {
    let mut keys = Vec::new();
    for der in SubjectPublicKeyInfoDer::pem_slice_iter(text.as_bytes()) {
        let der = der.ok()?;
        let info = SubjectPublicKeyInfoRef::try_from(der.as_ref()).ok()?;
        keys.push(PublicKey::Raw(info.subject_public_key.as_bytes()?.to_vec()));
    }
    Some(keys)
}
