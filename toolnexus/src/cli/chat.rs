//! The command `chat`: the model loop in a terminal. Only the model's words go to stdout.

use std::io::{IsTerminal as _, Write as _};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::Value;

use super::terminal::{self, inert};
use crate::llm::{Client, Run, Status};
use crate::support::messages::clip;
use crate::tool::{Context, Outcome, ToolError, ToolSpec};
use crate::toolkit::{ToolHooks, Toolkit};

pub(super) async fn run(client: Client, toolkit: &Toolkit, once: Option<String>) -> i32 {
    let screen = Screen::default();
    let conversation = client
        .wait_for(terminal::ask)
        .tool_hooks(screen.clone())
        .conversation(toolkit);
    if let Some(prompt) = once {
        // A program that reads the answer does not want the model's words between its calls.
        return screen
            .show(conversation.send(prompt), std::io::stdout().is_terminal())
            .await;
    }
    let (is_person, mut status) = (std::io::stdin().is_terminal(), 0);
    if is_person {
        terminal::note(format_args!(
            "{} tools. /reset forgets the conversation, and /exit or Ctrl-D ends it.",
            toolkit.tools().len()
        ));
    }
    while let Some(line) = terminal::read_line(if is_person { "> " } else { "" }).await {
        match line.trim() {
            "" => {}
            "/exit" | "/quit" => break,
            "/reset" => conversation
                .reset()
                .await
                .unwrap_or_else(|error| terminal::note(format_args!("error: {error}"))),
            prompt => status = screen.show(conversation.send(prompt), true).await,
        }
    }
    status
}

/// Knows whether the model's text has left a line open.
#[derive(Clone, Default)]
struct Screen(Arc<AtomicBool>);

impl Screen {
    async fn show(&self, run: Run<'static>, streaming: bool) -> i32 {
        let ended = if streaming {
            run.on_text(|text| self.write(text)).await
        } else {
            run.await.inspect(|result| self.write(&result.text))
        };
        self.end_line();
        match ended.map(|result| result.status) {
            Ok(Status::Incomplete(limit)) => terminal::note(format_args!("error: {limit}")),
            Err(error) => terminal::note(format_args!("error: {}", inert(&error.to_string()))),
            Ok(_) => return 0,
        }
        1
    }

    fn write(&self, text: &str) {
        let mut stdout = std::io::stdout();
        let shown = if stdout.is_terminal() {
            inert(text)
        } else {
            text.to_owned()
        };
        let _ = stdout
            .write_all(shown.as_bytes())
            .and_then(|()| stdout.flush());
        self.0
            .store(!text.is_empty() && !text.ends_with('\n'), Ordering::Relaxed);
    }

    fn end_line(&self) {
        if self.0.swap(false, Ordering::Relaxed) {
            terminal::print("");
        }
    }

    fn aside(&self, text: &str) {
        self.end_line();
        terminal::note(inert(&clip(text, 200)).replace('\n', " "));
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
        self.aside(&format!("→ {} {arguments}", tool.name()));
        Ok(())
    }

    async fn after(&self, tool: &ToolSpec, outcome: &mut Outcome, _: &Context) {
        if outcome.waits().is_none() {
            self.aside(&format!(
                "← {}{}: {}",
                tool.name(),
                if outcome.is_error() { " failed" } else { "" },
                outcome.text()
            ));
        }
    }
}
