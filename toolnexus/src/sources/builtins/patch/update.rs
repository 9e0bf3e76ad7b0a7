//! Applies hunks to the text of one file.

use super::parse::{Hunk, Line};
use crate::sources::builtins::line_ends::usual_line_ending;
use crate::sources::builtins::root::BOM;
use crate::support::messages::clip;

/// How many characters of the lines that were not found an error quotes.
const MAX_QUOTED_CHARS: usize = 1000;

/// Where in a file lines may match.
#[derive(Clone, Copy)]
enum Placement {
    Anywhere,
    AtEnd,
}

/// Applies `hunks` to `text`, in order. The text keeps its byte order mark and its line endings,
/// and ends with a line break only if it did before, or was empty.
pub(super) fn update(text: &str, hunks: &[Hunk<'_>]) -> Result<String, String> {
    let (bom, text) = match text.strip_prefix(BOM) {
        Some(rest) => (BOM, rest),
        None => ("", text),
    };
    let ending = usual_line_ending(text).unwrap_or("\n");

    // The last line is given an ending for now, so that it needs no special case.
    let lacks_final_ending = !text.is_empty() && !text.ends_with('\n');
    let mut terminated = text.to_owned();
    if lacks_final_ending {
        terminated.push_str(ending);
    }
    let lines: Vec<_> = terminated.split_inclusive('\n').collect();

    let mut updated = bom.to_owned();
    let mut next_line = 0;
    for hunk in hunks.iter().filter(|hunk| !hunk.lines.is_empty()) {
        let start = next_line + locate_hunk(&lines[next_line..], hunk)?;
        updated.extend(lines[next_line..start].iter().copied());
        next_line = start;

        for line in &hunk.lines {
            match *line {
                // The file's own line is kept, because its whitespace may differ from the hunk's.
                Line::Context(_) => {
                    updated.push_str(lines[next_line]);
                    next_line += 1;
                }
                Line::Removed(_) => next_line += 1,
                Line::Added(added) => updated.extend([added, ending]),
            }
        }
    }
    updated.extend(lines[next_line..].iter().copied());

    if lacks_final_ending && updated.ends_with(ending) {
        updated.truncate(updated.len() - ending.len());
    }
    Ok(updated)
}

/// The index in `lines` at which `hunk` applies.
fn locate_hunk(lines: &[&str], hunk: &Hunk<'_>) -> Result<usize, String> {
    let old_lines: Vec<_> = hunk
        .lines
        .iter()
        .filter_map(|line| match *line {
            Line::Context(text) | Line::Removed(text) => Some(text),
            Line::Added(_) => None,
        })
        .collect();

    let mut from = 0;
    for anchor in &hunk.anchors {
        let offset = locate(&lines[from..], &[anchor], Placement::Anywhere)
            .ok_or_else(|| not_found(anchor))?;
        from += offset + 1;
    }
    // The last anchor may also be the hunk's own first line.
    if let Some(anchor) = hunk.anchors.last()
        && let Some(first) = old_lines.first()
        && *anchor == first.trim()
    {
        from -= 1;
    }

    // A hunk that has nothing to be located by is appended to the file.
    let has_no_location = old_lines.is_empty() && hunk.anchors.is_empty();
    let placement = if hunk.is_at_end || has_no_location {
        Placement::AtEnd
    } else {
        Placement::Anywhere
    };
    match locate(&lines[from..], &old_lines, placement) {
        Some(offset) => Ok(from + offset),
        None => Err(not_found(&old_lines.join("\n"))),
    }
}

/// The index at which `wanted` first occurs in `lines`. An exact match is preferred, then one that
/// ignores trailing whitespace, and then one that ignores leading whitespace too.
fn locate(lines: &[&str], wanted: &[&str], placement: Placement) -> Option<usize> {
    let last_start = lines.len().checked_sub(wanted.len())?;
    let first_start = match placement {
        Placement::Anywhere => 0,
        Placement::AtEnd => last_start,
    };

    let trims: [fn(&str) -> &str; 3] = [
        |line| line.trim_end_matches(['\r', '\n']),
        str::trim_end,
        str::trim,
    ];
    for trim in trims {
        for start in first_start..=last_start {
            let mut pairs = lines[start..].iter().zip(wanted);
            if pairs.all(|(line, wanted)| trim(line) == trim(wanted)) {
                return Some(start);
            }
        }
    }
    None
}

fn not_found(lines: &str) -> String {
    let lines = clip(lines, MAX_QUOTED_CHARS);
    format!("these lines are not in it, or not in this order:\n{lines}")
}

#[cfg(test)]
mod tests {
    use super::super::parse::{Action, parse};
    use super::*;

    const TEXT_PIECES: [&str; 5] = ["a\n", "é\r\n", "\n", "a", "\u{feff}"];
    const PATCH_LINES: [&str; 12] = [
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

    /// Picks up to `max` of `choices` at random.
    fn pick<'a>(random: &mut fastrand::Rng, choices: &[&'a str], max: usize) -> Vec<&'a str> {
        let count = random.usize(..max + 1);
        (0..count)
            .map(|_| choices[random.usize(..choices.len())])
            .collect()
    }

    /// Applies the lines of an update to `text`. Returns `None` if they are invalid or do not fit.
    fn try_update(text: &str, patch_lines: &[&str]) -> Option<String> {
        let body = patch_lines.join("\n");
        let patch = format!("*** Begin Patch\n*** Update File: f\n{body}\n*** End Patch");
        let (_, Action::Update { hunks, .. }) = parse(&patch).ok()?.pop()? else {
            return None;
        };
        update(text, &hunks).ok()
    }

    #[test]
    fn random_patches_never_panic_and_change_nothing_without_added_or_removed_lines() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut applied = 0;
        for _ in 0..5000 {
            let text = pick(&mut random, &TEXT_PIECES, 5).concat();
            let patch_lines = pick(&mut random, &PATCH_LINES, 4);
            let Some(updated) = try_update(&text, &patch_lines) else {
                continue;
            };

            let has_changes = patch_lines.iter().any(|line| line.starts_with(['+', '-']));
            assert!(has_changes || updated == text, "{text:?} {patch_lines:?}");
            applied += 1;
        }
        assert!(applied > 500);
    }
}
