//! The questions of a served peer.

use toolnexus::a2a::{Client, ListOptions, SendOptions, TaskState};
use toolnexus::{
    A2aProfile, App, Approval, ApprovalRule, Message, Peer, SqlStore, Toolkit, Value, json, testing,
};

use super::{PATH, gateway, gateway_app, wait_for_state};
use crate::a2a::common::agents::{self, serve_agents, token_is_name};
use crate::a2a::common::client::{ALL_PROTOCOLS, JSON_RPC_V1, connect, peer, task};
use crate::a2a::common::events::outline;
use crate::a2a::common::mock_peer::{
    Changing, MockPeer, peer_with_task, task_in_state, task_saying, v03_card,
};
use crate::a2a::modes::connect_as;
use crate::support::{MINUTE, assert_has, builder, mcp_and_a2a, serve, wait_until};

#[tokio::test]
async fn questions_and_their_answers_pass_through_in_any_dialect() {
    for protocol in ALL_PROTOCOLS {
        let far = serve_agents([agents::asker()]).await;
        let (server, _) = gateway(peer(&far, "", protocol)).await;
        let client = connect(&server, PATH, protocol).await;

        let first = task(client.send("hi").await);
        assert_eq!(first.state(), TaskState::InputRequired, "{protocol:?}");
        assert_eq!(first.status.text(), "Name?");

        let second = task(client.send(Message::user("Ann").in_task(&first.id)).await);
        let approval = Message::answer(&first.id, &second.question().unwrap().approve());

        let done = task(client.send(approval).await);
        assert_eq!(
            done.text(),
            "Hello Ann, ticket 1: deleted 7",
            "{protocol:?}"
        );
    }
}

#[tokio::test]
async fn a_question_that_is_asked_again_under_the_same_id_waits_for_a_new_answer() {
    let counter = agents::named("Counter").handler(async |task: toolnexus::TaskContext| {
        task.ask::<u8>("How many?").map(|count| count.to_string())
    });
    let far = serve_agents([counter]).await;
    let (_server, client) = gateway(far.url()).await;
    let id = task(client.send("hi").await).id;

    let again = task(client.send(Message::user("many").in_task(&id)).await);
    assert_has(again.status.text(), &["did not fit"]);

    assert_eq!(
        task(client.send(Message::user("3").in_task(&id)).await).text(),
        "3"
    );
}

#[tokio::test]
async fn a_foreign_peers_form_and_the_answer_to_it_pass_unchanged() {
    let form = json!({ "fields": ["city"] });
    let mut asking = task_saying("input-required", "Where?");
    asking["status"]["message"]["parts"] = json!([{ "text": "Where?" }, { "data": form }]);
    let respond = move |_: &str, params: &Value| match params["message"]["taskId"] {
        Value::Null => Ok(asking.clone()),
        _ => Ok(task_in_state("completed")),
    };
    let far = MockPeer::start(v03_card(), respond).await;
    let (_server, client) = gateway(far.url.as_str()).await;

    let asked = task(client.send("hi").await);
    assert_eq!(asked.status.message.unwrap().data(), Some(&form));

    let answer = Message::user(json!({ "city": "Oslo" })).in_task(asked.id);
    assert_eq!(client.send(answer).await.unwrap().text(), "found");
    assert_eq!(
        far.in_messages("parts")[1][0]["data"],
        json!({ "city": "Oslo" })
    );
    assert_eq!(far.in_messages("taskId")[1], "T");
    assert_eq!(far.in_messages("contextId")[1], "C");
}

#[tokio::test]
async fn an_answer_that_the_peer_refuses_leaves_the_question_open() {
    let far = peer_with_task(&Changing::new(task_saying("input-required", "Where?"))).await;
    let (_server, client) = gateway(far.url.as_str()).await;
    let id = task(client.send("hi").await).id;

    let answering = client.stream(Message::user("?").in_task(id));

    let (_, events) = outline(answering.await.unwrap()).await;
    assert_has(&events[1], &["the answer was refused"]);
    assert_eq!(events[2..], ["input-required Where?"]);
}

#[tokio::test]
async fn a_task_goes_on_with_no_message_once_the_peer_has_its_authorization() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/tasks.db", folder.path().display());
    for database in [None, Some(SqlStore::open(&url).await.unwrap())] {
        let remote = Changing::new(task_saying("auth-required", "Log in."));
        let far = peer_with_task(&remote).await;
        let mut app = gateway_app(far.url.as_str());
        if let Some(database) = database {
            app = app.store(database);
        }
        let server = serve(app).await;
        let client = connect(&server, PATH, JSON_RPC_V1).await;
        let waiting = task(client.send("hi").await);
        assert_eq!(waiting.state(), TaskState::AuthRequired);
        let subscription = client.subscribe(&waiting.id).await.unwrap();

        wait_until(async || far.methods().len() > 4).await;
        assert_eq!(client.task(&waiting.id).await.unwrap(), waiting);
        remote.set(task_in_state("completed"));

        let (_, events) = outline(subscription).await;
        assert_eq!(
            events,
            ["task auth-required", "working", "=found.", "completed"]
        );
        assert_eq!(far.in_messages("role").len(), 1);
    }
}

#[tokio::test]
async fn cancelling_a_task_that_waits_cancels_the_peers() {
    let far = serve_agents([agents::asker()]).await;
    let (_server, client) = gateway(far.url()).await;
    let id = task(client.send("hi").await).id;

    let cancelled = client.cancel(&id).await.unwrap();

    assert_eq!(cancelled.state(), TaskState::Canceled);
    let far = Client::connect(far.url()).await.unwrap();
    let at_peer = far.tasks(ListOptions::new()).await.unwrap();
    assert_eq!(at_peer.tasks[0].state(), TaskState::Canceled);
}

