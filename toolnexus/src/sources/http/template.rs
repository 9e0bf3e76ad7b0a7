//! The part of a URL from its first placeholder on, and how values are put into it.

use crate::support::names::is_name_char;
use crate::support::vars::Vars;

#[derive(Default)]
pub(in crate::sources) struct Template {
    /// Each placeholder with the text after it.
    pieces: Vec<(String, String)>,
    /// The text is the user's, and may hold variables. That of a document never does.
    has_variables: bool,
}

impl Template {
    /// A user's URL as what stands before its first placeholder, and the rest.
    pub(in crate::sources) fn split(url: &str) -> (String, Self) {
        let is_placeholder = |before: &str, name: &str| {
            !before.ends_with('$') && !name.is_empty() && name.chars().all(is_name_char)
        };
        let (start, pieces) = cut(url, is_placeholder);
        (
            start,
            Self {
                pieces,
                has_variables: true,
            },
        )
    }

    /// A document's path, whose start is text like the rest.
    #[cfg(feature = "openapi")]
    pub(in crate::sources) fn of_path(path: &str) -> Self {
        let (start, mut pieces) = cut(path, |_, name| !name.is_empty());
        pieces.insert(0, (String::new(), start));
        Self {
            pieces,
            has_variables: false,
        }
    }

    pub(in crate::sources) fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.pieces
            .iter()
            .map(|(name, _)| name.as_str())
            .filter(|name| !name.is_empty())
    }

    /// Appends itself to `url`. `value` gives what stands for a placeholder, already escaped.
    pub(in crate::sources) fn fill(
        &self,
        mut url: String,
        vars: &Vars,
        value: impl Fn(&str) -> Result<String, String>,
    ) -> Result<String, String> {
        let own_from = url.rfind('/').unwrap_or(0);
        for (name, text) in &self.pieces {
            if !name.is_empty() {
                let value =
                    Some(value(name)?).filter(|value| !value.is_empty() || url.contains('?'));
                url += &value.ok_or_else(|| format!("argument `{name}` is empty"))?;
            }
            url += &if self.has_variables {
                vars.expand(text).map_err(|error| error.to_string())?
            } else {
                text.clone()
            };
        }
        // Some servers decode a path before they resolve it, so an escaped slash is no protection.
        let path = percent_encoding::percent_decode_str(
            url[own_from..].split('?').next().unwrap_or_default(),
        )
        .decode_utf8_lossy();
        match path
            .split(['/', '\\'])
            .any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
        {
            true => {
                Err("an argument in the path must not be or hold `.` or `..` as a segment".into())
            }
            false => Ok(url),
        }
    }
}

fn cut(text: &str, is_placeholder: impl Fn(&str, &str) -> bool) -> (String, Vec<(String, String)>) {
    let (mut chunks, mut pieces) = (text.split('{'), Vec::<(String, String)>::new());
    let mut start = chunks.next().unwrap_or_default().to_owned();
    for chunk in chunks {
        let before = pieces.last_mut().map_or(&mut start, |(_, text)| text);
        match chunk
            .split_once('}')
            .filter(|(name, _)| is_placeholder(before, name))
        {
            Some((name, after)) => pieces.push((name.to_owned(), after.to_owned())),
            None => before.extend(["{", chunk]),
        }
    }
    (start, pieces)
}
