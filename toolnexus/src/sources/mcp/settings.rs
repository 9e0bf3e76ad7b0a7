//! The settings of one MCP server.

use std::time::Duration;

use super::Sandbox;
use super::host_rules::HostRules;
use crate::support::limits::millis;
use crate::support::names::{prefix_for, sanitize, to_strings};
use crate::support::net::client::Http;
use crate::support::process::Inheritance;
use crate::support::vars::Vars;
use crate::toolkit::Filter;

/// An MCP server whose tools join the toolkit, each named `{server}_{tool}`.
///
/// It corresponds to an entry of `mcpServers` in a config file.
///
/// The command, URL, headers, environment and working directory may contain variables such as
/// `${TOKEN}`. They are expanded when they are used, which for headers is on every request. Their
/// values appear in no log or error.
///
/// ```
/// use toolnexus::{McpServer, Toolkit};
///
/// let files = McpServer::local("files", ["demo-server", "--root", "."]);
/// let docs = McpServer::remote("docs", "https://docs.example/mcp")
///     .header("Authorization", "Bearer ${DOCS_TOKEN}");
///
/// let builder = Toolkit::builder().server(files).server(docs);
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
    pub(crate) per_caller: bool,
    pub(crate) is_lazy: bool,
    /// How long a session may go unused, if that is stated.
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) inheritance: Inheritance,
    pub(crate) sandbox: Option<Sandbox>,
    pub(crate) host_rules: Vec<HostRules>,
    /// The names of the headers that are passed on from our own client's request.
    pub(crate) forwarded_headers: Vec<String>,
    #[cfg(feature = "oauth")]
    pub(crate) oauth: Option<super::OAuth>,
    pub(crate) vars: Vars,
    /// A problem found while loading the config that makes the server unusable, such as a missing
    /// `envFile`.
    pub(crate) config_error: Option<String>,
    /// Replaces the network, so that a test can reach a server in the same process.
    pub(crate) http: Option<Http>,
    pub(crate) naming: Naming,
    /// The file and line of its entry in the config.
    #[cfg(feature = "config")]
    pub(crate) origin: String,
}

