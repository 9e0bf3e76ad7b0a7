//! Runs one call of `run_code`: admits its script, and advances that until it ends or has to wait.

use std::time::Duration;

use super::calls::{Calls, Stop};
use super::is_for_scripts;
use super::report::Report;
use crate::support::limits::exceeded;
use crate::support::script::{FailureKind, Program, Returned, Script};
use crate::tool::journal::SCRIPT_KEY;
use crate::tool::{Context, ErrorKind, Output, ToolError};
use crate::toolkit::Toolkit;

const SEED_BYTES: usize = 16;
/// A script that has made calls, and then finds the memory taken by other work, is replayed after
/// this pause. The pause doubles each time, and all of them add up to about a minute.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(32);

/// Runs `code` as the call `cx` of `run_code`.
pub(super) async fn run(code: String, mut cx: Context) -> Result<Output, ToolError> {
    let toolkit = cx.delegation.toolkit.take();
    let toolkit = toolkit.ok_or("a script has no tools unless it is called through its toolkit")?;
    let toolkit = toolkit.seen_by(cx.caller()).into_owned().for_model();
    // Nothing else bounds the memory of the compiler.
    let limit = toolkit.settings().limits.script_code_bytes;
    if code.len() > limit {
        let message = exceeded("the argument `code`", limit, "bytes", "scriptCodeBytes");
        return Err(ToolError::invalid_arguments(message));
    }

    let journal = &cx.journal;
    // Several scripts may share one journal.
    let prefix = format!("{}:", journal.next_key(SCRIPT_KEY.into()));

    let mut pause = FIRST_PAUSE;
    loop {
        let mut calls = Calls::new(&cx, &toolkit, &prefix);
        let mut script = start(&code, &prefix, &toolkit, &cx, calls.has_begun())?;
        let stop = calls.drive(&mut script).await;
        let report = Report {
            code: &code,
            toolkit: &toolkit,
            journal,
            prefix: &prefix,
            log: script.log(),
        };
        drop(script);

        let failure = match stop {
            Stop::Returned(Returned { value, unhandled }) => {
                return report.returned(value, &unhandled);
            }
            Stop::Failed(failure) => failure,
            Stop::Waiting(waits) => return Err(journal.open(&waits).into()),
            Stop::Deferred => return Err(journal.defer().await),
        };
        calls.finish_running().await;
        if failure.kind != FailureKind::Busy || !calls.has_begun() || pause > LONGEST_PAUSE {
            return Err(report.error(&failure));
        }
        tokio::time::sleep(pause).await;
        pause *= 2;
    }
}

/// Starts the engine. A script that `has_begun` gets a slot even if none is free, since a refusal
/// would leave its work half done.
fn start(
    code: &str,
    prefix: &str,
    toolkit: &Toolkit,
    cx: &Context,
    has_begun: bool,
) -> Result<Script, ToolError> {
    let not_started = |cause| {
        let message = format!("the script could not be started: {cause}");
        let message = cx.journal.with_effects(&message, prefix);
        ToolError::of(ErrorKind::Unavailable, message)
    };
    let caller = cx.caller().account_name();
    let slots = toolkit.shared.script_slots.account(caller.clone());
    let slot = if has_begun {
        slots.overdraw(1)
    } else {
        (slots.try_reserve(1)).map_err(|refusal| not_started(refusal.message))?
    };

    let view = toolkit.clone();
    let tool_names = move || {
        let catalog = view.catalog();
        let specs = catalog.model_specs().filter(|spec| is_for_scripts(spec));
        specs.map(|spec| spec.name().to_owned()).collect()
    };
    let program = Program {
        code: code.to_owned(),
        tool_names: Box::new(tool_names),
        seed: cx.journal.derive(prefix, SEED_BYTES),
        clock: cx.journal.log().clock(),
    };
    let memory = toolkit.memory().account(caller);
    Script::start(program, &toolkit.settings().limits, memory, slot).map_err(not_started)
}
