//! Parses the text of a patch.

use crate::support::messages::quoted;

pub(super) enum Action<'a> {
    Add(String),
    Delete,
    Update {
        to: Option<&'a str>,
        hunks: Vec<Hunk<'a>>,
    },
}

#[derive(Default)]
pub(super) struct Hunk<'a> {
    /// Lines that come before it, in this order.
    pub(super) anchors: Vec<&'a str>,
    /// Each with its mark: a space, `-` or `+`.
    pub(super) lines: Vec<(char, &'a str)>,
    pub(super) is_at_end: bool,
}

pub(super) fn parse(text: &str) -> Result<Vec<(&str, Action<'_>)>, String> {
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
