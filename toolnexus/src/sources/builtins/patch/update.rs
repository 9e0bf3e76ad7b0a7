//! Applies hunks to the text of one file.

use super::parse::Hunk;
use crate::sources::builtins::line_ends::line_end;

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

pub(super) fn update(text: &str, hunks: &[Hunk<'_>]) -> Result<String, String> {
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

#[cfg(test)]
mod tests {
    use super::super::parse::{Action, parse};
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
