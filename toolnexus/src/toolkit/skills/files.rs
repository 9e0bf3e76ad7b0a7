//! A skill's own files, and nothing outside them.

use std::collections::VecDeque;
use std::path::{Component, Path};

use super::Skill;
use super::folders::{read_file, sorted_entries};

impl Skill {
    /// The paths of up to `most` of its files, shallower ones first, and whether there are more.
    pub(super) fn list_files(&self, most: usize) -> (Vec<String>, bool) {
        let mut listed: Vec<String> = self.embedded.iter().map(|(path, _)| path.clone()).collect();
        let Some(root) = &self.folder else {
            return (listed, false);
        };
        let mut queue = VecDeque::from([root.clone()]);
        for _ in 0..most {
            let Some(folder) = queue.pop_front() else {
                break;
            };
            for path in sorted_entries(&folder).unwrap_or_default() {
                let relative = path.strip_prefix(root).unwrap_or(&path);
                let name = relative
                    .components()
                    .map(|step| step.as_os_str().to_string_lossy())
                    .collect::<Vec<_>>()
                    .join("/");
                match resolve(root, &name) {
                    _ if listed.len() >= most => return (listed, true),
                    Some(real) if real.is_file() && !name.eq_ignore_ascii_case("skill.md") => {
                        listed.push(name)
                    }
                    Some(real) if real.is_dir() && !path.is_symlink() => queue.push_back(path),
                    _ => {}
                }
            }
        }
        (listed, !queue.is_empty())
    }

    pub(super) fn read_file(&self, path: &str, limit: usize) -> Result<Vec<u8>, String> {
        let path = path.trim_start_matches("./");
        if let Some((_, content)) = self.embedded.iter().find(|(name, _)| name == path) {
            return Ok(content.to_vec());
        }
        // One message for a missing file and a forbidden one, so that it tells nothing of the disk.
        let file = self.folder.as_deref().and_then(|root| resolve(root, path));
        read_file(&file.ok_or("the skill has no such file")?, limit)
    }
}

/// The real path of `relative`, if it stays under `root` through every symlink and is not hidden.
fn resolve(root: &Path, relative: &str) -> Option<std::path::PathBuf> {
    let is_plain = |path: &Path| {
        path.components()
            .all(|step| matches!(step, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b".")))
    };
    let real = is_plain(Path::new(relative)).then(|| root.join(relative).canonicalize().ok())??;
    real.strip_prefix(root).is_ok_and(is_plain).then_some(real)
}
