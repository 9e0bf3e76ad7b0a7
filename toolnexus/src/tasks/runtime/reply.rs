//! The reply with which a handler ends its task.

use serde_json::Value;

use super::writer::Writer;
use crate::tasks::model::{Change, DirectResponse, UpdateMetadata};
use crate::tool::{Content, Exposure, Output, ToolError};
use crate::wire::a2a::{Artifact, Message, Part, PartContent, TaskState};

/// The outcome of a task: a result, a plain message, a failure or a rejection.
///
/// A handler that always ends in the same way can return any [`IntoReply`] type instead. Return a
/// `Reply` when it can end in several ways.
///
/// ```
/// use toolnexus::{Message, Reply, TaskContext};
///
/// async fn reply(task: TaskContext) -> Reply {
///     match task.text().as_str() {
///         "" => Reply::reject("say something"),
///         "ping" => Message::agent("pong").into(),
///         text => Reply::from(text.to_uppercase()),
///     }
/// }
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Reply(Kind);

#[derive(Debug, Clone, PartialEq)]
enum Kind {
    Completed(Vec<Artifact>, Option<Message>),
    Message(Message),
    Failed(Message, Exposure),
    Rejected(Message),
    /// The request is at fault. The caller gets this error, unless they know of the task already.
    Refused(DirectResponse, Message),
    /// The task ends as a peer's has, whose artifacts have been sent.
    #[cfg(feature = "client")]
    Relayed(TaskState, Option<Message>, UpdateMetadata),
}

/// Whether the caller can already know that a task exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Visibility {
    /// This is the task's first pass and it has sent nothing, so the caller can still get a
    /// [`DirectResponse`] instead of the task.
    Hidden,
    /// The task has sent something or has run before, so the caller must get the task.
    Visible,
}

/// What a reply adds to its task.
pub(super) struct FinalOutput {
    pub(super) artifacts: Vec<Artifact>,
    pub(super) state: TaskState,
    pub(super) message: Option<Message>,
    metadata: UpdateMetadata,
}

impl Reply {
    /// Completes the task with `message` in its final status, and adds no artifact.
    pub fn complete(message: impl Into<Message>) -> Self {
        Self(Kind::Completed(Vec::new(), Some(message.into())))
    }

    /// Fails the task and runs its undos, as returning an error does.
    pub fn fail(reason: impl Into<Message>) -> Self {
        Self(Kind::Failed(reason.into(), Exposure::Whole))
    }

    /// Declines to do the task, which ends in the state `rejected`.
    pub fn reject(reason: impl Into<Message>) -> Self {
        Self(Kind::Rejected(reason.into()))
    }

    /// Refuses the request with an "invalid parameters" error. If the caller already knows of the
    /// task, the task is [rejected](Self::reject) instead.
    pub fn invalid(reason: impl Into<Message>) -> Self {
        Self(Kind::Refused(DirectResponse::Invalid, reason.into()))
    }
}

impl Reply {
    /// Refuses the request as [`invalid`](Self::invalid) does, but for the type of its content.
    #[cfg(feature = "client")]
    pub(crate) fn unsupported_content(reason: impl Into<Message>) -> Self {
        Self(Kind::Refused(DirectResponse::ContentType, reason.into()))
    }

    /// Ends the task with the final status of a peer's task.
    #[cfg(feature = "client")]
    pub(crate) fn relayed(
        state: TaskState,
        message: Option<Message>,
        metadata: UpdateMetadata,
    ) -> Self {
        Self(Kind::Relayed(state, message, metadata))
    }

    fn of_error(error: &ToolError) -> Self {
        let exposure = error.exposure().clone();
        Self(Kind::Failed(error.message().into(), exposure))
    }

    /// Has `mask` change the error that the handler has returned, if it is not for the caller.
    pub(crate) fn mask_with(&mut self, mask: impl FnOnce(&mut ToolError)) {
        if let Kind::Failed(reason, exposure) = &self.0
            && !exposure.is_whole()
        {
            let mut error = ToolError::new(reason.text()).exposing(exposure.clone());
            mask(&mut error);
            *self = Self::of_error(&error);
        }
    }

    /// Returns the reason why the task was not done, or `None` if it was.
    pub(crate) fn failure(&self) -> Option<&Message> {
        match &self.0 {
            Kind::Completed(..) | Kind::Message(_) => None,
            Kind::Failed(reason, _) | Kind::Rejected(reason) | Kind::Refused(_, reason) => {
                Some(reason)
            }
            #[cfg(feature = "client")]
            Kind::Relayed(state, reason, _) => {
                reason.as_ref().filter(|_| *state != TaskState::Completed)
            }
        }
    }

    /// Returns the artifacts with which the reply completes its task.
    pub(crate) fn artifacts_mut(&mut self) -> &mut [Artifact] {
        match &mut self.0 {
            Kind::Completed(artifacts, _) => artifacts,
            _ => &mut [],
        }
    }

    /// Completes the task with `artifacts`, and with `note` in its final status.
    pub(crate) fn completed(artifacts: Vec<Artifact>, note: Option<String>) -> Self {
        Self(Kind::Completed(artifacts, note.map(Message::agent)))
    }

    /// Replaces the text of a failure with `reason` if the two differ, as they do once a note about
    /// an undo has been added.
    pub(super) fn failing_with(mut self, reason: &str) -> Self {
        if let Kind::Failed(message, _) | Kind::Rejected(message) | Kind::Refused(_, message) =
            &mut self.0
            && message.text() != reason
        {
            message.parts.retain(|part| part.as_text().is_none());
            message.parts.insert(0, reason.into());
        }
        self
    }

