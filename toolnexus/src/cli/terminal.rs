//! Writes to the terminal and reads from it.
//!
//! Write errors are ignored, because `println!` would panic when the output is a closed pipe.

use std::fmt::Display;
use std::io::Write as _;

use crate::tool::{Answer, Approvers, Request, RequestKind};

/// A longer cell in a table is not cut, but does not widen its column any further.
const MAX_COLUMN_WIDTH: usize = 80;

/// Writes a line of the command's result to stdout.
pub(super) fn print(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Writes a line for the user to stderr.
pub(super) fn note(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Replaces the control characters with which untrusted text could redraw the screen.
pub(super) fn sanitize(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ")
}

/// Formats `rows` as sanitized lines, with each column as wide as its widest cell.
pub(super) fn table<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widest = rows.iter().map(|row| row[column].chars().count()).max();
        widest.unwrap_or(0).min(MAX_COLUMN_WIDTH)
    });

    let format_row = |row: &[String; N]| {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        sanitize(cells.join("  ").trim_end())
    };
    rows.iter().map(format_row).collect()
}

/// Shows `prompt` on stderr, and reads a line from stdin. Returns `None` at the end of the input,
/// or if it cannot be read.
pub(super) async fn read_line(prompt: &str) -> Option<String> {
    let _ = write!(std::io::stderr(), "{prompt}");
    let read = tokio::task::spawn_blocking(|| std::io::stdin().lines().next());
    match read.await {
        Ok(Some(Ok(line))) => Some(line),
        _ => None,
    }
}

/// Asks the user a tool's question. It is declined if stdin is closed, or if it is for someone else
/// to decide.
pub(super) async fn ask(request: Request) -> Answer {
    if let Some(approvers) = request.approvers() {
        return request.decline(cannot_wait_for(approvers));
    }

    note(sanitize(request.prompt()));
    if let Some(url) = request.url() {
        note(sanitize(url));
    }

    let Some(line) = read_line(&input_prompt(&request)).await else {
        // Ends the line that the prompt is on.
        note("");
        return request.decline("stdin is closed, so nobody could answer");
    };
    match &*line.trim().to_ascii_lowercase() {
        _ if request.wants_value() => request.reply_with_text(&line),
        "y" => request.approve(),
        "" | "n" | "no" => request.decline_with(None),
        _ => request.reply_with_text(&line),
    }
}

pub(super) fn cannot_wait_for(approvers: &Approvers) -> String {
    format!(
        "nobody was asked, since it is for {approvers} to decide, \
         and only a server can wait for that"
    )
}

/// The prompt that tells the user what kind of answer `request` takes.
fn input_prompt(request: &Request) -> String {
    match (request.kind(), request.schema()) {
        (RequestKind::Approval, _) => "[y/N] ".to_owned(),
        (RequestKind::Authorization, _) => "Done? [y/N] ".to_owned(),
        (_, Some(schema)) if schema["type"] != "string" => {
            sanitize(&format!("as JSON that fits {schema}\n? "))
        }
        _ => "? ".to_owned(),
    }
}
