//! A help desk that a model runs, with two tools, a skill and an approval.
//!
//! `docs/guides/agent.md` builds it step by step. Name a model in `mcp.json`, or on the command
//! line: `cargo run --example helpdesk -- --base-url http://localhost:11434/v1 --model qwen3`.

use toolnexus::{Context, ToolError, agent, skill, tool};

#[toolnexus::data]
struct Order {
    item: String,
    euros: u32,
    status: String,
}

/// Look up an order.
#[tool(read_only)]
fn find_order(
    /// The order's number, such as 1041.
    number: u32,
) -> Result<Order, ToolError> {
    let (item, euros, status) = match number {
        1041 => ("teapot", 25, "delivered"),
        1042 => ("kettle", 40, "lost in transit"),
        _ => return Err(ToolError::new(format!("there is no order {number}"))),
    };
    Ok(Order {
        item: item.into(),
        euros,
        status: status.into(),
    })
}

/// Refund an order in full.
#[tool(destructive)]
fn refund(number: u32, cx: Context) -> Result<String, ToolError> {
    let Order { euros, .. } = find_order(number)?;
    cx.approve(format!("Refund {euros} euros for order {number}?"))?;
    // A real shop would make the payment here, after the approval.
    Ok(format!("refunded {euros} euros"))
}

/// The rules for refunds. Read them before you refund anything.
#[skill]
const REFUND_POLICY: &str = "Refund an order only if it was lost in transit. \
    For any other order, ask the customer to send the item back first.";

/// Answers questions about orders, and refunds lost ones.
#[agent(
    instructions = "You work at the help desk of a tea shop. Answer in one sentence.",
    tools(find_order, refund),
    skills(REFUND_POLICY)
)]
struct Helpdesk;

fn main() {
    toolnexus::serve!()
}
