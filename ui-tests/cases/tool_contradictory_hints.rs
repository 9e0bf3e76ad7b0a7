use toolnexus::tool;

#[tool(read_only, destructive)]
fn add() {}

fn main() {}
