//! Verifies a signature with a JSON Web Key.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};
use serde_json::Value;

/// Whether `key` signed `message`. The key's own type bounds the algorithm, and no shared secret or
/// `none` is among them.
pub(super) fn has_signed(key: &Value, algorithm: &str, message: &[u8], signed: &[u8]) -> bool {
    let part = |name: &str| {
        key[name]
            .as_str()
            .and_then(|text| {
                BASE64_URL_SAFE_NO_PAD
                    .decode(text.trim_end_matches('='))
                    .ok()
            })
            .unwrap_or_default()
    };
    let rsa = |padding| {
        let [n, e] = ["n", "e"].map(|name| {
            part(name)
                .into_iter()
                .skip_while(|byte| *byte == 0)
                .collect::<Vec<_>>()
        });
        RsaPublicKeyComponents { n, e }.verify(padding, message, signed)
    };
    let plain = |curve: &'static dyn VerificationAlgorithm, bytes| {
        UnparsedPublicKey::new(curve, bytes).verify(message, signed)
    };
    let point = || [vec![4], part("x"), part("y")].concat();
    let is_meant = key.get("use").is_none_or(|usage| usage == "sig")
        && key.get("alg").is_none_or(|stated| stated == algorithm);
    is_meant
        && match (key["kty"].as_str().unwrap_or_default(), algorithm) {
            ("RSA", "RS256") => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            ("RSA", "RS384") => rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            ("RSA", "RS512") => rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            ("RSA", "PS256") => rsa(&signature::RSA_PSS_2048_8192_SHA256),
            ("RSA", "PS384") => rsa(&signature::RSA_PSS_2048_8192_SHA384),
            ("RSA", "PS512") => rsa(&signature::RSA_PSS_2048_8192_SHA512),
            ("EC", "ES256") => plain(&signature::ECDSA_P256_SHA256_FIXED, point()),
            ("EC", "ES384") => plain(&signature::ECDSA_P384_SHA384_FIXED, point()),
            ("OKP", "EdDSA") => plain(&signature::ED25519, part("x")),
            _ => return false,
        }
        .is_ok()
}
