//! Chooses the folders that the variables in a config file refer to.

use std::path::{Path, PathBuf};

use crate::support::vars::Vars;

/// The folders in which editors and other hosts keep their config, either inside a project or in
/// the user's home folder.
const HOST_FOLDERS: [&str; 10] = [
    ".vscode",
    ".cursor",
    ".zed",
    ".gemini",
    ".codex",
    ".roo",
    ".claude",
    ".windsurf",
    ".devcontainer",
    ".opencode",
];

/// The variables for expanding the values in the config file at `path`.
pub(super) fn vars_for(path: &Path) -> Vars {
    let config_dir = std::path::absolute(path)
        .ok()
        .and_then(|path| path.parent().map(Path::to_owned))
        .unwrap_or_default();
    let workspace = workspace_of(&config_dir);
    Vars::new(config_dir, workspace)
}

/// The project folder that a config in `config_dir` belongs to. The path is empty for a user's
/// global config, such as one in `~/.cursor`, which belongs to no project.
fn workspace_of(config_dir: &Path) -> PathBuf {
    let is_host_folder = config_dir
        .file_name()
        .is_some_and(|name| HOST_FOLDERS.iter().any(|known| name == *known));

    match config_dir.parent() {
        Some(parent) if is_host_folder => {
            let is_home = std::env::home_dir().as_deref() == Some(parent);
            if is_home {
                PathBuf::new()
            } else {
                parent.to_owned()
            }
        }
        _ => config_dir.to_owned(),
    }
}
