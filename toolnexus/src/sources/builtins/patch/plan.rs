//! Plans the changes to files, and then writes all of them or none.

use std::path::{Path, PathBuf};

use hashlink::LinkedHashMap;

use super::parse::Action;
use super::update::update;
use crate::sources::builtins::root::Root;
use crate::tool::ToolError;

/// The planned change to one file. `None` as its contents means that the file does not exist.
struct FileChange {
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    /// The file whose permissions this one gets. That is another file only after a move.
    permissions_from: PathBuf,
}

/// The changes of a patch, in the order in which it first names each file.
#[derive(Default)]
pub(super) struct Plan(LinkedHashMap<PathBuf, FileChange>);

impl Plan {
    /// The change to the file at `path`, which is read from disk when it is first named.
    fn file(&mut self, root: &Root, path: &Path) -> Result<&mut FileChange, ToolError> {
        if !self.0.contains_key(path) {
            let before = root.read_bytes(path)?;
            let unchanged = FileChange {
                after: before.clone(),
                before,
                permissions_from: path.to_owned(),
            };
            self.0.insert(path.to_owned(), unchanged);
        }
        Ok(&mut self.0[path])
    }

    /// Applies one action in memory, and returns the line that reports it.
    pub(super) fn add(
        &mut self,
        root: &Root,
        path: &str,
        action: Action<'_>,
    ) -> Result<String, ToolError> {
        let unresolved = root.path.join(path);
        let path = root.resolve(path)?;
        let removes_file = matches!(
            action,
            Action::Delete
                | Action::Update {
                    move_to: Some(_),
                    ..
                }
        );
        if removes_file && unresolved.is_symlink() {
            let cause = "it is a symlink, which a patch does not delete or move";
            return Err(root.error_at(&unresolved, cause));
        }

        // Taking the contents plans the file's deletion, unless new contents are put back below.
        let current = self.file(root, &path)?.after.take();
        match (action, current) {
            (Action::Add(content), None) => {
                self.put(root, &path, content, &path)?;
                Ok(format!("Added {}", root.display(&path)))
            }
            (Action::Add(_), Some(_)) => {
                Err(root.error_at(&path, "it exists already; update it instead"))
            }
            (_, None) => Err(root.error_at(&path, "there is no such file")),
            (Action::Delete, Some(_)) => Ok(format!("Deleted {}", root.display(&path))),
            (Action::Update { move_to, hunks }, Some(bytes)) => {
                let text = String::from_utf8(bytes)
                    .map_err(|_| root.error_at(&path, "it is not UTF-8 text"))?;
                let target = match move_to {
                    Some(target) => root.resolve(target)?,
                    None => path.clone(),
                };
                let content = update(&text, &hunks).map_err(|cause| root.error_at(&path, cause))?;
                self.put(root, &target, content, &path)?;
                Ok(format!("Updated {}", root.display(&target)))
            }
        }
    }

    /// Plans to write `content` to `target`, with the permissions of `source`.
    fn put(
        &mut self,
        root: &Root,
        target: &Path,
        content: String,
        source: &Path,
    ) -> Result<(), ToolError> {
        let file = self.file(root, target)?;
        if file.after.is_some() {
            return Err(root.error_at(target, "it exists already, and a move does not replace it"));
        }
        file.after = Some(content.into_bytes());
        file.permissions_from = source.to_owned();
        Ok(())
    }

    /// Writes all the changes to disk. If one fails, those before it are rolled back.
    pub(super) fn write(&self, root: &Root) -> Result<(), ToolError> {
        let mut changes: Vec<_> = self
            .0
            .iter()
            .filter(|(_, file)| file.before != file.after)
            .collect();
        // Deletions go last, because a moved file takes its permissions from the old one.
        changes.sort_by_key(|(_, file)| file.after.is_none());

        let mut new_folders = Vec::new();
        for (path, _) in &changes {
            let folders = path.ancestors().skip(1);
            new_folders.extend(folders.take_while(|folder| !folder.exists()));
        }

        for (position, (path, file)) in changes.iter().enumerate() {
            if let Err(error) =
                set_contents(root, path, file.after.as_deref(), &file.permissions_from)
            {
                return Err(roll_back(root, &changes[..position], &new_folders, &error));
            }
        }
        Ok(())
    }
}

/// Replaces the file at `path`, or deletes it if `contents` is `None`.
fn set_contents(
    root: &Root,
    path: &Path,
    contents: Option<&[u8]>,
    permissions_from: &Path,
) -> Result<(), ToolError> {
    match contents {
        Some(bytes) => root.replace(path, bytes, permissions_from),
        None => std::fs::remove_file(path).map_err(|error| root.error_at(path, error)),
    }
}

/// Restores the files that were `written` before `cause` occurred, and removes the new folders.
/// Returns the error to report, which also names each file that could not be restored.
fn roll_back(
    root: &Root,
    written: &[(&PathBuf, &FileChange)],
    new_folders: &[&Path],
    cause: &ToolError,
) -> ToolError {
    let mut message = cause.to_string();
    for (path, file) in written {
        if let Err(error) = set_contents(root, path, file.before.as_deref(), path) {
            message = format!("{message}; and this could not be undone: {error}");
        }
    }
    for folder in new_folders {
        let _ = std::fs::remove_dir(folder);
    }
    message.into()
}
