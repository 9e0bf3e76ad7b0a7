//! Verifies a JSON Web Signature with a public key.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, ED25519, RSA_PKCS1_2048_8192_SHA256,
    RSA_PKCS1_2048_8192_SHA384, RSA_PKCS1_2048_8192_SHA512, RSA_PSS_2048_8192_SHA256,
    RSA_PSS_2048_8192_SHA384, RSA_PSS_2048_8192_SHA512, RsaParameters, RsaPublicKeyComponents,
    UnparsedPublicKey, VerificationAlgorithm,
};
use serde_json::Value;

/// The first byte of an elliptic curve point that is given by both of its coordinates.
const UNCOMPRESSED_POINT: u8 = 4;

/// An algorithm, under the type of key that it needs.
#[derive(Clone, Copy)]
enum Algorithm {
    Rsa(&'static RsaParameters),
    Ecdsa(&'static dyn VerificationAlgorithm),
    Ed25519,
}

impl Algorithm {
    /// Algorithms with a shared secret, and `none`, are never accepted.
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "RS256" => Self::Rsa(&RSA_PKCS1_2048_8192_SHA256),
            "RS384" => Self::Rsa(&RSA_PKCS1_2048_8192_SHA384),
            "RS512" => Self::Rsa(&RSA_PKCS1_2048_8192_SHA512),
            "PS256" => Self::Rsa(&RSA_PSS_2048_8192_SHA256),
            "PS384" => Self::Rsa(&RSA_PSS_2048_8192_SHA384),
            "PS512" => Self::Rsa(&RSA_PSS_2048_8192_SHA512),
            "ES256" => Self::Ecdsa(&ECDSA_P256_SHA256_FIXED),
            "ES384" => Self::Ecdsa(&ECDSA_P384_SHA384_FIXED),
            "EdDSA" => Self::Ed25519,
            _ => return None,
        })
    }

    fn verifies(self, key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let algorithm = match self {
            Self::Rsa(parameters) => parameters,
            Self::Ecdsa(curve) => curve,
            Self::Ed25519 => &ED25519,
        };
        let key = UnparsedPublicKey::new(algorithm, key);
        key.verify(message, signature).is_ok()
    }
}

/// Whether `signature` is a valid signature of `message` by `key`, which is a JSON Web Key.
///
/// The signer chooses `algorithm`, so it must fit the type of the key.
pub(super) fn has_signed(key: &Value, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
    let is_for_signing = key.get("use").is_none_or(|usage| usage == "sig");
    let allows_algorithm = key.get("alg").is_none_or(|allowed| allowed == algorithm);
    if !is_for_signing || !allows_algorithm {
        return false;
    }

    match (key["kty"].as_str(), Algorithm::named(algorithm)) {
        (Some("RSA"), Some(Algorithm::Rsa(parameters))) => {
            rsa_key(key).verify(parameters, message, signature).is_ok()
        }
        (Some("EC"), Some(ecdsa @ Algorithm::Ecdsa(_))) => {
            ecdsa.verifies(&curve_point(key), message, signature)
        }
        (Some("OKP"), Some(eddsa @ Algorithm::Ed25519)) => {
            eddsa.verifies(&decode_parameter(key, "x"), message, signature)
        }
        _ => false,
    }
}

/// Whether `signature` is a valid signature of `message` by the `subjectPublicKey` of an X.509 key.
///
/// Each type of key has an encoding of its own, so an `algorithm` for another type rejects it.
pub(super) fn has_signed_raw(
    key: &[u8],
    algorithm: &str,
    message: &[u8],
    signature: &[u8],
) -> bool {
    Algorithm::named(algorithm).is_some_and(|algorithm| algorithm.verifies(key, message, signature))
}

fn rsa_key(key: &Value) -> RsaPublicKeyComponents<Vec<u8>> {
    // ring rejects a number that has leading zeros.
    let number = |name| {
        let bytes = decode_parameter(key, name);
        bytes.into_iter().skip_while(|byte| *byte == 0).collect()
    };
    RsaPublicKeyComponents {
        n: number("n"),
        e: number("e"),
    }
}

fn curve_point(key: &Value) -> Vec<u8> {
    let mut point = vec![UNCOMPRESSED_POINT];
    point.extend(decode_parameter(key, "x"));
    point.extend(decode_parameter(key, "y"));
    point
}

/// Decodes a base64url parameter of a key. One that is missing or malformed gives no bytes.
fn decode_parameter(key: &Value, name: &str) -> Vec<u8> {
    let text = key[name].as_str().unwrap_or_default();
    BASE64_URL_SAFE_NO_PAD
        .decode(text.trim_end_matches('='))
        .unwrap_or_default()
}
