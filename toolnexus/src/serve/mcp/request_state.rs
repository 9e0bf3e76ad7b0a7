//! Encrypts `requestState`: a suspended call that the client carries, but cannot read, change or
//! reuse.
//!
//! Each state is encrypted with a key of its own. The key is kept in the task store under a ticket,
//! which is a hash of the encrypted state and of the request that it is valid for. Any replica can
//! therefore decrypt the state, and because taking the key deletes it, only once.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::Client;
use super::request::Request;
use super::service::Service;
use crate::support::heap_size::Footprint;
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::jsonrpc::RpcError;
use crate::support::limits::millis;
use crate::support::memory;
use crate::tasks::runtime::Refusal;
use crate::tool::Suspension;

const KEY_BYTES: usize = 32;
const TICKET_BYTES: usize = 32;

/// The contents of a `requestState`.
#[derive(Serialize, Deserialize)]
pub(super) struct CarriedState {
    #[serde(flatten)]
    pub(super) state: RequestState,
    /// The last progress that the client was sent, which a replay must not repeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) progress: Option<f64>,
}

/// Where a call stands that a modern client has to answer.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum RequestState {
    /// The call runs as this task, and the client waits for its result.
    Task { task_id: String },
    /// The call is suspended, and the client holds its only journal.
    Call(Suspension),
}

/// Identifies what a state is valid for: one caller, one method, one tool, prompt or resource, and
/// the same arguments in any order of keys.
pub(super) fn binding(request: &Request, client: &Client) -> Vec<u8> {
    let params = &request.params;
    let name = if request.method == "resources/read" {
        &params.uri
    } else {
        &params.name
    };
    let target = format!("{} {}", request.method, name.as_deref().unwrap_or_default());

    let mut arguments = match params.parse_arguments() {
        Ok(Value::Null) | Err(_) => json!({}),
        Ok(arguments) => arguments,
    };
    arguments.sort_all_objects();

    to_json(&(client.caller.name(), target, arguments)).into_bytes()
}

impl Service {
    /// Encrypts `state` for the client to carry, and stores its key.
    pub(super) async fn seal(
        &self,
        state: &CarriedState,
        binding: &[u8],
    ) -> Result<String, Refusal> {
        let key: [u8; KEY_BYTES] = generate(&SystemRandom::new())
            .expect("the system gives random bytes")
            .expose();
        let sealed = encrypt(state, &key);
        let encoded_key = BASE64_URL_SAFE_NO_PAD.encode(key);
        self.store_key(&ticket(&sealed, binding), &encoded_key)
            .await?;
        Ok(sealed)
    }

    /// Decrypts a state, passes it to `add_answers`, and deletes its key so that it cannot be
    /// used again.
    ///
    /// If `add_answers` fails the key is put back, so that the client can correct a malformed
    /// response and retry.
    pub(super) async fn unseal(
        &self,
        sealed: &str,
        binding: &[u8],
        add_answers: impl FnOnce(&mut RequestState) -> Result<(), RpcError>,
    ) -> Result<CarriedState, RpcError> {
        let ticket = ticket(sealed, binding);
        let stored = self.runtime.store.take_ticket(&ticket).await;
        // A missing key fails to decrypt, as a wrong one does.
        let encoded_key = stored.map_err(Refusal::from)?.unwrap_or_default();
        let json = decrypt(sealed, &encoded_key).ok_or_else(unknown_state)?;

        let restore = || {
            // The request has been counted with its state as text alone.
            memory::hold_more(Footprint::of_json(&json).tree).map_err(Refusal::from)?;
            let mut carried: CarriedState =
                serde_json::from_slice(&json).map_err(|_| unknown_state())?;
            add_answers(&mut carried.state)?;
            Ok(carried)
        };
        let restored = restore();
        if restored.is_err() {
            self.store_key(&ticket, &encoded_key).await?;
        }
        restored
    }

    async fn store_key(&self, ticket: &str, encoded_key: &str) -> Result<(), Refusal> {
        let ttl = millis(self.runtime.limits.question_ttl_ms);
        self.runtime
            .store
            .put_ticket(ticket, encoded_key, ttl)
            .await?;
        Ok(())
    }
}

fn unknown_state() -> RpcError {
    RpcError::invalid_params(
        "`requestState` was not issued for this caller, tool and arguments, has expired or was \
         used already; if it was, the call has gone on, and one without it starts over",
    )
}

/// The name under which the key of a sealed state is stored.
fn ticket(sealed: &str, binding: &[u8]) -> String {
    fingerprint(&[sealed.as_bytes(), binding], TICKET_BYTES)
}

fn encrypt(state: &CarriedState, key: &[u8; KEY_BYTES]) -> String {
    let mut buffer = to_json(state).into_bytes();
    cipher(key)
        .expect("the key has the cipher's length")
        .seal_in_place_append_tag(nonce(), Aad::empty(), &mut buffer)
        .expect("a suspension is far below the cipher's limit");
    BASE64_URL_SAFE_NO_PAD.encode(buffer)
}

fn decrypt(sealed: &str, encoded_key: &str) -> Option<Vec<u8>> {
    let key = BASE64_URL_SAFE_NO_PAD.decode(encoded_key).ok()?;
    let cipher = cipher(&key)?;
    let mut buffer = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
    let json = cipher
        .open_in_place(nonce(), Aad::empty(), &mut buffer)
        .ok()?;
    Some(json.to_vec())
}

/// Returns `None` if `key` has the wrong length.
fn cipher(key: &[u8]) -> Option<LessSafeKey> {
    let key = UnboundKey::new(&CHACHA20_POLY1305, key).ok()?;
    Some(LessSafeKey::new(key))
}

/// Each key encrypts only one message, so a constant nonce is safe.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; NONCE_LEN])
}
