//! How to reach one agent.

use std::time::Duration;

use crate::support::limits::{Limits, millis};
use crate::support::net::client::{Http, expand_headers, expand_url, without_secrets};
use crate::support::vars::Vars;
use crate::toolkit::Filter;
use crate::wire::a2a::{Binding, Dialect};

/// Another agent, by the URL of its card: an entry of the config's `agents`. A string converts into
/// one.
///
/// The URL and headers may hold variables such as `${TOKEN}`. Headers go only to the card's origin.
///
/// ```
/// use toolnexus::{Peer, Toolkit};
///
/// let peer = Peer::new("https://library.example/.well-known/agent-card.json").header("Authorization", "Bearer ${KEY}");
/// let builder = Toolkit::builder().peer(peer);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Peer {
    pub(crate) name: String,
    pub(crate) card: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) timeout: Duration,
    pub(crate) poll_every: Duration,
    pub(crate) enabled: bool,
    pub(crate) skills: Filter,
    pub(crate) vars: Vars,
    pub(crate) message_bytes: usize,
    /// The file and the line of its entry.
    #[cfg(feature = "config")]
    pub(crate) origin: String,
    /// Stands in for the network.
    pub(crate) http: Option<Http>,
    pub(super) binding: Option<Binding>,
    pub(super) dialect: Option<Dialect>,
    pub(super) tenant: Option<String>,
    pub(super) extensions: Vec<String>,
}

impl Peer {
    /// The agent whose card is at `card`, or at the well-known path below it.
    pub fn new(card: impl Into<String>) -> Self {
        let card = card.into();
        Self {
            name: without_secrets(&card),
            card,
            headers: Vec::new(),
            timeout: Duration::from_secs(300),
            poll_every: Duration::from_secs(1),
            enabled: true,
            skills: Filter::all(),
            vars: Vars::default(),
            message_bytes: Limits::default().message_bytes,
            #[cfg(feature = "config")]
            origin: String::new(),
            http: None,
            binding: None,
            dialect: None,
            tenant: None,
            extensions: Vec::new(),
        }
    }

    /// Sets its name in a toolkit's status, which is otherwise its URL. Its tools are named after
    /// its card.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    /// Adds a header to each request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets how long one operation, or one call of its tools, may take. The default is five
    /// minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: timeout.min(millis(u64::MAX)),
            ..self
        }
    }

    /// Sets the longest pause between two polls of a task. The default is one second.
    pub fn poll_every(self, pause: Duration) -> Self {
        Self {
            poll_every: pause.clamp(Duration::from_millis(1), millis(u64::MAX)),
            ..self
        }
    }

    /// Makes tools only of the skills whose ids pass `filter`.
    pub fn skills(self, filter: Filter) -> Self {
        Self {
            skills: filter,
            ..self
        }
    }

    /// Uses this binding, not the first that the card offers.
    pub fn binding(self, binding: Binding) -> Self {
        Self {
            binding: Some(binding),
            ..self
        }
    }

    /// Speaks this dialect, whatever the card suggests.
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self {
            dialect: Some(dialect),
            ..self
        }
    }

    /// Names a tenant in each request of 1.0, in place of the one on the card.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self {
            tenant: Some(tenant.into()),
            ..self
        }
    }

    /// Turns an extension on in each request.
    pub fn extension(mut self, uri: impl Into<String>) -> Self {
        self.extensions.push(uri.into());
        self
    }

    /// Expands everything once and contacts nothing, to find what would make the peer fail.
    pub(crate) fn verify(&self) -> Result<url::Url, String> {
        expand_headers(&self.headers, &self.vars).and(expand_url(&self.card, &self.vars))
    }
}

impl From<&str> for Peer {
    fn from(card: &str) -> Self {
        Self::new(card)
    }
}

impl From<String> for Peer {
    fn from(card: String) -> Self {
        Self::new(card)
    }
}

// Its URL and headers may hold secrets.
impl std::fmt::Debug for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Peer")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
