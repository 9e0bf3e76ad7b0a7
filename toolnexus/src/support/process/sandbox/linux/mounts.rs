//! Plans the mounts that open and hide the paths which a sandbox's settings name.
//!
//! A mount holds for this start only, and the child must not be able to prepare the next one. So
//! each writable folder above a mount is a mount too, which cannot be renamed. And a path is
//! refused if the child could point it elsewhere, or create it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::support::process::sandbox::Confinement;
use crate::support::protected::{Protection, protected_paths, resolve};

/// How many symlinks Linux follows in one path.
const MAX_SYMLINKS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Writable,
    ReadOnly,
    Hidden,
}

/// The paths of a sandbox's rules. All exist, and have no symlinks in them.
#[derive(Default)]
pub(super) struct Mounts {
    allow_write: Vec<PathBuf>,
    deny_write: Vec<PathBuf>,
    deny_read: Vec<PathBuf>,
    /// Each is the rest of a sentence that starts with the server.
    pub(super) warnings: Vec<String>,
}

impl Mounts {
    pub(super) fn plan(settings: &Confinement) -> Result<Self, String> {
        let existing = |paths: &[PathBuf]| {
            let resolved = paths.iter().filter_map(|path| path.canonicalize().ok());
            resolved.collect()
        };
        let mut mounts = Self {
            allow_write: existing(&settings.allow_write),
            deny_write: existing(&settings.deny_write),
            deny_read: existing(&settings.deny_read),
            warnings: Vec::new(),
        };

        for (key, paths) in [
            ("allowWrite", &settings.allow_write),
            ("denyWrite", &settings.deny_write),
            ("denyRead", &settings.deny_read),
        ] {
            for path in paths {
                let checked = mounts.check(key, path);
                checked.map_err(|cause| format!("`{key}` has {}, {cause}", path.display()))?;
            }
        }
        mounts.protect_own_files()?;
        Ok(mounts)
    }

    /// Checks that the rule `key` can hold for `path`.
    fn check(&mut self, key: &str, path: &Path) -> Result<(), String> {
        if let Some(link) = self.replaceable_link(path) {
            return Err(format!(
                "but the server could point the symlink {} elsewhere; give its target",
                link.display()
            ));
        }
        if path.exists() {
            return Ok(());
        }

        if path.to_string_lossy().contains(['*', '?', '[']) {
            return Err("but a mount cannot match a pattern; name each file or folder".into());
        }
        let consequence = match key {
            "denyWrite" if self.leads_to_writable(path) => {
                return Err("which does not exist, so the server could create it; \
                            create it, or remove it from the list"
                    .into());
            }
            "denyWrite" => return Ok(()),
            "denyRead" => "hidden",
            _ => "writable",
        };
        self.warnings.push(format!(
            "has {} in `{key}`, which does not exist; \
             once it does, it is {consequence} from the server's next start",
            path.display()
        ));
        Ok(())
    }

    /// Hides this program's secrets and tasks, and keeps its config from being written. A config is
    /// reloaded when it changes, and can name any command.
    fn protect_own_files(&mut self) -> Result<(), String> {
        let paths = protected_paths();
        // An editor's folder, such as `.vscode`, holds nothing else that a server needs.
        let folders = paths
            .iter()
            .filter_map(|(path, _)| path.parent()?.canonicalize().ok());
        let of_settings: BTreeSet<_> = folders
            .filter(|folder| self.is_writable(folder) && self.is_for_settings(folder))
            .collect();
        self.deny_write.extend(of_settings);
        #[cfg(feature = "sqlite")]
        self.warn_of_readable_stores(&paths);

        let mut open_folders = BTreeMap::new();
        for (path, protection) in &paths {
            if let Some(link) = self.replaceable_link(path) {
                return Err(format!(
                    "this program reads {}, but the server could point the symlink {} elsewhere; \
                     name its target, or keep it in a folder that is not writable",
                    path.display(),
                    link.display()
                ));
            }
            if let Some(folder) = path.parent().and_then(resolve)
                && self.is_writable(&folder)
            {
                open_folders
                    .entry(folder)
                    .or_insert_with(BTreeSet::new)
                    .extend(path.file_name());
            }
            match (path.canonicalize(), protection) {
                (Ok(path), _) if !path.is_file() && !path.is_dir() => {}
                (Ok(path), Protection::FromWriting) => self.deny_write.push(path),
                (Ok(path), _) => self.deny_read.push(path),
                (Err(_), _) => {}
            }
        }

        for (folder, names) in open_folders {
            let names: Vec<_> = names.iter().map(|name| name.to_string_lossy()).collect();
            self.warnings.push(format!(
                "may write beside this program's own files in {} ({}); each is safe from it only \
                 if it exists at the start, and until it is replaced, as many editors do on \
                 saving; keep them in a folder that is not writable",
                folder.display(),
                names.join(", ")
            ));
        }
        Ok(())
    }

