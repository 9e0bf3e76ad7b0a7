//! Signs the JWT with which a client authenticates to a token endpoint (RFC 7523).

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use jiff::Timestamp;
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair,
    RSA_PKCS1_SHA256, RsaKeyPair,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject as _;
use serde_json::json;

use crate::support::ids::new_id;

const LIFETIME_SECONDS: i64 = 120;

pub(super) enum SigningKey {
    Rsa(RsaKeyPair),
    /// An ECDSA key, with the name of its algorithm.
    Ecdsa(EcdsaKeyPair, &'static str),
    Ed25519(Ed25519KeyPair),
}

impl SigningKey {
    pub(super) fn from_pem(pem: &str) -> Result<Self, String> {
        let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der())
                .ok()
                .map(Self::Rsa),
            Ok(PrivateKeyDer::Pkcs8(der)) => Self::from_pkcs8(der.secret_pkcs8_der()),
            _ => None,
        };
        key.ok_or_else(|| {
            "`oauth.privateKey` must be an unencrypted RSA, P-256, P-384 or Ed25519 key in PEM; \
             `openssl pkey -in FILE` writes one in that form"
                .to_owned()
        })
    }

    fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let curves = [
            (&ECDSA_P256_SHA256_FIXED_SIGNING, "ES256"),
            (&ECDSA_P384_SHA384_FIXED_SIGNING, "ES384"),
        ];
        for (curve, algorithm) in curves {
            if let Ok(key) = EcdsaKeyPair::from_pkcs8(curve, der, &SystemRandom::new()) {
                return Some(Self::Ecdsa(key, algorithm));
            }
        }
        if let Ok(key) = RsaKeyPair::from_pkcs8(der) {
            return Some(Self::Rsa(key));
        }
        Ed25519KeyPair::from_pkcs8_maybe_unchecked(der)
            .ok()
            .map(Self::Ed25519)
    }

    /// Returns an assertion, for one use at `audience`, that its bearer is the client `client_id`.
    pub(super) fn assert(
        &self,
        client_id: &str,
        key_id: Option<&str>,
        audience: &str,
    ) -> Result<String, String> {
        let algorithm = match self {
            Self::Rsa(_) => "RS256",
            Self::Ecdsa(_, algorithm) => algorithm,
            Self::Ed25519(_) => "EdDSA",
        };
        let mut header = json!({ "alg": algorithm, "typ": "JWT" });
        if let Some(key_id) = key_id {
            header["kid"] = key_id.into();
        }
        let now = Timestamp::now().as_second();
        let claims = json!({
            "iss": client_id,
            "sub": client_id,
            "aud": audience,
            "jti": new_id(),
            "iat": now,
            "exp": now + LIFETIME_SECONDS,
        });

        let parts = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let message = parts.join(".");
        let signature = self
            .sign(message.as_bytes())
            .ok_or("`oauth.privateKey` cannot sign")?;
        Ok(format!(
            "{message}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(signature)
        ))
    }

    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let random = SystemRandom::new();
        match self {
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature)
                    .ok()?;
                Some(signature)
            }
            Self::Ecdsa(key, _) => Some(key.sign(&random, message).ok()?.as_ref().to_vec()),
            Self::Ed25519(key) => Some(key.sign(message).as_ref().to_vec()),
        }
    }
}
