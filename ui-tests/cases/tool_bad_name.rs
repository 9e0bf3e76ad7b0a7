use toolnexus::tool;

#[tool(name = "add two")]
fn add() {}

fn main() {}
