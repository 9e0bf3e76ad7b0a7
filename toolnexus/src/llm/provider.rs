//! What the loop needs of a model.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{Event, Message, Part, Role};
use crate::support::schema::Dialect;
use crate::tool::Tool;
use crate::toolkit::{Catalog, Declarations};

/// A model, over HTTP or in this process. Retries, limits and tool calls are the loop's job.
///
/// ```
/// use toolnexus::llm::{Completion, ModelError, ModelRequest, Provider, TextSink};
/// use toolnexus::{Client, async_trait};
///
/// struct Parrot;
///
/// #[async_trait]
/// impl Provider for Parrot {
///     async fn complete(&self, request: &ModelRequest, _: &mut TextSink) -> Result<Completion, ModelError> {
///         Ok(Completion::new([request.messages.last().map(|last| last.text()).unwrap_or_default()]))
///     }
/// }
///
/// let client = Client::with_provider(Parrot);
/// ```
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    /// Asks the model once. The future is dropped if the run is cancelled.
    ///
    /// A provider that can stream passes each piece of text to `text`, and returns the whole as
    /// well.
    async fn complete(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError>;

    /// The API that it speaks, such as `openai`, for traces.
    fn name(&self) -> &str {
        "custom"
    }

    /// The model's id, for metrics and traces.
    fn model(&self) -> &str {
        "unknown"
    }
}

/// One question to a model.
#[derive(Clone)]
#[non_exhaustive]
pub struct ModelRequest {
    /// The system prompt. It may be empty.
    pub system: String,
    /// The transcript so far. Every call in it has its result.
    pub messages: Vec<Message>,
    pub(super) catalog: Arc<Catalog>,
}

impl ModelRequest {
    /// The tools on offer.
    pub fn tools(&self) -> &[Arc<dyn Tool>] {
        self.catalog.tools()
    }

    /// The same in the shape of one provider.
    pub fn declarations(&self, dialect: Dialect) -> Arc<Declarations> {
        self.catalog.declarations(dialect)
    }
}

impl std::fmt::Debug for ModelRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut request = f.debug_struct("ModelRequest");
        request
            .field("system", &self.system)
            .field("messages", &self.messages)
            .field("tools", &self.tools())
            .finish()
    }
}

/// Where a provider passes text as it arrives.
#[derive(Debug)]
pub struct TextSink {
    pub(super) events: Option<mpsc::Sender<Event>>,
    pub(super) used: bool,
}

impl TextSink {
    /// Whether anyone is reading. If not, a provider need not stream.
    pub fn is_wanted(&self) -> bool {
        self.events.is_some()
    }

    /// Passes on a piece of text, and waits if the reader is behind.
    pub async fn send(&mut self, text: &str) {
        if let Some(events) = self.events.as_ref().filter(|_| !text.is_empty()) {
            self.used = true;
            let _ = events.send(Event::Text(text.to_owned())).await;
        }
    }
}

/// A model's reply.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Completion {
    /// Its text, reasoning and calls.
    pub message: Message,
    /// What it cost.
    pub usage: Usage,
    /// Whether the token limit ended it. A call at its end is then never run.
    pub cut_off: bool,
}

impl Completion {
    /// A whole reply of these parts.
    pub fn new<T: Into<Part>>(parts: impl IntoIterator<Item = T>) -> Self {
        let message = Message::new(Role::Assistant, parts.into_iter().map(Into::into).collect());
        Self {
            message,
            usage: Usage::default(),
            cut_off: false,
        }
    }
}

/// Tokens used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// All the tokens sent, cached or not.
    pub input_tokens: u64,
    /// All the tokens made, reasoning included.
    pub output_tokens: u64,
    /// Those of the input that were read from the provider's cache.
    pub cached_tokens: u64,
    /// Those of the input that were written to it.
    pub cache_write_tokens: u64,
}

impl Usage {
    /// Input and output together.
    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cache_write_tokens = self
            .cache_write_tokens
            .saturating_add(more.cache_write_tokens);
    }
}

/// A model gave no reply. The message holds no key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub(super) message: String,
    pub(super) status: Option<u16>,
    transient: bool,
    retry_after: Option<Duration>,
}

impl ModelError {
    /// A failure that asking again would not cure.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            status: None,
            transient: false,
            retry_after: None,
        }
    }

    /// A failure that may pass, with the wait that the provider asked for, if any.
    pub fn transient(message: impl Into<String>, retry_after: Option<Duration>) -> Self {
        Self {
            transient: true,
            retry_after,
            ..Self::new(message)
        }
    }

    /// The HTTP status, if the provider refused the request.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// Whether it may pass.
    pub fn is_transient(&self) -> bool {
        self.transient
    }

    /// How long the provider asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}
