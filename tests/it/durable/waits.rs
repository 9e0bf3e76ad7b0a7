//! Timers, and waits that expire or race each other.

use std::time::Duration;

use toolnexus::a2a::{SendOptions, TaskState};
use toolnexus::testing::{McpClient, Simulation, a2a_client, each_crash};
use toolnexus::{
    Caller, Context, ErrorKind, Limits, Message, Outcome, Request, RequestKind, TaskError,
    ToolError, ToolSpec, Toolkit, Unanswered, json,
};

use super::simulation::{advance, approve, approve_all, expect_completed, start_clerk, start_flow};
use super::world::{World, not_durable};
use super::{HOUR, SECOND, unique_number};
use crate::a2a::task;
use crate::support::{assert_has, mcp_and_a2a, wait_until, with_timeout};

#[tokio::test]
async fn a_timer_counts_from_its_first_run_at_every_crash() {
    each_crash(async |crash| {
        let app = World::default().flow_app(async |_, cx| {
            cx.sleep(HOUR).await?;
            cx.sleep(HOUR).await?;
            Ok("awake".into())
        });
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        let task = simulation.call("flow", json!({})).await.unwrap();

        let asleep = advance(&mut simulation, 2 * HOUR - SECOND, &task).await;
        assert_eq!(asleep.state(), TaskState::Working);
        assert_has(asleep.status.text(), &["sleeping until"]);

        let awake = advance(&mut simulation, SECOND, &task).await;
        assert_eq!(expect_completed(&awake), "awake");
    })
    .await;
}

#[tokio::test]
async fn a_task_that_sleeps_or_waits_holds_no_running_slot() {
    let app = World::default().app(|world| {
        let flow = world.tool(ToolSpec::new("flow", "").durable(), async |_, _, cx| {
            cx.sleep(HOUR).await?;
            cx.signal::<String>("go").await
        });
        let mut limits = Limits::default();
        limits.running_tasks = 1;
        limits.waiting_tasks = 100;
        mcp_and_a2a(Toolkit::builder().tool(flow).limits(limits))
    });
    let mut simulation = Simulation::start(app).await.unwrap();

    // These are more tasks than the two limits allow together.
    let mut tasks = Vec::new();
    for _ in 0..150 {
        tasks.push(
            with_timeout(simulation.call("flow", json!({})))
                .await
                .unwrap(),
        );
    }
    with_timeout(simulation.advance(HOUR)).await.unwrap();

    for task in tasks {
        let task = simulation.signal(&task.id, "go", "gone").await.unwrap();
        assert_eq!(expect_completed(&task), "gone");
    }
}

/// Lets a question and then a signal expire, an hour each, and returns the two errors.
async fn let_two_waits_expire(_: World, cx: Context) -> Result<String, ToolError> {
    let question_error = cx.approval("Go on?").within(HOUR).await.unwrap_err();
    assert_eq!(question_error.kind(), ErrorKind::Expired);
    let signal_error = cx.signal::<u32>("shipped").within(HOUR).await.unwrap_err();
    assert_eq!(signal_error.kind(), ErrorKind::Expired);
    Ok(format!("{question_error}; {signal_error}"))
}

#[tokio::test]
async fn a_wait_expires_on_time_across_a_restart() {
    let (mut simulation, task) = start_flow(World::default().flow_app(let_two_waits_expire)).await;

    simulation.restart().await.unwrap();
    let task = advance(&mut simulation, HOUR - SECOND, &task).await;
    assert_eq!(task.state(), TaskState::InputRequired);
    let task = advance(&mut simulation, SECOND, &task).await;
    assert_has(task.status.text(), &["waiting for the signal `shipped`"]);

    simulation.restart().await.unwrap();
    let task = advance(&mut simulation, HOUR, &task).await;
    assert_eq!(
        expect_completed(&task),
        "expired with no answer: Go on?; the wait for the signal `shipped` has expired"
    );
}

#[tokio::test]
async fn an_answer_after_the_task_has_ended_is_refused() {
    let (mut simulation, task) = start_flow(World::default().flow_app(let_two_waits_expire)).await;
    let yes = task.question().unwrap().approve();
    advance(&mut simulation, 2 * HOUR, &task).await;

    let error = simulation.answer(&task.id, yes).await.unwrap_err();

    assert_eq!(error, TaskError::WrongState(TaskState::Completed));
}

