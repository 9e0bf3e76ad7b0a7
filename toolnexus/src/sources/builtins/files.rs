//! `read`, `write` and `edit`.

use std::fmt::Write as _;
use std::io::{BufRead as _, BufReader, Read as _};

use schemars::JsonSchema;
use serde::Deserialize;

use super::line_ends::{line_end, with_line_end};
use super::root::Root;
use crate::tool::{Content, Context, ToolError};

const DEFAULT_LINES: usize = 2000;
/// The most that one read gives, and the longest line.
const MAX_READ: usize = 1024 * 1024;
const PICTURES: [(&str, &str); 5] = [
    ("png", "png"),
    ("jpg", "jpeg"),
    ("jpeg", "jpeg"),
    ("gif", "gif"),
    ("webp", "webp"),
];
const BOM: &str = "\u{feff}";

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

pub(super) fn read(root: &Root, given: Read, cx: &Context) -> Result<Content, ToolError> {
    let path = root.resolve(&given.path)?;
    if !root.has_file(&path)? {
        return Err(root.failed(&path, "there is no such file"));
    }
    if let Some((_, kind)) = PICTURES.iter().find(|(ending, _)| {
        path.extension()
            .is_some_and(|found| found.eq_ignore_ascii_case(ending))
    }) {
        return Ok(Content::image(
            root.bytes(&path)?.unwrap_or_default(),
            &format!("image/{kind}"),
        ));
    }
    let mut file =
        BufReader::new(std::fs::File::open(&path).map_err(|error| root.failed(&path, error))?);
    let (first, limit, mut text, mut line) = (
        given.offset.unwrap_or(1).max(1),
        given.limit.unwrap_or(DEFAULT_LINES),
        String::new(),
        Vec::new(),
    );
    for number in 1.. {
        line.clear();
        if cx.is_cancelled()
            || (&mut file)
                .take(MAX_READ as u64)
                .read_until(b'\n', &mut line)?
                == 0
        {
            if number <= first && first > 1 {
                return Err(root.failed(&path, format_args!("it has only {} lines", number - 1)));
            }
            break;
        }
        if line.contains(&0) {
            return Err(root.failed(&path, "it is not text"));
        }
        if line.len() == MAX_READ && !line.ends_with(b"\n") && file.skip_until(b'\n')? > 0 {
            line.extend(b" [the rest of this line is left out]\n");
        }
        if number >= first && (number - first >= limit || text.len() >= MAX_READ) {
            // One who has asked for some lines knows that there may be more.
            if given.limit.is_none() || text.len() >= MAX_READ {
                let _ = write!(text, "[There is more: read on with the offset {number}.]");
            }
            break;
        }
        text.extend((number >= first).then(|| String::from_utf8_lossy(&line)));
    }
    Ok(text.trim_start_matches(BOM).into())
}

pub(super) fn write(root: &Root, given: Write, _: &Context) -> Result<String, ToolError> {
    let (path, _changing) = (root.resolve(&given.path)?, root.changing.lock());
    let old = if root.has_file(&path)? {
        root.text(&path).unwrap_or_default()
    } else {
        String::new()
    };
    let mark = if old.starts_with(BOM) && !given.content.starts_with(BOM) {
        BOM
    } else {
        ""
    };
    let text = format!("{mark}{}", with_line_end(&given.content, line_end(&old)));
    root.replace(&path, text.as_bytes(), &path)?;
    Ok(format!(
        "Wrote {} bytes to {}",
        text.len(),
        root.show(&path)
    ))
}

pub(super) fn edit(root: &Root, given: Edit, _: &Context) -> Result<String, ToolError> {
    let (path, _changing) = (root.resolve(&given.path)?, root.changing.lock());
    if given.old_string.is_empty() {
        return Err(ToolError::invalid_arguments(
            "argument `oldString` is empty; to make a file, use `write`",
        ));
    }
    let text = root.text(&path)?;
    // A model writes its own line ends, whatever the file has.
    let usual = line_end(&text);
    let mut spellings = [usual, None, Some("\r\n"), Some("\n")]
        .into_iter()
        .map(|end| with_line_end(&given.old_string, end));
    let old = spellings
        .find(|old| text.contains(old))
        .ok_or_else(|| root.failed(&path, "`oldString` is not in it"))?;
    let (count, new) = (
        text.matches(&old).count(),
        with_line_end(&given.new_string, line_end(&old).or(usual)),
    );
    if count > 1 && !given.replace_all {
        return Err(root.failed(
            &path,
            format_args!("`oldString` is in it {count} times; give more of its surroundings, or set `replaceAll`"),
        ));
    }
    if count.saturating_mul(new.len()) as u64 > super::root::MAX_FILE {
        return Err(root.failed(&path, "it would grow too large"));
    }
    root.replace(&path, text.replace(&old, &new).as_bytes(), &path)?;
    Ok(format!("Replaced {count} in {}", root.show(&path)))
}
