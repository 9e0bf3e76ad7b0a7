//! How to reach one MCP server.

use std::path::PathBuf;
use std::time::Duration;

use crate::support::names::sanitize;
use crate::support::net::client::{expand_headers, expand_url};
use crate::support::process::Launch;
use crate::support::vars::{Vars, sounds_secret};
use crate::toolkit::Filter;

/// An MCP server whose tools join the toolkit as `{name}_{tool}`: an entry of `mcpServers`.
///
/// Every text in it may hold variables such as `${TOKEN}`. They are expanded when they are used,
/// headers for each request, and appear in no log or error.
///
/// ```
/// use toolnexus::{McpServer, Toolkit};
///
/// let builder = Toolkit::builder()
///     .server(McpServer::local("files", ["demo-server", "--root", "."]))
///     .server(McpServer::remote("docs", "https://docs.example/mcp").header("Authorization", "Bearer ${DOCS_TOKEN}"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct McpServer {
    pub(crate) name: String,
    pub(crate) transport: Transport,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) cwd: Option<String>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) enabled: bool,
    pub(crate) timeout: Duration,
    pub(crate) startup_timeout: Option<Duration>,
    pub(crate) tools: Filter,
    pub(crate) serial: bool,
    pub(crate) forwarded: Vec<String>,
    #[cfg(feature = "oauth")]
    pub(crate) oauth: Option<super::OAuth>,
    pub(crate) vars: Vars,
    /// Why it cannot be used at all, such as an `envFile` that is missing.
    pub(crate) defect: Option<String>,
    /// Stands in for the network.
    pub(crate) http: Option<crate::support::net::client::Http>,
    /// Whether the names of its tools start with its own.
    pub(crate) prefixed: bool,
    /// The file and the line of its entry.
    #[cfg(feature = "config")]
    pub(crate) origin: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Transport {
    Stdio(Vec<String>),
    Remote(String, Remote),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remote {
    /// Streamable HTTP, and if the server refuses that, legacy SSE.
    Http,
    Sse,
}

impl McpServer {
    pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    /// A child process that speaks MCP on stdio: a program and its arguments, run with no shell.
    pub fn local<T: Into<String>>(
        name: impl Into<String>,
        command: impl IntoIterator<Item = T>,
    ) -> Self {
        Self::new(
            name.into(),
            Transport::Stdio(command.into_iter().map(Into::into).collect()),
        )
    }

    /// A server at a URL, by streamable HTTP or else by legacy SSE.
    pub fn remote(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Transport::Remote(url.into(), Remote::Http))
    }

    pub(crate) fn new(name: String, transport: Transport) -> Self {
        Self {
            name,
            transport,
            env: Vec::new(),
            cwd: None,
            headers: Vec::new(),
            enabled: true,
            timeout: Self::DEFAULT_TIMEOUT,
            startup_timeout: None,
            tools: Filter::all(),
            serial: false,
            forwarded: Vec::new(),
            #[cfg(feature = "oauth")]
            oauth: Some(super::OAuth::new()),
            vars: Vars::default(),
            defect: None,
            http: None,
            prefixed: true,
            #[cfg(feature = "config")]
            origin: String::new(),
        }
    }

    /// Adds a variable to a local server's environment, which is otherwise this program's.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets a local server's working directory.
    pub fn cwd(self, folder: impl Into<String>) -> Self {
        Self {
            cwd: Some(folder.into()),
            ..self
        }
    }

    /// Adds a header to each request to a remote server.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets how long a call may go without a result or a progress report. The default is 30
    /// seconds.
    ///
    /// Progress extends a call up to ten times this. Each phase of start-up gets 30 seconds or
    /// this, whichever is longer.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: timeout.min(crate::support::limits::millis(u64::MAX)),
            ..self
        }
    }

    /// Sets how long each phase of start-up may take.
    pub fn startup_timeout(self, timeout: Duration) -> Self {
        Self {
            startup_timeout: Some(timeout),
            ..self
        }
    }

    /// Takes only the tools that pass `filter`, by the server's own names for them.
    pub fn tools(self, filter: Filter) -> Self {
        Self {
            tools: filter,
            ..self
        }
    }

    /// Has its calls take turns. On stdio and SSE an older server cannot say which call a question
    /// belongs to, so with several in flight its questions are otherwise declined.
    pub fn serial(self) -> Self {
        Self {
            serial: true,
            ..self
        }
    }

    /// Passes this header of an MCP client's HTTP request on to a remote server. By default none
    /// is.
    pub fn forward_header(mut self, name: impl Into<String>) -> Self {
        self.forwarded.push(name.into());
        self
    }

    /// Sets how to log in, or with `None` turns logins off.
    #[cfg(feature = "oauth")]
    pub fn oauth(self, settings: impl Into<Option<super::OAuth>>) -> Self {
        Self {
            oauth: settings.into(),
            ..self
        }
    }

    /// Our name for one of its tools or prompts.
    pub(super) fn qualify(&self, name: &str) -> String {
        if self.prefixed {
            format!("{}_{}", sanitize(&self.name), sanitize(name))
        } else {
            name.to_owned()
        }
    }

    pub(super) fn phase_timeout(&self) -> Duration {
        self.startup_timeout
            .unwrap_or(self.timeout.max(Self::DEFAULT_TIMEOUT))
    }

    /// Expands everything once and starts nothing, to find what would make the server fail.
    pub(crate) fn verify(&self) -> Result<(), String> {
        match (&self.defect, &self.transport) {
            (Some(defect), _) => Err(defect.clone()),
            (None, Transport::Stdio(command)) => self.launch(command).map(drop),
            (None, Transport::Remote(url, _)) => expand_url(url, &self.vars)
                .and(expand_headers(&self.headers, &self.vars))
                .map(drop),
        }
    }

    pub(super) fn launch(&self, command: &[String]) -> Result<Launch, String> {
        let expand = |text: &String| self.vars.expand(text).map_err(|error| error.to_string());
        let mut arguments = command
            .iter()
            .map(expand)
            .collect::<Result<Vec<_>, _>>()?
            .into_iter();
        let mut env: Vec<_> = self.vars.exported().collect();
        for (name, value) in &self.env {
            env.push((name.clone(), expand(value)?));
        }
        for (_, value) in env.iter().filter(|(name, _)| sounds_secret(name)) {
            self.vars.hidden(value.clone());
        }
        Ok(Launch {
            program: arguments.next().ok_or("its command is empty")?,
            arguments: arguments.collect(),
            env,
            cwd: self
                .cwd
                .as_ref()
                .map(expand)
                .transpose()?
                .map(|cwd| self.vars.workspace.join(PathBuf::from(cwd))),
        })
    }
}

// Its command, URL and headers may hold secrets.
impl std::fmt::Debug for McpServer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("McpServer")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
