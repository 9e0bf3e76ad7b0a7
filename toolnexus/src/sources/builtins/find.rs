//! The tools `grep` and `glob`. They do not follow symlinks, and skip what git ignores.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::Root;
use crate::support::messages::clip;
use crate::support::protected::is_protected;
use crate::tool::{Context, ToolError};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;

/// How many characters are shown of a matching line, or of the error in a regular expression.
const MAX_SHOWN_CHARS: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Grep {
    /// A regular expression.
    pattern: String,
    /// The folder or the file to search. By default the root folder.
    path: Option<String>,
    /// Only files that match this pattern, such as `*.rs`.
    include: Option<String>,
    /// The most lines to give. The default is 100.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Glob {
    /// Such as `src/**/*.rs`. One with no `/` matches names at any depth.
    pattern: String,
    /// The folder to search. By default the root folder.
    path: Option<String>,
    /// The most paths to give. The default is 100.
    limit: Option<usize>,
}

pub(super) fn grep(root: &Root, arguments: Grep, cx: &Context) -> Result<String, ToolError> {
    let pattern = Regex::new(&arguments.pattern).map_err(|error| {
        let cause = error.to_string();
        let message = format!("argument `pattern`: {}", clip(&cause, MAX_SHOWN_CHARS));
        ToolError::invalid_arguments(message)
    })?;
    let start = resolve_start(root, arguments.path.as_deref())?;
    let include = compile_glob(arguments.include.as_deref().unwrap_or("*"), "include")?;

    let lines = matching_files(root, start, include, cx.clone())
        .flat_map(|path| matching_lines(root, &path, &pattern));
    Ok(format_list(lines, arguments.limit))
}

pub(super) fn glob(root: &Root, arguments: Glob, cx: &Context) -> Result<String, ToolError> {
    let start = resolve_start(root, arguments.path.as_deref())?;
    let pattern = compile_glob(&arguments.pattern, "pattern")?;

    let paths = matching_files(root, start, pattern, cx.clone()).map(|path| root.display(&path));
    Ok(format_list(paths, arguments.limit))
}

/// Resolves the folder or the file to search, which must exist.
fn resolve_start(root: &Root, path: Option<&str>) -> Result<PathBuf, ToolError> {
    let start = root.resolve(path.unwrap_or("."))?;
    start
        .metadata()
        .map_err(|error| root.error_at(&start, error))?;
    Ok(start)
}

/// Compiles a glob. One without a `/` matches names at any depth. An error names `argument_name`.
fn compile_glob(pattern: &str, argument_name: &str) -> Result<GlobMatcher, ToolError> {
    let pattern = pattern.trim_start_matches("./");
    let pattern = if pattern.contains('/') {
        pattern.to_owned()
    } else {
        format!("**/{pattern}")
    };
    match GlobBuilder::new(&pattern).literal_separator(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => {
            let message = format!("argument `{argument_name}`: {}", error.kind());
            Err(ToolError::invalid_arguments(message))
        }
    }
}

/// The files below `start` that match `glob`, or `start` itself if it is a file.
fn matching_files(
    root: &Root,
    start: PathBuf,
    glob: GlobMatcher,
    cx: Context,
) -> impl Iterator<Item = PathBuf> + use<> {
    // The walk begins at the root, so that the ignore rules of the folders above `start` apply. If
    // those rules ignore `start` itself, it is searched anyway, because the caller asked for it.
    let is_reachable = walk(&root.path, &start)
        .flatten()
        .any(|entry| entry.path() == start);
    let from = if is_reachable { &root.path } else { &start };

    walk(from, &start)
        .take_while(move |_| !cx.is_cancelled())
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
        .filter(move |path| {
            let relative = path.strip_prefix(&start).unwrap_or(Path::new(""));
            *path == start || glob.is_match(relative)
        })
}

/// Walks from `from` down to `target`, and then through everything below `target`.
fn walk(from: &Path, target: &Path) -> ignore::Walk {
    let target = target.to_owned();
    ignore::WalkBuilder::new(from)
        .hidden(false)
        .parents(false)
        .git_global(false)
        .require_git(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| {
            let path = entry.path();
            entry.file_name() != ".git" && (path.starts_with(&target) || target.starts_with(path))
        })
        .build()
}

/// The lines of a file that match `pattern`, as `path:number:text`. Binary and protected files are
/// skipped silently, and an unreadable file with a note.
fn matching_lines(root: &Root, path: &Path, pattern: &Regex) -> Vec<String> {
    let bytes = match root.read_bytes(path) {
        Ok(Some(bytes)) if !bytes.contains(&0) => bytes,
        Ok(_) => return Vec::new(),
        Err(_) if is_protected(path) => return Vec::new(),
        Err(error) => return vec![format!("[Not searched: {error}]")],
    };

    let name = root.display(path);
    String::from_utf8_lossy(&bytes)
        .lines()
        .zip(1..)
        .filter(|(line, _)| pattern.is_match(line))
        // One more than can be listed is enough to tell that there are more.
        .take(MAX_LIMIT + 1)
        .map(|(line, number)| format!("{name}:{number}:{}", clip(line, MAX_SHOWN_CHARS)))
        .collect()
}

/// Lists up to `limit` items, one on each line, with a note if there are more.
fn format_list(mut items: impl Iterator<Item = String>, limit: Option<usize>) -> String {
    let limit = limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT);
    let mut lines: Vec<_> = items.by_ref().take(limit).collect();
    if items.next().is_some() {
        lines.push("[There are more: narrow the search, or raise `limit`.]".to_owned());
    }

    if lines.is_empty() {
        "Nothing matches.".into()
    } else {
        lines.join("\n")
    }
}
