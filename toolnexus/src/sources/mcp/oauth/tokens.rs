//! Stores one account's tokens: in the app's database if that has a key, and otherwise in a file.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};

use super::account::Account;
use super::token_file::TokenFile;
use crate::support::ids::new_id;
use crate::support::vault::Vault;

/// How long tokens stay in the database after they were last refreshed.
const TOKEN_LIFETIME: Duration = Duration::from_secs(400 * 24 * 60 * 60);
/// How long the lock for a refresh outlives a process that dies with it. A request to the
/// authorization server has timed out by then.
const LOCK_LIFETIME: Duration = Duration::from_secs(35);
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(50);

/// A login as it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedLogin {
    pub(super) credentials: StoredCredentials,
    /// Describes the authorization server that issued the tokens. The refresh token is never sent
    /// to any other.
    pub(super) metadata: AuthorizationMetadata,
    /// The secret of a client that was registered dynamically.
    pub(super) client_secret: Option<String>,
    /// The `resource` parameter of the login, which a refresh must repeat.
    pub(super) resource: Option<String>,
}

#[derive(Clone)]
pub(super) struct TokenStore {
    id: String,
    database: Option<Arc<Vault>>,
    /// It is read even with a database, so that a login from before there was a key still holds.
    file: Option<TokenFile>,
}

impl TokenStore {
    pub(super) fn new(account: &Account, vault: Option<Arc<Vault>>) -> Self {
        Self {
            id: account.id(),
            database: vault.filter(|vault| vault.is_shared && account.token_file.is_none()),
            file: TokenFile::of(account),
        }
    }

    fn row(&self) -> String {
        format!("login/tokens/{}", self.id)
    }

    fn file(&self) -> Result<&TokenFile, String> {
        let no_folder = "there is no folder for the tokens; set `XDG_STATE_HOME`";
        self.file.as_ref().ok_or_else(|| no_folder.to_owned())
    }

    pub(super) async fn read(&self) -> Result<Option<SavedLogin>, String> {
        if let Some(vault) = &self.database
            && let Some(mut stored) = vault.get(&self.row()).await.map_err(text)?
        {
            if stored.has_old_key {
                vault
                    .replace(&self.row(), &mut stored, TOKEN_LIFETIME)
                    .await
                    .map_err(text)?;
            }
            return Ok(Some(stored.value));
        }
        match &self.file {
            Some(file) => Ok(file.read().await),
            None => Ok(None),
        }
    }

    pub(super) async fn write(&self, saved: &SavedLogin) -> Result<(), String> {
        let Some(vault) = &self.database else {
            return self.file()?.write(saved).await;
        };
        vault
            .put(&self.row(), saved, TOKEN_LIFETIME)
            .await
            .map_err(text)?;
        // An earlier login must not stay behind unencrypted, or come back if this one is lost.
        if let Err(cause) = self.delete_file().await {
            tracing::warn!("an old file of tokens cannot be deleted: {cause}");
        }
        Ok(())
    }

    pub(super) async fn delete(&self) -> Result<(), String> {
        if let Some(vault) = &self.database {
            vault
                .values()
                .delete(&self.row(), None)
                .await
                .map_err(text)?;
        }
        self.delete_file().await
    }

    async fn delete_file(&self) -> Result<(), String> {
        match &self.file {
            Some(file) => file.delete().await,
            None => Ok(()),
        }
    }

    async fn try_lock(&self) -> Result<Option<CredentialRefreshGuard>, String> {
        let Some(vault) = &self.database else {
            let lock = self.file()?.try_lock().await.map_err(text)?;
            return Ok(lock.map(CredentialRefreshGuard::new));
        };

        let row = format!("login/lock/{}", self.id);
        let holder = new_id();
        let taking = vault.values().swap(&row, None, &holder, LOCK_LIFETIME);
        let is_taken = taking.await.map_err(text)?;
        let vault = vault.clone();
        Ok(is_taken.then(|| CredentialRefreshGuard::new(RowLock { vault, row, holder })))
    }
}

/// A lock in the database, which is released when this is dropped.
struct RowLock {
    vault: Arc<Vault>,
    row: String,
    holder: String,
}

impl Drop for RowLock {
    fn drop(&mut self) {
        let values = self.vault.values().clone();
        let row = std::mem::take(&mut self.row);
        let holder = std::mem::take(&mut self.holder);
        // If this fails or does not run, the lock expires.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { values.delete(&row, Some(&holder)).await });
        }
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

#[async_trait]
impl CredentialStore for TokenStore {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let saved = self.read().await.map_err(AuthError::CredentialStoreError)?;
        Ok(saved.map(|saved| saved.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let saved = self.read().await.map_err(AuthError::CredentialStoreError)?;
        let saved = SavedLogin {
            credentials,
            ..saved.ok_or(AuthError::AuthorizationRequired)?
        };
        self.write(&saved)
            .await
            .map_err(AuthError::CredentialStoreError)
    }

    /// Takes a lock, because other processes may share the tokens, and a refresh token may be valid
    /// for only one use.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let locking = async {
            loop {
                if let Some(lock) = self.try_lock().await? {
                    return Ok(Some(lock));
                }
                tokio::time::sleep(LOCK_RETRY_DELAY).await;
            }
        };
        tokio::time::timeout(2 * LOCK_LIFETIME, locking)
            .await
            .unwrap_or_else(|_| Err("another process keeps the tokens locked".to_owned()))
            .map_err(AuthError::CredentialStoreError)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.delete().await.map_err(AuthError::CredentialStoreError)
    }
}
