//! One server's tokens, in a file that only the user can read.

use std::io::Write as _;
use std::path::PathBuf;

use async_trait::async_trait;
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::support::files::read_bounded;
use crate::support::ids::fingerprint;

#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) credentials: StoredCredentials,
    /// That of the authorization server which issued them. No other is ever sent the refresh token.
    pub(super) metadata: AuthorizationMetadata,
    /// That of a client which registered itself.
    pub(super) client_secret: Option<String>,
    /// What the login named as its resource. A refresh must name the same.
    pub(super) resource: Option<String>,
}

#[derive(Clone)]
pub(super) struct TokenFile(PathBuf);

impl TokenFile {
    /// By default it is named after the URL, so that a changed URL is never sent the old one's
    /// token.
    pub(super) fn new(chosen: Option<PathBuf>, server: &Url) -> Option<Self> {
        let variable = |name| {
            std::env::var_os(name)
                .filter(|folder| !folder.is_empty())
                .map(PathBuf::from)
        };
        let state = || {
            variable("XDG_STATE_HOME")
                .or(variable("LOCALAPPDATA"))
                .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
        };
        chosen
            .or_else(|| {
                Some(state()?.join(format!(
                    "toolnexus/oauth/{}.json",
                    fingerprint(&[server.as_str().as_bytes()], 16)
                )))
            })
            .map(Self)
    }

    pub(super) fn read(&self) -> Option<Saved> {
        serde_json::from_slice(&read_bounded(&self.0, 1024 * 1024).ok()?).ok()
    }

    /// Replaces the file in one step, so that a crash or another process never sees half of it.
    pub(super) fn write(&self, saved: &Saved) -> Result<(), String> {
        self.write_atomically(saved)
            .map_err(|error| format!("cannot write {}: {error}", self.0.display()))
    }

    fn write_atomically(&self, saved: &Saved) -> std::io::Result<()> {
        let folder = self.0.parent().ok_or(std::io::ErrorKind::IsADirectory)?;
        let mut folders = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(folder)?;

        // tempfile makes a file that only its owner can read.
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(saved)?)?;
        draft.as_file().sync_all()?;
        draft.persist(&self.0)?;
        Ok(())
    }
}

#[async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map(|saved| saved.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let saved = self.read().ok_or(AuthError::AuthorizationRequired)?;
        self.write(&Saved {
            credentials,
            ..saved
        })
        .map_err(AuthError::CredentialStoreError)
    }

    /// Other processes may share the file, and a refresh token may be good for one use.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let failed =
            |error: &dyn std::error::Error| AuthError::CredentialStoreError(error.to_string());
        let lock = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.0.with_extension("lock"))
            .map_err(|error| failed(&error))?;
        let mut attempts = 0..600;
        while let Err(error) = lock.try_lock() {
            attempts
                .next()
                .filter(|_| matches!(error, std::fs::TryLockError::WouldBlock))
                .ok_or_else(|| failed(&error))?;
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        Ok(Some(CredentialRefreshGuard::new(lock)))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        std::fs::remove_file(&self.0)
            .map_err(|error| AuthError::CredentialStoreError(error.to_string()))
    }
}
