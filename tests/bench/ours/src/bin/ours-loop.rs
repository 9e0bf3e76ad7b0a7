//! Our model loop.

use toolnexus::llm::{Message, Role, Style};
use toolnexus::{Client, FnTool, ToolSearch, ToolSpec, Toolkit, tool};

/// Add two integers.
#[tool]
async fn add(a: i64, b: i64) -> i64 {
    a + b
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), toolnexus::Error> {
    let toolkit = Toolkit::builder().discover().build().await?;
    for (name, description, schema) in bench_common::further_tools() {
        toolkit.register(FnTool::new(
            ToolSpec::new(name, description).with_input_schema(schema),
            async |_, _| Ok(()),
        ))?;
    }
    let message = |(is_users, text): (bool, String)| {
        Message::new(
            if is_users {
                Role::User
            } else {
                Role::Assistant
            },
            vec![text.into()],
        )
    };
    let history: Vec<_> = bench_common::history().map(message).collect();
    // With the search, we would send far less than the others do.
    let client = Client::new(bench_common::provider_url(), Style::OpenAi, "m")
        .tool_search(ToolSearch::off());
    bench_common::run_on_demand(async || {
        client
            .run(bench_common::PROMPT, &toolkit)
            .history(history.clone())
            .await
            .expect("a run")
            .text
    })
    .await;
    Ok(())
}
