//! The purchase that the tests of stores run through crashes, and the world that it acts on.

use std::io::Write as _;
use std::path::PathBuf;
use std::time::Duration;

use toolnexus::{Context, ToolError, tool};

const DAY: Duration = Duration::from_secs(86_400);
const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// The time in which a delivery can be disputed. A real one would be days.
const DISPUTE_PERIOD: Duration = Duration::from_millis(500);

/// Stands in for the APIs of a budget, a vendor and a bank. Each request to them is a line in one
/// file.
#[derive(Debug, Clone)]
pub(crate) struct Purchasing {
    /// The file in which the requests are recorded.
    pub(crate) ledger: PathBuf,
}

impl Default for Purchasing {
    fn default() -> Self {
        Self {
            ledger: "ledger".into(),
        }
    }
}

#[tool]
impl Purchasing {
    /// Buy something for the caller's department.
    #[tool(durable)]
    async fn buy(&self, item: &str, cents: u64, cx: Context) -> Result<String, ToolError> {
        // The undo outlives this call's borrows, so it owns copies of what it needs.
        let budget = self.clone();
        let reserved_item = item.to_owned();
        let release =
            async move |hold: String| budget.request("release", &reserved_item, &hold).await;

        // The budget takes an idempotency key, so this step may run again after a crash.
        cx.step("reserve", async |step| {
            self.request("reserve", item, step.key()).await
        })
        .idempotent()
        .undo(release)
        .await?;

        let approved = cx
            .approval(format!("Spend {cents} cents on {item}?"))
            .within(DAY)
            .await?;

        // The vendor posts the tracking number to this URL once it has shipped the order.
        let shipped = cx.signal::<String>("shipped");
        let url = shipped.url()?;
        cx.step("order", async |_| self.request("order", item, &url).await)
            .idempotent()
            .await?;
        let tracking = shipped.within(WEEK).await?;

        cx.sleep(DISPUTE_PERIOD).await?;

        // The bank takes no idempotency key. If a crash interrupts this step, the step fails
        // instead of paying twice.
        cx.step("pay", async |_| {
            self.request("pay", item, &cents.to_string()).await
        })
        .await?;
        Ok(format!(
            "{item} came as {tracking}, approved by {}",
            approved.by()
        ))
    }

    /// Records a request, takes a moment as a real API would, and returns `detail` as its receipt.
    async fn request(&self, what: &str, item: &str, detail: &str) -> std::io::Result<String> {
        let mut ledger = std::fs::File::options()
            .append(true)
            .create(true)
            .open(&self.ledger)?;
        ledger.write_all(format!("{what} {item} {detail}\n").as_bytes())?;
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok(detail.to_owned())
    }
}
