use toolnexus::tool;

#[tool(name = sum)]
fn add() {}

fn main() {}