#[tokio::test]
async fn a_caller_cannot_decide_an_approval_that_the_peer_wants_from_someone_else() {
    let rule = ApprovalRule::tools(["add"]).by_caller("boss");
    let builder = Toolkit::builder().function(fixtures::tools::add);
    let app = mcp_and_a2a(builder.approval(Approval::rule(rule)));
    let far = serve(app.authenticate(token_is_name)).await;
    let bridge = Peer::new(format!("{}/a2a/tools", far.url()));
    let (_server, client) = gateway(bridge.header("Authorization", "Bearer gateway")).await;
    let call = json!({ "tool": "add", "arguments": { "a": 2, "b": 40 } });
    let waiting = task(client.send(Message::user(call)).await);
    assert_eq!(waiting.state(), TaskState::AuthRequired);

    let error = client.send(Message::user("yes").in_task(&waiting.id)).await;
    assert_has(error.unwrap_err(), &["boss"]);

    let at_peer = connect_as(format!("{}/a2a/tools", far.url()), "gateway").await;
    let remote = at_peer
        .tasks(ListOptions::new())
        .await
        .unwrap()
        .tasks
        .remove(0);
    let approval = remote.question().unwrap().approve();
    let boss = toolnexus::Caller::named("boss");
    far.service()
        .answer(&remote.id, approval, &boss)
        .await
        .unwrap();
    assert_eq!(
        wait_for_state(&client, &waiting.id, TaskState::Completed)
            .await
            .text(),
        "42"
    );
}

#[tokio::test]
async fn a_served_peer_may_not_ask_for_the_callers_model() {
    let mut asking = task_saying("input-required", "");
    let request = json!({ "id": "q", "kind": "sampling", "prompt": "Well?" });
    asking["status"]["message"]["parts"] = json!([{ "data": request }]);
    let far = peer_with_task(&Changing::new(asking)).await;
    let (_server, client) = gateway(far.url.as_str()).await;

    let task = task(client.send("hi").await);

    assert_has(task.status.text(), &["which a peer may not"]);
    assert_eq!(far.methods(), ["message/send", "tasks/cancel"]);
}

#[tokio::test]
async fn a_peer_that_waits_long_for_an_authorization_is_still_polled_each_minute() {
    let rule = ApprovalRule::tools(["whoami"]).by_caller("boss");
    let app = mcp_and_a2a(builder().approval(Approval::rule(rule)));
    let far = app.authenticate(token_is_name).build().await.unwrap();
    let bridge = testing::peer(&far, "/a2a/tools").header("Authorization", "Bearer gateway");
    let at_peer = Client::connect(bridge.clone()).await.unwrap();
    let app = move || gateway_app(bridge.clone());
    let mut gateway = testing::Simulation::start(app).await.unwrap();
    let call = Message::user(json!({ "tool": "whoami" }));
    let waiting = gateway.send("far", call).await.unwrap();
    assert_eq!(waiting.state(), TaskState::AuthRequired);
    gateway.advance(60 * MINUTE).await.unwrap();

    let remote = &at_peer.tasks(ListOptions::new()).await.unwrap().tasks[0];
    let approval = remote.question().unwrap().approve();
    let boss = toolnexus::Caller::named("boss");
    far.answer(&remote.id, approval, &boss).await.unwrap();
    wait_for_state(&at_peer, &remote.id, TaskState::Completed).await;
    gateway.advance(MINUTE).await.unwrap();

    let ended = gateway.task(&waiting.id).await.unwrap();
    assert_eq!(ended.state(), TaskState::Completed);
}

#[tokio::test]
async fn a_poll_interval_of_more_than_a_minute_holds_while_the_peer_waits_for_an_authorization() {
    let remote = Changing::new(task_saying("auth-required", "Log in."));
    let far = peer_with_task(&remote).await;
    let peer = Peer::new(&far.url).poll_every(10 * MINUTE).serve_at("far");
    let app = move || App::new(Toolkit::builder().peer(peer.clone())).a2a(A2aProfile::new());
    let mut gateway = testing::Simulation::start(app).await.unwrap();
    let waiting = gateway.send("far", "hi").await.unwrap();
    assert_eq!(waiting.state(), TaskState::AuthRequired);
    remote.set(task_in_state("completed"));

    gateway.advance(9 * MINUTE).await.unwrap();
    assert_eq!(far.methods(), ["message/send"]);

    gateway.advance(2 * MINUTE).await.unwrap();
    let ended = gateway.task(&waiting.id).await.unwrap();
    assert_eq!(ended.state(), TaskState::Completed);
}

#[tokio::test]
async fn the_peer_sees_no_id_of_the_caller_in_a_message_or_an_answer() {
    let far = MockPeer::start(v03_card(), |_, _| {
        Ok(task_saying("input-required", "Where?"))
    })
    .await;
    let (_server, client) = gateway(far.url.as_str()).await;
    let first = Message::user("hi").in_context("my-chat");
    let id = task(client.send(first.clone()).await).id;
    let answer = Message::user("Oslo").in_task(&id);

    let options = SendOptions::new().return_immediately();
    client.send_with(answer.clone(), options).await.unwrap();
    wait_until(async || far.in_messages("role").len() == 2).await;

    for request in far.requests() {
        let sent = request.params.to_string();
        for ours in [&first.message_id, &answer.message_id, &id, "my-chat"] {
            assert!(!sent.contains(ours), "{sent}");
        }
    }
}
