//! Signs the JWT with which a client authenticates to a token endpoint (RFC 7523).

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use jiff::Timestamp;
use serde_json::json;

use crate::auth::SigningKey;
use crate::support::ids::new_id;

const LIFETIME_SECONDS: i64 = 120;

pub(super) struct AssertionKey(SigningKey);

impl AssertionKey {
    pub(super) fn from_pem(pem: &str) -> Result<Self, String> {
        SigningKey::from_pem(pem)
            .map(Self)
            .map_err(|cause| format!("`oauth.privateKey` {cause}"))
    }

    /// Returns an assertion, for one use at `audience`, that its bearer is the client `client_id`.
    pub(super) fn assert(
        &self,
        client_id: &str,
        key_id: Option<&str>,
        audience: &str,
    ) -> Result<String, String> {
        let mut header = json!({ "alg": self.0.algorithm(), "typ": "JWT" });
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
            .0
            .sign(&message)
            .ok_or("`oauth.privateKey` cannot sign")?;
        Ok(format!("{message}.{signature}"))
    }
}
