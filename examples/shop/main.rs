//! A small shop, and a test of each kind for it: `cargo test --example shop`.
//!
//! `docs/guides/testing.md` explains the tests. Their lock file and their recording of a model are
//! `examples/shop.lock` and `examples/shop.cassette.json`, since cargo runs tests in that folder.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use toolnexus::{Context, State, ToolError, agent, json, tool};

#[cfg(test)]
mod tests;

const HOUR: Duration = Duration::from_secs(3600);

/// Stands in for a warehouse, which holds one item for each order.
#[derive(Default)]
struct Warehouse {
    orders: Mutex<HashSet<String>>,
}

impl Warehouse {
    fn reserve(&self, order: &str) -> Result<String, ToolError> {
        self.orders.lock().unwrap().insert(order.to_owned());
        Ok(order.to_owned())
    }

    fn release(&self, order: &str) {
        self.orders.lock().unwrap().remove(order);
    }
}

/// Give the price of an item, in cents.
#[tool(read_only)]
fn price(item: &str) -> Result<u32, ToolError> {
    match item {
        "tea" => Ok(350),
        "coffee" => Ok(420),
        _ => Err(format!("we do not sell {item}").into()),
    }
}

/// Charge the customer's card. An order is never charged twice.
#[tool(idempotent)]
async fn charge(order: String, cents: u32) -> Result<String, String> {
    Err(format!("no bank is set up to take {cents} for {order}"))
}

/// Reserve an item, and charge for it if the customer agrees within an hour.
#[tool(durable)]
async fn buy(item: String, warehouse: State<Warehouse>, cx: Context) -> Result<String, ToolError> {
    let cents = price(&item)?;
    let for_undo = warehouse.clone();
    let order = cx
        .step("reserve", async |step| warehouse.reserve(step.key()))
        .idempotent()
        .undo(async move |order: String| for_undo.release(&order))
        .await?;
    cx.approval(format!("Buy {item}?")).within(HOUR).await?;
    let payment = json!({ "order": order, "cents": cents });
    Ok(cx.call("charge", payment).await?.text())
}

/// Answers questions about prices.
#[agent(tools(price))]
struct Clerk;

fn main() {
    toolnexus::serve!(state = Warehouse::default())
}
