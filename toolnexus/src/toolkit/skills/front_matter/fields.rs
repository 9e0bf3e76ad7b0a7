//! Reads the fields of front matter, as YAML where that works and as plain text where it does not.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::support::names::is_name_char;

const MAX_FRONT_MATTER_BYTES: usize = 64 * 1024;
/// Real front matter has hardly any YAML aliases, while many of them can make a small file expand
/// exponentially.
const MAX_ALIASES: usize = 16;
/// Bounds the nesting, since the YAML scanner takes time that is quadratic in it.
const MAX_BRACKETS: usize = 512;

/// One top-level field of the front matter.
pub(super) struct Entry<'a> {
    pub(super) key: &'a str,
    /// The text after the colon as it was typed, including any continuation lines.
    pub(super) raw: String,
}

/// Replaces the whitespace that YAML would reject or misread.
///
/// YAML accepts neither tabs nor no-break spaces as an indent, nor a no-break space after a key,
/// and it keeps the trailing spaces of a folded line.
pub(super) fn normalize_whitespace(header: &str) -> String {
    let mut normalized = String::new();
    for line in header.lines() {
        let line = line.trim_end();
        let content = line.trim_start();
        let indent = &line[..line.len() - content.len()];

        for character in indent.chars() {
            normalized.push_str(if character == '\t' { "  " } else { " " });
        }
        normalized.push_str(&content.replacen(":\u{a0}", ": ", 1));
        normalized.push('\n');
    }
    normalized
}

/// Rejects front matter that would take too much time or memory to parse as YAML.
pub(super) fn check_limits(header: &str) -> Result<(), String> {
    if header.len() > MAX_FRONT_MATTER_BYTES {
        return Err(format!(
            "its front matter is over the limit of {MAX_FRONT_MATTER_BYTES} bytes; \
             move the text below it"
        ));
    }
    if count_aliases(header) > MAX_ALIASES {
        return Err(format!(
            "its front matter is over the limit of {MAX_ALIASES} YAML aliases; write the values out"
        ));
    }
    Ok(())
}

/// Counts the words `*name` for which there is also an anchor `&name`.
fn count_aliases(header: &str) -> usize {
    let is_separator = |character: char| character.is_whitespace() || ",[]{}".contains(character);
    let anchors: HashSet<_> = header
        .split(is_separator)
        .filter_map(|word| word.strip_prefix('&'))
        .filter(|name| !name.is_empty())
        .collect();

    header
        .split(is_separator)
        .filter_map(|word| word.strip_prefix('*'))
        .filter(|name| anchors.contains(name))
        .count()
}

/// Parses `text` as YAML. Returns `None` if it is invalid, or if it may be nested too deeply.
pub(super) fn parse_yaml<T: DeserializeOwned>(text: &str) -> Option<T> {
    if text.matches(['[', '{']).count() > MAX_BRACKETS {
        return None;
    }
    yaml_serde::from_str(text).ok()
}

/// Parses the raw text of one field as YAML.
pub(super) fn parse_value<T: DeserializeOwned>(raw: &str) -> Option<T> {
    #[derive(Deserialize)]
    struct Document<T> {
        value: T,
    }

    let document: Document<T> = parse_yaml(&format!("value: {raw}\n"))?;
    Some(document.value)
}

/// Splits front matter into its top-level fields without parsing YAML, so that a mistake in one
/// field does not affect the others.
pub(super) fn entries(header: &str) -> Vec<Entry<'_>> {
    let indent = common_indent(header);
    let mut entries: Vec<Entry<'_>> = Vec::new();

    for line in header.lines().filter(|line| !line.starts_with('#')) {
        let line = line.get(indent..).unwrap_or_default();
        if let Some(entry) = start_of_entry(line) {
            entries.push(entry);
        } else if let Some(current) = entries.last_mut() {
            current.raw.push('\n');
            current.raw.push_str(line);
        }
    }
    entries
}

/// Returns the number of leading spaces that all lines share, ignoring blank lines and comments.
fn common_indent(header: &str) -> usize {
    header
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'))
        .map(|line| line.len() - line.trim_start_matches(' ').len())
        .min()
        .unwrap_or(0)
}

/// Reads a line of the form `key: value`. The colon may also be a full-width one.
fn start_of_entry(line: &str) -> Option<Entry<'_>> {
    let (key, value) = line.split_once([':', '：'])?;
    let key = key.trim_end().trim_matches(['"', '\'']);

    let is_key = !key.is_empty() && key.chars().all(is_name_char);
    let is_url = value.starts_with("//");
    if !is_key || is_url {
        return None;
    }
    Some(Entry {
        key,
        raw: value.to_owned(),
    })
}

/// Whether YAML would take some of the words for a comment, a tag or an anchor, as in
/// `Fixes bug #12` or `!important tasks`.
pub(super) fn would_yaml_drop_words(raw: &str) -> bool {
    let text = raw.trim_start();
    let is_quoted_or_block = text.starts_with(['"', '\'', '>', '|']);
    if is_quoted_or_block {
        return false;
    }

    let has_hash_word = raw
        .split_whitespace()
        .any(|word| word.len() > 1 && word.starts_with('#'));
    let has_deliberate_comment = raw.contains(" # ");
    // A standard tag, such as `!!str`, is deliberate too.
    let looks_like_tag_or_anchor = text.starts_with(['!', '&']) && !text.starts_with("!!");

    (has_hash_word && !has_deliberate_comment) || looks_like_tag_or_anchor
}

/// Returns the words of a field as they were typed, on one line, without a leading block indicator
/// or the quotes around them all.
pub(super) fn literal_text(raw: &str) -> String {
    let mut words = raw.split_whitespace().peekable();
    words.next_if(|word| matches!(*word, ">" | "|" | ">-" | "|-"));
    let text = words.collect::<Vec<_>>().join(" ");

    unquote(&text, '"')
        .or_else(|| unquote(&text, '\''))
        .unwrap_or(&text)
        .to_owned()
}

/// Removes a pair of quotes that enclose the whole of `text`.
fn unquote(text: &str, quote: char) -> Option<&str> {
    let inner = text.strip_prefix(quote)?.strip_suffix(quote)?;

    // In `"a" or "b"` the first quote is closed before the end, so the outer two are not a pair.
    if let Some((before, after)) = inner.split_once(quote)
        && !before.ends_with(' ')
        && after.starts_with([' ', ','])
    {
        return None;
    }
    Some(inner)
}

/// Returns the skill's tags. They may be at the top level or under `metadata`, and either a list or
/// one comma-separated string.
pub(super) fn tags(entries: &[Entry<'_>]) -> Vec<String> {
    let tags = entries.iter().find_map(|entry| match entry.key {
        "tags" => top_level_tags(&entry.raw),
        "metadata" => metadata_tags(&entry.raw),
        _ => None,
    });
    tags.unwrap_or_default()
}

fn top_level_tags(raw: &str) -> Option<Vec<String>> {
    if let Some(tags) = parse_value(raw) {
        return Some(tags);
    }
    let text: String = parse_value(raw)?;
    Some(split_tags(&text))
}

fn metadata_tags(raw: &str) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    struct Metadata<T> {
        tags: T,
    }

    if let Some(metadata) = parse_value::<Metadata<Vec<String>>>(raw) {
        return Some(metadata.tags);
    }
    let metadata: Metadata<String> = parse_value(raw)?;
    Some(split_tags(&metadata.tags))
}

fn split_tags(text: &str) -> Vec<String> {
    text.split(',')
        .map(|tag| tag.trim().to_owned())
        .filter(|tag| !tag.is_empty())
        .collect()
}
