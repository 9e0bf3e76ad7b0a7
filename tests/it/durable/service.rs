//! The methods of `Service` by which a program's own code reads, answers, signals and cancels a
//! task.

use toolnexus::a2a::{Client, Task, TaskState};
use toolnexus::{
    Agent, Caller, CancellationToken, Context, Message, Peer, Request, RequestKind, Rule, Server,
    TaskContext, TaskError, ToolError, json, testing,
};

use super::simulation::{advance, expect_completed, start_flow};
use super::world::World;
use crate::a2a::task;
use crate::support::{MINUTE, serve, tokens, wait_until};

async fn connect_as_ann(server: &Server, agent: &str) -> Client {
    let peer = Peer::new(format!("{}/a2a/{agent}", server.url()))
        .header("Authorization", "Bearer ann-token");
    Client::connect(peer).await.unwrap()
}

/// Calls the tool `flow` over HTTP. Returns once the task asks or has ended.
pub(super) async fn call_flow_as_ann(server: &Server) -> Task {
    let bridge = connect_as_ann(server, "tools").await;
    task(bridge.send(Message::user(json!({ "tool": "flow" }))).await)
}

pub(super) async fn wait_for_end(server: &Server, id: &str) -> Task {
    let service = server.service();
    wait_until(async || service.task(id).await.unwrap().state().is_final()).await;
    service.task(id).await.unwrap()
}

/// Waits until the task's status says that it waits for the signal `name`.
pub(super) async fn wait_until_it_awaits_signal(server: &Server, id: &str, name: &str) {
    wait_until(async || {
        let task = server.service().task(id).await.unwrap();
        task.status.text().contains(&format!("`{name}`"))
    })
    .await;
}

/// Asks, and then waits for the signal `count`. Its result names the caller and the approver.
async fn approved_count(_: World, task: TaskContext) -> Result<String, ToolError> {
    let approved = task.approval("Go on?").await?;
    let count = task.signal::<u32>("count").await?;
    let caller = task.caller().name();
    Ok(format!(
        "{count} for {caller:?}, approved by {}",
        approved.by()
    ))
}

/// Serves `approved_count` and has Ann start it. Returns the task as `Service::task` reads it.
async fn start_count() -> (Server, Task) {
    let app = World::default().clerk_app(Agent::durable, approved_count);
    // No rule allows the manager anything, since none applies to the methods of `Service`.
    let only_ann = Rule::callers(["ann"]).agents(["*"]);
    let server = serve(app().authenticate(tokens()).allow(only_ann)).await;
    let clerk = connect_as_ann(&server, "clerk").await;
    let id = task(clerk.send("job").await).id;
    let task = server.service().task(&id).await.unwrap();
    (server, task)
}

fn manager() -> Caller {
    Caller::named("manager")
}

/// Approves the task of `start_count` as the manager, and waits until it awaits its signal.
async fn approve_count(server: &Server, task: &Task) {
    let yes = task.question().unwrap().approve();
    server
        .service()
        .answer(&task.id, yes, &manager())
        .await
        .unwrap();
    wait_until_it_awaits_signal(server, &task.id, "count").await;
}

/// Sends 3 as the count, and asserts that the task completes with it.
async fn complete_count(server: &Server, task: &Task) {
    server.service().signal(&task.id, "count", 3).await.unwrap();
    let task = wait_for_end(server, &task.id).await;
    assert_eq!(
        expect_completed(&task),
        r#"3 for Some("ann"), approved by manager"#
    );
}

#[tokio::test]
async fn an_answer_to_another_request_is_refused_and_the_question_stays_open() {
    let (server, task) = start_count().await;
    let other = Request::new(RequestKind::Approval, "Go on?").approve();

    let result = server.service().answer(&task.id, other, &manager()).await;

    assert!(matches!(result, Err(TaskError::Invalid(_))));
    approve_count(&server, &task).await;
    complete_count(&server, &task).await;
}

#[tokio::test]
async fn only_one_of_two_concurrent_answers_counts() {
    let (server, task) = start_count().await;
    let service = server.service();
    let yes = task.question().unwrap().approve();
    let manager = manager();

    let (first, second) = tokio::join!(
        service.answer(&task.id, yes.clone(), &manager),
        service.answer(&task.id, yes, &manager)
    );

    assert_ne!(first.is_ok(), second.is_ok());
    wait_until_it_awaits_signal(&server, &task.id, "count").await;
    complete_count(&server, &task).await;
}

