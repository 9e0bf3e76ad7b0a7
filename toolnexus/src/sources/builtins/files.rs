//! The tools `read`, `write` and `edit`.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{BufRead as _, BufReader, Read as _};
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::line_ends::{usual_line_ending, with_line_ending};
use super::root::{BOM, MAX_FILE_BYTES, Root};
use crate::tool::{Content, Context, ToolError};

const DEFAULT_LINES: usize = 2000;

/// One read stops once it has this many bytes, and a longer line is truncated.
const MAX_READ_BYTES: usize = 1024 * 1024;

/// The extensions of the files that are read as images, each with its media subtype.
const IMAGE_TYPES: [(&str, &str); 5] = [
    ("png", "png"),
    ("jpg", "jpeg"),
    ("jpeg", "jpeg"),
    ("gif", "gif"),
    ("webp", "webp"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    /// From the root folder.
    path: String,
    /// The first line to give, counted from 1.
    offset: Option<usize>,
    /// The most lines to give. The default is 2000.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    /// From the root folder.
    path: String,
    /// All of the file's text.
    content: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Edit {
    /// From the root folder.
    path: String,
    /// The text to replace. It must be in the file once, unless `replaceAll` is set.
    old_string: String,
    /// What takes its place.
    new_string: String,
    /// Replace each place where it is found.
    #[serde(default)]
    replace_all: bool,
}

pub(super) fn read(root: &Root, arguments: Read, cx: &Context) -> Result<Content, ToolError> {
    let path = root.resolve(&arguments.path)?;
    if !root.has_file(&path)? {
        return Err(root.error_at(&path, "there is no such file"));
    }

    if let Some(subtype) = image_subtype(&path) {
        let bytes = root.read_bytes(&path)?.unwrap_or_default();
        return Ok(Content::image(bytes, &format!("image/{subtype}")));
    }
    let text = read_lines(root, &path, &arguments, cx)?;
    Ok(text.trim_start_matches(BOM).into())
}

fn image_subtype(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?;
    let (_, subtype) = IMAGE_TYPES
        .iter()
        .find(|(known, _)| extension.eq_ignore_ascii_case(known))?;
    Some(subtype)
}

/// Reads the requested lines one at a time, so that the file may be of any size.
fn read_lines(
    root: &Root,
    path: &Path,
    arguments: &Read,
    cx: &Context,
) -> Result<String, ToolError> {
    let first = arguments.offset.unwrap_or(1).max(1);
    let limit = arguments.limit.unwrap_or(DEFAULT_LINES);
    let file = File::open(path).map_err(|error| root.error_at(path, error))?;
    let mut reader = BufReader::new(file);

    let mut text = String::new();
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        let mut bounded = (&mut reader).take(MAX_READ_BYTES as u64);
        if cx.is_cancelled() || bounded.read_until(b'\n', &mut line)? == 0 {
            if number <= first && first > 1 {
                let cause = format!("it has only {} lines", number - 1);
                return Err(root.error_at(path, cause));
            }
            break;
        }
        if line.contains(&0) {
            return Err(root.error_at(path, "it is not text"));
        }
        let is_unfinished = line.len() == MAX_READ_BYTES && !line.ends_with(b"\n");
        if is_unfinished && reader.skip_until(b'\n')? > 0 {
            line.extend(b" [the rest of this line is left out]\n");
        }
        if number < first {
            continue;
        }

        let is_full = text.len() >= MAX_READ_BYTES;
        if is_full || number - first >= limit {
            // A caller that sets a limit already knows that there may be more lines.
            if is_full || arguments.limit.is_none() {
                let _ = write!(text, "[There is more: read on with the offset {number}.]");
            }
            break;
        }
        text.push_str(&String::from_utf8_lossy(&line));
    }
    Ok(text)
}

/// Writes a whole file. An existing file keeps its byte order mark and its line endings.
pub(super) fn write(root: &Root, arguments: Write, _: &Context) -> Result<String, ToolError> {
    let path = root.resolve(&arguments.path)?;
    let _guard = root.write_lock.lock();
    let old = if root.has_file(&path)? {
        root.read_text(&path).unwrap_or_default()
    } else {
        String::new()
    };

    let needs_bom = old.starts_with(BOM) && !arguments.content.starts_with(BOM);
    let bom = if needs_bom { BOM } else { "" };
    let content = with_line_ending(&arguments.content, usual_line_ending(&old));
    let text = format!("{bom}{content}");
    root.replace(&path, text.as_bytes(), &path)?;
    Ok(format!(
        "Wrote {} bytes to {}",
        text.len(),
        root.display(&path)
    ))
}

pub(super) fn edit(root: &Root, arguments: Edit, _: &Context) -> Result<String, ToolError> {
    let path = root.resolve(&arguments.path)?;
    let _guard = root.write_lock.lock();
    if arguments.old_string.is_empty() {
        return Err(ToolError::invalid_arguments(
            "argument `oldString` is empty; to make a file, use `write`",
        ));
    }
    let text = root.read_text(&path)?;

    // The line endings that a model writes need not be those of the file. So the old text is tried
    // with the file's usual ending, then as it was given, and then with each of the two endings.
    let file_ending = usual_line_ending(&text);
    let old = [file_ending, None, Some("\r\n"), Some("\n")]
        .into_iter()
        .map(|ending| with_line_ending(&arguments.old_string, ending))
        .find(|old| text.contains(old))
        .ok_or_else(|| root.error_at(&path, "`oldString` is not in it"))?;
    let new = with_line_ending(
        &arguments.new_string,
        usual_line_ending(&old).or(file_ending),
    );

    let count = text.matches(&old).count();
    if count > 1 && !arguments.replace_all {
        let cause = format!(
            "`oldString` is in it {count} times; give more of its surroundings, or set `replaceAll`"
        );
        return Err(root.error_at(&path, cause));
    }
    if count.saturating_mul(new.len()) as u64 > MAX_FILE_BYTES {
        return Err(root.error_at(&path, "it would grow too large"));
    }

    root.replace(&path, text.replace(&old, &new).as_bytes(), &path)?;
    Ok(format!("Replaced {count} in {}", root.display(&path)))
}
