//! Reads a media type, such as the value of a `Content-Type`.

/// A media type in lower case, without parameters such as `charset`.
pub(crate) fn essence(media_type: &str) -> String {
    let essence = media_type.split(';').next().unwrap_or_default();
    essence.trim().to_ascii_lowercase()
}