#[tokio::test]
async fn a_signal_of_the_wrong_type_is_refused_and_the_task_waits_on() {
    let (server, task) = start_count().await;
    approve_count(&server, &task).await;

    let result = server.service().signal(&task.id, "count", "three").await;

    assert!(matches!(result, Err(TaskError::Invalid(_))));
    complete_count(&server, &task).await;
}

#[tokio::test]
async fn a_completed_task_cannot_be_cancelled() {
    let (server, task) = start_count().await;
    approve_count(&server, &task).await;
    complete_count(&server, &task).await;

    let error = server.service().cancel(&task.id).await.unwrap_err();

    assert_eq!(error, TaskError::WrongState(TaskState::Completed));
}

#[tokio::test]
async fn an_unknown_task_is_not_found() {
    let (server, _) = start_count().await;

    let error = server.service().task("none").await.unwrap_err();

    assert_eq!(error, TaskError::NotFound("none".into()));
}

/// Asks, and meanwhile runs a step on the signal `remind`. That step finishes once `release` is
/// triggered. Returns the approver's name.
async fn ask_and_remind(
    world: World,
    cx: Context,
    release: CancellationToken,
) -> Result<String, ToolError> {
    let remind = async {
        cx.signal::<()>("remind").await?;
        let slow = async |_| {
            world.act("remind").await?;
            release.cancelled().await;
            Ok::<_, ToolError>(())
        };
        cx.step("remind", slow).await
    };
    let (approved, ()) = tokio::try_join!(cx.approval("Go on?"), remind)?;
    Ok(approved.by().to_owned())
}

#[tokio::test]
async fn a_task_that_a_signal_has_woken_takes_one_answer_that_names_its_open_question() {
    let world = World::default();
    let release = CancellationToken::new();
    let release_in_app = release.clone();
    let app = world.flow_app(move |world, cx| ask_and_remind(world, cx, release_in_app.clone()));
    let server = serve(app()).await;
    let service = server.service();
    let asked = call_flow_as_ann(&server).await;
    service.signal(&asked.id, "remind", ()).await.unwrap();
    wait_until(async || world.count("remind") == 1).await;

    let bridge = testing::a2a_client(service, "/a2a/tools").await.unwrap();
    let bare_yes = bridge.send(Message::user("yes").in_task(&asked.id)).await;
    assert!(bare_yes.is_err(), "plain text names no question");

    let yes = asked.question().unwrap().approve();
    service
        .answer(&asked.id, yes.clone(), &Caller::named("bob"))
        .await
        .unwrap();
    let second_yes = service.answer(&asked.id, yes, &Caller::named("eve")).await;
    assert!(second_yes.is_err());

    release.cancel();
    let ended = wait_for_end(&server, &asked.id).await;
    assert_eq!(expect_completed(&ended), "bob");
    assert_eq!(world.count("remind"), 1);
}

#[tokio::test]
async fn a_bare_answer_is_refused_while_a_timer_has_woken_its_task() {
    let world = World::default();
    let release = CancellationToken::new();
    let release_in_app = release.clone();
    let app =
        world.flow_app(move |world, cx| ask_and_remind_later(world, cx, release_in_app.clone()));
    let (mut simulation, asked) = start_flow(app).await;
    let bridge = testing::a2a_client(simulation.service(), "/a2a/tools")
        .await
        .unwrap();
    let bare_yes = || Message::user("yes").in_task(&asked.id);

    let answer_while_woken = async {
        wait_until(async || world.count("remind") == 1).await;
        let sent = bridge.send(bare_yes()).await;
        release.cancel();
        sent
    };
    let (_, while_woken) = tokio::join!(
        advance(&mut simulation, 2 * MINUTE, &asked),
        answer_while_woken
    );

    assert!(while_woken.is_err(), "plain text names no question");
    expect_completed(&task(bridge.send(bare_yes()).await));
}

/// As [`ask_and_remind`], but a timer starts the reminder.
async fn ask_and_remind_later(
    world: World,
    cx: Context,
    release: CancellationToken,
) -> Result<String, ToolError> {
    let remind = async {
        cx.sleep(MINUTE).await?;
        let slow = async |_| {
            world.act("remind").await?;
            release.cancelled().await;
            Ok::<_, ToolError>(())
        };
        cx.step("remind", slow).await
    };
    let (approved, ()) = tokio::try_join!(cx.approval("Go on?"), remind)?;
    Ok(approved.by().to_owned())
}
