//! The files that hold this program's config, secrets and tasks, which its file tools leave alone
//! and its sandboxes close.
//!
//! A config is reloaded when it changes and can name any command, and so can a server's `envFile`
//! through a variable such as `NODE_OPTIONS`. So a tool that could write them could run anything.
//! Each file is added by the code that reads it, which covers those that a reload brings. The list
//! is a global because the file system is one too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

static PROTECTED: Mutex<BTreeMap<PathBuf, Protection>> = Mutex::new(BTreeMap::new());

/// What a sandbox keeps a server from doing with a file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protection {
    /// A config or a lock file, which may be a part of the project that the server works on.
    FromWriting,
    /// Secrets.
    FromReading,
    /// The files of a SQLite store. They come and go, so only their folder can be hidden reliably.
    #[cfg(feature = "sqlite")]
    OfStore,
}

/// Protects a config or a lock file, which need not exist yet.
pub(crate) fn protect_config(path: &Path) {
    add_file(path, Protection::FromWriting);
}

/// Protects a file, which need not exist yet. A folder that is named by mistake is left alone.
pub(crate) fn protect_file(path: &Path) {
    add_file(path, Protection::FromReading);
}

/// Protects one of the files of a SQLite store.
#[cfg(feature = "sqlite")]
pub(crate) fn protect_store_file(path: &Path) {
    add_file(path, Protection::OfStore);
}

/// Protects a file, or a folder with all that is in it.
#[cfg(feature = "oauth")]
pub(crate) fn protect(path: &Path) {
    add(path, Protection::FromReading);
}

fn add_file(path: &Path, protection: Protection) {
    if !path.is_dir() {
        add(path, protection);
    }
}

/// The path is also kept as it is written, so that a sandbox can see the symlinks in it.
fn add(path: &Path, protection: Protection) {
    let mut protected = PROTECTED.lock();
    for path in [resolve(path), std::path::absolute(path).ok()]
        .into_iter()
        .flatten()
    {
        let known = protected.entry(path).or_insert(protection);
        *known = protection.max(*known);
    }
}

/// Makes a path absolute, and canonical as far as it exists.
pub(crate) fn resolve(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.ancestors().find_map(|existing| {
        let rest = path.strip_prefix(existing).ok()?;
        let resolved = existing.canonicalize().ok()?.join(rest);
        Some(resolved.components().collect())
    })
}

/// Whether a path, which must be canonical as far as it exists, is protected.
#[cfg(feature = "builtins")]
pub(crate) fn is_protected(path: &Path) -> bool {
    let protected = PROTECTED.lock();
    path.ancestors().any(|path| protected.contains_key(path))
}

#[allow(dead_code, reason = "only some systems have a sandbox")]
pub(crate) fn protected_paths() -> Vec<(PathBuf, Protection)> {
    PROTECTED.lock().clone().into_iter().collect()
}
