use toolnexus::tool;

#[tool]
fn five() -> impl ToString {
    5
}

fn main() {}
