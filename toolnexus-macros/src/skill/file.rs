//! Finds a skill's SKILL.md at compile time, and reads as much of it as the macro needs.
//!
//! The library parses the whole file at run time. Only the name and the presence of a description
//! matter here, which takes no YAML parser.

use std::path::{Path, PathBuf};

use syn::LitStr;

use crate::files;

/// A SKILL.md that can be embedded.
pub(super) struct SkillFile {
    /// The absolute path.
    pub(super) path: PathBuf,
    pub(super) folder_name: String,
    /// The name in the front matter, or else that of the folder.
    pub(super) name: String,
}

/// Reads the file that the argument `path` names. The error is a message for the user.
pub(super) fn read(written_path: &LitStr) -> Result<SkillFile, String> {
    let path = files::find(written_path, Some("SKILL.md")).ok_or(
        "there is no SKILL.md here; give its path from the crate's root, or from this source file",
    )?;
    let text = std::fs::read_to_string(&path)
        .map_err(|error| format!("cannot read the file: {error}; save it as UTF-8"))?;

    let front_matter = front_matter(&text)?;
    if field(&front_matter, "description").is_none() {
        return Err("the file's front matter has no `description`; add one".into());
    }
    let folder_name = path.parent().and_then(Path::file_name).unwrap_or_default();
    let folder_name = folder_name.to_string_lossy().into_owned();
    let name = field(&front_matter, "name").unwrap_or(&folder_name);
    Ok(SkillFile {
        name: name.to_owned(),
        folder_name,
        path,
    })
}

/// Returns the lines between the two `---` at the start of `text`.
fn front_matter(text: &str) -> Result<Vec<&str>, &'static str> {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let mut lines = text.lines().map(str::trim_end);
    if lines.next() != Some("---") {
        return Err("the file has no front matter; \
            start it with `---`, `name: …`, `description: …` and `---`");
    }
    let mut front_matter = Vec::new();
    for line in lines {
        if line == "---" {
            return Ok(front_matter);
        }
        front_matter.push(line);
    }
    Err("the file's front matter is never closed; add a line `---` after it")
}

/// Returns the first line of the value of `key`, which may start on the indented line below it.
fn field<'a>(front_matter: &[&'a str], key: &str) -> Option<&'a str> {
    for (index, line) in front_matter.iter().enumerate() {
        let Some(after_key) = line.strip_prefix(key) else {
            continue;
        };
        let Some(value) = after_key.trim_start().strip_prefix(':') else {
            continue;
        };
        if let Some(text) = scalar_text(value) {
            return Some(text);
        }
        let next_line = front_matter.get(index + 1)?;
        if !next_line.starts_with([' ', '\t']) {
            return None;
        }
        return scalar_text(next_line);
    }
    None
}

/// Removes the quotes of a YAML scalar, or a block marker such as `>-`. Returns `None` if no text
/// is left.
fn scalar_text(value: &str) -> Option<&str> {
    let text = value.trim().trim_matches(['"', '\'', '>', '|', '-']);
    (!text.is_empty()).then_some(text)
}
