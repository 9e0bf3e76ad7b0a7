//! Verifies a signature with a JSON Web Key.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, ED25519, EcdsaVerificationAlgorithm,
    RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_2048_8192_SHA384, RSA_PKCS1_2048_8192_SHA512,
    RSA_PSS_2048_8192_SHA256, RSA_PSS_2048_8192_SHA384, RSA_PSS_2048_8192_SHA512,
    RsaPublicKeyComponents, UnparsedPublicKey,
};
use serde_json::Value;

/// The first byte of an elliptic curve point that is given by both of its coordinates.
const UNCOMPRESSED_POINT: u8 = 4;

/// Whether `signature` is a valid signature of `message` by `key`.
///
/// The sender of a token chooses `algorithm`, so it must fit the type of the key. Algorithms with a
/// shared secret, and `none`, are never accepted.
pub(super) fn has_signed(key: &Value, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
    let is_for_signing = key.get("use").is_none_or(|usage| usage == "sig");
    let allows_algorithm = key.get("alg").is_none_or(|allowed| allowed == algorithm);
    if !is_for_signing || !allows_algorithm {
        return false;
    }

    let verify_rsa = |parameters| rsa_key(key).verify(parameters, message, signature);
    let verify_ecdsa = |curve: &'static EcdsaVerificationAlgorithm| {
        UnparsedPublicKey::new(curve, curve_point(key)).verify(message, signature)
    };

    let key_type = key["kty"].as_str().unwrap_or_default();
    let result = match (key_type, algorithm) {
        ("RSA", "RS256") => verify_rsa(&RSA_PKCS1_2048_8192_SHA256),
        ("RSA", "RS384") => verify_rsa(&RSA_PKCS1_2048_8192_SHA384),
        ("RSA", "RS512") => verify_rsa(&RSA_PKCS1_2048_8192_SHA512),
        ("RSA", "PS256") => verify_rsa(&RSA_PSS_2048_8192_SHA256),
        ("RSA", "PS384") => verify_rsa(&RSA_PSS_2048_8192_SHA384),
        ("RSA", "PS512") => verify_rsa(&RSA_PSS_2048_8192_SHA512),
        ("EC", "ES256") => verify_ecdsa(&ECDSA_P256_SHA256_FIXED),
        ("EC", "ES384") => verify_ecdsa(&ECDSA_P384_SHA384_FIXED),
        ("OKP", "EdDSA") => {
            UnparsedPublicKey::new(&ED25519, decode_parameter(key, "x")).verify(message, signature)
        }
        _ => return false,
    };
    result.is_ok()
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
