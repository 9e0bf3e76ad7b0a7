//! Finds the line ends of a text, and converts them.

/// The line end that most lines of `text` have, if it has any.
pub(super) fn line_end(text: &str) -> Option<&'static str> {
    let all = text.matches('\n').count();
    (all > 0).then(|| {
        if text.matches("\r\n").count() * 2 > all {
            "\r\n"
        } else {
            "\n"
        }
    })
}

pub(super) fn with_line_end(text: &str, end: Option<&str>) -> String {
    end.map_or_else(
        || text.to_owned(),
        |end| text.replace("\r\n", "\n").replace('\n', end),
    )
}
