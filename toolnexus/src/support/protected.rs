//! The files that hold this program's config, secrets and tasks, which its file tools leave alone.
//!
//! A config is reloaded when it changes and can name any command, and so can a server's `envFile`
//! through a variable such as `NODE_OPTIONS`. So a tool that could write them could run anything.
//! Each file is added by the code that reads it, which covers those that a reload brings. The list
//! is a global because the file system is one too.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

static PROTECTED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Protects a file, which need not exist yet. A folder that is named by mistake is left alone.
pub(crate) fn protect_file(path: &Path) {
    if !path.is_dir() {
        protect(path);
    }
}

/// Protects a file, or a folder with all that is in it.
pub(crate) fn protect(path: &Path) {
    // Only the file tools ask.
    if cfg!(not(feature = "builtins")) {
        return;
    }
    let Ok(path) = std::path::absolute(path) else {
        return;
    };
    let resolved = path.ancestors().find_map(|existing| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(
            existing
                .canonicalize()
                .ok()?
                .join(rest)
                .components()
                .collect(),
        )
    });
    PROTECTED.lock().extend(resolved);
}

/// Whether a path, which must be canonical as far as it exists, is protected.
#[cfg(feature = "builtins")]
pub(crate) fn is_protected(path: &Path) -> bool {
    let protected = PROTECTED.lock();
    path.ancestors().any(|path| protected.contains(path))
}
