//! Timers, signals and expiry, and the methods by which a program's own code reaches a task.

use std::time::Duration;

use toolnexus::a2a::{Task, TaskState};
use toolnexus::testing::{self, Simulation, each_crash};
use toolnexus::{
    Agent, Caller, Context, ErrorKind, Limits, Message, Request, RequestKind, Server, TaskError,
};
use toolnexus::{ToolError, ToolSpec, Toolkit, Unanswered, json};

use super::{HOUR, World, after, approve, assign, begin, completed, failed, plain};
use crate::a2a::task;
use crate::support::{assert_has, both, http, serve, soon, tokens, until};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn a_timer_counts_from_its_first_run_and_outlives_every_crash() {
    each_crash(async |crash| {
        let app = World::default().flow(async |_, cx| {
            cx.sleep(HOUR).await?;
            cx.sleep(HOUR).await?;
            Ok("awake".into())
        });
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        let task = simulation.call("flow", json!({})).await.unwrap();
        let asleep = after(&mut simulation, 2 * HOUR - SECOND, &task).await;
        assert_eq!(asleep.state(), TaskState::Working);
        assert_has(asleep.status.text(), &["sleeping until"]);
        assert_eq!(
            completed(&after(&mut simulation, SECOND, &task).await),
            "awake"
        );
    })
    .await;
}

#[tokio::test]
async fn a_task_that_sleeps_or_waits_holds_no_running_slot() {
    let world = World::default();
    let mut simulation = Simulation::start(move || {
        let flow = world.tool(ToolSpec::new("flow", "").durable(), async |_, _, cx| {
            cx.sleep(HOUR).await?;
            cx.signal::<String>("go").await
        });
        let mut limits = Limits::default();
        limits.running_tasks = 1;
        limits.waiting_tasks = 100;
        both(Toolkit::builder().tool(flow).limits(limits))
    })
    .await
    .unwrap();
    let mut tasks = Vec::new();
    for _ in 0..150 {
        tasks.push(soon(simulation.call("flow", json!({}))).await.unwrap());
    }
    soon(simulation.advance(HOUR)).await.unwrap();
    for task in tasks {
        assert_eq!(
            completed(&simulation.signal(&task.id, "go", "gone").await.unwrap()),
            "gone"
        );
    }
}

#[tokio::test]
async fn the_waiting_code_gets_an_expiry_error_at_that_time_also_across_a_restart() {
    let (mut simulation, task) = begin(World::default().flow(async |_, cx| {
        let question = cx.approval("Go on?").within(HOUR).await.unwrap_err();
        let signal = cx.signal::<u32>("shipped").within(HOUR).await.unwrap_err();
        assert_eq!([question.kind(), signal.kind()], [ErrorKind::Expired; 2]);
        Ok(format!("{question}; {signal}"))
    }))
    .await;
    simulation.restart().await.unwrap();
    assert_eq!(
        after(&mut simulation, HOUR - SECOND, &task).await.state(),
        TaskState::InputRequired
    );
    assert_has(
        after(&mut simulation, SECOND, &task).await.status.text(),
        &["waiting for the signal `shipped`"],
    );
    simulation.restart().await.unwrap();
    assert_eq!(
        completed(&after(&mut simulation, HOUR, &task).await),
        "expired with no answer: Go on?; the wait for the signal `shipped` has expired"
    );
    let late = simulation
        .answer(&task.id, task.question().unwrap().approve())
        .await;
    assert_eq!(
        late.unwrap_err(),
        TaskError::WrongState(TaskState::Completed)
    );
}

#[tokio::test]
async fn a_request_of_the_first_release_expires_with_no_message() {
    let (mut simulation, task) = assign(World::default().clerk(plain, async |_, task| {
        match task.request(Request::new(RequestKind::Approval, "Now?").expires_in(HOUR)) {
            Err(Unanswered::Expired { prompt, .. }) => Ok(format!("nobody answered {prompt}")),
            other => other.map(|_| "in time".into()),
        }
    }))
    .await;
    assert_eq!(
        completed(&after(&mut simulation, HOUR, &task).await),
        "nobody answered Now?"
    );
}

