//! The commands `tools` and `call`.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::status::INTERRUPTED;
use super::terminal;
use crate::support::messages::clip;
use crate::tool::{AnswerError, Context, Outcome};
use crate::toolkit::Toolkit;

pub(super) async fn list(toolkit: &Toolkit, as_json: bool) -> i32 {
    toolkit.ready().await;
    let tools = toolkit.tools();
    let specs = tools.iter().map(|tool| tool.spec());
    if as_json {
        let entries = specs.map(|spec| json!({ "name": spec.name(), "description": spec.description(), "inputSchema": spec.input_schema(), "source": spec.source() }));
        terminal::print(format_args!("{:#}", entries.collect::<Value>()));
    } else if tools.is_empty() {
        terminal::note("there are no tools; name a config file with `--config`");
    } else {
        let summary = |text: &str| clip(text.lines().next().unwrap_or_default(), 100).into_owned();
        let rows: Vec<_> = specs
            .map(|spec| {
                [
                    spec.name().to_owned(),
                    spec.source().to_string(),
                    summary(spec.description()),
                ]
            })
            .collect();
        terminal::table(&rows).into_iter().for_each(terminal::print);
    }
    0
}

/// `stop` cancels the call, which then runs its undos.
pub(super) async fn call(
    toolkit: &Toolkit,
    name: &str,
    arguments: Value,
    stop: &CancellationToken,
) -> i32 {
    let mut changes = toolkit.changes();
    // A slow server that does not have the tool is not waited for.
    tokio::select! {
        () = toolkit.ready() => {}
        () = stop.cancelled() => return INTERRUPTED,
        () = async { while toolkit.get(name).is_none() && changes.changed().await.is_ok() {} } => {}
    }
    let mut cx = Context::default();
    loop {
        let mut suspension = match toolkit
            .execute_with(name, arguments.clone(), cx.with_cancellation(stop.clone()))
            .await
        {
            Outcome::Suspended(suspension) => suspension,
            Outcome::Failed(error) if stop.is_cancelled() => {
                terminal::note(format_args!("error: {}", terminal::inert(error.message())));
                return INTERRUPTED;
            }
            outcome => {
                terminal::print(outcome.text());
                return outcome.is_error().into();
            }
        };
        let answer = stop
            .run_until_cancelled(terminal::ask(suspension.request().clone()))
            .await;
        match answer.map(|answer| suspension.answer(answer)) {
            // The next run tells the tool's own code of an expiry or a cancellation.
            None | Some(Ok(()) | Err(AnswerError::Expired(_))) => {}
            Some(Err(error)) => suspension.give_up(&error.into()),
        }
        cx = Context::default().resuming(suspension);
    }
}