#[tokio::test]
async fn a_request_made_with_the_first_releases_api_expires_by_itself() {
    let app = World::default().clerk_app(not_durable, async |_, task| {
        let request = Request::new(RequestKind::Approval, "Now?").expires_in(HOUR);
        match task.request(request) {
            Ok(_) => Ok("in time".to_owned()),
            Err(Unanswered::Expired { prompt, .. }) => Ok(format!("nobody answered {prompt}")),
            Err(other) => Err(other),
        }
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = advance(&mut simulation, HOUR, &task).await;

    assert_eq!(expect_completed(&task), "nobody answered Now?");
}

#[tokio::test]
async fn an_awaited_wait_suspends_without_returning_an_error() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        let each_kind_of_wait = async {
            cx.approval("Go on?").await?;
            cx.sleep(HOUR).await?;
            cx.call("confirm", json!({})).await?;
            cx.signal::<()>("go").await
        };
        match each_kind_of_wait.await {
            Ok(()) => Ok("done".into()),
            Err(error) => world.act(error.to_string()).await,
        }
    });
    let (mut simulation, task) = start_flow(app).await;

    let task = approve(&mut simulation, &task).await;
    let task = advance(&mut simulation, HOUR, &task).await;
    let task = approve(&mut simulation, &task).await;
    let task = simulation.signal(&task.id, "go", ()).await.unwrap();

    assert_eq!(expect_completed(&task), "done");
    assert!(world.effects().is_empty(), "the code saw no error");
}

/// Takes a bid or gives up after an hour. It then asks ten questions, so that its `select!`, which
/// polls in random order, is replayed ten times.
async fn auction(_: World, cx: Context) -> Result<String, ToolError> {
    let winner = tokio::select! {
        bid = cx.signal::<String>("bid") => bid?,
        slept = cx.sleep(HOUR) => slept.map(|()| "no bid".to_owned())?,
    };
    for round in 0..10 {
        cx.approval(format!("{winner} {round}?")).await?;
    }
    Ok(winner)
}

#[tokio::test]
async fn a_signal_that_won_a_select_wins_each_replay() {
    let (mut simulation, task) = start_flow(World::default().flow_app(auction)).await;
    simulation.signal(&task.id, "bid", "a bid").await.unwrap();
    simulation.advance(HOUR).await.unwrap();
    let task = simulation
        .signal(&task.id, "bid", "a late bid")
        .await
        .unwrap();

    let task = approve_all(&mut simulation, task).await;

    assert_eq!(expect_completed(&task), "a bid");
}

#[tokio::test]
async fn a_timer_that_won_a_select_wins_each_replay() {
    let (mut simulation, task) = start_flow(World::default().flow_app(auction)).await;
    simulation.advance(HOUR).await.unwrap();
    let task = simulation
        .signal(&task.id, "bid", "a late bid")
        .await
        .unwrap();

    let task = approve_all(&mut simulation, task).await;

    assert_eq!(expect_completed(&task), "no bid");
}

/// Sends three hourly reminders and ships, unless a day passes first. With `has_jitter`, each run
/// asks for sleeps of slightly different lengths.
async fn remind_or_give_up(
    world: World,
    cx: Context,
    has_jitter: bool,
) -> Result<String, ToolError> {
    let jitter = || {
        if has_jitter {
            Duration::from_micros(unique_number())
        } else {
            Duration::ZERO
        }
    };
    let remind = async {
        for _ in 0..3 {
            cx.sleep(HOUR + jitter()).await?;
            world.step(&cx, "remind").await?;
        }
        world.step(&cx, "ship").await
    };
    let give_up = async {
        cx.sleep(24 * HOUR + jitter()).await?;
        world.step(&cx, "refund").await
    };
    tokio::select! {
        shipped = remind => shipped,
        refunded = give_up => refunded,
    }
}

