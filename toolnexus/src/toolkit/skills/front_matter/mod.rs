//! Reads a SKILL.md as its author meant it, whether or not its front matter is valid YAML.

mod fields;
mod layout;

use fields::{as_typed, entries, plain_spaces, refuse_bombs, tags, value_of, yaml, yaml_would_cut};
use layout::{split, swallowed_heading, unwrap};
use serde::Deserialize;

use super::Skill;
use crate::support::files::decode;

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
