use toolnexus::tool;

#[tool(readonly)]
fn add() {}

fn main() {}
