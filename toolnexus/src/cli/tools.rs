//! The commands `tools` and `call`.

use serde_json::{Value, json};

use super::terminal;
use crate::text::clip;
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
            .map(|spec| [spec.name().to_owned(), spec.source().to_string(), summary(spec.description())])
            .collect();
        terminal::table(&rows).into_iter().for_each(terminal::print);
    }
    0
}

pub(super) async fn call(toolkit: &Toolkit, name: &str, arguments: Value) -> i32 {
    let mut changes = toolkit.changes();
    // A slow server that does not have the tool is not waited for.
    tokio::select! {
        () = toolkit.ready() => {}
        () = async { while toolkit.get(name).is_none() && changes.changed().await.is_ok() {} } => {}
    }
    let mut cx = Context::default();
    loop {
        match toolkit.execute_with(name, arguments.clone(), cx).await {
            Outcome::Suspended(mut suspension) => {
                match suspension.answer(terminal::ask(suspension.request().clone()).await) {
                    // The tool's own code is told of an expiry, and its undos run.
                    Ok(()) | Err(AnswerError::Expired(_)) => {}
                    Err(error) => {
                        terminal::note(format_args!("error: {error}"));
                        return 1;
                    }
                }
                cx = Context::default().resuming(suspension);
            }
            outcome => {
                terminal::print(outcome.text());
                return outcome.is_error().into();
            }
        }
    }
}
