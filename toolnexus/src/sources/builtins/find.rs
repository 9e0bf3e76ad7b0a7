//! `grep` and `glob`. They follow no symlink, and skip what git ignores.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::Root;
use crate::support::messages::clip;
use crate::tool::{Context, ToolError};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;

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

/// The files below `path` that match `pattern`, which goes by the name `argument`.
fn files(
    root: &Root,
    path: Option<&str>,
    (argument, pattern): (&str, &str),
    cx: &Context,
) -> Result<impl Iterator<Item = PathBuf> + use<>, ToolError> {
    let (start, pattern, cx) = (
        root.resolve(path.unwrap_or("."))?,
        pattern.trim_start_matches("./"),
        cx.clone(),
    );
    start
        .metadata()
        .map_err(|error| root.failed(&start, error))?;
    let glob = GlobBuilder::new(&if pattern.contains('/') {
        pattern.to_owned()
    } else {
        format!("**/{pattern}")
    })
    .literal_separator(true)
    .build();
    let glob = glob
        .map_err(|error| {
            ToolError::invalid_arguments(format!("argument `{argument}`: {}", error.kind()))
        })?
        .compile_matcher();
    // The rules of the folders above `start` hold too, unless they ignore the very place that was
    // asked for.
    let walk = |from: &Path| {
        let (mut walk, start) = (ignore::WalkBuilder::new(from), start.clone());
        walk.hidden(false)
            .parents(false)
            .git_global(false)
            .require_git(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(move |entry| {
                entry.file_name() != ".git"
                    && (entry.path().starts_with(&start) || start.starts_with(entry.path()))
            });
        walk.build()
    };
    let is_reached = walk(&root.path)
        .flatten()
        .any(|entry| entry.path() == start);
    let found = walk(if is_reached { &root.path } else { &start })
        .take_while(move |_| !cx.is_cancelled())
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let is_wanted = move |path: &PathBuf| {
        *path == start || glob.is_match(path.strip_prefix(&start).unwrap_or(Path::new("")))
    };
    Ok(found.map(ignore::DirEntry::into_path).filter(is_wanted))
}

fn listed(mut found: impl Iterator<Item = String>, limit: Option<usize>) -> String {
    let mut lines: Vec<_> = found
        .by_ref()
        .take(limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT))
        .collect();
    lines.extend(
        found
            .next()
            .map(|_| "[There are more: narrow the search, or raise `limit`.]".to_owned()),
    );
    if lines.is_empty() {
        "Nothing matches.".into()
    } else {
        lines.join("\n")
    }
}

pub(super) fn grep(root: &Root, given: Grep, cx: &Context) -> Result<String, ToolError> {
    let invalid = |error: regex::Error| {
        ToolError::invalid_arguments(format!(
            "argument `pattern`: {}",
            clip(&error.to_string(), 500)
        ))
    };
    let pattern = regex::Regex::new(&given.pattern).map_err(invalid)?;
    let matches = files(
        root,
        given.path.as_deref(),
        ("include", given.include.as_deref().unwrap_or("*")),
        cx,
    )?
    .flat_map(|path| {
        let bytes = match root.bytes(&path) {
            Ok(bytes) => bytes
                .filter(|bytes| !bytes.contains(&0))
                .unwrap_or_default(),
            Err(_) if root.is_protected(&path) => Vec::new(),
            Err(error) => return vec![format!("[Not searched: {error}]")],
        };
        let (text, name) = (String::from_utf8_lossy(&bytes), root.show(&path));
        let found = text
            .lines()
            .zip(1..)
            .filter(|(line, _)| pattern.is_match(line))
            .take(MAX_LIMIT + 1);
        found
            .map(|(line, number)| format!("{name}:{number}:{}", clip(line, 500)))
            .collect::<Vec<_>>()
    });
    Ok(listed(matches, given.limit))
}

pub(super) fn glob(root: &Root, given: Glob, cx: &Context) -> Result<String, ToolError> {
    Ok(listed(
        files(root, given.path.as_deref(), ("pattern", &given.pattern), cx)?
            .map(|path| root.show(&path)),
        given.limit,
    ))
}
