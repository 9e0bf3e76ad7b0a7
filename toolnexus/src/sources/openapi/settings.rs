//! The settings of one API.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::sources::http::ClientCredentials;
use crate::sources::http::operation::DEFAULT_TIMEOUT;
use crate::sources::http::target::HeaderSettings;
use crate::support::vars::Vars;
use crate::toolkit::Filter;

/// An API with an OpenAPI 3 or Swagger 2 document, whose operations become tools named
/// `{name}_{operationId}`.
///
/// It corresponds to an entry of `toolnexus.openapi` in a config file.
///
/// ```
/// use toolnexus::{OpenApi, Toolkit};
///
/// let shop = OpenApi::new("shop", "https://shop.example/openapi.json")
///     .credential("apiKey", "${SHOP_KEY}")
///     .tags(["orders"]);
/// let builder = Toolkit::builder().openapi(shop);
/// ```
#[derive(Clone)]
#[must_use]
pub struct OpenApi {
    pub(crate) name: String,
    pub(super) document: Document,
    pub(super) base_url: Option<String>,
    pub(super) headers: HeaderSettings,
    /// The secret for each security scheme, by the scheme's name.
    pub(super) credentials: BTreeMap<String, String>,
    /// The OAuth client for each security scheme, by the scheme's name.
    pub(super) clients: BTreeMap<String, ClientCredentials>,
    pub(super) tags: Vec<String>,
    pub(super) tools: Filter,
    pub(super) timeout: Duration,
    pub(crate) vars: Vars,
}

#[derive(Clone)]
pub(super) enum Document {
    /// A URL or a path, which may contain variables.
    Location(String),
    Inline(Arc<Value>),
}

impl OpenApi {
    /// Describes the API whose JSON or YAML document is at the URL or path `document`.
    ///
    /// The location may contain variables such as `${HOST}`.
    pub fn new(name: impl Into<String>, document: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            document: Document::Location(document.into()),
            base_url: None,
            headers: HeaderSettings::default(),
            clients: BTreeMap::new(),
            credentials: BTreeMap::new(),
            tags: Vec::new(),
            tools: Filter::all(),
            timeout: DEFAULT_TIMEOUT,
            vars: Vars::default(),
        }
    }

    /// Describes an API whose document is already in memory. It cannot refer to other files.
    pub fn from_value(name: impl Into<String>, document: Value) -> Self {
        Self {
            document: Document::Inline(document.into()),
            ..Self::new(name, "")
        }
    }

    /// Sets the base URL of every request. By default it comes from the document's `servers`.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self {
            base_url: Some(url.into()),
            ..self
        }
    }

    /// Adds a header to each request. Variables in it are expanded for each call.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.own.push((name.into(), value.into()));
        self
    }

    /// Forwards the header `name` from a caller's HTTP request. By default none is forwarded.
    ///
    /// If a configured header or an operation's credential has that name, a caller over HTTP who
    /// leaves the header out is refused.
    pub fn forward_header(mut self, name: impl Into<String>) -> Self {
        self.headers.forwarded.push(name.into());
        self
    }

    /// Shows the header `name` of a response in the result, as if every operation declared it.
    pub fn response_header(mut self, name: impl Into<String>) -> Self {
        self.headers.shown.push(name.into());
        self
    }

    /// Sets the secret for one of the document's security schemes: a key, a token, or
    /// `user:password`. For an OAuth scheme with the client credentials flow, `id:secret` is
    /// exchanged for tokens at the scheme's `tokenUrl`.
    ///
    /// The secret may contain variables. It is sent only with the operations that ask for that
    /// scheme.
    pub fn credential(mut self, scheme: impl Into<String>, secret: impl Into<String>) -> Self {
        self.credentials.insert(scheme.into(), secret.into());
        self
    }

    /// Sets the OAuth client for one of the document's security schemes. The operations that ask
    /// for that scheme are sent a bearer token which is fetched for this client.
    pub fn client_credentials(
        mut self,
        scheme: impl Into<String>,
        client: ClientCredentials,
    ) -> Self {
        self.clients.insert(scheme.into(), client);
        self
    }

    /// Imports only the operations that have one of these tags. By default tags are ignored.
    pub fn tags<T: Into<String>>(self, tags: impl IntoIterator<Item = T>) -> Self {
        Self {
            tags: tags.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Imports only the operations whose ids pass `filter`. By default all are imported.
    pub fn tools(self, filter: Filter) -> Self {
        Self {
            tools: filter,
            ..self
        }
    }

    /// Sets the timeout of each call, and of fetching the document. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Whether a request may carry a secret, of the program or of a caller.
    pub(super) fn has_secrets(&self) -> bool {
        !self.headers.own.is_empty()
            || !self.headers.forwarded.is_empty()
            || !self.credentials.is_empty()
            || !self.clients.is_empty()
    }
}

// Only the name is shown, since the URLs, headers and credentials may hold secrets.
impl std::fmt::Debug for OpenApi {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("OpenApi").field(&self.name).finish()
    }
}
