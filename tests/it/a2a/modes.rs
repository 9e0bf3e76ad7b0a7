//! Media types, the metadata of updates, and references to earlier tasks.

use std::collections::BTreeMap;

use futures_util::TryStreamExt as _;
use toolnexus::a2a::{Client, SendOptions, StreamEvent};
use toolnexus::testing::ScriptedModel;
use toolnexus::{
    Agent, FnTool, Message, ModelClient, Part, Peer, Server, Skill, TaskContext, ToolError,
    ToolSpec, Toolkit, Value, json,
};

use super::common::agents::{self, app_with, serve_agents, token_is_name};
use super::common::client::{
    ALL_PROTOCOLS, JSON_RPC_V1, STANDARD_PROTOCOLS, connect, error_code, plain_message, task,
};
use super::common::codes::{CONTENT_TYPE_NOT_SUPPORTED, INVALID_PARAMS};
use crate::support::{assert_has, mcp_and_a2a, serve};

/// Makes the agent `Tagger`, which gives metadata to a status and to two of three chunks.
pub(super) fn tagger() -> Agent {
    agents::named("Tagger").handler(async |task: TaskContext| {
        task.with_update_metadata([("stage", "read")])
            .working("reading")
            .await;
        task.with_update_metadata([("page", 1)])
            .chunk("a", "one")
            .await;
        task.chunk("a", "two").await;
        task.with_update_metadata([("page", 3)])
            .last_chunk("a", "three")
            .await;
    })
}

/// Streams a task of [`tagger`], and checks its updates and the task that they lead to.
pub(super) async fn assert_metadata_arrives(client: &Client) {
    let stream = client.stream("hi").await.unwrap();
    let events: Vec<_> = stream.try_collect().await.unwrap();

    let mut id = String::new();
    let mut found = Vec::new();
    for event in events {
        match event {
            StreamEvent::Task(task) => id = task.id,
            StreamEvent::StatusUpdate(update) => found.push(update.metadata),
            StreamEvent::ArtifactUpdate(update) => found.push(update.metadata),
            other => panic!("unexpected event: {other:?}"),
        }
    }
    let expected = json!([{}, { "stage": "read" }, { "page": 1 }, {}, { "page": 3 }, {}]);
    assert_eq!(json!(found), expected, "{client:?}");
    let task = client.task(&id).await.unwrap();
    assert_eq!(json!(task.metadata), json!({ "stage": "read" }));
}

#[tokio::test]
async fn the_metadata_of_updates_reaches_a_stream_from_memory_and_from_a_database() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/tasks.db", folder.path().display());
    let database = toolnexus::SqlStore::open(&url).await.unwrap();
    for app in [app_with([tagger()]), app_with([tagger()]).store(database)] {
        let server = serve(app).await;
        for protocol in STANDARD_PROTOCOLS {
            assert_metadata_arrives(&connect(&server, "", protocol).await).await;
        }
    }
}

#[tokio::test]
async fn a_handler_still_knows_the_accepted_output_modes_after_a_question() {
    let handler = async |task: TaskContext| -> Result<_, ToolError> {
        task.approve("Go?")?;
        let accepted = ["image/png", "text/html"].map(|it| task.accepts_output(it));
        Ok(format!("{:?} {accepted:?}", task.accepted_output_modes()))
    };
    let server = serve_agents([agents::named("Painter").handler(handler)]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "", protocol).await;
        let asking = task(
            client
                .send_with("hi", SendOptions::new().accept(["image/*"]))
                .await,
        );

        let sent = client.send(Message::user("yes").in_task(asking.id)).await;

        assert_eq!(
            sent.unwrap().text(),
            r#"["image/*"] [true, false]"#,
            "{protocol:?}"
        );
    }
}

#[tokio::test]
async fn a_request_that_accepts_none_of_the_declared_output_modes_is_refused() {
    let server = serve_agents([agents::echo().output_modes(["text/plain"])]).await;
    let client = connect(&server, "", JSON_RPC_V1).await;
    let send = async |mode| {
        client
            .send_with("hi", SendOptions::new().accept([mode]))
            .await
    };

    assert_eq!(
        error_code(send("image/png").await),
        CONTENT_TYPE_NOT_SUPPORTED
    );
    for mode in ["text", "text/*", "*/*", "Text/Plain; charset=utf-8"] {
        assert_eq!(send(mode).await.unwrap().text(), "echo: hi", "{mode}");
    }
}

#[tokio::test]
async fn an_endless_list_of_output_modes_is_refused() {
    let server = serve_agents([agents::echo()]).await;
    let client = connect(&server, "", JSON_RPC_V1).await;

    let sent = client.send_with("hi", SendOptions::new().accept(["a/b"; 1000]));

    assert_eq!(error_code(sent.await), INVALID_PARAMS);
}

