use toolnexus::tool;

struct Row;

#[tool]
async fn query() -> Row {
    Row
}

fn main() {}
