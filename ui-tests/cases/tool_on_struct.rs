use toolnexus::tool;

#[tool]
struct Add;

fn main() {}
