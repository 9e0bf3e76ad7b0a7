//! Parses the text of a patch.

use crate::support::messages::quoted;

/// What a patch does to one file.
pub(super) enum Action<'a> {
    /// Creates the file with this content.
    Add(String),
    Delete,
    Update {
        move_to: Option<&'a str>,
        hunks: Vec<Hunk<'a>>,
    },
}

/// A change to one run of consecutive lines.
#[derive(Default)]
pub(super) struct Hunk<'a> {
    /// The texts of the hunk's `@@` lines. The file has them before the hunk, in this order.
    pub(super) anchors: Vec<&'a str>,
    pub(super) lines: Vec<Line<'a>>,
    /// Whether the hunk must match at the end of the file.
    pub(super) is_at_end: bool,
}

/// One line of a hunk, without its prefix.
#[derive(Clone, Copy)]
pub(super) enum Line<'a> {
    Context(&'a str),
    Removed(&'a str),
    Added(&'a str),
}

/// Parses a patch into its actions, each with the path of its file.
pub(super) fn parse(text: &str) -> Result<Vec<(&str, Action<'_>)>, String> {
    let body = text
        .trim()
        .strip_prefix("*** Begin Patch")
        .and_then(|rest| rest.strip_suffix("*** End Patch"))
        .ok_or("it must start with `*** Begin Patch` and end with `*** End Patch`")?;

    let mut actions = Vec::new();
    for (line, number) in body.trim_end_matches(['\r', '\n']).lines().zip(1..) {
        if let Some(action) = parse_file_header(line) {
            actions.push(action);
            continue;
        }
        let is_accepted = match actions.last_mut() {
            Some((_, action)) => action.add_line(line),
            None => false,
        };
        if !is_accepted && !line.trim().is_empty() {
            return Err(format!(
                "line {number}, {}, fits nowhere; \
                 each line of a change starts with a space, `-` or `+`",
                quoted(line)
            ));
        }
    }

    if actions.is_empty() {
        return Err("it names no file".into());
    }
    Ok(actions)
}

/// Parses a line that starts the action on a file.
fn parse_file_header(line: &str) -> Option<(&str, Action<'_>)> {
    if let Some(path) = line.strip_prefix("*** Add File:") {
        return Some((path.trim(), Action::Add(String::new())));
    }
    if let Some(path) = line.strip_prefix("*** Delete File:") {
        return Some((path.trim(), Action::Delete));
    }
    let path = line.strip_prefix("*** Update File:")?;
    let update = Action::Update {
        move_to: None,
        hunks: vec![Hunk::default()],
    };
    Some((path.trim(), update))
}

impl<'a> Action<'a> {
    /// Adds a line that follows the action's header. Returns false if it cannot be part of the
    /// action.
    fn add_line(&mut self, line: &'a str) -> bool {
        match self {
            Self::Add(content) => {
                let Some(text) = line.strip_prefix('+') else {
                    return false;
                };
                content.extend([text, "\n"]);
                true
            }
            Self::Delete => false,
            Self::Update { move_to, hunks } => {
                if let Some(path) = line.strip_prefix("*** Move to:") {
                    *move_to = Some(path.trim());
                    return true;
                }
                add_hunk_line(hunks, line)
            }
        }
    }
}

/// Adds a line to the last hunk, or starts the next hunk. Returns false if it is not a line of a
/// hunk.
fn add_hunk_line<'a>(hunks: &mut Vec<Hunk<'a>>, line: &'a str) -> bool {
    if line.starts_with("@@") && hunks.last().is_some_and(|hunk| !hunk.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else {
        return false;
    };

    if let Some(anchor) = line.strip_prefix("@@") {
        if !anchor.trim().is_empty() {
            hunk.anchors.push(anchor.trim());
        }
    } else if line.trim_end() == "*** End of File" {
        hunk.is_at_end = true;
    } else if let Some(line) = Line::parse(line) {
        hunk.lines.push(line);
    } else {
        return false;
    }
    true
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        match line.chars().next() {
            // Editors and models drop the leading space of an empty context line.
            None => Some(Self::Context("")),
            Some(' ') => Some(Self::Context(&line[1..])),
            Some('-') => Some(Self::Removed(&line[1..])),
            Some('+') => Some(Self::Added(&line[1..])),
            Some(_) => None,
        }
    }
}
