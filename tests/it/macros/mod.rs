//! What the attributes `#[tool]`, `#[data]`, `#[skill]`, `#[agent]` and the others make of plain Rust.

mod agents;
mod bounds;
mod calls;
mod crashes;
mod methods;
mod offers;
mod questions;
mod replacing;
mod results;
mod serve;
mod signatures;
mod skills;
mod start_up;
mod views;

use std::sync::Arc;

use toolnexus::{Outcome, Tool, ToolError, Toolkit};

/// Returns the tool that `#[tool]` made of `function`.
async fn tool_of<F: 'static>(function: F) -> Arc<dyn Tool> {
    let toolkit = Toolkit::builder().function(function).build().await.unwrap();
    toolkit.tools().remove(0)
}

/// Unwraps an outcome that must be a failure.
#[track_caller]
fn failure(outcome: Outcome) -> ToolError {
    match outcome {
        Outcome::Failed(error) => error,
        other => panic!("expected a failure, but got {other:?}"),
    }
}