#[tokio::test]
async fn an_awaited_wait_never_shows_pending_to_error_handling() {
    let world = World::default();
    let (mut simulation, task) = begin(world.flow(async |world, cx| {
        let waits = async {
            cx.approval("Go on?").await?;
            cx.sleep(HOUR).await?;
            cx.call("confirm", json!({})).await?;
            cx.signal::<()>("go").await
        };
        match waits.await {
            Ok(()) => Ok("done".into()),
            Err(error) => world.act(error.to_string()).await,
        }
    }))
    .await;
    approve(&mut simulation, &task).await;
    let task = after(&mut simulation, HOUR, &task).await;
    approve(&mut simulation, &task).await;
    assert_eq!(
        completed(&simulation.signal(&task.id, "go", ()).await.unwrap()),
        "done"
    );
    assert!(world.effects().is_empty());
}

#[tokio::test]
async fn a_select_takes_the_same_arm_on_each_replay() {
    for signals_first in [false, true] {
        let (mut simulation, task) = begin(World::default().flow(async |_, cx| {
            let winner = tokio::select! {
                value = cx.signal::<String>("bid") => value?,
                slept = cx.sleep(HOUR) => slept.map(|()| "no bid".to_owned())?,
            };
            for round in 0..10 {
                cx.approval(format!("{winner} {round}?")).await?;
            }
            Ok(winner)
        }))
        .await;
        if signals_first {
            simulation.signal(&task.id, "bid", "a bid").await.unwrap();
        }
        simulation.advance(HOUR).await.unwrap();
        let task = simulation
            .signal(&task.id, "bid", "a late bid")
            .await
            .unwrap();
        let winner = if signals_first { "a bid" } else { "no bid" };
        assert_eq!(
            completed(&super::approve_all(&mut simulation, task).await),
            winner
        );
    }
}

async fn shipping(world: World, cx: Context) -> Result<String, ToolError> {
    let shipped = cx.signal::<Vec<u32>>("shipped");
    let url = shipped.url()?;
    cx.step("order", |_| world.act(url)).await?;
    cx.approval("Wait for it?").await?;
    Ok(format!("{:?}", shipped.await?))
}

/// Starts `flow` as Ann over HTTP, and gives the task at its first question.
async fn order(server: &Server) -> Task {
    let bridge = toolnexus::Peer::new(format!("{}/a2a/tools", server.url()))
        .header("Authorization", "Bearer ann-token");
    task(
        toolnexus::a2a::Client::connect(bridge)
            .await
            .unwrap()
            .send(Message::user(json!({ "tool": "flow" })))
            .await,
    )
}

