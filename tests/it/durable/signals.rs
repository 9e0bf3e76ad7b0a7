//! Signals, which reach a task by their URL or by their name.

use toolnexus::a2a::{Task, TaskState};
use toolnexus::{Caller, Context, Message, Server, ToolError, ToolSpec, Toolkit, json, testing};

use super::HOUR;
use super::service::{call_flow_as_ann, wait_for_end};
use super::simulation::{approve, expect_completed, expect_failed, start_flow};
use super::world::World;
use crate::a2a::task;
use crate::support::{assert_has, http, serve, spawn, tokens, with_timeout};

/// Logs the URL of its signal, asks, and only then waits for the signal. Returns the signal's
/// value.
async fn shipping(world: World, cx: Context) -> Result<String, ToolError> {
    let shipped = cx.signal::<Vec<u32>>("shipped");
    let url = shipped.url()?;
    cx.step("order", |_| world.act(url)).await?;
    cx.approval("Wait for it?").await?;
    Ok(format!("{:?}", shipped.await?))
}

/// A server of `shipping` that asks for tokens. The URL of a signal must work without one.
struct Shop {
    world: World,
    server: Server,
}

/// A task of `shipping` that is at its question.
struct Order {
    task: Task,
    signal_url: String,
}

impl Shop {
    async fn start() -> Self {
        let world = World::default();
        let app = world.flow_app(shipping);
        let server = serve(app().authenticate(tokens())).await;
        Self { world, server }
    }

    async fn order(&self) -> Order {
        let task = call_flow_as_ann(&self.server).await;
        let signal_url = self.world.effects().pop().unwrap();
        Order { task, signal_url }
    }

    async fn approve(&self, order: &Order) {
        let yes = order.task.question().unwrap().approve();
        let bob = Caller::named("bob");
        self.server
            .service()
            .answer(&order.task.id, yes, &bob)
            .await
            .unwrap();
    }

    /// Approves the order, and returns the value that its signal had.
    async fn complete(&self, order: &Order) -> String {
        self.approve(order).await;
        expect_completed(&wait_for_end(&self.server, &order.task.id).await)
    }
}

impl Order {
    /// The URL of the signal without its last segment.
    fn base_url(&self) -> &str {
        self.signal_url.rsplit_once('/').unwrap().0
    }

    /// The last segment of the URL of the signal, which is its secret.
    fn token(&self) -> &str {
        self.signal_url.rsplit_once('/').unwrap().1
    }
}

async fn post(url: &str, body: &'static str) -> reqwest::Response {
    http().post(url).body(body).send().await.unwrap()
}

#[tokio::test]
async fn each_task_gets_a_url_on_the_server_with_a_token_of_its_own() {
    let shop = Shop::start().await;

    let first = shop.order().await;
    let second = shop.order().await;

    assert!(first.signal_url.starts_with(shop.server.url()));
    assert_ne!(first.token(), second.token());
}

#[tokio::test]
async fn a_url_keeps_the_first_value_even_before_the_task_waits_for_it() {
    let shop = Shop::start().await;
    let order = shop.order().await;

    for body in ["[1]", "[1]", "[2]"] {
        assert_eq!(post(&order.signal_url, body).await.status(), 202);
    }

    assert_eq!(shop.complete(&order).await, "[1]");
}

#[tokio::test]
async fn a_url_refuses_a_value_of_the_wrong_type_and_stays_open() {
    let shop = Shop::start().await;
    let order = shop.order().await;

    for body in ["", "{", "\"one\"", "[-1]", "[4294967296]", "[1.5]"] {
        assert_eq!(post(&order.signal_url, body).await.status(), 400, "{body}");
    }

    assert_eq!(post(&order.signal_url, "[1]").await.status(), 202);
    assert_eq!(shop.complete(&order).await, "[1]");
}

#[tokio::test]
async fn a_url_with_the_wrong_token_or_task_delivers_nothing() {
    let shop = Shop::start().await;
    let order = shop.order().await;
    let other = shop.order().await;
    let wrong_token = format!("{}/{}", order.base_url(), "0".repeat(order.token().len()));
    let other_task = format!("{}/{}", other.base_url(), order.token());
    let unknown_task = format!("{}x/{}", order.base_url(), order.token());

    for url in [wrong_token, other_task, unknown_task] {
        let response = post(&url, "[9]").await;
        assert_eq!(response.status(), 404);
        assert_eq!(response.text().await.unwrap(), "there is no such signal");
    }

    for order in [order, other] {
        assert_eq!(post(&order.signal_url, "[1]").await.status(), 202);
        assert_eq!(shop.complete(&order).await, "[1]");
    }
}

#[tokio::test]
async fn a_url_refuses_get() {
    let shop = Shop::start().await;
    let order = shop.order().await;

    let response = http().get(&order.signal_url).send().await.unwrap();

    assert_eq!(response.status(), 405);
}

#[tokio::test]
async fn a_url_accepts_a_repeat_after_its_task_has_completed() {
    let shop = Shop::start().await;
    let order = shop.order().await;
    post(&order.signal_url, "[1]").await;
    shop.complete(&order).await;

    assert_eq!(post(&order.signal_url, "[3]").await.status(), 202);
}

