//! The folder that the file tools stay inside, and how they change a file in it.

use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::{Component, Path, PathBuf};

use parking_lot::Mutex;

use crate::support::files::read_bounded;
use crate::support::messages::quoted;
use crate::tool::ToolError;

/// The largest file that is read whole.
pub(super) const MAX_FILE: u64 = 16 * 1024 * 1024;

pub(super) struct Root {
    pub(super) path: PathBuf,
    /// The program's own config. It is applied when it changes, and may name any command.
    protected: Vec<PathBuf>,
    /// Held from the reading of a file to its writing, since the calls of one turn run side by
    /// side.
    pub(super) changing: Mutex<()>,
}

impl Root {
    pub(super) fn new(path: &Path, protected: &[PathBuf]) -> io::Result<Self> {
        let protected = protected
            .iter()
            .filter_map(|file| file.canonicalize().ok())
            .collect();
        let path = path.canonicalize()?;
        if path.is_dir() {
            Ok(Self {
                path,
                protected,
                changing: Mutex::new(()),
            })
        } else {
            Err(io::ErrorKind::NotADirectory.into())
        }
    }

    /// Where `given` leads once its symlinks are followed. It need not exist.
    pub(super) fn resolve(&self, given: &str) -> Result<PathBuf, ToolError> {
        let joined = self.path.join(given);
        // A symlink that leads nowhere counts as existing, and then fails to resolve.
        let existing = joined
            .ancestors()
            .find(|ancestor| ancestor.symlink_metadata().is_ok());
        let resolved = existing.and_then(|existing| {
            let rest = joined.strip_prefix(existing).ok().filter(|rest| {
                rest.components()
                    .all(|step| matches!(step, Component::Normal(_)))
            })?;
            Some(
                existing
                    .canonicalize()
                    .ok()?
                    .iter()
                    .chain(rest)
                    .collect::<PathBuf>(),
            )
        });
        let outside = || {
            ToolError::invalid_arguments(format!("{} is not inside the root folder", quoted(given)))
        };
        resolved
            .filter(|path| path.starts_with(&self.path))
            .ok_or_else(outside)
    }

    /// A path inside it as the model sees it.
    pub(super) fn show(&self, path: &Path) -> String {
        path.strip_prefix(&self.path)
            .unwrap_or(path)
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/")
    }

    pub(super) fn failed(&self, path: &Path, cause: impl std::fmt::Display) -> ToolError {
        ToolError::new(format!("{}: {cause}", quoted(&self.show(path))))
    }

    pub(super) fn is_protected(&self, path: &Path) -> bool {
        self.protected.iter().any(|file| file == path)
    }

    /// Whether there is a file. Anything else there is an error: a pipe or a device would never
    /// end.
    pub(super) fn has_file(&self, path: &Path) -> Result<bool, ToolError> {
        match path.metadata() {
            _ if self.is_protected(path) => Err(self.failed(
                path,
                "it is this program's own config, which the file tools leave alone",
            )),
            Ok(found) if found.is_file() => Ok(true),
            Ok(found) => Err(self.failed(
                path,
                if found.is_dir() {
                    "it is a folder"
                } else {
                    "it is no ordinary file"
                },
            )),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(self.failed(path, error)),
        }
    }

    pub(super) fn bytes(&self, path: &Path) -> Result<Option<Vec<u8>>, ToolError> {
        let unread = |error: io::Error| match error.kind() {
            io::ErrorKind::FileTooLarge => self.failed(
                path,
                format_args!("it is over the limit of {} MiB", MAX_FILE >> 20),
            ),
            _ => self.failed(path, error),
        };
        self.has_file(path)?
            .then(|| read_bounded(path, MAX_FILE).map_err(unread))
            .transpose()
    }

    pub(super) fn text(&self, path: &Path) -> Result<String, ToolError> {
        let bytes = self
            .bytes(path)?
            .ok_or_else(|| self.failed(path, "there is no such file"))?;
        String::from_utf8(bytes).map_err(|_| self.failed(path, "it is not UTF-8 text"))
    }

    /// Replaces the file in one step, so that no reader and no crash sees half of it. It gets the
    /// permissions of `like`.
    pub(super) fn replace(&self, path: &Path, bytes: &[u8], like: &Path) -> Result<(), ToolError> {
        let permissions = like.metadata().ok().map(|old| old.permissions());
        write_atomically(path, bytes, permissions).map_err(|error| self.failed(path, error))
    }
}

/// With no `permissions`, the file gets those of any new file.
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
    // By itself tempfile would make a file that only its owner can read.
    let mut draft = tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft))?;
    if let Some(permissions) = permissions {
        draft.as_file().set_permissions(permissions)?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
