use toolnexus::tool;

#[tool("add")]
fn add() {}

fn main() {}
