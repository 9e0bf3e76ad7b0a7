//! Reads as much of a view's HTML as it takes to see what a host would fail to load.
//!
//! Only the tags are read. What a script fetches as it runs cannot be known here.

/// The elements whose content is text, in which a `<` starts no tag.
const TEXT_ELEMENTS: [&str; 4] = ["script", "style", "textarea", "title"];

/// A URL that a tag has the browser load.
pub(super) struct Load {
    pub(super) url: String,
    /// The argument of `ui` that has to allow its origin.
    pub(super) list: &'static str,
}

pub(super) fn has_doctype(html: &str) -> bool {
    let mut rest = html.trim_start_matches('\u{feff}').trim_start();
    while let Some((_, after)) = rest
        .strip_prefix("<!--")
        .and_then(|rest| rest.split_once("-->"))
    {
        rest = after.trim_start();
    }
    let mut words = rest
        .split(|c: char| c.is_whitespace() || c == '>')
        .filter(|word| !word.is_empty());
    ["<!doctype", "html"].iter().all(|expected| {
        words
            .next()
            .is_some_and(|word| word.eq_ignore_ascii_case(expected))
    })
}

/// Returns what the tags of a document load, apart from the data within it.
pub(super) fn loads(html: &str) -> Vec<Load> {
    // Both have each character at the same position, and names are looked for in the second.
    let lower_case = html.to_ascii_lowercase();
    let mut loads = Vec::new();
    let mut position = 0;
    let skip_to = |text: &str, from: usize| lower_case[from..].find(text).map(|at| from + at);

    while let Some(start) = skip_to("<", position) {
        position = start + 1;
        if html[start..].starts_with("<!--") {
            position = skip_to("-->", start).unwrap_or(html.len());
        } else if html[position..].starts_with(|first: char| first.is_ascii_alphabetic()) {
            let (tag, rest) = Tag::parse(&html[position..]);
            position = html.len() - rest.len();
            if TEXT_ELEMENTS.contains(&tag.name.as_str()) {
                position = skip_to(&format!("</{}", tag.name), position).unwrap_or(html.len());
            }
            loads.extend(tag.load());
        }
    }
    loads
}

/// The origin of a URL in lower case, or `None` if the URL is relative.
pub(super) fn origin_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("//")?;
    // A host shows a view over HTTPS.
    let scheme = if scheme.is_empty() { "https:" } else { scheme };
    let authority = rest.split(['/', '?', '#']).next()?;
    scheme
        .ends_with(':')
        .then(|| format!("{scheme}//{authority}").to_ascii_lowercase())
}

struct Tag<'a> {
    name: String,
    attributes: Vec<(&'a str, &'a str)>,
}

impl<'a> Tag<'a> {
    /// Reads the tag whose name starts `text`, and returns it with the text after it.
    fn parse(text: &'a str) -> (Self, &'a str) {
        let is_space = |c: char| c.is_whitespace() || c == '/';
        let (name, mut rest) = split_at(text, |c| is_space(c) || c == '>');
        let mut attributes = Vec::new();
        loop {
            rest = rest.trim_start_matches(is_space);
            if rest.is_empty() || rest.starts_with('>') {
                let name = name.to_ascii_lowercase();
                return (Self { name, attributes }, rest);
            }
            let (key, after_key) = split_at(rest, |c| is_space(c) || c == '=' || c == '>');
            let (value, after_value) = match after_key.trim_start().strip_prefix('=') {
                Some(value) => split_value(value.trim_start()),
                None => ("", after_key),
            };
            attributes.push((key, value));
            rest = after_value;
        }
    }

    fn attribute(&self, name: &str) -> Option<&'a str> {
        let mut attributes = self.attributes.iter();
        let (_, value) = attributes.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value.trim())
    }

    fn load(&self) -> Option<Load> {
        let is_loaded = |rel: &str| rel.to_ascii_lowercase().contains("stylesheet");
        let (attribute, list) = match self.name.as_str() {
            "script" | "img" | "audio" | "video" | "source" => ("src", "resource_domains"),
            "link" if self.attribute("rel").is_some_and(is_loaded) => ("href", "resource_domains"),
            "iframe" => ("src", "frame_domains"),
            "base" => ("href", "base_uri_domains"),
            _ => return None,
        };
        let url = self.attribute(attribute)?;
        let starts = ["data:", "blob:", "about:", "#", "{{", "${"];
        let is_inline = url.is_empty() || starts.iter().any(|start| url.starts_with(start));
        (!is_inline).then(|| Load {
            url: url.to_owned(),
            list,
        })
    }
}

/// Splits `text` before the first character that `is_end`.
fn split_at(text: &str, is_end: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(is_end).unwrap_or(text.len()))
}

/// Splits off the value of an attribute, which may be in quotes.
fn split_value(text: &str) -> (&str, &str) {
    match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].split_once(quote).unwrap_or((&text[1..], "")),
        _ => split_at(text, |c| c.is_whitespace() || c == '>'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tag_that_loads_something_needs_its_own_list_of_origins() {
        for (tag, expected) in [
            ("<script src=u></script>", &["resource_domains"][..]),
            ("<img src=u>", &["resource_domains"]),
            ("<audio src=u>", &["resource_domains"]),
            ("<video src=u>", &["resource_domains"]),
            ("<link rel=stylesheet href=u>", &["resource_domains"]),
            ("<iframe src=u>", &["frame_domains"]),
            ("<base href=u>", &["base_uri_domains"]),
            ("<a href=u>", &[]),
            ("<img srcset=u>", &[]),
        ] {
            let lists: Vec<_> = loads(tag).iter().map(|load| load.list).collect();

            assert_eq!(lists, expected, "{tag}");
        }
    }
}
