//! `requestState`: a suspension that the client carries, but can neither read, change nor reuse.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SystemRandom, generate};
use serde_json::{Value, json};

use crate::auth::Caller;
use crate::jsonrpc::{RpcError, to_json};
use crate::limits::{Limits, millis};
use crate::lru::Lru;
use crate::tool::Suspension;

pub(super) struct Seal {
    key: LessSafeKey,
    /// The nonces of states that are out and unused. Forgetting one refuses it, which is safe.
    unused: Mutex<Lru<[u8; NONCE_LEN], ()>>,
}

/// What a state is valid for: one caller, one tool, and its arguments in any order of keys.
pub(super) fn binding(caller: &Caller, tool: &str, arguments: &Value) -> Vec<u8> {
    let mut arguments = if arguments.is_null() { json!({}) } else { arguments.clone() };
    arguments.sort_all_objects();
    to_json(&(caller.name(), tool, arguments)).into_bytes()
}

fn random<const N: usize>() -> [u8; N]
where
    [u8; N]: ring::rand::RandomlyConstructable,
{
    generate(&SystemRandom::new()).expect("the system gives random bytes").expose()
}

impl Seal {
    pub(super) fn new(limits: &Limits) -> Self {
        let key = UnboundKey::new(&CHACHA20_POLY1305, &random::<32>()).expect("the key has the cipher's length");
        Self {
            key: LessSafeKey::new(key),
            unused: Mutex::new(Lru::new(limits.stored_items, 0, millis(limits.question_ttl_ms))),
        }
    }

    pub(super) fn close(&self, suspension: &Suspension, binding: &[u8]) -> String {
        let nonce = random();
        let mut sealed = to_json(suspension).into_bytes();
        self.key
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(binding), &mut sealed)
            .expect("a suspension is far below the cipher's limit");
        self.unused.lock().insert(nonce, (), 0);
        BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat())
    }

    /// Opens a state and uses it up, unless `answer` fails: a malformed reply can be sent again.
    pub(super) fn open(
        &self,
        state: &str,
        binding: &[u8],
        answer: impl FnOnce(&mut Suspension) -> Result<(), RpcError>,
    ) -> Result<Suspension, RpcError> {
        let refuse = |why| RpcError::invalid_params(format!("`requestState` {why}; make the call again without it"));
        let opened = BASE64_URL_SAFE_NO_PAD.decode(state).ok().and_then(|mut bytes| {
            let (nonce, sealed) = bytes.split_first_chunk_mut()?;
            let plain =
                self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(binding), sealed).ok()?;
            Some((*nonce, serde_json::from_slice(plain).ok()?))
        });
        let (nonce, mut suspension) =
            opened.ok_or_else(|| refuse("was not issued by this server for this caller, tool and arguments"))?;
        answer(&mut suspension)?;
        self.unused.lock().take(&nonce).ok_or_else(|| refuse("has expired or was used already"))?;
        Ok(suspension)
    }
}
