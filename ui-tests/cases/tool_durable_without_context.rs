use toolnexus::tool;

#[tool(durable)]
async fn buy(_cents: u64) {}

fn main() {}
