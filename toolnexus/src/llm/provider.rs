//! The trait through which the loop reaches a model, with its request and reply types.
//!
//! A provider makes one request and returns one reply. Retries, budgets, tool calls and replay stay
//! in the loop, so that they work in the same way for a hosted API, a model in this process and a
//! scripted one in a test.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::{Image, Message, ModelError, Part, Role, TextSink, ToolChoice, Usage};
use crate::support::schema::Dialect;
use crate::tool::Tool;
use crate::toolkit::{Catalog, Declarations};

/// A language model, reached over HTTP or running in this process.
///
/// A provider turns one [`ModelRequest`] into one [`Completion`]. The loop does everything else:
/// it keeps the transcript, runs the tools, retries failures and enforces the limits. Pass a
/// provider to [`Client::with_provider`](super::Client::with_provider).
///
/// One provider serves all runs of a client and of its clones, so [`complete`](Self::complete) is
/// called concurrently. Each request carries the whole transcript, so a provider needs no state
/// between requests.
///
/// # The request
///
/// - A message with tool calls is always followed by one [`Role::Tool`] message, which has exactly
///   one result for each call, in the same order. Otherwise roles need not alternate, so merge
///   adjacent messages if your API demands that they do.
/// - The transcript may have been started with another provider. Send back your own [`Opaque`]
///   data unchanged, and skip any whose `style` is not yours.
/// - [`ModelRequest::declarations`] gives the tools in the JSON of a common API. It replaces tool
///   names and argument keys that the API would reject. If you use it, pass the calls in the
///   transcript through [`Declarations::disguise`], and the calls in the reply through
///   [`Declarations::restore`].
/// - With [`Client::compact_above`](super::Client::compact_above), some requests ask for a summary
///   of the transcript. They offer no tools, and their text is not streamed to the caller.
///
/// # The reply
///
/// - Return the text, the reasoning and the tool calls as [`Part`]s, in the order in which the
///   model produced them. A reply with no calls is the run's final answer.
/// - A call's id may be empty or a duplicate. The loop then generates one.
/// - A call's arguments may be a JSON object or a string that contains one. `null` and an empty
///   string mean no arguments. Pass malformed arguments on as they are: the loop drops that call,
///   and asks the model to make it again.
/// - Set [`Completion::cut_off`] if the limit on output tokens ended the reply, so that a truncated
///   call is not run and a truncated answer is not taken for a complete one.
///
/// # Streaming
///
/// Streaming is optional. If [`TextSink::is_wanted`] is true, pass each new piece of text to
/// [`TextSink::send`] as it arrives. Pass reasoning to [`TextSink::send_reasoning`], and send no
/// tool calls. The returned [`Completion`] must still contain the whole text, because only that
/// enters the transcript. If you send nothing, the loop gives the caller the whole text as one
/// piece.
///
/// # Retries
///
/// Make one attempt for each call of `complete`, and classify its failure:
///
/// - [`ModelError::transient`] is for failures such as a rate limit, an overload or a broken
///   connection. The loop sends the same request again, up to
///   [`Client::retries`](super::Client::retries) times. It waits for the error's `retry_after`, or
///   else backs off exponentially with jitter, for at most 32 seconds. If `retry_after` is longer
///   than two minutes, the run fails at once.
/// - [`ModelError::new`] is for all other failures. It fails the run with
///   [`Failure::Model`](super::Failure::Model).
///
/// Give an error a [kind](super::ModelErrorKind) to have the loop shorten a request that is too
/// long, or ask a fallback. A transient error leads to a fallback once its retries are used up.
///
/// [`ModelHooks::retry`](super::ModelHooks::retry) can override either decision. A request is never
/// retried after some of its text has been streamed to the caller, who would see that text twice.
///
/// # Cancellation and timeouts
///
/// When a run is cancelled, times out or is dropped, the future of `complete` is dropped at
/// whichever `.await` it has reached. Tie any work that you spawn to that future, and move blocking
/// inference off the async runtime. The loop sets no timeout on a single request, so a provider
/// that can hang should set its own, and report it as a transient error.
///
/// # Usage
///
/// Set [`Completion::usage`] to the tokens of this one request, not to a running total. Count
/// cached tokens in [`Usage::input_tokens`] and reasoning in [`Usage::output_tokens`]. The loop
/// adds the requests up for [`RunResult::usage`](super::RunResult::usage), for metrics and for
/// budgets. An attempt that fails counts the tokens of [`ModelError::with_usage`]. If a reply's
/// usage is left at zero, only the caller's daily budget is charged, with an estimate.
///
/// # Replay
///
/// The loop records each reply and its usage in the run's journal before it runs the reply's calls.
/// A run that resumes after a question, or a durable run that recovers from a crash, replays those
/// replies without calling the provider and without streaming their text again. A provider
/// therefore need not be deterministic. A request whose reply had not been recorded is sent again,
/// so a provider may see the same request more than once.
///
/// A run that is [part of](super::Run::part_of) a call also records the error that ended it. A
/// replay of that call gets the same error message, and does not call the provider.
///
/// # Example
///
/// This provider calls the first tool that it is offered, and then streams its answer.
///
/// ```
/// use toolnexus::llm::{Completion, ModelError, ModelRequest, Provider, Role, TextSink, ToolCall};
/// use toolnexus::{Client, Toolkit, async_trait, json};
///
/// struct Echo;
///
/// #[async_trait]
/// impl Provider for Echo {
///     async fn complete(
///         &self,
///         request: &ModelRequest,
///         text: &mut TextSink,
///     ) -> Result<Completion, ModelError> {
///         let Some(last) = request.messages.last() else {
///             return Err(ModelError::new("the transcript is empty"));
///         };
///         if last.role == Role::User
///             && let Some(tool) = request.tools().first()
///         {
///             let call = ToolCall::new(tool.spec().name(), json!({}));
///             return Ok(Completion::new([call]));
///         }
///
///         let answer = match last.results().next() {
///             Some(result) => format!("The tool said: {}", result.text),
///             None => format!("You said: {}", last.text()),
///         };
///         for word in answer.split_inclusive(' ') {
///             text.send(word).await;
///         }
///
///         let mut completion = Completion::new([answer.as_str()]);
///         completion.usage.output_tokens = answer.split(' ').count() as u64;
///         Ok(completion)
///     }
///
///     fn model(&self) -> &str {
///         "echo-1"
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let client = Client::with_provider(Echo);
/// let result = client.run("hello", &Toolkit::default()).await?;
/// assert_eq!(result.text, "You said: hello");
/// assert_eq!(result.usage.output_tokens, 3);
/// # Ok(()) }
/// ```
///
/// [`Opaque`]: super::Opaque
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    /// Sends one request to the model, and returns its whole reply.
    ///
    /// A provider that can stream also passes each piece of text to `text` as it arrives. The
    /// future is dropped if the run is cancelled.
    ///
    /// # Errors
    ///
    /// Return [`ModelError::transient`] if the same request may succeed later, and
    /// [`ModelError::new`] if it will not. The message is logged and passed to the caller, so it
    /// must not contain an API key or any other secret.
    async fn complete(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError>;

    /// The name of the provider's API in traces, such as `openai`. The default is `custom`.
    fn name(&self) -> &str {
        "custom"
    }

    /// The model's id in metrics and traces. The default is `unknown`.
    fn model(&self) -> &str {
        "unknown"
    }

    /// Whether the model can read files of this media type, such as `application/pdf`. The default
    /// is true only for the types of images.
    ///
    /// A request has a [`File`](super::File) only if its type is accepted here.
    fn accepts(&self, media_type: &str) -> bool {
        Image::is_supported_media_type(media_type)
    }

    /// Whether the model's reasoning is valid only after exactly the tools and the messages that
    /// preceded it. The default is false.
    ///
    /// If so, the loop offers its tool `read_output` from the first request on, and not only once a
    /// result is too long. It also drops the reasoning that is left when it compacts a transcript.
    fn binds_reasoning(&self) -> bool {
        false
    }
}

