//! Runs a call under its journal and its caller's cancellation.

use std::pin::pin;

use tokio_util::sync::CancellationToken;

use super::journal::Ending;
use super::{Context, Outcome, Output, ToolError, ToolSpec};

/// Runs `call` as one run of a call of the tool `spec`. `call` includes everything that may ask a
/// question: the hooks, the approval rules and the tool itself.
pub(crate) async fn supervise<F>(
    spec: &ToolSpec,
    cx: Context,
    call: impl FnOnce(Context) -> F,
) -> Outcome
where
    F: Future<Output = Result<Output, ToolError>>,
{
    let stop = cx.cancellation().clone();
    let shares_run = cx.journal.is_running();
    // The tool gets a token of its own, which is also cancelled if this future is dropped. That is
    // how a sync tool on another thread learns that nobody is waiting.
    let tool_token = if !shares_run && cx.journal.must_replay_to_clean_up() {
        // The tool must not see a cancellation before the replay has reached its undos.
        CancellationToken::new()
    } else {
        stop.child_token()
    };
    let cancel_on_drop = tool_token.clone().drop_guard();
    let cx = cx.with_cancellation(tool_token);

    let ending = if shares_run {
        Box::pin(within_running_call(spec, &cx, call)).await
    } else {
        cx.journal.set_durable(spec.is_durable());
        cx.supervise(spec.name(), &stop, pin!(Some(call(cx.clone()))))
            .await
    };
    cancel_on_drop.disarm();

    match ending {
        Ending::Done(output) => Outcome::Done(output),
        Ending::Failed(error) => Outcome::Failed(error),
        Ending::Waiting(waits) => Outcome::waiting(waits, cx.journal),
    }
}

/// Runs a tool that has been given the context of another, running tool. The two share one run, but
/// each has its own undos.
async fn within_running_call<F>(
    spec: &ToolSpec,
    cx: &Context,
    call: impl FnOnce(Context) -> F,
) -> Ending<Output>
where
    F: Future<Output = Result<Output, ToolError>>,
{
    let participant = cx.journal.for_participant();
    let call = call(cx.clone().with_journal(participant.clone()));
    let result = if cx.journal.is_unwinding() {
        // A step in flight may still have to finish, so the cancellation must not drop it.
        Some(call.await)
    } else {
        cx.cancellation().run_until_cancelled(call).await
    };

    let open = cx.journal.open_waits();
    let ending = match result {
        _ if !open.is_empty() => Ending::Waiting(open),
        Some(Ok(output)) => Ending::Done(output),
        Some(Err(error)) if cx.journal.is_unwinding() => Ending::Failed(error),
        Some(Err(error)) => Ending::Failed(participant.undo_participant(error).await),
        None => Ending::Failed(ToolError::cancelled(spec.name())),
    };
    participant.transfer_undos_to(&cx.journal);
    ending
}
