//! What a handler ends its task with.

use serde_json::Value;

use super::writer::Writer;
use crate::tasks::model::{Change, DirectResponse};
use crate::tool::{Content, Output, ToolError};
use crate::wire::a2a::{Artifact, Message, Part, TaskState};

/// Any way for a handler to end. Return it where one handler has several.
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
    Failed(Message),
    Rejected(Message),
    Invalid(Message),
}

impl Reply {
    /// Completes the task with a closing word in its status, and no further artifact.
    pub fn complete(message: impl Into<Message>) -> Self {
        Self(Kind::Completed(Vec::new(), Some(message.into())))
    }

    /// Fails the task, as returning an error does.
    pub fn fail(reason: impl Into<Message>) -> Self {
        Self(Kind::Failed(reason.into()))
    }

    /// Declines to do the task.
    pub fn reject(reason: impl Into<Message>) -> Self {
        Self(Kind::Rejected(reason.into()))
    }

    /// Refuses the request as one with invalid parameters, or rejects a task that its caller knows
    /// of.
    pub fn invalid(reason: impl Into<Message>) -> Self {
        Self(Kind::Invalid(reason.into()))
    }
}

impl Reply {
    /// Why the task has not been done, unless it has.
    pub(crate) fn failure(&self) -> Option<&Message> {
        match &self.0 {
            Kind::Completed(..) | Kind::Message(_) => None,
            Kind::Failed(reason) | Kind::Rejected(reason) | Kind::Invalid(reason) => Some(reason),
        }
    }

    /// Gives a failure `reason` as its message, where that has changed, as by a note on an undo.
    pub(super) fn failing_with(mut self, reason: &str) -> Self {
        if let Kind::Failed(message) | Kind::Rejected(message) | Kind::Invalid(message) =
            &mut self.0
            && message.text() != reason
        {
            message.parts.retain(|part| part.as_text().is_none());
            message.parts.insert(0, reason.into());
        }
        self
    }

    /// The last artifacts of the task, and its final state and message.
    pub(super) fn into_parts(self) -> (Vec<Artifact>, TaskState, Option<Message>) {
        match self.0 {
            Kind::Completed(artifacts, message) => (artifacts, TaskState::Completed, message),
            // A caller who needs a task looks for the answer in its artifacts.
            Kind::Message(message) => (
                vec![Artifact::from_parts(message.parts.clone())],
                TaskState::Completed,
                Some(message),
            ),
            Kind::Failed(message) => (Vec::new(), TaskState::Failed, Some(message)),
            Kind::Rejected(message) | Kind::Invalid(message) => {
                (Vec::new(), TaskState::Rejected, Some(message))
            }
        }
    }

    /// The events that end the task. While it `is_unseen`, its caller can be answered without a
    /// task.
    pub(super) fn into_changes(self, writer: &Writer, is_unseen: bool) -> Vec<Change> {
        let mut changes = match &self.0 {
            Kind::Message(_) if is_unseen => vec![Change::Ending(DirectResponse::Message)],
            Kind::Invalid(_) if is_unseen => vec![Change::Ending(DirectResponse::Invalid)],
            _ => Vec::new(),
        };
        let (artifacts, state, message) = self.into_parts();
        let whole = |chunk| Change::Artifact {
            chunk,
            append: false,
            last: true,
            pieces: None,
        };
        changes.extend(artifacts.into_iter().map(whole));
        changes.push(writer.status(state, message));
        changes
    }
}

impl From<Message> for Reply {
    /// A plain message. A caller who needs a task gets a completed one, with the message as its
    /// artifact.
    fn from(message: Message) -> Self {
        Self(Kind::Message(message))
    }
}

impl From<Vec<Artifact>> for Reply {
    fn from(artifacts: Vec<Artifact>) -> Self {
        Self(Kind::Completed(artifacts, None))
    }
}

/// A value that a handler can return.
///
/// Text, JSON, a [`Part`], an [`Output`] or [`Artifact`]s complete the task with that result, and
/// `()` with what it has sent so far. A [`Message`] answers without a task. An `Err` fails it.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    note = "return a `String`, a `toolnexus::Value`, `Artifact`, `Message` or `Reply`, or a `Result` of one"
)]
pub trait IntoReply: Send + 'static {
    /// Whether the reply may do without a task. A stream then waits for the handler's first word.
    const MAY_BE_MESSAGE: bool = false;

    /// The value as a reply.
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
        self.map_or_else(|error| Reply::fail(error.into().message()), T::into_reply)
    }
}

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
    /// The content and then the structured content, as at least one part.
    pub(crate) fn to_parts(&self) -> Vec<Part> {
        let convert = |content: &Content| {
            let file = content.as_media().and_then(|(media_type, data)| {
                Some(Part::bytes(
                    crate::wire::a2a::decode_base64(data)?,
                    media_type,
                ))
            });
            match (file, content.uri().filter(|_| content.as_text().is_none())) {
                (Some(file), _) => file,
                (None, Some(uri)) => crate::wire::a2a::PartContent::Url(uri.into()).into(),
                (None, None) => content.describe().into(),
            }
        };
        let parts: Vec<_> = self
            .content()
            .iter()
            .map(convert)
            .chain(self.structured().cloned().map(Part::from))
            .collect();
        if parts.is_empty() {
            vec!["".into()]
        } else {
            parts
        }
    }
}