/// One request to a model: the system prompt, the transcript and the tools.
#[derive(Clone)]
#[non_exhaustive]
pub struct ModelRequest {
    /// The system prompt, which may be empty.
    pub system: String,
    /// The transcript so far, oldest message first. Every call in it has a result. Results are
    /// truncated to about [`Client::output_chars`](super::Client::output_chars) characters.
    pub messages: Vec<Message>,
    /// Whether this reply must call a tool. A tool that it names is one of [`tools`](Self::tools).
    pub tool_choice: ToolChoice,
    /// The JSON Schema that the final answer must fit, if the run is typed. The system prompt asks
    /// for that too, so a provider that cannot enforce a schema may ignore this.
    pub answer_schema: Option<Value>,
    pub(super) catalog: Arc<Catalog>,
}

impl ModelRequest {
    /// The tools that the model may call in its reply.
    pub fn tools(&self) -> &[Arc<dyn Tool>] {
        self.catalog.tools()
    }

    /// The tools that the model may call, as JSON declarations for the API that `dialect` names.
    pub fn declarations(&self, dialect: Dialect) -> Arc<Declarations> {
        self.catalog.declarations(dialect)
    }
}

impl std::fmt::Debug for ModelRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ModelRequest")
            .field("system", &self.system)
            .field("messages", &self.messages)
            .field("tools", &self.tools())
            .finish()
    }
}

/// A model's reply to one request.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Completion {
    /// The reply's text, reasoning and tool calls.
    pub message: Message,
    /// The tokens of this request and its reply.
    pub usage: Usage,
    /// Whether the limit on output tokens ended the reply.
    ///
    /// If so, the reply's last call is not run, and the model is asked to make it again. A reply
    /// that is cut off and has no calls stops the run with [`Limit::Output`](super::Limit::Output).
    /// So does the second of two replies in a row that lose a call, if it has no other.
    pub cut_off: bool,
}

impl Completion {
    /// Creates a reply from its parts. It has no usage and is not cut off until you set those
    /// fields.
    pub fn new<T: Into<Part>>(parts: impl IntoIterator<Item = T>) -> Self {
        let parts = parts.into_iter().map(Into::into).collect();
        Self {
            message: Message::new(Role::Assistant, parts),
            usage: Usage::default(),
            cut_off: false,
        }
    }
}
