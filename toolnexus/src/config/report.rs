//! Reports the problems of one config file, each with its position and an excerpt of its line.

use std::fmt::Display;
use std::path::Path;

use super::mask::mask;
use crate::support::error::Problem;

/// How many problems are shown for one file. Beyond this, only the first fatal problem is shown,
/// so that it still stops start-up.
const MAX_PROBLEMS: usize = 200;

/// How many bytes of a long line are shown on each side of the problem.
const CONTEXT_BYTES: usize = 80;

/// Collects the problems of one file. Every `offset` is a byte offset into the file's text.
pub(super) struct Report<'a> {
    path: &'a Path,
    text: &'a str,
    /// The offset at which each line starts.
    line_starts: Vec<usize>,
    problems: &'a mut Vec<Problem>,
    /// Counts the problems that were left out too.
    count: usize,
    has_fatal: bool,
}

impl<'a> Report<'a> {
    pub(super) fn new(path: &'a Path, text: &'a str, problems: &'a mut Vec<Problem>) -> Self {
        let mut line_starts = vec![0];
        line_starts.extend(text.match_indices('\n').map(|(offset, _)| offset + 1));

        Self {
            path,
            text,
            line_starts,
            problems,
            count: 0,
            has_fatal: false,
        }
    }

    /// The file and line of `offset`, such as `mcp.json: line 4`.
    pub(super) fn location(&self, offset: usize) -> String {
        format!("{}: line {}", self.path.display(), self.line_number(offset))
    }

    /// Reports an error that stops start-up.
    pub(super) fn fatal(&mut self, offset: usize, message: impl Display) {
        self.add(Problem::error, offset, message);
    }

    /// Reports an error that costs one entry, and does not stop start-up.
    pub(super) fn bad_entry(&mut self, offset: usize, message: impl Display) {
        self.add(Problem::bad_entry, offset, message);
    }

    pub(super) fn warning(&mut self, offset: usize, message: impl Display) {
        self.add(Problem::warning, offset, message);
    }

    /// Reports a warning about the file as a whole.
    pub(super) fn file_warning(&mut self, message: impl Display) {
        let message = format!("{}: {message}", self.path.display());
        self.problems.push(Problem::warning(message));
    }

    /// Reports that the file cannot be parsed, which stops start-up.
    pub(super) fn syntax_error(&mut self, offset: usize, cause: &str) {
        let line_start = self.line_starts[self.line_number(offset) - 1];
        let before = self.text.get(line_start..offset).unwrap_or_default();
        let column = before.chars().count() + 1;

        self.problems.push(Problem::error(format!(
            "{}, column {column}: {cause}{}",
            self.location(offset),
            self.excerpt(offset)
        )));
    }

    fn add(&mut self, new_problem: fn(String) -> Problem, offset: usize, message: impl Display) {
        self.count += 1;
        let is_fatal = new_problem(String::new()).is_fatal();
        let is_first_fatal = is_fatal && !self.has_fatal;

        if self.count <= MAX_PROBLEMS || is_first_fatal {
            self.has_fatal |= is_fatal;
            self.problems.push(new_problem(format!(
                "{}: {message}{}",
                self.location(offset),
                self.excerpt(offset)
            )));
        } else if self.count == MAX_PROBLEMS + 1 {
            self.problems.push(Problem::bad_entry(format!(
                "{}: there are more problems than the {MAX_PROBLEMS} shown",
                self.path.display()
            )));
        }
    }

    /// The number of the line that holds `offset`, counted from 1.
    fn line_number(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    /// The line that holds `offset`, ready to append to a message. Secrets are masked, and a long
    /// line is shortened. A blank line gives an empty string.
    fn excerpt(&self, offset: usize) -> String {
        let number = self.line_number(offset);
        let line_start = self.line_starts[number - 1];
        let line_end = match self.line_starts.get(number) {
            Some(next_start) => next_start - 1,
            None => self.text.len(),
        };

        let next_boundary = |from: usize| {
            (from..line_end)
                .find(|index| self.text.is_char_boundary(*index))
                .unwrap_or(line_end)
        };
        let mut shown = line_start..line_end;
        if shown.len() > 2 * CONTEXT_BYTES {
            shown.start = next_boundary(offset.saturating_sub(CONTEXT_BYTES).max(line_start));
            shown.end = next_boundary(offset + CONTEXT_BYTES);
        }

        let prefix = if shown.start > line_start { "…" } else { "" };
        let suffix = if shown.end < line_end { "…" } else { "" };
        let line = mask(self.text[shown].trim());
        if line.is_empty() {
            return line;
        }
        format!("\n{number:>5} | {prefix}{line}{suffix}")
    }
}
