//! The messages of a transcript, in one form for all providers.
//!
//! Conversations, journals and pending runs store these types, so their JSON is a stored format.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::support::media_type::essence;
use crate::tool::{File, Output, ToolError};

/// One entry of a transcript. A string converts into a message from the user.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who the message is from.
    pub role: Role,
    /// The contents of the message, in order.
    pub parts: Vec<Part>,
    /// The tag of the run that added the message to a conversation. Equality ignores it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) run: Option<String>,
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.role == other.role && self.parts == other.parts
    }
}

/// The author of a [`Message`]. There is no system role, because the system prompt is not part of a
/// transcript.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// The person or program that asks.
    User,
    /// The model.
    Assistant,
    /// The tools. Such a message holds the results of all the calls in the previous message.
    Tool,
}

/// A piece of a [`Message`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Part {
    /// Plain text.
    Text(String),
    /// An image.
    Image(Image),
    /// The model's reasoning, which must be sent back to it unchanged.
    Reasoning(Opaque),
    /// A call that the model makes.
    Call(ToolCall),
    /// The result of a call.
    Result(ToolResult),
    /// A document, a recording or another file.
    File(File),
}

/// An image for a model, either inline or at a URL.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Image(String);

/// Data that only the provider that produced it understands. It is never sent to a provider of
/// another style.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Opaque {
    /// The style of the provider that produced the data, such as `anthropic`.
    pub style: String,
    /// The data as the provider sent it.
    pub data: Value,
}

/// A model's call to a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The call's id, which is unique in the transcript. The loop generates one if the provider's
    /// is missing or already in use.
    pub id: String,
    /// The tool's name in the toolkit.
    pub name: String,
    /// The arguments, as a JSON object. A provider may return them as a string of JSON, which the
    /// loop parses.
    pub arguments: Value,
    /// What the provider attached to the call, such as a thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
}

/// The result of a tool call, as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub id: String,
    /// The whole result as text, or the message of the error.
    pub text: String,
    /// The images in the result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The other files in the result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<File>,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// The id of the request that the call is waiting on. Until that is answered, the text is a
    /// placeholder that says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_on: Option<String>,
}

impl Message {
    /// Creates a message from the user.
    pub fn user(part: impl Into<Part>) -> Self {
        Self::new(Role::User, vec![part.into()])
    }

    /// Creates a message from the model.
    pub fn assistant(part: impl Into<Part>) -> Self {
        Self::new(Role::Assistant, vec![part.into()])
    }

    /// Creates a message with any role and parts.
    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self {
            role,
            parts,
            run: None,
        }
    }

    /// Appends a part.
    #[must_use]
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// Joins the text parts. Those of the model's replies are concatenated, and those of other
    /// messages are separated by line breaks.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        });
        let separator = if self.role == Role::Assistant {
            ""
        } else {
            "\n"
        };
        texts.collect::<Vec<_>>().join(separator)
    }

    /// The tool calls in the message, in order.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    /// The tool results in the message, in order.
    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| match part {
            Part::Result(result) => Some(result),
            _ => None,
        })
    }

    pub(super) fn results_mut(&mut self) -> impl Iterator<Item = &mut ToolResult> {
        self.parts.iter_mut().filter_map(|part| match part {
            Part::Result(result) => Some(result),
            _ => None,
        })
    }
}

impl Part {
    pub(super) fn is_attachment(&self) -> bool {
        matches!(self, Self::Image(_) | Self::File(_))
    }

    /// The content of a file or of an inline image.
    pub(super) fn to_file(&self) -> Option<File> {
        match self {
            Self::Image(image) => image.to_file(),
            Self::File(file) => Some(file.clone()),
            _ => None,
        }
    }
}

impl Image {
    /// Creates an inline image from its bytes and its media type, such as `image/png`.
    pub fn bytes(bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        Self::base64(media_type, &BASE64_STANDARD.encode(bytes))
    }

    /// Creates an image that the provider fetches from `url`.
    pub fn url(url: impl Into<String>) -> Self {
        Self(url.into())
    }

    fn base64(media_type: &str, data: &str) -> Self {
        Self(format!("data:{media_type};base64,{data}"))
    }

    /// The image's URL, which is a `data:` URL for an inline image.
    pub fn as_url(&self) -> &str {
        &self.0
    }

    /// The media type and the base64 data of an inline image, or `None` for any other image.
    pub fn as_base64(&self) -> Option<(&str, &str)> {
        self.0.strip_prefix("data:")?.split_once(";base64,")
    }

    pub(super) fn to_file(&self) -> Option<File> {
        File::from_data_url(&self.0)
    }

    /// Whether providers accept images of this media type. Any other type fails the whole request.
    pub(crate) fn is_supported_media_type(media_type: &str) -> bool {
        Self::MEDIA_TYPES.contains(&media_type)
    }

    pub(crate) const MEDIA_TYPES: [&str; 4] =
        ["image/png", "image/jpeg", "image/gif", "image/webp"];
}

impl Opaque {
    /// Wraps data that only providers of this `style` understand.
    pub fn new(style: impl Into<String>, data: Value) -> Self {
        Self {
            style: style.into(),
            data,
        }
    }
}

impl ToolCall {
    /// Creates a call with an empty id, for which the loop generates one.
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
    /// Creates a successful result with this text, for the call `id`.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            text: text.into(),
            images: Vec::new(),
            files: Vec::new(),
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

    /// Converts a tool's output.
    pub(super) fn from_output(id: &str, output: &Output) -> Self {
        let mut result = Self::new(id, output.text_for_model());
        for content in output.content() {
            let Some((media_type, data)) = content.as_media() else {
                continue;
            };
            let media_type = essence(media_type);
            if Image::is_supported_media_type(&media_type) {
                result.images.push(Image::base64(&media_type, data));
            } else {
                let mut file = File::from_base64(&media_type, data);
                file.name = content.file_name();
                result.files.push(file);
            }
        }
        result
    }

    /// Converts a tool's error.
    pub(super) fn from_error(id: &str, error: ToolError) -> Self {
        Self {
            is_error: true,
            ..Self::from_output(id, &error.into_output())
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

impl From<File> for Part {
    fn from(file: File) -> Self {
        Self::File(file)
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
