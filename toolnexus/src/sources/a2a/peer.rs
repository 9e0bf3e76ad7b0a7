//! The settings of one A2A peer.

use std::time::Duration;

use crate::auth::{Caller, KeySource};
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::limits::{Limits, millis};
use crate::support::messages::quoted;
use crate::support::net::client::{Http, expand_headers, expand_url, without_secrets};
use crate::support::vars::Vars;
use crate::toolkit::Filter;
use crate::wire::a2a::{Binding, Dialect, paths};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(1);
const KEY_HASH_BYTES: usize = 8;

/// Another A2A agent, identified by the URL of its card.
///
/// It corresponds to an entry of `agents` in a config file. A string converts into a peer with the
/// default settings.
///
/// The URL and headers may contain variables such as `${TOKEN}`. The headers are sent only to the
/// origin of the card.
///
/// ```
/// use toolnexus::{Peer, Toolkit};
///
/// let peer = Peer::new("https://library.example/.well-known/agent-card.json")
///     .header("Authorization", "Bearer ${KEY}");
/// let builder = Toolkit::builder().peer(peer);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Peer {
    pub(crate) name: String,
    /// The URL of the card, before its variables are expanded.
    pub(crate) card: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) timeout: Duration,
    pub(crate) poll_every: Duration,
    pub(crate) enabled: bool,
    pub(crate) skills: Filter,
    pub(crate) vars: Vars,
    pub(crate) message_bytes: usize,
    /// The file and line of its entry in the config.
    #[cfg(feature = "config")]
    pub(crate) origin: String,
    /// Replaces the network, so that a test can reach an agent in the same process.
    pub(crate) http: Option<Http>,
    pub(super) binding: Option<Binding>,
    pub(super) dialect: Option<Dialect>,
    pub(super) tenant: Option<String>,
    pub(crate) extensions: Vec<String>,
    /// The keys that may sign its card, before their variables are expanded.
    pub(crate) card_keys: Vec<String>,
    /// The path below `/a2a/` at which it is served as an agent, if it is.
    pub(crate) served_path: Option<String>,
}

impl Peer {
    /// Describes the agent whose card is at the URL `card`, or at the well-known path below it.
    pub fn new(card: impl Into<String>) -> Self {
        let card = card.into();
        Self {
            name: without_secrets(&card),
            card,
            headers: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            poll_every: DEFAULT_POLL_INTERVAL,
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
            card_keys: Vec::new(),
            served_path: None,
        }
    }

    /// Sets the peer's name in a toolkit's status. The default is its URL.
    ///
    /// This does not affect the names of its tools, which start with the name on its card.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..self
        }
    }

    /// Adds a header to each request to the card's origin.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets how long one operation, or one call of its tools, may take. The default is five
    /// minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: timeout.min(longest_duration()),
            ..self
        }
    }

    /// Sets the longest interval between two polls of a task. The default is one second.
    pub fn poll_every(self, pause: Duration) -> Self {
        Self {
            poll_every: pause.clamp(MIN_POLL_INTERVAL, longest_duration()),
            ..self
        }
    }

    /// Makes tools of only those skills whose ids pass `filter`. By default every skill becomes a
    /// tool.
    pub fn skills(self, filter: Filter) -> Self {
        Self {
            skills: filter,
            ..self
        }
    }

    /// Requires this binding. By default the first one that the card offers is used.
    pub fn binding(self, binding: Binding) -> Self {
        Self {
            binding: Some(binding),
            ..self
        }
    }

    /// Forces this dialect. By default the dialect is chosen from the card.
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self {
            dialect: Some(dialect),
            ..self
        }
    }

    /// Sets the tenant for each A2A 1.0 request. The default is the tenant on the card, if any.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self {
            tenant: Some(tenant.into()),
            ..self
        }
    }

    /// Activates the extension with this URI in each request.
    pub fn extension(mut self, uri: impl Into<String>) -> Self {
        self.extensions.push(uri.into());
        self
    }

    /// Requires that the peer's card is signed by `key`, or by another key that is given in this
    /// way. By default signatures are not checked.
    ///
    /// The key is a public key in PEM, the JSON of a JSON Web Key or of a set of them, or the
    /// `https` URL of such a set. It may contain variables such as `{file:library.pub}`. A card
    /// with no valid signature is not used, whenever it is read.
    pub fn verify_card_with(mut self, key: impl Into<String>) -> Self {
        self.card_keys.push(key.into());
        self
    }

    /// Also serves the peer as an agent at `/a2a/{path}`, in each app that serves the toolkit over
    /// A2A. Slashes at either end are ignored.
    ///
    /// The agent has a card of its own, and is behind the app's authentication and its access rules
    /// for agents. Each of its tasks is relayed to the peer.
    pub fn serve_at(self, path: impl Into<String>) -> Self {
        Self {
            served_path: Some(path.into().trim_matches('/').to_owned()),
            ..self
        }
    }

    /// The name under which a conversation keeps an id that this peer has given for `caller`.
    /// `what` is the kind of id.
    pub(crate) fn key_of(&self, what: &str, caller: &Caller) -> String {
        let json = to_json(&(what, caller.name(), &self.name, &self.card, &self.tenant));
        fingerprint(&[json.as_bytes()], KEY_HASH_BYTES)
    }

    /// Returns the sources of the keys that may sign the card.
    pub(super) fn key_sources(&self) -> Result<Vec<KeySource>, String> {
        let read = |template: &String| {
            let text = self.vars.expand(template);
            let source = text.map_err(|error| error.to_string());
            source
                .and_then(|text| KeySource::parse(&text))
                .map_err(|cause| format!("a key for its card cannot be used: {cause}"))
        };
        self.card_keys.iter().map(read).collect()
    }

    /// Reads the files that the headers name.
    pub(super) async fn refresh_headers(&self) {
        self.vars
            .refresh(self.headers.iter().map(|(_, value)| value))
            .await;
    }

    /// Checks the settings by expanding their variables, without contacting the peer. Returns the
    /// URL of the card.
    pub(crate) fn verify(&self) -> Result<url::Url, String> {
        if let Some(path) = &self.served_path
            && !paths::is_usable(path)
        {
            return Err(format!(
                "it cannot be served at the path {}, which is empty or reserved; give it another",
                quoted(path)
            ));
        }
        self.key_sources()?;
        let headers = expand_headers(&self.headers, &self.vars);
        let url = expand_url(&self.card, &self.vars);
        headers.and(url)
    }
}

/// The longest duration that is safe to add to an instant.
fn longest_duration() -> Duration {
    millis(u64::MAX)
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

// Only the name is shown, since the URL and headers may hold secrets.
impl std::fmt::Debug for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Peer")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
