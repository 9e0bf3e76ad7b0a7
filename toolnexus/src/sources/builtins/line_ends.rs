//! Detects and converts line endings, so that a changed file keeps the ones it had.

/// The line ending that most lines of `text` have, or `None` if it has no line break.
pub(super) fn usual_line_ending(text: &str) -> Option<&'static str> {
    let line_breaks = text.matches('\n').count();
    if line_breaks == 0 {
        return None;
    }

    let is_mostly_crlf = text.matches("\r\n").count() * 2 > line_breaks;
    Some(if is_mostly_crlf { "\r\n" } else { "\n" })
}

/// Converts every line ending in `text` to `ending`. With `None`, the text is left as it is.
pub(super) fn with_line_ending(text: &str, ending: Option<&str>) -> String {
    match ending {
        Some(ending) => text.replace("\r\n", "\n").replace('\n', ending),
        None => text.to_owned(),
    }
}
