//! Reads a SKILL.md as its author meant it, whether or not its front matter is valid YAML.
//!
//! These files are written by hand and pasted from web pages, and a strict parser would reject many
//! of them or silently cut their descriptions short. So the front matter is read both as YAML and
//! line by line, and each field is taken from the reading that keeps what was typed.

mod fields;
mod layout;

use serde::Deserialize;

use super::Skill;
use crate::support::files::decode;
use crate::support::messages::clip;
use fields::Entry;

/// How much of the first line of the instructions is used in place of a missing description.
const MAX_FALLBACK_DESCRIPTION_CHARS: usize = 200;
/// Curly quotes and invisible characters, which get into a name through copying and pasting.
const STRAY_NAME_CHARS: [char; 7] = ['“', '”', '‘', '’', '\u{200b}', '\u{2060}', '\u{feff}'];

/// A skill, with warnings about the mistakes that were tolerated in its file.
pub(super) struct Parsed {
    pub(super) skill: Skill,
    pub(super) warnings: Vec<String>,
}

/// The fields as a YAML parser reads them from the whole front matter.
#[derive(Default, Deserialize)]
struct YamlFields {
    #[serde(alias = "Name")]
    name: Option<String>,
    #[serde(alias = "Description")]
    description: Option<String>,
}

/// Parses a SKILL.md. The skill is named `folder_name` if its front matter gives no name.
pub(super) fn parse(bytes: Vec<u8>, folder_name: Option<&str>) -> Result<Parsed, String> {
    let mut warnings = Vec::new();
    let decoded = decode(bytes)?;
    if decoded.is_windows_1252 {
        warnings.push("it is not UTF-8, and was read as Windows-1252; save it as UTF-8".to_owned());
    }

    let text = layout::strip_paste_artifacts(&decoded.text);
    let (header, body) = layout::split(&text, &mut warnings)?;
    let header = fields::normalize_whitespace(header);
    fields::check_limits(&header)?;

    let entries = fields::entries(&header);
    let yaml: YamlFields = fields::parse_yaml(&header).unwrap_or_default();
    let name = read_field("name", yaml.name, &entries, &mut warnings);
    let description = read_field("description", yaml.description, &entries, &mut warnings);

    let name = name
        .map(|name| name.replace(STRAY_NAME_CHARS, ""))
        .filter(|name| !name.is_empty())
        .or(folder_name.map(str::to_owned))
        .ok_or("its front matter has no `name`; add one")?;
    let description = match description {
        Some(description) => description,
        None => fallback_description(body, &mut warnings)?,
    };

    let skill = Skill::new(name, description, body).with_tags(fields::tags(&entries));
    Ok(Parsed { skill, warnings })
}

/// Returns the trimmed text of the field `key`, or `None` if it is missing or empty.
///
/// `from_yaml` is the field's value if the front matter as a whole is valid YAML.
fn read_field(
    key: &str,
    from_yaml: Option<String>,
    entries: &[Entry<'_>],
    warnings: &mut Vec<String>,
) -> Option<String> {
    let mut matching = entries
        .iter()
        .filter(|entry| entry.key.eq_ignore_ascii_case(key));
    let raw = matching.next().map(|entry| entry.raw.as_str());
    if matching.next().is_some() {
        warnings.push(format!(
            "`{key}` is given twice, and the first counts; remove one"
        ));
    }

    let value = match (raw, from_yaml) {
        (Some(raw), _) if fields::would_yaml_drop_words(raw) => fields::literal_text(raw),
        (_, Some(value)) => value,
        // This field may be valid YAML even if the whole is not. A null counts as absent.
        (Some(raw), None) => match fields::parse_value::<Option<String>>(raw) {
            Some(value) => value?,
            None => fields::literal_text(raw),
        },
        (None, None) => return None,
    };

    let value = value.trim();
    if value.is_empty() {
        return None;
    }
    Some(value.to_owned())
}

/// Makes a description from the first line of the instructions.
fn fallback_description(body: &str, warnings: &mut Vec<String>) -> Result<String, String> {
    let first_line = body
        .lines()
        .map(|line| line.trim_start_matches('#').trim())
        .find(|line| !line.is_empty())
        .ok_or("it has no `description` and no instructions; add them")?;

    warnings.push(
        "its front matter has no `description`, so its first line stands in; add one".to_owned(),
    );
    Ok(clip(first_line, MAX_FALLBACK_DESCRIPTION_CHARS).into())
}
