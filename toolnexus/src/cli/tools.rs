//! The commands `tools` and `call`, which list the tools and call one of them.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::status::{FAILURE, INTERRUPTED, SUCCESS};
use super::terminal;
use crate::app::{Local, Plan};
use crate::support::limits::millis;
use crate::support::messages::clip;
use crate::tool::{AnswerError, Context, Outcome, ToolError, ToolSpec};

/// How much of the first line of a tool's description the table shows.
const MAX_SUMMARY_LENGTH: usize = 100;

/// Waits until the toolkit is ready, and prints its tools.
pub(super) async fn list(
    Local {
        toolkit, caller, ..
    }: &Local,
    as_json: bool,
) -> i32 {
    toolkit.ready().await;
    toolkit.list_for(caller).await;
    let tools = toolkit.tools();

    if as_json {
        let entries: Value = tools.iter().map(|tool| json_entry(tool.spec())).collect();
        terminal::print(format_args!("{entries:#}"));
    } else if let Some(name) = caller.name().filter(|_| tools.is_empty()) {
        terminal::note(format_args!("there are no tools that `{name}` may use"));
    } else if tools.is_empty() {
        terminal::note("there are no tools; name a config file with `--config`");
    } else {
        let rows: Vec<_> = tools.iter().map(|tool| table_row(tool.spec())).collect();
        for line in terminal::table(&rows) {
            terminal::print(line);
        }
    }
    SUCCESS
}

fn json_entry(spec: &ToolSpec) -> Value {
    let mut entry = json!({
        "name": spec.name(),
        "description": spec.description(),
        "inputSchema": spec.input_schema(),
        "source": spec.source(),
    });
    if !spec.is_for_models() {
        entry["viewsOnly"] = true.into();
    }
    entry
}

fn table_row(spec: &ToolSpec) -> [String; 3] {
    let first_line = spec.description().lines().next().unwrap_or_default();
    let mut summary = clip(first_line, MAX_SUMMARY_LENGTH).into_owned();
    if !spec.is_for_models() {
        summary.insert_str(0, "(views only) ");
    }
    [spec.name().to_owned(), spec.source().to_string(), summary]
}

/// Calls the tool `name`, prints its result, and closes the toolkit.
///
/// `stop` cancels the call, which then has the shutdown grace period to run its undos.
pub(super) async fn call(
    plan: Plan,
    local: &Local,
    name: &str,
    arguments: Value,
    stop: &CancellationToken,
) -> i32 {
    // A tool of the program itself can be called without starting any server.
    if plan.toolkit.get(name).is_none() {
        plan.start();
    }

    let grace = millis(local.toolkit.settings().limits.shutdown_grace_ms);
    let grace_expired = async {
        stop.cancelled().await;
        tokio::time::sleep(grace).await;
    };
    let status = tokio::select! {
        status = call_and_print(local, name, arguments, stop) => status,
        () = grace_expired => INTERRUPTED,
    };

    local.close().await;
    status
}

/// Runs the tool to its end. Whenever it suspends, the user is asked and the tool is resumed.
async fn call_and_print(
    local: &Local,
    name: &str,
    arguments: Value,
    stop: &CancellationToken,
) -> i32 {
    let Local {
        toolkit, caller, ..
    } = local;
    // The call starts as soon as the tool appears, so a slow server without it causes no delay.
    let mut changes = toolkit.changes();
    let tool_appears =
        async { while toolkit.get(name).is_none() && changes.changed().await.is_ok() {} };
    tokio::select! {
        () = toolkit.ready() => {}
        () = stop.cancelled() => return INTERRUPTED,
        () = tool_appears => {}
    }
    // `run_code` never appears above, so a script starts only once every source is ready.
    #[cfg(feature = "code")]
    let toolkit = if local.has_code_mode && toolkit.get(name).is_none() {
        &toolkit.with_code_mode()
    } else {
        toolkit
    };

    let mut cx = Context::default();
    loop {
        let cancellable = cx
            .with_caller(caller.clone())
            .with_cancellation(stop.clone());
        let mut suspension = match toolkit
            .execute_with(name, arguments.clone(), cancellable)
            .await
        {
            Outcome::Suspended(suspension) => suspension,
            Outcome::Failed(error) if stop.is_cancelled() => {
                terminal::note(format_args!(
                    "error: {}",
                    terminal::sanitize(error.message())
                ));
                return INTERRUPTED;
            }
            outcome => {
                print_outcome(&outcome);
                return if outcome.is_error() { FAILURE } else { SUCCESS };
            }
        };

        if let Some(approvers) = suspension.request().approvers() {
            let error = ToolError::new(terminal::cannot_wait_for(approvers));
            suspension.give_up(&error);
            cx = Context::default().resuming(suspension);
            continue;
        }

        // If the question is interrupted or has expired, the tool is resumed all the same. That is
        // how its own code learns of the cancellation or the expiry.
        let question = terminal::ask(suspension.request().clone());
        if let Some(answer) = stop.run_until_cancelled(question).await {
            match suspension.answer(answer) {
                Ok(()) | Err(AnswerError::Expired(_)) => {}
                Err(error) => suspension.give_up(&error.into()),
            }
        }
        cx = Context::default().resuming(suspension);
    }
}

/// Structured content has stdout to itself, so that a program can parse it.
fn print_outcome(outcome: &Outcome) {
    if let Outcome::Done(output) = outcome
        && output.structured().is_some()
    {
        for line in output.lines_beside_structured() {
            terminal::note(terminal::sanitize(&line));
        }
    }
    terminal::print(outcome.text());
}
