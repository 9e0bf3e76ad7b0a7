use toolnexus::tool;

#[tool(read_only = "yes")]
fn add() {}

fn main() {}
