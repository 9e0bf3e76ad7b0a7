use toolnexus::tool;

#[tool(name = "a", name = "b")]
fn add() {}

fn main() {}
