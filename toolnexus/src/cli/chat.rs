//! The command `chat`, which runs the model loop in a terminal.
//!
//! Only the model's text goes to stdout. Prompts, tool calls and errors go to stderr.

use std::fmt::Display;
use std::io::{IsTerminal as _, Write as _};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::Value;

use super::status::{FAILURE, SUCCESS};
use super::terminal::{self, sanitize};
use crate::app::Local;
use crate::llm::{Client, Run, Status};
use crate::support::messages::clip;
use crate::tool::{Context, Outcome, ToolError, ToolSpec};
use crate::toolkit::ToolHooks;

/// How much of a tool's call or result is shown.
const MAX_TOOL_NOTE_LENGTH: usize = 200;

/// Answers the prompt `once`, or else each line of stdin. Returns the status of the last run.
pub(super) async fn run(client: Client, local: &Local, once: Option<String>) -> i32 {
    let toolkit = &local.toolkit;
    let screen = Screen::default();
    let conversation = client
        .wait_for(terminal::ask)
        .tool_hooks(screen.clone())
        .conversation(toolkit);
    let send = |prompt: &str| conversation.send(prompt).caller(local.caller.clone());

    if let Some(prompt) = once {
        let run = send(&prompt);
        // A program that reads the answer does not want the text between the model's tool calls.
        return if std::io::stdout().is_terminal() {
            screen.stream(run).await
        } else {
            screen.print_answer(run).await
        };
    }

    let is_interactive = std::io::stdin().is_terminal();
    if is_interactive {
        terminal::note(format_args!(
            "{} tools. /reset forgets the conversation, and /exit or Ctrl-D ends it.",
            toolkit.tools().len()
        ));
    }

    let input_prompt = if is_interactive { "> " } else { "" };
    let mut status = SUCCESS;
    while let Some(line) = terminal::read_line(input_prompt).await {
        match line.trim() {
            "" => {}
            "/exit" | "/quit" => break,
            "/reset" => {
                if let Err(error) = conversation.reset().await {
                    terminal::note(format_args!("error: {error}"));
                }
            }
            prompt => status = screen.stream(send(prompt)).await,
        }
    }
    status
}

/// Prints the model's text, and notes about its tool calls on lines of their own.
#[derive(Clone, Default)]
struct Screen {
    /// Whether the text that was printed last did not end with a line break.
    is_mid_line: Arc<AtomicBool>,
}

impl Screen {
    /// Prints all of the model's text as it arrives, and returns the exit status.
    async fn stream(&self, run: Run<'static>) -> i32 {
        let result = run.on_text(|text| self.write(text)).await;
        self.finish(result.map(|result| result.status))
    }

    /// Prints only the model's final answer, and returns the exit status.
    async fn print_answer(&self, run: Run<'static>) -> i32 {
        let result = run.await;
        if let Ok(result) = &result {
            self.write(&result.text);
        }
        self.finish(result.map(|result| result.status))
    }

    /// Reports a run that failed or reached a limit, and returns the exit status.
    fn finish(&self, result: Result<Status, impl Display>) -> i32 {
        self.end_line();
        match result {
            Ok(Status::Incomplete(limit)) => {
                terminal::note(format_args!("error: {limit}"));
                FAILURE
            }
            Ok(_) => SUCCESS,
            Err(error) => {
                terminal::note(format_args!("error: {}", sanitize(&error.to_string())));
                FAILURE
            }
        }
    }

    /// Writes the model's text to stdout. It is sanitized only for a terminal.
    fn write(&self, text: &str) {
        let mut stdout = std::io::stdout();
        let shown = if stdout.is_terminal() {
            sanitize(text)
        } else {
            text.to_owned()
        };
        let _ = stdout
            .write_all(shown.as_bytes())
            .and_then(|()| stdout.flush());

        let is_mid_line = !text.is_empty() && !text.ends_with('\n');
        self.is_mid_line.store(is_mid_line, Ordering::Relaxed);
    }

    fn end_line(&self) {
        if self.is_mid_line.swap(false, Ordering::Relaxed) {
            terminal::print("");
        }
    }

    /// Writes one line about a tool call to stderr.
    fn note_tool(&self, text: &str) {
        self.end_line();
        terminal::note(sanitize(&clip(text, MAX_TOOL_NOTE_LENGTH)).replace('\n', " "));
    }
}

#[async_trait]
impl ToolHooks for Screen {
    async fn before(
        &self,
        tool: &ToolSpec,
        arguments: &mut Value,
        _: &Context,
    ) -> Result<(), ToolError> {
        self.note_tool(&format!("→ {} {arguments}", tool.name()));
        Ok(())
    }

    async fn after(&self, tool: &ToolSpec, outcome: &mut Outcome, _: &Context) {
        if outcome.waits().is_none() {
            let failed = if outcome.is_error() { " failed" } else { "" };
            self.note_tool(&format!("← {}{failed}: {}", tool.name(), outcome.text()));
        }
    }
}
