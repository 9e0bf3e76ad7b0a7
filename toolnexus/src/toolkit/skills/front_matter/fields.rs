//! Reads the fields of front matter.

use std::collections::HashSet;

use serde::Deserialize;

const MAX_FRONT_MATTER: usize = 64 * 1024;
/// Real front matter has hardly any alias. Many are a way to make a small file expand without end.
const MAX_ALIASES: usize = 16;
/// The YAML scanner takes time that grows with the square of the nesting.
const MAX_BRACKETS: usize = 512;

/// YAML knows no tab or no-break space as an indent or after a key, and keeps the spaces that end a
/// folded line.
pub(super) fn plain_spaces(header: &str) -> String {
    let lines = header.lines().map(str::trim_end).map(|line| {
        let content = line.trim_start();
        let indent = line[..line.len() - content.len()]
            .chars()
            .map(|c| if c == '\t' { "  " } else { " " });
        indent
            .chain([content.replacen(":\u{a0}", ": ", 1).as_str(), "\n"])
            .collect::<String>()
    });
    lines.collect()
}

pub(super) fn refuse_bombs(header: &str) -> Result<(), String> {
    if header.len() > MAX_FRONT_MATTER {
        return Err(format!(
            "its front matter is over the limit of {MAX_FRONT_MATTER} bytes; move the text below it"
        ));
    }
    let words = || header.split(|c: char| c.is_whitespace() || ",[]{}".contains(c));
    let anchors: HashSet<_> = words()
        .filter_map(|word| word.strip_prefix('&'))
        .filter(|name| !name.is_empty())
        .collect();
    let aliases = words()
        .filter_map(|word| word.strip_prefix('*'))
        .filter(|name| anchors.contains(name));
    if aliases.count() > MAX_ALIASES {
        return Err(format!(
            "its front matter is over the limit of {MAX_ALIASES} YAML aliases; write the values out"
        ));
    }
    Ok(())
}

pub(super) fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    (text.matches(['[', '{']).count() <= MAX_BRACKETS).then(|| yaml_serde::from_str(text).ok())?
}

/// Each top-level key with the raw text after its colon, so that one bad field costs no other.
pub(super) fn entries(header: &str) -> Vec<(&str, String)> {
    let is_key =
        |key: &str| !key.is_empty() && key.chars().all(crate::support::names::is_name_char);
    let content = || {
        header
            .lines()
            .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'))
    };
    let margin = content()
        .map(|line| line.len() - line.trim_start_matches(' ').len())
        .min()
        .unwrap_or(0);
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in header.lines().filter(|line| !line.starts_with('#')) {
        let line = line.get(margin..).unwrap_or_default();
        let entry = line
            .split_once([':', '：'])
            .map(|(key, value)| (key.trim_end().trim_matches(['"', '\'']), value));
        match (entry, entries.last_mut()) {
            (Some((key, value)), _) if is_key(key) && !value.starts_with("//") => {
                entries.push((key, value.to_owned()))
            }
            (_, Some((_, value))) => value.extend(["\n", line]),
            (_, None) => {}
        }
    }
    entries
}

#[derive(Deserialize)]
struct Entry<T> {
    value: T,
}

pub(super) fn value_of<T: serde::de::DeserializeOwned>(raw: &str) -> Option<T> {
    yaml::<Entry<T>>(&format!("value: {raw}\n")).map(|entry| entry.value)
}

/// Whether YAML takes some of the words for a comment, a tag or an anchor, as in `Fixes bug #12` or
/// `!important tasks`.
pub(super) fn yaml_would_cut(raw: &str) -> bool {
    let text = raw.trim_start();
    let has_hash = raw
        .split_whitespace()
        .any(|word| word.len() > 1 && word.starts_with('#'));
    !text.starts_with(['"', '\'', '>', '|'])
        && (has_hash && !raw.contains(" # ")
            || text.starts_with(['!', '&']) && !text.starts_with("!!"))
}

/// The words that were typed, without the marks of a block or quotes around them all.
pub(super) fn as_typed(raw: &str) -> String {
    let words: Vec<_> = raw.split_whitespace().collect();
    let is_block_mark = words
        .first()
        .is_some_and(|word| matches!(*word, ">" | "|" | ">-" | "|-"));
    let text = words[usize::from(is_block_mark)..].join(" ");
    let unquote = |quote: char| {
        let inner = text.strip_prefix(quote)?.strip_suffix(quote)?;
        // In `"a" or "b"` the first quote is closed long before the end.
        inner
            .split_once(quote)
            .is_none_or(|(before, after)| before.ends_with(' ') || !after.starts_with([' ', ',']))
            .then_some(inner)
    };
    unquote('"')
        .or_else(|| unquote('\''))
        .unwrap_or(&text)
        .to_owned()
}

/// `tags`, at the top or under `metadata`, as a list or as one string with commas.
pub(super) fn tags(entries: &[(&str, String)]) -> Vec<String> {
    #[derive(Deserialize)]
    struct Metadata<T> {
        tags: T,
    }
    let split = |text: String| {
        text.split(',')
            .map(|tag| tag.trim().to_owned())
            .filter(|tag| !tag.is_empty())
            .collect()
    };
    let found = entries.iter().find_map(|(key, raw)| match *key {
        "tags" => value_of(raw).or_else(|| value_of(raw).map(split)),
        "metadata" => {
            let listed = value_of::<Metadata<Vec<String>>>(raw).map(|metadata| metadata.tags);
            listed
                .or_else(|| value_of::<Metadata<String>>(raw).map(|metadata| split(metadata.tags)))
        }
        _ => None,
    });
    found.unwrap_or_default()
}
