//! Durable work: steps, undo, timers and signals, in any tool or handler.
//!
//! A call that waits, or that a crash has cut off, runs again from its first line. That is a
//! *replay*. The call's *journal* records everything that it did through its
//! [`Context`](crate::Context), so a replay is given the recorded results and repeats none of that
//! work.
//!
//! ```
//! use std::time::Duration;
//! use toolnexus::{Context, ToolError, tool};
//! # async fn reserve(_: &str, _: u64) -> Result<String, ToolError> { Ok("hold-1".into()) }
//! # async fn release(_: &str) -> Result<(), ToolError> { Ok(()) }
//! # async fn order(_: &str, _: &str) -> Result<(), ToolError> { Ok(()) }
//!
//! const DAY: Duration = Duration::from_secs(86_400);
//!
//! /// Buy something.
//! #[tool(durable)]
//! async fn buy(cents: u64, cx: Context) -> Result<String, ToolError> {
//!     cx.step("reserve", |step| async move { reserve(step.key(), cents).await })
//!         .undo(|hold: String| async move { release(&hold).await })
//!         .await?;
//!     let approved = cx.approval(format!("Spend {cents} cents?")).within(DAY).await?;
//!
//!     let shipped = cx.signal::<String>("shipped");
//!     let url = shipped.url()?;
//!     cx.step("order", |step| async move { order(step.key(), &url).await })
//!         .idempotent()
//!         .await?;
//!     let tracking = shipped.within(7 * DAY).await?;
//!     Ok(format!("{tracking}, approved by {}", approved.by()))
//! }
//! ```
//!
//! # What the code must do
//!
//! - Put every effect in a [step](crate::Context::step) or a [nested call](crate::Context::call).
//!   All other code runs again.
//! - Compute every value that differs between runs in a step, such as the time, a random id or a
//!   lookup.
//! - Use the same prompt for a question on each run.
//! - Wait with [`sleep`](crate::Context::sleep) and [`signal`](crate::Context::signal). A run stops
//!   once it waits only for these or for a person, and any other future beside them is dropped.
//! - Await each step until it has ended. A step whose future is dropped is cut off, as by a crash.
//!
//! # What the framework guarantees
//!
//! - A step or a nested call that has ended never runs again.
//! - One that was cut off runs again only if it is declared safe to repeat. Otherwise it fails with
//!   [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
//! - A replay is given the results in the order of the first run, so `join!` and `select!` take the
//!   same branches.
//! - When a call fails, is declined, expires or is cancelled, each [undo](StepFuture::undo) runs at
//!   least once.
//!
//! Only a task in a database outlives a crash. [`Context`](crate::Context) documents the whole
//! contract, and the guide `docs/guides/durable-work.md` has a full example.

pub use crate::tool::{
    ApprovalFuture, Approved, Retry, Signal, Step, StepFuture, UndoResult, Waiting,
};
