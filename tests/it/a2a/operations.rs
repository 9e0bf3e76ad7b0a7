//! Each operation, through our client, in each way that has it.

use toolnexus::a2a::{Client, ListOptions, SendOptions, Sent, TaskState, Timestamp};
use toolnexus::{Message, Part, json};

use super::{EVERY, FULL, Stage, code, connect, outline, task, waiting};
use crate::support::{assert_has, soon};

#[tokio::test]
async fn a_message_gives_a_task_that_can_be_read_again() {
    let server = Stage::new().serve().await;
    for way in EVERY {
        let agent = connect(&server, way).await;
        let done = task(agent.send("hi").await);
        assert_eq!(
            (
                done.state(),
                done.text(),
                (agent.binding(), agent.dialect())
            ),
            (TaskState::Completed, "echo: hi".into(), way)
        );
        assert_eq!(
            (done.history[0].text(), done.history[0].task_id.as_ref()),
            ("hi".into(), Some(&done.id))
        );
        assert_eq!(agent.task(&done.id).await.unwrap(), done);
        assert_eq!(
            agent.task_with_history(&done.id, 0).await.unwrap().history,
            []
        );
        assert_eq!(code(agent.task("no/such:task?").await), -32001);
    }
}

#[tokio::test]
async fn every_kind_of_part_makes_the_round_trip() {
    let server = Stage::new().serve().await;
    let parts = [
        Part::bytes([0, 255, 62, 63], "image/png").named("a.png"),
        Part::url("https://files.example/a", "text/csv"),
        json!({ "n": 2, "big": u64::MAX, "f": 2.5 }).into(),
    ];
    for way in EVERY {
        let done = task(
            connect(&server, way)
                .await
                .send(
                    parts
                        .iter()
                        .cloned()
                        .fold(Message::user("mirror"), Message::with),
                )
                .await,
        );
        assert_eq!(done.artifacts[0].parts[1..], parts);
    }
}

#[tokio::test]
async fn a_handler_can_fail_panic_or_reject_and_the_server_goes_on() {
    let server = Stage::new().serve().await;
    for way in EVERY {
        let agent = connect(&server, way).await;
        for (text, state, said) in [
            ("fail", TaskState::Failed, "it broke"),
            ("panic", TaskState::Failed, "the agent panicked: boom"),
            ("reject", TaskState::Rejected, "not my job"),
        ] {
            let ended = task(agent.send(text).await);
            assert_eq!((ended.state(), ended.status.text()), (state, said.into()));
        }
    }
}

#[tokio::test]
async fn a_plain_message_is_wrapped_in_a_task_only_for_a_caller_who_needs_one() {
    let server = Stage::new().serve().await;
    for way in FULL {
        let agent = connect(&server, way).await;
        assert!(
            matches!(agent.send("say hi").await.unwrap(), Sent::Message(message) if message.text() == "hi" && message.task_id.is_none())
        );
        assert_eq!(
            outline(agent.stream("say hi").await.unwrap()).await.1,
            ["message hi"]
        );
        assert_eq!(
            task(
                agent
                    .send_with("say hi", SendOptions::new().return_immediately())
                    .await
            )
            .state(),
            TaskState::Submitted
        );
    }
    assert_eq!(
        task(connect(&server, EVERY[3]).await.send("say hi").await).artifacts[0].text(),
        "hi"
    );
}

#[tokio::test]
async fn a_stream_has_the_task_its_progress_and_its_chunks() {
    let stage = Stage::new();
    let server = stage.serve().await;
    for way in FULL {
        stage.go.add_permits(1);
        let agent = connect(&server, way).await;
        let (id, events) = outline(agent.stream("wait 3x1").await.unwrap()).await;
        assert_eq!(
            events,
            [
                "task submitted",
                "working",
                "working waiting",
                "=0",
                "+1",
                "+2",
                "completed"
            ]
        );
        assert_eq!(
            agent.task(&id).await.unwrap().artifacts[0].parts,
            ["012".into()]
        );
        assert_eq!(
            (
                code(agent.subscribe(&id).await),
                code(agent.subscribe("none").await)
            ),
            (-32004, -32001)
        );
    }
}

