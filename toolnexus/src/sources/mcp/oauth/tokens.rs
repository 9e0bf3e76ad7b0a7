//! Stores one server's tokens in a file that only the user can read.

use std::fs::TryLockError;
use std::io::Write as _;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::support::files::read_bounded;
use crate::support::ids::fingerprint;

const MAX_FILE_BYTES: u64 = 1024 * 1024;
/// How many bytes of the URL's hash make up the default file name.
const FILE_NAME_HASH_BYTES: usize = 16;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(50);
/// With [`LOCK_RETRY_DELAY`], this allows 30 seconds for another process's refresh.
const MAX_LOCK_RETRIES: u32 = 600;

/// The contents of a token file.
#[derive(Serialize, Deserialize)]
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
pub(super) struct TokenFile(PathBuf);

impl TokenFile {
    /// Uses the `configured` path, or else a file in the user's state folder.
    ///
    /// The default file is named after the server's URL, so that a changed URL is never sent the
    /// old URL's token.
    pub(super) fn new(configured: Option<PathBuf>, server: &Url) -> Option<Self> {
        if let Some(path) = configured {
            return Some(Self(path));
        }

        let name = fingerprint(&[server.as_str().as_bytes()], FILE_NAME_HASH_BYTES);
        let path = state_folder()?.join(format!("toolnexus/oauth/{name}.json"));
        Some(Self(path))
    }

    /// Returns `None` if the file is missing, unreadable or invalid.
    pub(super) fn read(&self) -> Option<SavedLogin> {
        let json = read_bounded(&self.0, MAX_FILE_BYTES).ok()?;
        serde_json::from_slice(&json).ok()
    }

    /// Replaces the file atomically, so that a crash or another process never sees half of it.
    pub(super) fn write(&self, saved: &SavedLogin) -> Result<(), String> {
        self.write_atomically(saved)
            .map_err(|error| format!("cannot write {}: {error}", self.0.display()))
    }

    fn write_atomically(&self, saved: &SavedLogin) -> std::io::Result<()> {
        let folder = self.0.parent().ok_or(std::io::ErrorKind::IsADirectory)?;
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;

        // tempfile makes a file that only its owner can read.
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        temporary.write_all(&serde_json::to_vec(saved)?)?;
        temporary.as_file().sync_all()?;
        temporary.persist(&self.0)?;
        Ok(())
    }
}

/// The user's folder for application state.
fn state_folder() -> Option<PathBuf> {
    let from_env = |name| {
        std::env::var_os(name)
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from)
    };
    from_env("XDG_STATE_HOME")
        .or_else(|| from_env("LOCALAPPDATA"))
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
}

#[async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map(|saved| saved.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let saved = self.read().ok_or(AuthError::AuthorizationRequired)?;
        self.write(&SavedLogin {
            credentials,
            ..saved
        })
        .map_err(AuthError::CredentialStoreError)
    }

    /// Takes a file lock, because other processes may share the tokens, and a refresh token may be
    /// valid for only one use.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let failed =
            |error: &dyn std::error::Error| AuthError::CredentialStoreError(error.to_string());
        let lock = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.0.with_extension("lock"))
            .map_err(|error| failed(&error))?;

        let mut retries = 0;
        while let Err(error) = lock.try_lock() {
            if retries == MAX_LOCK_RETRIES || !matches!(error, TryLockError::WouldBlock) {
                return Err(failed(&error));
            }
            retries += 1;
            tokio::time::sleep(LOCK_RETRY_DELAY).await;
        }
        Ok(Some(CredentialRefreshGuard::new(lock)))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        std::fs::remove_file(&self.0)
            .map_err(|error| AuthError::CredentialStoreError(error.to_string()))
    }
}
