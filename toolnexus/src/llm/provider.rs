//! What the loop needs of a model.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::{Event, Message, ModelError, Part, Role, Usage};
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
