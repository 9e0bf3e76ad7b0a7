//! Keeps secrets encrypted in a value store.
//!
//! Each value is encrypted with ChaCha20-Poly1305 under a random nonce. Its name is authenticated
//! with it, so whoever can write to the database cannot move one caller's secret to another.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::rand::{SystemRandom, generate};
use secrecy::{ExposeSecret as _, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::StoreError;
use super::ids::new_id;
use super::json::to_json;
use super::limits::Limits;
use super::values::{MemoryValues, ValueStore};

/// The shortest key. A key is not stretched, so it must be random and not a password.
pub(crate) const MIN_KEY_CHARS: usize = 32;

pub(crate) struct Vault {
    values: Arc<dyn ValueStore>,
    /// The first key encrypts, and each decrypts.
    keys: Vec<LessSafeKey>,
    /// Whether the values are in a database, where they outlive this process and others see them.
    #[cfg_attr(not(feature = "oauth"), expect(dead_code, reason = "only logins ask"))]
    pub(crate) is_shared: bool,
}

/// A value as it was read, which [`Vault::replace`] changes only if nobody else has.
#[cfg_attr(
    not(feature = "oauth"),
    expect(dead_code, reason = "only logins change")
)]
pub(crate) struct Stored<T> {
    pub(crate) value: T,
    /// Whether it is encrypted under a key other than the first.
    pub(crate) has_old_key: bool,
    encrypted: String,
}

impl Vault {
    pub(crate) fn in_memory(limits: &Limits) -> Self {
        Self {
            values: Arc::new(MemoryValues::new(limits)),
            keys: vec![derive_key(&new_id())],
            is_shared: false,
        }
    }

    /// Returns `None` if there is no key.
    pub(crate) fn shared(values: Arc<dyn ValueStore>, keys: &[SecretString]) -> Option<Self> {
        let keys = keys.iter().map(|key| derive_key(key.expose_secret()));
        let keys: Vec<_> = keys.collect();
        (!keys.is_empty()).then_some(Self {
            values,
            keys,
            is_shared: true,
        })
    }

    /// Reads a value. One that none of the keys decrypts counts as missing, with a warning.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        name: &str,
    ) -> Result<Option<Stored<T>>, StoreError> {
        let Some(encrypted) = self.values.get(name).await? else {
            return Ok(None);
        };
        for (index, key) in self.keys.iter().enumerate() {
            if let Some(value) = decrypt(key, name, &encrypted) {
                return Ok(Some(Stored {
                    value,
                    has_old_key: index > 0,
                    encrypted,
                }));
            }
        }
        tracing::warn!(
            "the stored secret `{name}` is ignored, since no key in `toolnexus.encryptionKey` \
             decrypts it; after a change of key, list the old one after the new"
        );
        Ok(None)
    }

    pub(crate) async fn put(
        &self,
        name: &str,
        value: &(impl Serialize + Sync),
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        let encrypted = self.encrypt(name, value);
        self.values.put(name, &encrypted, lifetime).await
    }

    /// Stores `stored` as it is now, unless someone has changed the value since it was read.
    /// Returns whether it did.
    #[cfg(feature = "oauth")]
    pub(crate) async fn replace<T: Serialize + Sync>(
        &self,
        name: &str,
        stored: &mut Stored<T>,
        lifetime: Duration,
    ) -> Result<bool, StoreError> {
        let new = self.encrypt(name, &stored.value);
        let old = Some(stored.encrypted.as_str());
        let is_replaced = self.values.swap(name, old, &new, lifetime).await?;
        if is_replaced {
            stored.encrypted = new;
        }
        Ok(is_replaced)
    }

    /// The store itself, for deleting values and for those that are no secret.
    pub(crate) fn values(&self) -> &Arc<dyn ValueStore> {
        &self.values
    }

    fn encrypt(&self, name: &str, value: &impl Serialize) -> String {
        let nonce: [u8; NONCE_LEN] = generate(&SystemRandom::new())
            .expect("the system gives random bytes")
            .expose();
        let mut buffer = to_json(value).into_bytes();
        self.keys[0]
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(name),
                &mut buffer,
            )
            .expect("a secret is far below the cipher's limit");
        BASE64_STANDARD_NO_PAD.encode([&nonce[..], &buffer].concat())
    }
}

fn derive_key(text: &str) -> LessSafeKey {
    let secret = Salt::new(HKDF_SHA256, b"toolnexus vault").extract(text.as_bytes());
    let key = secret
        .expand(&[], &CHACHA20_POLY1305)
        .expect("a key is shorter than the limit of HKDF");
    LessSafeKey::new(key.into())
}

fn decrypt<T: DeserializeOwned>(key: &LessSafeKey, name: &str, encrypted: &str) -> Option<T> {
    let mut bytes = BASE64_STANDARD_NO_PAD.decode(encrypted).ok()?;
    let (nonce, buffer) = bytes.split_first_chunk_mut()?;
    let nonce = Nonce::assume_unique_for_key(*nonce);
    let json = key.open_in_place(nonce, Aad::from(name), buffer).ok()?;
    serde_json::from_slice(json).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn vault(values: &Arc<dyn ValueStore>, keys: &[&str]) -> Vault {
        let keys: Vec<SecretString> = keys.iter().map(|&key| key.into()).collect();
        Vault::shared(values.clone(), &keys).unwrap()
    }

    async fn read(vault: &Vault, name: &str) -> Option<String> {
        Some(vault.get(name).await.unwrap()?.value)
    }

    #[tokio::test]
    async fn a_value_is_read_only_with_its_key_and_under_its_name() {
        let values: Arc<dyn ValueStore> = Arc::new(MemoryValues::new(&Limits::default()));
        let old = vault(&values, &["old"]);
        old.put("ann", &"secret", HOUR).await.unwrap();
        let row = values.get("ann").await.unwrap().unwrap();
        values.put("bob", &row, HOUR).await.unwrap();

        let rotated = vault(&values, &["new", "old"]);
        assert_eq!(read(&rotated, "ann").await.as_deref(), Some("secret"));
        assert_eq!(read(&vault(&values, &["new"]), "ann").await, None);
        assert_eq!(read(&old, "bob").await, None);
    }
}