/// How the names of a server's tools and prompts are made from its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Naming {
    /// They are sanitized, and put after this text, which may be empty.
    After(String),
    #[cfg(feature = "testing")]
    Verbatim,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Transport {
    /// A program and its arguments.
    Stdio(Vec<String>),
    /// A URL, and the transport to use for it.
    Remote(String, Remote),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remote {
    /// Streamable HTTP, and if the server refuses that, legacy SSE.
    Http,
    /// Only legacy SSE.
    Sse,
}

impl McpServer {
    pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
    const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);

    /// Describes a server that runs as a child process and speaks MCP on stdio.
    ///
    /// `command` is the program followed by its arguments. It is run without a shell.
    pub fn local<T: Into<String>>(
        name: impl Into<String>,
        command: impl IntoIterator<Item = T>,
    ) -> Self {
        Self::new(
            name.into(),
            Transport::Stdio(command.into_iter().map(Into::into).collect()),
        )
    }

    /// Describes a server at a URL.
    ///
    /// The client tries streamable HTTP first, and falls back to the legacy SSE transport.
    pub fn remote(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Transport::Remote(url.into(), Remote::Http))
    }

    pub(crate) fn new(name: String, transport: Transport) -> Self {
        Self {
            naming: Naming::After(prefix_for(&name)),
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
            per_caller: false,
            is_lazy: false,
            idle_timeout: None,
            inheritance: Inheritance::default(),
            sandbox: None,
            host_rules: Vec::new(),
            forwarded_headers: Vec::new(),
            #[cfg(feature = "oauth")]
            oauth: Some(super::OAuth::new()),
            vars: Vars::default(),
            config_error: None,
            http: None,
            #[cfg(feature = "config")]
            origin: String::new(),
        }
    }

    /// Sets an environment variable for a local server, which also [inherits](Self::inherit_env)
    /// this program's environment.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Lets a local server inherit only the variables whose names match one of `patterns`, and
    /// those that a process needs, such as `PATH` and `HOME`. By default it inherits all.
    pub fn inherit_env<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.inheritance.only = Some(to_strings(patterns));
        self
    }

    /// Lets a local server inherit only the variables that a process needs.
    pub fn clear_env(self) -> Self {
        self.inherit_env([""; 0])
    }

    /// Confines a local server. Where that cannot be enforced, it does not start.
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self {
            sandbox: Some(sandbox),
            ..self
        }
    }

    /// Names the tools and prompts `{prefix}_{name}`, or only `{name}` if `prefix` is empty. The
    /// default is the server's name.
    pub fn prefix(self, prefix: impl AsRef<str>) -> Self {
        let start = match prefix.as_ref().trim_end_matches('_') {
            "" => String::new(),
            prefix => prefix_for(prefix),
        };
        Self {
            naming: Naming::After(start),
            ..self
        }
    }

    /// Starts the server at its first call, and stops it after the
    /// [`idle_timeout`](Self::idle_timeout).
    ///
    /// Until then its tools are listed from the [lock file](crate::ToolkitBuilder::lock). If that
    /// does not have them, the server is started once to list them.
    pub fn lazy(self) -> Self {
        Self {
            is_lazy: true,
            ..self
        }
    }

    /// Sets a local server's working directory. A relative path is resolved against the workspace
    /// folder.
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
    /// Progress reports can extend a call to at most ten times this timeout.
    pub fn timeout(self, timeout: Duration) -> Self {
        // `millis` caps its result at the longest duration that is safe to add to an instant.
        let longest = millis(u64::MAX);
        Self {
            timeout: timeout.min(longest),
            ..self
        }
    }

    /// Sets how long each phase of start-up may take: connecting, the handshake, and reading each
    /// list.
    ///
    /// The default is 30 seconds or the [`timeout`](Self::timeout), whichever is longer.
    pub fn startup_timeout(self, timeout: Duration) -> Self {
        Self {
            startup_timeout: Some(timeout),
            ..self
        }
    }

    /// Adds only the tools that pass `filter`. By default all tools are added.
    ///
    /// The filter sees the server's own names for its tools, without the prefix.
    pub fn tools(self, filter: Filter) -> Self {
        Self {
            tools: filter,
            ..self
        }
    }

    /// Runs the calls to this server one at a time. By default they run concurrently.
    ///
    /// On stdio and SSE, a server older than the revision 2026-07-28 cannot say which call a
    /// question belongs to. While several calls are in flight, its questions therefore reach
    /// nobody. Use this for such a server if it asks questions.
    pub fn serial(self) -> Self {
        Self {
            serial: true,
            ..self
        }
    }

    /// Gives each caller their own session with this server, or their own process, and their own
    /// login. By default all callers share one, with whatever the server keeps in it.
    ///
    /// A session starts when its caller first needs it, and ends after the
    /// [`idle_timeout`](Self::idle_timeout). [`Limits::caller_sessions`](crate::Limits) bounds
    /// their number.
    pub fn per_caller(self) -> Self {
        Self {
            per_caller: true,
            ..self
        }
    }

    /// Sets how long a session or a process may go unused before it is ended. The next call starts
    /// another.
    ///
    /// The default is 15 minutes for a [lazy](Self::lazy) server and for a [caller's
    /// own](Self::per_caller). Any other stays connected.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self {
            idle_timeout: Some(timeout.min(millis(u64::MAX))),
            ..self
        }
    }

    /// Forwards the header `name` from a caller's HTTP request to this remote server. By default no
    /// header is forwarded.
    ///
    /// If [`header`](Self::header) sets it too, that value is for the program's own requests, and a
    /// caller who leaves the header out is refused.
    pub fn forward_header(mut self, name: impl Into<String>) -> Self {
        self.forwarded_headers.push(name.into());
        self
    }

    /// Sets how to log in to a remote server. `None` turns logins off.
    ///
    /// The default is [`OAuth::new`](super::OAuth::new). No login is attempted if an
    /// `Authorization` header is configured or forwarded.
    #[cfg(feature = "oauth")]
    pub fn oauth(self, settings: impl Into<Option<super::OAuth>>) -> Self {
        Self {
            oauth: settings.into(),
            ..self
        }
    }

    /// Whether each caller has their own session, as they must if each has their own token.
    pub(crate) fn is_per_caller(&self) -> bool {
        self.per_caller || self.exchanges_tokens()
    }

    /// Whether the token of each caller is exchanged for one that this server accepts.
    pub(super) fn exchanges_tokens(&self) -> bool {
        #[cfg(feature = "oauth")]
        if let Some(oauth) = &self.oauth {
            return self.is_remote() && oauth.grant == super::Grant::TokenExchange;
        }
        false
    }

    /// Whether an `Authorization` header is configured or forwarded.
    #[cfg(feature = "oauth")]
    pub(super) fn has_authorization_header(&self) -> bool {
        let configured = self.headers.iter().map(|(name, _)| name);
        let mut names = configured.chain(&self.forwarded_headers);
        names.any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.transport, Transport::Remote(..))
    }

    /// Our name for one of its tools or prompts.
    pub(crate) fn qualify(&self, name: &str) -> String {
        match &self.naming {
            Naming::After(start) => format!("{start}{}", sanitize(name)),
            #[cfg(feature = "testing")]
            Naming::Verbatim => name.to_owned(),
        }
    }

    /// Whether the session that all callers share is ended when nobody uses it.
    pub(super) fn stops_when_idle(&self) -> bool {
        !self.is_per_caller() && (self.is_lazy || self.idle_timeout.is_some())
    }

    pub(super) fn max_idle_time(&self) -> Duration {
        self.idle_timeout.unwrap_or(Self::DEFAULT_IDLE_TIMEOUT)
    }

    /// The time limit of each phase of start-up.
    pub(super) fn phase_timeout(&self) -> Duration {
        self.startup_timeout
            .unwrap_or(self.timeout.max(Self::DEFAULT_TIMEOUT))
    }
}

// Only the name is shown, since the command, URL and headers may hold secrets.
impl std::fmt::Debug for McpServer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("McpServer")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
