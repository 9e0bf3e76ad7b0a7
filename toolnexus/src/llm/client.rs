//! The settings of the loop, and the ways to start it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;

use super::store::Conversations;
use super::{ConversationStore, MemoryConversations, Message, ModelHooks, Provider};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tool::{Answer, Request};
use crate::toolkit::{ToolHooks, ToolSearch};

/// Drives a model against a toolkit. Clones are cheap, and share their conversations.
///
/// ```no_run
/// use toolnexus::{Client, Toolkit, llm::Style};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let toolkit = Toolkit::builder().discover().build().await?;
/// let client = Client::new("http://127.0.0.1:11434/v1", Style::OpenAi, "qwen3");
/// println!("{}", client.run("What is 2 + 40?", &toolkit).await?.text);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Client {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) conversations: Arc<Conversations>,
    /// The program has chosen where they are kept.
    has_own_store: bool,
    pub(super) system: Arc<str>,
    pub(super) max_turns: u32,
    pub(super) max_tokens: u64,
    pub(super) timeout: Option<Duration>,
    pub(super) max_depth: usize,
    pub(super) search: ToolSearch,
    pub(super) compact_above: Option<usize>,
    pub(super) retries: u32,
    pub(super) parallel_calls: usize,
    pub(super) output_chars: usize,
    pub(super) model_hooks: Vec<Arc<dyn ModelHooks>>,
    pub(super) tool_hooks: Vec<Arc<dyn ToolHooks>>,
    pub(super) wait_for: Option<Arc<WaitFor>>,
}

type WaitFor = dyn Fn(Request) -> BoxFuture<'static, Answer> + Send + Sync;

impl Client {
    /// A client of the model `model` at an HTTP endpoint. For a key, headers and the like, build an
    /// [`Endpoint`](super::Endpoint) and pass it to [`with_provider`](Self::with_provider).
    #[cfg(feature = "client")]
    pub fn new(base_url: impl Into<String>, style: super::Style, model: impl Into<String>) -> Self {
        Self::with_provider(super::Endpoint::new(base_url, style, model))
    }

    /// A client of any provider.
    pub fn with_provider(provider: impl Provider) -> Self {
        Self {
            provider: Arc::new(provider),
            conversations: Conversations::new(MemoryConversations::default()),
            has_own_store: false,
            system: Arc::default(),
            max_turns: 10,
            max_tokens: u64::MAX,
            timeout: None,
            max_depth: 3,
            search: ToolSearch::default(),
            compact_above: None,
            retries: 2,
            parallel_calls: 8,
            output_chars: 100_000,
            model_hooks: Vec::new(),
            tool_hooks: Vec::new(),
            wait_for: None,
        }
    }

    /// Sets the system prompt. The catalogue of the toolkit's skills follows it.
    pub fn system(self, prompt: impl AsRef<str>) -> Self {
        Self {
            system: prompt.as_ref().into(),
            ..self
        }
    }

    /// Sets how often the model may reply in one run, its delegations included. The default is 10.
    pub fn max_turns(self, turns: u32) -> Self {
        Self {
            max_turns: turns,
            ..self
        }
    }

    /// Starts no further turn once a run has used this many tokens, input and output together.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self {
            max_tokens: tokens,
            ..self
        }
    }

    /// Stops a run after this long, waits for a person included.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// Sets how deep agents may delegate within one another. The default is 3.
    pub fn max_depth(self, levels: usize) -> Self {
        Self {
            max_depth: levels,
            ..self
        }
    }

    /// Sets when the model is given a search in place of the tools. By default that is above 100
    /// tools.
    pub fn tool_search(self, search: ToolSearch) -> Self {
        Self { search, ..self }
    }

    /// Has the model sum up the older part of a transcript that has grown past about this many
    /// tokens. The summary takes the place of that part, in a stored conversation too.
    pub fn compact_above(self, tokens: usize) -> Self {
        Self {
            compact_above: Some(tokens.max(100)),
            ..self
        }
    }

    /// Sets how often a request is repeated after a failure that may pass. The default is 2.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Sets how many calls of one turn run at once. The default is 8.
    pub fn parallel_calls(self, calls: usize) -> Self {
        Self {
            parallel_calls: calls.max(1),
            ..self
        }
    }

    /// Sets how many characters of a result the model sees at once. The default is 100,000.
    /// For the rest it is given the tool `read_output`.
    pub fn output_chars(self, chars: usize) -> Self {
        Self {
            output_chars: chars.max(1),
            ..self
        }
    }

    /// Adds hooks around each exchange with the model.
    pub fn model_hooks(mut self, hooks: impl ModelHooks) -> Self {
        self.model_hooks.push(Arc::new(hooks));
        self
    }

    /// Adds hooks around each call that the model makes.
    pub fn tool_hooks(mut self, hooks: impl ToolHooks) -> Self {
        self.tool_hooks.push(Arc::new(hooks));
        self
    }

    /// Puts the questions of tools to `ask`, one at a time, so that a run is never left pending.
    pub fn wait_for<F: Future<Output = Answer> + Send + 'static>(
        self,
        ask: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self {
        Self {
            wait_for: Some(Arc::new(move |request| ask(request).boxed())),
            ..self
        }
    }

    /// Keeps conversations in `store` instead of in memory.
    pub fn store(self, store: impl ConversationStore) -> Self {
        Self {
            conversations: Conversations::new(store),
            has_own_store: true,
            ..self
        }
    }

    /// Whether the program has chosen where the conversations are kept.
    pub(crate) fn has_own_store(&self) -> bool {
        self.has_own_store
    }

    /// Uses these conversations, unless the program has chosen a store.
    pub(crate) fn or_conversations(self, conversations: Arc<Conversations>) -> Self {
        if self.has_own_store {
            self
        } else {
            Self {
                conversations,
                ..self
            }
        }
    }

    /// Where conversations are kept.
    pub fn conversations(&self) -> &dyn ConversationStore {
        &*self.conversations.store
    }

    /// The stored transcript of the anonymous caller's conversation `id`.
    pub async fn messages(&self, id: &str) -> Result<Vec<Message>, StoreError> {
        self.conversations().load(&Scope::default(), id).await
    }

    /// This client as one agent uses it: with its instructions added, and its questions left to its
    /// caller.
    pub(crate) fn for_agent(&self, instructions: &str) -> Self {
        Self {
            wait_for: None,
            ..self.clone()
        }
        .system(paragraphs([&self.system, instructions]))
    }

    /// This client as a member of its team uses it. The toolkit that calls the member has its tool
    /// hooks already.
    pub(crate) fn for_member(&self) -> Self {
        Self {
            tool_hooks: Vec::new(),
            ..self.clone()
        }
        .system("")
    }
}

pub(super) fn paragraphs<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts
        .into_iter()
        .filter(|text| !text.trim().is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client")
            .field("max_turns", &self.max_turns)
            .finish_non_exhaustive()
    }
}
