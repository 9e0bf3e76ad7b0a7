//! A file that a model reads, or that one agent hands to another.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::support::ids::fingerprint;
use crate::support::media_type::essence;
use crate::support::messages::quoted;

const ID_HASH_BYTES: usize = 4;

/// A file for a model, such as a PDF or a recording. Clones share its data.
///
/// ```
/// use toolnexus::llm::{File, Message};
///
/// let receipt = File::bytes(b"%PDF-1.7", "application/pdf").named("receipt.pdf");
/// let prompt = Message::user("What is the total?").with(receipt);
/// ```
// Conversations store this, so its JSON is a stored format.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    media_type: String,
    data: Arc<str>,
}

impl File {
    pub(crate) const PDF: &str = "application/pdf";

    /// The media types of sound that some provider takes, each with the name of its format.
    pub(crate) const AUDIO_FORMATS: [(&str, &str); 11] = [
        ("audio/wav", "wav"),
        ("audio/x-wav", "wav"),
        ("audio/wave", "wav"),
        ("audio/mpeg", "mp3"),
        ("audio/mp3", "mp3"),
        ("audio/aac", "aac"),
        ("audio/aiff", "aiff"),
        ("audio/flac", "flac"),
        ("audio/ogg", "ogg"),
        ("audio/mp4", "m4a"),
        ("audio/x-m4a", "m4a"),
    ];

    /// Whether a file of this type means nothing as text, even if its bytes happen to be UTF-8.
    pub(crate) fn is_document_or_audio(media_type: &str) -> bool {
        media_type == Self::PDF || media_type.starts_with("audio/")
    }

    /// Creates a file from its bytes and its media type, such as `application/pdf`.
    pub fn bytes(bytes: impl AsRef<[u8]>, media_type: &str) -> Self {
        Self::from_base64(media_type, &BASE64_STANDARD.encode(bytes))
    }

    pub(crate) fn from_base64(media_type: &str, data: &str) -> Self {
        Self {
            name: None,
            media_type: essence(media_type),
            data: data.into(),
        }
    }

    /// Reads a `data:` URL whose content is in base64.
    pub(crate) fn from_data_url(url: &str) -> Option<Self> {
        let (media_type, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
        Some(Self::from_base64(media_type, data))
    }

    /// Sets the name of the file, which the model is shown.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// The name of the file, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The media type, in lower case and without parameters.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The content in base64.
    pub fn as_base64(&self) -> &str {
        &self.data
    }

    /// The content as a `data:` URL.
    pub fn to_data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }

    /// The id by which a model can name the file. It depends only on the content, so it is the same
    /// on a replay and after compaction.
    pub(crate) fn id(&self) -> String {
        let hash = fingerprint(&[self.data.as_bytes()], ID_HASH_BYTES);
        format!("file-{hash}")
    }

    /// Whether `reference` is the name or the id of this file.
    pub(crate) fn is_called(&self, reference: &str) -> bool {
        self.name() == Some(reference) || self.id() == reference
    }
}

/// Describes the file by its name and its media type.
impl std::fmt::Display for File {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let media_type = quoted(&self.media_type);
        match &self.name {
            Some(name) => write!(f, "the file {} of type {media_type}", quoted(name)),
            None => write!(f, "a file of type {media_type}"),
        }
    }
}

// The content may be large and private.
impl std::fmt::Debug for File {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("File")
            .field("name", &self.name)
            .field("media_type", &self.media_type)
            .finish_non_exhaustive()
    }
}
