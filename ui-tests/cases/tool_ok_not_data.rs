use toolnexus::tool;

struct Row;

#[tool]
fn query() -> Result<Row, String> {
    Ok(Row)
}

fn main() {}