#[tokio::test]
async fn sleeps_keep_their_timers_in_whatever_order_they_are_polled() {
    for has_jitter in [false, true] {
        // `select!` polls in random order, so one round could pass by luck.
        for _ in 0..16 {
            let world = World::default();
            let app = world.flow_app(move |world, cx| remind_or_give_up(world, cx, has_jitter));
            let (mut simulation, task) = start_flow(app).await;

            let task = advance(&mut simulation, 4 * HOUR, &task).await;

            assert_eq!(expect_completed(&task), "ship");
            assert_eq!(world.effects(), ["remind", "remind", "remind", "ship"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tools_timeout_does_not_count_the_time_for_which_it_is_suspended() {
    let app = World::default().app(|world| {
        let spec = ToolSpec::new("flow", "").durable().with_timeout(SECOND);
        let flow = world.tool(spec, async |_, _, cx| {
            cx.sleep(HOUR).await?;
            Ok("awake".into())
        });
        mcp_and_a2a(Toolkit::builder().tool(flow))
    });
    let (mut simulation, task) = start_flow(app).await;

    // The timeout runs on Tokio's clock, and the timer on the simulation's.
    tokio::time::advance(2 * SECOND).await;
    let task = advance(&mut simulation, HOUR, &task).await;

    assert_eq!(expect_completed(&task), "awake");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_no_task_sleeps_in_the_process_until_its_timeout() {
    let spec = ToolSpec::new("flow", "").durable().with_timeout(SECOND);
    let flow = World::default().tool(spec, async |_, _, cx| {
        cx.sleep(HOUR).await?;
        Ok("awake".into())
    });
    let toolkit = Toolkit::builder().tool(flow).build().await.unwrap();

    let outcome = toolkit.execute("flow", json!({})).await;

    assert!(
        matches!(&outcome, Outcome::Failed(error) if error.kind() == ErrorKind::Timeout),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn a_sleep_of_100_ms_causes_no_replay() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        world.act("run").await?;
        cx.sleep(Duration::from_millis(100)).await?;
        Ok("awake".into())
    });
    let service = app().build().await.unwrap();

    let client = McpClient::new(&service);
    let outcome = with_timeout(client.call("flow", json!({}))).await;

    assert_eq!(outcome.text(), "awake");
    assert_eq!(world.effects(), ["run"]);
}

#[tokio::test]
async fn a_task_that_is_woken_after_a_restart_has_its_callers_claims() {
    let app = World::default().flow_app(async |_, cx| {
        cx.sleep(HOUR).await?;
        Ok(json!(cx.caller().claim("org")).to_string())
    });
    let mut simulation = Simulation::start(app).await.unwrap();
    simulation.set_caller(Caller::named("ann").with_claim("org", "acme"));
    let task = simulation.call("flow", json!({})).await.unwrap();

    simulation.restart().await.unwrap();
    let task = advance(&mut simulation, HOUR, &task).await;

    assert_has(expect_completed(&task), &["acme"]);
}

#[tokio::test]
async fn a_memory_store_that_is_full_of_sleeping_tasks_refuses_new_ones_and_drops_none() {
    let app = World::default().app(|world| {
        let flow = world.tool(ToolSpec::new("flow", "").durable(), async |_, _, cx| {
            cx.sleep(HOUR).await?;
            Ok("awake".into())
        });
        let mut limits = Limits::default();
        limits.stored_items = 2;
        mcp_and_a2a(Toolkit::builder().tool(flow).limits(limits))
    });
    let service = app().build().await.unwrap();
    let bridge = a2a_client(&service, "/a2a/tools").await.unwrap();
    let send = async || {
        let call = Message::user(json!({ "tool": "flow" }));
        bridge
            .send_with(call, SendOptions::new().return_immediately())
            .await
    };
    let is_asleep = async |id: &str| {
        let task = service.task(id).await.unwrap();
        task.status.text().contains("sleeping until")
    };
    let ids = [task(send().await).id, task(send().await).id];
    wait_until(async || is_asleep(&ids[0]).await && is_asleep(&ids[1]).await).await;

    let error = send().await.unwrap_err();

    assert_has(error, &["storedItems"]);
    assert!(is_asleep(&ids[0]).await && is_asleep(&ids[1]).await);
}

#[tokio::test]
async fn a_task_has_its_callers_claims_after_any_takeover_and_after_a_signal() {
    each_crash(async |crash| {
        let world = World::default();
        let app = world.flow_app(async |world, cx| {
            world
                .act(json!(cx.caller().claim("org")).to_string())
                .await?;
            cx.signal::<String>("go").await
        });
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        simulation.set_caller(Caller::named("ann").with_claim("org", "acme"));
        let task = simulation.call("flow", json!({})).await.unwrap();

        let task = simulation.signal(&task.id, "go", "gone").await.unwrap();

        assert_eq!(expect_completed(&task), "gone");
        assert_eq!(world.count(r#""acme""#), world.effects().len());
    })
    .await;
}

#[tokio::test]
async fn each_wait_causes_one_replay() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        world.act("run").await?;
        cx.approval("Go on?").await?;
        let parcel = cx.signal::<String>("shipped").await?;
        cx.sleep(HOUR).await?;
        Ok(parcel)
    });
    let (mut simulation, task) = start_flow(app).await;

    approve(&mut simulation, &task).await;
    simulation.signal(&task.id, "shipped", "1Z").await.unwrap();
    let task = advance(&mut simulation, HOUR, &task).await;

    assert_eq!(expect_completed(&task), "1Z");
    assert_eq!(world.count("run"), 4);
}

#[tokio::test(start_paused = true)]
async fn a_tools_timeout_counts_its_sleeps_of_100_ms() {
    let spec = ToolSpec::new("flow", "").durable().with_timeout(SECOND);
    let flow = World::default().tool(spec, async |_, _, cx| {
        for _ in 0..100 {
            cx.sleep(Duration::from_millis(100)).await?;
        }
        Ok("awake".into())
    });
    let app = mcp_and_a2a(Toolkit::builder().tool(flow));
    let service = app.build().await.unwrap();

    let outcome = McpClient::new(&service).call("flow", json!({})).await;

    assert_has(outcome.text(), &["within its timeout of 1s"]);
}

#[tokio::test]
async fn a_task_keeps_the_roles_and_scopes_that_its_caller_had_at_its_start() {
    let app = World::default().flow_app(async |_, cx| {
        cx.approval("Go on?").await?;
        let caller = cx.caller();
        Ok(json!([caller.has_role("buyer"), caller.has_scope("orders")]).to_string())
    });
    let mut simulation = Simulation::start(app).await.unwrap();
    let ann = Caller::named("ann");
    simulation.set_caller(ann.clone().with_role("buyer").with_claim("scope", "orders"));
    let task = simulation.call("flow", json!({})).await.unwrap();
    simulation.restart().await.unwrap();

    simulation.set_caller(ann);
    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "[true,true]");
}
