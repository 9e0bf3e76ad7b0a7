//! The part of a URL that has `{placeholders}`, and how arguments are filled into it.

use percent_encoding::percent_decode_str;

use crate::support::names::is_name_char;
use crate::support::vars::Vars;

/// What is appended to a base URL for each call.
pub(in crate::sources) struct Template {
    /// The literal text before the first placeholder.
    prefix: String,
    pieces: Vec<Piece>,
    /// Whether variables in the pieces are expanded. That is so for text that the user wrote, and
    /// never for text from an OpenAPI document.
    expands_variables: bool,
}

/// A placeholder, and the text up to the next one.
struct Piece {
    placeholder: String,
    text_after: String,
}

impl Template {
    /// Splits a user's URL at its first placeholder, into a base URL and a template.
    pub(super) fn split_url(url: &str) -> (String, Self) {
        // `${NAME}` is a variable, not a placeholder.
        let is_placeholder = |before: &str, name: &str| {
            !before.ends_with('$') && !name.is_empty() && name.chars().all(is_name_char)
        };
        let (base, pieces) = split_at_placeholders(url, is_placeholder);
        let template = Self {
            prefix: String::new(),
            pieces,
            expands_variables: true,
        };
        (base, template)
    }

    /// Parses a path from an OpenAPI document.
    #[cfg(feature = "openapi")]
    pub(in crate::sources) fn from_openapi_path(path: &str) -> Self {
        let (prefix, pieces) = split_at_placeholders(path, |_, name| !name.is_empty());
        Self {
            prefix,
            pieces,
            expands_variables: false,
        }
    }

    pub(in crate::sources) fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().map(|piece| piece.placeholder.as_str())
    }

    /// Appends the template to the base `url`. `value_of` returns a placeholder's escaped value.
    pub(super) fn fill(
        &self,
        mut url: String,
        vars: &Vars,
        value_of: impl Fn(&str) -> Result<String, String>,
    ) -> Result<String, String> {
        // The first argument may continue the last segment of the base.
        let last_segment_start = url.rfind('/').unwrap_or(0);

        url.push_str(&self.prefix);
        for piece in &self.pieces {
            let value = value_of(&piece.placeholder)?;
            let is_in_path = !url.contains('?');
            if value.is_empty() && is_in_path {
                return Err(format!("argument `{}` is empty", piece.placeholder));
            }
            url.push_str(&value);

            if self.expands_variables {
                let text = vars.expand(&piece.text_after);
                url.push_str(&text.map_err(|error| error.to_string())?);
            } else {
                url.push_str(&piece.text_after);
            }
        }

        if has_dot_segment(&url[last_segment_start..]) {
            return Err(
                "an argument in the path must not be or hold `.` or `..` as a segment".into(),
            );
        }
        Ok(url)
    }
}

/// Whether the path has a `.` or `..` segment after percent-decoding. Some servers decode a path
/// before they resolve it, so escaping a slash is no protection.
fn has_dot_segment(path_and_query: &str) -> bool {
    let path = path_and_query.split('?').next().unwrap_or_default();
    percent_decode_str(path)
        .decode_utf8_lossy()
        .split(['/', '\\'])
        .any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
}

/// Returns the text before the first placeholder, and the pieces after it.
///
/// `is_placeholder` is given the text before a pair of braces and the name between them. Braces
/// that it rejects stay in the text.
fn split_at_placeholders(
    text: &str,
    is_placeholder: impl Fn(&str, &str) -> bool,
) -> (String, Vec<Piece>) {
    let mut chunks = text.split('{');
    let mut start = chunks.next().unwrap_or_default().to_owned();
    let mut pieces: Vec<Piece> = Vec::new();

    for chunk in chunks {
        let before = match pieces.last_mut() {
            Some(piece) => &mut piece.text_after,
            None => &mut start,
        };
        if let Some((name, after)) = chunk.split_once('}')
            && is_placeholder(before, name)
        {
            pieces.push(Piece {
                placeholder: name.to_owned(),
                text_after: after.to_owned(),
            });
        } else {
            before.push('{');
            before.push_str(chunk);
        }
    }
    (start, pieces)
}
