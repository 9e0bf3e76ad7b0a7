//! A purchase that waits for a manager and a vendor, and outlives its process.
//!
//! `docs/guides/durable-work.md` has its config, and takes it through a crash with curl.

use std::io::Write as _;
use std::time::Duration;

use toolnexus::{Context, ToolError, tool};

const DAY: Duration = Duration::from_secs(86_400);
/// The time in which a delivery can be disputed. A real one would be days.
const DISPUTE_PERIOD: Duration = Duration::from_secs(2);

/// Buy something for the caller's department.
#[tool(durable)]
async fn buy(item: &str, cents: u64, cx: Context) -> Result<String, ToolError> {
    cx.step("reserve", async |step| reserve(cents, step.key()).await)
        .idempotent()
        .undo(async |hold: String| release(&hold).await)
        .await?;

    let approved = cx
        .approval(format!("Spend {cents} cents on a {item}?"))
        .by_role("manager")
        .within(DAY)
        .await?;

    let shipped = cx.signal::<String>("shipped");
    let url = shipped.url()?;
    cx.step("order", async |step| order(item, step.key(), &url).await)
        .idempotent()
        .await?;
    let parcel = shipped.within(7 * DAY).await?;

    cx.sleep(DISPUTE_PERIOD).await?;

    // The bank takes no idempotency key, so this step must never run twice.
    cx.step("pay", async |_| pay(cents).await).await?;
    Ok(format!(
        "{item} came as {parcel}, approved by {}",
        approved.by()
    ))
}

fn main() {
    toolnexus::serve!()
}

// These functions stand in for the APIs of a budget, a vendor and a bank.

async fn reserve(cents: u64, key: &str) -> std::io::Result<String> {
    record(&format!("reserve {cents} with key {key}"))?;
    Ok(format!("hold-{cents}"))
}

async fn release(hold: &str) -> std::io::Result<()> {
    record(&format!("release {hold}"))
}

async fn order(item: &str, key: &str, url: &str) -> std::io::Result<()> {
    record(&format!("order {item} with key {key} and report to {url}"))
}

async fn pay(cents: u64) -> std::io::Result<()> {
    record(&format!("pay {cents}"))
}

/// Appends a line to `ledger.txt`, where a request that is made twice would show twice.
fn record(request: &str) -> std::io::Result<()> {
    let mut ledger = std::fs::File::options()
        .create(true)
        .append(true)
        .open("ledger.txt")?;
    writeln!(ledger, "{request}")
}
