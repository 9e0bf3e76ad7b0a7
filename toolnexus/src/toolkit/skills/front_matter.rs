//! Reads a SKILL.md as its author meant it, whether or not its front matter is valid YAML.

use std::collections::HashSet;

use serde::Deserialize;

use super::Skill;
use crate::support::files::decode;

const MAX_FRONT_MATTER: usize = 64 * 1024;
/// Real front matter has hardly any alias. Many are a way to make a small file expand without end.
const MAX_ALIASES: usize = 16;
/// The YAML scanner takes time that grows with the square of the nesting.
const MAX_BRACKETS: usize = 512;

const FORM: &str =
    "start the file with a line `---`, then `name: …` and `description: …`, then another `---`";

pub(super) struct Parsed {
    pub(super) skill: Skill,
    pub(super) warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Fields {
    #[serde(alias = "Name")]
    name: Option<String>,
    #[serde(alias = "Description")]
    description: Option<String>,
}

pub(super) fn parse(bytes: Vec<u8>, folder_name: Option<&str>) -> Result<Parsed, String> {
    let decoded = decode(bytes)?;
    let mut warnings = Vec::new();
    if decoded.is_windows_1252 {
        warnings.push("it is not UTF-8, and was read as Windows-1252; save it as UTF-8".to_owned());
    }
    let text = unwrap(&decoded.text);
    let (mut header, mut body) = split(&text)?;
    if let Some(end) = swallowed_heading(header) {
        warnings.push(
            "its front matter is not closed before its first heading; add a line `---` there"
                .to_owned(),
        );
        (header, body) = (
            &header[..end],
            text.split_once('\n').map_or("", |(_, rest)| &rest[end..]),
        );
    }
    let header = plain_spaces(header);
    refuse_bombs(&header)?;

    let entries = entries(&header);
    let whole: Fields = yaml(&header).unwrap_or_default();
    let mut field = |key: &str, parsed: Option<String>| {
        let mut given = entries
            .iter()
            .filter(|(name, _)| name.eq_ignore_ascii_case(key));
        let first = given.next();
        if given.next().is_some() {
            warnings.push(format!(
                "`{key}` is given twice, and the first counts; remove one"
            ));
        }
        let typed = first
            .map(|(_, raw)| raw)
            .filter(|raw| yaml_would_cut(raw))
            .map(|raw| as_typed(raw));
        let value = typed.or(parsed).or_else(|| {
            first.and_then(|(_, raw)| value_of(raw).unwrap_or_else(|| Some(as_typed(raw))))
        })?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    };
    let (name, description) = (
        field("name", whole.name),
        field("description", whole.description),
    );

    let name = name
        .map(|name| name.replace(['“', '”', '‘', '’', '\u{200b}', '\u{2060}', '\u{feff}'], ""))
        .filter(|name| !name.is_empty());
    let name = name
        .or(folder_name.map(Into::into))
        .ok_or("its front matter has no `name`; add one")?;
    let description = match description {
        Some(description) => description,
        None => {
            let first = body
                .lines()
                .map(|line| line.trim_start_matches('#').trim())
                .find(|line| !line.is_empty());
            warnings.push(
                "its front matter has no `description`, so its first line stands in; add one"
                    .to_owned(),
            );
            crate::support::messages::clip(
                first.ok_or("it has no `description` and no instructions; add them")?,
                200,
            )
            .into()
        }
    };
    Ok(Parsed {
        skill: Skill::new(name, description, body).with_tags(tags(&entries)),
        warnings,
    })
}

/// Removes what copying from a page or a README adds: blank lines, a comment, a code fence, an
/// indent.
fn unwrap(text: &str) -> String {
    let mut text = text;
    while let Some((_, rest)) = text
        .trim_start()
        .strip_prefix("<!--")
        .and_then(|comment| comment.split_once("-->"))
    {
        text = rest;
    }
    let mut lines: Vec<_> = text
        .lines()
        .skip_while(|line| trim(line).is_empty())
        .collect();
    if lines
        .first()
        .is_some_and(|line| trim(line).starts_with("```"))
    {
        lines.remove(0);
        if let Some(last) = lines
            .iter()
            .rposition(|line| !trim(line).is_empty())
            .filter(|at| trim(lines[*at]).starts_with("```"))
        {
            lines.truncate(last);
        }
    }
    let first = lines.first().copied().unwrap_or_default();
    let indent = &first[..first.len() - first.trim_start().len()];
    lines
        .iter()
        .map(|line| line.strip_prefix(indent).unwrap_or(line))
        .collect::<Vec<_>>()
        .join("\n")
}

fn trim(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'))
}

/// The front matter and the instructions.
fn split(text: &str) -> Result<(&str, &str), String> {
    // A word processor turns three hyphens into a dash.
    let is_fence = |line: &str| {
        matches!(trim(line), "—" | "–-" | "—-")
            || (trim(line).len() >= 3 && trim(line).bytes().all(|b| b == b'-'))
    };
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    if !is_fence(first) {
        let cause = match trim(first) {
            "" => "it is empty",
            "+++" => "its front matter is TOML",
            line if line.starts_with('<') => "it has no front matter, and may be a web page",
            line if line.starts_with("name:") => "its front matter lacks the first `---`",
            _ => "it has no front matter",
        };
        return Err(format!("line 1: {cause}; {FORM}"));
    }
    let mut end = 0;
    for line in rest.split_inclusive('\n') {
        // An indented rule belongs to a block of text.
        if !line.starts_with([' ', '\t']) && (is_fence(line) || line.trim_end() == "...") {
            return Ok((&rest[..end], &rest[end + line.len()..]));
        }
        end += line.len();
    }
    Err("line 1: its front matter is never closed; add a line `---` before the instructions".into())
}

/// Where the instructions start, if what seemed to close the front matter is a rule further down in
/// them.
fn swallowed_heading(header: &str) -> Option<usize> {
    let start = header.find("\n\n# ").or_else(|| header.find("\n\n## "))?;
    let is_prose = |line: &str| {
        line.starts_with(char::is_alphabetic)
            && !line
                .split(' ')
                .next()
                .is_some_and(|word| word.contains(':'))
    };
    header[start..].lines().any(is_prose).then_some(start)
}

/// YAML knows no tab or no-break space as an indent or after a key, and keeps the spaces that end a
/// folded line.
fn plain_spaces(header: &str) -> String {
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

fn refuse_bombs(header: &str) -> Result<(), String> {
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

fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    (text.matches(['[', '{']).count() <= MAX_BRACKETS).then(|| yaml_serde::from_str(text).ok())?
}

/// Each top-level key with the raw text after its colon, so that one bad field costs no other.
fn entries(header: &str) -> Vec<(&str, String)> {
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

fn value_of<T: serde::de::DeserializeOwned>(raw: &str) -> Option<T> {
    yaml::<Entry<T>>(&format!("value: {raw}\n")).map(|entry| entry.value)
}

/// Whether YAML takes some of the words for a comment, a tag or an anchor, as in `Fixes bug #12` or
/// `!important tasks`.
fn yaml_would_cut(raw: &str) -> bool {
    let text = raw.trim_start();
    let has_hash = raw
        .split_whitespace()
        .any(|word| word.len() > 1 && word.starts_with('#'));
    !text.starts_with(['"', '\'', '>', '|'])
        && (has_hash && !raw.contains(" # ")
            || text.starts_with(['!', '&']) && !text.starts_with("!!"))
}

/// The words that were typed, without the marks of a block or quotes around them all.
fn as_typed(raw: &str) -> String {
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
fn tags(entries: &[(&str, String)]) -> Vec<String> {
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