async fn post(url: &str, body: &'static str) -> (u16, String) {
    let response = http().post(url).body(body).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn ended(server: &Server, id: &str) -> Task {
    until(async || server.service().task(id).await.unwrap().state().is_final()).await;
    server.service().task(id).await.unwrap()
}

#[tokio::test]
async fn a_signals_url_takes_the_first_fitting_value_also_before_the_wait() {
    let world = World::default();
    let server = serve(world.flow(shipping)().authenticate(tokens())).await;
    let tasks = [order(&server).await, order(&server).await];
    let urls = world.effects();
    assert!(
        urls[0].starts_with(server.url())
            && urls[0].rsplit('/').next() != urls[1].rsplit('/').next()
    );

    for body in ["", "{", "\"one\"", "[-1]", "[4294967296]", "[1.5]"] {
        assert_eq!(post(&urls[0], body).await.0, 400, "{body}");
    }
    let (base, token) = urls[0].rsplit_once('/').unwrap();
    let other_base = urls[1].rsplit_once('/').unwrap().0;
    for guess in [
        format!("{base}/{}", "0".repeat(token.len())),
        format!("{other_base}/{token}"),
        format!("{base}x/{token}"),
    ] {
        assert_eq!(
            post(&guess, "[9]").await,
            (404, "there is no such signal".into())
        );
    }
    assert_eq!(http().get(&urls[0]).send().await.unwrap().status(), 405);
    for body in ["[1]", "[1]", "[2]"] {
        assert_eq!(post(&urls[0], body).await.0, 202);
    }

    for task in &tasks {
        server
            .service()
            .answer(
                &task.id,
                task.question().unwrap().approve(),
                &Caller::named("bob"),
            )
            .await
            .unwrap();
    }
    assert_eq!(completed(&ended(&server, &tasks[0].id).await), "[1]");
    assert_eq!(
        post(&urls[0], "[3]").await.0,
        202,
        "a repeat is harmless after the end too"
    );
    assert_eq!(
        server.service().cancel(&tasks[1].id).await.unwrap().state(),
        TaskState::Canceled
    );
    assert_eq!(post(&urls[1], "[4]").await.0, 410);
}

#[tokio::test]
async fn a_signals_url_is_under_the_public_url_and_needs_one_without_a_listener() {
    let world = World::default();
    let call = Message::user(json!({ "tool": "flow" }));
    let app = world.flow(shipping);
    let service = app()
        .public_url("http://localhost/shop/")
        .build()
        .await
        .unwrap();
    let nested = axum::Router::new().nest("/shop", service.router());
    let url = crate::support::spawn(nested).await;
    let rpc = json!({ "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": { "message": call } });
    http()
        .post(format!("{url}/shop/a2a/tools"))
        .header("A2A-Version", "1.0")
        .json(&rpc)
        .send()
        .await
        .unwrap();
    let signal = world.effects()[0].replace("http://localhost", &url);
    assert_has(&signal, &["/shop/toolnexus/signals/"]);
    assert_eq!(post(&signal, "[1]").await.0, 202);

    let bridge = testing::a2a_client(&app().build().await.unwrap(), "/a2a/tools")
        .await
        .unwrap();
    assert_has(
        failed(&task(bridge.send(call).await)),
        &["has no URL", "publicUrl"],
    );
}

#[tokio::test]
async fn a_signal_reaches_a_task_that_is_at_work() {
    let server = serve(World::default().flow(async |_, cx| {
        let echo = cx.signal::<String>("echo");
        let url = echo.url()?;
        cx.step("post", async |_| {
            http()
                .post(url)
                .json("heard")
                .send()
                .await?
                .error_for_status()
                .map(drop)
        })
        .await?;
        echo.await
    })())
    .await;
    assert_eq!(completed(&soon(order(&server)).await), "heard");
}

#[tokio::test]
async fn the_programs_own_code_gets_answers_signals_and_cancels_a_task() {
    let app = World::default().clerk(Agent::durable, async |_, task| {
        let approved = task.approval("Go on?").await?;
        let count = task.signal::<u32>("count").await?;
        Ok::<_, ToolError>(format!(
            "{count} for {:?}, approved by {}",
            task.caller().name(),
            approved.by()
        ))
    });
    let server = serve(app().authenticate(tokens())).await;
    let service = server.service();
    let clerk = toolnexus::Peer::new(format!("{}/a2a/clerk", server.url()))
        .header("Authorization", "Bearer ann-token");
    let clerk = toolnexus::a2a::Client::connect(clerk).await.unwrap();
    let id = task(clerk.send("job").await).id;
    let manager = Caller::named("manager");

    let yes = service
        .task(&id)
        .await
        .unwrap()
        .question()
        .unwrap()
        .approve();
    let other = Request::new(RequestKind::Approval, "Go on?").approve();
    assert!(matches!(
        service.answer(&id, other, &manager).await,
        Err(TaskError::Invalid(_))
    ));
    let (first, second) = tokio::join!(
        service.answer(&id, yes.clone(), &manager),
        service.answer(&id, yes, &manager)
    );
    assert!(
        first.is_ok() != second.is_ok(),
        "of two answers at once, one counts"
    );

    until(async || {
        service
            .task(&id)
            .await
            .unwrap()
            .status
            .text()
            .contains("count")
    })
    .await;
    assert!(matches!(
        service.signal(&id, "count", "three").await,
        Err(TaskError::Invalid(_))
    ));
    service.signal(&id, "count", 3).await.unwrap();
    assert_eq!(
        completed(&ended(&server, &id).await),
        r#"3 for Some("ann"), approved by manager"#
    );
    assert_eq!(
        service.cancel(&id).await.unwrap_err(),
        TaskError::WrongState(TaskState::Completed)
    );
    assert_eq!(
        service.task("none").await.unwrap_err(),
        TaskError::NotFound("none".into())
    );
}

#[tokio::test]
async fn a_value_sent_by_name_before_its_signal_is_declared_is_kept_if_it_fits() {
    let (mut simulation, task) = begin(World::default().flow(async |_, cx| {
        cx.approval("Go on?").await?;
        let second = cx.signal::<u32>("second").within(HOUR).await?;
        Ok(format!(
            "{} {} {second}",
            cx.signal::<u32>("fits").await?,
            cx.signal::<u32>("unfit").await?
        ))
    }))
    .await;
    simulation.signal(&task.id, "fits", 1).await.unwrap();
    simulation.signal(&task.id, "fits", 9).await.unwrap();
    simulation.signal(&task.id, "unfit", "two").await.unwrap();
    simulation
        .signal(&task.id, "second", "three")
        .await
        .unwrap();
    simulation.signal(&task.id, "second", 3).await.unwrap();
    assert_has(
        approve(&mut simulation, &task).await.status.text(),
        &["waiting for the signal `unfit`"],
    );
    assert_eq!(
        completed(&simulation.signal(&task.id, "unfit", 2).await.unwrap()),
        "1 2 3"
    );
}

#[tokio::test]
async fn an_answer_that_names_its_question_is_taken_while_something_else_has_woken_the_task() {
    let world = World::default();
    let go = toolnexus::CancellationToken::new();
    let gate = go.clone();
    let server = serve(world.flow(move |world, cx| {
        let gate = gate.clone();
        async move {
            let reminding = async {
                cx.signal::<()>("remind").await?;
                let slow = async |_| {
                    world.act("remind").await?;
                    gate.cancelled().await;
                    Ok::<_, ToolError>(())
                };
                cx.step("remind", slow).await
            };
            Ok(tokio::try_join!(cx.approval("Go on?"), reminding)?
                .0
                .by()
                .to_owned())
        }
    })())
    .await;
    let service = server.service();
    let asked = order(&server).await;
    service.signal(&asked.id, "remind", ()).await.unwrap();
    until(async || world.count("remind") == 1).await;

    let bridge = testing::a2a_client(service, "/a2a/tools").await.unwrap();
    assert!(
        bridge
            .send(Message::user("yes").in_task(&asked.id))
            .await
            .is_err()
    );
    let yes = asked.question().unwrap().approve();
    service
        .answer(&asked.id, yes.clone(), &Caller::named("bob"))
        .await
        .unwrap();
    assert!(
        service
            .answer(&asked.id, yes, &Caller::named("eve"))
            .await
            .is_err()
    );
    go.cancel();
    assert_eq!(completed(&ended(&server, &asked.id).await), "bob");
    assert_eq!(world.count("remind"), 1);
}

#[tokio::test]
async fn sleeps_keep_their_timers_in_whatever_order_they_are_polled() {
    for lengths_vary in [false, true] {
        for _ in 0..16 {
            let world = World::default();
            let (mut simulation, task) = begin(world.flow(move |world, cx| async move {
                let jitter =
                    || Duration::from_micros(if lengths_vary { super::fresh() } else { 0 });
                let reminding = async {
                    for _ in 0..3 {
                        cx.sleep(HOUR + jitter()).await?;
                        world.step(&cx, "remind").await?;
                    }
                    world.step(&cx, "ship").await
                };
                let giving_up = async {
                    cx.sleep(24 * HOUR + jitter()).await?;
                    world.step(&cx, "refund").await
                };
                tokio::select! {
                    shipped = reminding => shipped,
                    refunded = giving_up => refunded,
                }
            }))
            .await;
            assert_eq!(
                completed(&after(&mut simulation, 4 * HOUR, &task).await),
                "ship"
            );
            assert_eq!(world.effects(), ["remind", "remind", "remind", "ship"]);
        }
    }
}

#[tokio::test]
async fn a_sleep_that_new_code_has_moved_keeps_its_timer() {
    let world = World::default();
    let (mut simulation, task) = begin(world.flow(async |world, cx| {
        if world.effects().is_empty() {
            cx.sleep(2 * HOUR).await?;
            return Ok("old".into());
        }
        cx.sleep(2 * HOUR).await.map(|()| "new".into())
    }))
    .await;
    simulation.advance(HOUR).await.unwrap();
    world.act("deploy").await.unwrap();
    assert_eq!(completed(&after(&mut simulation, HOUR, &task).await), "new");
}
