//! Reduces the events of a stream to what tests compare, which leaves out ids and timestamps.

use std::fmt;

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{Events, StreamEvent, TaskState};

#[derive(Debug, PartialEq)]
pub(crate) enum Event {
    /// The whole task, with which a stream starts.
    Task(TaskState),
    /// A status update that has no text.
    Status(TaskState),
    StatusWithText(TaskState, String),
    Chunk {
        text: String,
        append: bool,
        last: bool,
    },
    Message(String),
}

impl Event {
    /// Makes the chunk that starts an artifact.
    pub(crate) fn first_chunk(text: &str) -> Self {
        Self::Chunk {
            text: text.into(),
            append: false,
            last: false,
        }
    }

    /// Makes a chunk that is appended to an artifact.
    pub(crate) fn next_chunk(text: &str) -> Self {
        Self::Chunk {
            text: text.into(),
            append: true,
            last: false,
        }
    }

    /// Makes a chunk that is appended to an artifact and ends it.
    pub(crate) fn last_chunk(text: &str) -> Self {
        Self::Chunk {
            text: text.into(),
            append: true,
            last: true,
        }
    }

    /// Makes a chunk that both starts and ends an artifact.
    pub(crate) fn whole_artifact(text: &str) -> Self {
        Self::Chunk {
            text: text.into(),
            append: false,
            last: true,
        }
    }
}

impl From<&StreamEvent> for Event {
    fn from(event: &StreamEvent) -> Self {
        match event {
            StreamEvent::Task(task) => Self::Task(task.state()),
            StreamEvent::StatusUpdate(update) => {
                let text = update.status.text();
                if text.is_empty() {
                    Self::Status(update.status.state)
                } else {
                    Self::StatusWithText(update.status.state, text)
                }
            }
            StreamEvent::ArtifactUpdate(update) => Self::Chunk {
                text: update.artifact.text(),
                append: update.append,
                last: update.last_chunk,
            },
            StreamEvent::Message(message) => Self::Message(message.text()),
            other => panic!("unexpected event: {other:?}"),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Task(state) => write!(f, "task {state}"),
            Self::Status(state) => write!(f, "{state}"),
            Self::StatusWithText(state, text) => write!(f, "{state} {}", text.trim_end()),
            Self::Chunk { text, append, last } => {
                let prefix = if *append { "+" } else { "=" };
                let suffix = if *last { "." } else { "" };
                write!(f, "{prefix}{text}{suffix}")
            }
            Self::Message(text) => write!(f, "message {text}"),
        }
    }
}

/// A stream that has been read to its end.
#[derive(Debug, PartialEq)]
pub(crate) struct Transcript {
    /// The id of the task with which the stream started, if it started with a task.
    pub(crate) task_id: Option<String>,
    pub(crate) events: Vec<Event>,
}

pub(crate) async fn read_to_end(stream: Events) -> Transcript {
    let events: Vec<StreamEvent> = stream.try_collect().await.unwrap();
    let task_id = match &events[0] {
        StreamEvent::Task(task) => Some(task.id.clone()),
        _ => None,
    };
    Transcript {
        task_id,
        events: events.iter().map(Event::from).collect(),
    }
}

/// Reads a stream to its end, and returns the id of its task and one line of text for each event.
///
/// A chunk is written `=text` if it starts an artifact and `+text` if it is appended to one. The
/// last chunk of an artifact has a full stop after it.
pub(crate) async fn outline(events: Events) -> (String, Vec<String>) {
    let transcript = read_to_end(events).await;
    let lines = transcript.events.iter().map(Event::to_string).collect();
    (transcript.task_id.unwrap_or_default(), lines)
}
