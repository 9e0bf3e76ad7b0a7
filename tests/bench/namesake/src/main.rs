//! The other project called toolnexus, with its built-in tools off: a gateway over the config in
//! its argument, or else its loop.

use serde_json::json;
use toolnexus::client::{ClientOptions, Style, create_client};
use toolnexus::serve::ServeOptions;
use toolnexus::{BuiltinsConfig, McpConfigInput, ToolkitOptions, create_toolkit, define_tool};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = ToolkitOptions {
        builtins: Some(BuiltinsConfig::off()),
        ..Default::default()
    };
    if let Some(config) = std::env::args().nth(2) {
        let toolkit = create_toolkit(ToolkitOptions {
            mcp_config: Some(McpConfigInput::Path(config.into())),
            ..options
        })
        .await?;
        let server = toolkit
            .serve(
                "127.0.0.1:0",
                ServeOptions {
                    mcp: Some(Default::default()),
                    ..Default::default()
                },
            )
            .await?;
        println!("listening on {}", server.url);
        return std::future::pending().await;
    }
    let add = (
        "add".to_owned(),
        "Add two integers.".to_owned(),
        bench_common::add_schema(),
    );
    let tools = [add].into_iter().chain(bench_common::further_tools()).map(
        |(name, description, schema)| {
            define_tool(name, description, Some(schema), |arguments, _| async move {
                Ok::<_, String>(bench_common::sum(&arguments))
            })
        },
    );
    let toolkit = create_toolkit(ToolkitOptions {
        extra_tools: tools.collect(),
        ..options
    })
    .await?;
    let base_url = bench_common::provider_url();
    let client = create_client(ClientOptions {
        base_url,
        style: Style::OpenAI,
        model: "m".into(),
        api_key: "none".into(),
        ..Default::default()
    });
    let message = |(is_users, text)| {
        let role = if is_users { "user" } else { "assistant" };
        json!({ "role": role, "content": text })
    };
    let history: Vec<_> = bench_common::history().map(message).collect();
    bench_common::run_on_demand(async || {
        client
            .run_with_history(bench_common::PROMPT, &toolkit, history.clone())
            .await
            .expect("a run")
            .text
    })
    .await;
    Ok(())
}
