//! Stores one account's tokens in a file that only the user can read.

use std::fs::{File, TryLockError};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::account::Account;
use crate::support::files::{open_private, read_bounded};
use crate::support::json::to_json;
use crate::support::protected::{protect, protect_file};

const MAX_FILE_BYTES: u64 = 1024 * 1024;

#[derive(Clone)]
pub(super) struct TokenFile(PathBuf);

impl TokenFile {
    /// Returns `None` if no path is configured and the user has no state folder.
    pub(super) fn of(account: &Account) -> Option<Self> {
        let name = format!("{}.json", account.id());
        let path = match (&account.token_file, &account.caller) {
            (Some(path), None) => path.clone(),
            (Some(path), Some(_)) => path.with_extension(name),
            (None, _) => token_folder()?.join(name),
        };
        Some(Self(path))
    }

    /// The file `name` in the folder of the tokens, which is that of `token_file` if one is set.
    pub(super) fn beside(token_file: Option<&Path>, name: &str) -> Option<Self> {
        Some(Self(match token_file {
            Some(path) => path.with_file_name(name),
            None => token_folder()?.join(name),
        }))
    }

    /// Runs `work` on a thread that may block, since a disk can be slow, above all to sync.
    async fn off_runtime<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let file = self.clone();
        let work = move || {
            protect_file(&file.0);
            work(&file)
        };
        tokio::task::spawn_blocking(work).await?
    }

    /// Returns `None` if the file is missing, unreadable or invalid.
    pub(super) async fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let json = self.off_runtime(|file| read_bounded(&file.0, MAX_FILE_BYTES));
        serde_json::from_slice(&json.await.ok()?).ok()
    }

    /// Replaces the file atomically, so that a crash or another process never sees half of it.
    pub(super) async fn write(&self, value: &(impl Serialize + Sync)) -> Result<(), String> {
        let json = to_json(value);
        let written = self
            .off_runtime(move |file| file.write_atomically(&json))
            .await;
        written.map_err(|error| format!("cannot write {}: {error}", self.0.display()))
    }

    fn write_atomically(&self, json: &str) -> io::Result<()> {
        let folder = self.0.parent().ok_or(io::ErrorKind::IsADirectory)?;
        create_private_folder(folder)?;

        // tempfile makes a file that only its owner can read.
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        temporary.write_all(json.as_bytes())?;
        temporary.as_file().sync_all()?;
        temporary.persist(&self.0)?;
        Ok(())
    }

    pub(super) async fn delete(&self) -> Result<(), String> {
        match self.off_runtime(|file| std::fs::remove_file(&file.0)).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.to_string()),
            _ => Ok(()),
        }
    }

    /// Takes the lock beside the file, which is held until the result is dropped. Returns `None` if
    /// another process has it.
    pub(super) async fn try_lock(&self) -> io::Result<Option<File>> {
        self.off_runtime(Self::lock_now).await
    }

    fn lock_now(&self) -> io::Result<Option<File>> {
        let lock = open_private(&self.0.with_extension("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// The folder for the tokens of logins that name no file.
pub(crate) fn token_folder() -> Option<PathBuf> {
    Some(state_folder()?.join("toolnexus/oauth"))
}

/// Hides the folder of the tokens from sandboxes. It is created now, since a sandbox can hide only
/// what exists as it starts. If that fails, no login can write there either.
pub(in crate::sources::mcp) fn hide_token_folder() {
    if let Some(folder) = token_folder() {
        let _ = create_private_folder(&folder);
        protect(&folder);
    }
}

fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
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
