//! A tool for each operation of an OpenAPI 3.0 or 3.1 document.

mod document;
mod operations;
mod schemas;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::sources::http::DEFAULT_TIMEOUT;
use crate::support::error::Error;
use crate::support::limits::Limits;
use crate::support::vars::Vars;
use crate::tool::{Source, Tool};
use crate::toolkit::{Connected, Filter, Toolkit};

/// An API whose operations become tools called `{name}_{operationId}`. In a config file these stand
/// under `toolnexus.openapi`.
///
/// ```
/// use toolnexus::{OpenApi, Toolkit};
///
/// let shop = OpenApi::new("shop", "https://shop.example/openapi.json").credential("apiKey", "${SHOP_KEY}").tags(["orders"]);
/// let builder = Toolkit::builder().openapi(shop);
/// ```
#[derive(Clone)]
#[must_use]
pub struct OpenApi {
    pub(crate) name: String,
    document: Document,
    base_url: Option<String>,
    headers: Vec<(String, String)>,
    credentials: BTreeMap<String, String>,
    tags: Vec<String>,
    tools: Filter,
    timeout: Duration,
    pub(crate) vars: Vars,
}

#[derive(Clone)]
enum Document {
    /// A URL or a path, which may hold variables.
    At(String),
    Given(Arc<Value>),
}

/// What came of a document.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    /// A tool for each operation that can be served.
    pub tools: Vec<Arc<dyn Tool>>,
    /// Each of the others, with the reason.
    pub skipped: Vec<String>,
}

impl OpenApi {
    /// The API of the JSON or YAML document at a URL or a path.
    pub fn new(name: impl Into<String>, document: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            document: Document::At(document.into()),
            base_url: None,
            headers: Vec::new(),
            credentials: BTreeMap::new(),
            tags: Vec::new(),
            tools: Filter::all(),
            timeout: DEFAULT_TIMEOUT,
            vars: Vars::default(),
        }
    }

    /// The API of a document that is at hand.
    pub fn from_value(name: impl Into<String>, document: Value) -> Self {
        Self {
            document: Document::Given(document.into()),
            ..Self::new(name, "")
        }
    }

    /// Sends each request here, and not to the document's `servers`.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self {
            base_url: Some(url.into()),
            ..self
        }
    }

    /// Adds a header to each request. Variables in it are expanded for each call.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Gives the secret for one of the document's security schemes: a key, a token, or
    /// `user:password`. It may hold variables, and goes only to the operations that ask for that
    /// scheme.
    pub fn credential(mut self, scheme: impl Into<String>, secret: impl Into<String>) -> Self {
        self.credentials.insert(scheme.into(), secret.into());
        self
    }

    /// Takes only the operations that have one of these tags.
    pub fn tags<T: Into<String>>(self, tags: impl IntoIterator<Item = T>) -> Self {
        Self {
            tags: tags.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Takes only the operations whose ids pass `filter`.
    pub fn tools(self, filter: Filter) -> Self {
        Self {
            tools: filter,
            ..self
        }
    }

    /// Sets the time for one call, and for fetching the document. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Reads the document, and gives its tools with no toolkit.
    pub async fn import(&self) -> Result<Imported, Error> {
        let imported = self.import_within(Limits::default().message_bytes).await;
        imported
            .map(|(imported, _)| imported)
            .map_err(|cause| Error::setup(format!("the API `{}`: {cause}", self.name)))
    }

    /// Gives also the document's version of OpenAPI.
    async fn import_within(&self, limit: usize) -> Result<(Imported, String), String> {
        let importing = async {
            let (fetched, api) = (self.fetch().await?, self.clone());
            let reading = tokio::task::spawn_blocking(move || {
                let (origin, bytes) = fetched.unzip();
                let (root, version) = api.parse(bytes)?;
                Ok((
                    operations::import(&api, &root, origin.as_ref(), limit)?,
                    version,
                ))
            });
            reading.await.map_err(|error| error.to_string())?
        };
        importing
            .await
            .map_err(|cause: String| self.vars.redact(&cause))
    }
}

impl Toolkit {
    /// Adds an API, in place of one of the same name. Its document is read in the background, again
    /// and again until that works, and [`ready`](Self::ready) waits for the first attempt.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn add_openapi(&self, api: OpenApi) {
        let limit = self.settings().limits.message_bytes;
        self.attach(&api.name.clone(), Source::OpenApi, true, move |link| {
            let api = api.clone();
            link.connect_once(move || {
                let api = api.clone();
                async move {
                    let (Imported { tools, skipped }, version) = api.import_within(limit).await?;
                    Ok(Connected {
                        tools,
                        skipped,
                        protocol: format!("OpenAPI {version}"),
                        ..Connected::default()
                    })
                }
            })
        });
    }
}

// Its URLs, headers and credentials may hold secrets.
impl std::fmt::Debug for OpenApi {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("OpenApi").field(&self.name).finish()
    }
}
