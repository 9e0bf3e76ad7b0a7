//! Turns the parts of an agent's reply into a tool's output.

use crate::tool::{Content, Output};
use crate::wire::a2a::{Part, PartContent};

/// The text of each group of parts, one a line, and then the files among them.
pub(super) fn output<'a>(groups: impl IntoIterator<Item = &'a [Part]>) -> Output {
    let (mut lines, mut files) = (Vec::new(), Vec::new());
    for parts in groups {
        let text: String = parts.iter().filter_map(Part::as_text).collect();
        // The bridge gives a structured result both as text and as data.
        let data: Vec<_> = parts
            .iter()
            .filter_map(Part::as_data)
            .map(ToString::to_string)
            .filter(|json| *json != text)
            .collect();
        lines.extend(
            Some(text)
                .filter(|text| !text.is_empty())
                .into_iter()
                .chain(data),
        );
        files.extend(parts.iter().filter_map(file));
    }
    let text = if lines.is_empty() && !files.is_empty() {
        Output::default()
    } else {
        lines.join("\n").into()
    };
    files.into_iter().fold(text, Output::with)
}

fn file(part: &Part) -> Option<Content> {
    let (name, media_type) = (
        part.filename.as_deref().unwrap_or("file"),
        part.media_type
            .as_deref()
            .unwrap_or("application/octet-stream"),
    );
    Some(match &part.content {
        PartContent::Url(url) => Content::link(url, name),
        PartContent::Bytes(bytes) if media_type.starts_with("image/") => {
            Content::image(bytes, media_type)
        }
        PartContent::Bytes(bytes) if media_type.starts_with("audio/") => {
            Content::audio(bytes, media_type)
        }
        PartContent::Bytes(bytes) => Content::file(
            &format!("file:///{}", crate::wire::a2a::segment(name)),
            bytes,
            media_type,
        ),
        PartContent::Text(_) | PartContent::Data(_) => return None,
    })
}
