/// Pay an invoice, once a manager agrees.
#[tool(durable)]
async fn pay(cents: u64, cx: Context) -> Result<String, ToolError> {
    let hold: String = cx
        .step("reserve", async |step| bank::reserve(step.key(), cents).await)
        .undo(async |hold: String| bank::release(&hold).await)
        .await?;
    cx.approval(format!("Pay {cents} cents?")).by_role("manager").await?;
    cx.sleep(Duration::from_secs(86_400)).await?;
    cx.step("transfer", async |_| bank::transfer(&hold).await).await
}
