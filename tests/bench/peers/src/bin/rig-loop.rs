//! rig's agent loop, over chat completions.

use rig_agent::prelude::*;
use rig_core::completion::Message;
use rig_core::completion::message::ToolName;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::tool::{DynamicTool, ToolOutput};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let add = (
        "add".to_owned(),
        "Add two integers.".to_owned(),
        bench_common::add_schema(),
    );
    let tools = [add].into_iter().chain(bench_common::further_tools()).map(
        |(name, description, schema)| {
            let name = ToolName::new(name).expect("a name");
            DynamicTool::new(name, description, schema, |arguments| {
                Box::pin(async move { Ok(ToolOutput::text(bench_common::sum(&arguments))) })
            })
        },
    );
    let model = OpenAIConfig::new("none")
        .with_base_url(bench_common::provider_url())
        .client()
        .chat("m");
    let agent = AgentBuilder::new(model)
        .dynamic_tools(tools.collect())
        .build();
    let history: Vec<_> = bench_common::history()
        .map(|(is_users, text)| {
            if is_users {
                Message::user(text)
            } else {
                Message::assistant(text)
            }
        })
        .collect();
    let run = async || {
        agent
            .prompt(bench_common::PROMPT)
            .history(history.clone())
            .max_turns(3)
            .tool_concurrency(2)
            .await
            .expect("a run")
            .output()
            .to_owned()
    };
    bench_common::run_on_demand(run).await;
}
