//! A real model, at the server that `TOOLNEXUS_LIVE_URL` names.
//!
//! `TOOLNEXUS_LIVE_MODEL` is the model's id, and `TOOLNEXUS_LIVE_STYLES` lists the styles to try.

use std::env;

use fixtures::tools::add;
use toolnexus::llm::{Endpoint, RunResult, Status, Style};
use toolnexus::{A2aProfile, Agent, App, Client, Toolkit, a2a, json};

use crate::a2a::outline;
use crate::support::{assert_has, serve};

const PROMPT: &str = "Add 17 and 25.";

fn live_styles() -> Vec<Style> {
    let names = env::var("TOOLNEXUS_LIVE_STYLES").unwrap_or("openai,anthropic,responses".into());
    names
        .split(',')
        .map(|name| serde_json::from_value(name.into()).unwrap())
        .collect()
}

fn live_client(style: Style) -> Client {
    let url = env::var("TOOLNEXUS_LIVE_URL").expect("TOOLNEXUS_LIVE_URL is set");
    let model = env::var("TOOLNEXUS_LIVE_MODEL").unwrap_or("local".into());
    let endpoint = Endpoint::new(url, style, model).field("temperature", json!(0));
    Client::with_provider(endpoint)
}

#[track_caller]
fn assert_added_with_the_tool(style: Style, result: &RunResult) {
    println!("{style:?}: {:?} {:?}", result.text, result.usage);
    assert_eq!(result.status, Status::Done, "{style:?}");
    let (_, sum) = &result.calls[0];
    assert_eq!(sum.text, "42", "{style:?}");
    assert_has(&result.text, &["42"]);
}

#[tokio::test]
#[ignore = "needs a model server at TOOLNEXUS_LIVE_URL"]
async fn the_model_calls_a_tool_and_answers_with_its_result() {
    let toolkit = Toolkit::builder().function(add).build().await.unwrap();
    for style in live_styles() {
        let client = live_client(style);

        let result = client.run(PROMPT, &toolkit).await.unwrap();
        assert_added_with_the_tool(style, &result);

        let mut streamed_text = String::new();
        let streaming_run = client
            .run(PROMPT, &toolkit)
            .on_text(|text| streamed_text.push_str(text));
        let result = streaming_run.await.unwrap();
        assert_added_with_the_tool(style, &result);
        assert_has(streamed_text, &["42"]);
    }
}

#[tokio::test]
#[ignore = "needs a model server at TOOLNEXUS_LIVE_URL"]
async fn the_model_calls_a_tool_in_an_a2a_task() {
    let app = App::new(Toolkit::builder().function(add))
        .a2a(A2aProfile::new().agent(Agent::over_toolkit("Maths")))
        .client(live_client(live_styles()[0]));
    let server = serve(app).await;
    let agent = a2a::Client::connect(server.url()).await.unwrap();

    let stream = agent.stream(PROMPT).await.unwrap();
    let (id, events) = outline(stream).await;

    assert_has(events.join("|"), &["calling `add`", "completed"]);
    assert_has(agent.task(&id).await.unwrap().text(), &["42"]);
}
