//! `apply_patch`: every file is worked out in memory, and then all are written or none.

use std::path::PathBuf;

use hashlink::LinkedHashMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::{Root, line_end};
use crate::support::messages::quoted;
use crate::tool::{Context, ToolError};

pub(super) const DESCRIPTION: &str =
    "Add, change, move and delete files, all or none. The patch has this form:
*** Begin Patch
*** Add File: new.txt
+a line
*** Update File: old.txt
*** Move to: renamed.txt
@@ a line further up, if the change needs one to be found
 a line that stays
-a line that goes
+a line that comes
*** Delete File: gone.txt
*** End Patch";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Patch {
    /// From `*** Begin Patch` to `*** End Patch`.
    patch_text: String,
}

enum Action<'a> {
    Add(String),
    Delete,
    Update {
        to: Option<&'a str>,
        hunks: Vec<Hunk<'a>>,
    },
}

#[derive(Default)]
struct Hunk<'a> {
    /// Lines that come before it, in this order.
    anchors: Vec<&'a str>,
    /// Each with its mark: a space, `-` or `+`.
    lines: Vec<(char, &'a str)>,
    is_at_end: bool,
}

fn parse(text: &str) -> Result<Vec<(&str, Action<'_>)>, String> {
    let inner = text
        .trim()
        .strip_prefix("*** Begin Patch")
        .and_then(|rest| rest.strip_suffix("*** End Patch"));
    let inner = inner.ok_or("it must start with `*** Begin Patch` and end with `*** End Patch`")?;
    let mut actions = Vec::new();
    for (line, number) in inner.trim_end_matches(['\r', '\n']).lines().zip(1..) {
        let after = |start: &str| line.strip_prefix(start).map(str::trim);
        let opened = (after("*** Add File:").map(|path| (path, Action::Add(String::new()))))
            .or(after("*** Delete File:").map(|path| (path, Action::Delete)))
            .or(after("*** Update File:").map(|path| {
                (
                    path,
                    Action::Update {
                        to: None,
                        hunks: vec![Hunk::default()],
                    },
                )
            }));
        if let Some(opened) = opened {
            actions.push(opened);
            continue;
        }
        match (
            actions.last_mut().map(|(_, action)| action),
            line.chars().next(),
        ) {
            (Some(Action::Add(content)), Some('+')) => content.extend([&line[1..], "\n"]),
            (Some(Action::Update { to, .. }), _) if line.starts_with("*** Move to:") => {
                *to = after("*** Move to:")
            }
            (Some(Action::Update { hunks, .. }), mark @ (None | Some(' ' | '-' | '+'))) => {
                extend(hunks, mark, line)
            }
            (Some(Action::Update { hunks, .. }), mark)
                if line.starts_with("@@") || line.trim_end() == "*** End of File" =>
            {
                extend(hunks, mark, line)
            }
            _ if line.trim().is_empty() => {}
            _ => {
                return Err(format!(
                    "line {number}, {}, fits nowhere; each line of a change starts with a space, `-` or `+`",
                    quoted(line)
                ));
            }
        }
    }
    if actions.is_empty() {
        Err("it names no file".into())
    } else {
        Ok(actions)
    }
}

/// Adds a line to the last hunk, or starts the next.
fn extend<'a>(hunks: &mut Vec<Hunk<'a>>, mark: Option<char>, line: &'a str) {
    if line.starts_with("@@") && hunks.last().is_some_and(|hunk| !hunk.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return };
    match mark {
        Some('@') => hunk
            .anchors
            .extend(Some(line[2..].trim()).filter(|anchor| !anchor.is_empty())),
        Some('*') => hunk.is_at_end = true,
        // Editors and models drop the space of an empty line that stays.
        _ => hunk
            .lines
            .push((mark.unwrap_or(' '), line.get(1..).unwrap_or_default())),
    }
}

