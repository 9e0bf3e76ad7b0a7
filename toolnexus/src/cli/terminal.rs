//! Writes to the terminal and reads from it. A closed pipe is no reason to panic.

use std::fmt::Display;
use std::io::Write as _;

use crate::tool::{Answer, Request, RequestKind};

/// A line of the command's result.
pub(super) fn print(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// A line for the person.
pub(super) fn note(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Outside text without the characters that could redraw the screen.
pub(super) fn inert(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ")
}

/// Rows in columns, each as wide as its widest cell.
pub(super) fn table<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}", width = width.min(80)))
            .collect::<Vec<_>>()
            .join("  ")
    };
    rows.iter().map(|row| inert(line(row).trim_end())).collect()
}

/// The next line of stdin, or `None` at its end.
pub(super) async fn read_line(prompt: &str) -> Option<String> {
    let _ = write!(std::io::stderr(), "{prompt}");
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    line.ok()??.ok()
}

/// Puts a tool's question to the person.
pub(super) async fn ask(request: Request) -> Answer {
    note(inert(request.prompt()));
    request.url().into_iter().for_each(|url| note(inert(url)));
    let prompt = match (request.kind(), request.schema()) {
        (RequestKind::Approval, _) => "[y/N] ".to_owned(),
        (RequestKind::Authorization, _) => "Done? [y/N] ".to_owned(),
        (_, Some(schema)) if schema["type"] != "string" => {
            format!("{}\n? ", inert(&format!("as JSON that fits {schema}")))
        }
        _ => "? ".to_owned(),
    };
    match read_line(&prompt).await {
        Some(line) if !request.wants_value() && line.trim().eq_ignore_ascii_case("y") => {
            request.approve()
        }
        Some(line) => request.reply_with_text(&line),
        None => {
            note("");
            request.decline("stdin is closed, so nobody could answer")
        }
    }
}
