//! Runs a tool under its timeout, the caller's cancellation and a panic guard.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use super::{Arguments, Context, ErrorKind, Outcome, Tool, ToolError};
use crate::error::panic_message;

pub(crate) async fn run(tool: &dyn Tool, arguments: Arguments, cx: Context) -> Outcome {
    let spec = tool.spec();
    // The tool gets a token of its own, cancelled however the call ends early, even by being
    // dropped. That is how a sync tool on another thread learns that nobody is waiting.
    let own = cx.cancellation().child_token();
    let abandon = own.clone().drop_guard();
    let call = AssertUnwindSafe(async { tool.call(arguments, cx.clone().with_cancellation(own)).await });
    let expiry = async {
        match spec.timeout() {
            Some(limit) => tokio::time::sleep(limit).map(|()| limit).await,
            None => std::future::pending().await,
        }
    };
    let cancelled = || Outcome::Failed(ToolError::of(ErrorKind::Cancelled, format!("`{}` was cancelled", spec.name())));
    if cx.is_cancelled() {
        return cancelled();
    }
    let result = tokio::select! {
        biased;
        result = call.catch_unwind() => result,
        () = cx.cancelled() => return cancelled(),
        limit = expiry => {
            let message = format!("`{}` did not finish within its timeout of {limit:?}", spec.name());
            return Outcome::Failed(ToolError::of(ErrorKind::Timeout, message));
        }
    };
    abandon.disarm();
    // An open question outranks whatever the tool returned, so no error handling can hide it.
    match (cx.suspension(), result) {
        (Some(suspension), _) => Outcome::Suspended(suspension),
        (None, Ok(Ok(output))) => Outcome::Done(output),
        (None, Ok(Err(error))) => Outcome::Failed(error),
        (None, Err(panic)) => {
            let message = format!("`{}` panicked: {}", spec.name(), panic_message(&*panic));
            Outcome::Failed(ToolError::of(ErrorKind::Panic, message))
        }
    }
}
