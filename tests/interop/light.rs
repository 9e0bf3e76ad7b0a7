//! A program without the default features. It names its own library only if it has the feature
//! `named`.

#[cfg(feature = "named")]
use light as _;
use toolnexus::{A2aProfile, App, Context, McpProfile, ToolError, Toolkit, tool};

/// Print the URL of a signal, and return the number that is posted to it.
#[tool(durable)]
async fn count(cx: Context) -> Result<u8, ToolError> {
    let signal = cx.signal::<u8>("count");
    let url = signal.url()?;
    cx.step("tell", async |_| {
        println!("signal {url}");
        Ok::<_, ToolError>(())
    })
    .await?;
    Ok(signal.await?)
}

#[tokio::main]
async fn main() -> Result<(), toolnexus::Error> {
    let app = App::new(Toolkit::builder().discover());
    let app = app.mcp(McpProfile::new()).a2a(A2aProfile::new());
    let server = app.serve("127.0.0.1:0").await?;
    println!("listening on {}", server.url());
    std::future::pending().await
}
