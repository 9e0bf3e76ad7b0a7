//! An issuer of JWTs on loopback.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::routing::get;
use axum::{Json, Router};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair as _};
use toolnexus::{Value, json};

use crate::support::spawn;

/// A time in 2096, in seconds since the epoch.
pub(super) const FUTURE: u64 = 4_000_000_000;

pub(super) struct SigningKey {
    id: &'static str,
    pair: EcdsaKeyPair,
}

impl SigningKey {
    pub(super) fn generate(id: &'static str) -> Self {
        let random = SystemRandom::new();
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&P256, &random).unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(&P256, pkcs8.as_ref(), &random).unwrap();
        Self { id, pair }
    }

    pub(super) fn public_jwk(&self) -> Value {
        // The public key is one byte that names its format, and then two coordinates.
        let (x, y) = self.pair.public_key().as_ref()[1..].split_at(32);
        json!({
            "kid": self.id,
            "kty": "EC",
            "crv": "P-256",
            "x": BASE64.encode(x),
            "y": BASE64.encode(y),
        })
    }

    pub(super) fn sign(&self, claims: &Value) -> String {
        self.sign_naming_algorithm("ES256", claims)
    }

    /// Signs with ES256, whichever `algorithm` the token's header names.
    pub(super) fn sign_naming_algorithm(&self, algorithm: &str, claims: &Value) -> String {
        let header = BASE64.encode(json!({ "alg": algorithm, "kid": self.id }).to_string());
        let payload = BASE64.encode(claims.to_string());
        let message = format!("{header}.{payload}");
        let signature = self.pair.sign(&SystemRandom::new(), message.as_bytes());
        format!("{message}.{}", BASE64.encode(signature.unwrap()))
    }
}

/// An OpenID provider that publishes its public keys at `/keys`.
pub(super) struct Issuer {
    pub(super) url: String,
    jwks: Arc<Mutex<Value>>,
}

impl Issuer {
    pub(super) async fn start(jwks: Value) -> Self {
        let jwks = Arc::new(Mutex::new(jwks));
        let published = jwks.clone();
        let keys = async move || Json(json!({ "keys": *published.lock().unwrap() }));
        let metadata = async |headers: HeaderMap| {
            let host = headers["host"].to_str().unwrap();
            Json(json!({ "jwks_uri": format!("http://{host}/keys") }))
        };
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(metadata))
            .route("/keys", get(keys));
        let url = spawn(router).await;
        Self { url, jwks }
    }

    pub(super) async fn with_key(key: &SigningKey) -> Self {
        Self::start(json!([key.public_jwk()])).await
    }

    pub(super) fn rotate_to(&self, key: &SigningKey) {
        *self.jwks.lock().unwrap() = json!([key.public_jwk()]);
    }
}

/// Returns claims that let Ann in.
pub(super) fn valid_claims(issuer_url: &str) -> Value {
    json!({ "iss": issuer_url, "aud": ["other", "us"], "sub": "ann", "exp": FUTURE })
}
