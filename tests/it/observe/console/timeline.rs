//! What a task's timeline has of its journal, and of the question that is open.

use toolnexus::{A2aProfile, Agent, App, Peer, TaskContext, Toolkit, Value, json};

use super::Console;
use super::scene::serve_scene;
use crate::support::{assert_has, mcp_and_a2a, serve, tokens};

pub(super) fn items<'a>(timeline: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = timeline["items"].as_array().unwrap().iter();
    all.filter(move |item| item["type"] == kind)
}

/// The items for the start and the end of the first step or call that has this name.
pub(super) fn operation<'a>(timeline: &'a Value, name: &str) -> (&'a Value, &'a Value) {
    let mut starts = items(timeline, "step").chain(items(timeline, "nestedCall"));
    let start = starts.find(|item| item["name"] == name).unwrap();
    let end = items(timeline, "ended").find(|item| item["path"] == start["path"]);
    (start, end.unwrap())
}

pub(super) fn has_ended(timeline: &Value) -> bool {
    let state = &timeline["task"]["state"];
    state == "completed" || state == "failed"
}

pub(super) fn purchase() -> Value {
    json!({ "item": "a desk", "hours": 1 })
}

#[tokio::test]
async fn an_operator_sees_the_steps_and_the_calls_of_a_tool_with_their_values_and_times() {
    let server = serve_scene().await;
    let task = Console::of(&server, "bob").call("buy", purchase()).await;

    let timeline = Console::of(&server, "ann")
        .get_with("timeline", &task)
        .await;

    let (start, end) = operation(&timeline, "reserve");
    assert_eq!(end["result"]["shown"]["value"], "hold-77");
    assert!(start["at"].as_i64().unwrap() <= end["at"].as_i64().unwrap());
    let (start, end) = operation(&timeline, "add");
    assert_eq!(start["arguments"]["shown"], json!({ "a": 1000, "b": 234 }));
    assert_has(&end["result"], &["1234"]);
    server.stop().await;
}

#[tokio::test]
async fn a_timeline_has_what_the_model_has_cost() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("clerk", "Add it up.").await;

    let timeline = bob.get_with("timeline", &task).await;

    let costs = items(&timeline, "spent").filter_map(|item| item["spending"]["cost"].as_u64());
    assert_eq!(costs.sum::<u64>(), 20_000_000);
    server.stop().await;
}

#[tokio::test]
async fn a_models_script_is_shown_whole_with_its_calls_below_it() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("coder", "Add them up.").await;

    let timeline = bob.get_with("timeline", &task).await;

    let (script, _) = operation(&timeline, "run_code");
    assert_has(&script["arguments"]["shown"]["code"], &["return sum;"]);
    let calls = items(&timeline, "nestedCall").filter(|item| item["parent"] == script["path"]);
    let addends: Vec<_> = calls.map(|call| &call["arguments"]["shown"]["a"]).collect();
    assert_eq!(json!(addends), json!(Vec::from_iter(1..=30)));
    server.stop().await;
}

#[tokio::test]
async fn a_question_comes_with_the_call_that_asks_it() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let direct = bob.call("delete", json!({ "id": "r9" })).await;
    let by_model = bob.start("clerk", "Tidy up.").await;
    let code = r#"await tools.delete({ id: "r10" });"#;
    let by_script = bob.call("run_code", json!({ "code": code })).await;

    for (task, id) in [(direct, "r9"), (by_model, "draft-7"), (by_script, "r10")] {
        let question = bob.get_with("question", &task).await;

        assert_eq!(question["request"]["prompt"], format!("Delete {id}?"));
        assert_eq!(question["call"]["tool"], "delete");
        assert_eq!(question["call"]["arguments"], json!({ "id": id }));
    }
    server.stop().await;
}

#[tokio::test]
async fn neither_its_requester_nor_an_operator_is_offered_a_managers_approval() {
    let server = serve_scene().await;
    let task = Console::of(&server, "bob").call("buy", purchase()).await;

    for caller in ["bob", "ann"] {
        let console = Console::of(&server, caller);
        assert_eq!(console.get_with("question", &task).await, Value::Null);
        let timeline = console.get_with("timeline", &task).await;
        assert_has(
            &timeline["waits"]["questions"][0]["approvers"],
            &["manager"],
        );
    }
    server.stop().await;
}

#[tokio::test]
async fn a_decision_has_the_name_of_whoever_took_it_and_its_time() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.call("delete", json!({ "id": "r9" })).await;
    let before = jiff::Timestamp::now().as_millisecond();

    Console::of(&server, "ann").decide(&task, true).await;

    let timeline = bob.timeline_once(&task, has_ended).await;
    let decision = items(&timeline, "answered").next().unwrap();
    assert_eq!(decision["by"], "ann");
    assert!(decision["at"].as_i64().unwrap() >= before);
    server.stop().await;
}

#[tokio::test]
async fn a_served_peers_question_is_shown_as_the_peer_has_put_it() {
    let asker = Agent::new("Asker").handler(async |task: TaskContext| task.approve("Go on?"));
    let far = serve(App::new(Toolkit::builder()).a2a(A2aProfile::new().agent(asker))).await;
    let toolkit = Toolkit::builder().peer(Peer::from(far.url()).serve_at("far"));
    let server = serve(mcp_and_a2a(toolkit).console(true).authenticate(tokens())).await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("far", "hi").await;

    let question = bob.decide(&task, true).await;

    assert_eq!(question["request"]["prompt"], "Go on?");
    assert_eq!(question["request"]["kind"], "approval");
    assert_eq!(
        bob.timeline_once(&task, has_ended).await["task"]["state"],
        "completed"
    );
}

#[tokio::test]
async fn an_answer_to_a_question_that_is_no_longer_open_is_gone() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("keeper", "a, b").await;
    let first = bob.decide(&task, true).await;
    bob.timeline_once(&task, |it| it["task"]["status"] == "Do b?")
        .await;

    let mut late = task.clone();
    late["key"] = first["key"].clone();
    late["answer"] = "yes".into();

    assert_eq!(bob.status("answer", &late).await, 410);
    server.stop().await;
}

#[tokio::test]
async fn a_scripts_call_keeps_the_first_300_characters_of_its_arguments() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let code = r#"await tools.echo({ text: "x".repeat(1000) });"#;
    let task = bob.call("run_code", json!({ "code": code })).await;

    let timeline = bob.get_with("timeline", &task).await;

    let whole = json!({ "text": "x".repeat(1000) }).to_string();
    let (start, _) = operation(&timeline, "echo");
    assert_eq!(start["arguments"]["shown"], format!("{}…", &whole[..300]));
    server.stop().await;
}
