//! The folders that variables in a config file stand for.

use std::path::{Path, PathBuf};

use crate::support::vars::Vars;

/// The variables of an entry in the file at `path`.
pub(super) fn vars_for(path: &Path) -> Vars {
    let folder = std::path::absolute(path)
        .ok()
        .and_then(|path| Some(path.parent()?.to_owned()))
        .unwrap_or_default();
    // An editor keeps a project's file in a folder such as `.vscode`, and the user's own in the
    // like at home.
    let in_dot_folder = folder.file_name().is_some_and(|name| {
        [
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
        ]
        .iter()
        .any(|known| name == *known)
    });
    let workspace = match folder.parent().filter(|_| in_dot_folder) {
        Some(above) if Some(above) == std::env::home_dir().as_deref() => PathBuf::new(),
        above => above.unwrap_or(&folder).to_owned(),
    };
    Vars::new(folder, workspace)
}
