//! A private key that makes JSON Web Signatures.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair,
    KeyPair as _, RSA_PKCS1_SHA256, RsaKeyPair, RsaPublicKeyComponents,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject as _;
use serde_json::{Value, json};

pub(crate) enum SigningKey {
    Rsa(RsaKeyPair),
    Ecdsa {
        pair: EcdsaKeyPair,
        algorithm: &'static str,
        curve: &'static str,
    },
    Ed25519(Ed25519KeyPair),
}

impl SigningKey {
    /// Reads a key. The error completes a sentence whose subject is the key.
    pub(crate) fn from_pem(pem: &str) -> Result<Self, &'static str> {
        let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der())
                .ok()
                .map(Self::Rsa),
            Ok(PrivateKeyDer::Pkcs8(der)) => Self::from_pkcs8(der.secret_pkcs8_der()),
            _ => None,
        };
        key.ok_or(
            "must be an unencrypted RSA, P-256, P-384 or Ed25519 key in PEM; \
             `openssl pkey -in FILE` writes one in that form",
        )
    }

    fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let curves = [
            (&ECDSA_P256_SHA256_FIXED_SIGNING, "ES256", "P-256"),
            (&ECDSA_P384_SHA384_FIXED_SIGNING, "ES384", "P-384"),
        ];
        for (signing, algorithm, curve) in curves {
            if let Ok(pair) = EcdsaKeyPair::from_pkcs8(signing, der, &SystemRandom::new()) {
                return Some(Self::Ecdsa {
                    pair,
                    algorithm,
                    curve,
                });
            }
        }
        if let Ok(key) = RsaKeyPair::from_pkcs8(der) {
            return Some(Self::Rsa(key));
        }
        Ed25519KeyPair::from_pkcs8_maybe_unchecked(der)
            .ok()
            .map(Self::Ed25519)
    }

    /// Returns the `alg` of this key's signatures.
    pub(crate) fn algorithm(&self) -> &'static str {
        match self {
            Self::Rsa(_) => "RS256",
            Self::Ecdsa { algorithm, .. } => algorithm,
            Self::Ed25519(_) => "EdDSA",
        }
    }

    /// Returns the signature of `message` in base64url, or `None` if the system gives no random
    /// bytes.
    pub(crate) fn sign(&self, message: &str) -> Option<String> {
        let random = SystemRandom::new();
        let message = message.as_bytes();
        Some(match self {
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature)
                    .ok()?;
                encode(signature)
            }
            Self::Ecdsa { pair, .. } => encode(pair.sign(&random, message).ok()?),
            Self::Ed25519(key) => encode(key.sign(message)),
        })
    }

    /// Returns the public key as a JSON Web Key. It has just the members that a thumbprint covers,
    /// in their order there (RFC 7638).
    pub(crate) fn public_jwk(&self) -> Value {
        match self {
            Self::Rsa(key) => {
                let numbers = RsaPublicKeyComponents::<Vec<u8>>::from(key.public());
                json!({ "e": encode(numbers.e), "kty": "RSA", "n": encode(numbers.n) })
            }
            Self::Ecdsa { pair, curve, .. } => {
                // The first byte only says that both coordinates follow.
                let coordinates = &pair.public_key().as_ref()[1..];
                let (x, y) = coordinates.split_at(coordinates.len() / 2);
                json!({ "crv": curve, "kty": "EC", "x": encode(x), "y": encode(y) })
            }
            Self::Ed25519(key) => {
                json!({ "crv": "Ed25519", "kty": "OKP", "x": encode(key.public_key()) })
            }
        }
    }

    /// Returns the thumbprint of the public key (RFC 7638).
    pub(crate) fn thumbprint(&self) -> String {
        let json = self.public_jwk().to_string();
        encode(ring::digest::digest(&ring::digest::SHA256, json.as_bytes()))
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