async fn serve_model(model: &ScriptedModel) -> Server {
    let app = app_with([Agent::new("Clerk")]).authenticate(token_is_name);
    serve(app.client(ModelClient::with_provider(model.clone()))).await
}

fn last_prompt(model: &ScriptedModel) -> String {
    model
        .requests()
        .pop()
        .unwrap()
        .messages
        .pop()
        .unwrap()
        .text()
}

#[tokio::test]
async fn a_model_is_told_of_a_caller_who_accepts_only_json_and_its_answer_becomes_data() {
    let model = ScriptedModel::new().text(r#"{"total": 42}"#);
    let server = serve_model(&model).await;
    let client = connect(&server, "", JSON_RPC_V1).await;

    let options = SendOptions::new().accept(["application/json"]);
    let task = task(client.send_with("Sum up", options).await);

    assert_has(last_prompt(&model), &["Sum up", "application/json"]);
    assert_eq!(
        task.artifacts[0].parts,
        [Part::from(json!({ "total": 42 }))]
    );
}

async fn bridge() -> (Server, Client) {
    let total = FnTool::new(ToolSpec::new("total", ""), |_, _| {
        std::future::ready(Ok(json!({ "total": 42 })))
    });
    let server = serve(mcp_and_a2a(Toolkit::builder().tool(total))).await;
    let client = connect(&server, "/a2a/tools", JSON_RPC_V1).await;
    (server, client)
}

#[tokio::test]
async fn the_bridge_gives_only_the_form_of_a_result_that_is_accepted() {
    let (_server, bridge) = bridge().await;
    let call = Message::user(json!({ "tool": "total" }));

    let options = SendOptions::new().accept(["application/json"]);
    let reply = plain_message(bridge.send_with(call, options).await);

    assert_eq!(reply.parts, [Part::from(json!({ "total": 42 }))]);
}

fn pdf() -> Part {
    Part::bytes(*b"%PDF-1.7\0", "application/pdf")
}

fn input_modes(client: &Client) -> &Value {
    &client.card().as_json()["defaultInputModes"]
}

#[tokio::test]
async fn the_bridge_refuses_a_file_that_it_would_ignore() {
    let (_server, bridge) = bridge().await;

    let sent = bridge.send(Message::user(json!({ "tool": "total" })).with(pdf()));

    assert_eq!(error_code(sent.await), CONTENT_TYPE_NOT_SUPPORTED);
}

#[tokio::test]
async fn a_models_card_lists_what_it_can_read_and_any_other_file_is_refused() {
    let model = ScriptedModel::new().text("A dot.");
    let server = serve_model(&model).await;
    let client = connect(&server, "", JSON_RPC_V1).await;
    assert_has(input_modes(&client), &["text/*", "image/png"]);

    let error = client.send(Message::user(pdf())).await.unwrap_err();
    assert_eq!(error.code(), Some(CONTENT_TYPE_NOT_SUPPORTED));
    assert_has(error, &["image/png", "application/pdf"]);

    let picture = Message::user(Part::bytes([0], "image/png"));
    assert_eq!(client.send(picture).await.unwrap().text(), "A dot.");
}

#[tokio::test]
async fn the_card_of_a_handler_that_takes_anything_says_so() {
    let server = serve_agents([agents::echo()]).await;
    let client = connect(&server, "", JSON_RPC_V1).await;

    assert_has(input_modes(&client), &["*/*"]);
    client.send(Message::user(pdf())).await.unwrap();
}

pub(super) fn referring_to(id: &str) -> Message {
    let mut message = Message::user("And now?");
    message.reference_task_ids = vec![id.to_owned(), "unknown".to_owned()];
    message
}

pub(super) async fn connect_as(url: impl Into<String>, name: &str) -> Client {
    let peer = Peer::new(url).header("Authorization", format!("Bearer {name}"));
    Client::connect(peer).await.unwrap()
}

#[tokio::test]
async fn a_model_is_told_of_the_tasks_referred_to_if_they_are_the_callers_own() {
    let model = ScriptedModel::new().text("Plan B.").text("ok").text("ok");
    let server = serve_model(&model).await;
    let ann = connect_as(server.url(), "ann").await;
    let bob = connect_as(server.url(), "bob").await;
    let earlier = task(ann.send("Make a plan").await);

    ann.send(referring_to(&earlier.id)).await.unwrap();
    assert_has(last_prompt(&model), &["Make a plan", "Plan B.", "And now?"]);

    bob.send(referring_to(&earlier.id)).await.unwrap();
    assert_eq!(last_prompt(&model), "And now?");
}

/// Makes the agent `Citer`, which answers with the first messages of the tasks referred to.
pub(super) fn citer() -> Agent {
    agents::named("Citer").handler(async |task: TaskContext| -> Result<_, ToolError> {
        let tasks = task.referenced_tasks().await?;
        let texts: Vec<_> = tasks.iter().map(|it| it.history[0].text()).collect();
        Ok(format!("{texts:?}"))
    })
}

#[tokio::test]
async fn a_handler_reads_the_tasks_referred_to() {
    let server = serve_agents([citer()]).await;
    for protocol in ALL_PROTOCOLS {
        let client = connect(&server, "", protocol).await;
        let earlier = task(client.send("first").await);

        let sent = client.send(referring_to(&earlier.id)).await;

        assert_eq!(sent.unwrap().text(), r#"["first"]"#, "{protocol:?}");
    }
}

#[tokio::test]
async fn only_the_first_sixteen_references_are_looked_up() {
    let server = serve_agents([citer()]).await;
    let client = connect(&server, "", JSON_RPC_V1).await;
    let mut message = Message::user("And now?");
    message.reference_task_ids = (1..=15).map(|n| format!("unknown-{n}")).collect();
    for text in ["sixteenth", "seventeenth"] {
        let earlier = task(client.send(text).await);
        message.reference_task_ids.push(earlier.id);
    }

    let sent = client.send(message).await;

    assert_eq!(sent.unwrap().text(), r#"["sixteenth"]"#);
}

#[tokio::test]
async fn the_bridge_gives_the_whole_result_if_no_form_of_it_is_accepted() {
    let (_server, bridge) = bridge().await;
    let call = Message::user(json!({ "tool": "total" }));

    let options = SendOptions::new().accept(["image/png"]);
    let reply = plain_message(bridge.send_with(call, options).await);

    assert_eq!(
        reply.parts,
        [r#"{"total":42}"#.into(), Part::from(json!({ "total": 42 }))]
    );
}

#[tokio::test]
async fn a_models_answer_in_json_stays_text_if_the_caller_accepts_text_or_no_json() {
    for (modes, is_told) in [
        (["application/json", "text/plain"], false),
        (["image/png", "audio/wav"], true),
    ] {
        let model = ScriptedModel::new().text(r#"{"total":42}"#);
        let server = serve_model(&model).await;
        let client = connect(&server, "", JSON_RPC_V1).await;

        let done = task(
            client
                .send_with("Sum up", SendOptions::new().accept(modes))
                .await,
        );

        assert_eq!(last_prompt(&model) != "Sum up", is_told, "{modes:?}");
        assert_eq!(
            done.artifacts[0].parts,
            [r#"{"total":42}"#.into()],
            "{modes:?}"
        );
    }
}

#[tokio::test]
async fn an_answer_may_have_a_type_that_the_agent_does_not_declare() {
    let server = serve_agents([agents::asker().input_modes(["image/png"])]).await;
    let client = connect(&server, "", JSON_RPC_V1).await;
    assert_eq!(
        error_code(client.send("Ann").await),
        CONTENT_TYPE_NOT_SUPPORTED
    );
    let picture = Message::user(Part::bytes([0], "image/png"));
    let asked = task(client.send(picture).await);

    let next = task(client.send(Message::user("Ann").in_task(asked.id)).await);

    assert_eq!(next.status.text(), "Delete 7?");
}

#[tokio::test]
async fn a_reference_to_a_task_with_another_agent_is_not_found() {
    let server = serve_agents([citer(), agents::echo()]).await;
    let echo = connect(&server, "/a2a/echo", JSON_RPC_V1).await;
    let citer = connect(&server, "/a2a/citer", JSON_RPC_V1).await;
    let earlier = task(echo.send("first").await);

    let sent = citer.send(referring_to(&earlier.id)).await;

    assert_eq!(sent.unwrap().text(), "[]");
}

#[tokio::test]
async fn the_skill_that_a_message_names_in_its_own_metadata_is_in_the_models_prompt() {
    let model = ScriptedModel::new().text("ok").text("ok");
    let clerk = Agent::new("Clerk").skill(Skill::new("filing", "Files.", "Sort by date."));
    let server = serve(app_with([clerk]).client(ModelClient::with_provider(model.clone()))).await;
    let client = connect(&server, "", JSON_RPC_V1).await;
    let mut with_skill = Message::user("hi");
    with_skill
        .metadata
        .insert("skillId".into(), "filing".into());

    for (message, expected) in [(with_skill, true), (Message::user("hi"), false)] {
        client.send(message).await.unwrap();

        let request = model.requests().pop().unwrap();
        assert_eq!(request.system.contains("Sort by date."), expected);
    }
}

#[tokio::test]
async fn the_model_of_a_typed_agent_is_not_told_of_the_accepted_output_modes() {
    let model = ScriptedModel::new().text(r#"{"total":42}"#);
    let clerk = Agent::new("Clerk").output::<BTreeMap<String, u32>>();
    let server = serve(app_with([clerk]).client(ModelClient::with_provider(model.clone()))).await;
    let client = connect(&server, "", JSON_RPC_V1).await;

    let options = SendOptions::new().accept(["application/json"]);
    client.send_with("Sum up", options).await.unwrap();

    assert_eq!(model.requests()[0].messages[0].text(), "Sum up");
}
