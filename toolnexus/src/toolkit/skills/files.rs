//! Lists and reads a skill's files, without ever leaving the skill's folder.

use std::collections::VecDeque;
use std::path::{Component, Path, PathBuf};

use super::Skill;
use super::folders::{read_file, sorted_entries};

/// The paths of a skill's files, relative to its folder and with `/` as the separator.
pub(super) struct FileList {
    pub(super) paths: Vec<String>,
    /// Whether the listing stopped at its limit, so that there may be more files.
    pub(super) is_truncated: bool,
}

impl Skill {
    /// Lists the skill's files, shallower ones first, leaving out its SKILL.md.
    ///
    /// The search of its folder stops at `limit` files, or after `limit` folders.
    pub(super) fn list_files(&self, limit: usize) -> FileList {
        let mut paths: Vec<String> = self.embedded.iter().map(|(path, _)| path.clone()).collect();
        let Some(root) = &self.folder else {
            return FileList {
                paths,
                is_truncated: false,
            };
        };

        let mut queue = VecDeque::from([root.clone()]);
        for _ in 0..limit {
            let Some(folder) = queue.pop_front() else {
                break;
            };
            for entry in sorted_entries(&folder).unwrap_or_default() {
                if paths.len() >= limit {
                    return FileList {
                        paths,
                        is_truncated: true,
                    };
                }

                let relative = relative_path(root, &entry);
                let Some(real) = resolve(root, &relative) else {
                    continue;
                };
                if real.is_file() && !relative.eq_ignore_ascii_case("skill.md") {
                    paths.push(relative);
                } else if real.is_dir() && !entry.is_symlink() {
                    queue.push_back(entry);
                }
            }
        }
        FileList {
            paths,
            is_truncated: !queue.is_empty(),
        }
    }

    /// Reads one of the skill's files. One on disk may have at most `max_bytes`.
    pub(super) fn read_file(&self, path: &str, max_bytes: usize) -> Result<Vec<u8>, String> {
        let path = path.trim_start_matches("./");
        if let Some((_, content)) = self.embedded.iter().find(|(name, _)| name == path) {
            return Ok(content.to_vec());
        }

        // A missing file and a forbidden one give the same message, so that it reveals nothing
        // about the disk.
        let file = self
            .folder
            .as_deref()
            .and_then(|root| resolve(root, path))
            .ok_or("the skill has no such file")?;
        read_file(&file, max_bytes)
    }
}

/// Returns `path` relative to `root`, with `/` as the separator on every platform.
fn relative_path(root: &Path, path: &Path) -> String {
    let relative = path.strip_prefix(root).unwrap_or(path);
    let names: Vec<_> = relative
        .components()
        .map(|component| component.as_os_str().to_string_lossy())
        .collect();
    names.join("/")
}

/// Returns the canonical path of `relative`, if it stays under `root` and is not hidden.
///
/// The path is checked both as given and with every symlink resolved.
fn resolve(root: &Path, relative: &str) -> Option<PathBuf> {
    if !has_only_visible_names(Path::new(relative)) {
        return None;
    }
    let real = root.join(relative).canonicalize().ok()?;
    if !has_only_visible_names(real.strip_prefix(root).ok()?) {
        return None;
    }
    Some(real)
}

/// Whether `path` is relative and has no `..` and no name that starts with a dot.
fn has_only_visible_names(path: &Path) -> bool {
    path.components().all(|component| match component {
        Component::Normal(name) => !name.as_encoded_bytes().starts_with(b"."),
        _ => false,
    })
}
