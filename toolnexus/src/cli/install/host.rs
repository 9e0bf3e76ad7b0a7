//! Where each host keeps its list of MCP servers.

use std::path::PathBuf;

use crate::cli::args::{Host, Scope};
use crate::cli::variables;

impl Host {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::Codex => "Codex",
        }
    }

    /// The top-level key under which its servers stand.
    pub(super) fn servers_key(self) -> &'static str {
        match self {
            Self::ClaudeDesktop | Self::ClaudeCode | Self::Cursor => "mcpServers",
            Self::VsCode => "servers",
            Self::Codex => "mcp_servers",
        }
    }

    /// Whether the entry of a local server has `"type": "stdio"`.
    pub(super) fn has_type(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Cursor | Self::VsCode)
    }

    pub(super) fn config_file(self, scope: Scope) -> Result<PathBuf, String> {
        match scope {
            Scope::User => self.user_file().ok_or_else(|| {
                "there is no home folder to look in; name the file with `--into`".into()
            }),
            Scope::Project => self
                .project_file()
                .map(PathBuf::from)
                .ok_or_else(|| format!("{} has no projects; leave out `--scope`", self.title())),
        }
    }

    fn project_file(self) -> Option<&'static str> {
        match self {
            Self::ClaudeDesktop => None,
            Self::ClaudeCode => Some(".mcp.json"),
            Self::Cursor => Some(".cursor/mcp.json"),
            Self::VsCode => Some(".vscode/mcp.json"),
            Self::Codex => Some(".codex/config.toml"),
        }
    }

    fn user_file(self) -> Option<PathBuf> {
        Some(match self {
            Self::ClaudeDesktop => settings_folder()?.join("Claude/claude_desktop_config.json"),
            Self::ClaudeCode => folder("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"),
            Self::Cursor => std::env::home_dir()?.join(".cursor/mcp.json"),
            Self::VsCode => settings_folder()?.join("Code/User/mcp.json"),
            Self::Codex => folder("CODEX_HOME", ".codex")?.join("config.toml"),
        })
    }
}

/// The folder in which desktop programs keep their settings.
fn settings_folder() -> Option<PathBuf> {
    if cfg!(target_os = "macos") {
        Some(std::env::home_dir()?.join("Library/Application Support"))
    } else if cfg!(windows) {
        folder("APPDATA", "AppData/Roaming")
    } else {
        folder("XDG_CONFIG_HOME", ".config")
    }
}

/// The folder that `variable` names, or else `default` within the home folder.
fn folder(variable: &str, default: &str) -> Option<PathBuf> {
    match variables::read(variable) {
        Some(folder) => Some(folder.into()),
        None => Some(std::env::home_dir()?.join(default)),
    }
}