    pub(super) fn into_final_output(self) -> FinalOutput {
        let without_artifacts = |state, message| FinalOutput {
            artifacts: Vec::new(),
            state,
            message: Some(message),
            metadata: None,
        };
        match self.0 {
            Kind::Completed(artifacts, message) => FinalOutput {
                artifacts,
                state: TaskState::Completed,
                message,
                metadata: None,
            },
            // A caller who needs a task looks for the answer in its artifacts.
            Kind::Message(message) => FinalOutput {
                artifacts: vec![Artifact::from_parts(message.parts.clone())],
                state: TaskState::Completed,
                message: Some(message),
                metadata: None,
            },
            Kind::Failed(message, _) => without_artifacts(TaskState::Failed, message),
            Kind::Rejected(message) | Kind::Refused(_, message) => {
                without_artifacts(TaskState::Rejected, message)
            }
            #[cfg(feature = "client")]
            Kind::Relayed(state, message, metadata) => FinalOutput {
                artifacts: Vec::new(),
                state,
                message,
                metadata,
            },
        }
    }

    /// Returns the changes that end the task.
    pub(super) fn into_changes(self, writer: &Writer, visibility: Visibility) -> Vec<Change> {
        let mut changes = Vec::new();
        if visibility == Visibility::Hidden {
            match &self.0 {
                Kind::Message(_) => changes.push(Change::DirectResponse(DirectResponse::Message)),
                Kind::Refused(response, _) => changes.push(Change::DirectResponse(*response)),
                _ => {}
            }
        }

        let output = self.into_final_output();
        for chunk in output.artifacts {
            changes.push(Change::Artifact {
                chunk,
                append: false,
                last: true,
                pieces: None,
                metadata: None,
            });
        }
        let status = writer.status(output.state, output.message);
        changes.push(status.with_metadata(output.metadata));
        changes
    }
}

impl From<Message> for Reply {
    /// Replies with a plain message. A caller who needs a task gets a completed one, with the
    /// message as its artifact.
    fn from(message: Message) -> Self {
        Self(Kind::Message(message))
    }
}

impl From<Vec<Artifact>> for Reply {
    /// Completes the task with these artifacts.
    fn from(artifacts: Vec<Artifact>) -> Self {
        Self(Kind::Completed(artifacts, None))
    }
}

/// A value that a handler can return.
///
/// - Text, JSON, a [`Part`], an [`Output`] or [`Artifact`]s complete the task with that result.
/// - `()` completes the task with what the handler has sent so far.
/// - A [`Message`] answers without a task, if the caller does not know of the task yet.
/// - An `Err` fails the task.
/// - A [`Reply`] can do any of these.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    note = "return a `String`, a `toolnexus::Value`, `Artifact`, `Message` or `Reply`, \
            or a `Result` of one"
)]
pub trait IntoReply: Send + 'static {
    /// Whether the reply may be a plain message instead of a task. If so, a stream waits briefly
    /// for the handler's first output before it announces a task. The default is `false`.
    const MAY_BE_MESSAGE: bool = false;

    /// Converts the value to a reply.
    fn into_reply(self) -> Reply;
}

impl IntoReply for Reply {
    const MAY_BE_MESSAGE: bool = true;

    fn into_reply(self) -> Reply {
        self
    }
}

impl IntoReply for Message {
    const MAY_BE_MESSAGE: bool = true;

    fn into_reply(self) -> Reply {
        self.into()
    }
}

impl IntoReply for Vec<Artifact> {
    fn into_reply(self) -> Reply {
        self.into()
    }
}

impl<T: IntoReply, E: Into<ToolError> + Send + 'static> IntoReply for Result<T, E> {
    const MAY_BE_MESSAGE: bool = T::MAY_BE_MESSAGE;

    fn into_reply(self) -> Reply {
        match self {
            Ok(value) => value.into_reply(),
            Err(error) => Reply::of_error(&ToolError::returned(error)),
        }
    }
}

/// Implements the conversions for each type that completes a task, given its artifacts.
macro_rules! completes_with {
    ($($type:ty => |$value:pat_param| $artifacts:expr),* $(,)?) => {$(
        impl From<$type> for Reply {
            fn from($value: $type) -> Self {
                Vec::from_iter($artifacts).into()
            }
        }

        impl IntoReply for $type {
            fn into_reply(self) -> Reply {
                self.into()
            }
        }
    )*};
}

completes_with! {
    () => |()| None::<Artifact>,
    Artifact => |artifact| [artifact],
    Part => |part| [Artifact::new(part)],
    String => |text| [Artifact::new(text)],
    &'static str => |text| [Artifact::new(text)],
    Value => |data| [Artifact::new(data)],
    Output => |output| [Artifact::from_parts(output.to_parts())],
}

impl Output {
    /// Converts the content, and then the structured content, to parts. There is always at least
    /// one part.
    pub(crate) fn to_parts(&self) -> Vec<Part> {
        let content = self.content().iter().map(content_to_part);
        // The text of a string is no JSON, so a client could not tell that the data repeats it.
        let structured = self.structured().filter(|value| !self.has_text(value));
        let structured = structured.cloned().map(Part::from);
        let mut parts: Vec<_> = content.chain(structured).collect();
        if parts.is_empty() {
            parts.push("".into());
        }
        parts
    }
}

/// Converts media to a file, a link to a URL, and anything else to text.
fn content_to_part(content: &Content) -> Part {
    if let Some(file) = Part::of_file(content) {
        return file;
    }
    if let Some(uri) = content.uri()
        && content.as_text().is_none()
    {
        return PartContent::Url(uri.into()).into();
    }
    content.describe().into()
}
