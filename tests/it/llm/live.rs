//! A real model, at the server that `TOOLNEXUS_LIVE_URL` names.
//!
//! `TOOLNEXUS_LIVE_MODEL` is the model's id, and `TOOLNEXUS_LIVE_STYLES` lists the styles to try.

use fixtures::tools::add;
use toolnexus::llm::{Endpoint, Status, Style};
use toolnexus::{A2aProfile, Agent, App, Client, Toolkit, json};

use crate::support::{assert_has, serve};

const PROMPT: &str = "Add 17 and 25.";

fn clients() -> Vec<(Style, Client)> {
    let variable = |name: &str| std::env::var(format!("TOOLNEXUS_LIVE_{name}"));
    let (url, model) = (
        variable("URL").expect("TOOLNEXUS_LIVE_URL is set"),
        variable("MODEL").unwrap_or("local".into()),
    );
    let styles = variable("STYLES").unwrap_or("openai,anthropic,responses".into());
    let client = |style| {
        (
            style,
            Client::with_provider(
                Endpoint::new(&url, style, &model).field("temperature", json!(0)),
            ),
        )
    };
    styles
        .split(',')
        .map(|style| client(serde_json::from_value(style.into()).unwrap()))
        .collect()
}

#[tokio::test]
#[ignore = "needs a model server at TOOLNEXUS_LIVE_URL"]
async fn the_model_calls_a_tool_and_answers_with_its_result() {
    let toolkit = Toolkit::builder().function(add).build().await.unwrap();
    for (style, client) in clients() {
        let mut streamed = String::new();
        for run in [
            client.run(PROMPT, &toolkit),
            client
                .run(PROMPT, &toolkit)
                .on_text(|text| streamed.push_str(text)),
        ] {
            let result = run.await.unwrap();
            println!("{style:?}: {:?} {:?}", result.text, result.usage);
            assert_eq!(
                (result.status, result.calls[0].1.text.as_str()),
                (Status::Done, "42")
            );
            assert_has(result.text, &["42"]);
        }
        assert_has(streamed, &["42"]);
    }
}

#[tokio::test]
#[ignore = "needs a model server at TOOLNEXUS_LIVE_URL"]
async fn it_does_the_same_through_an_a2a_task() {
    let profile = A2aProfile::new().agent(Agent::over_toolkit("Maths"));
    let server = serve(
        App::new(Toolkit::builder().function(add))
            .a2a(profile)
            .client(clients().remove(0).1),
    )
    .await;
    let agent = toolnexus::a2a::Client::connect(server.url()).await.unwrap();
    let (id, events) = crate::a2a::outline(agent.stream(PROMPT).await.unwrap()).await;
    assert_has(events.join("|"), &["calling `add`", "completed"]);
    assert_has(agent.task(&id).await.unwrap().text(), &["42"]);
}
