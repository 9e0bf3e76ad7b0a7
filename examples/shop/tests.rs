//! The shop's tests. None of them needs a network, a key or a database.

use std::sync::Arc;

use toolnexus::llm::{Endpoint, Provider};
use toolnexus::testing::{self, Cassette, McpClient, ScriptedModel, Simulation};
use toolnexus::{A2aProfile, App, McpProfile, ModelClient, Outcome, Toolkit};

use super::*;

#[test]
fn only_what_we_sell_has_a_price() {
    assert_eq!(price("tea").unwrap(), 350);
    assert_eq!(price("gin").unwrap_err().message(), "we do not sell gin");
}

#[tool]
async fn fake_charge(order: String, cents: u32) -> String {
    format!("pretended to charge {cents} for {order}")
}

fn app(warehouse: Arc<Warehouse>) -> App {
    let toolkit = Toolkit::builder()
        .discover()
        .state(warehouse)
        .replace_function(charge, fake_charge);
    App::new(toolkit)
        .mcp(McpProfile::new())
        .a2a(A2aProfile::new())
}

#[tokio::test]
async fn a_purchase_is_charged_once_the_customer_agrees() {
    let service = app(Arc::default()).build().await.unwrap();
    let client = McpClient::new(&service);
    let tea = json!({ "item": "tea" });

    let Outcome::Suspended(mut suspension) = client.call("buy", tea.clone()).await else {
        panic!("the tool did not ask");
    };
    assert_eq!(suspension.request().prompt(), "Buy tea?");
    suspension.answer(suspension.request().approve()).unwrap();

    let cx = Context::default().resuming(suspension);
    let outcome = client.call_with("buy", tea, cx).await;
    assert!(outcome.text().starts_with("pretended to charge 350"));
}

async fn ask_clerk(model: impl Provider, question: &str) -> String {
    let app = app(Arc::default()).client(ModelClient::with_provider(model));
    let service = app.build().await.unwrap();
    let clerk = testing::a2a_client(&service, "/a2a/clerk").await.unwrap();
    clerk.send(question).await.unwrap().text()
}

#[tokio::test]
async fn the_clerks_model_is_told_the_price() {
    let model = ScriptedModel::new()
        .call("price", json!({ "item": "tea" }))
        .text("Tea is 3.50.");

    let answer = ask_clerk(model.clone(), "How much is tea?").await;

    assert_eq!(answer, "Tea is 3.50.");
    let requests = model.requests();
    let last_message = requests[1].messages.last().unwrap();
    assert_eq!(last_message.results().next().unwrap().text, "350");
}

#[tokio::test]
async fn a_real_model_looks_the_price_up() {
    let cassette = match std::env::var_os("RECORD") {
        Some(_) => Cassette::record("shop.cassette.json"),
        None => Cassette::replay("shop.cassette.json").unwrap(),
    };
    let model = Endpoint::at("http://127.0.0.1:8081/v1", "local");

    let answer = ask_clerk(cassette.wrap(model), "What is the price of tea?").await;

    assert!(answer.replace('.', "").contains("350"), "{answer}");
    assert_eq!(cassette.unplayed().await, 0);
}

#[tokio::test]
async fn an_item_is_held_for_an_hour_wherever_the_process_crashes() {
    testing::each_crash(async |crash| {
        let warehouse = Arc::new(Warehouse::default());
        let state = warehouse.clone();
        let start = move || app(state.clone());
        let mut shop = Simulation::start_with(start, crash).await.unwrap();

        let task = shop.call("buy", json!({ "item": "tea" })).await.unwrap();
        assert_eq!(warehouse.orders.lock().unwrap().len(), 1);

        shop.advance(HOUR).await.unwrap();
        let task = shop.task(&task.id).await.unwrap();
        assert!(task.text().contains("expired"));
        assert!(warehouse.orders.lock().unwrap().is_empty());
    })
    .await;
}

#[tokio::test]
async fn no_change_breaks_a_caller() {
    let service = app(Arc::default()).build().await.unwrap();
    testing::check_lock(service.toolkit(), "shop.lock");
}
