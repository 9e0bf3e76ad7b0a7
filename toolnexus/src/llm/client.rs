//! The client, which holds the settings of the model loop.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;

use super::model::Model;
use super::store::Conversations;
use super::{
    Budget, ConversationStore, MemoryConversations, Message, ModelHooks, Price, Provider,
    ToolChoice,
};
use crate::auth::Scope;
use crate::support::error::StoreError;
use crate::tool::{Answer, Request};
use crate::toolkit::{ToolHooks, ToolSearch};

const DEFAULT_MAX_TURNS: u32 = 10;
const DEFAULT_MAX_DEPTH: usize = 3;
const DEFAULT_RETRIES: u32 = 2;
const DEFAULT_PARALLEL_CALLS: usize = 8;
const DEFAULT_OUTPUT_CHARS: usize = 100_000;
const MIN_COMPACTION_TOKENS: usize = 100;

/// Runs a model with the tools of a toolkit until it answers.
///
/// Clones are cheap, and share their conversations.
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
    pub(super) model: Model,
    pub(super) fallbacks: Vec<Model>,
    pub(super) conversations: Arc<Conversations>,
    /// Whether the program has chosen the store, with [`Self::store`].
    has_own_store: bool,
    pub(super) system: Arc<str>,
    pub(super) max_turns: u32,
    /// The limits of one run on cost, tokens and tool calls.
    pub(super) budget: Budget,
    pub(super) tool_choice: ToolChoice,
    pub(super) timeout: Option<Duration>,
    pub(super) max_depth: usize,
    pub(super) search: ToolSearch,
    pub(super) has_code_mode: bool,
    pub(super) compact_above: Option<usize>,
    pub(super) parallel_calls: usize,
    pub(super) output_chars: usize,
    pub(super) model_hooks: Vec<Arc<dyn ModelHooks>>,
    pub(super) tool_hooks: Vec<Arc<dyn ToolHooks>>,
    pub(super) wait_for: Option<Arc<WaitFor>>,
}

/// A callback that gets a person's answer to a tool's question.
type WaitFor = dyn Fn(Request) -> BoxFuture<'static, Answer> + Send + Sync;

impl Client {
    /// Creates a client for `model` at an HTTP endpoint.
    ///
    /// To set an API key, headers or other options, build an [`Endpoint`](super::Endpoint) and pass
    /// it to [`with_provider`](Self::with_provider).
    #[cfg(feature = "client")]
    pub fn new(base_url: impl Into<String>, style: super::Style, model: impl Into<String>) -> Self {
        Self::with_provider(super::Endpoint::new(base_url, style, model))
    }

    /// Creates a client for any [`Provider`], with the default settings.
    pub fn with_provider(provider: impl Provider) -> Self {
        Self {
            model: Model {
                provider: Arc::new(provider),
                price: None,
                retries: DEFAULT_RETRIES,
            },
            fallbacks: Vec::new(),
            conversations: Conversations::new(MemoryConversations::default()),
            has_own_store: false,
            system: Arc::default(),
            max_turns: DEFAULT_MAX_TURNS,
            budget: Budget::new(),
            tool_choice: ToolChoice::Auto,
            timeout: None,
            max_depth: DEFAULT_MAX_DEPTH,
            search: ToolSearch::default(),
            has_code_mode: false,
            compact_above: None,
            parallel_calls: DEFAULT_PARALLEL_CALLS,
            output_chars: DEFAULT_OUTPUT_CHARS,
            model_hooks: Vec::new(),
            tool_hooks: Vec::new(),
            wait_for: None,
        }
    }

    /// Sets the system prompt, which is empty by default. The catalogue of the toolkit's skills is
    /// appended to it.
    pub fn system(self, prompt: impl AsRef<str>) -> Self {
        Self {
            system: prompt.as_ref().into(),
            ..self
        }
    }

    /// Sets how many replies the model may give in one run, including those of the agents that the
    /// run delegates to. The default is 10.
    pub fn max_turns(self, turns: u32) -> Self {
        Self {
            max_turns: turns,
            ..self
        }
    }

