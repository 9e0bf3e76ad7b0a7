//! An agent that settles 1,000 invoices with one script, which waits for a person halfway:
//! `cargo run --example code_mode`.
//!
//! It needs no key and no network, since the model's replies are prepared.

use std::error::Error;
use std::sync::{Arc, Mutex};

use toolnexus::a2a::TaskState;
use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{
    A2aProfile, App, Client, Context, Message, State, ToolError, Toolkit, agent, json, tool,
};

const PAGES: u32 = 10;
const PAGE_SIZE: u32 = 100;

/// The ids of the invoices that have been paid.
#[derive(Clone, Default)]
struct Ledger(Arc<Mutex<Vec<u32>>>);

impl Ledger {
    fn record(&self, id: u32) {
        self.0.lock().unwrap().push(id);
    }

    fn paid(&self) -> Vec<u32> {
        let mut ids = self.0.lock().unwrap().clone();
        ids.sort_unstable();
        ids
    }
}

#[toolnexus::data]
struct Invoice {
    id: u32,
    cents: u32,
    overdue: bool,
}

impl Invoice {
    /// Makes up the invoice with this id.
    fn numbered(id: u32) -> Self {
        Self {
            id,
            cents: 120 * id,
            overdue: id % 250 == 249,
        }
    }
}

#[toolnexus::data]
struct Page {
    invoices: Vec<Invoice>,
}

/// List 100 invoices. The pages are numbered from 0 to 9.
#[tool(read_only)]
async fn invoices(page: u32) -> Result<Page, ToolError> {
    if page >= PAGES {
        return Err(ToolError::invalid_arguments("there is no such `page`"));
    }
    let ids = page * PAGE_SIZE..(page + 1) * PAGE_SIZE;
    let invoices = ids.map(Invoice::numbered).collect();
    Ok(Page { invoices })
}

/// Pay an invoice. A person must agree to more than 1,000 euros.
#[tool]
async fn pay(id: u32, ledger: State<Ledger>, cx: Context) -> Result<(), ToolError> {
    let euros = Invoice::numbered(id).cents / 100;
    if euros > 1000 {
        cx.approve(format!("Pay invoice {id}, of {euros} euros?"))?;
    }
    ledger.record(id);
    Ok(())
}

/// Pays what the company owes.
#[agent(code_mode, tools(invoices, pay))]
struct Bookkeeper;

/// What a model would write.
const CODE: &str = "
const numbers = [...Array(10).keys()];
const pages = await Promise.all(numbers.map((page) => tools.invoices({ page })));
const overdue = pages.flatMap((it) => it.invoices).filter((it) => it.overdue);
await Promise.all(overdue.map(({ id }) => tools.pay({ id })));
return { paid: overdue.length, cents: overdue.reduce((sum, it) => sum + it.cents, 0) };";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let model = ScriptedModel::new()
        .call("run_code", json!({ "code": CODE }))
        .text("I have paid the four overdue invoices.");
    let ledger = Ledger::default();
    let service = App::new(Toolkit::builder().discover().state(ledger.clone()))
        .a2a(A2aProfile::new())
        .client(Client::with_provider(model.clone()))
        .build()
        .await?;
    let bookkeeper = a2a_client(&service, "/a2a/bookkeeper").await?;

    let reply = bookkeeper.send("Pay the overdue invoices.").await?;
    let task = reply.into_task().ok_or("the reply is not a task")?;
    println!("the model runs:{CODE}\n");
    println!("bookkeeper ({}): {}", task.state(), task.status.text());
    assert_eq!(ledger.paid(), [249, 499, 749], "the small ones are paid");

    // The script runs again from its first line, and its finished calls are not made again.
    println!("you: yes");
    let yes = task.question().ok_or("the task asks nothing")?.approve();
    let reply = bookkeeper.send(Message::answer(task.id, &yes)).await?;
    let task = reply.into_task().ok_or("the task is gone")?;
    println!("bookkeeper ({}): {}", task.state(), task.text());
    assert_eq!(task.state(), TaskState::Completed);
    assert_eq!(ledger.paid(), [249, 499, 749, 999]);

    let request = model.requests().pop().ok_or("the model was never asked")?;
    let mut results = request.messages.iter().flat_map(|it| it.results());
    let result = results.next().ok_or("the model has read no result")?;
    println!(
        "all that the model has read of 1,000 invoices: {}",
        result.text
    );
    assert_eq!(result.text, r#"{"paid":4,"cents":299520}"#);
    Ok(())
}
