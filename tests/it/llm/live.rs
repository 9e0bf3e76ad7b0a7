//! A real model, at the server that `TOOLNEXUS_LIVE_URL` names, and a recording of one.
//!
//! `TOOLNEXUS_LIVE_MODEL` is the model's id, and `TOOLNEXUS_LIVE_STYLES` lists the styles to try.
//! `TOOLNEXUS_LIVE_CASSETTE` names a file in which to keep the recording.

use std::env;
use std::path::PathBuf;

use fixtures::tools::add;
use toolnexus::llm::{Endpoint, Message, RunResult, Status, Style};
use toolnexus::testing::Cassette;
use toolnexus::{A2aProfile, Agent, App, Client, Toolkit, a2a};

use crate::a2a::outline;
use crate::support::{assert_has, closed_port, serve};

const PROMPT: &str = "Add 17 and 25.";
const ALL_STYLES: &str = "openai,anthropic,responses";
/// The model's id in the recording of llama.cpp.
const LOCAL_MODEL: &str = "local";

#[toolnexus::data]
struct Number {
    value: i64,
}

struct Model {
    url: String,
    id: String,
    styles: String,
}

impl Model {
    fn live() -> Self {
        Self {
            url: env::var("TOOLNEXUS_LIVE_URL").expect("TOOLNEXUS_LIVE_URL is set"),
            id: env::var("TOOLNEXUS_LIVE_MODEL").unwrap_or(LOCAL_MODEL.into()),
            styles: env::var("TOOLNEXUS_LIVE_STYLES").unwrap_or(ALL_STYLES.into()),
        }
    }

    fn endpoints(&self) -> impl Iterator<Item = Endpoint> {
        self.styles.split(',').map(|name| {
            let style: Style = serde_json::from_value(name.into()).unwrap();
            Endpoint::new(&self.url, style, &self.id).temperature(0.0)
        })
    }
}

#[track_caller]
fn assert_added_with_the_tool(result: &RunResult) {
    assert_eq!(result.status, Status::Done, "{result:?}");
    let (_, sum) = &result.calls[0];
    assert_eq!(sum.text, "42");
    assert_has(&result.text, &["42"]);
}

/// Has the model call a tool in each style, whole and streamed, and then in an A2A task. It also
/// gives a typed answer. Returns the results of the runs.
async fn exercise(model: &Model, cassette: &Cassette) -> Vec<RunResult> {
    let toolkit = Toolkit::builder().function(add).build().await.unwrap();
    let wrap = |endpoint| Client::with_provider(cassette.wrap(endpoint));
    let clients: Vec<_> = model.endpoints().map(wrap).collect();
    let mut results = Vec::new();
    for client in &clients {
        results.push(client.run(PROMPT, &toolkit).await.unwrap());

        let mut streamed = String::new();
        let run = client
            .run(PROMPT, &toolkit)
            .on_text(|text| streamed.push_str(text));
        results.push(run.await.unwrap());
        assert_has(streamed, &["42"]);
    }
    results.iter().for_each(assert_added_with_the_tool);

    let app = App::new(toolkit).a2a(A2aProfile::new().agent(Agent::over_toolkit("Maths")));
    let server = serve(app.client(clients[0].clone())).await;
    let agent = a2a::Client::connect(server.url()).await.unwrap();
    let (id, events) = outline(agent.stream(PROMPT).await.unwrap()).await;
    let task = agent.task(&id).await.unwrap();
    assert_has(events.join("|"), &["calling `add`", "completed"]);
    assert_has(task.text(), &["42"]);
    assert!(task.metadata["usage"]["outputTokens"].as_u64() > Some(0));

    let typed = clients[0]
        .run("Choose a number.", &Toolkit::default())
        .typed::<Number>();
    // A very small model gets the value wrong. Its server still holds it to the schema.
    let (_, result) = typed.await.unwrap();
    assert_eq!(result.turns, 1);
    results.push(result);
    results
}

#[tokio::test]
#[ignore = "needs a model server at TOOLNEXUS_LIVE_URL"]
async fn a_live_run_is_recorded_and_then_replayed_with_the_same_results() {
    let folder = tempfile::tempdir().unwrap();
    let kept = env::var_os("TOOLNEXUS_LIVE_CASSETTE").map(PathBuf::from);
    let path = kept.unwrap_or(folder.path().join("live.json"));
    let model = Model::live();

    let recorded = exercise(&model, &Cassette::record(&path)).await;

    // The URL stays, since its host chooses the profile.
    let cassette = Cassette::replay(&path).unwrap();
    assert_eq!(exercise(&model, &cassette).await, recorded);
    assert_eq!(cassette.unplayed().await, 0);
}

#[tokio::test]
async fn the_recording_of_llama_cpp_is_replayed() {
    let cassette = Cassette::replay(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/cassettes/llama.cpp.json"
    ));
    let cassette = cassette.unwrap();
    let model = Model {
        url: closed_port(),
        id: LOCAL_MODEL.into(),
        styles: ALL_STYLES.into(),
    };

    exercise(&model, &cassette).await;

    assert_eq!(cassette.unplayed().await, 0);
}

#[tokio::test]
#[ignore = "needs a model server at TOOLNEXUS_LIVE_URL, with a context of 2,048 tokens"]
async fn a_history_that_overflows_a_real_context_is_compacted() {
    let history = (0..150).map(|day| Message::user(format!("On day {day} the weather was fine.")));
    let endpoint = Model::live()
        .endpoints()
        .next()
        .unwrap()
        .max_output_tokens(40);

    let run = Client::with_provider(endpoint).run("Say hello.", &Toolkit::default());
    let result = run.history(history).await.unwrap();

    assert_has(result.messages[0].text(), &["A summary"]);
}
