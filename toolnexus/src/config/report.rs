//! Messages about one file, each with its place and its line, and no secret.

use std::fmt::Display;
use std::path::Path;

use super::mask::mask;
use crate::support::error::Problem;

/// Findings about one file. Any further ones are counted, and any further fatal one still stops
/// start-up.
const MAX_PROBLEMS: usize = 200;
/// The bytes of a long line that are shown on each side of the place.
const WINDOW: usize = 80;

pub(super) struct Report<'a> {
    path: &'a Path,
    text: &'a str,
    line_starts: Vec<usize>,
    problems: &'a mut Vec<Problem>,
    count: usize,
    has_fatal: bool,
}

impl<'a> Report<'a> {
    pub(super) fn new(path: &'a Path, text: &'a str, problems: &'a mut Vec<Problem>) -> Self {
        let line_starts = [0]
            .into_iter()
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        Self {
            path,
            text,
            line_starts,
            problems,
            count: 0,
            has_fatal: false,
        }
    }

    fn line(&self, at: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= at)
    }

    /// Such as `mcp.json: line 4`.
    pub(super) fn place(&self, at: usize) -> String {
        format!("{}: line {}", self.path.display(), self.line(at))
    }

    fn add(&mut self, level: fn(String) -> Problem, at: usize, message: impl Display) {
        self.count += 1;
        let is_fatal = level(String::new()).is_fatal();
        if self.count <= MAX_PROBLEMS || is_fatal && !self.has_fatal {
            self.has_fatal |= is_fatal;
            self.problems.push(level(format!(
                "{}: {message}{}",
                self.place(at),
                self.excerpt(at)
            )));
        } else if self.count == MAX_PROBLEMS + 1 {
            self.problems.push(Problem::bad_entry(format!(
                "{}: there are more problems than the {MAX_PROBLEMS} shown",
                self.path.display()
            )));
        }
    }

    pub(super) fn fatal(&mut self, at: usize, message: impl Display) {
        self.add(Problem::error, at, message);
    }

    pub(super) fn bad_entry(&mut self, at: usize, message: impl Display) {
        self.add(Problem::bad_entry, at, message);
    }

    pub(super) fn warning(&mut self, at: usize, message: impl Display) {
        self.add(Problem::warning, at, message);
    }

    pub(super) fn file_warning(&mut self, message: impl Display) {
        self.problems.push(Problem::warning(format!(
            "{}: {message}",
            self.path.display()
        )));
    }

    pub(super) fn syntax(&mut self, at: usize, cause: &str) {
        let start = self.line_starts[self.line(at) - 1];
        let column = self
            .text
            .get(start..at)
            .map_or(0, |before| before.chars().count())
            + 1;
        self.problems.push(Problem::error(format!(
            "{}, column {column}: {cause}{}",
            self.place(at),
            self.excerpt(at)
        )));
    }

    fn excerpt(&self, at: usize) -> String {
        let number = self.line(at);
        let (start, end) = (
            self.line_starts[number - 1],
            self.line_starts
                .get(number)
                .map_or(self.text.len(), |next| next - 1),
        );
        let boundary = |at: usize| {
            (at..end)
                .find(|at| self.text.is_char_boundary(*at))
                .unwrap_or(end)
        };
        let (from, to) = if end - start > 2 * WINDOW {
            (
                boundary(at.saturating_sub(WINDOW).max(start)),
                boundary(at + WINDOW),
            )
        } else {
            (start, end)
        };
        match mask(self.text[from..to].trim()) {
            line if line.is_empty() => line,
            line => format!(
                "\n{number:>5} | {}{line}{}",
                if from > start { "…" } else { "" },
                if to < end { "…" } else { "" }
            ),
        }
    }
}
