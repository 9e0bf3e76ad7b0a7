//! The transcript: one serialisable form for every provider.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tool::Output;

/// One entry of a transcript. A string converts into a message from the user.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// What it holds, in order.
    pub parts: Vec<Part>,
    /// The tag of the run that added it to a conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) run: Option<String>,
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.role == other.role && self.parts == other.parts
    }
}

/// The author of a [`Message`]. The system prompt is no part of a transcript.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// The person or program that asks.
    User,
    /// The model.
    Assistant,
    /// The results of all the calls in the message before.
    Tool,
}

/// A piece of a [`Message`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Part {
    /// Words.
    Text(String),
    /// A picture.
    Image(Image),
    /// The model's reasoning, which it must be sent back unchanged.
    Reasoning(Opaque),
    /// A call that the model makes.
    Call(ToolCall),
    /// The result of one.
    Result(ToolResult),
}

/// A picture for a model to look at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Image(String);

/// Data that only its provider understands. Providers of another style are never sent it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Opaque {
    /// Whose it is, such as `anthropic`.
    pub style: String,
    /// The data as it came.
    pub data: Value,
}

/// A model's call to a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique in the transcript. The loop makes one up where a provider's is missing or taken.
    pub id: String,
    /// The tool's name in the toolkit.
    pub name: String,
    /// A JSON object. A provider may give the JSON as a string, which the loop parses.
    pub arguments: Value,
    /// What the provider attached to the call, such as a thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
}

/// What a model is told of one call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub id: String,
    /// The whole result as text, or the message of the error.
    pub text: String,
    /// The pictures in the result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// The id of the request that the call waits on. Until that is answered, the text only says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<String>,
}

impl Message {
    /// A message from the user.
    pub fn user(part: impl Into<Part>) -> Self {
        Self::new(Role::User, vec![part.into()])
    }

    /// A message from the model.
    pub fn assistant(part: impl Into<Part>) -> Self {
        Self::new(Role::Assistant, vec![part.into()])
    }

    /// A message of any parts.
    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self {
            role,
            parts,
            run: None,
        }
    }

    /// Adds a part.
    #[must_use]
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// Its text parts, one a line.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| {
            if let Part::Text(text) = part {
                Some(text.as_str())
            } else {
                None
            }
        });
        texts
            .collect::<Vec<_>>()
            .join(if self.role == Role::Assistant {
                ""
            } else {
                "\n"
            })
    }

    /// The calls in it.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| {
            if let Part::Call(call) = part {
                Some(call)
            } else {
                None
            }
        })
    }

    /// The results in it.
    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| {
            if let Part::Result(result) = part {
                Some(result)
            } else {
                None
            }
        })
    }

    pub(super) fn results_mut(&mut self) -> impl Iterator<Item = &mut ToolResult> {
        self.parts.iter_mut().filter_map(|part| {
            if let Part::Result(result) = part {
                Some(result)
            } else {
                None
            }
        })
    }
}

impl Image {
    /// A picture sent whole, such as an `image/png`.
    pub fn bytes(bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        Self::base64(media_type, &BASE64_STANDARD.encode(bytes))
    }

    /// A picture that the provider fetches.
    pub fn url(url: impl Into<String>) -> Self {
        Self(url.into())
    }

    fn base64(media_type: &str, data: &str) -> Self {
        Self(format!("data:{media_type};base64,{data}"))
    }

    /// Its address, which is a `data:` URL if it is sent whole.
    pub fn as_url(&self) -> &str {
        &self.0
    }

    /// The media type and the base64 data of a picture that is sent whole.
    pub fn as_base64(&self) -> Option<(&str, &str)> {
        self.0.strip_prefix("data:")?.split_once(";base64,")
    }

    /// Whether providers take this media type. Any other fails the whole request.
    pub(crate) fn is_readable(media_type: &str) -> bool {
        matches!(
            media_type,
            "image/png" | "image/jpeg" | "image/gif" | "image/webp"
        )
    }
}

impl Opaque {
    /// Data for providers of this style.
    pub fn new(style: impl Into<String>, data: Value) -> Self {
        Self {
            style: style.into(),
            data,
        }
    }
}

impl ToolCall {
    /// A call with no id yet.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self {
            id: String::new(),
            name: name.into(),
            arguments,
            opaque: None,
        }
    }
}

impl ToolResult {
    /// A result that is text.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            text: text.into(),
            images: Vec::new(),
            is_error: false,
            waiting_on: None,
        }
    }

    pub(super) fn error(id: &str, text: impl Into<String>) -> Self {
        Self {
            is_error: true,
            ..Self::new(id, text)
        }
    }

    pub(super) fn of(id: &str, output: &Output, is_error: bool) -> Self {
        let media = output
            .content()
            .iter()
            .filter_map(|content| content.as_media());
        let images = media
            .filter(|(kind, _)| Image::is_readable(kind))
            .map(|(kind, data)| Image::base64(kind, data));
        Self {
            images: images.collect(),
            is_error,
            ..Self::new(id, output.text())
        }
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Image> for Part {
    fn from(image: Image) -> Self {
        Self::Image(image)
    }
}

impl From<ToolCall> for Part {
    fn from(call: ToolCall) -> Self {
        Self::Call(call)
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}

impl From<&String> for Message {
    fn from(text: &String) -> Self {
        Self::user(text.as_str())
    }
}