#[tokio::test]
async fn the_next_message_resumes_a_waiting_task_and_nothing_happens_twice() {
    for way in EVERY {
        let server = Stage::new().serve().await;
        let agent = connect(&server, way).await;
        let mut latest = task(agent.send("ask").await);
        assert_eq!(
            code(
                agent
                    .send(Message::user("Ann").in_task(&latest.id).in_context("other"))
                    .await
            ),
            -32602
        );
        assert_eq!(
            code(
                agent
                    .send(Message::user(json!({ "id": "other", "ok": true })).in_task(&latest.id))
                    .await
            ),
            -32602
        );
        for (question, answer) in [
            ("Name?", Part::from("Ann")),
            ("Delete 7?", json!({ "ok": true }).into()),
        ] {
            assert_eq!(
                (latest.state(), latest.status.text()),
                (TaskState::InputRequired, question.into())
            );
            latest = task(agent.send(Message::user(answer).in_task(latest.id)).await);
        }
        assert_eq!(
            (latest.state(), latest.text(), latest.history.len()),
            (TaskState::Completed, "before Ann 0 deleted 7".into(), 5)
        );
        assert_eq!(
            code(agent.send(Message::user("more").in_task(latest.id)).await),
            -32004
        );
        assert_eq!(
            code(agent.send(Message::user("more").in_task("none")).await),
            -32001
        );
    }
}

#[tokio::test]
async fn a_login_is_auth_required_and_only_a_clear_yes_goes_on() {
    let server = Stage::new().serve().await;
    let agent = connect(&server, FULL[0]).await;
    for (answer, state) in [
        (Part::from(" Yes "), TaskState::Completed),
        ("yes, but wait".into(), TaskState::Failed),
        (json!({ "ok": "true" }).into(), TaskState::Failed),
    ] {
        let asked = task(agent.send("login").await);
        assert_eq!(
            (asked.state(), asked.status.text()),
            (
                TaskState::AuthRequired,
                "Log in\nhttps://id.example/".into()
            )
        );
        assert_eq!(
            task(agent.send(Message::user(answer).in_task(asked.id)).await).state(),
            state
        );
    }
}

#[tokio::test]
async fn cancelling_reaches_the_handler_and_the_streams() {
    for way in FULL {
        let stage = Stage::new();
        let server = stage.serve().await;
        let agent = connect(&server, way).await;
        let id = waiting(&agent, "wait 3x1").await;
        assert_eq!(
            code(agent.send(Message::user("hurry").in_task(&id)).await),
            -32004
        );
        let events = agent.subscribe(&id).await.unwrap();
        let cancelled = agent.cancel(&id).await.unwrap();
        soon(stage.saw_cancel.cancelled()).await;
        assert_eq!(outline(events).await.1, ["task working", "canceled"]);
        assert_eq!(
            (agent.cancel(&id).await.unwrap(), cancelled.artifacts.len()),
            (cancelled, 0)
        );
        assert_eq!(
            agent
                .cancel(&task(agent.send("ask").await).id)
                .await
                .unwrap()
                .state(),
            TaskState::Canceled
        );
        assert_eq!(
            (
                code(agent.cancel(&task(agent.send("hi").await).id).await),
                code(agent.cancel("none").await)
            ),
            (-32002, -32001)
        );
    }
}

async fn listed(agent: &Client, options: ListOptions) -> Vec<String> {
    agent
        .tasks(options)
        .await
        .unwrap()
        .tasks
        .iter()
        .map(|task| task.history[0].text())
        .collect()
}

#[tokio::test]
async fn tasks_are_listed_latest_first_with_filters_and_pages() {
    for way in &FULL[..2] {
        let server = Stage::new().serve().await;
        let agent = connect(&server, *way).await;
        let mut times: Vec<Timestamp> = Vec::new();
        for (text, context) in [
            ("a", "x y&z"),
            ("fail", "other"),
            ("c", "x y&z"),
            ("d", "other"),
            ("e", "other"),
        ] {
            times.extend(
                task(agent.send(Message::user(text).in_context(context)).await)
                    .status
                    .timestamp,
            );
        }
        assert_eq!(
            listed(&agent, ListOptions::new().context("x y&z")).await,
            ["c", "a"]
        );
        assert_eq!(
            listed(&agent, ListOptions::new().state(TaskState::Failed)).await,
            ["fail"]
        );
        assert_eq!(
            listed(&agent, ListOptions::new().since(times[3])).await,
            ["e", "d"]
        );

        let first = agent.tasks(ListOptions::new().page_size(3)).await.unwrap();
        assert_eq!(
            (
                first.tasks.len(),
                first.total_size,
                first.tasks[0].artifacts.len()
            ),
            (3, 5, 0)
        );
        agent.send("newer").await.unwrap();
        let rest = ListOptions::new().page(&first.next_page_token.unwrap());
        assert_eq!(listed(&agent, rest.clone()).await, ["fail", "a"]);
        let last = agent
            .tasks(rest.artifacts().history_length(0))
            .await
            .unwrap();
        assert_eq!(
            (
                last.next_page_token,
                last.tasks[1].text(),
                last.tasks[1].history.len()
            ),
            (None, "echo: a".into(), 0)
        );
        for (options, member) in [
            (ListOptions::new().page_size(101), "pageSize"),
            (ListOptions::new().page("junk"), "pageToken"),
        ] {
            assert_has(agent.tasks(options).await.unwrap_err(), &[member, "-32602"]);
        }
    }
}
