//! Code mode. Its tests with real processes are in `people/scripts.rs` and `stores/scripts.rs`.

mod calls;
mod context;
mod crashes;
mod declarations;
mod errors;
mod listing;
mod models;
mod protocols;
mod replay;
mod results;
mod sandbox;
mod shop;

use toolnexus::{Context, Outcome, Suspension, Toolkit, Value, json};

use crate::support::with_timeout;

/// The arguments of `run_code`.
pub(crate) fn script(code: &str) -> Value {
    json!({ "code": code })
}

async fn run(toolkit: &Toolkit, code: &str) -> Outcome {
    with_timeout(toolkit.execute("run_code", script(code))).await
}

/// Runs a script that must succeed, and returns its text.
async fn result(toolkit: &Toolkit, code: &str) -> String {
    match run(toolkit, code).await {
        Outcome::Done(output) => output.text(),
        other => panic!("{code}: {other:?}"),
    }
}

/// Runs a script that must fail, and returns its error.
async fn error(toolkit: &Toolkit, code: &str) -> String {
    match run(toolkit, code).await {
        Outcome::Failed(error) => error.to_string(),
        other => panic!("{code}: {other:?}"),
    }
}

async fn resume(toolkit: &Toolkit, code: &str, suspension: Suspension) -> Outcome {
    let cx = Context::default().resuming(suspension);
    with_timeout(toolkit.execute_with("run_code", script(code), cx)).await
}

/// Approves the first question of a script, and resumes it.
async fn approve(toolkit: &Toolkit, code: &str, mut suspension: Suspension) -> Outcome {
    suspension.answer(suspension.request().approve()).unwrap();
    resume(toolkit, code, suspension).await
}
