//! Converts between the files of A2A and those of a tool's output.

use percent_encoding::percent_decode_str;

use super::{Part, PartContent, decode_base64, segment};
use crate::tool::Content;

impl Part {
    /// Converts an image, a sound or an embedded binary file. Returns `None` for other content.
    pub(crate) fn of_file(content: &Content) -> Option<Self> {
        let (media_type, data) = content.as_media()?;
        Some(Self {
            filename: content.uri().and_then(file_name),
            ..Self::bytes(decode_base64(data)?, media_type)
        })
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

/// The last segment of a URI's path. The query is left out, since it may hold a secret.
fn file_name(uri: &str) -> Option<String> {
    let path = uri.split(['?', '#']).next()?;
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let name = decoded.rsplit(['/', '\\']).next()?;
    (!name.is_empty()).then(|| name.to_owned())
}
