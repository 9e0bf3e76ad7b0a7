//! What the caller of a long call hears meanwhile, and what stopping the service does to the call.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::Request;
use axum::response::Response;
use fixtures::store::CustomStore;
use futures_util::StreamExt as _;
use tokio::time::{Instant, sleep, timeout};
use toolnexus::a2a::SendOptions;
use toolnexus::testing::a2a_client;
use toolnexus::{Context, Message, Service, ToolError, ToolSpec, Toolkit, json};

use super::world::World;
use super::{HOUR, SECOND};
use crate::a2a::task;
use crate::mcp;
use crate::support::{MINUTE, mcp_and_a2a, serve, wait_until};

async fn sleep_an_hour(_: World, cx: Context) -> Result<String, ToolError> {
    cx.sleep(HOUR).await?;
    Ok("awake".into())
}

fn call_of_flow() -> Message {
    Message::user(json!({ "tool": "flow" }))
}

/// Calls `flow` by `method`. It uses no socket, so that the clock can stay paused.
async fn post_call(
    mut router: impl axum::ServiceExt<Request<Body>, Response = Response, Error = Infallible>,
    method: &str,
) -> Response {
    let request = Request::post(format!("/a2a/tools/message:{method}"))
        .header("host", "localhost")
        .header("content-type", "application/json")
        .body(Body::from(json!({ "message": call_of_flow() }).to_string()));
    router.call(request.unwrap()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_stream_of_a_sleeping_task_has_a_comment_every_15_seconds() {
    let app = World::default().flow_app(sleep_an_hour);
    let service = app().build().await.unwrap();
    let start = Instant::now();

    let response = post_call(service.router(), "stream").await;

    let mut chunks = response.into_body().into_data_stream();
    let mut seconds = Vec::new();
    while seconds.len() < 3 {
        let chunk = timeout(MINUTE, chunks.next()).await.unwrap().unwrap();
        if chunk.unwrap().starts_with(b":") {
            seconds.push(start.elapsed().as_secs());
        }
    }
    assert_eq!(seconds, [15, 30, 45]);
}

#[tokio::test(start_paused = true)]
async fn a_blocking_request_is_silent_while_its_task_sleeps() {
    let app = World::default().flow_app(sleep_an_hour);
    let service = app().build().await.unwrap();

    let response = timeout(MINUTE, post_call(service.router(), "send")).await;

    assert!(response.is_err(), "{response:?}");
}

#[tokio::test]
async fn the_status_of_an_mcp_task_says_that_it_sleeps() {
    let app = World::default().flow_app(sleep_an_hour);
    let server = serve(app()).await;

    let id = mcp::tasks::start(server.url(), "flow", json!({})).await;

    wait_until(async || {
        let get = mcp::tasks::tasked(server.url(), "tasks/get", json!({ "taskId": id }));
        let task = mcp::result(get).await;
        assert_eq!(task["status"], "working");
        task["statusMessage"].to_string().contains("sleeping until")
    })
    .await;
}

/// Calls `flow` without waiting for its task, and returns the id of that task.
async fn submit_flow(service: &Service) -> String {
    let bridge = a2a_client(service, "/a2a/tools").await.unwrap();
    let options = SendOptions::new().return_immediately();
    task(bridge.send_with(call_of_flow(), options).await).id
}

#[tokio::test(start_paused = true)]
async fn a_task_that_only_waits_does_not_delay_the_stop() {
    for wait in ["Go on?", "sleeping", "signal"] {
        let app = World::default().flow_app(move |_, cx| async move {
            match wait {
                "sleeping" => cx.sleep(HOUR).await?,
                "signal" => cx.signal::<()>("go").await?,
                prompt => cx.approval(prompt).await.map(drop)?,
            }
            Ok("done".into())
        });
        let service = app().build().await.unwrap();
        let id = submit_flow(&service).await;
        wait_until(async || {
            service
                .task(&id)
                .await
                .unwrap()
                .status
                .text()
                .contains(wait)
        })
        .await;
        let start = Instant::now();

        service.stop().await;

        assert!(start.elapsed() < SECOND, "{wait}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_durable_call_begins_steps_only_in_the_first_half_of_the_grace_period() {
    let world = World::default();
    let flow = world.tool(ToolSpec::new("flow", "").durable(), async |world, _, cx| {
        for second in [0, 9, 18, 27] {
            let take_nine_seconds = async |_| {
                world.act(format!("begun at {second}")).await?;
                sleep(9 * SECOND).await;
                Ok::<_, ToolError>(())
            };
            cx.step("slow", take_nine_seconds).await?;
        }
        Ok("done".into())
    });
    let config = json!({ "toolnexus": { "limits": { "shutdownGraceMs": 34_000 } } });
    let app = mcp_and_a2a(Toolkit::builder().tool(flow).config(config));
    // With the memory store, no other process could resume the call.
    let store = CustomStore {
        is_durable: true,
        ..CustomStore::default()
    };
    let service = app.store(store).build().await.unwrap();
    submit_flow(&service).await;

    service.stop().await;

    assert_eq!(world.effects(), ["begun at 0", "begun at 9"]);
}