    /// SQLite keeps the latest changes in a file that it creates as it opens, which may be after
    /// the server has started.
    #[cfg(feature = "sqlite")]
    fn warn_of_readable_stores(&mut self, paths: &[(PathBuf, Protection)]) {
        let folders: BTreeSet<_> = paths
            .iter()
            .filter(|(_, protection)| *protection == Protection::OfStore)
            .filter_map(|(path, _)| resolve(path.parent()?))
            .filter(|folder| self.access(folder) != Access::Hidden)
            .collect();
        for folder in folders {
            self.warnings.push(format!(
                "may read the tasks that this program stores in {}; keep the store in a folder of \
                 its own, create that, and add it to `denyRead`",
                folder.display()
            ));
        }
    }

    /// Returns a symlink on the way to `path` that the child could point elsewhere.
    fn replaceable_link(&self, path: &Path) -> Option<PathBuf> {
        let mut pending = vec![path.to_owned()];
        for _ in 0..MAX_SYMLINKS {
            for link in pending.pop()?.ancestors() {
                let (Ok(target), Some(folder)) = (link.read_link(), link.parent()) else {
                    continue;
                };
                if self.leads_to_writable(folder) {
                    return Some(link.to_owned());
                }
                pending.push(folder.join(target));
            }
        }
        None
    }

    /// Whether the child could put another file at `path`.
    pub(super) fn may_replace(&self, path: &Path) -> bool {
        self.leads_to_writable(path) || self.replaceable_link(path).is_some()
    }

    fn leads_to_writable(&self, path: &Path) -> bool {
        resolve(path).is_some_and(|path| self.is_writable(&path))
    }

    fn is_for_settings(&self, folder: &Path) -> bool {
        let name = folder.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(b".") && !self.allow_write.iter().any(|it| it == folder)
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.access(path) == Access::Writable
    }

    /// Of `allowWrite` and `denyRead` the longer path wins, so that a project can be opened within
    /// a hidden home folder. `denyWrite` always holds.
    fn access(&self, path: &Path) -> Access {
        let nearest = |rules: &[PathBuf]| {
            let above = rules.iter().filter(|rule| path.starts_with(rule));
            above.map(|rule| rule.components().count()).max()
        };
        match (nearest(&self.allow_write), nearest(&self.deny_read)) {
            (open, hidden @ Some(_)) if hidden >= open => Access::Hidden,
            (Some(_), _) if nearest(&self.deny_write).is_none() => Access::Writable,
            _ => Access::ReadOnly,
        }
    }

    /// Returns the options for bubblewrap, which makes the mounts in their order.
    pub(super) fn into_options(self) -> Vec<OsString> {
        // A folder sorts before what is in it.
        let mut mounts = BTreeMap::new();
        let rules = [&self.allow_write, &self.deny_write, &self.deny_read];
        for path in rules.into_iter().flatten() {
            let access = self.access(path);
            let around = path.parent().map_or(Access::ReadOnly, |it| self.access(it));
            if access == around && access != Access::Writable {
                continue;
            }
            mounts.insert(&**path, access);
            let writable = path.ancestors().filter(|above| self.is_writable(above));
            mounts.extend(writable.map(|above| (above, Access::Writable)));
        }

        let mut options: Vec<OsString> = vec!["--ro-bind".into(), "/".into(), "/".into()];
        let mut last_options = Vec::new();
        for (path, access) in mounts {
            match access {
                Access::Writable => options.extend(["--bind".into(), path.into()]),
                Access::ReadOnly => options.extend(["--ro-bind".into(), path.into()]),
                Access::Hidden if path.is_dir() => {
                    options.push("--tmpfs".into());
                    last_options.extend(["--remount-ro".into(), path.into()]);
                }
                // A device cannot be opened through such a mount.
                Access::Hidden => options.extend(["--ro-bind".into(), "/dev/null".into()]),
            }
            options.push(path.into());
        }
        options.extend(last_options);
        options.extend(["--dev", "/dev", "--proc", "/proc"].map(OsString::from));
        options
    }
}
