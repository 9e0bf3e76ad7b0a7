//! Plans the changes to files, and then writes all of them or none.

use std::path::PathBuf;

use hashlink::LinkedHashMap;

use super::parse::Action;
use super::update::update;
use crate::sources::builtins::root::Root;
use crate::tool::ToolError;

/// A file as it was, as it is to be, and the file whose permissions it gets.
struct Planned {
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    like: PathBuf,
}

#[derive(Default)]
pub(super) struct Plan(LinkedHashMap<PathBuf, Planned>);

impl Plan {
    fn file(&mut self, root: &Root, path: &PathBuf) -> Result<&mut Planned, ToolError> {
        if !self.0.contains_key(path) {
            let before = root.bytes(path)?;
            self.0.insert(
                path.clone(),
                Planned {
                    after: before.clone(),
                    before,
                    like: path.clone(),
                },
            );
        }
        Ok(&mut self.0[path])
    }

    /// Notes one action, and says what it does.
    pub(super) fn add(
        &mut self,
        root: &Root,
        path: &str,
        action: Action<'_>,
    ) -> Result<String, ToolError> {
        let (named, path) = (root.path.join(path), root.resolve(path)?);
        if matches!(action, Action::Delete | Action::Update { to: Some(_), .. })
            && named.is_symlink()
        {
            return Err(root.failed(
                &named,
                "it is a symlink, which a patch does not delete or move",
            ));
        }
        let (verb, to, content) = match (action, self.file(root, &path)?.after.take()) {
            (Action::Add(content), None) => ("Added", path.clone(), content),
            (Action::Add(_), Some(_)) => {
                return Err(root.failed(&path, "it exists already; update it instead"));
            }
            (_, None) => return Err(root.failed(&path, "there is no such file")),
            (Action::Delete, Some(_)) => return Ok(format!("Deleted {}", root.show(&path))),
            (Action::Update { to, hunks }, Some(bytes)) => {
                let text = String::from_utf8(bytes)
                    .map_err(|_| root.failed(&path, "it is not UTF-8 text"))?;
                (
                    "Updated",
                    to.map_or(Ok(path.clone()), |to| root.resolve(to))?,
                    update(&text, &hunks).map_err(|cause| root.failed(&path, cause))?,
                )
            }
        };
        let target = self.file(root, &to)?;
        if target.after.replace(content.into_bytes()).is_some() {
            return Err(root.failed(&to, "it exists already, and a move does not replace it"));
        }
        target.like = path;
        Ok(format!("{verb} {}", root.show(&to)))
    }

    /// Deletions go last, since a moved file takes its permissions from the old one.
    pub(super) fn carry_out(&self, root: &Root) -> Result<(), ToolError> {
        let set = |path: &PathBuf, bytes: &Option<Vec<u8>>, like| match bytes {
            Some(bytes) => root.replace(path, bytes, like),
            None => std::fs::remove_file(path).map_err(|error| root.failed(path, error)),
        };
        let mut changes: Vec<_> = self
            .0
            .iter()
            .filter(|(_, file)| file.before != file.after)
            .collect();
        changes.sort_by_key(|(_, file)| file.after.is_none());
        let new_folders: Vec<_> = changes
            .iter()
            .flat_map(|(path, _)| {
                path.ancestors()
                    .skip(1)
                    .take_while(|folder| !folder.exists())
            })
            .collect();
        for (done, (path, file)) in changes.iter().enumerate() {
            let Err(error) = set(path, &file.after, &file.like) else {
                continue;
            };
            let stuck = changes[..done]
                .iter()
                .filter_map(|(path, file)| set(path, &file.before, path).err());
            let message = stuck.fold(error.to_string(), |message, stuck| {
                format!("{message}; and this could not be undone: {stuck}")
            });
            new_folders
                .iter()
                .for_each(|folder| drop(std::fs::remove_dir(folder)));
            return Err(message.into());
        }
        Ok(())
    }
}
