//! Confines the file tools to a root folder, and reads and replaces the files in it.

use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::{Component, Path, PathBuf};

use parking_lot::Mutex;

use crate::support::files::read_bounded;
use crate::support::messages::quoted;
use crate::support::protected::is_protected;
use crate::tool::ToolError;

const MAX_FILE_MIB: u64 = 16;

/// The size of the largest file that is read whole.
pub(super) const MAX_FILE_BYTES: u64 = MAX_FILE_MIB * 1024 * 1024;

/// The byte order mark that some text files start with.
pub(super) const BOM: &str = "\u{feff}";

/// The folder that the file tools are confined to.
pub(super) struct Root {
    /// The canonical path of the folder.
    pub(super) path: PathBuf,
    /// Held from reading a file until writing it back, because the calls of one turn run
    /// concurrently.
    pub(super) write_lock: Mutex<()>,
}

impl Root {
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        if !path.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        Ok(Self {
            path,
            write_lock: Mutex::new(()),
        })
    }

    /// Resolves a path from the model against the root, following its symlinks. The path need not
    /// exist. Fails if it leads outside the root.
    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf, ToolError> {
        match canonicalize_existing_part(&self.path.join(path)) {
            Some(resolved) if resolved.starts_with(&self.path) => Ok(resolved),
            _ => {
                let message = format!("{} is not inside the root folder", quoted(path));
                Err(ToolError::invalid_arguments(message))
            }
        }
    }

    /// Writes a path as the model sees it: relative to the root, and with forward slashes.
    pub(super) fn display(&self, path: &Path) -> String {
        path.strip_prefix(&self.path)
            .unwrap_or(path)
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/")
    }

    /// Creates an error that names the file at `path`.
    pub(super) fn error_at(&self, path: &Path, cause: impl std::fmt::Display) -> ToolError {
        ToolError::new(format!("{}: {cause}", quoted(&self.display(path))))
    }

    /// Whether there is a regular file at `path`. Fails if it is protected, or if something else is
    /// there: reading a pipe or a device might never end.
    pub(super) fn has_file(&self, path: &Path) -> Result<bool, ToolError> {
        if is_protected(path) {
            let cause = "it is this program's own config, or holds its secrets or its tasks, so \
                         the file tools leave it alone";
            return Err(self.error_at(path, cause));
        }
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => Ok(true),
            Ok(metadata) if metadata.is_dir() => Err(self.error_at(path, "it is a folder")),
            Ok(_) => Err(self.error_at(path, "it is no ordinary file")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(self.error_at(path, error)),
        }
    }

    /// Reads a whole file, or returns `None` if it does not exist.
    pub(super) fn read_bytes(&self, path: &Path) -> Result<Option<Vec<u8>>, ToolError> {
        if !self.has_file(path)? {
            return Ok(None);
        }
        match read_bounded(path, MAX_FILE_BYTES) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                let cause = format!("it is over the limit of {MAX_FILE_MIB} MiB");
                Err(self.error_at(path, cause))
            }
            Err(error) => Err(self.error_at(path, error)),
        }
    }

    /// Reads a whole file, which must exist and be UTF-8.
    pub(super) fn read_text(&self, path: &Path) -> Result<String, ToolError> {
        let bytes = self
            .read_bytes(path)?
            .ok_or_else(|| self.error_at(path, "there is no such file"))?;
        String::from_utf8(bytes).map_err(|_| self.error_at(path, "it is not UTF-8 text"))
    }

    /// Replaces a file atomically, so that neither a reader nor a crash finds it half written. It
    /// gets the permissions of the file `permissions_from`, if that exists.
    pub(super) fn replace(
        &self,
        path: &Path,
        bytes: &[u8],
        permissions_from: &Path,
    ) -> Result<(), ToolError> {
        let permissions = permissions_from
            .metadata()
            .ok()
            .map(|metadata| metadata.permissions());
        write_atomically(path, bytes, permissions).map_err(|error| self.error_at(path, error))
    }
}

/// Canonicalises the longest prefix of `path` that exists, and appends the rest. Returns `None` if
/// the prefix cannot be resolved, or if the rest has a component such as `..`.
fn canonicalize_existing_part(path: &Path) -> Option<PathBuf> {
    // A dangling symlink counts as existing, and then fails to resolve.
    let existing = path
        .ancestors()
        .find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let missing = path.strip_prefix(existing).ok()?;
    if !missing
        .components()
        .all(|component| matches!(component, Component::Normal(_)))
    {
        return None;
    }

    let mut resolved = existing.canonicalize().ok()?;
    resolved.extend(missing);
    Some(resolved)
}

/// Writes a temporary file next to `path`, and renames it to `path`. With no `permissions`, the
/// file gets those of any new file.
fn write_atomically(
    path: &Path,
    bytes: &[u8],
    permissions: Option<fs::Permissions>,
) -> io::Result<()> {
    if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
        return Err(io::Error::other("it is read-only"));
    }
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;

    // By default, tempfile would create a file that only its owner can read.
    let mut temporary = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Some(permissions) = permissions {
        temporary.as_file().set_permissions(permissions)?;
    }
    temporary.write_all(bytes)?;
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    Ok(())
}
