//! Messages and artifacts, and the parts they are made of.

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde::ser::SerializeMap as _;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{non_empty, or_default};
use crate::support::ids::new_id;
use crate::support::json::{present, to_value};
use crate::tool::Answer;

/// One turn in the talk between a client and an agent.
///
/// A handler that returns one answers with a plain message instead of a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Message {
    /// Chosen by the sender. The same message sent twice is acted on once.
    #[serde(default, alias = "message_id", deserialize_with = "or_default")]
    pub message_id: String,
    /// The conversation it belongs to.
    #[serde(
        default,
        alias = "context_id",
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub context_id: Option<String>,
    /// The task it belongs to. Set it to answer a task that waits for input.
    #[serde(
        default,
        alias = "task_id",
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub task_id: Option<String>,
    /// Who sent it.
    pub role: Role,
    /// What it says.
    #[serde(default, deserialize_with = "or_default")]
    pub parts: Vec<Part>,
    /// Anything else.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub metadata: Map<String, Value>,
    /// The URIs of the extensions that it uses.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<String>,
    /// Earlier tasks that it refers to.
    #[serde(default, alias = "reference_task_ids", deserialize_with = "or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reference_task_ids: Vec<String>,
}

/// The sender of a [`Message`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Role {
    /// The client.
    #[serde(rename = "ROLE_USER")]
    User,
    /// The agent.
    #[serde(rename = "ROLE_AGENT")]
    Agent,
}

impl Message {
    /// A message from a client.
    pub fn user(part: impl Into<Part>) -> Self {
        Self {
            message_id: new_id(),
            context_id: None,
            task_id: None,
            role: Role::User,
            parts: vec![part.into()],
            metadata: Map::new(),
            extensions: Vec::new(),
            reference_task_ids: Vec::new(),
        }
    }

    /// A message from an agent.
    pub fn agent(part: impl Into<Part>) -> Self {
        Self {
            role: Role::Agent,
            ..Self::user(part)
        }
    }

    /// The message that gives `answer` to the task `task_id`.
    ///
    /// It names its question, so it can never answer a later one, as a bare "yes" that is sent
    /// twice could.
    pub fn answer(task_id: impl Into<String>, answer: &Answer) -> Self {
        Self::user(to_value(answer)).in_task(task_id)
    }

    /// Adds a part.
    #[must_use]
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// Puts it in a conversation.
    #[must_use]
    pub fn in_context(self, context_id: impl Into<String>) -> Self {
        Self {
            context_id: Some(context_id.into()),
            ..self
        }
    }

    /// Makes it the next message on a task.
    #[must_use]
    pub fn in_task(self, task_id: impl Into<String>) -> Self {
        Self {
            task_id: Some(task_id.into()),
            ..self
        }
    }

    /// Its text parts, one a line.
    pub fn text(&self) -> String {
        self.parts
            .iter()
            .filter_map(Part::as_text)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Its first data part.
    pub fn data(&self) -> Option<&Value> {
        self.parts.iter().find_map(Part::as_data)
    }

    /// The protocol has no member for the wanted skill, so it is metadata of the message or of its
    /// request.
    pub(crate) fn skill_id<'a>(
        &'a self,
        request_metadata: &'a Map<String, Value>,
    ) -> Option<&'a str> {
        self.metadata
            .get("skillId")
            .or(request_metadata.get("skillId"))?
            .as_str()
    }
}

impl From<String> for Message {
    /// A message from a client. As a handler's report it becomes the agent's.
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}

/// Something a task has produced.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Artifact {
    /// Unique within its task.
    #[serde(default, deserialize_with = "or_default")]
    pub artifact_id: String,
    /// A name for people.
    #[serde(
        default,
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub name: Option<String>,
    /// What it is.
    #[serde(
        default,
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub description: Option<String>,
    /// Its content.
    #[serde(default, deserialize_with = "or_default")]
    pub parts: Vec<Part>,
    /// Anything else.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub metadata: Map<String, Value>,
    /// The URIs of the extensions that it uses.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<String>,
}

impl Artifact {
    /// Continues it with `chunk`.
    pub(crate) fn extend(&mut self, chunk: Self) {
        self.metadata.extend(chunk.metadata);
        for part in chunk.parts {
            // A streamed answer reads back as one text, not as a part for each token.
            let last = self
                .parts
                .last_mut()
                .filter(|last| last.is_bare_text() && part.is_bare_text());
            match (last.map(|last| &mut last.content), part.as_text()) {
                (Some(PartContent::Text(text)), Some(more)) => text.push_str(more),
                _ => self.parts.push(part),
            }
        }
    }

    /// An artifact of one part, with a new id.
    pub fn new(part: impl Into<Part>) -> Self {
        Self::from_parts(vec![part.into()])
    }

    pub(crate) fn from_parts(parts: Vec<Part>) -> Self {
        Self {
            artifact_id: new_id(),
            name: None,
            description: None,
            parts,
            metadata: Map::new(),
            extensions: Vec::new(),
        }
    }

