//! Converts between the files of A2A and those of a tool's output.

use super::{Part, PartContent, decode_base64, segment};
use crate::tool::{Content, File};

impl Part {
    /// Converts an image, a sound or an embedded binary file. Returns `None` for other content.
    pub(crate) fn of_file(content: &Content) -> Option<Self> {
        let (media_type, data) = content.as_media()?;
        Some(Self {
            filename: content.file_name(),
            ..Self::bytes(decode_base64(data)?, media_type)
        })
    }

    /// Converts a file that an agent is handed. Returns `None` if its content is not base64.
    pub(crate) fn of_handed_file(file: &File) -> Option<Self> {
        Some(Self {
            filename: file.name.clone(),
            ..Self::bytes(decode_base64(file.as_base64())?, file.media_type())
        })
    }

    /// Converts a part that holds the bytes of a file, for a model or for a member of a team.
    pub(crate) fn to_handed_file(&self) -> Option<File> {
        let PartContent::Bytes(bytes) = &self.content else {
            return None;
        };
        Some(self.file_of(bytes))
    }

    /// Returns a file of `bytes`, with the name and the media type of this part.
    pub(crate) fn file_of(&self, bytes: &[u8]) -> File {
        let mut file = File::bytes(bytes, self.effective_media_type());
        file.name.clone_from(&self.filename);
        file
    }

    /// Converts a part that holds a file or a URL. Returns `None` for text and data.
    pub(crate) fn to_file(&self) -> Option<Content> {
        let name = self.filename.as_deref().unwrap_or("file");
        let media_type = self.effective_media_type();

        Some(match &self.content {
            PartContent::Url(url) => Content::link(url, name),
            PartContent::Bytes(bytes) if media_type.starts_with("image/") => {
                Content::image(bytes, media_type)
            }
            PartContent::Bytes(bytes) if media_type.starts_with("audio/") => {
                Content::audio(bytes, media_type)
            }
            PartContent::Bytes(bytes) => {
                Content::file(&format!("file:///{}", segment(name)), bytes, media_type)
            }
            PartContent::Text(_) | PartContent::Data(_) => return None,
        })
    }
}
