//! Plans the mounts that open and hide the paths which a sandbox's settings name.
//!
//! A mount holds for this start only, and the child must not be able to prepare the next one. So
//! each writable folder above a mount is a mount too, which cannot be renamed. And a path is
//! refused if the child could point it elsewhere, or create it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::support::process::sandbox::Confinement;
use crate::support::protected::{Protection, protected_paths, resolve};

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
        mounts.protect_own_files();
        Ok(mounts)
    }

    /// Checks that the rule `key` can hold for `path`.
    fn check(&mut self, key: &str, path: &Path) -> Result<(), String> {
        let is_writable = |path: &Path| resolve(path).is_some_and(|it| self.is_writable(&it));
        let is_replaceable = |it: &&Path| it.is_symlink() && it.parent().is_some_and(is_writable);
        if let Some(link) = path.ancestors().find(is_replaceable) {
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
            "denyWrite" if is_writable(path) => {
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
    fn protect_own_files(&mut self) {
        let mut paths = protected_paths();
        paths.retain(|(path, _)| path.is_file() || path.is_dir());
        for (path, protection) in paths {
            let folder = path.parent().filter(|folder| self.is_writable(folder));
            match folder {
                // An editor's folder, such as `.vscode`, holds nothing else that a server needs.
                Some(folder) if self.is_for_settings(folder) => self.deny_write.push(folder.into()),
                Some(_) if protection == Protection::FromWriting => self.warnings.push(format!(
                    "may write beside {}, which is safe from it only until the file is replaced, \
                     as many editors do on saving; keep it in a folder that is not writable",
                    path.display()
                )),
                _ => {}
            }
            match protection {
                Protection::FromWriting => self.deny_write.push(path),
                Protection::FromReading => self.deny_read.push(path),
            }
        }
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