    /// Adds a part.
    #[must_use]
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// Sets its id.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self {
            artifact_id: id.into(),
            ..self
        }
    }

    /// Sets its name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Its text parts run together, as the chunks of a stream are meant to be.
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::as_text).collect()
    }
}

/// A piece of a message or an artifact. A string converts into a text part, and JSON into a data
/// part.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "WirePart")]
#[non_exhaustive]
pub struct Part {
    /// The content.
    pub content: PartContent,
    /// The name of a file.
    pub filename: Option<String>,
    /// Such as `image/png`.
    pub media_type: Option<String>,
    /// Anything else.
    pub metadata: Map<String, Value>,
}

/// What a [`Part`] holds.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum PartContent {
    /// Text.
    Text(String),
    /// The bytes of a file.
    Bytes(Vec<u8>),
    /// The address of a file. Nothing here fetches it.
    Url(String),
    /// JSON.
    Data(Value),
}

impl Part {
    /// A file, sent whole.
    pub fn bytes(bytes: impl Into<Vec<u8>>, media_type: impl Into<String>) -> Self {
        Self {
            media_type: Some(media_type.into()),
            ..PartContent::Bytes(bytes.into()).into()
        }
    }

    /// A file, by its address.
    pub fn url(url: impl Into<String>, media_type: impl Into<String>) -> Self {
        Self {
            media_type: Some(media_type.into()),
            ..PartContent::Url(url.into()).into()
        }
    }

    /// Sets the name of the file.
    #[must_use]
    pub fn named(self, filename: impl Into<String>) -> Self {
        Self {
            filename: Some(filename.into()),
            ..self
        }
    }

    /// The text of a text part.
    pub fn as_text(&self) -> Option<&str> {
        if let PartContent::Text(text) = &self.content {
            Some(text)
        } else {
            None
        }
    }

    /// The JSON of a data part.
    pub fn as_data(&self) -> Option<&Value> {
        if let PartContent::Data(data) = &self.content {
            Some(data)
        } else {
            None
        }
    }

    /// Whether it is text and nothing more, so that it can be joined to its like.
    pub(crate) fn is_bare_text(&self) -> bool {
        self.as_text().is_some()
            && self.filename.is_none()
            && self.media_type.is_none()
            && self.metadata.is_empty()
    }
}

impl From<PartContent> for Part {
    fn from(content: PartContent) -> Self {
        Self {
            content,
            filename: None,
            media_type: None,
            metadata: Map::new(),
        }
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        PartContent::Text(text).into()
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for Part {
    fn from(data: Value) -> Self {
        PartContent::Data(data).into()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a part")]
struct WirePart {
    text: Option<String>,
    raw: Option<String>,
    url: Option<String>,
    #[serde(default, deserialize_with = "present")]
    data: Option<Value>,
    #[serde(default, deserialize_with = "non_empty")]
    filename: Option<String>,
    #[serde(default, alias = "media_type", deserialize_with = "non_empty")]
    media_type: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    metadata: Map<String, Value>,
}

impl TryFrom<WirePart> for Part {
    type Error = &'static str;

    fn try_from(part: WirePart) -> Result<Self, Self::Error> {
        let content = match (part.text, part.raw, part.url, part.data) {
            (Some(text), None, None, None | Some(Value::Null)) => PartContent::Text(text),
            (None, Some(raw), None, None | Some(Value::Null)) => PartContent::Bytes(
                decode_base64(&raw).ok_or("the bytes of a file part must be base64")?,
            ),
            (None, None, Some(url), None | Some(Value::Null)) => PartContent::Url(url),
            (None, None, None, Some(data)) => PartContent::Data(data),
            _ => return Err("a part must have exactly one of `text`, `raw`, `url` and `data`"),
        };
        Ok(Self {
            content,
            filename: part.filename,
            media_type: part.media_type,
            metadata: part.metadata,
        })
    }
}

/// ProtoJSON allows either alphabet, with or without padding.
pub(crate) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text).ok().or_else(|| {
        let standard = text
            .replace(['=', '\r', '\n'], "")
            .replace('-', "+")
            .replace('_', "/");
        BASE64_STANDARD_NO_PAD.decode(standard).ok()
    })
}

impl Serialize for Part {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut part = serializer.serialize_map(None)?;
        match &self.content {
            PartContent::Text(text) => part.serialize_entry("text", text)?,
            PartContent::Bytes(bytes) => {
                part.serialize_entry("raw", &BASE64_STANDARD.encode(bytes))?
            }
            PartContent::Url(url) => part.serialize_entry("url", url)?,
            PartContent::Data(data) => part.serialize_entry("data", data)?,
        }
        if let Some(filename) = &self.filename {
            part.serialize_entry("filename", filename)?;
        }
        if let Some(media_type) = &self.media_type {
            part.serialize_entry("mediaType", media_type)?;
        }
        if !self.metadata.is_empty() {
            part.serialize_entry("metadata", &self.metadata)?;
        }
        part.end()
    }
}
