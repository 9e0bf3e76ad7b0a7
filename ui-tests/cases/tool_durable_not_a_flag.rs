use toolnexus::{Context, tool};

#[tool(durable = "yes")]
async fn buy(_cx: Context) {}

fn main() {}
