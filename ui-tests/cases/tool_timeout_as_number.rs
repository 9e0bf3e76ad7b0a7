use toolnexus::tool;

#[tool(timeout = 30)]
fn add() {}

fn main() {}
