use toolnexus::{TaskContext, agent};

#[agent(handler = buy, durable(steps))]
struct Buyer;

async fn buy(_: TaskContext) {}

fn main() {}
