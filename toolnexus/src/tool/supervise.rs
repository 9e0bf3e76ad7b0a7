//! Runs a call under its journal and its caller's cancellation.

use std::pin::pin;

use tokio_util::sync::CancellationToken;

use super::journal::Ending;
use super::{Context, Outcome, Output, ToolError, ToolSpec};

/// Makes `call`, with all that comes before the tool itself, one run of a call of the tool `spec`.
pub(crate) async fn supervise<F>(
    spec: &ToolSpec,
    cx: Context,
    call: impl FnOnce(Context) -> F,
) -> Outcome
where
    F: Future<Output = Result<Output, ToolError>>,
{
    // The tool gets a token of its own, cancelled however the call ends early, even by being
    // dropped. That is how a sync tool on another thread learns that nobody is waiting.
    let stop = cx.cancellation().clone();
    let is_shared = cx.journal.is_running();
    let own = if !is_shared && cx.journal.must_replay_to_clean_up() {
        CancellationToken::new()
    } else {
        stop.child_token()
    };
    let abandon = own.clone().drop_guard();
    let cx = cx.with_cancellation(own);
    let ending = if is_shared {
        Box::pin(within_running_call(spec, &cx, call)).await
    } else {
        cx.journal.set_durable(spec.is_durable());
        cx.supervise(spec.name(), &stop, pin!(Some(call(cx.clone()))))
            .await
    };
    abandon.disarm();
    match ending {
        Ending::Done(output) => Outcome::Done(output),
        Ending::Failed(error) => Outcome::Failed(error),
        Ending::Waiting(waits) => Outcome::waiting(waits, cx.journal),
    }
}

/// A tool that hands its own context to another shares its run with it.
async fn within_running_call<F>(
    spec: &ToolSpec,
    cx: &Context,
    call: impl FnOnce(Context) -> F,
) -> Ending<Output>
where
    F: Future<Output = Result<Output, ToolError>>,
{
    let part = cx.journal.for_part();
    let call = call(cx.clone().with_journal(part.clone()));
    // In a call that is being given up, a step in flight may still finish.
    let result = match cx.journal.is_unwinding() {
        true => Some(call.await),
        false => cx.cancellation().run_until_cancelled(call).await,
    };
    let open = cx.journal.open_waits();
    let ending = match result {
        _ if !open.is_empty() => Ending::Waiting(open),
        Some(Ok(output)) => Ending::Done(output),
        Some(Err(error)) if !cx.journal.is_unwinding() => {
            Ending::Failed(part.undo_part(error).await)
        }
        Some(Err(error)) => Ending::Failed(error),
        None => Ending::Failed(ToolError::cancelled(spec.name())),
    };
    part.leave_undos_to(&cx.journal);
    ending
}