#[tokio::test]
async fn a_url_is_gone_once_its_task_is_cancelled() {
    let shop = Shop::start().await;
    let order = shop.order().await;
    shop.approve(&order).await;

    let task = shop.server.service().cancel(&order.task.id).await.unwrap();

    assert_eq!(task.state(), TaskState::Canceled);
    assert_eq!(post(&order.signal_url, "[4]").await.status(), 410);
}

#[tokio::test]
async fn a_url_is_under_the_public_url() {
    let world = World::default();
    let app = world.flow_app(shipping);
    let service = app()
        .public_url("http://localhost/shop/")
        .build()
        .await
        .unwrap();
    let origin = spawn(axum::Router::new().nest("/shop", service.router())).await;
    let request = json!({
        "jsonrpc": "2.0",
        "id": 1,
        "method": "SendMessage",
        "params": { "message": Message::user(json!({ "tool": "flow" })) },
    });

    http()
        .post(format!("{origin}/shop/a2a/tools"))
        .header("A2A-Version", "1.0")
        .json(&request)
        .send()
        .await
        .unwrap();

    // The public URL has no port, so the test does the work of a proxy here.
    let signal_url = world.effects()[0].replace("http://localhost", &origin);
    assert_has(&signal_url, &["/shop/toolnexus/signals/"]);
    assert_eq!(post(&signal_url, "[1]").await.status(), 202);
}

#[tokio::test]
async fn a_signal_has_no_url_without_a_listener_or_a_public_url() {
    let app = World::default().flow_app(shipping);
    let service = app().build().await.unwrap();
    let bridge = testing::a2a_client(&service, "/a2a/tools").await.unwrap();

    let task = task(bridge.send(Message::user(json!({ "tool": "flow" }))).await);

    assert_has(expect_failed(&task), &["has no URL", "publicUrl"]);
}

#[tokio::test]
async fn a_signal_has_no_url_in_a_plain_function() {
    let error = Context::default()
        .signal::<String>("shipped")
        .url()
        .unwrap_err();
    assert_has(error, &["no task", "Simulation"]);
}

#[tokio::test]
async fn a_signal_reaches_a_task_that_is_running() {
    let app = World::default().flow_app(async |_, cx| {
        let echo = cx.signal::<String>("echo");
        let url = echo.url()?;
        let signal_itself = async |_| {
            let response = http().post(url).json("heard").send().await?;
            response.error_for_status().map(drop)
        };
        cx.step("post", signal_itself).await?;
        echo.await
    });
    let server = serve(app()).await;

    let task = with_timeout(call_flow_as_ann(&server)).await;

    assert_eq!(expect_completed(&task), "heard");
}

#[tokio::test]
async fn a_signal_keeps_the_first_value_of_its_type_that_was_sent_before_it_was_declared() {
    let app = World::default().flow_app(async |_, cx| {
        cx.approval("Go on?").await?;
        let corrected = cx.signal::<u32>("corrected").within(HOUR).await?;
        let repeated = cx.signal::<u32>("repeated").await?;
        let mistyped = cx.signal::<u32>("mistyped").await?;
        Ok(format!("{repeated} {mistyped} {corrected}"))
    });
    let (mut simulation, task) = start_flow(app).await;
    simulation.signal(&task.id, "repeated", 1).await.unwrap();
    simulation.signal(&task.id, "repeated", 9).await.unwrap();
    simulation
        .signal(&task.id, "mistyped", "two")
        .await
        .unwrap();
    simulation
        .signal(&task.id, "corrected", "three")
        .await
        .unwrap();
    simulation.signal(&task.id, "corrected", 3).await.unwrap();

    let task = approve(&mut simulation, &task).await;
    assert_has(task.status.text(), &["waiting for the signal `mistyped`"]);

    let task = simulation.signal(&task.id, "mistyped", 2).await.unwrap();
    assert_eq!(expect_completed(&task), "1 2 3");
}

#[tokio::test]
async fn a_second_wait_for_the_same_name_gets_the_same_value() {
    let app = World::default().flow_app(async |_, cx| {
        let first = cx.signal::<String>("bid").await?;
        let second = cx.signal::<String>("bid").await?;
        Ok(format!("{first} {second}"))
    });
    let (mut simulation, task) = start_flow(app).await;

    let task = simulation.signal(&task.id, "bid", "low").await.unwrap();

    assert_eq!(expect_completed(&task), "low low");
}

#[tokio::test]
async fn a_call_from_the_programs_own_code_cannot_wait_for_a_signal() {
    let spec = ToolSpec::new("flow", "").durable();
    let flow = World::default().tool(spec, async |_, _, cx| cx.signal::<String>("go").await);
    let toolkit = Toolkit::builder().tool(flow).build().await.unwrap();

    let outcome = with_timeout(toolkit.execute("flow", json!({}))).await;

    assert_has(outcome.text(), &["`go` cannot arrive", "no task"]);
}