    /// Stops a run before its next turn once it has used this many tokens, input and output
    /// together. By default there is no limit.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self {
            budget: self.budget.tokens(tokens),
            ..self
        }
    }

    /// Stops a run before its next turn once it has cost this much. Its model, each fallback and
    /// the models of the agents that it delegates to then need a [`price`](Self::price).
    pub fn max_cost(self, amount: f64) -> Self {
        Self {
            budget: self.budget.cost(amount),
            ..self
        }
    }

    /// Stops a run whose model would make more than this many calls, including those of the agents
    /// that it delegates to. If the calls of a reply do not all fit, none of them runs.
    pub fn max_tool_calls(self, calls: u32) -> Self {
        Self {
            budget: self.budget.tool_calls(calls),
            ..self
        }
    }

    /// Sets what this client's own model costs. A [fallback](Self::fallback) has its own price.
    pub fn price(mut self, price: Price) -> Self {
        self.model.price = Some(price);
        self
    }

    /// Adds a model that is asked when those before it are down or limited, or cannot read a file
    /// of the prompt. Each request starts with the first model again.
    ///
    /// Only the provider, the [`price`](Self::price), the [`retries`](Self::retries) and the
    /// fallbacks of `other` are used. No fallback is asked once text has been streamed.
    pub fn fallback(mut self, other: Self) -> Self {
        self.fallbacks.push(other.model);
        self.fallbacks.extend(other.fallbacks);
        self
    }

    /// Sets whether the model must call a tool. By default the model decides.
    pub fn tool_choice(self, tool_choice: ToolChoice) -> Self {
        Self {
            tool_choice,
            ..self
        }
    }

    /// Stops a run after this long, including the time spent in [`wait_for`](Self::wait_for). By
    /// default there is no limit.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// Sets how deeply delegations to other agents may be nested. The default is 3.
    pub fn max_depth(self, levels: usize) -> Self {
        Self {
            max_depth: levels,
            ..self
        }
    }

    /// Sets when the model is given a tool search instead of all the tools. By default that happens
    /// above 100 tools.
    pub fn tool_search(self, search: ToolSearch) -> Self {
        Self { search, ..self }
    }

    /// Offers the model the tool `run_code`, with which it calls the other tools from a script. See
    /// [`Toolkit::with_code_mode`](crate::Toolkit::with_code_mode).
    ///
    /// Each call of a script counts towards [`max_tool_calls`](Self::max_tool_calls).
    #[cfg(feature = "code")]
    pub fn code_mode(self) -> Self {
        Self {
            has_code_mode: true,
            ..self
        }
    }

    /// Has the model summarise the older part of a transcript that has grown past about this many
    /// tokens. The summary replaces that part, in a stored conversation too.
    ///
    /// Compaction is off by default. A value below 100 counts as 100.
    pub fn compact_above(self, tokens: usize) -> Self {
        Self {
            compact_above: Some(tokens.max(MIN_COMPACTION_TOKENS)),
            ..self
        }
    }

    /// Sets how many times a request is retried after a transient failure. The default is 2.
    pub fn retries(mut self, retries: u32) -> Self {
        self.model.retries = retries;
        self
    }

    /// Sets how many calls of one turn run concurrently. The default is 8, and the minimum is 1.
    pub fn parallel_calls(self, calls: usize) -> Self {
        Self {
            parallel_calls: calls.max(1),
            ..self
        }
    }

    /// Sets how many characters of a tool result the model sees at once. The default is 100,000.
    /// The model is given the tool `read_output` to read the rest of a longer result.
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

    /// Passes the questions that tools ask to `ask`, one at a time, so that a run is never left
    /// pending.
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

    /// The client's own model, followed by its fallbacks.
    pub(super) fn models(&self) -> impl Iterator<Item = &Model> + Clone {
        std::iter::once(&self.model).chain(&self.fallbacks)
    }

    /// Whether one of the models can read files of this media type.
    pub(crate) fn accepts(&self, media_type: &str) -> bool {
        self.models()
            .any(|model| model.provider.accepts(media_type))
    }

    pub(super) fn binds_reasoning(&self) -> bool {
        self.models().any(|model| model.provider.binds_reasoning())
    }

    /// The tool that each run must start with, if there is one.
    pub(crate) fn forced_tool(&self) -> Option<&String> {
        match &self.tool_choice {
            ToolChoice::Tool(name) => Some(name),
            _ => None,
        }
    }

    pub(crate) fn limits_cost(&self) -> bool {
        self.budget.cost.is_some()
    }

    /// Fails unless each of the models has a price, without which no limit on cost could hold.
    pub(crate) fn check_prices(&self) -> Result<(), String> {
        match self.models().find(|model| model.price.is_none()) {
            Some(model) => Err(format!(
                "the cost is limited, but the model `{}` has no price; \
                 set `price` beside its `model`, or call `Client::price`",
                model.id()
            )),
            None => Ok(()),
        }
    }

    /// Whether the program has chosen where the conversations are kept.
    pub(crate) fn has_own_store(&self) -> bool {
        self.has_own_store
    }

    /// Uses `conversations`, unless the program has chosen a store.
    pub(crate) fn with_default_conversations(self, conversations: Arc<Conversations>) -> Self {
        if self.has_own_store {
            self
        } else {
            Self {
                conversations,
                ..self
            }
        }
    }

    /// The store that holds this client's conversations.
    pub fn conversations(&self) -> &dyn ConversationStore {
        &*self.conversations.store
    }

    /// Loads the transcript of the anonymous caller's conversation `id`. It is empty for an unknown
    /// id.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    pub async fn messages(&self, id: &str) -> Result<Vec<Message>, StoreError> {
        self.conversations().load(&Scope::default(), id).await
    }

    /// Returns a copy of this client for an agent. The agent's instructions are appended to the
    /// system prompt, and questions go to the agent's caller instead of to `wait_for`.
    pub(crate) fn for_agent(&self, instructions: &str) -> Self {
        Self {
            wait_for: None,
            ..self.clone()
        }
        .system(join_paragraphs([&self.system, instructions]))
    }

    /// Returns a copy of this client for a member of an agent's team, without the system prompt,
    /// the tool choice and the tool hooks. The toolkit that calls the member already has those
    /// hooks.
    pub(crate) fn for_member(&self) -> Self {
        Self {
            tool_hooks: Vec::new(),
            tool_choice: ToolChoice::Auto,
            ..self.clone()
        }
        .system("")
    }
}

/// Joins the texts that are not blank, with an empty line between them.
pub(super) fn join_paragraphs<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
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
