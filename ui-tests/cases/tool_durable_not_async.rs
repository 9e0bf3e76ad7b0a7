use toolnexus::{Context, tool};

#[tool(durable)]
fn buy(_cx: Context) {}

fn main() {}
