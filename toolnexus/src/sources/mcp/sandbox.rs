//! The settings of a local server's sandbox.

use std::path::{Path, PathBuf};

use crate::support::messages::quoted;
use crate::support::names::to_strings;
use crate::support::process::Confinement;
use crate::support::vars::Vars;

/// Confines a local server, and all that it starts.
///
/// By default the server can read every file but this program's own secrets, write only in a
/// `TMPDIR` of its own, and open no connection. This needs Linux and bubblewrap, and socat too if
/// any domain is allowed. Where it cannot be enforced, the server does not start.
///
/// Paths and domains may contain variables. A relative path starts at the server's
/// [`cwd`](super::McpServer::cwd), or else at the workspace folder. In a config file this is
/// `sandbox`, for an entry with `sandboxEnabled`.
///
/// ```
/// use toolnexus::McpServer;
/// use toolnexus::mcp::Sandbox;
///
/// let sandbox = Sandbox::new().allow_write(["/srv/notes"]).deny_read(["~/.ssh"]);
/// let notes = McpServer::local("notes", ["demo-server", "/srv/notes"]).sandbox(sandbox);
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Sandbox {
    allow_write: Vec<String>,
    deny_write: Vec<String>,
    deny_read: Vec<String>,
    allowed_domains: Vec<String>,
    denied_domains: Vec<String>,
}

impl Sandbox {
    /// Returns a sandbox with the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the server write these files, and within these folders.
    pub fn allow_write<T: Into<String>>(mut self, paths: impl IntoIterator<Item = T>) -> Self {
        self.allow_write.extend(to_strings(paths));
        self
    }

    /// Keeps these paths read-only, even within a writable folder.
    pub fn deny_write<T: Into<String>>(mut self, paths: impl IntoIterator<Item = T>) -> Self {
        self.deny_write.extend(to_strings(paths));
        self
    }

    /// Hides these paths, apart from the writable folders within them.
    pub fn deny_read<T: Into<String>>(mut self, paths: impl IntoIterator<Item = T>) -> Self {
        self.deny_read.extend(to_strings(paths));
        self
    }

    /// Lets the server reach these hosts, through the proxy that `HTTPS_PROXY` names for it. Each
    /// may have a port, and `*` stands for any run of characters.
    pub fn allow_domains<T: Into<String>>(mut self, hosts: impl IntoIterator<Item = T>) -> Self {
        self.allowed_domains.extend(to_strings(hosts));
        self
    }

    /// Keeps the server from these hosts, even if they are allowed.
    pub fn deny_domains<T: Into<String>>(mut self, hosts: impl IntoIterator<Item = T>) -> Self {
        self.denied_domains.extend(to_strings(hosts));
        self
    }

    /// Expands the variables. A relative path starts at `folder`.
    pub(super) fn expand(&self, vars: &Vars, folder: &Path) -> Result<Confinement, String> {
        // These are no secrets, and a message must be able to name them.
        let vars = vars.without_secrets();
        let expand = |template: &String| match vars.expand(template) {
            Ok(text) if text.trim().is_empty() => Err(format!("{} is empty", quoted(template))),
            Ok(text) => Ok(text),
            Err(error) => Err(error.to_string()),
        };
        let paths = |templates: &[String]| -> Result<Vec<_>, String> {
            let paths = templates.iter().map(|it| to_path(&expand(it)?, folder));
            paths.collect()
        };
        let domains = |templates: &[String]| -> Result<Vec<_>, String> {
            templates.iter().map(|it| to_domain(&expand(it)?)).collect()
        };

        Ok(Confinement {
            allow_write: paths(&self.allow_write)?,
            deny_write: paths(&self.deny_write)?,
            deny_read: paths(&self.deny_read)?,
            allowed_domains: domains(&self.allowed_domains)?,
            denied_domains: domains(&self.denied_domains)?,
        })
    }
}

fn to_path(text: &str, folder: &Path) -> Result<PathBuf, String> {
    let whole_folder = text.strip_suffix("/**").or(text.strip_suffix("/*"));
    let path = whole_folder.map_or(text.to_owned(), |path| format!("{path}/"));
    // Collecting the components drops a final slash, with which a symlink would not show as one.
    match std::path::absolute(folder.join(path)) {
        Ok(path) => Ok(path.components().collect()),
        Err(error) => Err(format!("{}: {error}", quoted(text))),
    }
}

fn to_domain(text: &str) -> Result<String, String> {
    let domain = text.trim().trim_end_matches('.').to_lowercase();
    if domain.contains(|it: char| !it.is_ascii_alphanumeric() && !".-_:*".contains(it)) {
        return Err(format!(
            "{} is no domain; write one such as `api.example.com` or `*.example.com`",
            quoted(text)
        ));
    }
    Ok(domain)
}