/// Where `wanted` stands in `lines`: exactly if anywhere, and else but for spaces at the ends.
fn locate(lines: &[&str], wanted: &[&str], is_at_end: bool) -> Option<usize> {
    let last = lines.len().checked_sub(wanted.len())?;
    let trims: [fn(&str) -> &str; 3] = [
        |line| line.trim_end_matches(['\r', '\n']),
        str::trim_end,
        str::trim,
    ];
    trims.into_iter().find_map(|trim| {
        (if is_at_end { last } else { 0 }..=last).find(|at| {
            lines[*at..]
                .iter()
                .zip(wanted)
                .all(|(line, wanted)| trim(line) == trim(wanted))
        })
    })
}

fn update(text: &str, hunks: &[Hunk<'_>]) -> Result<String, String> {
    let (mark, text) = text.split_at(if text.starts_with('\u{feff}') { 3 } else { 0 });
    let (end, lacks_last_end) = (
        line_end(text).unwrap_or("\n"),
        !text.is_empty() && !text.ends_with('\n'),
    );
    let whole = if lacks_last_end {
        format!("{text}{end}")
    } else {
        text.to_owned()
    };
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    let (mut updated, mut done) = (mark.to_owned(), 0);
    for hunk in hunks.iter().filter(|hunk| !hunk.lines.is_empty()) {
        let missing = |what: &str| {
            format!(
                "these lines are not in it, or not in this order:\n{}",
                crate::support::messages::clip(what, 1000)
            )
        };
        let old: Vec<_> = hunk
            .lines
            .iter()
            .filter(|(mark, _)| *mark != '+')
            .map(|(_, line)| *line)
            .collect();
        let mut from = done;
        for anchor in &hunk.anchors {
            from += locate(&lines[from..], &[anchor], false).ok_or_else(|| missing(anchor))? + 1;
        }
        // The last anchor may be the hunk's own first line too.
        from -= usize::from(
            hunk.anchors
                .last()
                .zip(old.first())
                .is_some_and(|(anchor, first)| *anchor == first.trim()),
        );
        let is_at_end = hunk.is_at_end || old.is_empty() && hunk.anchors.is_empty();
        let at = from
            + locate(&lines[from..], &old, is_at_end).ok_or_else(|| missing(&old.join("\n")))?;
        updated.extend(lines[done..at].iter().copied());
        done = at;
        for (mark, line) in &hunk.lines {
            match mark {
                '+' => updated.extend([line, end]),
                ' ' => updated += lines[done],
                _ => {}
            }
            done += usize::from(*mark != '+');
        }
    }
    updated.extend(lines[done..].iter().copied());
    Ok(updated
        .strip_suffix(end)
        .filter(|_| lacks_last_end)
        .unwrap_or(&updated)
        .to_owned())
}

/// A file as it was, as it is to be, and the file whose permissions it gets.
struct Planned {
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    like: PathBuf,
}

#[derive(Default)]
struct Plan(LinkedHashMap<PathBuf, Planned>);

impl Plan {
    fn file(&mut self, root: &Root, path: &PathBuf) -> Result<&mut Planned, ToolError> {
        if !self.0.contains_key(path) {
            let before = root.bytes(path)?;
            self.0.insert(
                path.clone(),
                Planned {
                    after: before.clone(),
                    before,
                    like: path.clone(),
                },
            );
        }
        Ok(&mut self.0[path])
    }

    /// Notes one action, and says what it does.
    fn add(&mut self, root: &Root, path: &str, action: Action<'_>) -> Result<String, ToolError> {
        let (named, path) = (root.path.join(path), root.resolve(path)?);
        if matches!(action, Action::Delete | Action::Update { to: Some(_), .. })
            && named.is_symlink()
        {
            return Err(root.failed(
                &named,
                "it is a symlink, which a patch does not delete or move",
            ));
        }
        let (verb, to, content) = match (action, self.file(root, &path)?.after.take()) {
            (Action::Add(content), None) => ("Added", path.clone(), content),
            (Action::Add(_), Some(_)) => {
                return Err(root.failed(&path, "it exists already; update it instead"));
            }
            (_, None) => return Err(root.failed(&path, "there is no such file")),
            (Action::Delete, Some(_)) => return Ok(format!("Deleted {}", root.show(&path))),
            (Action::Update { to, hunks }, Some(bytes)) => {
                let text = String::from_utf8(bytes)
                    .map_err(|_| root.failed(&path, "it is not UTF-8 text"))?;
                (
                    "Updated",
                    to.map_or(Ok(path.clone()), |to| root.resolve(to))?,
                    update(&text, &hunks).map_err(|cause| root.failed(&path, cause))?,
                )
            }
        };
        let target = self.file(root, &to)?;
        if target.after.replace(content.into_bytes()).is_some() {
            return Err(root.failed(&to, "it exists already, and a move does not replace it"));
        }
        target.like = path;
        Ok(format!("{verb} {}", root.show(&to)))
    }

    /// Deletions go last, since a moved file takes its permissions from the old one.
    fn carry_out(&self, root: &Root) -> Result<(), ToolError> {
        let set = |path: &PathBuf, bytes: &Option<Vec<u8>>, like| match bytes {
            Some(bytes) => root.replace(path, bytes, like),
            None => std::fs::remove_file(path).map_err(|error| root.failed(path, error)),
        };
        let mut changes: Vec<_> = self
            .0
            .iter()
            .filter(|(_, file)| file.before != file.after)
            .collect();
        changes.sort_by_key(|(_, file)| file.after.is_none());
        let new_folders: Vec<_> = changes
            .iter()
            .flat_map(|(path, _)| {
                path.ancestors()
                    .skip(1)
                    .take_while(|folder| !folder.exists())
            })
            .collect();
        for (done, (path, file)) in changes.iter().enumerate() {
            let Err(error) = set(path, &file.after, &file.like) else {
                continue;
            };
            let stuck = changes[..done]
                .iter()
                .filter_map(|(path, file)| set(path, &file.before, path).err());
            let message = stuck.fold(error.to_string(), |message, stuck| {
                format!("{message}; and this could not be undone: {stuck}")
            });
            new_folders
                .iter()
                .for_each(|folder| drop(std::fs::remove_dir(folder)));
            return Err(message.into());
        }
        Ok(())
    }
}

pub(super) fn apply(root: &Root, given: Patch, _: &Context) -> Result<String, ToolError> {
    let actions = parse(&given.patch_text)
        .map_err(|cause| ToolError::invalid_arguments(format!("argument `patchText`: {cause}")))?;
    let (_changing, mut plan) = (root.changing.lock(), Plan::default());
    let report = actions
        .into_iter()
        .map(|(path, action)| plan.add(root, path, action))
        .collect::<Result<Vec<_>, _>>()?;
    plan.carry_out(root).map(|()| report.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_patch_panics_and_one_that_only_keeps_lines_changes_nothing() {
        const LINES: [&str; 12] = [
            "@@",
            "@@ a",
            "@@ é",
            " a",
            " é",
            "-a",
            "-é",
            "+b",
            "",
            "*** End of File",
            "@é",
            "é",
        ];
        let (mut random, mut applied) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let text: String = (0..random.usize(..6))
                .map(|_| ["a\n", "é\r\n", "\n", "a", "\u{feff}"][random.usize(..5)])
                .collect();
            let body: Vec<_> = (0..random.usize(..5))
                .map(|_| LINES[random.usize(..LINES.len())])
                .collect();
            let patch = format!(
                "*** Begin Patch\n*** Update File: f\n{}\n*** End Patch",
                body.join("\n")
            );
            if let Some((_, Action::Update { hunks, .. })) =
                parse(&patch).ok().and_then(|mut actions| actions.pop())
                && let Ok(updated) = update(&text, &hunks)
            {
                assert!(
                    updated == text || body.iter().any(|line| line.starts_with(['+', '-'])),
                    "{text:?} {body:?}"
                );
                applied += 1;
            }
        }
        assert!(applied > 500);
    }
}
