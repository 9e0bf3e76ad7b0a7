//! `requestState`: a suspension that the client carries, but can neither read, change nor reuse.
//!
//! Each state has a key of its own, which waits in the store under a hash of the state and of what
//! it is valid for. So any replica can open it, and only once.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Service;
use crate::auth::Caller;
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::jsonrpc::RpcError;
use crate::support::limits::millis;
use crate::tasks::runtime::Refusal;
use crate::tool::Suspension;

/// What a state holds.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Carried {
    /// The call is a task, for which the client waits.
    Task {
        task_id: String,
    },
    Call(Suspension),
}

/// What a state is valid for: one caller, one tool, and its arguments in any order of keys.
pub(super) fn binding(caller: &Caller, tool: &str, arguments: &Value) -> Vec<u8> {
    let mut arguments = if arguments.is_null() {
        json!({})
    } else {
        arguments.clone()
    };
    arguments.sort_all_objects();
    to_json(&(caller.name(), tool, arguments)).into_bytes()
}

fn ticket(state: &str, binding: &[u8]) -> String {
    fingerprint(&[state.as_bytes(), binding], 32)
}

/// A key seals one message, so its nonce need not vary.
fn cipher(key: &[u8]) -> Option<(LessSafeKey, Nonce)> {
    Some((
        LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, key).ok()?),
        Nonce::assume_unique_for_key([0; NONCE_LEN]),
    ))
}

fn unseal(state: &str, key: &str) -> Option<Carried> {
    let ((cipher, nonce), mut sealed) = (
        cipher(&BASE64_URL_SAFE_NO_PAD.decode(key).ok()?)?,
        BASE64_URL_SAFE_NO_PAD.decode(state).ok()?,
    );
    serde_json::from_slice(
        cipher
            .open_in_place(nonce, Aad::empty(), &mut sealed)
            .ok()?,
    )
    .ok()
}

impl Service {
    pub(super) async fn seal(&self, carried: &Carried, binding: &[u8]) -> Result<String, Refusal> {
        let key: [u8; 32] = generate(&SystemRandom::new())
            .expect("the system gives random bytes")
            .expose();
        let ((cipher, nonce), mut sealed) = (
            cipher(&key).expect("the key has the cipher's length"),
            to_json(carried).into_bytes(),
        );
        cipher
            .seal_in_place_append_tag(nonce, Aad::empty(), &mut sealed)
            .expect("a suspension is far below the cipher's limit");
        let state = BASE64_URL_SAFE_NO_PAD.encode(sealed);
        self.deposit(
            &ticket(&state, binding),
            &BASE64_URL_SAFE_NO_PAD.encode(key),
        )
        .await
        .map(|()| state)
    }

    async fn deposit(&self, ticket: &str, key: &str) -> Result<(), Refusal> {
        Ok(self
            .runtime
            .store
            .put_ticket(ticket, key, millis(self.runtime.limits.question_ttl_ms))
            .await?)
    }

    /// Opens a state and uses it up, unless `answer` fails: a malformed reply can be sent again.
    pub(super) async fn unseal(
        &self,
        state: &str,
        binding: &[u8],
        answer: impl FnOnce(&mut Carried) -> Result<(), RpcError>,
    ) -> Result<Carried, RpcError> {
        let ticket = ticket(state, binding);
        let key = self
            .runtime
            .store
            .take_ticket(&ticket)
            .await
            .map_err(Refusal::from)?
            .unwrap_or_default();
        let mut carried = unseal(state, &key).ok_or_else(|| {
            RpcError::invalid_params(
                "`requestState` was not issued for this caller, tool and arguments, has expired or was used already; if it was, the call has gone on, and one without it starts over",
            )
        })?;
        if let Err(error) = answer(&mut carried) {
            self.deposit(&ticket, &key).await?;
            return Err(error);
        }
        Ok(carried)
    }
}
