//! The settings of an endpoint.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::draft::Options;
use super::{Profile, ReasoningEffort};
use crate::support::limits::Limits;
use crate::support::net::client::{Http, given};
use crate::support::vars::Vars;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// The API that a server speaks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum), value(rename_all = "lower"))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Style {
    /// OpenAI's chat completions, and all that imitates it.
    #[default]
    OpenAi,
    /// Anthropic's messages.
    Anthropic,
    /// OpenAI's Responses.
    Responses,
}

/// A [`Provider`](crate::llm::Provider) that reaches a model over HTTP.
///
/// Without an [`api_key`](Self::api_key), it reads the usual environment variable of the provider
/// whose host the URL names, such as `OPENAI_API_KEY`. That key is also sent to a proxy that
/// `OPENAI_BASE_URL` or `ANTHROPIC_BASE_URL` names. Any other host is sent no key.
///
/// The host also chooses the [`Profile`], which says what the provider accepts in a request.
///
/// ```
/// use toolnexus::llm::{Endpoint, Style};
/// use toolnexus::Client;
///
/// let endpoint = Endpoint::new("https://llm.example/v1", Style::OpenAi, "large")
///     .api_key("${LLM_KEY}")
///     .temperature(0.0);
/// let client = Client::with_provider(endpoint);
/// ```
#[must_use]
pub struct Endpoint {
    pub(super) base_url: String,
    /// The style that has been set. Without one, the profile has it.
    pub(super) style: Option<Style>,
    /// The profile, once it has been set or chosen, with the corrections that it has needed.
    pub(super) profile: Mutex<Option<Arc<Profile>>>,
    pub(super) options: Options,
    pub(super) key: Option<SecretString>,
    pub(super) headers: Vec<(String, String)>,
    /// Members that are added to the body of each request, or removed from it if they are `null`.
    pub(super) fields: Map<String, Value>,
    pub(super) idle_timeout: Duration,
    /// The base URL, once its variables have been expanded.
    pub(super) url: OnceLock<Url>,
    pub(super) http: OnceLock<Http>,
    pub(super) proxy: Option<String>,
    pub(super) root_certificates: Option<String>,
    #[cfg(feature = "testing")]
    pub(crate) interceptor: Option<Arc<dyn super::Interceptor>>,
    pub(crate) vars: Vars,
    /// The size limit of one reply.
    pub(crate) message_bytes: usize,
}

impl Endpoint {
    /// Creates an endpoint for `model`, whose id is sent as it is given.
    ///
    /// The URL, the key and the headers may contain variables such as `${LLM_KEY}`. They are not
    /// expanded or checked until a request is sent.
    pub fn new(base_url: impl Into<String>, style: Style, model: impl Into<String>) -> Self {
        Self {
            style: Some(style),
            ..Self::at(base_url, model)
        }
    }

    /// Creates an endpoint for `model` that chooses its own style: `Anthropic` for Anthropic's
    /// host, and otherwise `OpenAi`, until the model refuses that and asks for `Responses`.
    pub fn at(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self {
            base_url: base_url.into(),
            style: None,
            profile: Mutex::default(),
            options: Options {
                model: model.into(),
                ..Options::default()
            },
            key: None,
            headers: Vec::new(),
            fields: Map::new(),
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            url: OnceLock::new(),
            http: OnceLock::new(),
            proxy: None,
            root_certificates: None,
            #[cfg(feature = "testing")]
            interceptor: None,
            vars: Vars::default(),
            message_bytes: Limits::default().message_bytes,
        }
    }

    /// Sets the API key. If it is empty, no key is sent.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self {
            key: Some(key.into().into()),
            ..self
        }
    }

    /// Adds a header to each request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets a member of each request's body, such as `seed`. A `null` value removes the
    /// member.
    pub fn field(mut self, name: impl Into<String>, value: Value) -> Self {
        self.fields.insert(name.into(), value);
        self
    }

    /// Limits the tokens of one reply. By default no limit is sent, except to Anthropic, which
    /// requires one and is sent 8,192, and more with a reasoning effort.
    pub fn max_output_tokens(mut self, tokens: u64) -> Self {
        self.options.max_output_tokens = Some(tokens);
        self
    }

    /// Sets the temperature. It is left out where the [profile](Profile::temperature) says that the
    /// provider would refuse it.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.options.temperature = Some(temperature);
        self
    }

    /// Sets how much the model reasons. By default the provider decides.
    pub fn reasoning_effort(mut self, effort: ReasoningEffort) -> Self {
        self.options.reasoning_effort = Some(effort);
        self
    }

    /// Sets the provider's habits, in place of those that the host of the URL has.
    pub fn profile(self, profile: Profile) -> Self {
        Self {
            profile: Mutex::new(Some(Arc::new(profile))),
            ..self
        }
    }

    /// Marks the tools, the system prompt and the transcript for Anthropic's prompt cache. This is
    /// off by default, and has no effect on the other styles.
    pub fn prompt_caching(mut self, on: bool) -> Self {
        self.options.uses_caching = on;
        self
    }

    /// Turns on the provider's strict mode, in which the arguments of a call always fit the tool's
    /// schema. It applies to each tool whose schema that mode can express, and is off by default.
    pub fn strict(mut self, on: bool) -> Self {
        self.options.is_strict = on;
        self
    }

    /// Sets how long the server may send nothing before the request fails with a transient error.
    /// The default is ten minutes.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self {
            idle_timeout: timeout,
            ..self
        }
    }

    /// Sends requests through the HTTP proxy at `url`, which may contain variables. By default they
    /// go through the one that `HTTPS_PROXY` or `HTTP_PROXY` names, unless they are for loopback.
    pub fn proxy(self, url: impl Into<String>) -> Self {
        Self {
            proxy: Some(url.into()),
            ..self
        }
    }

    /// Trusts the certificates in `pem`, such as that of a private CA, as well as the system's.
    pub fn root_certificates(self, pem: impl Into<String>) -> Self {
        Self {
            root_certificates: Some(pem.into()),
            ..self
        }
    }

    /// Sends requests through `client`, with its proxy, certificates and redirect policy. It
    /// replaces [`proxy`](Self::proxy) and [`root_certificates`](Self::root_certificates).
    ///
    /// toolnexus turns on none of reqwest's features for TLS. For `https`, turn one on in your own
    /// dependency on reqwest. Without one, each request fails and says so.
    pub fn http_client(self, client: reqwest::Client) -> Self {
        Self {
            http: Http::Given(client).into(),
            ..self
        }
    }

    /// Returns a builder with this crate's TLS and redirect settings, from which to build a client
    /// for [`http_client`](Self::http_client). With it, `rustls-no-provider` is enough for `https`.
    pub fn http_client_builder() -> reqwest::ClientBuilder {
        given::builder()
    }
}

// The URL and the headers may hold secrets.
impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Endpoint")
            .field("style", &self.style)
            .field("model", &self.options.model)
            .finish_non_exhaustive()
    }
}
