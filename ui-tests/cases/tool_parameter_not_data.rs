use toolnexus::tool;

struct Database;

#[tool]
fn query(_database: Database) {}

fn main() {}
