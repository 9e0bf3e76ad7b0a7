//! The program that `docs/guides/deployment.md` deploys, with the other files in this folder.

use std::time::Duration;

use toolnexus::{Context, ToolError, tool};

/// Wait for some seconds, and then return the note.
#[tool(durable)]
async fn remind(note: String, seconds: u32, cx: Context) -> Result<String, ToolError> {
    cx.sleep(Duration::from_secs(seconds.into())).await?;
    Ok(note)
}

fn main() {
    toolnexus::serve!()
}
